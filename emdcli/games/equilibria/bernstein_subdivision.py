"""Enclosure of all solutions of polynomial systems on the unit cube, by subdivision in the Bernstein basis.

A polynomial lies between its least and greatest Bernstein coefficient. Applied to the equations, this
excludes boxes; applied to the Newton map u - Y f(u), which fixes every root, it contracts them quadratically.

Source: Mourrain and Pavone, "Subdivision methods for solving polynomial equations", 2009.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from emdcli.games.equilibria.bernstein_kernel import subdivide_systems
from emdcli.runtime.arrays import Bools, Floats, Ints
lazy from emdcli.runtime.jit import jit_kernel

_remaining_interpreted_work = 300_000
"""The operations that this process interprets before it compiles the kernel, so that small runs never do."""


class Enclosure(NamedTuple):
    systems: Ints
    """The system index of each point."""
    points: Floats
    """(points, variables). Every solution of a resolved system is within `RESOLUTION` of one of them."""
    is_resolved: Bools
    """(systems). False for a continuum of solutions, most singular solutions, and at the work limit."""
    work: int
    """The approximate number of arithmetic operations."""


def enclose_solutions(coefficients: Floats, degrees: tuple[int, ...], max_work: int) -> Enclosure:
    """Enclose the solutions of a batch of square systems with inequality constraints.

    Args:
        coefficients: Tensor-product Bernstein coefficients (systems, coefficients, polynomials). The first
            `len(degrees)` polynomials must equal 0, and the others must be at most 0.
        degrees: The degree in each variable; the last variable's coefficient index varies fastest.
        max_work: The number of operations after which the remaining systems are left unresolved.
    """
    global _remaining_interpreted_work
    scales = np.abs(coefficients).max(axis=1, keepdims=True)
    coefficients = np.ascontiguousarray(coefficients / np.where(scales > 0, scales, 1))
    capacity = 32 + 2 ** len(degrees) + 2 * max(degrees)
    centers, counts = np.empty((len(scales), capacity, len(degrees))), np.full(len(scales), -1)
    box_work = (coefficients[0].size + 20) * (sum(degrees) + len(degrees))
    arguments, max_boxes = (coefficients, *_get_control_grid(degrees)), max_work // box_work
    box_count = interpreted_boxes = _remaining_interpreted_work // box_work
    if interpreted_boxes > 0:
        box_count = subdivide_systems(*arguments, min(interpreted_boxes, max_boxes), centers, counts)
        _remaining_interpreted_work -= box_count * box_work
    if box_count >= interpreted_boxes:
        _remaining_interpreted_work = 0
        box_count = _compile_kernel()(*arguments, max_boxes, centers, counts)
    systems, indices = np.nonzero(np.arange(capacity) < counts[:, None])
    return Enclosure(systems, centers[systems, indices], counts >= 0, box_count * box_work)


@cache
def _compile_kernel() -> Callable[..., int]:
    return jit_kernel("the mixed equilibrium solver", allocates=True)(subdivide_systems)


@cache
def _get_control_grid(degrees: tuple[int, ...]) -> tuple[Ints, Floats, Floats]:
    """Return the arguments `degrees`, `abscissae` and `regularizer` of `subdivide_systems`."""
    dimension = len(degrees)
    indices = np.indices([degree + 1 for degree in degrees]).reshape(dimension, -1)
    regularizer = 1e-9 * np.random.default_rng(0).standard_normal((dimension, dimension))
    return np.array(degrees), np.ascontiguousarray(indices.T / degrees - 0.5), regularizer
