"""The primitive operations to which a verifiable mechanism is lowered.

A *form* is an affine expression: a constant and one coefficient per variable, along the last axis of an
array. Each non-affine operation (a ReLU, a smooth activation or a product) allocates a new variable.
"""

import functools
from abc import ABC, abstractmethod
from enum import IntEnum
from typing import Any

import numpy as np

from emdcli.runtime.arrays import Floats

MAX_VARIABLES = 2048


class OpType(IntEnum):
    """The function that a variable applies to its operand, which is a form in earlier variables."""

    IDENTITY = 0
    RELU = 1
    FACTOR = 2
    """The identity; the next variable, a `PRODUCT`, multiplies its own operand by this one."""
    PRODUCT = 3
    SIGMOID = 4
    SOFTPLUS = 5
    SILU = 6


class UntraceableError(Exception):
    """The message completes "the mechanism …"."""


def create_constant_forms(values: Any) -> Floats:
    """Return the forms (..., `MAX_VARIABLES`) of the constants `values` (...)."""
    values = np.asarray(values, dtype=np.float64)
    forms = np.zeros((*values.shape, MAX_VARIABLES))
    forms[..., 0] = values
    return forms


class FormBuilder(ABC):
    """Allocates variables, indexed from 1. A subclass records their definitions."""

    def __init__(self) -> None:
        self.variable_count = 1
        self.trace_error: UntraceableError | None = None
        """The first unsupported operation of a trace."""

    def allocate_variables(self, shape: tuple[int, ...]) -> Floats:
        """Return the forms of new variables; raise `UntraceableError` beyond `MAX_VARIABLES`."""
        size = int(np.prod(shape))
        if self.variable_count + size > MAX_VARIABLES:
            raise UntraceableError(f"is too large: its graph has more than {MAX_VARIABLES:,} units")
        self.variable_count += size
        return np.eye(size, MAX_VARIABLES, self.variable_count - size).reshape(*shape, MAX_VARIABLES)

    @abstractmethod
    def apply_operation(self, op_type: OpType, operands: Floats) -> Floats:
        """Return the forms of `op_type` applied elementwise to `operands`."""

    @abstractmethod
    def multiply_forms(self, left: Floats, right: Floats) -> Floats:
        """Return the elementwise product of `left` and `right`, which have the same shape."""

    def apply_maximum(self, left: Floats, right: Floats) -> Floats:
        return right + self.apply_operation(OpType.RELU, left - right)

    def apply_minimum(self, left: Floats, right: Floats) -> Floats:
        return right - self.apply_operation(OpType.RELU, right - left)

    def apply_softmax(self, scores: Floats) -> Floats:
        """Along the first axis: zᵢ = sigmoid(sᵢ − log Σⱼ≠ᵢ exp sⱼ), so that no term grows exponentially."""
        if len(scores) == 1:
            return create_constant_forms(np.ones(scores.shape[:-1]))
        log_sum_others = functools.reduce(
            lambda a, b: b + self.apply_operation(OpType.SOFTPLUS, a - b), _roll_scores(scores)
        )
        return self.apply_operation(OpType.SIGMOID, scores - log_sum_others)

    def apply_sparsemax(self, scores: Floats) -> Floats:
        """Along the first axis: zᵢ = max(0, minₖ (1 + sum of the k smallest sᵢ − sⱼ)/(k + 1))."""
        differences = [scores - other for other in _roll_scores(scores)]
        for last in range(len(differences) - 1, 0, -1):
            for j in range(last):
                excess = self.apply_operation(OpType.RELU, differences[j] - differences[j + 1])
                differences[j], differences[j + 1] = differences[j] - excess, differences[j + 1] + excess
        total = probability = create_constant_forms(np.ones(scores.shape[:-1]))
        for size, difference in enumerate(differences, 2):
            total = total + difference
            probability = self.apply_minimum(total / size, probability)
        return self.apply_operation(OpType.RELU, probability)


def _roll_scores(scores: Floats) -> list[Floats]:
    """Return every non-trivial cyclic shift of `scores`, which pairs each entry with all others."""
    return [np.roll(scores, -shift, 0) for shift in range(1, len(scores))]
