"""Measuring reserve policies on held-out auctions, by replay or by a checked model."""

import math
from collections.abc import Sequence
from itertools import permutations
from statistics import NormalDist

import numpy as np

from emdcli.certification.reserves.results import PolicyEvaluation, PolicyMetrics
from emdcli.domains.bid_logs.log import SECOND_PRICE, Auctions, BidLog
from emdcli.domains.bid_logs.models.structural import StructuralModel
from emdcli.domains.bid_logs.policy import LOGGED_POLICY, RAISE, ReservePolicy
from emdcli.runtime.arrays import Floats
from emdcli.statistics.confidence_intervals import TailAssumption
from emdcli.statistics.intervals import Interval, Range
from emdcli.statistics.moments import Moments


def estimate_mean(
    samples: Floats, delta: float, bounds: Range | None = None, bound: str = "betting"
) -> Interval:
    """Return the mean of `samples` with a finite-sample interval given `bounds`, else a normal one."""
    moments = Moments.from_samples(samples.astype(np.float64)[None])
    if bounds is not None and bounds.width == 0:
        return Interval(bounds.low, bounds.low, bounds.low)
    return (
        TailAssumption(bounds, None)
        .compute_intervals(moments, bound, delta, len(samples))
        .select_intervals(0)
    )


def replay_policy(log: BidLog, auctions: Auctions, policy: ReservePolicy) -> Floats:
    """Return (3, auctions): each auction's price, sale and buyer's surplus if no bid changes.

    In an ascending or first-price log the winner pays its row, so the surplus is 0, and so is any gain.
    """
    ranked = (
        auctions.logged
        if policy is LOGGED_POLICY
        else auctions.rank_bids(policy.compute_bid_reserves(log, auctions))
    )
    prices = ranked.second_prices if log.kind == SECOND_PRICE else ranked.first
    return np.array([prices, ranked.first > 0, ranked.first - prices])


def has_hidden_bids(log: BidLog, policy: ReservePolicy) -> bool:
    """Whether `policy` lowers a held-out reserve, and so admits bids that the log does not show."""
    if log.includes_rejected_bids or policy.action == RAISE:
        return False
    min_reserve = min([policy.default, *policy.segment_rules.values(), *policy.bidder_rules.values()])
    if min_reserve >= (log.held_out.reserves / log.held_out.scales).max():
        return False
    logged = log.held_out.get_logged_bid_reserves()
    has_no_bid = np.diff(log.held_out.offsets) == 0
    is_lowered = policy.compute_auction_reserves(log, log.held_out) < log.held_out.reserves * (1 - 1e-12)
    return bool(
        (is_lowered & has_no_bid).any()
        or (policy.compute_bid_reserves(log, log.held_out) < logged * (1 - 1e-12)).any()
    )


def bound_price_change(log: BidLog, policies: Sequence[ReservePolicy]) -> float:
    """Bound the difference between two of `policies` in any held-out auction's price, without its bids.

    Prices differ only through a bid between its two reserves, or through a reserve that sets the price.
    """
    auctions, bound = log.held_out, 0.0
    for policy in policies:
        leaf_reserves = policy.get_leaf_reserves(log)
        if policy.bidder_rules:
            leaf_reserves = np.maximum(leaf_reserves, max(policy.bidder_rules.values()))
        bound = max(bound, float((leaf_reserves[auctions.segments] * auctions.scales).max()))
    is_raising = all(policy.action == RAISE for policy in policies)
    return bound if is_raising else max(bound, float(auctions.reserves.max()))


def evaluate_by_replay(
    log: BidLog, policies: Sequence[ReservePolicy], delta: float, bound: str
) -> PolicyEvaluation:
    """Replay the held-out auctions of a second-price log. `policies[0]` is `LOGGED_POLICY`."""
    prices, metrics = [], []
    is_censored = [has_hidden_bids(log, policy) for policy in policies]
    for policy, is_open in zip(policies, is_censored, strict=True):
        revenues, sales, surpluses = replay_policy(log, log.held_out, policy)
        intervals = estimate_mean(revenues, delta), estimate_mean(sales, delta, Range(0.0, 1.0), bound)
        revenue, fill_rate = (_open_ends(interval, False, is_open) for interval in intervals)
        metrics.append(PolicyMetrics(revenue, fill_rate, estimate_mean(surpluses, delta)))
        prices.append(revenues.copy())
    gains = {}
    for policy_index, reference in permutations(range(len(policies)), 2):
        limit = bound_price_change(log, [policies[policy_index], policies[reference]])
        gain = estimate_mean(prices[policy_index] - prices[reference], delta, Range(-limit, limit), bound)
        gains[policy_index, reference] = _open_ends(gain, is_censored[reference], is_censored[policy_index])
    return PolicyEvaluation("replay", metrics, gains)


def evaluate_by_model(
    model: StructuralModel, policies: Sequence[ReservePolicy], delta: float, rng: np.random.Generator
) -> PolicyEvaluation:
    """Check `model`, which is fitted to the held-out auctions, and evaluate `policies` if it passes.

    A policy's revenue and fill rate are the logged ones plus the model's change. `policies[0]` is
    `LOGGED_POLICY`.
    """
    log, z = model.log, -NormalDist().inv_cdf(delta / 2)
    reserves = [policy.compute_auction_reserves(log, log.held_out) for policy in policies[1:]]
    bootstrap = model.bootstrap_outcomes(reserves, rng)
    checks, outcomes = model.run_checks(bootstrap), bootstrap.outcomes
    revenues, sales, _ = replay_policy(log, log.held_out, LOGGED_POLICY)
    logged = estimate_mean(revenues, delta), estimate_mean(sales, delta)
    if not all(check.is_passed for check in checks):
        return PolicyEvaluation("model", [PolicyMetrics(*logged, None)], {}, checks)

    def summarize_replicates(replicates: Floats, margin: float = 0.0) -> Interval:
        radius = z * float(replicates[1:].std(ddof=1)) + margin
        return Interval(*(float(replicates[0]) + offset for offset in (0.0, -radius, radius)))

    metrics, is_censored = [], [has_hidden_bids(log, policy) for policy in policies]
    for index, is_open in enumerate(is_censored):
        changes = [summarize_replicates(outcomes[:, index, row] - outcomes[:, 0, row]) for row in range(2)]
        # The radii add, because the two errors are correlated.
        revenue, fill_rate = (Interval(*np.add(*pair).tolist()) for pair in zip(logged, changes, strict=True))
        fill_rate = Interval(*np.clip(fill_rate, 0, 1).tolist())
        surplus = summarize_replicates(outcomes[:, index, 2])
        metrics.append(PolicyMetrics(_open_ends(revenue, False, is_open), fill_rate, surplus))
    gains, reserves = {}, [log.held_out.reserves, *reserves]
    for index, reference in permutations(range(len(policies)), 2):
        # A bootstrap cannot resample the lost sales that did not occur. As in Wilson's interval, z² of them
        # are added, which matters for a small change, where few bids lie between the two reserves.
        changed = np.maximum(reserves[index], reserves[reference])[reserves[index] != reserves[reference]]
        margin = z**2 * float(changed.mean()) / len(log.held_out) if len(changed) else 0.0
        gain = summarize_replicates(outcomes[:, index, 0] - outcomes[:, reference, 0], margin)
        gains[index, reference] = _open_ends(gain, is_censored[reference], is_censored[index])
    return PolicyEvaluation("model", metrics, gains, checks)


def _open_ends(interval: Interval, is_low_open: bool, is_high_open: bool) -> Interval:
    return Interval(
        interval.mean, -math.inf if is_low_open else interval.low, math.inf if is_high_open else interval.high
    )
