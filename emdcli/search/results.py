"""The result of a parameter search."""

from dataclasses import dataclass
from typing import Any

from emdcli.games.design_space import Recommendation, select_best_recommendation
from emdcli.storage.stage_result import StageResult


@dataclass(frozen=True, kw_only=True)
class SearchResult(StageResult):
    """One recommendation per trial, and the `measurements` table."""

    recommendations: list[Recommendation]
    simulation_count: int
    shortfall_bound: float | None = None
    """A bound on the best design's objective minus the recommended one's, where the search proves one."""
    is_grid_infeasible: bool = False
    """Whether every design of an exhaustive search is proved to violate a constraint."""

    @property
    def best_recommendation(self) -> Recommendation:
        return select_best_recommendation(self.recommendations)

    def to_summary(self) -> dict[str, Any]:
        bound: dict[str, Any] = (
            {} if self.shortfall_bound is None else {"shortfall_bound": self.shortfall_bound}
        )
        if self.is_grid_infeasible:
            bound["all_designs_infeasible"] = True
        return {"theta": self.best_recommendation.theta, "simulations": self.simulation_count} | bound
