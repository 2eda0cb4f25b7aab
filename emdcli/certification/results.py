"""What certifiers return. Each `to_summary` gives the literal keys of `summary.json`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from emdcli.certification.equilibrium_results import EquilibriumRevenue
from emdcli.games.design_space import Theta
from emdcli.statistics.intervals import Interval, Range
from emdcli.storage.stage_result import StageResult

if TYPE_CHECKING:  # Runs over auctions use this module, and need no solution concept.
    from emdcli.certification.feasibility import FeasibilityCertificate


def _omit_none(summary: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in summary.items() if value is not None}


@dataclass(frozen=True)
class EquilibriumSummary:
    """The solution concept, whether its worst or best equilibrium counts, and whether one exists."""

    concept: str
    case: str
    status: str


@dataclass(frozen=True)
class BaselineComparison:
    """The baseline design, its objective, and the paired gain of the chosen design over it."""

    theta: Theta
    revenue: Interval
    gain: Interval


@dataclass(frozen=True, kw_only=True)
class PacCertificate(StageResult):
    """The equilibrium objective of the chosen design on held-out samples."""

    theta: Theta
    revenue: Interval
    """The objective named by `objective`."""
    objective: str
    equilibrium: EquilibriumSummary
    is_guaranteed: bool
    """Whether the intervals hold with probability 1 − `delta`; otherwise they are estimates."""
    delta: float
    sample_count: int
    """Held-out samples per strategy profile."""
    simulation_count: int
    baseline: BaselineComparison | None = None
    feasibility: FeasibilityCertificate | None = None

    def to_summary(self) -> dict[str, Any]:
        summary = {
            "theta": list(self.theta),
            "revenue": self.revenue.to_summary(),
            "objective": self.objective,
            "equilibrium": {
                "concept": self.equilibrium.concept,
                "case": self.equilibrium.case,
                "status": self.equilibrium.status,
            },
            "guaranteed": self.is_guaranteed,
            "delta": self.delta,
            "fresh_samples": self.sample_count,
        }
        if baseline := self.baseline:
            summary["baseline"] = {
                "theta": list(baseline.theta),
                "revenue": baseline.revenue.to_summary(),
            }
            summary["gain"] = baseline.gain.to_summary()
        if self.feasibility:
            summary |= self.feasibility.to_summary()
        return summary | {"fresh_simulations": self.simulation_count}


@dataclass(frozen=True)
class IrViolation:
    """The amount by which a truthful bidder's payment exceeds the value of its allocation."""

    mean: float
    rate: float
    """The fraction of bidders with a violation."""
    max: float


@dataclass(frozen=True, kw_only=True)
class TruthfulMetrics:
    """A mechanism's metrics under truthful bids."""

    revenue: Interval
    welfare: Interval | None
    ir_violation: IrViolation
    unfairness: Interval | None
    """None unless the mechanism has a fairness constraint."""


@dataclass(frozen=True, kw_only=True)
class RegretStatistics:
    """Statistics of rows of the `regret` table; `mean`, `p99` and `max` are of the regret lower bounds."""

    mean: float
    p99: float
    max: float
    row_count: int
    mean_seconds: float
    gradient_ascent_mean: float | None = None
    """The mean regret that gradient ascent alone finds. This and the fields below need a prover."""
    mean_upper_bound: float | None = None
    max_upper_bound: float | None = None
    open_gap_count: int | None = None

    def to_summary(self) -> dict[str, Any]:
        return _omit_none(
            {
                "mean": self.mean,
                "p99": self.p99,
                "max": self.max,
                "rows": self.row_count,
                "seconds_mean": self.mean_seconds,
                "empirical_mean": self.gradient_ascent_mean,
                "bound_mean": self.mean_upper_bound,
                "bound_max": self.max_upper_bound,
                "open": self.open_gap_count,
            }
        )


@dataclass(frozen=True, kw_only=True)
class GlobalRegretBounds:
    """Bounds on the maximum regret over all profiles, and the witness that attains the lower bound."""

    lower_bound: float
    upper_bound: float
    is_gap_open: bool
    bidder: int
    profile: list[list[float]]
    """(bidders, goods)"""
    misreport: list[float]
    box_count: int
    seconds: float

    def to_summary(self) -> dict[str, Any]:
        return {
            "found": self.lower_bound,
            "bound": self.upper_bound,
            "open": self.is_gap_open,
            "bidder": self.bidder,
            "profile": self.profile,
            "misreport": self.misreport,
            "boxes": self.box_count,
            "seconds": self.seconds,
        }


@dataclass(frozen=True, kw_only=True)
class RegretSummary(RegretStatistics):
    """The statistics of the whole `regret` table, with the bounds that follow from it."""

    by_bidder: Mapping[int, RegretStatistics]
    profile_count: int
    interval: Range | None = None
    """A confidence interval for the expectation of `mean`; None if the profiles come from a file."""
    expected_upper_bound: float | None = None
    """An upper confidence bound on the expected true regret."""
    worst_case: GlobalRegretBounds | None = None
    target_gap: float | None = None
    rounding_margin: float | None = None
    """The largest margin for float32 rounding in any row's upper bound."""

    def to_summary(self) -> dict[str, Any]:
        low, high = self.interval or (None, None)
        return super().to_summary() | _omit_none(
            {
                "bidders": [{"bidder": bidder} | row.to_summary() for bidder, row in self.by_bidder.items()],
                "samples": self.profile_count,
                "low": low,
                "high": high,
                "expected_bound": self.expected_upper_bound,
                "worst": self.worst_case.to_summary() if self.worst_case else None,
                "gap": self.target_gap,
                "allowance": self.rounding_margin,
            }
        )


class BaselineRevenue(NamedTuple):
    """The expected revenue of a strategyproof baseline auction."""

    mean: float
    low: float
    high: float | None
    """None if values are capped: the uncapped revenue has no upper bound."""
    is_exact: bool


@dataclass(frozen=True)
class Optimum:
    """The revenue of the optimal strategyproof auction, and the publication or formula that gives it."""

    revenue: float
    source: str
    menu: Sequence[Sequence[float]] = field(default_factory=list)
    """For one bidder and two items, each entry as [probability of item 0, probability of item 1, price]."""
    is_proved: bool = True

    def scale_prices(self, factor: float) -> Optimum:
        """Return the optimum for values that are multiplied by `factor`."""
        menu = [[*entry[:-1], entry[-1] * factor] for entry in self.menu]
        return Optimum(self.revenue * factor, self.source, menu, self.is_proved)

    def to_summary(self) -> dict[str, Any]:
        menu = [list(entry) for entry in self.menu]
        return {"revenue": self.revenue, "source": self.source, "menu": menu, "proved": self.is_proved}


@dataclass(frozen=True, kw_only=True)
class RegretCertificate(StageResult):
    """The revenue, regret, IR violation and unfairness of a mechanism on held-out profiles."""

    revenue: Interval
    """Under truthful bids."""
    revenue_sample_count: int
    welfare: Interval | None
    """Under truthful bids; None if the run resumed a measurement of format 1."""
    equilibrium_revenue: EquilibriumRevenue | None
    equilibrium_omission_reason: str | None
    """Why `equilibrium_revenue` is None."""
    ir_violation: IrViolation
    unfairness: Interval | None
    regret: RegretSummary
    baselines: Mapping[str, BaselineRevenue]
    optimum: Optimum | None
    share_above_cap: float
    delta: float
    is_truthful: bool
    """Whether the mechanism is strategyproof by construction."""
    is_clamped: bool
    has_outcome_ranges: bool
    """Whether the ranges of revenue and regret were derived; otherwise their intervals are estimates."""

    def to_summary(self) -> dict[str, Any]:
        violation, unfairness = self.ir_violation, self.unfairness
        return {
            "equilibrium_revenue": self.equilibrium_revenue and self.equilibrium_revenue.to_summary(),
            "equilibrium_revenue_reason": self.equilibrium_omission_reason,
            "revenue": self.revenue.to_summary(),
            "welfare": self.welfare and self.welfare.to_summary(),
            "revenue_samples": self.revenue_sample_count,
            "ir_violation": {"mean": violation.mean, "rate": violation.rate, "max": violation.max},
            "unfairness": {"mean": unfairness.mean, "high": unfairness.high} if unfairness else None,
            "regret": self.regret.to_summary(),
            "baselines": {
                name: {"mean": row.mean, "low": row.low, "high": row.high, "exact": row.is_exact}
                for name, row in self.baselines.items()
            },
            "optimum": self.optimum.to_summary() if self.optimum else None,
            "share_above_cap": self.share_above_cap,
            "delta": self.delta,
            "truthful": self.is_truthful,
            "ranges_derived": self.has_outcome_ranges,
        }
