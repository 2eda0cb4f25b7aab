"""Symbolic tracing of a mechanism, so that no architecture is implemented a second time for a certifier.

A symbol is a tensor of affine forms. Affine operations act on their coefficients. Every other operation has a
lowering rule in `RULES`, which expresses it in `FormBuilder` primitives; a new layer type needs one rule.
"""

import copy
import functools
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from emdcli.mechanisms.base import Mechanism
from emdcli.runtime.arrays import Floats
from emdcli.verification.builder import (
    MAX_VARIABLES,
    FormBuilder,
    OpType,
    UntraceableError,
    create_constant_forms,
)

MAX_TENSOR_SIZE = 2**14
"""Each element takes a form of 16 KiB."""


def trace_mechanism(
    builder: FormBuilder, mechanism: Mechanism, bids: Floats, bidder: int | slice
) -> tuple[Floats, Floats]:
    """The forms of `bidder`'s allocation and payment, given those of all bids (bidders, goods).

    Raises `UntraceableError` for an unsupported operation, even if the mechanism catches that error.
    """
    try:
        with torch.no_grad():
            allocation, payments = (
                copy.deepcopy(mechanism).double().compute_outcome(Symbol.from_forms(builder, bids[None]))
            )
        forms = _get_forms(allocation)[0, bidder], _get_forms(payments)[0, bidder]
        for part in forms:
            _require_finite(part)
    except UntraceableError:
        raise
    except Exception as error:
        raise builder.trace_error or UntraceableError(f"cannot be traced ({error})") from error
    if builder.trace_error:
        raise builder.trace_error
    return forms


@dataclass
class AliasGroup:
    """Shared by all symbols that may be views of the same memory."""

    write_count: int = 0


class Symbol(Tensor):
    """A tensor of forms. It has no storage, so no operation can read a placeholder instead of the bids."""

    builder: FormBuilder
    stored_forms: Floats
    alias_group: AliasGroup
    write_count: int
    """The value of `alias_group.write_count` at which `stored_forms` was current."""
    slice_of: tuple[Symbol, Any] | None
    """The base and index, if this is certainly a view `base[index]`."""

    @classmethod
    def from_forms(cls, builder: FormBuilder, forms: Floats, alias_group: AliasGroup | None = None) -> Symbol:
        _require_finite(forms)
        symbol = Tensor._make_wrapper_subclass(cls, forms.shape[:-1], dtype=torch.float64)
        symbol.builder, symbol.stored_forms, symbol.slice_of = builder, forms, None
        symbol.alias_group = alias_group or AliasGroup()
        symbol.write_count = symbol.alias_group.write_count
        return symbol

    @property
    def forms(self) -> Floats:
        # Whether `reshape` and similar operations copy depends on strides, which symbols do not model.
        if self.write_count != self.alias_group.write_count:
            raise UntraceableError("reads a tensor after an in-place operation on another view of it")
        return self.stored_forms

    def assign_forms(self, forms: Floats) -> None:
        """Overwrite this symbol, and the symbols that it is a slice of."""
        if self.slice_of is None:
            self.alias_group.write_count += 1
        else:
            base, index = self.slice_of
            base.assign_forms(_replace_items(base.forms, index, forms))
        self.stored_forms, self.write_count = forms, self.alias_group.write_count

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        symbols = _find_symbols([*args, *kwargs.values()])
        try:
            return _apply_function(function, args, kwargs, symbols)
        except UntraceableError as error:
            _reject_operation(symbols, str(error))

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        """Reached only by code that bypasses `__torch_function__`, such as `torch.tensor` and TorchScript."""
        symbols = _find_symbols([*args, *(kwargs or {}).values()])
        _reject_operation(symbols, f"copies or reads its bids outside the traced graph (`{function}`)")


class ExtremumIndices:
    """The `indices` of `max(dim)` and `min(dim)`, which are discontinuous in the bids."""

    def __init__(self, symbol: Symbol) -> None:
        self.symbol = symbol

    def reject_use(self, *args: Any) -> NoReturn:
        _reject_operation([self.symbol], "uses the indices of `max` or `min`, for which there is no bound")

    __getattr__ = __index__ = __eq__ = __ne__ = __bool__ = __getitem__ = reject_use


def _reject_operation(symbols: list[Symbol], reason: str) -> NoReturn:
    """Raise `UntraceableError` with the source line, and record it in case the mechanism catches it."""
    internal = (Path(torch.__file__).parent, Path(np.__file__).parent, Path(__file__).parent)
    frames = reversed(traceback.extract_stack())
    frame = next(frame for frame in frames if not any(map(Path(frame.filename).is_relative_to, internal)))
    error = UntraceableError(f"{reason}, at {Path(frame.filename).name}:{frame.lineno}: `{frame.line}`")
    for symbol in symbols:
        symbol.builder.trace_error = symbol.builder.trace_error or error
    raise error


def _require_finite(forms: Floats) -> None:
    if not np.isfinite(forms).all():
        raise UntraceableError("holds a number that is not finite, or reads a constant that bids overwrote")


def _apply_function(function: Any, args: Any, kwargs: dict[str, Any], symbols: list[Symbol]) -> Any:
    name = _get_function_name(function)
    if "out" in kwargs and kwargs["out"] is not None:
        raise UntraceableError(f"calls `{name}` with `out=`, for which there is no bound")
    if kwargs.get("inplace"):
        return _write_result(args[0], function(*args, **kwargs | {"inplace": False}))
    if name in AUGMENTED_ASSIGNMENTS or (
        name.endswith("_") and name[:-1] in AFFINE_OPERATIONS | MULTILINEAR_OPERATIONS | RULES.keys()
    ):
        return _write_result(
            args[0], getattr(Tensor, AUGMENTED_ASSIGNMENTS.get(name, name[:-1]))(*args, **kwargs)
        )
    if name == "setitem" and isinstance(args[0], Symbol) and not _find_symbols(args[1]):
        return args[0].assign_forms(_replace_items(args[0].forms, args[1], _get_forms(args[2])))
    reads_metadata = name in METADATA_OPERATIONS and len(symbols) == 1 and args and args[0] is symbols[0]
    if reads_metadata or (name in TEMPLATE_OPERATIONS and not isinstance(args[0], Symbol)):
        return _call_substituted(
            function, args, kwargs, lambda symbol: np.zeros(symbol.stored_forms.shape[:-1])
        )
    builder = symbols[0].builder
    if name == "linear" and len(symbols) == 1 and args and args[0] is symbols[0]:
        return Symbol.from_forms(builder, _apply_dense_layer(*args, **kwargs))
    is_affine_in_symbol = (
        name in MULTILINEAR_OPERATIONS
        and len(symbols) == 1
        and (name not in DIVISIONS or args[0] is symbols[0])
    )
    if (name in AFFINE_OPERATIONS or is_affine_in_symbol) and kwargs.get("rounding_mode") is None:
        return _apply_affine_function(function, args, kwargs, symbols)
    if name not in RULES:
        raise UntraceableError(f"applies `{name}` to its bids, for which there is no bound")
    try:
        forms = RULES[name](builder, *args, **kwargs)
    except TypeError as error:
        raise UntraceableError(f"calls `{name}` in a way for which there is no bound") from error
    result = Symbol.from_forms(builder, forms, symbols[0].alias_group if name in VIEW_OPERATIONS else None)
    if name in ("max", "min") and ("dim" in kwargs or (len(args) > 1 and isinstance(args[1], int))):
        return getattr(torch.return_types, name)((result, ExtremumIndices(result)))
    return result


def _write_result(target: Tensor, result: Symbol) -> Tensor:
    if isinstance(target, Symbol):
        target.assign_forms(result.forms)
        return target
    # A plain tensor cannot hold forms. `+=` rebinds its name to `result`; any other reference reads NaN.
    target.fill_(torch.nan)
    return result


def _replace_items(forms: Floats, index: Any, values: Floats) -> Floats:
    replaced = forms.reshape(-1, MAX_VARIABLES).copy()
    replaced[torch.arange(len(replaced)).reshape(forms.shape[:-1])[index].numpy()] = values
    return replaced.reshape(forms.shape)


def _require_size(element_count: int) -> None:
    if element_count > MAX_TENSOR_SIZE:
        raise UntraceableError(f"is too large: a tensor has over {MAX_TENSOR_SIZE:,} elements per profile")


def _apply_dense_layer(x: Symbol, weight: Tensor, bias: Tensor | None = None) -> Floats:
    _require_size(x.numel() // x.shape[-1] * (weight.numel() // weight.shape[-1]))
    used = np.flatnonzero(x.forms.reshape(-1, MAX_VARIABLES).any(0))
    coefficients = weight.detach().numpy() @ x.forms[..., used]
    forms = np.zeros((*coefficients.shape[:-1], MAX_VARIABLES))
    forms[..., used] = coefficients
    forms[..., 0] += 0 if bias is None else bias.detach().numpy()
    return forms


def _get_function_name(function: Any) -> str:
    """`__add__` is `add`, and a property is named after itself, not its getter."""
    name: str = (function.__self__ if function.__name__ == "__get__" else function).__name__
    return name[2:-2] if name.startswith("__") else name


def _find_symbols(arguments: Any) -> list[Symbol]:
    if isinstance(arguments, list | tuple):
        return [symbol for argument in arguments for symbol in _find_symbols(argument)]
    return [arguments] if isinstance(arguments, Symbol) else []


def _call_substituted(
    function: Any, args: Any, kwargs: dict[str, Any], get_array: Callable[[Symbol], Floats]
) -> Any:
    """Call `function` with `get_array(symbol)` substituted for each symbol."""

    def substitute_symbols(argument: Any) -> Any:
        if type(argument) in (list, tuple):
            return type(argument)(map(substitute_symbols, argument))
        return torch.from_numpy(get_array(argument).copy()) if isinstance(argument, Symbol) else argument

    return function(
        *substitute_symbols(args), **{key: substitute_symbols(value) for key, value in kwargs.items()}
    )


def _apply_affine_function(function: Any, args: Any, kwargs: dict[str, Any], symbols: list[Symbol]) -> Any:
    """Apply an affine `function` to forms, by calling it on one variable's coefficients at a time."""

    def evaluate_function(get_array: Callable[[Symbol], Floats]) -> list[Floats]:
        result = _call_substituted(function, args, kwargs, get_array)
        parts = result if has_multiple_outputs else [result]
        if any(part.dtype != torch.float64 for part in parts):
            raise UntraceableError("converts its bids to another type than float64")
        _require_size(sum(part.numel() for part in parts))
        return [part.numpy() for part in parts]

    probe = _call_substituted(function, args, kwargs, lambda symbol: symbol.forms[..., 0])
    has_multiple_outputs, name = not isinstance(probe, Tensor), _get_function_name(function)
    offsets = evaluate_function(lambda symbol: np.zeros(symbol.forms.shape[:-1]))
    outputs = [create_constant_forms(part) for part in evaluate_function(lambda symbol: symbol.forms[..., 0])]
    used = np.any([symbol.forms.reshape(-1, MAX_VARIABLES).any(0) for symbol in symbols], 0)
    for variable in 1 + np.flatnonzero(used[1:]):
        parts = evaluate_function(lambda symbol, variable=variable: symbol.forms[..., variable])  # type: ignore[misc]
        for forms, part, offset in zip(outputs, parts, offsets, strict=True):
            forms[..., variable] = part - offset
    is_view = probe._is_view() if name == "getitem" else name in VIEW_OPERATIONS
    alias_group = symbols[0].alias_group if is_view else None
    traced = tuple(Symbol.from_forms(symbols[0].builder, forms, alias_group) for forms in outputs)
    if is_view and name == "getitem":
        traced[0].slice_of = args
    return traced if has_multiple_outputs else traced[0]


def _get_forms(argument: Any) -> Floats:
    return argument.forms if isinstance(argument, Symbol) else create_constant_forms(argument)


def _broadcast_forms(left: Any, right: Any) -> tuple[Floats, ...]:
    return tuple(np.broadcast_arrays(_get_forms(left), _get_forms(right)))


def _move_axis_first(x: Symbol, dim: int) -> Floats:
    return np.moveaxis(x.forms, dim % (x.forms.ndim - 1), 0)


def _apply_along_axis(method: Callable[[Floats], Floats], x: Symbol, dim: int) -> Floats:
    return np.moveaxis(method(_move_axis_first(x, dim)), 0, dim % (x.forms.ndim - 1))


def _reduce_axes(
    method: Callable[[Floats, Floats], Floats], x: Symbol, dim: Any = (), keepdim: bool = False
) -> Floats:
    rank, forms = x.forms.ndim - 1, x.forms
    axes = tuple(int(axis) % rank for axis in np.atleast_1d(dim)) or tuple(range(rank))
    for axis in axes:
        forms = np.expand_dims(functools.reduce(method, np.moveaxis(forms, axis, 0)), axis)
    return forms if keepdim else forms.squeeze(axes)


def _apply_extremum(method: Callable[[Floats, Floats], Floats], x: Any, *args: Any, **kwargs: Any) -> Floats:
    """`max` and `min` are elementwise with a second tensor, and reductions otherwise."""
    other = args[0] if args else kwargs.get("other")
    return (
        method(*_broadcast_forms(x, other))
        if isinstance(other, Tensor)
        else _reduce_axes(method, x, *args, **kwargs)
    )


def _multiply_matrices(builder: FormBuilder, x: Symbol, y: Symbol) -> Floats:
    left = x.forms[None] if x.ndim == 1 else x.forms
    right = y.forms[:, None] if y.ndim == 1 else y.forms
    products = builder.multiply_forms(*np.broadcast_arrays(left[..., None, :], right[..., None, :, :, :]))
    shape = torch.matmul(torch.zeros(x.shape), torch.zeros(y.shape)).shape
    return products.sum(-3).reshape(*shape, MAX_VARIABLES)


def _apply_clamp(builder: FormBuilder, x: Symbol, min: Any = None, max: Any = None) -> Floats:
    clamped_below = (
        x if min is None else Symbol.from_forms(builder, builder.apply_maximum(*_broadcast_forms(x, min)))
    )
    return (
        clamped_below.forms if max is None else builder.apply_minimum(*_broadcast_forms(clamped_below, max))
    )


def _apply_softplus(builder: FormBuilder, x: Symbol, beta: float = 1, threshold: float = 20) -> Floats:
    if (beta, threshold) != (1, 20):
        raise TypeError("only the default softplus is supported")
    return builder.apply_operation(OpType.SOFTPLUS, x.forms)


def _apply_dropout(builder: FormBuilder, x: Symbol, p: float, training: bool, inplace: bool) -> Floats:
    if training:
        raise TypeError("dropout is random in training")
    return x.forms


def _apply_leaky_relu(
    builder: FormBuilder, x: Symbol, negative_slope: float = 0.01, inplace: bool = False
) -> Floats:
    return negative_slope * x.forms + (1 - negative_slope) * builder.apply_operation(OpType.RELU, x.forms)


def _create_activation_rule(op_type: OpType) -> Callable[..., Floats]:
    return lambda builder, x, inplace=False: builder.apply_operation(op_type, x.forms)


METADATA_OPERATIONS = {"shape", "size", "dim", "ndim", "numel", "len", "dtype", "device"}
METADATA_OPERATIONS |= {
    "zeros_like",
    "ones_like",
    "full_like",
    "new_zeros",
    "new_ones",
    "new_full",
    "new_tensor",
}
"""Operations that read only a tensor's metadata."""
TEMPLATE_OPERATIONS = {"to", "type_as", "view_as", "reshape_as", "expand_as"}
"""Operations that read only the metadata of their second argument."""
VIEW_OPERATIONS = {
    "view",
    "reshape",
    "flatten",
    "unflatten",
    "squeeze",
    "unsqueeze",
    "expand",
    "narrow",
    "select",
}
VIEW_OPERATIONS |= {
    "permute",
    "transpose",
    "movedim",
    "t",
    "T",
    "mT",
    "split",
    "chunk",
    "unbind",
    "einsum",
    "dropout",
}
VIEW_OPERATIONS |= {"contiguous", "detach", "data", "double"} | TEMPLATE_OPERATIONS
"""Operations whose result may share memory with their argument."""
AFFINE_OPERATIONS = {
    "add",
    "radd",
    "sub",
    "rsub",
    "neg",
    "sum",
    "mean",
    "cumsum",
    "cat",
    "stack",
    "getitem",
    "pad",
}
AFFINE_OPERATIONS |= {"roll", "flip", "repeat", "clone"} | VIEW_OPERATIONS - {"einsum", "dropout"}
AUGMENTED_ASSIGNMENTS = {"iadd": "add", "isub": "sub", "imul": "mul", "idiv": "div", "itruediv": "div"}
DIVISIONS = {"div", "truediv"}
MULTILINEAR_OPERATIONS = {"mul", "rmul", "linear", "matmul", "rmatmul", "mm", "bmm", "einsum"} | DIVISIONS
"""Operations that are affine in each argument alone, or for division in the first."""

RULES: dict[str, Callable[..., Floats]] = {
    "relu": _create_activation_rule(OpType.RELU),
    "silu": _create_activation_rule(OpType.SILU),
    "sigmoid": _create_activation_rule(OpType.SIGMOID),
    "tanh": lambda builder, x: (
        2 * builder.apply_operation(OpType.SIGMOID, 2 * x.forms) - create_constant_forms(1)
    ),
    "softplus": _apply_softplus,
    "dropout": _apply_dropout,
    "abs": lambda builder, x: builder.apply_maximum(x.forms, -x.forms),
    "leaky_relu": _apply_leaky_relu,
    "mul": lambda builder, x, y: builder.multiply_forms(*_broadcast_forms(x, y)),
    "minimum": lambda builder, x, y: builder.apply_minimum(*_broadcast_forms(x, y)),
    "maximum": lambda builder, x, y: builder.apply_maximum(*_broadcast_forms(x, y)),
    "min": lambda builder, *args, **kwargs: _apply_extremum(builder.apply_minimum, *args, **kwargs),
    "max": lambda builder, *args, **kwargs: _apply_extremum(builder.apply_maximum, *args, **kwargs),
    "matmul": _multiply_matrices,
    "mm": _multiply_matrices,
    "bmm": _multiply_matrices,
    "clamp": _apply_clamp,
    "amin": lambda builder, *args, **kwargs: _reduce_axes(builder.apply_minimum, *args, **kwargs),
    "amax": lambda builder, *args, **kwargs: _reduce_axes(builder.apply_maximum, *args, **kwargs),
    "softmax": lambda builder, x, dim, _stacklevel=3, dtype=None: _apply_along_axis(
        builder.apply_softmax, x, dim
    ),
    "sparsemax": lambda builder, x, dim: _apply_along_axis(builder.apply_sparsemax, x, dim),
}
