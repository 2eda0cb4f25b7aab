"""Affine maximisers (Roberts 1979), which are strategyproof and IR whatever their parameters."""

from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from emdcli.mechanisms.auction_setting import AuctionShape
from emdcli.mechanisms.base import Mechanism, OutcomeRanges
from emdcli.mechanisms.feasibility import require_feasible


class AffineMaximiser(Mechanism):
    """Selects the menu entry a that maximises Σᵢ wᵢ bᵢ · aᵢ + boost(a), with weighted VCG payments.

    For one bidder this is a menu of priced lotteries: a price is the highest boost less the entry's own.
    """

    architecture = "ama"
    is_truthful = True

    def __init__(self, shape: AuctionShape, entry_count: int) -> None:
        super().__init__(shape)
        self.set_menu(
            torch.zeros(entry_count, *shape.low.shape),
            torch.zeros(entry_count),
            torch.zeros(shape.bidder_count),
        )

    @classmethod
    def infer_options(cls, arrays: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
        return {"entry_count": len(arrays["boosts"])}

    def set_menu(self, menu: Tensor, boosts: Tensor, log_weights: Tensor) -> None:
        """Replace the menu (entries, bidders, goods), its boosts and the bidders' weights."""
        self.menu, self.boosts, self.log_weights = (
            nn.Parameter(tensor.detach().clone(), requires_grad=False)
            for tensor in (menu, boosts, log_weights)
        )

    @property
    def batch_size(self) -> int:
        return max(16, min(super().batch_size, 2**18 // (len(self.menu) * self.shape.bidder_count)))

    def compute_scores(self, bids: Tensor) -> tuple[Tensor, Tensor]:
        """Return the entries' scores (batch, entries), and those without each bidder (bidders, ...)."""
        # A payment is a small difference between large scores, which needs float64.
        weighted = self.menu.double() * self.log_weights.double().exp()[:, None]
        bidder_scores = bids.double().transpose(0, 1) @ weighted.permute(1, 2, 0)
        scores = bidder_scores.sum(0) + self.boosts
        return scores, scores - bidder_scores

    def get_outcome_ranges(self) -> OutcomeRanges:
        require_feasible(self.shape, self.menu, self.boosts)
        return OutcomeRanges.from_individual_rationality(self.shape)

    def compute_outcome(self, bids: Tensor) -> tuple[Tensor, Tensor]:
        scores, scores_without = self.compute_scores(bids)
        chosen = scores.argmax(1)
        externalities = (
            scores_without.amax(2) - scores_without.take_along_dim(chosen[None, :, None], 2)[..., 0]
        )
        return self.menu[chosen], (externalities.T / self.log_weights.double().exp()).to(bids.dtype)
