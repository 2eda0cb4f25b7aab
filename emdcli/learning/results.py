"""The result of a search over auctions."""

from dataclasses import dataclass
from typing import Any

from emdcli.storage.stage_result import StageResult


@dataclass(frozen=True, kw_only=True)
class TrainingResult(StageResult):
    """What `fit_mechanism` returns. A field is None where it does not apply to the search."""

    regret_budget: float | None = None
    """The limit on mean regret, in the unit of the values."""
    regret_tolerance: float = 0.0
    """The mean regret that rounding alone can cause, which a budget of 0 allows."""
    training_regret: float | None = None
    """The trainer's final estimate of mean regret."""
    step_count: int | None = None
    fairness_distance: float | None = None
    program_value: float | None = None
    """The optimal value of the linear program."""

    def to_summary(self) -> dict[str, Any]:
        summary = {
            "regret_budget": self.regret_budget,
            "distance": self.fairness_distance,
            "program_value": self.program_value,
        }
        return {key: value for key, value in summary.items() if value is not None}

    def describe_missed_budget(self, audited_regret: float | None) -> list[str]:
        """Return one warning if either estimate of mean regret exceeds the budget or is NaN, else none.

        Args:
            audited_regret: the certifier's mean regret, or None if there is none. It is quoted in
                preference to `training_regret`.
        """
        if self.regret_budget is None:
            return []
        if self.regret_budget == 0:
            return self._describe_unchecked_regret(audited_regret)
        estimates = {"mean regret": audited_regret, "mean regret in training": self.training_regret}
        for label, regret in estimates.items():
            if regret is not None and not regret <= self.regret_budget:
                current = "" if self.step_count is None else f" (it was {self.step_count:,})"
                return [
                    f"The regret budget was missed: {label} is {regret:.3g}, over {self.regret_budget:g}. "
                    f"Raise search.steps{current} or search.regret_budget."
                ]
        return []

    def _describe_unchecked_regret(self, audited_regret: float | None) -> list[str]:
        if audited_regret is None:
            return ["search.regret_budget=0 and certifier=none: nothing has measured this network's regret."]
        if audited_regret <= self.regret_tolerance:
            return []
        return [
            f"The network is not strategyproof: mean regret is {audited_regret:.3g}. search.regret_budget=0 "
            "skips the misreport search; set a positive budget to train against regret."
        ]
