"""A SIMD vector type for Numba kernels, with one value profile in each lane.

Numba's loop vectoriser keeps a running maximum in memory; an explicit vector keeps it in registers.
The intrinsics compile to portable LLVM vector instructions and are callable only from compiled code.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import models, overload, register_model

# Callers omit the typing context, which Numba's own annotations do not express.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic

VECTOR_BYTES = 64
FLOAT32_LANES, FLOAT64_LANES = VECTOR_BYTES // 4, VECTOR_BYTES // 8


class VectorType(types.Type):
    """`VECTOR_BYTES` of floating-point numbers of type `dtype`."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lane_count = 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        element = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element, vector_type.lane_count))


def _get_vector_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type = signature.args[0]
    data = context.make_array(array_type)(context, builder, arguments[0]).data
    vector_type = context.get_value_type(VectorType(array_type.dtype))
    return builder.bitcast(builder.gep(data, [arguments[1]]), vector_type.as_pointer())


@intrinsic
def load_vector(typing_context: Any, array: Any, offset: Any) -> Any:
    """The vector that starts at flat index `offset` of a C-contiguous `array`. No bounds check."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_vector_pointer(context, builder, signature, arguments), align=4)

    return VectorType(array.dtype)(array, types.intp), generate_code


@intrinsic
def store_vector(typing_context: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write `vector` at flat index `offset` of a C-contiguous `array`. No bounds check."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _get_vector_pointer(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, VectorType(array.dtype)), generate_code


@intrinsic
def broadcast_scalar(typing_context: Any, array: Any, scalar: Any) -> Any:
    """A vector of the dtype of `array` with `scalar` in every lane."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        undefined = context.get_value_type(signature.return_type)(ir.Undefined)
        vector = builder.insert_element(undefined, arguments[1], ir.IntType(32)(0))
        mask = ir.VectorType(ir.IntType(32), signature.return_type.lane_count)(None)
        return builder.shuffle_vector(vector, undefined, mask)

    return VectorType(array.dtype)(array, array.dtype), generate_code


@intrinsic
def select_if_greater(typing_context: Any, left: Any, right: Any, if_true: Any, if_false: Any) -> Any:
    """Per lane, `if_true if left > right else if_false`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return left(left, left, left, left), generate_code


def _register_operator(function: Callable[..., Any], emit: Callable[[Any, Any, Any], Any]) -> None:
    @intrinsic
    def apply_operator(typing_context: Any, left: Any, right: Any) -> Any:
        return left(left, left), lambda context, builder, signature, arguments: emit(builder, *arguments)

    @overload(function, jit_options={"forceinline": True})
    def resolve_operator(left, right):  # type: ignore[no-untyped-def]  # Must match the lambda's signature.
        return (lambda left, right: apply_operator(left, right)) if isinstance(left, VectorType) else None


_register_operator(operator.add, ir.IRBuilder.fadd)
_register_operator(operator.sub, ir.IRBuilder.fsub)
_register_operator(operator.mul, ir.IRBuilder.fmul)
_register_operator(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_register_operator(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
