"""Every design of a grid or a finite set: Algorithm 1 of Areyan Viqueira et al. 2019."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

from emdcli.games.design_space import DesignSpace
from emdcli.games.evaluation import DesignEvaluator, SamplingPlan
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import require_at_least, require_input
from emdcli.search.grid.constrained_guarantee import add_constrained_guarantee
from emdcli.search.grid.fixed_sample import measure_designs, recommend_for_trial
from emdcli.search.grid.successive_elimination import MAX_TRACKED_QUANTITIES, SuccessiveElimination
from emdcli.search.history import MeasurementHistory, SimulationBudget
from emdcli.search.measurement_record import MeasurementRecord
from emdcli.search.protocols import EMPTY_SPACE_MESSAGE, Limits
from emdcli.search.results import SearchResult
from emdcli.statistics.formatting import format_probability, format_upper_bound

MAX_DESIGNS = 200_000
MAX_DEFAULT_POINTS = 101
MAX_DEFAULT_DESIGNS = 256


@dataclass(kw_only=True)
class ExhaustiveSearch:
    """Measures every design, and bounds the recommendation's shortfall from the best.

    Attributes:
        grid: points per axis; None selects the largest grid within `MAX_DEFAULT_DESIGNS`.
        adaptive: use successive elimination where it applies.
        stop_early: also stop sampling each design once its radius is at most ε.
    """

    pipeline_id: ClassVar[str] = "parameters"

    grid: int | None = None
    adaptive: bool = True
    stop_early: bool = False

    def __post_init__(self) -> None:
        if self.grid is not None:
            require_at_least("search.grid", self.grid, 1)
        require_input(self.adaptive or not self.stop_early, "search.stop_early needs search.adaptive=true")

    def count_designs(self, evaluator: DesignEvaluator) -> int:
        space = evaluator.spec.space
        require_input(
            self.grid is None or space.designs is None, "search.grid has no use: the domain lists its designs"
        )
        point_count = self._get_point_count(space)
        design_count = space.count_grid_points(point_count)
        require_input(design_count > 0, EMPTY_SPACE_MESSAGE)
        require_input(
            design_count <= MAX_DESIGNS,
            f"search.grid={point_count} gives {design_count:,} designs, which could never finish "
            f"(the limit is {MAX_DESIGNS:,}); use fewer points or search=adaptive",
        )
        return design_count

    def find_designs(
        self, evaluator: DesignEvaluator, limits: Limits, context: ExecutionContext
    ) -> SearchResult:
        plan, space = evaluator.plan_sampling(self.count_designs(evaluator)), evaluator.spec.space
        designs = space.build_grid(self._get_point_count(space))
        history = MeasurementHistory(context.store)
        trials, uses_elimination = range(context.trial_count), self._can_eliminate(evaluator, plan)
        if uses_elimination:
            eliminations = [
                SuccessiveElimination(evaluator, designs, plan, self.stop_early, trial, context)
                for trial in trials
            ]
            budget = SimulationBudget(
                limits,
                context.trial_count,
                (record for elimination in eliminations for record in elimination.list_records()),
            )
            is_finished = [elimination.run_rounds(history, budget) for elimination in eliminations]
            measured = [elimination.list_records() for elimination in eliminations]
            remaining = [elimination.list_remaining_records() for elimination in eliminations]
        else:
            history.truncate_at_gaps()
            budget = SimulationBudget(limits, context.trial_count, history.list_records())
            is_finished = [
                measure_designs(evaluator, designs, plan, trial, history, budget, context) for trial in trials
            ]
            measured = remaining = [history.list_trial_records(trial) for trial in trials]
        recommendations = [recommend_for_trial(evaluator, records) for records in remaining]
        result = history.build_result(recommendations, budget.list_warnings())
        if evaluator.is_guaranteed and all(len(records) == len(designs) for records in measured):
            if evaluator.constraints or any(record.exclusion for record in history.list_records()):
                return add_constrained_guarantee(result, evaluator, plan.design_count, remaining)
            result = _add_guarantee(result, evaluator, plan, remaining, all(is_finished), uses_elimination)
        return result

    def _get_point_count(self, space: DesignSpace) -> int:
        point_counts = (
            point_count
            for point_count in range(MAX_DEFAULT_POINTS, 2, -1)
            if space.count_grid_points(point_count) <= MAX_DEFAULT_DESIGNS
        )
        return self.grid or next(point_counts, 2)

    def _can_eliminate(self, evaluator: DesignEvaluator, plan: SamplingPlan) -> bool:
        """Elimination requires proved intervals, and memory for the moments of all designs."""
        is_within_limit = plan.design_count * evaluator.sampler.quantity_count <= MAX_TRACKED_QUANTITIES
        return self.adaptive and evaluator.is_guaranteed and is_within_limit


def _add_guarantee(
    result: SearchResult,
    evaluator: DesignEvaluator,
    plan: SamplingPlan,
    remaining: list[list[MeasurementRecord]],
    is_finished: bool,
    uses_elimination: bool,
) -> SearchResult:
    """Add the shortfall bound, given each trial's `remaining` (not eliminated) designs."""
    if plan.design_count == 1:
        return result
    bias = evaluator.spec.bias
    shortfall, accuracy_clause = max(_compute_optimality_gap(evaluator, records) for records in remaining), ""
    if is_finished and plan.radius and (plan.profile_count == 1 or evaluator.equilibrium.ignores_incentives):
        # Only elimination has split δ between Hoeffding's bound and the intervals, and so may use both.
        shortfall = min(shortfall, 2 * plan.radius) if uses_elimination else 2 * plan.radius
        error = plan.radius + bias.approximation_error + bias.objective_excess
        if math.isfinite(error):
            accuracy_clause = f", and its measured value within {format_upper_bound(error, 3)}"
    shortfall += 2 * bias.approximation_error
    bound = format_upper_bound(shortfall, 3)
    claim = f"its choice is within {bound} of the best of {plan.design_count:,} designs"
    subject = "For the search" if len(remaining) == 1 else "For each trial of the search on its own"
    probability = format_probability(delta=evaluator.settings.delta)
    sentence = f"{subject}, with probability at least {probability}: {claim}{accuracy_clause}."
    return replace(result, shortfall_bound=shortfall, guarantees=[sentence])


def _compute_optimality_gap(evaluator: DesignEvaluator, records: list[MeasurementRecord]) -> float:
    theta = recommend_for_trial(evaluator, records).theta
    selected = {record.theta: record for record in records}[theta]
    return max(record.revenue.high for record in records) - selected.revenue.low
