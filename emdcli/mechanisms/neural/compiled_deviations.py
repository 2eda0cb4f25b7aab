"""The `DeviationEvaluator` of an additive RegretNet on a CPU. Importing this imports Numba."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from emdcli.mechanisms.deviations import DeviationEvaluator
from emdcli.mechanisms.neural.backbones import BidderSharedBackbone, DenseBackbone, ExchangeableBackbone
from emdcli.mechanisms.neural.kernels.deviations import Head, Tile, evaluate_deviations
from emdcli.mechanisms.neural.kernels.perceptron import ROW_BLOCK_SIZE, Float32s, Perceptron, Workspace
from emdcli.mechanisms.neural.kernels.simd import LANE_COUNT
from emdcli.runtime.arrays import Ints

type Backbone = DenseBackbone | BidderSharedBackbone | ExchangeableBackbone


class CompiledDeviationEvaluator(DeviationEvaluator):
    """Runs `evaluate_deviations` on a copy of the weights of `backbone`. It is not thread-safe.

    Args:
        buffers: the network's `low`, `centre` and `scale`.
        constants: the float fields of `Head`.
    """

    def __init__(self, backbone: Backbone, buffers: list[Tensor], **constants: float) -> None:
        bidder_count, item_count = buffers[0].shape
        self.network = _pack_weights(backbone, bidder_count, item_count)
        layer_count, stride = len(self.network.widths) - 1, self.network.biases.shape[1]
        feature_rows, output_rows = (
            _compute_buffer_rows(self.network, width, bidder_count, item_count)
            for width in self.network.widths[[0, -1]]
        )
        low, centre, scale = (buffer.numpy() for buffer in buffers)
        self.head = Head(low, centre, scale, feature_rows, output_rows, **constants)
        row_count = self.network.group_count * self.network.group_size * stride
        self.workspace = Workspace(
            _allocate_vectors(2, row_count),
            _allocate_vectors(layer_count - 1, row_count),
            _allocate_vectors(4 * stride),
        )
        # Unused lanes of the first tile are computed too, and must not hold denormal numbers.
        self.tile = Tile(*_allocate_vectors(len(Tile._fields), low.size + 1, is_zero=True))

    def compute_outcomes(self, profiles: Tensor, bidders: Tensor, bids: Tensor) -> Tensor:
        return self._run_kernel(profiles, bidders, bids, bids[:0])[0]

    def compute_gradient(
        self, profiles: Tensor, bidders: Tensor, bids: Tensor, values: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self._run_kernel(profiles, bidders, bids, values.expand_as(bids))

    def _run_kernel(
        self, profiles: Tensor, bidders: Tensor, bids: Tensor, values: Tensor
    ) -> tuple[Tensor, Tensor]:
        item_count = bids.shape[2]
        outcomes = np.empty((*bids.shape[:2], item_count + 1), np.float32)
        gradient = np.empty(values.shape, np.float32)
        evaluate_deviations(
            self.network,
            self.head,
            self.workspace,
            self.tile,
            _convert_to_rows(profiles, self.head.low.size),
            np.ascontiguousarray(bidders.numpy()),
            _convert_to_rows(bids, item_count),
            _convert_to_rows(values, item_count),
            outcomes.reshape(-1, item_count + 1),
            gradient.reshape(-1, item_count),
        )
        return torch.from_numpy(outcomes), torch.from_numpy(gradient)


def _convert_to_rows(tensor: Tensor, width: int) -> Float32s:
    return np.ascontiguousarray(tensor.numpy(force=True), np.float32).reshape(-1, width)


def _allocate_vectors(*shape: int, is_zero: bool = False) -> Float32s:
    """Return (*shape, lanes). Torch aligns it to a cache line, which NumPy does not."""
    return (torch.zeros if is_zero else torch.empty)(*shape, LANE_COUNT, dtype=torch.float32).numpy()


def _pack_weights(backbone: Backbone, bidder_count: int, item_count: int) -> Perceptron:
    layers: list[tuple[list[Tensor], Tensor]]
    if isinstance(backbone, ExchangeableBackbone):
        group_count, group_size = bidder_count, item_count
        layers = [([backbone.first.weight], backbone.first.bias)]
        for own, pooled in zip(backbone.own, backbone.pooled, strict=True):
            assert isinstance(own, nn.Linear) and isinstance(pooled, nn.Linear)
            layers.append(([own.weight, *pooled.weight.chunk(2, 1)], pooled.bias))
        layers.append(([backbone.last.weight], backbone.last.bias))
    else:
        group_count, group_size = 1, 1 if isinstance(backbone, DenseBackbone) else bidder_count
        layers = [([layer.weight], layer.bias) for layer in backbone.layers if isinstance(layer, nn.Linear)]
    widths = np.array([layers[0][0][0].shape[1], *(len(bias) for _, bias in layers)])
    stride = ROW_BLOCK_SIZE * math.ceil(widths.max() / ROW_BLOCK_SIZE)
    matrices = np.zeros((2, len(layers), 3, stride, stride), np.float32)
    biases = np.zeros((len(layers) + 1, stride), np.float32)
    for layer, (weights, bias) in enumerate(layers):
        biases[layer, : len(bias)] = bias.numpy(force=True)
        for index, weight in enumerate(weights):
            matrices[0, layer, index, : len(bias), : widths[layer]] = weight.numpy(force=True)
    matrices[1] = matrices[0].swapaxes(2, 3)
    return Perceptron(
        matrices, biases, widths, group_count, group_size, isinstance(backbone, ExchangeableBackbone)
    )


def _compute_buffer_rows(network: Perceptron, width: int, bidder_count: int, item_count: int) -> Ints:
    """Return (channels, bidders, items): the buffer row of each of the `width` inputs or outputs per cell."""
    cells = np.arange(network.group_count * network.group_size)
    rows = cells[:, None] * network.biases.shape[1] + np.arange(width)
    if network.has_pooling:
        return rows.T.reshape(-1, bidder_count, item_count).copy()
    return rows.reshape(bidder_count, -1, item_count).swapaxes(0, 1).copy()
