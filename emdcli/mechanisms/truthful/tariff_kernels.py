"""The exact maximum of a tariff affine maximiser, and its outcomes.

Shapes, for n bidders and m items: `offsets` (regimes, m or 1, n) is weight × reserve, `floors` (m, n) is
weight × lowest bid, `fees` is (regimes,), and a `block` (m, n, lanes) holds one profile of weighted bids
per SIMD lane.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emdcli.mechanisms.truthful.tariff_simd import (
    FLOAT64_LANES,
    broadcast_scalar,
    load_vector,
    select_if_greater,
    store_vector,
)
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.jit import jit_inline, jit_kernel

type Array = NDArray[Any]


@jit_inline
def update_maximum(maxima: Array, regimes: Array, row: int, score: Any, regime: int) -> None:
    """Record `score` and `regime` in the lanes of `row` where `score` is a new maximum."""
    start = row * maxima.shape[1]
    maximum, index = load_vector(maxima, start), broadcast_scalar(regimes, regime)
    store_vector(regimes, start, select_if_greater(score, maximum, index, load_vector(regimes, start)))
    store_vector(maxima, start, max(score, maximum))


@jit_inline
def compute_regime_score(block: Array, offsets: Array, fees: Array, regime: int) -> Any:
    """The vector of one regime's scores."""
    item_count, bidder_count, lane_count = block.shape
    item_stride = int(offsets.shape[1] > 1)
    total = broadcast_scalar(block, -fees[regime])
    for item in range(item_count):
        column, first = np.uint64(item * item_stride), broadcast_scalar(block, 0)
        for bidder in range(bidder_count):
            bid = load_vector(block, (item * bidder_count + bidder) * lane_count)
            first = max(first, bid - broadcast_scalar(block, offsets[regime, column, bidder]))
        total = total + first
    return total


@jit_inline
def _load_block(bids: Floats, start: int, weights: Floats, block: Floats) -> None:
    """Lanes past the last profile repeat it."""
    for lane in range(FLOAT64_LANES):
        profile = min(start + lane, len(bids) - 1)
        for bidder in range(bids.shape[1]):
            for item in range(bids.shape[2]):
                block[item, bidder, lane] = weights[bidder] * bids[profile, bidder, item]


@jit_kernel("the tariff auction", allocates=True)
def compute_score_matrix(
    bids: Floats, weights: Floats, offsets: Floats, fees: Floats, scores: Floats
) -> None:
    """For `bids` (profiles, n, m), fill `scores` (regimes, profiles padded to whole SIMD vectors)."""
    block = np.empty((bids.shape[2], bids.shape[1], FLOAT64_LANES))
    for start in range(0, len(bids), FLOAT64_LANES):
        _load_block(bids, start, weights, block)
        for regime in range(len(fees)):
            score = compute_regime_score(block, offsets, fees, regime)
            store_vector(scores, regime * scores.shape[1] + start, score)


@jit_inline
def maximise_scores(
    block: Array, offsets: Array, floors: Array, fees: Array, maxima: Array, regimes: Array, totals: Array
) -> None:
    """Fill `maxima` and their argmax `regimes`: row i < n with bidder i at its lowest bids, row n with none.

    Each item's two highest scores give all n + 1 maxima in O(regimes × n × m). Row i is summed without
    bidder i's bid, so no bid, however large, can change its own bidder's prices through rounding.
    `totals` (n, lanes) is scratch space.
    """
    item_count, bidder_count, lane_count = block.shape
    item_stride = int(offsets.shape[1] > 1)
    zero = broadcast_scalar(block, 0)
    for row in range(bidder_count + 1):
        store_vector(maxima, row * lane_count, broadcast_scalar(block, -np.inf))
        store_vector(regimes, row * lane_count, zero)
    for regime in range(len(fees)):
        total = broadcast_scalar(block, -fees[regime])
        for bidder in range(bidder_count):
            store_vector(totals, bidder * lane_count, total)
        for item in range(item_count):
            column, start = np.uint64(item * item_stride), item * bidder_count * lane_count
            first = second = zero
            for bidder in range(bidder_count):
                offset = broadcast_scalar(block, offsets[regime, column, bidder])
                score = load_vector(block, start + bidder * lane_count) - offset
                second = max(second, min(first, score))
                first = max(first, score)
            total = total + first
            for bidder in range(bidder_count):
                offset = broadcast_scalar(block, offsets[regime, column, bidder])
                score = load_vector(block, start + bidder * lane_count) - offset
                floor = broadcast_scalar(block, floors[item, bidder] - offsets[regime, column, bidder])
                without_bidder = select_if_greater(first, score, first, max(second, floor))
                position = bidder * lane_count
                store_vector(totals, position, load_vector(totals, position) + without_bidder)
        for bidder in range(bidder_count):
            update_maximum(maxima, regimes, bidder, load_vector(totals, bidder * lane_count), regime)
        update_maximum(maxima, regimes, bidder_count, total, regime)


@jit_kernel("the tariff auction", allocates=True)
def compute_tariff_outcomes(
    bids: Floats,
    weights: Floats,
    offsets: Floats,
    floors: Floats,
    fees: Floats,
    chosen_regimes: Ints,
    winners: Ints,
    payments: Floats,
) -> None:
    """For `bids` (profiles, n, m), fill `chosen_regimes`, `winners` (profiles, m) and `payments`.

    An unsold item has winner −1. Ties go to the first regime, then to the first bidder, then to a sale.
    """
    profile_count, bidder_count, item_count = bids.shape
    item_stride = int(offsets.shape[1] > 1)
    block = np.empty((item_count, bidder_count, FLOAT64_LANES))
    maxima = np.empty((bidder_count + 1, FLOAT64_LANES))
    regimes = np.empty((bidder_count + 1, FLOAT64_LANES))
    totals = np.empty((bidder_count + 1, FLOAT64_LANES))
    # The last row collects the unsold items.
    sums = np.empty((bidder_count + 1, 3))
    for start in range(0, profile_count, FLOAT64_LANES):
        _load_block(bids, start, weights, block)
        maximise_scores(block, offsets, floors, fees, maxima, regimes, totals)
        for lane in range(min(FLOAT64_LANES, profile_count - start)):
            profile, regime = start + lane, int(regimes[bidder_count, lane])
            chosen_regimes[profile] = regime
            for bidder in range(bidder_count):
                sums[bidder, 0] = sums[bidder, 1] = sums[bidder, 2] = 0.0
            for item in range(item_count):
                winner, highest = -1, 0.0
                for bidder in range(bidder_count - 1, -1, -1):
                    score = block[item, bidder, lane] - offsets[regime, item * item_stride, bidder]
                    winner = bidder if score >= highest else winner
                    highest = score if score >= highest else highest
                winners[profile, item] = winner
                sums[winner, 0] += highest
                sums[winner, 1] += offsets[regime, item * item_stride, winner]
                sums[winner, 2] += bids[profile, winner, item]
            for bidder in range(bidder_count):
                rival_score = -fees[regime] - sums[bidder, 1]
                for rival in range(bidder_count):
                    rival_score += sums[rival, 0] if rival != bidder else 0.0
                payment = (maxima[bidder, lane] - rival_score) / weights[bidder]
                # The exact payment lies in [0, value of the allocation]; only rounding error is clipped.
                payments[profile, bidder] = min(max(payment, 0.0), sums[bidder, 2])
