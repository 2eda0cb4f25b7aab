"""The measured revenue in equilibrium."""

from dataclasses import dataclass
from typing import Any

from emdcli.statistics.intervals import Interval

DOMINANT_STRATEGY = "dominant_strategy"


@dataclass(frozen=True, kw_only=True)
class EquilibriumRevenue:
    """The revenue under a solver's bid functions. They are an equilibrium only if `is_converged`."""

    revenue: Interval
    """The interval covers sampling error, and not the solver's error."""
    utility_loss: float
    """The largest expected gain of any bidder from the deviations that were tried."""
    method: str
    has_small_loss: bool
    """Whether each bidder's utility loss is within its tolerance."""
    has_stable_revenue: bool
    """Whether the solver's last stage changed the revenue by less than its tolerance."""
    sample_count: int

    @classmethod
    def from_truthful_revenue(cls, revenue: Interval, sample_count: int) -> EquilibriumRevenue:
        """Return the result for a strategyproof mechanism, in which truthful bidding is dominant."""
        return cls(
            revenue=revenue,
            utility_loss=0.0,
            method=DOMINANT_STRATEGY,
            has_small_loss=True,
            has_stable_revenue=True,
            sample_count=sample_count,
        )

    @property
    def is_converged(self) -> bool:
        return self.has_small_loss and self.has_stable_revenue

    def to_summary(self) -> dict[str, Any]:
        return {
            "mean": self.revenue.mean,
            "low": self.revenue.low,
            "high": self.revenue.high,
            "utility_loss": self.utility_loss,
            "method": self.method,
            "converged": self.is_converged,
            "samples": self.sample_count,
        }
