"""Preallocated arrays for bound propagation over one box."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emdcli.runtime.arrays import Floats
from emdcli.verification.graph import ComputationGraph

LANE_COUNT = 4
"""The number of coefficients that one pass over a weight band computes."""

RELAXATION_DTYPE = np.dtype(
    [(name, "f8") for name in ("shift", "slope", "factor_slope", "error", "radius")] + [("is_exact", "?")],
    align=True,
)
"""A unit's linearisation: shift + slope · operand + factor_slope · previous unit."""


class BoundWorkspace(NamedTuple):
    """Per-unit bounds and per-input scores. The last axis of a matrix runs over the units."""

    linear: Floats
    """The constant terms, then the Jacobian, padded to a multiple of `LANE_COUNT` rows."""
    quadratic: Floats
    """The coefficient of each pair of inputs i ≤ j, in order, padded likewise."""
    remainder: Floats
    """A bound on the difference between a unit and its polynomial."""
    interval_center: Floats
    interval_radius: Floats
    """With `interval_center`, the bounds from interval arithmetic."""
    operand_jacobian: Floats
    relaxations: NDArray[np.void]
    adjoint: Floats
    branching_scores: Floats
    """Each input's contribution to the relaxation error of the output."""
    inverse_ranges: Floats
    """The inverse width of each input's range, or 0 if the width is 0."""
    output_count: int


def create_workspace(graph: ComputationGraph, ranges: Floats) -> BoundWorkspace:
    """Allocate a workspace for `graph`, whose inputs have the range widths `ranges` (inputs,)."""
    input_count, unit_count = graph.input_count, len(graph.units)

    def allocate_padded(row_count: int) -> Floats:
        return np.zeros((-(-row_count // LANE_COUNT) * LANE_COUNT, unit_count))

    return BoundWorkspace(
        linear=allocate_padded(1 + input_count),
        quadratic=allocate_padded(input_count * (input_count + 1) // 2),
        remainder=np.zeros(unit_count),
        interval_center=np.zeros(unit_count),
        interval_radius=np.zeros(unit_count),
        operand_jacobian=np.zeros((input_count, unit_count)),
        relaxations=np.zeros(unit_count, RELAXATION_DTYPE),
        adjoint=np.zeros(unit_count),
        branching_scores=np.zeros(input_count),
        inverse_ranges=np.divide(1, ranges, out=np.zeros(input_count), where=ranges > 0),
        output_count=graph.output_count,
    )
