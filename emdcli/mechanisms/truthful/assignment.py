"""VCG with reserves and bidder weights, for unit, at-most-k and exactly-k demand at any size."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import nn

from emdcli.mechanisms.auction_setting import AuctionShape
from emdcli.mechanisms.truthful.assignment_kernels import compute_payments, solve_assignments
from emdcli.mechanisms.truthful.deterministic import DeterministicAuction, Outcomes
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.errors import require_input


class AssignmentAuction(DeterministicAuction):
    """Selects the feasible assignment z that attains Φ(b) = max Σᵢⱼ wᵢ (bᵢⱼ − Rᵢⱼ) zᵢⱼ.

    Bidder i pays its bid for the items it wins, less (Φ(b) − Φ(b with i's lowest bids)) / wᵢ. This is an
    affine maximiser (Roberts 1979), so it is strategyproof and IR for any reserves and positive weights.

    Args:
        reserves: (bidders, items); None gives 0.
        weights: (bidders,); None gives 1.

    Raises:
        InputError: the bids are for bundles, or a weight is not positive.
    """

    architecture = "assignment"

    def __init__(
        self, shape: AuctionShape, reserves: Floats | None = None, weights: Floats | None = None
    ) -> None:
        require_input(
            shape.good_count == shape.item_count,
            "an assignment auction takes a bid per item, not per bundle; use search=ama",
        )
        super().__init__(shape)
        self.set_rule(0.0 if reserves is None else reserves, 1.0 if weights is None else weights)

    @classmethod
    def infer_options(cls, arrays: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
        return {"reserves": arrays["reserves"], "weights": arrays["weights"]}

    def set_rule(self, reserves: Floats | float, weights: Floats | float) -> None:
        """Replace the parameters, which broadcast to (bidders, items) and (bidders,)."""
        require_input(np.all(np.greater(weights, 0)), f"bidder weights must be above 0; got {weights}")
        self.reserves, self.weights = (
            nn.Parameter(torch.from_numpy(np.full(size, array, np.float64)), requires_grad=False)
            for array, size in ((reserves, self.shape.low.shape), (weights, self.shape.bidder_count))
        )

    def compute_array_outcomes(self, bids: Floats) -> Outcomes:
        reserves, weights = (tensor.double().numpy(force=True) for tensor in (self.reserves, self.weights))
        bids = np.ascontiguousarray(bids, np.float64)
        winners = find_winners(self.shape, bids, reserves, weights)
        return Outcomes(winners[:, -1], compute_payments(bids, self.shape.low, reserves, weights, winners))

    def build_rule_tables(self) -> dict[str, pd.DataFrame]:
        """Return `assignment_reserves`, with one row per bidder and item."""
        bidders, items = np.indices(self.shape.low.shape).reshape(2, -1)
        columns = {
            "bidder": bidders,
            "item": items,
            "reserve": self.reserves.numpy(force=True).ravel(),
            "weight": self.weights.numpy(force=True)[bidders],
            "lowest_bid": self.shape.low.ravel(),
        }
        return {"assignment_reserves": pd.DataFrame(columns)}


def find_winners(shape: AuctionShape, bids: Floats, reserves: Floats, weights: Floats) -> Ints:
    """Return the winners of `solve_assignments` for `bids` (profiles, bidders, items)."""
    scores, lowest_scores = (
        np.ascontiguousarray(weights[:, None] * (x - reserves)) for x in (bids, shape.low)
    )
    return solve_assignments(scores, lowest_scores, shape.k, shape.demand_type.is_exact)
