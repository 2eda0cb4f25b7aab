"""A Numba type for `LANE_COUNT` float32 values, which LLVM keeps in SIMD registers on any CPU.

Numba's auto-vectorizer neither keeps a matrix product's accumulators in registers nor vectorizes `exp`.
A `Vector` supports + − × ÷ with vectors and numbers, and the functions below, in compiled code only.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from emdcli.runtime.jit import jit_inline

LANE_COUNT = 16
MAX_EXPONENT = 40.0
"""`compute_exp` clamps its argument to ± this, so that products of its results are rarely denormal."""

type Vector = Any

_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
_INT_VECTOR = ir.VectorType(ir.IntType(32), LANE_COUNT)
_ARITHMETIC = {operator.add: "fadd", operator.sub: "fsub", operator.mul: "fmul", operator.truediv: "fdiv"}


class _VectorType(types.Type):
    pass


_VECTOR_TYPE = _VectorType("float32_vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _VectorType) -> None:
        super().__init__(manager, numba_type, _FLOAT_VECTOR)


def _define_intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate an intrinsic, whose callers omit its first parameter."""
    return intrinsic(function)


def _convert_arguments(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Return `arguments` as LLVM vectors. A number is broadcast to every lane."""
    vectors = []
    for argument, numba_type in zip(arguments, signature.args, strict=True):
        if numba_type == _VECTOR_TYPE:
            vectors.append(argument)
            continue
        scalar = context.cast(builder, argument, numba_type, types.float32)
        first_lane = builder.insert_element(_FLOAT_VECTOR(None), scalar, ir.IntType(32)(0))
        vectors.append(builder.shuffle_vector(first_lane, first_lane, _INT_VECTOR(None)))
    return vectors


def _register_operator(function: Callable[..., Any], instruction: str) -> None:
    def infer_type(left: Any, right: Any) -> Any:
        return _VECTOR_TYPE if _VECTOR_TYPE in (left, right) else None

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        # "contract" allows fused multiply-add, and no other change of the result.
        return getattr(builder, instruction)(*_convert_arguments(context, builder, *call), flags=["contract"])

    type_callable(function)(lambda context: infer_type)
    for operands in ((_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)):
        lower_builtin(function, *operands)(generate)


for _function, _instruction in _ARITHMETIC.items():
    _register_operator(_function, _instruction)


def _get_row_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(builder.bitcast(array.data, _FLOAT_VECTOR.as_pointer()), [arguments[1]])


@_define_intrinsic
def load_vector(typing_context: Any, array: Any, row: Any) -> Any:
    """Return a row of the C-contiguous float32 `array` (rows, `LANE_COUNT`), without a bounds check."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(_get_row_pointer(context, builder, *call), align=4)

    return _VECTOR_TYPE(array, types.intp), generate


@_define_intrinsic
def store_vector(typing_context: Any, array: Any, row: Any, vector: Any) -> Any:
    """Write `vector` to the row that `load_vector` reads."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _get_row_pointer(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, _VECTOR_TYPE), generate


@_define_intrinsic
def broadcast_number(typing_context: Any, number: Any) -> Any:
    """Return a vector with `number` in every lane."""
    return _VECTOR_TYPE(number), lambda *call: _convert_arguments(*call)[0]


@_define_intrinsic
def select_greater(typing_context: Any, left: Any, right: Any, if_greater: Any, otherwise: Any) -> Any:
    """Return `if_greater` in the lanes where `left` > `right`, and `otherwise` in the rest."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        vectors = _convert_arguments(context, builder, *call)
        return builder.select(builder.fcmp_ordered(">", *vectors[:2]), *vectors[2:])

    return _VECTOR_TYPE(left, right, if_greater, otherwise), generate


@_define_intrinsic
def _split_power_of_two(typing_context: Any, exponent: Any) -> Any:
    """Return 2ᵏ and `exponent` − k, where k is the nearest integer, which must lie from −126 to 127."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Adding 1.5 × 2²³ rounds to an integer in the low mantissa bits; 127 is the exponent's bias.
        offset = _FLOAT_VECTOR([1.5 * 2**23 + 127] * LANE_COUNT)
        rounded = builder.fadd(arguments[0], offset)
        bits = builder.shl(builder.bitcast(rounded, _INT_VECTOR), _INT_VECTOR([23] * LANE_COUNT))
        remainder = builder.fsub(arguments[0], builder.fsub(rounded, offset))
        parts = [builder.bitcast(bits, _FLOAT_VECTOR), remainder]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_VECTOR_TYPE, 2)(_VECTOR_TYPE), generate


@jit_inline
def compute_maximum(left: Vector, right: Vector) -> Vector:
    return select_greater(left, right, left, right)


@jit_inline
def compute_exp(x: Vector) -> Vector:
    """Return eˣ, clamped as `MAX_EXPONENT` states, with a relative error of about 10⁻⁷ · (2 + |x|)."""
    x = compute_maximum(-MAX_EXPONENT, select_greater(x, MAX_EXPONENT, MAX_EXPONENT, x))
    power, r = _split_power_of_two(x * (1 / math.log(2)))
    # A least-squares fit of 2ʳ at the Chebyshev nodes of [−1/2, 1/2].
    tail = 0.0555089295 + r * (0.00967169794 + r * 0.00132186725)
    return power * (1 + r * (0.693146856 + r * (0.24022238 + r * tail)))


@jit_inline
def compute_sigmoid(x: Vector) -> Vector:
    return 1 / (1 + compute_exp(0 - x))


@jit_inline
def compute_softplus(x: Vector) -> Vector:
    """Return max(x, 0) + ln(1 + e), where e = exp(−|x|), by the series of 2 artanh(e / (2 + e))."""
    exponential = compute_exp(select_greater(x, 0, 0 - x, x))
    ratio = exponential / (2 + exponential)
    series = broadcast_number(0)
    for degree in range(13, 0, -2):
        series = series * (ratio * ratio) + 2 / degree
    return select_greater(x, 0, x, 0) + ratio * series
