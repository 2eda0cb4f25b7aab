"""Certifying exactly the policy that is exported, once, against the logged reserves."""

from collections.abc import Sequence

import numpy as np

from emdcli.certification.reserves.breakdown import (
    OutcomePredictor,
    build_segment_table,
    build_sensitivity_table,
)
from emdcli.certification.reserves.evaluation import (
    bound_price_change,
    estimate_mean,
    evaluate_by_model,
    evaluate_by_replay,
    replay_policy,
)
from emdcli.certification.reserves.guarantee_text import describe_evaluation, describe_failed_checks
from emdcli.certification.reserves.results import ReserveCertificate
from emdcli.domains.bid_logs.export import PrebidSchema, format_reserves_csv
from emdcli.domains.bid_logs.log import SECOND_PRICE, Auctions, BidLog
from emdcli.domains.bid_logs.models.structural import StructuralModel
from emdcli.domains.bid_logs.policy import LOGGED_POLICY, RAISE, SET, ReservePolicy
from emdcli.statistics.intervals import Range

POLICY_FILES = RESERVES_FILE, PREBID_FILE = "reserves.csv", "prebid_floors.json"
MAX_SENSITIVITY_AUCTION_COUNT = 100_000


def certify_policy(
    log: BidLog,
    policy: ReservePolicy,
    schema: PrebidSchema,
    rng: np.random.Generator,
    *,
    delta: float = 0.1,
    bound: str = "betting",
    baseline_theta: Sequence[float] | None = None,
    has_bidder_reserves: bool = False,
) -> ReserveCertificate:
    """Measure `policy` on the held-out auctions, and recommend it if its gain's interval is above 0.

    Only a recommended policy has `POLICY_FILES` among the certificate's documents.

    Args:
        rng: draws a model's bootstrap weights.
        bound: the concentration bound of a replay.
        baseline_theta: one more reserve to compare with. Where the log hides lower bids, it only raises.
        has_bidder_reserves: whether `reserves.csv` has a `bidder` column.
    """
    policies = [LOGGED_POLICY, policy]
    if baseline_theta is not None:
        policies.append(ReservePolicy(SET if log.includes_rejected_bids else RAISE, baseline_theta[0]))
    model, worst_case_gain = None, None
    if log.kind == SECOND_PRICE:
        evaluation = evaluate_by_replay(log, policies, delta, bound)
    else:
        model = StructuralModel(log, log.held_out)
        evaluation = evaluate_by_model(model, policies, delta, rng)
        changes = replay_policy(log, log.held_out, policy)[0] - log.get_logged_prices(log.held_out)
        limit = bound_price_change(log, policies[:2])
        worst_case_gain = estimate_mean(changes, delta, Range(-limit, limit), bound)

    def create_predictor(auctions: Auctions) -> OutcomePredictor:
        if model is None:
            return lambda policy: replay_policy(log, auctions, policy)
        return lambda policy: model.predict_outcomes(policy.compute_auction_reserves(log, auctions))

    tables, documents, obstacle, is_recommended = {}, {}, None, False
    if not evaluation.failed_checks:
        # The threshold excludes a gain that is only rounding error, whose bootstrap has no spread.
        is_recommended = evaluation.gains[1, 0].low > 1e-9 * evaluation.metrics[0].revenue.mean
        segment_delta = delta if model is None else None
        tables["segments"] = build_segment_table(log, policy, create_predictor(log.held_out), segment_delta)
        sample = log.held_out if model else log.held_out.sample_auctions(MAX_SENSITIVITY_AUCTION_COUNT)
        tables["sensitivity"] = build_sensitivity_table(log, sample, policy, create_predictor(sample))
    if is_recommended:
        documents[RESERVES_FILE] = format_reserves_csv(policy, log, has_bidder_reserves)
        if (obstacle := schema.find_obstacle(policy)) is None:
            documents[PREBID_FILE] = schema.format_floors(policy)
    return ReserveCertificate(
        evaluation=evaluation,
        candidate=policy,
        is_recommended=is_recommended,
        baseline_theta=baseline_theta,
        worst_case_gain=None if evaluation.failed_checks else worst_case_gain,
        delta=delta,
        prebid_obstacle=obstacle,
        tables=tables,
        documents=documents,
        guarantees=describe_evaluation(log, evaluation, model, is_recommended, delta),
        warnings=describe_failed_checks(evaluation),
    )
