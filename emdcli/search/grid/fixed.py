"""Measurement of one user-supplied design."""

from dataclasses import dataclass
from typing import Any, ClassVar

from emdcli.games.evaluation import DesignEvaluator
from emdcli.runtime.context import ExecutionContext
from emdcli.search.grid.fixed_sample import measure_designs, recommend_for_trial
from emdcli.search.history import MeasurementHistory, SimulationBudget
from emdcli.search.protocols import Limits
from emdcli.search.results import SearchResult


@dataclass(kw_only=True)
class FixedDesign:
    """Measures `theta` once per trial."""

    pipeline_id: ClassVar[str] = "parameters"

    theta: Any

    def count_designs(self, evaluator: DesignEvaluator) -> int:
        evaluator.spec.space.validate_design("search.theta", self.theta)
        return 1

    def find_designs(
        self, evaluator: DesignEvaluator, limits: Limits, context: ExecutionContext
    ) -> SearchResult:
        theta = evaluator.spec.space.validate_design("search.theta", self.theta)
        plan = evaluator.plan_sampling(1)
        history = MeasurementHistory(context.store)
        budget = SimulationBudget(limits, context.trial_count, history.list_records())
        recommendations = []
        for trial in range(context.trial_count):
            measure_designs(evaluator, [theta], plan, trial, history, budget, context)
            recommendations.append(recommend_for_trial(evaluator, history.list_trial_records(trial)))
        return history.build_result(recommendations)
