"""The sentences that state what a reserve policy's evaluation shows, and what it assumes."""

from emdcli.certification.reserves.results import PolicyEvaluation
from emdcli.domains.bid_logs.log import ASCENDING, BidLog
from emdcli.domains.bid_logs.models.structural import StructuralModel
from emdcli.statistics.formatting import describe_interval, format_probability


def describe_evaluation(
    log: BidLog,
    evaluation: PolicyEvaluation,
    model: StructuralModel | None,
    is_recommended: bool,
    delta: float,
) -> list[str]:
    """Return the guarantee or estimate, its assumptions, and the limits of the log."""
    if evaluation.failed_checks:
        return ["Keep today's reserves: the model did not pass its checks, so it recommends nothing."]
    gain, confidence = evaluation.gains[1, 0], format_probability(delta=delta)
    subject = "the policy in reserves.csv" if is_recommended else "the best policy found"
    claim = (
        f"the gain per auction of {subject} over today's reserves {describe_interval(gain.low, gain.high)}"
    )
    order = "latest " if log.time_column else ""
    source = f"the {order}{len(log.held_out):,} auctions, which the search did not see"
    sentences = (
        [] if is_recommended else ["Keep today's reserves: the held-out auctions show no gain from a change."]
    )
    if model is None:
        sentences.append(f"With probability {confidence}, {claim}. It was replayed on {source}.")
        sentences.append(
            "This assumes that auctions are independent, and that the same bidders come and bid as before. "
            "The intervals of revenue and surplus are normal approximations."
        )
    else:
        sentences.append(
            f"This is an estimate: at confidence {confidence}, {claim}. It comes from a model of {source}, "
            "with a bootstrap that refits the model."
        )
        sentences.append(
            f"The model assumes that {_describe_model(log, model)}, and that the same bidders come."
        )
    if gain.high == float("inf"):
        sentences.append(
            "The policy lowers some reserves, and the log hides the bids below them. They count as absent, "
            "so the gain has no upper end."
        )
    if (
        not is_recommended
        and not log.includes_rejected_bids
        and log.reserve_source
        and log.held_out.reserves.any()
    ):
        sentences.append(
            "The log hides the bids below today's reserves, so lower ones need a randomised test."
        )
    return sentences


def _describe_model(log: BidLog, model: StructuralModel) -> str:
    if log.kind == ASCENDING or model.bidder_classes is None:
        return (
            "bidders are alike with independent private values, and that each one above the reserve has a row"
        )
    names = [log.bidder_names[code] for code in model.bidder_classes.distinct_bidders]
    bidders = f"{', '.join(names)} each have their own distribution" if names else "bidders are alike"
    knowledge = "knowing" if model.bidder_classes.are_rivals_known else "without knowing"
    return (
        f"values are independent and private, that {bidders}, that they are risk-neutral and bid in "
        f"equilibrium {knowledge} who takes part"
    )


def describe_failed_checks(evaluation: PolicyEvaluation) -> list[str]:
    """Return a warning per check that did not pass, with what to try."""
    verbs = {"failed": "failed", "untestable": "cannot be run"}
    return [
        f"The model's {check.name} check {verbs[check.status]}: {check.detail}. {check.remedy}."
        for check in evaluation.failed_checks
    ]
