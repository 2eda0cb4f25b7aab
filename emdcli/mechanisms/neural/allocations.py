"""Maps from a network's scores (batch, bidders, channels, goods) to an allocation that is always feasible."""

import torch
from torch import Tensor, nn

from emdcli.mechanisms.auction_setting import AuctionShape
from emdcli.mechanisms.feasibility import enumerate_assignments


class AllocationLayer(nn.Module):
    """Maps scores (batch, bidders, channels, goods) to a feasible allocation (batch, bidders, goods)."""

    channel_count = 1
    """The number of scores per bid."""


def compute_softmax_with_dummy(scores: Tensor, dim: int) -> Tensor:
    """Return the softmax of `scores` along `dim`, normalized with an additional entry of score 0."""
    # Torch's softmax is several times faster along the first axis than along a short later one.
    transposed = scores.transpose(0, dim)
    return torch.cat([transposed, torch.zeros_like(transposed[:1])]).softmax(0)[:-1].transpose(0, dim)


def round_to_feasible(allocation: Tensor, shape: AuctionShape) -> Tensor:
    """Round `allocation` (batch, bidders, items) onto the feasible set (Altschuler et al. 2017).

    No item may be oversold in the input. Rows above `shape.k` are scaled down; under exact demand, a row's
    deficit is filled in proportion to the items' unsold probabilities.
    """
    probabilities = allocation.double()
    probabilities = probabilities * shape.k / probabilities.sum(2, keepdim=True).clamp(min=shape.k)
    if shape.demand_type.is_exact:
        deficit = (shape.k - probabilities.sum(2, keepdim=True)).clamp(min=0)
        unsold = (1 - probabilities.sum(1, keepdim=True)).clamp(min=0) + 1e-9
        probabilities = probabilities + deficit * unsold / unsold.sum(2, keepdim=True)
    return probabilities.to(allocation.dtype)


class ItemSoftmax(AllocationLayer):
    """A softmax per item over the bidders and the seller."""

    def forward(self, scores: Tensor) -> Tensor:
        return compute_softmax_with_dummy(scores[:, :, 0], 1)


class CapacitySoftmax(AllocationLayer):
    """The minimum of a softmax per item over bidders, and k times a softmax per bidder over items."""

    def __init__(self, shape: AuctionShape) -> None:
        super().__init__()
        self.shape = shape
        self.channel_count = 1 if shape.bidder_count == shape.k == 1 else 2

    def forward(self, scores: Tensor) -> Tensor:
        allocation = self.shape.k * compute_softmax_with_dummy(scores[:, :, 0], 2)
        if self.channel_count == 2:
            allocation = torch.minimum(allocation, compute_softmax_with_dummy(scores[:, :, 1], 1))
        return (
            round_to_feasible(allocation, self.shape) if self.shape.demand_type.has_k_option else allocation
        )


class AssignmentLottery(AllocationLayer):
    """A softmax over the deterministic assignments, each scored by the sum of its bundles' scores."""

    assignments: Tensor

    def __init__(self, shape: AuctionShape) -> None:
        super().__init__()
        table = torch.tensor(enumerate_assignments(shape), dtype=torch.float32)
        self.register_buffer("assignments", table.flatten(1), persistent=False)

    def forward(self, scores: Tensor) -> Tensor:
        lottery = (self.assignments @ scores.flatten(1).T).softmax(0)
        return (lottery.T @ self.assignments).reshape(len(scores), -1, scores.shape[3])


def build_softmax_allocation(shape: AuctionShape) -> AllocationLayer:
    """Return the allocation layer for the demand type of `shape`."""
    if shape.demand_type.has_bundles:
        return AssignmentLottery(shape)
    return ItemSoftmax() if shape.demand_type.is_additive else CapacitySoftmax(shape)
