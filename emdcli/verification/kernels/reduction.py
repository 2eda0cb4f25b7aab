"""Elimination of the units that are stable, hence affine, on a box.

A ReLU that is stable on a box is stable on every sub-box. Substituting such units into their consumers leaves
a few dozen of a network's hundreds of units, which makes each further box proportionally cheaper.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.jit import jit_inline
from emdcli.verification.builder import OpType
from emdcli.verification.graph import UNIT_DTYPE, ComputationGraph, Units
from emdcli.verification.kernels.banded_ops import add_scaled, get_weight_band
from emdcli.verification.kernels.workspace import BoundWorkspace

RESERVED_UNIT_COUNT, RESERVED_WEIGHT_COUNT = 2**20, 2**23
MIN_STABLE_FRACTION = 0.25
"""A graph is reduced only if at least this fraction of its units is stable."""


class GraphArena(NamedTuple):
    """Contiguous storage for a graph and its reductions. Once it is full, graphs are no longer reduced."""

    units: Units
    weights: Floats
    used_counts: Ints
    """The numbers of units and of weights in use."""
    dense_rows: Floats
    """One row per kept unit: its bias, then weights on the inputs and on the source graph's units."""
    row_indices: Ints
    """For each source unit, its row of `dense_rows`, or −1 if it is not kept."""


def create_arena(graph: ComputationGraph) -> GraphArena:
    """Allocate an arena that initially holds `graph`."""
    unit_count, weight_count = len(graph.units), len(graph.weights)
    units = np.empty(unit_count + RESERVED_UNIT_COUNT, UNIT_DTYPE)
    weights = np.empty(weight_count + RESERVED_WEIGHT_COUNT)
    units[:unit_count], weights[:weight_count] = graph.units, graph.weights
    dense_rows = np.empty((unit_count, 1 + graph.input_count + unit_count))
    return GraphArena(
        units, weights, np.array([unit_count, weight_count]), dense_rows, np.empty(unit_count, np.int64)
    )


@jit_inline
def eliminate_stable_units(
    arena: GraphArena, graph_start: int, graph_stop: int, workspace: BoundWorkspace
) -> tuple[int, int]:
    """Return the unit range of a graph equal to the given one on the box last bounded in `workspace`."""
    units, unstable_count = arena.units[graph_start:graph_stop], workspace.output_count
    relaxations, input_count = workspace.relaxations, len(workspace.branching_scores)
    for j in range(len(units)):
        unstable_count += not relaxations[j]["is_exact"]
    is_arena_full = arena.used_counts[0] + unstable_count > len(arena.units) or arena.used_counts[
        1
    ] + unstable_count * (input_count + unstable_count) > len(arena.weights)
    if is_arena_full or unstable_count > (1 - MIN_STABLE_FRACTION) * len(units):
        return graph_start, graph_stop
    for j in range(len(units)):
        arena.row_indices[j] = 0 if j >= len(units) - workspace.output_count else -1
    kept_count = 0
    for j in range(len(units) - 1, -1, -1):
        if arena.row_indices[j] >= 0:
            arena.row_indices[j] = kept_count
            _substitute_stable_units(arena.dense_rows[kept_count], units, j, arena, relaxations, input_count)
            kept_count += 1
    for j in range(len(units)):
        if arena.row_indices[j] >= 0:
            _append_unit(arena, units[j], arena.dense_rows[arena.row_indices[j]], kept_count, input_count)
    return arena.used_counts[0] - kept_count, arena.used_counts[0]


@jit_inline
def _substitute_stable_units(
    row: Floats, units: Units, j: int, arena: GraphArena, relaxations: NDArray[np.void], input_count: int
) -> None:
    """Write unit j's operand in terms of unstable units, and mark those as kept."""
    for k in range(1 + input_count + units[j]["stop"]):
        row[k] = 0.0
    _add_operand(row, 1.0, units[j], arena.weights, input_count)
    unit_weights = row[1 + input_count :]
    for k in range(units[j]["stop"] - 1, -1, -1):
        weight, relaxation = unit_weights[k], relaxations[k]
        if weight == 0:
            continue
        if not relaxation["is_exact"]:
            arena.row_indices[k] = 0
            continue
        unit_weights[k] = 0.0
        row[0] += weight * relaxation["shift"]
        if relaxation["slope"] != 0:
            _add_operand(row, weight * relaxation["slope"], units[k], arena.weights, input_count)
        if units[k]["op_type"] == OpType.PRODUCT:
            unit_weights[k - 1] += weight * relaxation["factor_slope"]
    if units[j]["op_type"] == OpType.PRODUCT:
        arena.row_indices[j - 1] = 0


@jit_inline
def _add_operand(row: Floats, scale: float, unit: np.void, weights: Floats, input_count: int) -> None:
    row[0] += scale * unit["bias"]
    for i in range(input_count):
        row[1 + i] += scale * weights[unit["offset"] + i]
    add_scaled(row[1 + input_count + unit["start"] :], scale, get_weight_band(unit, weights, input_count))


@jit_inline
def _append_unit(
    arena: GraphArena, source_unit: np.void, row: Floats, kept_count: int, input_count: int
) -> None:
    unit, offset = arena.units[arena.used_counts[0]], arena.used_counts[1]
    for i in range(input_count):
        arena.weights[offset + i] = row[1 + i]
    band, start, stop = arena.weights[offset + input_count :], 0, 0
    for k in range(source_unit["stop"]):
        weight = row[1 + input_count + k]
        if weight != 0:
            index = kept_count - 1 - arena.row_indices[k]  # Rows are in reverse unit order.
            if stop == 0:
                start = stop = index
            for zero_index in range(stop, index):
                band[zero_index - start] = 0.0
            band[index - start], stop = weight, index + 1
    unit["op_type"], unit["bias"], unit["offset"] = source_unit["op_type"], row[0], offset
    unit["start"], unit["stop"] = start, stop
    arena.used_counts[0] += 1
    arena.used_counts[1] += input_count + stop - start
