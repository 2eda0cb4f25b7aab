"""The base class of users' simulators, which validates the result of every call."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from emdcli.domains.external.game_declaration import (
    ExternalGameConfig,
    parse_design_space,
    parse_players,
    parse_roles,
    write_column_utilities,
)
from emdcli.domains.external.hypothesis_tests import RELATIVE_TOLERANCE, compute_log_permutation_count
from emdcli.games.design_space import Coordinate, Theta
from emdcli.games.roles import RoleStructure
from emdcli.games.sampler import RANGE_TOLERANCE
from emdcli.games.simulated_game import Samples
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.errors import EmdError, require_at_least, require_input, require_positive
from emdcli.runtime.random_streams import StreamSlice
from emdcli.statistics.intervals import Range

MIN_LOG_PERMUTATION_COUNT = 68.0
"""Among a run's 1e11 batches at most, two with this many orderings coincide with probability < 1e-7."""

type Phase = Literal["search", "certify"]
"""Whether a call's draws may influence the choice of design, or are held out to certify it."""


class SimulatorError(Exception):
    """A simulator's failure. The message completes a sentence that starts with "the simulator"."""


@dataclass(kw_only=True)
class Simulator(ExternalGameConfig, ABC):
    parameters: Any
    strategies: Any = None
    players: int | None = None
    batch: int = 1024
    timeout: float = 60.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_type("batch", Integral, "an integer")
        self.require_type("timeout", Real, "a number of seconds")
        if self.players is not None:
            self.require_type("players", Integral, "an integer")
            self.players = int(self.players)
        self.batch, self.timeout = int(self.batch), float(self.timeout)
        require_at_least(self.format_key("batch"), self.batch, 1)
        require_positive(self.format_key("timeout"), self.timeout)
        self.spec = self.build_game_spec(
            self._parse_players(),
            parse_design_space(self.format_key("parameters"), self.parameters),
            chunk_size=self.batch,
        )
        self.utility_columns = slice(1, 1 + self.spec.players.player_count)
        self._seed_by_digest: dict[bytes, int] = {}
        self.on_batch: Callable[[Theta, list[str], int, Phase, Floats], None] | None = None
        """Receives the design, the profile, the seed, the phase and the result of each valid batch."""

    def _parse_players(self) -> RoleStructure:
        strategies_key, roles_key = self.format_key("strategies"), self.format_key("roles")
        require_input(
            (self.strategies is None) != (self.roles is None),
            f"exactly one of {strategies_key} and {roles_key} must be given",
        )
        if self.roles is None:
            return parse_players(strategies_key, self.strategies, self.players, self.symmetric)
        return parse_roles(roles_key, self.roles, self.players)

    @abstractmethod
    def call_simulator(
        self, theta: dict[str, Coordinate], profile: list[str], seed: int, count: int, phase: Phase
    ) -> tuple[Any, Any]:
        """Return the unvalidated utilities (count, players) and objective (count,), or metrics by name."""

    def simulate(self, theta: Theta, profiles: Ints, draws: StreamSlice) -> Samples:
        players, seed, count = self.spec.players, draws.seed, draws.count
        samples = Samples(
            np.empty((len(profiles), count)), np.empty((len(profiles), players.column_count, count))
        )

        metrics = np.empty((len(self.metrics), len(profiles), count))
        phase: Phase = "certify" if draws.stream.held_out else "search"

        def simulate_row(row: int) -> None:
            batch = self.simulate_batch(theta, players.get_strategy_names(profiles[row]), seed, count, phase)
            samples.objective[row] = batch[:, 0]
            write_column_utilities(
                players, profiles[row], batch[:, self.utility_columns], samples.utilities[row]
            )
            metrics[:, row] = batch[:, self.utility_columns.stop :].T

        self.map_rows(simulate_row, range(len(profiles)))
        self._check_freshness(theta, players.get_strategy_names(profiles[0]), samples.objective[0], seed)
        return samples._replace(metrics=dict(zip((m.name for m in self.metrics), metrics, strict=True)))

    def simulate_batch(
        self, theta: Theta, profile: list[str], seed: int, count: int, phase: Phase = "search"
    ) -> Floats:
        """One validated call: (count, columns), the objective, each player's utility, and each metric.

        Raises EmdError, naming the design and the profile, if the simulator fails.
        """
        batch = np.empty((1 + len(profile) + len(self.metrics), count)).T
        try:
            utilities, objective = self.call_simulator(
                self._name_coordinates(theta), list(profile), seed, count, phase
            )
            if self.metrics or isinstance(objective, Mapping):
                self._copy_metrics(objective, batch[:, self.utility_columns.stop :])
                objective = objective[self.objective]
            batch[:, 0] = _convert_to_array("an objective", objective, (count,))
            batch[:, self.utility_columns] = _convert_to_array("utilities", utilities, (count, len(profile)))
            # Checked player by player, since a mean over a strategy's players could hide an outlier.
            self._check_range(
                "a utility", batch[:, self.utility_columns], self.spec.utility_range, "utility_range"
            )
            self._check_range("an objective", batch[:, 0], self.spec.objective_range, "objective_range")
        except SimulatorError as error:
            location = f"{self.describe_call(theta, profile)}, with seed {seed}"
            raise EmdError(f"{location}, the simulator {error}") from error.__cause__
        if self.on_batch:
            self.on_batch(theta, profile, seed, phase, batch)
        return batch

    def describe_call(self, theta: Theta, profile: list[str]) -> str:
        design = ", ".join(f"{name}={value}" for name, value in self._name_coordinates(theta).items())
        return f"at the design ({design}) and the profile ({' '.join(profile)})"

    def compute_tolerances(self, samples: Floats) -> Floats:
        """(columns,): the floating-point error allowed in each column of `samples` (..., columns)."""
        ranges = self.spec.objective_range, self.spec.utility_range, *(m.bounds for m in self.metrics)
        objective, utility, *metrics = (
            max(map(abs, bounds)) if bounds else np.abs(samples).max() for bounds in ranges
        )
        return RELATIVE_TOLERANCE * np.array(
            [objective] + [utility] * self.spec.players.player_count + metrics
        )

    def map_rows(self, function: Callable[[int], None], rows: range) -> None:
        for row in rows:
            function(row)

    def count_available_samples(self, theta: Theta, held_out: bool) -> None:
        return None

    def describe_timeout(self, count: int) -> str:
        return (
            f"gave no answer for {count:,} draws within {self.timeout:g} s; if it is only slow, "
            f"raise {self.format_key('timeout')} or lower {self.format_key('batch')}"
        )

    def _name_coordinates(self, theta: Theta) -> dict[str, Coordinate]:
        return {p.name: value for p, value in zip(self.spec.space.parameters, theta, strict=True)}

    def _copy_metrics(self, returned: Any, columns: Floats) -> None:
        """Validate the `returned` metrics by name, and write them to `columns` (count, metrics)."""
        names = [self.objective, *(metric.name for metric in self.metrics)]
        if not isinstance(returned, Mapping) or not returned.keys() >= set(names):
            found = f"the metrics {list(returned)}" if isinstance(returned, Mapping) else "no metrics by name"
            raise SimulatorError(
                f"returned {found}; {self.format_key('objective')} and {self.format_key('metric_ranges')} "
                f"declare {names}"
            )
        for metric, column in zip(self.metrics, columns.T, strict=True):
            quantity = f"a metric {metric.name}"
            column[:] = _convert_to_array(quantity, returned[metric.name], column.shape)
            self._check_range(quantity, column, metric.bounds, f"metric_ranges.{metric.name}")

    def _check_range(self, quantity: str, values: Floats, bounds: Range | None, range_name: str) -> None:
        for extreme in (values.min(), values.max()):
            if not np.isfinite(extreme):
                raise SimulatorError(f"returned {quantity} of {extreme}")
            if bounds and max(bounds.low - extreme, extreme - bounds.high) > RANGE_TOLERANCE * bounds.width:
                raise SimulatorError(
                    f"returned {quantity} of {extreme}, outside {self.format_key(range_name)}={list(bounds)}"
                )

    def _check_freshness(self, theta: Theta, profile: list[str], objective: Floats, seed: int) -> None:
        """Detect a self-seeded simulator at any design of the run, at no cost in simulations."""
        first_seed = self._seed_by_digest.setdefault(hashlib.sha256(objective.tobytes()).digest(), seed)
        if first_seed == seed:
            return
        tolerance = self.compute_tolerances(objective)[0]
        # Values that differ by floating-point error alone count as one value.
        boundaries = np.flatnonzero(np.diff(np.sort(objective)) > tolerance) + 1
        counts = np.diff(boundaries, prepend=0, append=len(objective))
        if compute_log_permutation_count(counts) > MIN_LOG_PERMUTATION_COUNT:
            raise EmdError(
                f"{self.describe_call(theta, profile)}, with seed {seed}, the simulator repeated its draws "
                f"for seed {first_seed}: it ignores `rng`, and must use the seed that it is given"
            )


def _convert_to_array(quantity: str, value: Any, shape: tuple[int, ...]) -> Floats:
    try:
        numbers = np.asarray(value, dtype=np.float64)
    except TypeError, ValueError, OverflowError:
        raise SimulatorError(f"returned {quantity} that cannot be read as numbers of shape {shape}") from None
    if numbers.shape != shape:
        axes = ", ".join(["count", "players"][: len(shape)])
        raise SimulatorError(f"returned {quantity} of shape {numbers.shape}; expected ({axes}) = {shape}")
    return numbers
