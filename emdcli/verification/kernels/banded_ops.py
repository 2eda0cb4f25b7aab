"""Compiled arithmetic on a graph's banded weights."""

import numpy as np
from numba import njit

from emdcli.runtime.arrays import Floats
from emdcli.verification.builder import OpType
from emdcli.verification.graph import Units
from emdcli.verification.kernels import activation_relaxations

jit_vectorised = njit(fastmath={"reassoc", "contract"}, forceinline=True)
"""Like `jit_inline`, but sums may be reassociated, which allows SIMD."""


@njit(inline="always")  # A `jit_inline` function cannot return a slice.
def get_weight_band(unit: np.void, weights: Floats, input_count: int) -> Floats:
    """Return the weights of `unit` on the units from its `start` to its `stop`."""
    first = unit["offset"] + input_count
    return weights[first : first + unit["stop"] - unit["start"]]


@jit_vectorised
def add_scaled(total: Floats, scale: float, terms: Floats) -> None:
    """Add `scale` · `terms` to the first entries of `total`."""
    for k in range(len(terms)):
        total[k] += scale * terms[k]


@jit_vectorised
def evaluate_graph(units: Units, weights: Floats, point: Floats, values: Floats) -> float:
    """Return the graph's last output at `point` (inputs,), and write every unit's value to `values`."""
    for j in range(len(units)):
        unit = units[j]
        operand = unit["bias"]
        for i in range(len(point)):
            operand += weights[unit["offset"] + i] * point[i]
        band, band_values = get_weight_band(unit, weights, len(point)), values[unit["start"] :]
        for k in range(len(band)):
            operand += band[k] * band_values[k]
        is_product = unit["op_type"] == OpType.PRODUCT
        values[j] = (
            operand * values[j - 1]
            if is_product
            else activation_relaxations.evaluate_activation(unit["op_type"], operand)
        )
    return values[len(units) - 1]
