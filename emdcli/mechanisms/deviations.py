"""The outcome for one bidder who deviates while the opponents' bids stay fixed."""

from collections.abc import Callable

import torch
from torch import Tensor


class DeviationEvaluator:
    """Evaluates candidate bids by autograd. `Mechanism.create_deviation_evaluator` returns one.

    Each method takes `profiles` (groups, bidders, goods), the index of each group's deviating bidder in
    `bidders` (groups,), and that bidder's candidate `bids` (groups, candidates, goods), which must be in
    range. *Outcomes* (groups, candidates, goods + 1) hold that bidder's allocation, then its payment.

    Args:
        compute_outcome: the mechanism's method of that name.
        batch_size: the number of candidates per call of it, unless one group has more.
    """

    def __init__(self, compute_outcome: Callable[[Tensor], tuple[Tensor, Tensor]], batch_size: int) -> None:
        self.compute_outcome, self.batch_size = compute_outcome, batch_size

    def compute_outcomes(self, profiles: Tensor, bidders: Tensor, bids: Tensor) -> Tensor:
        """Return the outcomes. A subclass need not make them differentiable."""
        group_count = max(1, self.batch_size // bids.shape[1])
        if len(bids) > group_count:
            batches = zip(*(tensor.split(group_count) for tensor in (profiles, bidders, bids)), strict=True)
            return torch.cat([self.compute_outcomes(*batch) for batch in batches])
        allocation, payments = self.compute_outcome(substitute_bids(profiles, bidders, bids).flatten(0, 1))
        return select_bidder_outcomes(allocation, payments, bidders)

    def compute_gradient(
        self, profiles: Tensor, bidders: Tensor, bids: Tensor, values: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """Return the outcomes, and the gradient in `bids` of the utility of `values`, if there is one.

        `values` broadcasts to the shape of `bids`.
        """
        bids = bids.detach().requires_grad_()
        with torch.enable_grad():
            outcomes = self.compute_outcomes(profiles, bidders, bids)
        if not outcomes.requires_grad:
            return outcomes, None
        weights = torch.nn.functional.pad(values, (0, 1), value=-1.0).expand_as(outcomes)
        return outcomes.detach(), torch.autograd.grad(outcomes, bids, weights, allow_unused=True)[0]


def substitute_bids(profiles: Tensor, bidders: Tensor, bids: Tensor) -> Tensor:
    """Return (groups, candidates, bidders, goods): each profile with each candidate for its bidder's bid."""
    is_deviating = bidders[:, None] == torch.arange(profiles.shape[1], device=bidders.device)
    return torch.where(is_deviating[:, None, :, None], bids[:, :, None], profiles[:, None])


def select_bidder_rows(rows: Tensor, bidders: Tensor) -> Tensor:
    """Return (groups, candidates, columns) of `rows` (groups × candidates, bidders, columns)."""
    grouped = rows.unflatten(0, (len(bidders), -1))
    index = bidders.view(-1, 1, 1, 1).expand(-1, grouped.shape[1], 1, rows.shape[2])
    return grouped.gather(2, index).squeeze(2)


def select_bidder_outcomes(allocation: Tensor, payments: Tensor, bidders: Tensor) -> Tensor:
    """Return the deviating bidders' outcomes, from a mechanism's outputs for groups × candidates profiles."""
    return select_bidder_rows(torch.cat([allocation, payments[..., None]], 2), bidders)


def compute_outcome_utilities(values: Tensor, outcomes: Tensor) -> Tensor:
    """Return the utilities (...) of `values` (..., goods) for `outcomes` (..., goods + 1)."""
    return (values * outcomes[..., :-1]).sum(-1) - outcomes[..., -1]
