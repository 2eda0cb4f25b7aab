"""RegretNet as Dütting et al. (2019) built it: two tanh networks on the flattened bids."""

import torch
from torch import Tensor, nn

from emdcli.mechanisms.auction_setting import AuctionShape
from emdcli.mechanisms.base import Mechanism, OutcomeRanges
from emdcli.mechanisms.neural.allocations import build_softmax_allocation
from emdcli.mechanisms.neural.backbones import build_mlp


class PaperRegretNet(Mechanism):
    """Each bidder pays a learned fraction of their bid's value for the allocation."""

    architecture = "regretnet_paper"

    def __init__(self, shape: AuctionShape, *, hidden: list[int]) -> None:
        super().__init__(shape, hidden=hidden)
        self.allocation_layer = build_softmax_allocation(shape)
        self.unit = float(shape.high.max())
        input_count = shape.bidder_count * shape.good_count
        self.scores = build_mlp(
            [input_count, *hidden, input_count * self.allocation_layer.channel_count], nn.Tanh
        )
        self.fractions = build_mlp([input_count, *hidden, shape.bidder_count], nn.Tanh)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    def get_outcome_ranges(self) -> OutcomeRanges:
        return OutcomeRanges.from_individual_rationality(self.shape)

    def compute_outcome(self, bids: Tensor) -> tuple[Tensor, Tensor]:
        inputs = bids.flatten(1) / self.unit
        scores = self.scores(inputs).unflatten(1, (self.shape.bidder_count, -1, self.shape.good_count))
        allocation = self.allocation_layer(scores)
        return allocation, torch.sigmoid(self.fractions(inputs)) * (allocation * bids).sum(2)
