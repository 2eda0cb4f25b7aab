"""The base of deterministic auctions that are strategyproof for all bids, including those above the range."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
lazy import pandas as pd

from emdcli.mechanisms.base import Mechanism, OutcomeRanges
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.errors import InputError

BATCH_BIDS = 2**17


class Outcomes(NamedTuple):
    """The outcomes of a deterministic auction on a batch of bid profiles."""

    winners: Ints
    """(profiles, items): the bidder index, or −1 for an unsold item."""
    payments: Floats
    """(profiles, bidders)"""

    def compute_welfare(self, values: Floats) -> Floats:
        """(profiles,): the winners' total value, for `values` (profiles, bidders, items)."""
        winning_values = np.take_along_axis(values, self.winners[:, None], 1)[:, 0]
        return np.einsum("pj,pj->p", winning_values, self.winners >= 0)


class DeterministicAuction(Mechanism):
    """Outcomes are computed on the CPU in float64, and have no gradient in the bids."""

    is_truthful = True
    is_clamped = False

    @abstractmethod
    def compute_array_outcomes(self, bids: Floats) -> Outcomes:
        """Return the outcomes for `bids` (profiles, bidders, items), without range checks."""

    @abstractmethod
    def build_rule_tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables that determine every outcome, by file name."""

    @property
    def batch_size(self) -> int:
        return min(8192, BATCH_BIDS // self.low.numel())

    def get_outcome_ranges(self) -> OutcomeRanges:
        """For bids within the range. Higher bids can pay more."""
        return OutcomeRanges.from_individual_rationality(self.shape)

    def forward(self, bids: Tensor) -> tuple[Tensor, Tensor]:
        """The allocation and payments. Clamping a high bid would break strategyproofness, so none is."""
        if bids.shape[1:] != self.low.shape:
            expected = f"(batch, {self.shape.bidder_count}, {self.shape.good_count})"
            raise InputError(f"bids must have shape {expected}; got {tuple(bids.shape)}")
        # The lowest bid is valid in both float32 and float64, which round it differently.
        lowest = torch.tensor(np.minimum(self.shape.low, self.shape.low.astype(np.float32)))
        if not ((bids >= lowest.to(bids.device)) & (bids < torch.inf)).all():
            lowest_bids = self.shape.low.tolist()
            raise InputError(f"a bid is NaN, infinite or below the mechanism's lowest bids, {lowest_bids}")
        return self.compute_outcome(bids)

    def compute_outcome(self, bids: Tensor) -> tuple[Tensor, Tensor]:
        winners, payments = map(
            torch.from_numpy, self.compute_array_outcomes(bids.double().numpy(force=True))
        )
        allocation = winners[:, None] == torch.arange(self.shape.bidder_count)[:, None]
        dtype = torch.promote_types(bids.dtype, torch.float32)
        return allocation.to(bids.device, dtype), payments.to(bids.device, dtype)
