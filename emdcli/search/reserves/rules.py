"""From fitted reserves to a rule table: rounding, ranking by gain, and the limit on rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from emdcli.domains.bid_logs.export import PREBID_DECIMAL_COUNT, PREBID_MAX_BYTES, PrebidSchema
from emdcli.domains.bid_logs.log import BidLog
from emdcli.domains.bid_logs.policy import ReservePolicy
from emdcli.domains.bid_logs.segments import WILDCARD, Segment
from emdcli.runtime.arrays import Floats

SIGNIFICANT_DIGITS = 4
PRICE_POINT_DIGITS = 7
PREBID_HEADER_BYTES = 1000

type RevenuePredictor = Callable[[Floats], Floats]
"""Maps each training auction's reserve, in the policy's unit, to its revenue."""


class Rule(NamedTuple):
    segment: Segment
    bidder: str | None
    reserve: float
    gain: float
    """Training revenue over that of the rule which it overrides."""


@dataclass(frozen=True)
class Rounding:
    """Rounds to short decimals. Rounding down keeps the bid that a reserve was fitted to."""

    cpm_factor: float | None = None
    """If set, reserves times this factor also fit the decimals of a Prebid floor."""

    def round_down(self, reserves: Floats) -> Floats:
        return self._round_reserves(reserves, np.floor)

    def round_up(self, reserves: Floats) -> Floats:
        return self._round_reserves(reserves, np.ceil)

    def _round_reserves(self, reserves: Floats, direction: Callable[[Floats], Floats]) -> Floats:
        exponents = np.floor(np.log10(np.where(reserves > 0, reserves, 1.0)))

        def round_to_digits(digit_count: int) -> Floats:
            decimals = digit_count - 1 - exponents
            if self.cpm_factor is not None:
                limit = PREBID_DECIMAL_COUNT + np.floor(np.log10(self.cpm_factor))
                decimals = np.where(limit + exponents >= 1, np.minimum(decimals, limit), decimals)
            # Only nonnegative powers of ten are exact.
            up, down = 10.0 ** np.maximum(decimals, 0), 10.0 ** np.maximum(-decimals, 0)
            return direction(np.round(reserves * up / down, 6)) * down / up

        # A reserve that is already a short decimal, such as the price point 149.99, stays.
        is_short = round_to_digits(PRICE_POINT_DIGITS) == reserves
        return np.where(is_short, reserves, round_to_digits(SIGNIFICANT_DIGITS))


def list_segment_rules(
    log: BidLog, reserves: Sequence[Floats], predict_revenues: RevenuePredictor
) -> list[Rule]:
    """Return a rule for each node that has training auctions, and other `reserves` than its parent."""
    tree, leaves, rules = log.segments, log.training.segments, []
    parent_revenues = predict_revenues(np.full(len(leaves), reserves[0][0]))
    for level in range(1, tree.depth + 1):
        nodes, labels = tree.find_ancestors(leaves, level), tree.labels[level]
        revenues = predict_revenues(reserves[level][nodes])
        gains = np.bincount(nodes, revenues - parent_revenues, len(labels))
        is_seen = np.bincount(nodes, minlength=len(labels)) > 0
        for node in np.flatnonzero(is_seen & (reserves[level] != reserves[level - 1][tree.parents[level]])):
            if WILDCARD not in labels[node]:
                rules.append(Rule(labels[node], None, float(reserves[level][node]), gains[node]))
        parent_revenues = revenues
    return rules


def build_policy(
    action: str,
    default: float,
    rules: Sequence[Rule],
    max_rule_count: int | None,
    schema: PrebidSchema | None,
) -> ReservePolicy:
    """Keep the `rules` with the highest gains, up to `max_rule_count` with the default.

    With a `schema`, the rules also fit the size of floors file that Prebid Server reads by default.
    """
    ranked = sorted(rules, key=lambda rule: -rule.gain)[
        : None if max_rule_count is None else max_rule_count - 1
    ]
    if schema is not None:
        sizes = np.cumsum([schema.count_rule_bytes(rule.segment) for rule in ranked])
        ranked = ranked[: np.searchsorted(sizes, PREBID_MAX_BYTES - PREBID_HEADER_BYTES)]
    return ReservePolicy(
        action,
        default,
        {rule.segment: rule.reserve for rule in ranked if rule.bidder is None},
        {(rule.segment, rule.bidder): rule.reserve for rule in ranked if rule.bidder is not None},
    )
