"""Second-price reserves per segment, with shrinkage chosen by cross-validation."""

from typing import NamedTuple

import numpy as np

from emdcli.domains.bid_logs.segments import SegmentTree
from emdcli.runtime.arrays import Floats, Ints
from emdcli.search.reserves.line_search import FOLD_COUNT, RevenueFunctions, compute_z_scores

MAX_MULTIPLIER_SAMPLE_SIZE = 300_000
SIZE_CLASS_Z = 1.0
"""The evidence for an estimator over all the segments of similar size."""
SEGMENT_Z = 2.5
"""The evidence for one segment's own reserve against the choice of its size class."""


class SegmentFit(NamedTuple):
    reserves: list[Floats]
    """Per level of the tree and node."""
    validation_revenue: float
    """The total revenue of the auctions, each at the reserve that was fitted without its fold."""


def fit_segment_reserves(
    tree: SegmentTree, leaves: Ints, functions: RevenueFunctions, folds: Ints
) -> SegmentFit:
    """Fit the root exactly, and then each level from the one above.

    A node has four estimators, from the most to the least shrunk: its parent's reserve; a common multiple of
    its price level; its parent's reserve scaled by their price levels; and its own exact optimum. Segments of
    similar size choose among them together, because one segment's validation revenue is too noisy.

    Args:
        leaves, folds: per auction of `functions`, whose bids are all positive.
    """
    nodes = np.zeros(len(leaves), np.int64)
    reserves = np.nan_to_num(functions.find_best_reserves(nodes, 1, folds))
    result = [reserves[-1]]
    price_levels = _estimate_price_levels_by_fold(tree, leaves, functions, folds)
    for level in range(1, tree.depth + 1):
        nodes, parents = tree.find_ancestors(leaves, level), tree.parents[level]
        inherited, levels = reserves[:, parents], price_levels[level]
        own = functions.find_best_reserves(nodes, len(parents), folds)
        candidates = np.array(
            [
                inherited,
                levels * _fit_multiplier(functions, levels[folds, nodes]),
                inherited * levels / price_levels[level - 1][:, parents],
                np.where(np.isnan(own), inherited, own),
            ]
        )
        choices = _select_estimators(functions, candidates, nodes, folds)
        reserves = np.take_along_axis(candidates, choices[None, None], axis=0)[0]
        result.append(reserves[-1])
    return SegmentFit(result, float(functions.compute_revenues(reserves[folds, nodes]).sum()))


def _estimate_price_levels_by_fold(
    tree: SegmentTree, leaves: Ints, functions: RevenueFunctions, folds: Ints
) -> list[Floats]:
    """Return per level (FOLD_COUNT + 1, nodes), in the order of `find_best_reserves`."""
    if not tree.depth:
        return []
    log_bids = np.log(functions.bids)
    masks = (folds != fold for fold in range(FOLD_COUNT + 1))
    fits = [tree.estimate_price_levels(leaves[mask], log_bids[mask]) for mask in masks]
    return [np.array(levels) for levels in zip(*fits, strict=True)]


def _fit_multiplier(functions: RevenueFunctions, levels: Floats) -> float:
    """Return the best reserve in units of each auction's price level, on an evenly spaced sample."""
    sample = slice(None, None, len(levels) // MAX_MULTIPLIER_SAMPLE_SIZE + 1)
    bids, prices, weights, levels = (
        array[sample] for array in (functions.bids, functions.prices, functions.weights, levels)
    )
    return RevenueFunctions.from_arrays(bids / levels, prices / levels, weights * levels).find_best_reserve()


def _select_estimators(functions: RevenueFunctions, candidates: Floats, nodes: Ints, folds: Ints) -> Ints:
    """Return per node an index into `candidates` (estimators, FOLD_COUNT + 1, nodes)."""
    node_count = candidates.shape[2]
    sizes, positions = np.bincount(nodes, minlength=node_count), folds * node_count + nodes
    size_classes = np.ceil(np.log(sizes + 1) / np.log(8)).astype(np.int64)
    auction_classes, choices = size_classes[nodes], np.zeros(node_count, np.int64)
    best_revenues = functions.compute_revenues(candidates[0].take(positions))
    for index in range(1, len(candidates)):
        revenues = functions.compute_revenues(candidates[index].take(positions))
        differences = revenues - best_revenues
        scores = compute_z_scores(differences, auction_classes, size_classes.max() + 1)
        is_better = scores[size_classes] > SIZE_CLASS_Z
        if index == len(candidates) - 1:
            is_better |= compute_z_scores(differences, nodes, node_count) > SEGMENT_Z
        choices[is_better] = index
        np.copyto(best_revenues, revenues, where=is_better[nodes])
    return choices
