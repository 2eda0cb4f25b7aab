"""Backward bounds on the difference between a unit and the polynomial from `propagate_bounds`.

A forward pass accumulates absolute errors. A backward pass weights each unit's error by its adjoint, so that
paths with opposite signs cancel.
"""

from emdcli.runtime.arrays import Floats
from emdcli.runtime.jit import jit_inline
from emdcli.verification.builder import OpType
from emdcli.verification.graph import Units
from emdcli.verification.kernels.banded_ops import add_scaled, get_weight_band, jit_vectorised
from emdcli.verification.kernels.workspace import BoundWorkspace

EPSILON = 1e-200


@jit_vectorised
def bound_operand_error(units: Units, weights: Floats, j: int, workspace: BoundWorkspace) -> float:
    """Return a remainder bound for unit j's operand, and write the adjoints to `workspace.adjoint`."""
    input_count, total = len(workspace.branching_scores), 0.0
    for k in range(units[j]["stop"]):
        workspace.adjoint[k] = 0.0
    add_scaled(workspace.adjoint[units[j]["start"] :], 1.0, get_weight_band(units[j], weights, input_count))
    for k in range(units[j]["stop"] - 1, -1, -1):
        unit, relaxation, adjoint = units[k], workspace.relaxations[k], workspace.adjoint[k]
        if adjoint == 0:
            continue
        total += abs(adjoint) * relaxation["error"]
        if relaxation["slope"] != 0:
            band = get_weight_band(unit, weights, input_count)
            add_scaled(workspace.adjoint[unit["start"] :], adjoint * relaxation["slope"], band)
        if unit["op_type"] == OpType.PRODUCT:
            workspace.adjoint[k - 1] += adjoint * relaxation["factor_slope"]
    return total


@jit_inline
def bound_output_error(
    units: Units, weights: Floats, j: int, radius: Floats, workspace: BoundWorkspace
) -> float:
    """Return the remainder bound of output unit j, and set the branching scores.

    Each unit's error is attributed to the inputs by its Jacobian, and the rest by relative box width.
    """
    total = unattributed = bound_operand_error(units, weights, j, workspace)
    total_width = EPSILON
    for i in range(len(radius)):
        workspace.branching_scores[i] = 0.0
        total_width += radius[i] * workspace.inverse_ranges[i]
    for k in range(units[j]["stop"]):
        error = abs(workspace.adjoint[k]) * workspace.relaxations[k]["error"]
        operand_radius = workspace.relaxations[k]["radius"]
        if error > 0 and operand_radius > 0:
            for i in range(len(radius)):
                contribution = error / operand_radius * abs(workspace.operand_jacobian[i, k])
                workspace.branching_scores[i] += contribution
                unattributed -= contribution
    for i in range(len(radius)):
        workspace.branching_scores[i] += (
            max(unattributed, EPSILON) * radius[i] * workspace.inverse_ranges[i] / total_width
        )
    return total
