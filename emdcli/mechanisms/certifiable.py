"""The piecewise-linear network of Curry, Chiang, Goldstein and Dickerson (2020)."""

from collections.abc import Mapping, Sequence
from itertools import count, pairwise, takewhile
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.overrides import wrap_torch_function

from emdcli.mechanisms.auction_setting import AuctionShape
from emdcli.mechanisms.base import Mechanism, OutcomeRanges
from emdcli.runtime.errors import require_choice, require_input

PAYMENTS = ("fraction", "linear")


@wrap_torch_function(lambda scores, dim: (scores,))  # Traced as a single operation.
def sparsemax(scores: Tensor, dim: int) -> Tensor:
    """Return the Euclidean projection of `scores` onto the probability simplex along `dim`.

    It is max(s − τ, 0), where τ = maxₖ (sum of the k largest scores − 1)/k.
    """
    scores = scores.movedim(dim, -1)
    scores = scores - scores.detach().amax(-1, keepdim=True)  # Avoids cancellation at large scores.
    sizes = torch.arange(1, scores.shape[-1] + 1, device=scores.device)
    threshold = ((scores.sort(descending=True).values.cumsum(-1) - 1) / sizes).amax(-1, keepdim=True)
    return (scores - threshold).relu().movedim(-1, dim)


class CertifiableNetwork(Mechanism):
    """One ReLU trunk on the flattened bids, a sparsemax per item, and a clipped payment head."""

    architecture = "certifiable"

    def __init__(self, shape: AuctionShape, payment: str, hidden: Sequence[int]) -> None:
        require_choice("payment", payment, PAYMENTS)
        require_input(
            shape.demand_type.is_additive,
            f"the certifiable network is for additive bidders, not {shape.demand}; use search=regretnet",
        )
        require_input(hidden and min(hidden) > 0, "the certifiable network needs at least one hidden layer")
        super().__init__(shape, payment=payment, hidden=list(hidden))
        self.is_individually_rational = payment == "fraction"
        self.trunk = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise([shape.low.size, *hidden]))
        self.allocation = nn.Linear(hidden[-1], (shape.bidder_count + 1) * shape.item_count)
        self.payment = nn.Linear(hidden[-1], shape.bidder_count)

    @classmethod
    def infer_options(cls, arrays: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
        """Return `hidden`, from the sizes of the trunk's biases."""
        biases = takewhile(arrays.__contains__, (f"trunk.{layer}.bias" for layer in count()))
        return {"hidden": [arrays[name].size for name in biases]}

    def get_outcome_ranges(self) -> OutcomeRanges:
        if self.is_individually_rational:
            return OutcomeRanges.from_individual_rationality(self.shape)
        high = self.shape.high
        allocation, payments = np.ones_like(high), high.sum(1)
        return OutcomeRanges.from_bounds(
            self.shape, np.stack([0 * allocation, allocation]), np.stack([0 * payments, payments])
        )

    def compute_outcome(self, bids: Tensor) -> tuple[Tensor, Tensor]:
        features = bids.flatten(1)
        for layer in self.trunk:
            features = layer(features).relu()
        scores = self.allocation(features).unflatten(1, (-1, self.shape.item_count))
        allocation = sparsemax(scores, 1)[:, :-1]
        head = self.payment(features)
        if self.options["payment"] == "fraction":
            return allocation, (head / 10 + 0.5).clamp(0, 1) * (bids * allocation).sum(-1)
        return allocation, torch.minimum(head.relu(), self.high.sum(-1))
