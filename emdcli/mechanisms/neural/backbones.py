"""Backbones of the auction networks, one for each symmetry group.

Each maps centred bids (batch, bidders, goods) to (batch, bidders, channels, goods). Attributes with
parameters name the arrays of mechanism files.
"""

import itertools

import torch
from torch import Tensor, nn


def build_mlp(sizes: list[int], activation: type[nn.Module] = nn.SiLU) -> nn.Sequential:
    """Return a multilayer perceptron with the layer widths `sizes`, and no final activation."""
    layers: list[nn.Module] = []
    for input_count, output_count in itertools.pairwise(sizes):
        layers += [nn.Linear(input_count, output_count), activation()]
    return nn.Sequential(*layers[:-1])


class OpponentFeatures(nn.Module):
    """Returns the bids with the opponent's bids, or with the maximum and mean of several opponents' bids."""

    opponent_indices: Tensor

    def __init__(self, bidder_count: int) -> None:
        super().__init__()
        self.feature_count = min(bidder_count, 3)
        opponent_indices = (
            torch.arange(bidder_count)[:, None] + torch.arange(1, bidder_count)
        ) % bidder_count
        self.register_buffer("opponent_indices", opponent_indices, persistent=False)

    def forward(self, bids: Tensor) -> list[Tensor]:
        if self.feature_count == 1:
            return [bids]
        if self.feature_count == 2:
            return [bids, torch.cat([bids[:, 1:], bids[:, :1]], 1)]
        opponent_bids = bids[:, self.opponent_indices]
        return [bids, opponent_bids.amax(2), opponent_bids.mean(2)]


class DenseBackbone(nn.Module):
    """One perceptron on all bids. It assumes no symmetry."""

    def __init__(self, bidder_count: int, good_count: int, channel_count: int, hidden: list[int]) -> None:
        super().__init__()
        self.layers = build_mlp(
            [bidder_count * good_count, *hidden, bidder_count * channel_count * good_count]
        )

    def forward(self, bids: Tensor) -> Tensor:
        _, bidder_count, good_count = bids.shape
        return self.layers(bids.reshape(-1, bidder_count * good_count)).reshape(
            len(bids), bidder_count, -1, good_count
        )


class BidderSharedBackbone(nn.Module):
    """One perceptron, applied to each bidder's bid and opponent features."""

    def __init__(self, bidder_count: int, good_count: int, channel_count: int, hidden: list[int]) -> None:
        super().__init__()
        self.opponent_features = OpponentFeatures(bidder_count)
        self.layers = build_mlp(
            [self.opponent_features.feature_count * good_count, *hidden, channel_count * good_count]
        )

    def forward(self, bids: Tensor) -> Tensor:
        _, bidder_count, good_count = bids.shape
        return self.layers(torch.cat(self.opponent_features(bids), 2)).reshape(
            len(bids), bidder_count, -1, good_count
        )


class ExchangeableBackbone(nn.Module):
    """One perceptron per bid, whose layers also take means over the bidder's items and over all bids.

    It is equivariant to permutations of bidders and of items (Hartford et al. 2018; Rahme et al. 2021).
    """

    def __init__(self, bidder_count: int, good_count: int, channel_count: int, hidden: list[int]) -> None:
        super().__init__()
        self.opponent_features = OpponentFeatures(bidder_count)
        pairs = list(itertools.pairwise(hidden))
        self.first = nn.Linear(self.opponent_features.feature_count, hidden[0])
        self.own = nn.ModuleList(nn.Linear(a, b, bias=False) for a, b in pairs)
        self.pooled = nn.ModuleList(nn.Linear(2 * a, b) for a, b in pairs)
        self.last = nn.Linear(hidden[-1], channel_count)

    def forward(self, bids: Tensor) -> Tensor:
        # With the batch next to the features, the means below add long contiguous rows.
        activations = torch.stack([feature.permute(2, 1, 0) for feature in self.opponent_features(bids)], 3)
        activations = nn.functional.silu(self.first(activations))
        for local_layer, pooled_layer in zip(self.own, self.pooled, strict=True):
            bidder_means = activations.sum(0) / len(activations)
            global_mean = bidder_means.mean(0, keepdim=True).expand_as(bidder_means)
            activations = nn.functional.silu(
                local_layer(activations) + pooled_layer(torch.cat([bidder_means, global_mean], 2))
            )
        return self.last(activations).permute(2, 1, 3, 0)


BACKBONES: dict[str, type[DenseBackbone | BidderSharedBackbone | ExchangeableBackbone]] = {
    "none": DenseBackbone,
    "bidders": BidderSharedBackbone,
    "bidders_and_items": ExchangeableBackbone,
}
