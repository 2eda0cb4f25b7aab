"""The guarantees and warnings of a `RegretCertificate`, as sentences."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from emdcli.certification.regret.equilibrium_revenue.guarantee_text import (
    describe_equilibrium,
    describe_nonconvergence,
)
from emdcli.certification.results import RegretCertificate
from emdcli.statistics.formatting import (
    describe_interval,
    format_lower_bound,
    format_percentage,
    format_probability,
    format_upper_bound,
)

IR_WARNING_RATE = 1e-4


def describe_guarantees(certificate: RegretCertificate, caveats: Sequence[str]) -> list[str]:
    """Return what `certificate` proves and does not prove, with the value distribution's `caveats`."""
    confidence = f"With probability {format_probability(delta=certificate.delta)}"
    sentences = [
        *describe_equilibrium(certificate.equilibrium_revenue, certificate.equilibrium_omission_reason),
        *_describe_truthful_metrics(certificate, confidence),
        *_describe_regret_bounds(certificate),
        *_describe_expected_regret(certificate, confidence),
        *caveats,
    ]
    if certificate.share_above_cap > 0 and not certificate.is_clamped:
        sentences.append(
            f"{format_percentage(certificate.share_above_cap)} of values lie above the cap. The mechanism is "
            "strategyproof for higher values too. Revenue and welfare are for the uncapped values, truncated "
            "at the highest capped welfare, so they have a lower bound only."
        )
    elif certificate.share_above_cap > 0:
        sentences.append(
            f"{format_percentage(certificate.share_above_cap)} of values lie above the cap. Revenue "
            "intervals hold for the uncapped values. Regret and IR violation are for the capped values: "
            "nothing is claimed about the regret of bidders with higher ones."
        )
    if (margin := certificate.regret.rounding_margin) is not None:
        sentences.append(
            "The proof is for the stored weights in exact arithmetic. Each bound includes an allowance of at "
            f"most {format_upper_bound(margin, 2)} for float32 rounding, which is measured, not proved."
        )
    return sentences


def describe_warnings(certificate: RegretCertificate) -> list[str]:
    """Return a sentence for an unconverged equilibrium, frequent IR violations, and each kind of open gap."""
    violation, regret = certificate.ir_violation, certificate.regret
    sentences = describe_nonconvergence(certificate.equilibrium_revenue)
    if violation.rate > IR_WARNING_RATE:
        sentences.append(
            f"{format_percentage(violation.rate, 3)} of truthful bidders pay more than their allocation is "
            f"worth (mean IR violation {violation.mean:.3g}), and the revenue counts those payments."
        )
    if regret.open_gap_count:
        sentences.append(
            f"{regret.open_gap_count:,} of {regret.row_count:,} brackets reached a limit and are still open: "
            "their bounds hold, but the regret may lie anywhere between `found` and `bound`."
        )
    if (bounds := regret.worst_case) and bounds.is_gap_open:
        sentences.append(
            "The search for the worst regret reached a limit and its bracket is still open: the worst "
            f"regret {describe_interval(bounds.lower_bound, bounds.upper_bound, 5)}."
        )
    return sentences


def _describe_truthful_metrics(certificate: RegretCertificate, confidence: str) -> Iterator[str]:
    sample = f"{certificate.revenue_sample_count:,} fresh profiles"
    if certificate.has_outcome_ranges:
        yield f"{confidence}, expected revenue under truthful bids lies in its interval ({sample})."
    else:
        yield (
            f"The revenue interval ({sample}) is an estimate, not a guarantee: no range could be derived for "
            "this network's payments, so rare profiles may move the mean by any amount."
        )
    if unfairness := certificate.unfairness:
        yield f"{confidence}, expected unfairness is at most {format_upper_bound(unfairness.high, 3)}."


def _describe_regret_bounds(certificate: RegretCertificate) -> Iterator[str]:
    regret = certificate.regret
    sample = f"{regret.profile_count:,} {'given' if regret.interval is None else 'fresh'} profiles"
    if bounds := regret.worst_case:
        yield (
            "Proved for every profile in the range: no bidder gains more than "
            f"{format_upper_bound(bounds.upper_bound, 5)}. At the values {_format_bids(bounds.profile)}, "
            f"bidder {bounds.bidder} gains {format_lower_bound(bounds.lower_bound, 5)} by bidding "
            f"{_format_bids(bounds.misreport)}."
        )
    if certificate.is_truthful:
        yield "The mechanism is strategyproof by construction, so its regret is 0."
    if regret.mean_upper_bound is not None and regret.max_upper_bound is not None:
        yield (
            f"Proved on {sample}: no bid gains more than its row's `bound`, which is "
            f"{format_upper_bound(regret.mean_upper_bound, 3)} on average and at most "
            f"{format_upper_bound(regret.max_upper_bound, 3)}."
        )
    elif not certificate.is_truthful:
        yield (
            f"Regret is what a search for misreports found on {sample}. It is no upper bound: "
            "the true regret may be higher."
        )


def _describe_expected_regret(certificate: RegretCertificate, confidence: str) -> Iterator[str]:
    regret = certificate.regret
    if regret.interval is not None and not (certificate.is_truthful and regret.max == 0):
        has_range = certificate.has_outcome_ranges or regret.worst_case is not None
        yield (
            f"{confidence if has_range else 'As an estimate, not a guarantee'}, the expected regret that "
            f"this search for misreports finds {describe_interval(*regret.interval, 3)}."
        )
    if regret.expected_upper_bound is not None:
        upper_bound = format_upper_bound(regret.expected_upper_bound, 3)
        yield f"{confidence}, expected regret is at most {upper_bound}."


def _format_bids(bids: list[Any]) -> str:
    """Print every float32 digit, since a gain may be a narrow local maximum."""
    text = np.array2string(np.array(bids, np.float32), separator=", ", formatter={"all": str})
    return text.replace("\n", "")
