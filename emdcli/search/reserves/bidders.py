"""Eager second-price reserves per bidder, by coordinate ascent with an exact, cross-validated step."""

import numpy as np

from emdcli.domains.bid_logs.log import BidLog
from emdcli.domains.bid_logs.policy import RAISE, ReservePolicy
from emdcli.domains.bid_logs.segments import WILDCARD, Segment
from emdcli.runtime.arrays import Floats, Ints
from emdcli.search.reserves.line_search import RevenueFunctions, compute_z_scores
from emdcli.search.reserves.rules import Rounding, Rule

MAX_BIDDER_COUNT = 50
MIN_BID_COUNT = 30
MAX_PASS_COUNT = 4
POOLED_Z, SEGMENT_Z = 1.0, 2.0
"""The validation gain, in standard errors, that a step needs over all segments and in one."""


def fit_bidder_rules(log: BidLog, policy: ReservePolicy, folds: Ints, rounding: Rounding) -> list[Rule]:
    """Return rules for the most frequent bidders that improve on the segment rules of `policy`.

    Each step first tries one multiple of the segments' price levels, and then each segment's own optimum.
    `folds` is per training auction.
    """
    auctions, leaf_count = log.training, len(log.segments.leaves)
    assert auctions.bidders is not None
    counts = np.bincount(auctions.bidders)
    bidders = [int(code) for code in np.argsort(-counts, kind="stable")[:MAX_BIDDER_COUNT]]
    bidders = [
        code for code in bidders if counts[code] >= MIN_BID_COUNT and log.bidder_names[code] != WILDCARD
    ]
    is_sold = auctions.logged.first > 0
    log_bids = np.log((auctions.logged.first / auctions.scales)[is_sold])
    price_levels = log.segments.estimate_price_levels(auctions.segments[is_sold], log_bids)[-1]
    floors = auctions.get_logged_bid_reserves() * (policy.action == RAISE)
    bid_reserves, initial = policy.compute_bid_reserves(log, auctions), policy.get_leaf_reserves(log)
    bid_auctions = auctions.repeat_per_bid(np.arange(len(auctions)))
    table, gains = np.tile(initial, (len(bidders), 1)), np.zeros((len(bidders), leaf_count))
    for _ in range(MAX_PASS_COUNT):
        previous = table.copy()
        for index, bidder in enumerate(bidders):
            rows = np.flatnonzero((auctions.bidders == bidder) & (auctions.bids >= floors))
            members = bid_auctions[rows]
            leaves, scales = auctions.segments[members], auctions.scales[members]
            bid_reserves[rows] = np.inf
            rivals = auctions.rank_bids(bid_reserves)
            bids, rival_bids, fallbacks = (
                auctions.bids[rows],
                rivals.first[members],
                rivals.second_prices[members],
            )
            # A losing bid only supports the rival's price, whatever its own reserve is.
            is_winner = bids > rival_bids
            prices = np.where(is_winner, np.maximum(rival_bids, floors[rows]), bids)
            fallbacks -= np.where(is_winner, 0.0, np.maximum(rivals.winner_reserves[members] - bids, 0.0))
            functions = RevenueFunctions.from_arrays(bids / scales, prices / scales, scales, fallbacks)
            reserves = _improve_reserves(functions, table[index], price_levels, leaves, folds[members])
            table[index] = np.where(reserves == table[index], reserves, rounding.round_down(reserves))
            bid_reserves[rows] = np.maximum(table[index, leaves] * scales, floors[rows])
            differences = functions.compute_revenues(table[index, leaves]) - functions.compute_revenues(
                initial[leaves]
            )
            gains[index] = np.bincount(leaves, differences, leaf_count)
        if np.array_equal(table, previous):
            break
    segments: list[Segment] = log.segments.leaves
    return [
        Rule(segments[leaf], log.bidder_names[bidders[index]], float(table[index, leaf]), gains[index, leaf])
        for index, leaf in np.argwhere((table != initial) & (gains != 0)).tolist()
        if WILDCARD not in segments[leaf]
    ]


def _improve_reserves(
    functions: RevenueFunctions, reserves: Floats, price_levels: Floats, leaves: Ints, folds: Ints
) -> Floats:
    """Return one bidder's reserves per leaf after a step from `reserves`."""
    levels, root = price_levels[leaves], np.zeros(len(leaves), np.int64)
    pooled = RevenueFunctions.from_arrays(
        functions.bids / levels, functions.prices / levels, functions.weights * levels, functions.fallbacks
    )
    multipliers = np.nan_to_num(pooled.find_best_reserves(root, 1, folds)[:, 0])
    revenues, pooled_revenues = (
        functions.compute_revenues(reserves[leaves]),
        pooled.compute_revenues(multipliers[folds]),
    )
    if compute_z_scores(pooled_revenues - revenues, root, 1)[0] > POOLED_Z:
        reserves, revenues = multipliers[-1] * price_levels, pooled_revenues
    if len(reserves) == 1:
        return reserves
    own = functions.find_best_reserves(leaves, len(reserves), folds)
    scores = compute_z_scores(
        functions.compute_revenues(own[folds, leaves]) - revenues, leaves, len(reserves)
    )
    return np.where(scores > SEGMENT_Z, own[-1], reserves)
