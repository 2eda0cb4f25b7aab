"""The trials of a sequential search, resumable from the measurement log."""

from dataclasses import replace
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np

from emdcli.games.design_space import Recommendation, Theta
from emdcli.games.evaluation import DesignEvaluator
from emdcli.runtime.arrays import Floats
from emdcli.runtime.errors import require_input
from emdcli.runtime.random_streams import RandomStream
from emdcli.search.baseline import find_initial_design
from emdcli.search.design_sampling import sample_new_design
from emdcli.search.history import MeasurementHistory, SimulationBudget
from emdcli.search.measurement_record import MeasurementRecord
from emdcli.search.proposals import Observations, Proposal
from emdcli.search.results import SearchResult
from emdcli.search.selection import (
    estimate_pessimistic_value,
    get_safe_value,
    has_equilibrium_jumps,
    recommend_design,
    recommend_safest,
    select_candidates,
)
from emdcli.search.trial_executor import TrialExecutor
from emdcli.search.unit_cube import UnitCubeTransform
lazy from emdcli.runtime.context import ExecutionContext
lazy from emdcli.search.protocols import Limits

PROPOSAL_STREAM, SIMULATION_STREAM, REPEAT_STREAM = 1, 2, 3
"""The substreams for choosing designs, for simulating them, and for remeasuring them."""


class SequentialSearch(Protocol):
    """The interface that `TrialRunner` requires; `RandomSearch` documents the methods."""

    budget: int
    common_draws: bool

    def count_designs(self, evaluator: DesignEvaluator) -> int: ...

    def count_repeats(self, evaluator: DesignEvaluator) -> int: ...

    def select_best_row(self, observations: Observations) -> int: ...


@runtime_checkable
class SurrogateSearch(SequentialSearch, Protocol):
    """A sequential search that proposes designs; `ModelSearch` documents the methods."""

    @property
    def initial_count(self) -> int: ...

    def propose_candidates(self, observations: Observations, rng: np.random.Generator) -> Proposal: ...


class Trial:
    """One trial's measurements, indexed for the search."""

    def __init__(
        self,
        index: int,
        cube: UnitCubeTransform,
        evaluator: DesignEvaluator,
        records: list[MeasurementRecord],
    ) -> None:
        self.index = index
        self.records: list[MeasurementRecord] = []
        self.first_records: list[MeasurementRecord] = []
        """The first measurement of each admissible design."""
        self.measured: set[Theta] = set()
        self.repeated: set[Theta] = set()
        """The designs remeasured since the last new one."""
        self.has_jumps = has_equilibrium_jumps(evaluator)
        self._cube, self._bounds, self._delta = cube, evaluator.spec.objective_range, evaluator.settings.delta
        self._evaluator = evaluator
        self._safe_values: list[float] = []
        self._rows: list[list[float]] = []
        self._excluded_points: list[Floats] = []
        self._notes: dict[str, Any] = {}
        for record in records:
            self.add_record(record)

    def add_record(self, record: MeasurementRecord) -> None:
        """Append `record`. Only a design's first record enters the observations."""
        self.records.append(record)
        if record.theta in self.measured:
            self.repeated.add(record.theta)
            return
        self.measured.add(record.theta)
        self.repeated.clear()
        self._notes = record.notes
        if record.exclusion is not None:
            self._excluded_points.append(self._cube.encode_design(record.theta))
            return
        self.first_records.append(record)
        self._safe_values.append(get_safe_value(self._evaluator, record))
        self._rows.append([*self._cube.encode_design(record.theta).tolist(), *record.revenue])

    def build_observations(self) -> Observations:
        """Return the observations for the search's next step. The trial must have a record."""
        points, intervals = np.hsplit(np.array(self._rows), [self._cube.axis_count])
        safe_values = np.array(self._safe_values) if self.has_jumps else None
        slacks = None
        if self._evaluator.constraints:
            slacks = np.array(
                [[check.slack for check in record.constraints.values()] for record in self.first_records]
            )
        return Observations(
            self._cube, points, intervals, self._notes, self._bounds, self._delta, safe_values, slacks
        )

    def is_near_exclusion(self, point: Floats, admissible_points: Floats) -> bool:
        """Whether the measured design nearest to `point` is inadmissible.

        Models have no data there, and would otherwise keep proposing that region for its high variance.
        """
        if not self._excluded_points:
            return False
        distance = self._cube.compute_distances(point, np.array(self._excluded_points)).min()
        return bool(distance < self._cube.compute_distances(point, admissible_points).min())


class TrialRunner:
    """Runs all trials of `search`. Raises InputError if `limits` cannot cover one measurement in each."""

    def __init__(
        self, search: SequentialSearch, evaluator: DesignEvaluator, limits: Limits, context: ExecutionContext
    ) -> None:
        self._search, self._context = search, context
        self._plan = evaluator.plan_sampling(search.count_designs(evaluator))
        self._sample_count = _load_or_save_sample_count(self._plan.sample_count, context)
        min_simulation_count = (
            self._sample_count * self._plan.profile_count * context.trial_count + limits.reserved
        )
        require_input(
            limits.simulations is None or limits.simulations >= min_simulation_count,
            f"limits.simulations={limits.simulations} is less than the {min_simulation_count:,} that one "
            "measurement in each trial and the checks around the search take; "
            "raise it, or raise measure.epsilon",
        )
        self._history = MeasurementHistory(context.store)
        self._history.truncate_at_gaps()
        self._budget = SimulationBudget(limits, context.trial_count, self._history.list_records())
        self._cube = UnitCubeTransform(evaluator.spec.space)
        self._repeat_count = search.count_repeats(evaluator)
        self._executor = TrialExecutor(min(context.worker_count, context.trial_count))
        self._evaluator = evaluator.replace_game(self._executor.make_cancellable(evaluator.game))
        self._describe_exclusion = evaluator.describe_exclusion
        self._trials = [
            Trial(n, self._cube, evaluator, self._history.list_trial_records(n))
            for n in range(context.trial_count)
        ]

    def run_trials(self) -> SearchResult:
        """Run every trial until its budget, its design space or a limit is exhausted."""
        total = self._plan.design_count * len(self._trials)
        completed_count = sum(len(trial.records) for trial in self._trials)
        with (
            self._context.create_progress_bar("searching", total, "design", completed_count) as bar,
            self._executor,
        ):
            self._executor.run_round_robin(
                [partial(self._run_step, trial) for trial in self._trials], bar.update
            )
        recommendations = [self._recommend_design(trial) for trial in self._trials]
        return self._history.build_result(
            recommendations, self._budget.list_warnings() + self._list_warnings()
        )

    def _run_step(self, trial: Trial) -> bool:
        """Make the next measurement of `trial`; return False if the trial has ended."""
        step, context, concurrency = len(trial.records) + 1, self._context, self._executor.worker_count
        if step > self._plan.design_count:
            return False
        theta, notes = self._choose_measurement(trial, step)
        if theta is None:
            return False
        if theta in trial.measured:
            stream = RandomStream(context.seed, (REPEAT_STREAM, trial.index, len(trial.measured)))
        else:
            stream = RandomStream(
                context.seed, (SIMULATION_STREAM, trial.index, 0 if self._search.common_draws else step)
            )
        cost = self._evaluator.cap_sample_count(theta, stream, self._sample_count) * self._plan.profile_count
        if not self._budget.try_charge(cost, trial.index):
            return False
        trial_context = replace(
            context,
            worker_count=context.worker_count // concurrency,
            show_progress=context.show_progress and concurrency == 1,
        )
        # A constraint's interval is the margin of the recommendation, and so costs objective. On common draws
        # neighbouring designs have the same error, and selection needs no union bound over them.
        is_pointwise = self._evaluator.constraints and self._search.common_draws
        measurement = self._evaluator.measure_design(
            theta, stream, self._sample_count, trial_context, 1 if is_pointwise else self._plan.design_count
        )
        record = MeasurementRecord(
            trial=trial.index,
            step=step,
            theta=theta,
            revenue=measurement.value,
            sample_count=measurement.sample_count,
            simulation_count=measurement.simulation_count,
            pessimistic_value=estimate_pessimistic_value(self._evaluator, measurement.game),
            notes=notes,
            constraints=self._evaluator.check_constraints(measurement),
            exclusion=self._describe_exclusion(theta),
        )
        self._history.add_record(record)
        trial.add_record(record)
        return True

    def _choose_measurement(self, trial: Trial, step: int) -> tuple[Theta | None, dict[str, Any]]:
        """Return the design to measure at `step`, or None if there is none, and the search's notes."""
        # A space that fits in the budget is measured in full before any design is repeated.
        is_reserved = (
            self._plan.design_count - self._repeat_count < step and self._search.budget < self._cube.size
        )
        if is_reserved and (theta := self._choose_repeat(trial)) is not None:
            return theta, {}
        if len(trial.measured) < self._cube.size:
            stream = RandomStream(self._context.seed, (PROPOSAL_STREAM, trial.index, step))
            theta, notes = self._choose_new_design(trial, stream.take_slice(1).create_rng())
            if theta is not None:
                return theta, notes
        return self._choose_repeat(trial), {}

    def _choose_repeat(self, trial: Trial) -> Theta | None:
        candidates = select_candidates(self._evaluator, trial.first_records, self._repeat_count)
        return next((theta for theta in candidates if theta not in trial.repeated), None)

    def _choose_new_design(
        self, trial: Trial, rng: np.random.Generator
    ) -> tuple[Theta | None, dict[str, Any]]:
        search = self._search
        if not trial.measured and (baseline := find_initial_design(self._evaluator)):
            return baseline, {}
        if not isinstance(search, SurrogateSearch) or len(trial.first_records) < search.initial_count:
            return sample_new_design(self._cube, trial.measured, rng), {}
        observations = trial.build_observations()
        points, notes = self._executor.call_in_worker(
            search.propose_candidates, observations, rng.spawn(1)[0]
        )
        designs = (
            self._cube.decode_point(point)
            for point in points
            if not trial.is_near_exclusion(point, observations.points)
        )
        unmeasured = (theta for theta in designs if theta not in trial.measured)
        return next(unmeasured, None) or sample_new_design(self._cube, trial.measured, rng), notes

    def _recommend_design(self, trial: Trial) -> Recommendation:
        if not trial.first_records or (self._evaluator.constraints and not trial.has_jumps):
            return recommend_design(self._evaluator, trial.records)
        if trial.has_jumps:
            candidates = set(
                select_candidates(self._evaluator, trial.first_records, max(self._repeat_count, 1))
            )
            records = [record for record in trial.records if record.theta in candidates]
            return recommend_safest(self._evaluator, records)
        record = trial.first_records[self._search.select_best_row(trial.build_observations())]
        return Recommendation(trial.index, record.theta, record.revenue.mean)

    def _list_warnings(self) -> list[str]:
        search, warnings = self._search, []
        design_count = search.budget - self._repeat_count
        if isinstance(search, SurrogateSearch) and design_count <= search.initial_count < self._cube.size:
            warnings.append(
                f"All {design_count} designs were random: the model is used after {search.initial_count}. "
                "Raise search.budget or lower search.initial."
            )
        return warnings


def _load_or_save_sample_count(planned_count: int, context: ExecutionContext) -> int:
    """Return the run's original sample count, so that extending the budget does not change its draws."""
    if records := context.store.read_records("plan"):
        return int(records[0]["samples"])
    context.store.append_record("plan", {"samples": planned_count})
    return planned_count
