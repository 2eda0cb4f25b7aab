"""The maximum gain over all of a bidder's values v and bids b, with its opponents' bids in one box.

With u the truthful utility and z the allocation, the gain is u(b) − u(v) + (v − b) · z(b). So one tree of
boxes, each with linear bounds on u and z, serves for both v and b. The search branches on pairs of its nodes:
bounding a pair costs a few dozen multiplications, and bounding a box costs a pass through the network.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.jit import jit_inline, jit_kernel
from emdcli.verification.kernels.banded_ops import evaluate_graph
from emdcli.verification.kernels.enclosure import propagate_bounds
from emdcli.verification.kernels.max_heap import (
    BOUND,
    copy_row,
    get_pruning_threshold,
    is_gap_closed,
    pop_row,
    push_row,
)
from emdcli.verification.kernels.reduction import GraphArena, eliminate_stable_units
from emdcli.verification.kernels.remainder_bounds import bound_output_error
from emdcli.verification.kernels.workspace import BoundWorkspace

VALUE_NODE, BID_NODE = 1, 2
"""A pair is a row: its upper bound, the node of the values, and the node of the bids."""
NODE_DTYPE = np.dtype([("graph_start", "i4"), ("graph_stop", "i4"), ("first_child", "i4")])
"""The unit range of a node's graph in the arena, and the first of its two children, or 0."""
LINEAR_BOUND_DTYPE = np.dtype([("center", "f8"), ("error", "f8"), ("radius", "f8")])
"""An output is within `error` of center + gradient · t, and so within `radius` of `center`."""
OPPONENT_SPLIT_PENALTY = 4.0
"""Divides the score of an opponent's input, since splitting it repeats the whole search."""
GAP_CLOSED, CAPACITY_EXCEEDED = -1, -2
"""Return codes of `search_pairs`: every pair is pruned; the tree or the heap is full."""


class BoxTree(NamedTuple):
    """A binary tree of boxes, with linear bounds on the outputs over each."""

    nodes: NDArray[np.void]
    centers: Floats
    radii: Floats
    """(nodes, inputs), the bidder's own first."""
    linear_bounds: NDArray[np.void]
    """(nodes, outputs): the allocation, then the utility."""
    jacobians: Floats
    branching_scores: Floats
    """(nodes, outputs, inputs)"""
    node_count: Ints


class PairSearch(NamedTuple):
    """The mutable state of one search over pairs of nodes."""

    status: NDArray[np.void]
    heap: Floats
    pair: Floats
    gradients: Floats
    """(2, inputs): the gradients of the gain in the box of values and in that of bids."""
    points: Floats
    best_points: Floats
    """(2, inputs): a profile and the same with a misreport."""


@jit_kernel("the search for the worst regret (about 10 s)")
def search_pairs(search: PairSearch, tree: BoxTree, arena: GraphArena, workspace: BoundWorkspace) -> int:
    """Search from node 0. Return the opponent's input to split next, `GAP_CLOSED` or `CAPACITY_EXCEEDED`."""
    status, good_count = search.status[0], workspace.output_count - 1
    _bound_node(tree, 0, arena, workspace)
    _enqueue_pair(search, tree, 0, 0, math.inf)
    while not is_gap_closed(search.heap, status):
        if tree.node_count[0] + 2 > len(tree.nodes) or status["pending_count"] + 1 > len(search.heap):
            return CAPACITY_EXCEEDED
        value_node, bid_node = int(search.heap[0, VALUE_NODE]), int(search.heap[0, BID_NODE])
        node, axis = _select_branch(tree, value_node, bid_node)
        if axis >= good_count or tree.nodes[node]["first_child"] == 0:
            _update_incumbent(search, tree, value_node, bid_node, arena, workspace)
        if axis >= good_count:
            return axis
        if tree.nodes[node]["first_child"] == 0:
            _split_node(tree, node, axis, arena, workspace)
        pop_row(search.heap, status, search.pair)
        bound, first_child = search.pair[BOUND], tree.nodes[node]["first_child"]
        # A node paired with itself is split as the bid node; a later iteration splits the value node.
        for child in range(first_child, first_child + 2):
            pair = (value_node, child) if node == bid_node else (child, bid_node)
            if _enqueue_pair(search, tree, pair[0], pair[1], bound):
                _update_incumbent(search, tree, pair[0], pair[1], arena, workspace)
    return GAP_CLOSED


@jit_inline
def _split_node(tree: BoxTree, node: int, axis: int, arena: GraphArena, workspace: BoundWorkspace) -> None:
    first_child = tree.node_count[0]
    tree.nodes[node]["first_child"] = first_child
    tree.node_count[0] += 2
    for child in range(first_child, first_child + 2):
        copy_row(tree.centers[child], tree.centers[node])
        copy_row(tree.radii[child], tree.radii[node])
        tree.radii[child, axis] /= 2
        tree.centers[child, axis] += tree.radii[child, axis] * (2 * (child - first_child) - 1)
        tree.nodes[child]["graph_start"] = tree.nodes[node]["graph_start"]
        tree.nodes[child]["graph_stop"] = tree.nodes[node]["graph_stop"]
        _bound_node(tree, child, arena, workspace)


@jit_inline
def _bound_node(tree: BoxTree, index: int, arena: GraphArena, workspace: BoundWorkspace) -> None:
    node = tree.nodes[index]
    units = arena.units[node["graph_start"] : node["graph_stop"]]
    propagate_bounds(units, arena.weights, tree.centers[index], tree.radii[index], workspace)
    for output in range(workspace.output_count):
        j = len(units) - workspace.output_count + output
        error = bound_output_error(units, arena.weights, j, tree.radii[index], workspace)
        _linearise_output(
            workspace, j, error, tree.linear_bounds[index, output], tree.jacobians[index, output]
        )
        copy_row(tree.branching_scores[index, output], workspace.branching_scores)
    node["graph_start"], node["graph_stop"] = eliminate_stable_units(
        arena, node["graph_start"], node["graph_stop"], workspace
    )
    node["first_child"] = 0


@jit_inline
def _linearise_output(
    workspace: BoundWorkspace, j: int, error: float, linear_bound: np.void, gradient: Floats
) -> None:
    """Add unit j's quadratic terms to `error`, or use its interval bounds if they are tighter."""
    pair = 0
    for a in range(len(gradient)):
        for b in range(a, len(gradient)):
            term = abs(workspace.quadratic[pair, j])
            error, pair = error + term, pair + 1
            workspace.branching_scores[a] += term / 2
            workspace.branching_scores[b] += term / 2
    uses_interval = not error <= workspace.interval_radius[j]
    linear_bound["center"], linear_bound["error"] = (
        (workspace.interval_center[j], workspace.interval_radius[j])
        if uses_interval
        else (workspace.linear[0, j], error)
    )
    linear_bound["radius"] = linear_bound["error"]
    for a in range(len(gradient)):
        gradient[a] = 0.0 if uses_interval else workspace.linear[1 + a, j]
        workspace.branching_scores[a] *= workspace.interval_radius[j] / error if uses_interval else 1.0
        linear_bound["radius"] += abs(gradient[a])


@jit_inline
def _bound_gain(tree: BoxTree, value_node: int, bid_node: int, gradients: Floats) -> tuple[float, float]:
    """Return the maximum of the gain's linear part on a pair, and a bound on the remainder."""
    good_count, input_count = tree.linear_bounds.shape[1] - 1, tree.centers.shape[1]
    truthful = tree.linear_bounds[value_node, good_count]
    misreported = tree.linear_bounds[bid_node, good_count]
    linear_maximum = misreported["center"] - truthful["center"]
    error = misreported["error"] + truthful["error"]
    for a in range(input_count):
        gradients[0, a] = -tree.jacobians[value_node, good_count, a]
        gradients[1, a] = tree.jacobians[bid_node, good_count, a]
    for good in range(good_count):
        allocation = tree.linear_bounds[bid_node, good]
        distance = tree.centers[value_node, good] - tree.centers[bid_node, good]
        linear_maximum += distance * allocation["center"]
        error += (
            abs(distance) * allocation["error"]
            + (tree.radii[value_node, good] + tree.radii[bid_node, good]) * allocation["radius"]
        )
        gradients[0, good] += tree.radii[value_node, good] * allocation["center"]
        gradients[1, good] -= tree.radii[bid_node, good] * allocation["center"]
        for a in range(input_count):
            gradients[1, a] += distance * tree.jacobians[bid_node, good, a]
    for a in range(good_count):
        linear_maximum += abs(gradients[0, a]) + abs(gradients[1, a])
    for a in range(good_count, input_count):  # The opponents' bids are equal in both profiles.
        gradients[0, a] = gradients[1, a] = gradients[0, a] + gradients[1, a]
        linear_maximum += abs(gradients[0, a])
    return linear_maximum, error


@jit_inline
def _enqueue_pair(
    search: PairSearch, tree: BoxTree, value_node: int, bid_node: int, parent_bound: float
) -> bool:
    """Push the pair unless it is pruned. Return whether it certainly contains a gain above the incumbent."""
    status = search.status[0]
    linear_maximum, error = _bound_gain(tree, value_node, bid_node, search.gradients)
    if not linear_maximum + error <= get_pruning_threshold(status):
        search.pair[BOUND] = linear_maximum + error if linear_maximum + error < parent_bound else parent_bound
        search.pair[VALUE_NODE], search.pair[BID_NODE] = value_node, bid_node
        push_row(search.heap, status, search.pair)
    return linear_maximum - error > status["best"]


@jit_inline
def _update_incumbent(
    search: PairSearch,
    tree: BoxTree,
    value_node: int,
    bid_node: int,
    arena: GraphArena,
    workspace: BoundWorkspace,
) -> None:
    """Evaluate the gain where its linear part is largest."""
    status, good_count, points = search.status[0], workspace.output_count - 1, search.points
    if _bound_gain(tree, value_node, bid_node, search.gradients)[0] <= status["best"]:
        return
    gain, unit_count = 0.0, 0
    for side in range(2):
        index = bid_node if side else value_node
        for a in range(points.shape[1]):
            points[side, a] = tree.centers[index, a] + math.copysign(
                tree.radii[index, a], search.gradients[side, a]
            )
        units = arena.units[tree.nodes[index]["graph_start"] : tree.nodes[index]["graph_stop"]]
        gain = evaluate_graph(units, arena.weights, points[side], workspace.adjoint) - gain
        unit_count = len(units)
    for good in range(good_count):
        gain += (points[0, good] - points[1, good]) * workspace.adjoint[
            unit_count - workspace.output_count + good
        ]
    if gain > status["best"]:
        status["best"] = gain
        copy_row(search.best_points[0], points[0])
        copy_row(search.best_points[1], points[1])


@jit_inline
def _select_branch(tree: BoxTree, value_node: int, bid_node: int) -> tuple[int, int]:
    """Return the node and the input with the largest branching score."""
    good_count = tree.linear_bounds.shape[1] - 1
    node, axis, max_score = bid_node, 0, -1.0
    for a in range(tree.centers.shape[1]):
        value_score = tree.branching_scores[value_node, good_count, a]
        bid_score = tree.branching_scores[bid_node, good_count, a]
        for good in range(good_count):
            widths = tree.radii[value_node, good] + tree.radii[bid_node, good]
            distance = abs(tree.centers[value_node, good] - tree.centers[bid_node, good])
            bid_score += (distance + widths) * tree.branching_scores[bid_node, good, a] + widths * abs(
                tree.jacobians[bid_node, good, a]
            )
        if a < good_count:
            value_score += tree.radii[value_node, a] * tree.linear_bounds[bid_node, a]["radius"]
            bid_score += tree.radii[bid_node, a] * tree.linear_bounds[bid_node, a]["radius"]
        else:
            value_score, bid_score = 0.0, (value_score + bid_score) / OPPONENT_SPLIT_PENALTY
        if max(value_score, bid_score) > max_score:
            node = value_node if value_score > bid_score else bid_node
            axis = a
            max_score = max(value_score, bid_score)
    return node, axis
