"""One bidder's outcome in an additive `RegretNet`, and the gradient of its utility in its own bid.

This repeats `OpponentFeatures`, `ItemSoftmax` and `RegretNet.compute_outcome`, with one bid per lane.
"""

from typing import NamedTuple

from emdcli.mechanisms.neural.kernels.perceptron import Float32s, Perceptron, Workspace, run_perceptron
from emdcli.mechanisms.neural.kernels.simd import (
    LANE_COUNT,
    broadcast_number,
    compute_exp,
    compute_maximum,
    compute_sigmoid,
    compute_softplus,
    load_vector,
    select_greater,
    store_vector,
)
from emdcli.runtime.arrays import Ints
from emdcli.runtime.jit import jit_inline, jit_kernel


class Head(NamedTuple):
    """The constants of `RegretNet`, and the rows of its features and outputs in the activation buffers."""

    low: Float32s
    centre: Float32s
    scale: Float32s
    """(bidders, items)"""
    feature_rows: Ints
    """(features, bidders, items)"""
    output_rows: Ints
    """(2, bidders, items): the asking price and the score."""
    output_gain: float
    score_weight: float
    sharpness: float
    min_price: float


class Tile(NamedTuple):
    """The inputs and results of `LANE_COUNT` candidates. The last axis of each array is the lane."""

    bids: Float32s
    opponent_maxima: Float32s
    """(bidders × items, lanes)"""
    is_deviating: Float32s
    exponentials: Float32s
    """(bidders, lanes)"""
    values: Float32s
    gradient: Float32s
    """(items, lanes)"""
    outcomes: Float32s
    """(items + 1, lanes)"""


@jit_inline
def _write_features(head: Head, tile: Tile, features: Float32s) -> None:
    """Write the normalized bids and, for a backbone that has them, the opponents' maximum and mean."""
    feature_count, bidder_count, item_count = head.feature_rows.shape
    for item in range(item_count):
        first = second = broadcast_number(-1e30)
        total = broadcast_number(0)
        for bidder in range(bidder_count):
            centred = load_vector(tile.bids, bidder * item_count + item) - head.centre[bidder, item]
            feature = centred * head.scale[bidder, item]
            store_vector(features, head.feature_rows[0, bidder, item], feature)
            second = compute_maximum(second, select_greater(feature, first, first, feature))
            first, total = compute_maximum(first, feature), total + feature
        for bidder in range(bidder_count if feature_count > 1 else 0):
            feature = load_vector(features, head.feature_rows[0, bidder, item])
            maximum = select_greater(first, feature, first, second)
            store_vector(features, head.feature_rows[1, bidder, item], maximum)
            store_vector(tile.opponent_maxima, bidder * item_count + item, maximum)
            if feature_count > 2:
                mean = (total - feature) * (1 / (bidder_count - 1))
                store_vector(features, head.feature_rows[2, bidder, item], mean)


@jit_inline
def _apply_head(head: Head, tile: Tile, outputs: Float32s) -> None:
    """Write the outcomes and the head's part of the gradient, and replace `outputs` with their gradient."""
    bidder_count, item_count = head.low.shape
    payment = broadcast_number(0)
    for item in range(item_count):
        bid = centred_bid = centred_low = asking_price = max_score = broadcast_number(0)
        for bidder in range(bidder_count):
            mask, centre = load_vector(tile.is_deviating, bidder), head.centre[bidder, item]
            bidder_bid = load_vector(tile.bids, bidder * item_count + item)
            bid, centred_bid = bid + mask * bidder_bid, centred_bid + mask * (bidder_bid - centre)
            centred_low = centred_low + mask * (head.low[bidder, item] - centre)
            asking_price = asking_price + mask * load_vector(outputs, head.output_rows[0, bidder, item])
            score = head.output_gain * load_vector(outputs, head.output_rows[1, bidder, item])
            score = score + (bidder_bid - centre) * head.score_weight
            store_vector(tile.exponentials, bidder, score)
            max_score = compute_maximum(max_score, score)
        total, allocation = compute_exp(0 - max_score), broadcast_number(0)
        for bidder in range(bidder_count):
            exponential = compute_exp(load_vector(tile.exponentials, bidder) - max_score)
            store_vector(tile.exponentials, bidder, exponential)
            total = total + exponential
            allocation = allocation + load_vector(tile.is_deviating, bidder) * exponential
        allocation, asking_price = allocation / total, head.output_gain * asking_price
        clamped_price = select_greater(head.min_price, asking_price, head.min_price, asking_price)
        upper, lower = (
            centred_bid * head.sharpness - clamped_price,
            centred_low * head.sharpness - clamped_price,
        )
        price = bid - (compute_softplus(upper) - compute_softplus(lower)) / head.sharpness
        store_vector(tile.outcomes, item, allocation)
        payment = payment + allocation * price

        utility, upper_slope = allocation * (load_vector(tile.values, item) - price), compute_sigmoid(upper)
        bid_gradient = utility * (1 - allocation) * head.score_weight - allocation * (1 - upper_slope)
        store_vector(tile.gradient, item, bid_gradient)
        price_gradient = allocation * (compute_sigmoid(lower) - upper_slope) / head.sharpness
        price_gradient = select_greater(head.min_price, asking_price, 0, head.output_gain * price_gradient)
        for bidder in range(bidder_count):
            mask = load_vector(tile.is_deviating, bidder)
            score_gradient = utility * (mask - load_vector(tile.exponentials, bidder) / total)
            store_vector(outputs, head.output_rows[0, bidder, item], mask * price_gradient)
            store_vector(outputs, head.output_rows[1, bidder, item], head.output_gain * score_gradient)
    store_vector(tile.outcomes, item_count, payment)


@jit_inline
def _add_feature_gradient(head: Head, tile: Tile, gradients: Float32s) -> None:
    """Add the part of the gradient that passes through the backbone, from `gradients` of its features."""
    feature_count, bidder_count, item_count = head.feature_rows.shape
    for item in range(item_count):
        feature = scale = total = broadcast_number(0)
        for bidder in range(bidder_count):
            masked_scale = load_vector(tile.is_deviating, bidder) * head.scale[bidder, item]
            centred = load_vector(tile.bids, bidder * item_count + item) - head.centre[bidder, item]
            feature, scale = feature + masked_scale * centred, scale + masked_scale
        for bidder in range(bidder_count):
            as_opponent = broadcast_number(0)
            if feature_count > 1:
                maximum = load_vector(tile.opponent_maxima, bidder * item_count + item)
                maximum_gradient = load_vector(gradients, head.feature_rows[1, bidder, item])
                as_opponent = select_greater(maximum, feature, 0, maximum_gradient)
            if feature_count > 2:
                mean_gradient = load_vector(gradients, head.feature_rows[2, bidder, item])
                as_opponent = as_opponent + mean_gradient * (1 / (bidder_count - 1))
            as_bidder = load_vector(gradients, head.feature_rows[0, bidder, item])
            total = total + select_greater(load_vector(tile.is_deviating, bidder), 0, as_bidder, as_opponent)
        store_vector(tile.gradient, item, load_vector(tile.gradient, item) + scale * total)


@jit_kernel("the misreport search for RegretNet")
def evaluate_deviations(
    network: Perceptron,
    head: Head,
    workspace: Workspace,
    tile: Tile,
    profiles: Float32s,
    bidders: Ints,
    bids: Float32s,
    values: Float32s,
    outcomes: Float32s,
    gradient: Float32s,
) -> None:
    """Write `outcomes` (candidates, items + 1) and, unless it is empty, `gradient` (candidates, items).

    `profiles` (groups, bidders × items) and `bidders` (groups,) apply to equally many consecutive rows of
    `bids` (candidates, items). `values` has the shape of `gradient`.
    """
    (bidder_count, item_count), has_gradient = head.low.shape, len(gradient) > 0
    group_size = len(bids) // len(profiles)
    for start in range(0, len(bids), LANE_COUNT):
        lane_count = min(LANE_COUNT, len(bids) - start)
        for lane in range(lane_count):
            row, group = start + lane, (start + lane) // group_size
            for index in range(bidder_count * item_count):
                tile.bids[index, lane] = profiles[group, index]
            for bidder in range(bidder_count):
                tile.is_deviating[bidder, lane] = bidder == bidders[group]
            for item in range(item_count):
                tile.bids[bidders[group] * item_count + item, lane] = bids[row, item]
                tile.values[item, lane] = values[row, item] if has_gradient else 0
        _write_features(head, tile, workspace.activations[0])
        for is_backward in range(1 + has_gradient):
            run_perceptron(network, workspace, is_backward > 0, has_gradient and not is_backward)
            if is_backward:
                _add_feature_gradient(head, tile, workspace.activations[0])
            else:
                _apply_head(head, tile, workspace.activations[(len(network.widths) - 1) % 2])
        for lane in range(lane_count):
            for item in range(item_count + 1):
                outcomes[start + lane, item] = tile.outcomes[item, lane]
            for item in range(item_count if has_gradient else 0):
                gradient[start + lane, item] = tile.gradient[item, lane]
