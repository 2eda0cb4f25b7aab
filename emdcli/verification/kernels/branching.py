"""Best-first branch and bound over a graph's inputs."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emdcli.runtime.arrays import Floats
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

GRAPH_START, GRAPH_STOP, CENTER = 1, 2, 3
"""A box is a row: its upper bound, its graph's unit range in the arena, its center, then its radius."""


class BoxSearch(NamedTuple):
    """The mutable state of one search."""

    status: NDArray[np.void]
    heap: Floats
    """The pending boxes, largest bound first."""
    box: Floats
    """The box being processed."""
    best_point: Floats
    maximiser: Floats
    """An approximate maximiser of the output's polynomial on `box`, in [−1, 1]ᵈ."""
    point: Floats


@jit_kernel("branch and bound (about 10 s)")
def advance_search(
    search: BoxSearch, arena: GraphArena, workspace: BoundWorkspace, max_box_count: int
) -> None:
    """Process at most `max_box_count` boxes. The heap must have capacity for as many more rows."""
    status = search.status[0]
    for _ in range(max_box_count):
        if is_gap_closed(search.heap, status):
            break
        pop_row(search.heap, status, search.box)
        status["box_count"] += 1
        _process_box(search, arena, workspace)


@jit_inline
def _process_box(search: BoxSearch, arena: GraphArena, workspace: BoundWorkspace) -> None:
    status, box, input_count = search.status[0], search.box, len(search.maximiser)
    graph_start, graph_stop = int(box[GRAPH_START]), int(box[GRAPH_STOP])
    units, output_index = arena.units[graph_start:graph_stop], graph_stop - graph_start - 1
    center, radius = box[CENTER : CENTER + input_count], box[CENTER + input_count :]
    propagate_bounds(units, arena.weights, center, radius, workspace)
    error = bound_output_error(units, arena.weights, output_index, radius, workspace)
    bound = error + _bound_polynomial(workspace, output_index, search.maximiser)
    if bound <= get_pruning_threshold(status) or workspace.interval_center[
        output_index
    ] + workspace.interval_radius[output_index] <= get_pruning_threshold(status):
        return
    if _evaluate_polynomial(workspace, output_index, search.maximiser) > status["best"]:
        for i in range(input_count):
            search.point[i] = center[i] + radius[i] * search.maximiser[i]
        gain = evaluate_graph(units, arena.weights, search.point, workspace.adjoint)
        if gain > status["best"]:
            status["best"] = gain
            copy_row(search.best_point, search.point)
    if bound <= get_pruning_threshold(status):
        return
    if bound < box[BOUND]:
        box[BOUND] = bound
    box[GRAPH_START], box[GRAPH_STOP] = eliminate_stable_units(arena, graph_start, graph_stop, workspace)
    _score_cross_terms(workspace, output_index)
    _contract_box(workspace, output_index, bound - get_pruning_threshold(status), center, radius)
    _bisect_box(search, workspace.branching_scores, center, radius)


@jit_inline
def _get_pair_index(input_count: int, a: int, b: int) -> int:
    """Return the row of the quadratic coefficient for inputs a ≤ b."""
    return a * input_count - a * (a + 1) // 2 + b


@jit_inline
def _maximise_quadratic(slope: float, curvature: float) -> tuple[float, float]:
    """Return the maximiser and maximum of slope · t + curvature · (2t² − 1) on [−1, 1]."""
    t = -slope / (4 * curvature) if abs(slope) < -4 * curvature else math.copysign(1.0, slope)
    return t, slope * t + curvature * (2 * t * t - 1)


@jit_inline
def _bound_polynomial(workspace: BoundWorkspace, j: int, maximiser: Floats) -> float:
    input_count, bound = len(maximiser), workspace.linear[0, j]
    for a in range(input_count):
        maximiser[a], maximum = _maximise_quadratic(
            workspace.linear[1 + a, j], workspace.quadratic[_get_pair_index(input_count, a, a), j]
        )
        bound += maximum
        for b in range(a + 1, input_count):
            bound += abs(workspace.quadratic[_get_pair_index(input_count, a, b), j])
    return bound


@jit_inline
def _evaluate_polynomial(workspace: BoundWorkspace, j: int, t: Floats) -> float:
    total = workspace.linear[0, j]
    for a in range(len(t)):
        total += workspace.linear[1 + a, j] * t[a] + workspace.quadratic[_get_pair_index(len(t), a, a), j] * (
            2 * t[a] * t[a] - 1
        )
        for b in range(a + 1, len(t)):
            total += workspace.quadratic[_get_pair_index(len(t), a, b), j] * t[a] * t[b]
    return total


@jit_inline
def _score_cross_terms(workspace: BoundWorkspace, j: int) -> None:
    """Add the cross terms to the branching scores, since `_bound_polynomial` bounds each independently."""
    input_count = len(workspace.branching_scores)
    for a in range(input_count):
        for b in range(a + 1, input_count):
            workspace.branching_scores[a] += (
                abs(workspace.quadratic[_get_pair_index(input_count, a, b), j]) / 2
            )
            workspace.branching_scores[b] += (
                abs(workspace.quadratic[_get_pair_index(input_count, a, b), j]) / 2
            )


@jit_inline
def _contract_box(workspace: BoundWorkspace, j: int, excess: float, center: Floats, radius: Floats) -> None:
    """Remove the parts of the box where the linear term alone lowers the bound by `excess`."""
    for a in range(len(center)):
        slope = workspace.linear[1 + a, j]
        curvature = workspace.quadratic[_get_pair_index(len(center), a, a), j]
        edge = (_maximise_quadratic(slope, curvature)[1] - abs(curvature) - excess) / abs(slope)
        if edge > -1:
            center[a] += math.copysign(radius[a] * (1 + edge) / 2, slope)
            radius[a] *= (1 - edge) / 2
            workspace.branching_scores[a] *= (1 - edge) / 2


@jit_inline
def _bisect_box(search: BoxSearch, branching_scores: Floats, center: Floats, radius: Floats) -> None:
    axis = 0
    for a in range(len(branching_scores)):
        if branching_scores[a] > branching_scores[axis]:
            axis = a
    radius[axis] /= 2
    center[axis] -= radius[axis]
    push_row(search.heap, search.status[0], search.box)
    center[axis] += 2 * radius[axis]
    push_row(search.heap, search.status[0], search.box)
