"""The measurements of a reserve policy, and the certificate that `summary.json` stores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from emdcli.domains.bid_logs.models.structural import ModelCheck
from emdcli.domains.bid_logs.policy import ReservePolicy
from emdcli.statistics.intervals import Interval
from emdcli.storage.stage_result import StageResult


def encode_interval(interval: Interval | None) -> dict[str, float | None] | None:
    """Return `{mean, low, high}`, with null for an open end."""
    if interval is None:
        return None
    return {key: None if math.isinf(value) else float(value) for key, value in interval.to_summary().items()}


@dataclass(frozen=True)
class PolicyMetrics:
    """Means per logged auction. An end is infinite where the log cannot bound it."""

    revenue: Interval
    fill_rate: Interval
    buyer_surplus: Interval | None
    """None if values are unknown, because the model failed a check."""


@dataclass(frozen=True)
class PolicyEvaluation:
    """Policies on the held-out auctions. Policy 0 is the logged one, and the only one if a check failed."""

    method: str
    """`replay` or `model`."""
    metrics: Sequence[PolicyMetrics]
    gains: dict[tuple[int, int], Interval]
    """By (policy, reference policy)."""
    checks: Sequence[ModelCheck] = ()

    @property
    def failed_checks(self) -> list[ModelCheck]:
        return [check for check in self.checks if not check.is_passed]


@dataclass(frozen=True, kw_only=True)
class ReserveCertificate(StageResult):
    evaluation: PolicyEvaluation
    candidate: ReservePolicy
    is_recommended: bool
    baseline_theta: Sequence[float] | None
    worst_case_gain: Interval | None
    delta: float
    prebid_obstacle: str | None

    def to_summary(self) -> dict[str, Any]:
        evaluation, chosen = self.evaluation, int(self.is_recommended)

        def encode_gain(policy: int, reference: int) -> dict[str, Any] | None:
            gain = (
                Interval(0.0, 0.0, 0.0) if policy == reference else evaluation.gains.get((policy, reference))
            )
            return gain and {**(encode_interval(gain) or {}), "method": evaluation.method}

        summary: dict[str, Any] = {
            "recommendation": "change_reserves" if self.is_recommended else "keep_reserves",
            "theta": [self.candidate.default] if self.is_recommended else None,
            "gain": encode_gain(chosen, 0),
            "candidate": {
                "action": self.candidate.action,
                "default": self.candidate.default,
                "rules": self.candidate.rule_count,
                "gain": encode_gain(1, 0),
                "worst_case_gain": encode_interval(self.worst_case_gain),
            },
            "model_checks": {
                check.name: {"status": check.status, "detail": check.detail} for check in evaluation.checks
            },
            "prebid_obstacle": self.prebid_obstacle,
            "delta": self.delta,
            "guaranteed": evaluation.method == "replay",
        }
        for prefix, metrics in (("", evaluation.metrics[chosen]), ("logged_", evaluation.metrics[0])):
            summary[f"{prefix}revenue"] = encode_interval(metrics.revenue)
            summary[f"{prefix}fill_rate"] = encode_interval(metrics.fill_rate)
            summary[f"{prefix}buyer_surplus"] = encode_interval(metrics.buyer_surplus)
        if self.baseline_theta is not None and not evaluation.failed_checks:
            summary["baseline"] = {
                "theta": list(self.baseline_theta),
                "revenue": encode_interval(evaluation.metrics[2].revenue),
            }
            summary |= {"gain_over_logged": summary["gain"], "gain": encode_gain(chosen, 2)}
        return summary
