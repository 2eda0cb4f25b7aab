"""The gradient of a tariff affine maximiser's smoothed objective.

With Φ the maximum score, Φ₋ᵢ that with bidder i at its lowest bids, and w the bidder weights,

    revenue + λ welfare = (1 + λ) welfare + Σᵢ (Φ₋ᵢ − Φ) / wᵢ.

Only welfare is discontinuous in the parameters. It is the derivative of Φ(w + ε) in ε, so the central
difference (Φ(w + ε) − Φ(w − ε)) / 2ε smooths it with O(ε²) bias. Every term is then a hard maximum, whose
gradient is its maximiser (Danskin's theorem). For one bidder and item this is a two-sided form of the ramp
loss of Mohri and Muñoz Medina (2014).

The module is in this directory because the JIT cache is invalidated per directory, and it inlines
`maximise_scores`. Array shapes are those of `tariff_kernels`.
"""

import numpy as np

from emdcli.mechanisms.truthful.tariff_kernels import (
    Array,
    compute_regime_score,
    maximise_scores,
    update_maximum,
)
from emdcli.mechanisms.truthful.tariff_simd import (
    FLOAT32_LANES,
    broadcast_scalar,
    load_vector,
    select_if_greater,
    store_vector,
)
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.jit import jit_inline, jit_kernel


@jit_inline
def _weight_bids(bids: Array, weights: Array, shift: float, block: Array) -> None:
    item_count, bidder_count, _ = bids.shape
    for item in range(item_count):
        for bidder in range(bidder_count):
            position = (item * bidder_count + bidder) * FLOAT32_LANES
            weight = broadcast_scalar(bids, weights[bidder] + shift)
            store_vector(block, position, load_vector(bids, position) * weight)


@jit_inline
def _maximise_total_score(block: Array, offsets: Array, fees: Array, maxima: Array, regimes: Array) -> None:
    """Row n of `maximise_scores`, without the leave-one-out rows."""
    row = block.shape[1]
    store_vector(maxima, row * FLOAT32_LANES, broadcast_scalar(block, -np.inf))
    for regime in range(len(fees)):
        update_maximum(maxima, regimes, row, compute_regime_score(block, offsets, fees, regime), regime)


@jit_inline
def _allocate_items(
    block: Array, offsets: Array, regimes: Array, row: int, lane_offsets: Array, won: Array, won_bids: Array
) -> None:
    """Allocate under `regimes[row]`: `won` (m or 1, n, lanes) counts items, `won_bids` sums their bids."""
    item_count, bidder_count, _ = block.shape
    column_count = offsets.shape[1]
    zero, one = broadcast_scalar(block, 0), broadcast_scalar(block, 1)
    for lane in range(FLOAT32_LANES):
        regime = np.uint32(regimes[row, lane])
        for column in range(column_count):
            for bidder in range(bidder_count):
                lane_offsets[column, bidder, lane] = offsets[regime, column, bidder]
    for index in range(column_count * bidder_count):
        store_vector(won, index * FLOAT32_LANES, zero)
    for bidder in range(bidder_count):
        store_vector(won_bids, bidder * FLOAT32_LANES, zero)
    for item in range(item_count):
        start = item * bidder_count * FLOAT32_LANES
        column_start = start if column_count > 1 else 0
        first = zero
        for position in range(0, bidder_count * FLOAT32_LANES, FLOAT32_LANES):
            score = load_vector(block, start + position) - load_vector(lane_offsets, column_start + position)
            first = max(first, score)
        unsold = one
        for position in range(0, bidder_count * FLOAT32_LANES, FLOAT32_LANES):
            bid = load_vector(block, start + position)
            score = bid - load_vector(lane_offsets, column_start + position)
            wins = select_if_greater(first, score, zero, unsold)
            unsold = unsold - wins
            store_vector(won, column_start + position, load_vector(won, column_start + position) + wins)
            store_vector(won_bids, position, load_vector(won_bids, position) + wins * bid)


@jit_inline
def _scatter_allocation(
    regimes: Array, row: int, won: Array, coefficient: float, by_offset: Floats, by_fee: Floats
) -> None:
    for lane in range(FLOAT32_LANES):
        regime = np.uint32(regimes[row, lane])
        by_fee[regime] += coefficient
        for column in range(won.shape[0]):
            for bidder in range(won.shape[1]):
                by_offset[regime, column, bidder] += coefficient * won[column, bidder, lane]


@jit_inline
def _sum_lanes(array: Array, row: int) -> float:
    total = 0.0
    for lane in range(FLOAT32_LANES):
        total += array[row, lane]
    return total


@jit_kernel("the tariff trainer", allocates=True)
def accumulate_gradient(
    pool: Array,
    starts: Ints,
    weights: Array,
    offsets: Array,
    floors: Array,
    fees: Array,
    smoothing: float,
    welfare_weight: float,
    offset_gradient: Floats,
    fee_gradient: Floats,
    weight_gradient: Floats,
    allocation_counts: Floats,
    regime_counts: Floats,
) -> float:
    """Add the gradients, and the counts of items won and regimes chosen, to the last five arguments.

    The inputs are float32. Lane l of block b has the bids `pool[j, i, starts[b, j, i] + l]`. `smoothing` is
    ε, below every weight. `weight_gradient` holds `offsets` fixed. Returns the summed smoothed objective.
    """
    item_count, bidder_count, pool_size = pool.shape
    bids = np.empty((item_count, bidder_count, FLOAT32_LANES), np.float32)
    block = np.empty((item_count, bidder_count, FLOAT32_LANES), np.float32)
    lane_offsets = np.empty((offsets.shape[1], bidder_count, FLOAT32_LANES), np.float32)
    won = np.empty((offsets.shape[1], bidder_count, FLOAT32_LANES), np.float32)
    maxima = np.empty((bidder_count + 1, FLOAT32_LANES), np.float32)
    regimes = np.empty((bidder_count + 1, FLOAT32_LANES), np.float32)
    scratch = np.empty((bidder_count + 1, FLOAT32_LANES), np.float32)
    objective = 0.0
    for block_index in range(len(starts)):
        inverse_weight_sum = 0.0
        for item in range(item_count):
            for bidder in range(bidder_count):
                index = item * bidder_count + bidder
                vector = load_vector(pool, index * pool_size + starts[block_index, item, bidder])
                store_vector(bids, index * FLOAT32_LANES, vector)
        # Terms 0 to n − 1 are Φ₋ᵢ, term n is Φ, and the last two are Φ(w ± ε).
        for term in range(bidder_count + 3):
            row = min(term, bidder_count)
            shift = 0.0 if term == row else smoothing if term == row + 1 else -smoothing
            if term == 0 or term > row:
                _weight_bids(bids, weights, shift, block)
            if term == 0:
                maximise_scores(block, offsets, floors, fees, maxima, regimes, scratch)
            if term < bidder_count:
                utility = _sum_lanes(maxima, bidder_count) - _sum_lanes(maxima, term)
                if utility == 0:
                    continue  # Φ₋ᵢ − Φ and its gradient vanish; with many bidders this is the usual case.
                coefficient = 1.0 / weights[term]
                inverse_weight_sum += coefficient
                weight_gradient[term] += utility * coefficient * coefficient
                for item in range(item_count):
                    position = (item * bidder_count + term) * FLOAT32_LANES
                    store_vector(block, position, broadcast_scalar(block, floors[item, term]))
            elif term == bidder_count:
                coefficient = -inverse_weight_sum
            else:
                coefficient = (1 + welfare_weight) / (2 * shift)
                _maximise_total_score(block, offsets, fees, maxima, regimes)
            _allocate_items(block, offsets, regimes, row, lane_offsets, won, scratch)
            _scatter_allocation(regimes, row, won, -coefficient, offset_gradient, fee_gradient)
            objective += coefficient * _sum_lanes(maxima, row)
            for bidder in range(bidder_count):
                won_bids = _sum_lanes(scratch, bidder) / (weights[bidder] + shift)
                weight_gradient[bidder] += coefficient * won_bids
            if term == bidder_count:
                _scatter_allocation(regimes, row, won, 1.0, allocation_counts, regime_counts)
            elif term < bidder_count:
                weight = broadcast_scalar(block, weights[term])
                for item in range(item_count):
                    position = (item * bidder_count + term) * FLOAT32_LANES
                    store_vector(block, position, load_vector(bids, position) * weight)
    return objective
