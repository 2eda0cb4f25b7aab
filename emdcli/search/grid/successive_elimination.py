"""Successive elimination: designs are sampled in rounds, and provably inferior ones are dropped.

δ is split in three. Half covers Hoeffding's bound on the objectives that reach the full sample count: that
count was sized for the utilities too, which are at least as many. A quarter covers each design's own
intervals in every round, and a quarter its paired differences from the anchor (see `paired_comparison`).

Under constraints Hoeffding's bound is not used, and its half covers the baseline of a ratio. A design is also
dropped once it is proved infeasible, and only a design that is proved feasible can eliminate another.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from emdcli.games.constraints import ConstraintCheck, classify_feasibility
from emdcli.games.design_space import Theta
from emdcli.games.evaluation import DesignEvaluator, Measurement, SamplingPlan
from emdcli.games.paired_comparison import build_relative_game
from emdcli.runtime.arrays import Bools, Floats, Ints
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.parallel import map_ordered
from emdcli.runtime.random_streams import RandomStream, StreamSlice
from emdcli.search.history import MeasurementHistory, SimulationBudget
from emdcli.search.measurement_record import MeasurementRecord
from emdcli.search.selection import LOOSE_CONCEPTS, estimate_pessimistic_value
from emdcli.statistics.intervals import Interval
from emdcli.statistics.moments import Moments

MIN_ROUND_SAMPLES = 128
MAX_ROUND_SAMPLES = 2**20
MAX_TRACKED_QUANTITIES = 2_000_000
"""The limit on designs × quantities, whose moments are all held in memory."""
NO_DESIGN = -1


class SampleBatch(NamedTuple):
    """One chunk of draws for the design with index `design`."""

    design: int
    draws: StreamSlice


@dataclass
class EliminationState:
    """The checkpointed state of one trial. Arrays are indexed by design unless documented otherwise."""

    round_index: Ints
    sample_counts: Ints
    is_active: Bools
    """(designs, profiles): the profiles that are still simulated."""
    is_eliminated: Bools
    moments: Floats
    """(designs, 3, quantities): the moments."""
    values: Floats
    """(designs, 3): the interval."""
    modal_profiles: Ints
    """The active profile with the highest equilibrium weight."""
    anchor: Ints
    """(2,): the best design and its profile."""
    anchor_value: Floats
    anchor_samples: Floats
    """The anchor's objective on each draw of this round."""
    paired_moments: Floats
    relative_bounds: Floats
    """(designs, 2): the bounds on the value minus the anchor's mean."""
    constraint_values: Floats
    """(designs, constraints, 3): the intersection of all rounds' intervals for each constraint's metric."""

    @classmethod
    def create_initial(
        cls, design_count: int, profile_count: int, quantity_count: int, constraint_count: int
    ) -> EliminationState:
        """Return the state before the first round."""
        return cls(
            round_index=np.zeros((), np.int64),
            sample_counts=np.zeros(design_count, np.int64),
            is_active=np.ones((design_count, profile_count), bool),
            is_eliminated=np.zeros(design_count, bool),
            moments=np.zeros((design_count, 3, quantity_count)),
            values=np.zeros((design_count, 3)),
            modal_profiles=np.zeros(design_count, np.int64),
            anchor=np.full(2, NO_DESIGN),
            anchor_value=np.zeros(3),
            anchor_samples=np.zeros(0),
            paired_moments=np.zeros((design_count, 3, profile_count)),
            relative_bounds=np.tile([-np.inf, np.inf], (design_count, 1)),
            constraint_values=np.tile([0.0, -np.inf, np.inf], (design_count, constraint_count, 1)),
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> EliminationState:
        """Invert `to_arrays`."""
        return cls(
            round_index=arrays["round"],
            sample_counts=arrays["drawn"],
            is_active=arrays["active"],
            is_eliminated=arrays["beaten"],
            moments=arrays["sums"],
            values=arrays["values"],
            modal_profiles=arrays["played"],
            anchor=arrays["anchor"],
            anchor_value=arrays["anchor_value"],
            anchor_samples=arrays["anchor_samples"],
            paired_moments=arrays["paired_sums"],
            relative_bounds=arrays["leads"],
            constraint_values=arrays.get("constraint_values", np.zeros((len(arrays["drawn"]), 0, 3))),
        )

    def to_arrays(self) -> dict[str, Any]:
        """Return the checkpoint arrays. The keys are part of the file format."""
        return {
            "round": self.round_index,
            "drawn": self.sample_counts,
            "active": self.is_active,
            "beaten": self.is_eliminated,
            "sums": self.moments,
            "values": self.values,
            "played": self.modal_profiles,
            "anchor": self.anchor,
            "anchor_value": self.anchor_value,
            "anchor_samples": self.anchor_samples,
            "paired_sums": self.paired_moments,
            "leads": self.relative_bounds,
        } | ({"constraint_values": self.constraint_values} if self.constraint_values.size else {})

    def set_anchor(self, design: int, draw_count: int) -> None:
        """Anchor a round of `draw_count` draws at `design`. A new anchor resets the paired moments."""
        anchor = np.array([design, self.modal_profiles[design]])
        if not np.array_equal(anchor, self.anchor):
            self.paired_moments[:], self.relative_bounds[:] = 0, (-np.inf, np.inf)
        self.anchor, self.anchor_samples = anchor, np.full(draw_count, np.nan)


class SuccessiveElimination:
    """One trial of adaptive sampling over `designs`, resumed from `context.store` if it has a snapshot."""

    def __init__(
        self,
        evaluator: DesignEvaluator,
        designs: list[Theta],
        plan: SamplingPlan,
        stop_early: bool,
        trial: int,
        context: ExecutionContext,
    ) -> None:
        self.evaluator, self.designs, self.plan, self.stop_early = evaluator, designs, plan, stop_early
        self.trial, self.context = trial, context
        self.stream = RandomStream(context.seed).create_substream(trial)
        self.max_sample_counts = np.array(
            [evaluator.cap_sample_count(theta, self.stream, plan.sample_count) for theta in designs]
        )
        self.radius = evaluator.compute_epsilon(len(designs), plan.sample_count) * (
            evaluator.objective_scale.width or 0.0
        )
        self.schedule = _build_schedule(plan.sample_count)
        round_count, spec = len(self.schedule) - 1, evaluator.spec
        is_anytime = evaluator.settings.bound == "betting" and spec.objective_range and spec.utility_range
        self.delta = evaluator.settings.delta / (4 * len(designs) * (1 if is_anytime else round_count))
        self.paired_delta = evaluator.settings.delta / (4 * len(designs) * round_count)
        self.snapshot_name = f"race_{trial}"
        saved = context.store.load_snapshot(self.snapshot_name)
        shape = len(designs), len(evaluator.profiles), evaluator.sampler.quantity_count
        self.state = (
            EliminationState.from_arrays(saved)
            if saved
            else EliminationState.create_initial(*shape, len(evaluator.constraints))
        )

    def list_records(self) -> list[MeasurementRecord]:
        """Return the current record of each design that has samples."""
        return [self._build_record(design) for design in np.flatnonzero(self.state.sample_counts).tolist()]

    def list_remaining_records(self) -> list[MeasurementRecord]:
        """Return the records of the sampled designs that are not eliminated; if there is none, of all."""
        sampled = self.list_records()
        records = [record for record in sampled if not self.state.is_eliminated[record.step - 1]] or sampled
        if self.evaluator.equilibrium.name not in LOOSE_CONCEPTS:
            return records
        return [self._add_pessimistic_value(record) for record in records]

    def _add_pessimistic_value(self, record: MeasurementRecord) -> MeasurementRecord:
        moments = Moments(*self.state.moments[record.step - 1])
        game = self.evaluator.summarize_moments(
            record.theta, moments, self.delta, self.plan.sample_count
        ).game
        return replace(record, pessimistic_value=estimate_pessimistic_value(self.evaluator, game))

    def run_rounds(self, history: MeasurementHistory, budget: SimulationBudget) -> bool:
        """Run the remaining rounds, logging to `history`; return False if `budget` is exhausted first."""
        state = self.state
        round_count = len(self.schedule) - 1
        while state.round_index < round_count and self._run_round(history, budget):
            state.round_index += 1
            self._eliminate_designs()
        self.context.store.save_snapshot(self.snapshot_name, state.to_arrays())
        # Restore any record that a corrupted log has lost.
        logged = {record.step: record for record in history.list_trial_records(self.trial)}
        for record in self.list_records():
            if logged.get(record.step) != record:
                history.add_record(record)
        return bool(state.round_index == round_count)

    def _run_round(self, history: MeasurementHistory, budget: SimulationBudget) -> bool:
        state = self.state
        target_counts = np.minimum(self.max_sample_counts, self.schedule[state.round_index + 1])
        pending = np.flatnonzero(state.is_active.any(axis=1) & (state.sample_counts < target_counts))
        worker_count = min(self.context.worker_count, self.evaluator.sampler.max_worker_count)
        title = f"round {state.round_index + 1} of {len(self.schedule) - 1}"

        def try_charge_design(design: int) -> bool:
            cost = (target_counts[design] - state.sample_counts[design]) * state.is_active[design].sum()
            return budget.try_charge(int(cost), self.trial)

        with self.context.create_progress_bar(
            title, int((target_counts - state.sample_counts)[pending].sum()), "draw"
        ) as bar:
            # The anchor's design is sampled first, because the others are paired with its samples.
            for group in (pending[pending == state.anchor[0]], pending[pending != state.anchor[0]]):
                batches = self._generate_batches(takewhile(try_charge_design, group.tolist()), target_counts)
                for batch, moments, paired_moments in map_ordered(
                    self._simulate_batch, batches, worker_count
                ):
                    self._merge_batch(batch, moments, paired_moments)
                    if state.sample_counts[batch.design] == target_counts[batch.design]:
                        self._update_intervals(batch.design)
                        history.add_record(self._build_record(batch.design))
                    bar.update(batch.draws.count)
                    if self.context.store.is_snapshot_due():
                        self.context.store.save_snapshot(self.snapshot_name, state.to_arrays())
                if np.any(state.sample_counts[group] < target_counts[group]):
                    return False
        return True

    def _generate_batches(self, designs: Iterable[int], target_counts: Ints) -> Iterator[SampleBatch]:
        chunk_size = self.evaluator.sampler.chunk_size
        for design in designs:
            target_count = int(target_counts[design])
            for start in range(self.state.sample_counts[design], target_count, chunk_size):
                yield SampleBatch(
                    design, self.stream.take_slice(min(chunk_size, target_count - start), start)
                )

    def _simulate_batch(self, batch: SampleBatch) -> tuple[SampleBatch, Moments, Moments]:
        state, sampler, is_active = self.state, self.evaluator.sampler, self.state.is_active[batch.design]
        values = sampler.sample_quantities(self.designs[batch.design], batch.draws, is_active)
        offset = batch.draws.start - self.schedule[state.round_index]
        anchor_samples = state.anchor_samples[offset : offset + batch.draws.count]
        if batch.design == state.anchor[0]:
            anchor_samples[:] = values[state.anchor[1]]
        paired = Moments.create_empty(len(is_active))
        if len(anchor_samples) and not np.isnan(anchor_samples[-1]):
            differences = values[sampler.objectives][is_active] - anchor_samples
            paired = Moments.from_samples(differences).scatter_moments(is_active)
        return batch, sampler.compute_moments(values, is_active), paired

    def _merge_batch(self, batch: SampleBatch, moments: Moments, paired_moments: Moments) -> None:
        state, design = self.state, batch.design
        state.moments[design] = Moments(*state.moments[design]).merge_moments(moments)
        state.paired_moments[design] = Moments(*state.paired_moments[design]).merge_moments(paired_moments)
        state.sample_counts[design] += batch.draws.count

    def _update_intervals(self, design: int) -> None:
        state, evaluator, horizon = self.state, self.evaluator, self.plan.sample_count
        measurement = evaluator.summarize_moments(
            self.designs[design], Moments(*state.moments[design]), self.delta, horizon
        )
        state.values[design] = measurement.value
        is_needed = evaluator.equilibrium.select_active_profiles(measurement.game)
        for mask in evaluator.constraints.select_active_profiles(
            evaluator.equilibrium, measurement.metric_games
        ):
            is_needed = is_needed | mask
        state.is_active[design] &= is_needed
        self._update_constraint_values(design, measurement)
        state.is_eliminated[design] |= evaluator.describe_exclusion(self.designs[design]) is not None
        state.modal_profiles[design] = np.where(
            state.is_active[design], measurement.outcome.weights, -1
        ).argmax()
        anchor_design, profile = state.anchor.tolist()
        if design == anchor_design:
            state.anchor_value[:] = measurement.game.objective.select_intervals(profile)
        if anchor_design != NO_DESIGN:
            paired, anchor = Moments(*state.paired_moments[design]), Interval(*state.anchor_value)
            anchor_profile = profile if design == anchor_design else None
            relative_game = build_relative_game(
                evaluator, measurement.game, paired, anchor, anchor_profile, self.paired_delta, horizon
            )
            relative_value = evaluator.equilibrium.solve_game(relative_game).value
            state.relative_bounds[design] = relative_value.low, relative_value.high

    def _update_constraint_values(self, design: int, measurement: Measurement) -> None:
        """Intersect the intervals over rounds, so that a design that is proved feasible stays so."""
        values = self.evaluator.constraints.solve_values(self.evaluator.equilibrium, measurement.metric_games)
        for stored, value in zip(self.state.constraint_values[design], values, strict=True):
            low, high = sorted((max(stored[1], value.low), min(stored[2], value.high)))
            stored[:] = np.clip(value.mean, low, high), low, high

    def _check_constraints(self, design: int) -> dict[str, ConstraintCheck]:
        values = [Interval(*row) for row in self.state.constraint_values[design].tolist()]
        return self.evaluator.constraints.check_values(self.designs[design], values)

    def _eliminate_designs(self) -> None:
        """Deactivate the designs that need no more samples, and set the next round's anchor."""
        state = self.state
        mean, low, high = state.values.T
        is_feasible = np.ones(len(mean), bool)
        if self.evaluator.constraints:
            checks = map(self._check_constraints, range(len(mean)))
            statuses = np.array([classify_feasibility(check.values()) for check in checks])
            is_feasible = statuses == "feasible"
            state.is_eliminated |= statuses == "infeasible"
        for lower, upper in ((low, high), state.relative_bounds.T):
            state.is_eliminated |= upper < lower[is_feasible & ~state.is_eliminated].max(initial=-np.inf)
        state.is_active[state.is_eliminated] = False
        if self.stop_early or np.count_nonzero(~state.is_eliminated) == 1:
            state.is_active[is_feasible & (np.maximum(mean - low, high - mean) <= self.radius)] = False
        is_running = state.is_active.any(axis=1) & (state.sample_counts < self.max_sample_counts)
        if is_running.any():
            draw_count = self.schedule[state.round_index + 1] - self.schedule[state.round_index]
            state.set_anchor(int(np.where(is_running, mean, -np.inf).argmax()), draw_count)

    def _build_record(self, design: int) -> MeasurementRecord:
        state = self.state
        return MeasurementRecord(
            trial=self.trial,
            step=design + 1,
            theta=self.designs[design],
            revenue=Interval(*state.values[design].tolist()),
            sample_count=int(state.sample_counts[design]),
            simulation_count=int(state.moments[design, 0, self.evaluator.sampler.objectives].sum()),
            constraints=self._check_constraints(design),
            exclusion=self.evaluator.describe_exclusion(self.designs[design]),
        )


def _build_schedule(sample_count: int) -> list[int]:
    """Return the cumulative sample counts of the rounds, from 0 to `sample_count`, about doubling."""
    schedule = [sample_count]
    while schedule[-1] >= 2 * MIN_ROUND_SAMPLES:
        schedule.append(max(schedule[-1] // 2, schedule[-1] - MAX_ROUND_SAMPLES))
    return [0, *reversed(schedule)]
