"""The forward pass of a backbone, and the gradient of its inputs, for `LANE_COUNT` profiles at once.

A backbone applies one perceptron to each of its cells: the profile, each bidder, or each bid. Row
`cell` × `stride` + `unit` of an activation buffer holds that unit for all lanes, where `stride` is the padded
width of `Perceptron.biases`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emdcli.mechanisms.neural.kernels.simd import (
    broadcast_number,
    compute_sigmoid,
    load_vector,
    store_vector,
)
from emdcli.runtime.arrays import Ints
from emdcli.runtime.jit import jit_inline

ROW_BLOCK_SIZE = 4
"""Matrix rows per pass over the inputs. Their accumulators fill half of the AVX2 registers."""

type Float32s = NDArray[np.float32]


class Perceptron(NamedTuple):
    """Weights, padded with zeros to a `stride` that is a multiple of `ROW_BLOCK_SIZE`."""

    matrices: Float32s
    """(2, layers, 3, stride, stride): the matrices, then their transposes. A layer's three matrices apply to
    the cell, to the mean of its group, and to the mean of all cells."""
    biases: Float32s
    """(layers + 1, stride). The last row is zero."""
    widths: Ints
    """(layers + 1,): the input count, then each layer's output count."""
    group_count: int
    group_size: int
    has_pooling: bool
    """Whether the layers between the first and the last use the means."""


class Workspace(NamedTuple):
    activations: Float32s
    """(2, cells × stride, lanes). Layer `index` reads buffer `index` % 2, and writes the other one."""
    slopes: Float32s
    """(layers − 1, cells × stride, lanes): the derivative of each SiLU."""
    means: Float32s
    """(4 × stride, lanes): a group's mean, the mean of all cells, and the offset that each contributes."""


@jit_inline
def _multiply_matrix(
    matrix: Float32s,
    shape: tuple[int, int],
    inputs: Float32s,
    offsets: Float32s,
    outputs: Float32s,
    cell_count: int,
) -> None:
    """Write `offsets` + `matrix` × `inputs` to `outputs`, for each of the first `cell_count` cells."""
    for cell in range(cell_count):
        start = cell * len(matrix)
        for row in range(0, shape[0], ROW_BLOCK_SIZE):
            first, second = load_vector(offsets, row), load_vector(offsets, row + 1)
            third, fourth = load_vector(offsets, row + 2), load_vector(offsets, row + 3)
            block = matrix[row:]
            for column in range(shape[1]):
                vector = load_vector(inputs, start + column)
                first, second = first + block[0, column] * vector, second + block[1, column] * vector
                third, fourth = third + block[2, column] * vector, fourth + block[3, column] * vector
            store_vector(outputs, start + row, first)
            store_vector(outputs, start + row + 1, second)
            store_vector(outputs, start + row + 2, third)
            store_vector(outputs, start + row + 3, fourth)


@jit_inline
def _average_cells(inputs: Float32s, cell_count: int, stride: int, width: int, means: Float32s) -> None:
    for unit in range(width):
        total = broadcast_number(0)
        for cell in range(cell_count):
            total = total + load_vector(inputs, cell * stride + unit)
        store_vector(means, unit, total * (1 / cell_count))


@jit_inline
def run_perceptron(network: Perceptron, workspace: Workspace, is_backward: bool, keeps_slopes: bool) -> None:
    """Map the inputs in buffer 0 of `workspace.activations` to the outputs in buffer layers % 2.

    With `is_backward`, map the gradient of the outputs to that of the inputs, in the same buffers, after a
    forward pass with `keeps_slopes`. Means are self-adjoint, so only the matrices are transposed.
    """
    layer_count, stride = len(network.widths) - 1, network.biases.shape[1]
    means, cell_count = workspace.means, network.group_count * network.group_size
    global_mean, global_offsets, group_offsets = means[stride:], means[2 * stride :], means[3 * stride :]
    for step in range(layer_count):
        layer = layer_count - 1 - step if is_backward else step
        source, target = (layer + 1, layer) if is_backward else (layer, layer + 1)
        shape, matrices = (
            (network.widths[target], network.widths[source]),
            network.matrices[int(is_backward), layer],
        )
        inputs, outputs = workspace.activations[source % 2], workspace.activations[target % 2]
        is_pooled = network.has_pooling and 0 < layer < layer_count - 1
        offsets = group_offsets if is_pooled else global_offsets
        for unit in range(stride):
            bias = network.biases[layer_count if is_backward else layer, unit]
            store_vector(global_offsets, unit, broadcast_number(bias))
        if is_pooled:
            _average_cells(inputs, cell_count, stride, shape[1], global_mean)
            _multiply_matrix(matrices[2], shape, global_mean, global_offsets, global_offsets, 1)
        for group in range(network.group_count):
            start = group * network.group_size * stride
            if is_pooled:
                _average_cells(inputs[start:], network.group_size, stride, shape[1], means)
                _multiply_matrix(matrices[1], shape, means, global_offsets, group_offsets, 1)
            _multiply_matrix(matrices[0], shape, inputs[start:], offsets, outputs[start:], network.group_size)
            if not 0 < target < layer_count:
                continue
            slopes = workspace.slopes[target - 1]
            for cell_start in range(start, start + network.group_size * stride, stride):
                for row in range(cell_start, cell_start + shape[0]):
                    vector = load_vector(outputs, row)
                    factor = load_vector(slopes, row) if is_backward else compute_sigmoid(vector)
                    store_vector(outputs, row, vector * factor)
                    if keeps_slopes:
                        store_vector(slopes, row, factor + vector * factor * (1 - factor))
