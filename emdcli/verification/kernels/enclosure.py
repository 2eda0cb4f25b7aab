"""Forward bound propagation: each unit is enclosed, over a box of inputs, by a quadratic and a remainder.

With the box scaled to t in [−1, 1]ᵈ, each unit gets a polynomial in t: a constant, a gradient, and
coefficients for each 2tᵢ² − 1 and tᵢtⱼ, all of which lie in [−1, 1]. A unit's `error` is that of its own
relaxation, and its `remainder` accumulates the errors that propagate to it. Each unit also gets interval
bounds, which are often tighter on wide boxes.
"""

from emdcli.runtime.arrays import Floats
from emdcli.runtime.jit import jit_inline
from emdcli.verification.builder import OpType
from emdcli.verification.graph import Units
from emdcli.verification.kernels import activation_relaxations
from emdcli.verification.kernels.banded_ops import get_weight_band, jit_vectorised
from emdcli.verification.kernels.remainder_bounds import bound_operand_error
from emdcli.verification.kernels.workspace import LANE_COUNT, BoundWorkspace

REFINEMENT_RATIO = 0.2
"""The ratio of remainder to linear radius above which an unstable ReLU gets a backward pass."""


@jit_inline
def propagate_bounds(
    units: Units, weights: Floats, center: Floats, radius: Floats, workspace: BoundWorkspace
) -> None:
    """Write to `workspace` the bounds of all `units` on the box `center` ± `radius` (inputs,)."""
    input_count, first_quadratic = len(center), len(units)
    for j in range(len(units)):
        unit = units[j]
        band, start = get_weight_band(unit, weights, input_count), unit["start"]
        _combine_coefficients(band, workspace.linear, start, j)
        _combine_intervals(band, workspace, start, j)
        workspace.linear[0, j] += unit["bias"]
        workspace.interval_center[j] += unit["bias"]
        for i in range(input_count):
            weight = weights[unit["offset"] + i]
            workspace.linear[0, j] += weight * center[i]
            workspace.interval_center[j] += weight * center[i]
            workspace.linear[1 + i, j] += weight * radius[i]
            workspace.interval_radius[j] += abs(weight) * radius[i]
            workspace.operand_jacobian[i, j] = workspace.linear[1 + i, j]
        if j >= len(units) - workspace.output_count or unit["op_type"] >= OpType.FACTOR:
            first_quadratic = min(first_quadratic, j)
        if j >= first_quadratic:
            skipped_count = max(first_quadratic - start, 0)
            _combine_coefficients(band[skipped_count:], workspace.quadratic, start + skipped_count, j)
        if _needs_tighter_remainder(workspace, j, unit["op_type"], j >= first_quadratic):
            workspace.remainder[j] = bound_operand_error(units, weights, j, workspace)
        if unit["op_type"] == OpType.PRODUCT:
            _relax_product(workspace, j)
        else:
            _relax_activation(workspace, j, unit["op_type"], j >= first_quadratic)


@jit_vectorised
def _combine_coefficients(band: Floats, coefficients: Floats, start: int, j: int) -> None:
    """Set unit j's coefficients to the band's weighted sum."""
    for lane in range(0, len(coefficients), LANE_COUNT):
        a = coefficients[lane, start:]
        b = coefficients[lane + 1, start:]
        c = coefficients[lane + 2, start:]
        d = coefficients[lane + 3, start:]
        sum_a = sum_b = sum_c = sum_d = 0.0
        for k in range(len(band)):
            sum_a += band[k] * a[k]
            sum_b += band[k] * b[k]
            sum_c += band[k] * c[k]
            sum_d += band[k] * d[k]
        coefficients[lane, j] = sum_a
        coefficients[lane + 1, j] = sum_b
        coefficients[lane + 2, j] = sum_c
        coefficients[lane + 3, j] = sum_d


@jit_vectorised
def _combine_intervals(band: Floats, workspace: BoundWorkspace, start: int, j: int) -> None:
    remainders = workspace.remainder[start:]
    centers = workspace.interval_center[start:]
    radii = workspace.interval_radius[start:]
    remainder = center = radius = 0.0
    for k in range(len(band)):
        remainder += abs(band[k]) * remainders[k]
        center += band[k] * centers[k]
        radius += abs(band[k]) * radii[k]
    workspace.remainder[j] = remainder
    workspace.interval_center[j] = center
    workspace.interval_radius[j] = radius


@jit_inline
def _intersect_bounds(workspace: BoundWorkspace, j: int, radius: float) -> tuple[float, float]:
    """Intersect unit j's interval with its polynomial's constant ± `radius`."""
    low = max(workspace.linear[0, j] - radius, workspace.interval_center[j] - workspace.interval_radius[j])
    return low, max(
        low, min(workspace.linear[0, j] + radius, workspace.interval_center[j] + workspace.interval_radius[j])
    )


@jit_inline
def _needs_tighter_remainder(workspace: BoundWorkspace, j: int, op_type: int, is_quadratic: bool) -> bool:
    """Return whether unit j is a ReLU that may be unstable only because its remainder is loose."""
    if op_type != OpType.RELU:
        return False
    linear_radius, residual_radius = _compute_term_radii(workspace, j, is_quadratic)
    low, high = _intersect_bounds(workspace, j, linear_radius + residual_radius)
    return low < 0 < high and workspace.remainder[j] > REFINEMENT_RATIO * linear_radius


@jit_inline
def _set_interval(workspace: BoundWorkspace, j: int, low: float, high: float) -> None:
    workspace.interval_center[j], workspace.interval_radius[j] = (low + high) / 2, (high - low) / 2


@jit_inline
def _compute_term_radii(workspace: BoundWorkspace, j: int, is_quadratic: bool) -> tuple[float, float]:
    """Return bounds on unit j's linear terms, and on its quadratic terms plus remainder."""
    linear_radius, residual_radius = 0.0, workspace.remainder[j]
    for i in range(len(workspace.branching_scores)):
        linear_radius += abs(workspace.linear[1 + i, j])
    for pair in range(len(workspace.quadratic) if is_quadratic else 0):
        residual_radius += abs(workspace.quadratic[pair, j])
    return linear_radius, residual_radius


@jit_inline
def _relax_activation(workspace: BoundWorkspace, j: int, op_type: int, is_quadratic: bool) -> None:
    """Replace the operand's polynomial by the unit's."""
    center = workspace.linear[0, j]
    linear_radius, residual_radius = _compute_term_radii(workspace, j, is_quadratic)
    radius = linear_radius + residual_radius
    low, high = _intersect_bounds(workspace, j, radius)
    _set_interval(workspace, j, *activation_relaxations.bound_activation(op_type, low, high))
    if radius == 0:
        constant = activation_relaxations.evaluate_activation(op_type, center)
        slope = 0.0
        curvature = 0.0
        error = 0.0
    elif op_type == OpType.RELU:
        constant, slope, curvature, error = activation_relaxations.relax_relu(center, low, high)
    elif op_type < OpType.SIGMOID:
        constant, slope, curvature, error = center, 1.0, 0.0, 0.0
    else:
        constant, slope, curvature, error = activation_relaxations.relax_quadratically(
            op_type, center, radius
        )
        # Of (linear + residual)², the polynomial keeps linear², and half of the maximum of residual².
        constant += curvature * residual_radius * residual_radius / 2
        error += abs(curvature) * residual_radius * (2 * linear_radius + residual_radius / 2)
        if radius > 1:
            linear_relaxation = activation_relaxations.relax_linearly(op_type, center, low, high)
            if not error <= linear_relaxation[3]:
                constant, slope, curvature, error = linear_relaxation
    workspace.linear[0, j] = constant
    for i in range(len(workspace.branching_scores)):
        workspace.linear[1 + i, j] *= slope
    for pair in range(len(workspace.quadratic) if is_quadratic else 0):
        workspace.quadratic[pair, j] *= slope
    if curvature != 0:
        _add_gradient_product(workspace, j, j, curvature)
    workspace.remainder[j] = abs(slope) * workspace.remainder[j] + error
    relaxation = workspace.relaxations[j]
    relaxation["shift"] = constant - slope * center
    relaxation["slope"] = slope
    relaxation["factor_slope"] = 0.0
    relaxation["error"], relaxation["radius"] = error, radius
    relaxation["is_exact"] = radius == 0 or (op_type < OpType.SIGMOID and error == 0)


@jit_inline
def _relax_product(workspace: BoundWorkspace, j: int) -> None:
    operand_center, factor_center = workspace.linear[0, j], workspace.linear[0, j - 1]
    operand_linear, operand_residual = _compute_term_radii(workspace, j, True)
    factor_linear, factor_residual = _compute_term_radii(workspace, j - 1, True)
    error = (
        operand_linear * factor_residual
        + factor_linear * operand_residual
        + operand_residual * factor_residual
    )
    low, high = _intersect_bounds(workspace, j, operand_linear + operand_residual)
    factor_low = workspace.interval_center[j - 1] - workspace.interval_radius[j - 1]
    factor_high = workspace.interval_center[j - 1] + workspace.interval_radius[j - 1]
    corners = (low * factor_low, low * factor_high, high * factor_low, high * factor_high)
    _set_interval(workspace, j, min(corners), max(corners))
    workspace.linear[0, j] = operand_center * factor_center
    for i in range(1, 1 + len(workspace.branching_scores)):
        workspace.linear[i, j] = (
            factor_center * workspace.linear[i, j] + operand_center * workspace.linear[i, j - 1]
        )
    for pair in range(len(workspace.quadratic)):
        workspace.quadratic[pair, j] = (
            factor_center * workspace.quadratic[pair, j] + operand_center * workspace.quadratic[pair, j - 1]
        )
    _add_gradient_product(workspace, j, j - 1, 1.0)
    workspace.remainder[j] = (
        abs(factor_center) * workspace.remainder[j] + abs(operand_center) * workspace.remainder[j - 1] + error
    )
    relaxation, factor = workspace.relaxations[j], workspace.relaxations[j - 1]
    relaxation["error"], relaxation["radius"] = error, operand_linear + operand_residual
    slope = factor_center if relaxation["radius"] != 0 else 0.0
    relaxation["shift"] = -operand_center * slope
    relaxation["slope"] = slope
    relaxation["factor_slope"] = operand_center
    relaxation["is_exact"] = factor["is_exact"] = relaxation["radius"] == 0 or factor["radius"] == 0


@jit_inline
def _add_gradient_product(workspace: BoundWorkspace, j: int, other_index: int, scale: float) -> None:
    """Add scale · (g·t)(h·t) to unit j; g and h are the operand gradients of j and `other_index`."""
    jacobian, pair = workspace.operand_jacobian, 0
    for a in range(len(jacobian)):
        half_square = scale * jacobian[a, j] * jacobian[a, other_index] / 2
        workspace.linear[0, j] += half_square
        workspace.quadratic[pair, j] += half_square
        pair += 1
        for b in range(a + 1, len(jacobian)):
            workspace.quadratic[pair, j] += scale * (
                jacobian[a, j] * jacobian[b, other_index] + jacobian[b, j] * jacobian[a, other_index]
            )
            pair += 1
