"""Activation functions, and their linear and quadratic relaxations with proved error bounds.

A new smooth activation needs an `OpType` and a case in `evaluate_activation`, `bound_third_derivative` and
`relax_linearly`.
"""

import math

from emdcli.runtime.jit import jit_inline
from emdcli.verification.builder import OpType

type QuadraticRelaxation = tuple[float, float, float, float]
"""(p₀, p₁, p₂, ε): |f(center + x) − p₀ − p₁x − p₂x²| ≤ ε for |x| ≤ radius."""

SILU_MIN_MAGNITUDE = 0.2785
TAIL_THRESHOLD = 2.0
"""For |x| above this threshold, the third derivatives decay like e^−|x|."""


@jit_inline
def evaluate_activation(op_type: int, x: float) -> float:
    """Return f(`x`) for the activation `op_type`, or `x` for any other operation."""
    if op_type == OpType.RELU:
        return max(x, 0.0)
    if op_type == OpType.SIGMOID:
        return 1 / (1 + math.exp(-x))
    if op_type == OpType.SOFTPLUS:
        return max(x, 0.0) + math.log1p(math.exp(-abs(x)))
    if op_type == OpType.SILU:
        return x / (1 + math.exp(-x))
    return x


@jit_inline
def bound_third_derivative(op_type: int, distance: float) -> float:
    """Return an upper bound on |f‴(x)| for |x| ≥ `distance`."""
    tail = math.exp(-distance) if distance > TAIL_THRESHOLD else 1.0
    if op_type == OpType.SIGMOID:
        return min(0.125, tail)
    if op_type == OpType.SOFTPLUS:
        return min(0.0963, tail)
    return min(0.3082, (distance + 1) * tail)


@jit_inline
def relax_relu(center: float, low: float, high: float) -> QuadraticRelaxation:
    """Relax a ReLU on [`low`, `high`]: if unstable, by the line midway between the chord and the origin."""
    if low >= 0:
        return center, 1.0, 0.0, 0.0
    if high <= 0:
        return 0.0, 0.0, 0.0, 0.0
    slope = high / (high - low)
    error = -slope * low / 2
    return slope * center + error, slope, 0.0, error


@jit_inline
def relax_linearly(op_type: int, center: float, low: float, high: float) -> QuadraticRelaxation:
    """Relax a smooth activation on a wide interval. Softplus and SiLU are relaxed as a shifted ReLU."""
    if op_type == OpType.SIGMOID:
        minimum, maximum = evaluate_activation(op_type, low), evaluate_activation(op_type, high)
        return (minimum + maximum) / 2, 0.0, 0.0, (maximum - minimum) / 2
    distance = max(low, -high, 0.0)
    relu_offset = (
        -SILU_MIN_MAGNITUDE
        if op_type == OpType.SILU and distance <= TAIL_THRESHOLD
        else evaluate_activation(op_type, -distance)
    )
    constant, slope, _, error = relax_relu(center, low, high)
    return constant + relu_offset / 2, slope, 0.0, error + abs(relu_offset) / 2


@jit_inline
def bound_activation(op_type: int, low: float, high: float) -> tuple[float, float]:
    """Return lower and upper bounds on the activation's values on [`low`, `high`]."""
    if op_type == OpType.SILU and low < 0:
        return -SILU_MIN_MAGNITUDE, max(high, 0.0)
    return evaluate_activation(op_type, low), evaluate_activation(op_type, high)


@jit_inline
def relax_quadratically(op_type: int, center: float, radius: float) -> QuadraticRelaxation:
    """Interpolate at three Chebyshev nodes; the error is at most max |f‴| · `radius`³/24."""
    constant = evaluate_activation(op_type, center)
    if radius < 1e-100:
        return constant, 0.0, 0.0, 2 * radius  # Every activation has a Lipschitz constant below 2.
    node = radius * math.sqrt(0.75)
    left, right = evaluate_activation(op_type, center - node), evaluate_activation(op_type, center + node)
    error = (
        bound_third_derivative(op_type, abs(center) - radius if abs(center) > radius else 0.0)
        * radius**3
        / 24
    )
    return constant, (right - left) / (2 * node), (right + left - 2 * constant) / (2 * node * node), error
