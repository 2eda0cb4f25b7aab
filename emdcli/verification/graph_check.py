"""Compare a traced graph with its module, and derive the ranges of its outputs, without compiled code."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from emdcli.mechanisms.base import Mechanism
from emdcli.runtime.arrays import Floats
from emdcli.verification.builder import OpType, UntraceableError
from emdcli.verification.graph import ComputationGraph, build_mechanism_graph
from emdcli.verification.probes import generate_probe_bids, normalise_outcome

FLOAT64_TOLERANCE, FLOAT32_TOLERANCE = 1e-7, 1e-2
"""Relative differences from the module. Smaller float32 differences are left to the rounding margin."""
SILU_ARGMIN = -1.278464542761074
ACTIVATIONS: dict[int, Callable[[Floats], Floats]] = {
    OpType.RELU: lambda x: np.maximum(x, 0),
    OpType.SIGMOID: expit,
    OpType.SOFTPLUS: lambda x: np.logaddexp(x, 0),
    OpType.SILU: lambda x: x * expit(x),
}


def build_verified_graph(mechanism: Mechanism) -> ComputationGraph:
    """Trace `mechanism`, and compare the graph with the module on random and extreme bids.

    Raises `UntraceableError` if an operation is unsupported or the outputs differ.
    """
    graph, bids = build_mechanism_graph(mechanism), generate_probe_bids(mechanism)
    traced = evaluate_graph_batch(graph, bids.flatten(1).double().numpy())
    allocation, payments = torch.from_numpy(traced).split([bids[0].numel(), bids.shape[1]], 1)
    expected = normalise_outcome(mechanism, allocation, payments)
    float64_copy = copy.deepcopy(mechanism).double()
    cases: list[tuple[Mechanism, Tensor, float]] = [
        (float64_copy, bids.double(), FLOAT64_TOLERANCE),
        (mechanism, bids, FLOAT32_TOLERANCE),
    ]
    for module, inputs, tolerance in cases:
        with torch.no_grad():
            actual = normalise_outcome(mechanism, *module(inputs))
        errors = ((actual - expected).abs() / expected.abs().clamp(min=1)).amax(1)
        if not errors.max() <= tolerance:
            raise UntraceableError(
                f"does not compute what its trace shows: at the bids {bids[errors.argmax()].tolist()}, their "
                f"outputs have a relative difference of {errors.max():.2g} in {inputs.dtype}"
            )
    return graph


def evaluate_graph_batch(graph: ComputationGraph, inputs: Floats) -> Floats:
    """Return the outputs (rows, outputs) at `inputs` (rows, inputs)."""
    values = np.empty((len(graph.units), len(inputs)))
    for index, (op_type, start, stop, offset, bias) in enumerate(graph.units.tolist()):
        weights = graph.weights[offset : offset + graph.input_count + stop - start]
        operand = (
            bias + inputs @ weights[: graph.input_count] + weights[graph.input_count :] @ values[start:stop]
        )
        if op_type == OpType.PRODUCT:
            operand *= values[index - 1]
        values[index] = ACTIVATIONS[op_type](operand) if op_type in ACTIVATIONS else operand
    return values[-graph.output_count :].T


def bound_outputs(graph: ComputationGraph, low: Floats, high: Floats) -> Floats:
    """Return lower and upper bounds (2, outputs) for inputs in [`low`, `high`], by interval arithmetic."""
    input_bounds, bounds = np.stack([low, high]), np.empty((2, len(graph.units)))
    for index, (op_type, start, stop, offset, bias) in enumerate(graph.units.tolist()):
        weights = graph.weights[offset : offset + graph.input_count + stop - start]
        terms = weights * np.hstack([input_bounds, bounds[:, start:stop]])
        candidates = bias + np.array([terms.min(0).sum(), terms.max(0).sum()])
        if op_type == OpType.PRODUCT:
            candidates = np.outer(candidates, bounds[:, index - 1])
        elif op_type in ACTIVATIONS:
            # Each activation is monotone on either side of SILU_ARGMIN.
            candidates = ACTIVATIONS[op_type](np.append(candidates, np.clip(SILU_ARGMIN, *candidates)))
        bounds[:, index] = candidates.min(), candidates.max()
    return bounds[:, -graph.output_count :]
