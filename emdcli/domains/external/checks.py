"""Statistical checks that a user's simulator uses its seed, draws independently and is role-symmetric."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from emdcli.domains.external.hypothesis_tests import find_dependence, find_nonzero_mean
from emdcli.domains.external.simulator import Phase, Simulator
from emdcli.games.design_space import Theta
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import EmdError
from emdcli.runtime.random_streams import RandomStream

STAGE_ALPHA = 4e-7
"""The probability that one stage refuses a correct simulator. A run has at most two stages."""
STAGE_BUDGET_FRACTION = 0.025
STREAM_BRANCH = 1_000_003
MIN_CALL_COUNT, MAX_CALL_COUNT = 16, 1024
MIN_DRAW_COUNT, PREFERRED_DRAW_COUNT, MAX_DRAW_COUNT = 64, 1024, 16_384
"""Draws of one case in one player order."""
MAX_CASE_COUNT = 8
MAX_CELL_COUNT = 1_000_000
MAX_TESTED_QUANTITIES = 16
SEED_REMEDY = "take all randomness from `rng` (in a program, from the request's `seed`)"


@dataclass(frozen=True)
class SimulatorChecks:
    """One stage of checks. A case is a design and a profile, simulated in `call_count` calls."""

    simulator: Simulator
    profiles: Ints
    case_count: int
    call_count: int
    batch_size: int
    phase: Phase = "search"

    @classmethod
    def plan(cls, simulator: Simulator, profiles: Ints, run_simulations: int) -> SimulatorChecks:
        """Size a stage for a run that takes `run_simulations` simulations over `profiles` (rows, slots)."""
        budget = int(STAGE_BUDGET_FRACTION * run_simulations) // _count_player_orders(simulator)
        case_count = min(max(budget // PREFERRED_DRAW_COUNT, 1), MAX_CASE_COUNT)
        draw_count = min(
            budget // case_count, MAX_DRAW_COUNT, MAX_CELL_COUNT // simulator.spec.players.player_count
        )
        draw_count = max(draw_count, MIN_DRAW_COUNT)
        batch_size = min(simulator.spec.chunk_size, draw_count // MIN_CALL_COUNT)
        return cls(simulator, profiles, case_count, min(draw_count // batch_size, MAX_CALL_COUNT), batch_size)

    @property
    def simulation_count(self) -> int:
        """The cost of one stage, including each case's repeated call."""
        return (
            self.case_count * (_count_player_orders(self.simulator) * self.call_count + 1) * self.batch_size
        )

    def check_random_designs(self, context: ExecutionContext) -> None:
        """The stage before the search. Raises EmdError if the samples contradict a declaration."""
        stream = RandomStream(context.seed, (STREAM_BRANCH, 0))
        rng, grids = (
            stream.take_slice(1).create_rng(),
            [p.build_grid(101) for p in self.simulator.spec.space.parameters],
        )
        designs = [
            tuple(grid[int(rng.integers(len(grid)))] for grid in grids) for _ in range(self.case_count)
        ]
        self._check_stage("search", designs, stream.create_substream(0), context)

    def check_designs(
        self, designs: Sequence[Theta], context: ExecutionContext, phase: Phase = "certify"
    ) -> None:
        """The stage after the search, at the recommended `designs`, on draws that did not select them.

        It selects nothing, so it may test the `phase` on which the certificate rests.
        """
        replace(self, phase=phase)._check_stage(
            str(list(designs)), designs, RandomStream(context.seed, (STREAM_BRANCH, 1, 0)), context
        )

    def _check_stage(
        self, stage: str, designs: Sequence[Theta], stream: RandomStream, context: ExecutionContext
    ) -> None:
        if any(record["stage"] == stage for record in context.store.read_records("checks")):
            return
        rng, players = stream.take_slice(1).create_rng(), self.simulator.spec.players
        profiles = rng.permutation(self.profiles)
        if players.has_interchangeable_players:
            # Profiles in which roles use several strategies come first: reordering also tests the objective.
            is_mixed = np.add.reduceat(profiles > 0, players.strategy_offsets, axis=1) > 1
            profiles = profiles[np.argsort(-is_mixed.sum(axis=1), kind="stable")]
        for case in range(self.case_count):
            profile = players.get_strategy_names(profiles[case % len(profiles)])
            self._check_case(designs[case % len(designs)], profile, stream.create_substream(case))
        context.store.append_record("checks", {"stage": stage, "simulations": self.simulation_count})

    def _check_case(self, theta: Theta, profile: list[str], stream: RandomStream) -> None:
        simulator, alpha = self.simulator, STAGE_ALPHA / (2 * self.case_count)
        samples = self._simulate_calls(theta, profile, stream.create_substream(0), self.call_count)
        tolerances = simulator.compute_tolerances(samples)
        location = simulator.describe_call(theta, profile)
        if (
            np.abs(self._simulate_calls(theta, profile, stream.create_substream(0), 1) - samples[0])
            > tolerances
        ).any():
            raise EmdError(
                f"{location}, the simulator ignores `rng`: two calls with the same seed gave different "
                f"results; {SEED_REMEDY}, and keep no state between calls"
            )
        columns = np.unique(np.linspace(0, len(profile), MAX_TESTED_QUANTITIES).astype(int))
        columns = np.append(columns, np.arange(1 + len(profile), samples.shape[2]))
        for column in columns.tolist():
            dependence = find_dependence(samples[:, :, column], tolerances[column], alpha / len(columns))
            quantity = self._describe_quantity(column)
            if dependence == "index":
                raise EmdError(
                    f"{location}, the simulator ignores `rng`: across different seeds, {quantity} depends on "
                    f"the draw's index in the call; {SEED_REMEDY}, and draw every game in the same way"
                )
            if dependence is not None:
                raise EmdError(
                    f"{location}, the draws of {quantity} within one call are not independent; draw every "
                    "random quantity separately for each of the `count` games, or set "
                    f"{simulator.format_key('batch')}=1"
                )
        if _count_player_orders(simulator) > 1:
            self._check_symmetry(theta, profile, samples, stream.create_substream(1), alpha)

    def _check_symmetry(
        self, theta: Theta, profile: list[str], samples: Floats, stream: RandomStream, alpha: float
    ) -> None:
        # A random cycle per role moves all its players: player `i` takes the index `targets[i]`.
        rng, players = stream.create_substream(0).take_slice(1).create_rng(), self.simulator.spec.players
        targets = np.arange(len(profile))
        for role in range(len(players.roles)):
            cycle = rng.permutation(np.flatnonzero(players.player_roles == role))
            targets[cycle] = np.roll(cycle, 1)
        permuted_profile = [profile[source] for source in np.argsort(targets)]
        columns = np.concatenate([[0], targets + 1, np.arange(1 + len(profile), samples.shape[2])])
        permuted = self._simulate_calls(theta, permuted_profile, stream, self.call_count)[:, :, columns]
        tolerances = self.simulator.compute_tolerances(np.concatenate([samples, permuted]))
        column = find_nonzero_mean((samples - permuted).reshape(-1, len(columns)), tolerances, alpha)
        if column is not None:
            claim, remedy = self.simulator.describe_symmetry()
            raise EmdError(
                f"{claim}, but {self.simulator.describe_call(theta, profile)} "
                f"{self._describe_quantity(column)} averages {samples[:, :, column].mean():.6g}, and at the "
                f"profile ({' '.join(permuted_profile)}) {self._describe_quantity(int(columns[column]))} "
                f"averages {permuted[:, :, column].mean():.6g}; {remedy}"
            )

    def _simulate_calls(
        self, theta: Theta, profile: list[str], stream: RandomStream, call_count: int
    ) -> Floats:
        """(calls, draws, columns), as `simulate_batch` orders them. Each call has its own seed."""
        samples = np.empty((call_count, self.batch_size, 1 + len(profile) + len(self.simulator.metrics)))

        def simulate_call(index: int) -> None:
            seed = stream.take_slice(1, index).seed
            samples[index] = self.simulator.simulate_batch(theta, profile, seed, self.batch_size, self.phase)

        self.simulator.map_rows(simulate_call, range(call_count))
        return samples

    def _describe_quantity(self, column: int) -> str:
        if (index := column - self.simulator.utility_columns.stop) >= 0:
            return self.simulator.metrics[index].name
        return f"player {column}'s utility" if column else self.simulator.spec.objective


def _count_player_orders(simulator: Simulator) -> int:
    return 2 if simulator.spec.players.has_interchangeable_players else 1
