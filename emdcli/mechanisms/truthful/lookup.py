"""A mechanism given as a table, with one outcome for every profile of bins."""

from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from emdcli.mechanisms.auction_setting import AuctionShape
from emdcli.mechanisms.base import Mechanism, OutcomeRanges
from emdcli.statistics.intervals import Range


class LookupMechanism(Mechanism):
    """`edges` (bidders, goods, bins − 1) are where bins start. The last bid's bin varies fastest."""

    architecture = "lookup"
    edges: Tensor
    strides: Tensor

    def __init__(self, shape: AuctionShape, bin_count: int, rounds_down: bool) -> None:
        super().__init__(shape, rounds_down=rounds_down)
        self.is_individually_rational = rounds_down
        bid_count = shape.low.size
        self.register_buffer("edges", torch.zeros(*shape.low.shape, bin_count - 1))
        self.register_buffer("strides", bin_count ** torch.arange(bid_count).flip(0), persistent=False)
        self.allocations = nn.Parameter(
            torch.zeros(bin_count**bid_count, *shape.low.shape), requires_grad=False
        )
        self.payments = nn.Parameter(
            torch.zeros(bin_count**bid_count, shape.bidder_count), requires_grad=False
        )

    @classmethod
    def infer_options(cls, arrays: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
        return {"bin_count": arrays["edges"].shape[-1] + 1}

    def find_row_indices(self, bids: Tensor) -> Tensor:
        """Return (batch,): the table row of each profile of `bids` (batch, bidders, goods)."""
        bin_indices = torch.searchsorted(self.edges.flatten(0, 1), bids.flatten(1).T.contiguous(), right=True)
        return (bin_indices * self.strides[:, None]).sum(0)

    def get_outcome_ranges(self) -> OutcomeRanges:
        tables = (self.allocations, self.payments)
        bounds = (torch.stack(table.aminmax(dim=0)).double().numpy() for table in tables)
        revenue = Range(*map(float, self.payments.double().sum(1).aminmax()))
        return OutcomeRanges.from_bounds(self.shape, *bounds)._replace(revenue=revenue)

    def compute_outcome(self, bids: Tensor) -> tuple[Tensor, Tensor]:
        rows = self.find_row_indices(bids.detach())
        return self.allocations[rows], self.payments[rows]
