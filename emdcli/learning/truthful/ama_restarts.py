"""Affine maximisers as trainable parameters, with a softmax in place of the choice of entry."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from emdcli.mechanisms.auction_setting import AuctionShape
from emdcli.mechanisms.feasibility import enumerate_assignments
from emdcli.mechanisms.objective import Objective
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.errors import require_input

LOGIT_GAIN = 8.0
"""Scales the logits, which must change much more than the boosts at the same learning rate."""
MAX_SCORES = 2**16
"""Maximum of restarts × entries × bidders."""
REINITIALIZED_WIN_RATE = 0.005
"""The fraction of profiles at which a reinitialized entry is selected at first."""


class RestartObjectives(NamedTuple):
    """Means over a batch, each (restarts,)."""

    soft: Tensor
    """The differentiable objective under a softmax."""
    exact: Tensor
    exact_revenue: Tensor


class AmaRestartEnsemble(nn.Module):
    """Independent restarts, trained as one batch because each finds only a local optimum.

    Args:
        median_values: (bidders, goods), the prices to which boosts are relative.
        entry_count: the menu size for `variant="lottery"`; other variants have an entry per assignment.

    Raises:
        InputError: there are too many scores or assignments.
    """

    centre: Tensor
    corners: Tensor
    """The deterministic assignments. Buffer names are checkpoint keys."""
    terms: Tensor

    def __init__(
        self, shape: AuctionShape, median_values: Floats, variant: str, entry_count: int, restart_count: int
    ) -> None:
        super().__init__()
        self.width, self.has_lotteries = shape.width, variant == "lottery"
        is_per_item = self.has_lotteries and shape.demand_type.is_additive
        assignments = np.zeros((0, *shape.low.shape)) if is_per_item else enumerate_assignments(shape)
        entry_count = entry_count if self.has_lotteries else len(assignments)
        require_input(
            restart_count * entry_count * shape.bidder_count <= MAX_SCORES,
            f"{restart_count} restarts × {entry_count:,} entries × {shape.bidder_count} bidders "
            f"is above the limit of {MAX_SCORES:,}: lower search.restarts or search.entries",
        )
        terms = (
            _index_boost_terms(variant, assignments)
            if variant in ("vvca", "symmetric")
            else np.arange(entry_count)[:, None]
        )
        centre = (
            np.broadcast_to(median_values.mean(0), median_values.shape)
            if variant == "symmetric"
            else median_values
        )
        self.register_buffer("centre", torch.tensor(centre, dtype=torch.float32))
        self.register_buffer("corners", torch.tensor(assignments, dtype=torch.float32))
        self.register_buffer("terms", torch.tensor(terms))
        self.boosts = nn.Parameter(0.05 * torch.randn(restart_count, int(terms.max()) + 1))
        self.log_weights = nn.Parameter(
            torch.zeros(restart_count, shape.bidder_count), variant != "symmetric"
        )
        if self.has_lotteries:
            # A softmax over each item's recipients or, where that could be infeasible, over assignments.
            outcome_shape = (shape.bidder_count + 1, shape.item_count) if is_per_item else (len(assignments),)
            logits = 3 * torch.randn(restart_count, entry_count, *outcome_shape)
            logits[:, 0, 0] = 30.0  # Entry 0 starts as the smallest feasible allocation.
            self.logits = nn.Parameter(logits / LOGIT_GAIN)

    def compute_parameters(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return menus (restarts, entries, bidders, goods), boosts in the unit of value, and log weights."""
        if not self.has_lotteries:
            menus = self.corners.expand(len(self.boosts), -1, -1, -1)
        elif len(self.corners):
            menus = torch.tensordot(self._compute_probabilities(), self.corners, 1)
        else:
            menus = self._compute_probabilities()[:, :, 1:]
        log_weights = self.log_weights - self.log_weights.mean(1, keepdim=True)
        # Boosts are residuals on a price per good, which decouples them from changes of the lottery.
        prices = ((menus * self.centre).sum(3) * log_weights.exp()[:, None]).sum(2)
        return menus, self.width * self.boosts[:, self.terms].sum(2) - prices, log_weights

    def compute_objectives(
        self, profiles: Tensor, temperature: float, objective: Objective
    ) -> RestartObjectives:
        """Return the mean of `objective` under a softmax, and under the exact maximum.

        `profiles` is (batch, bidders, goods), and `temperature` is in the unit of the values.
        """
        scores, scores_without, weights = self._compute_scores(profiles)
        # Revenue is Σᵢ (best score without i − the chosen entry's score without i)/wᵢ.
        scores_without = scores_without / weights[..., None, None]
        max_scores_without, summed_scores_without = (
            scores_without.max(2).values.sum((1, 2)),
            scores_without.sum(1),
        )
        # Far below the best, a softmax would give subnormal numbers, which are very slow.
        best, chosen = scores.detach().max(1, keepdim=True)
        probabilities = ((scores - best) / temperature).clamp(min=-20).softmax(1)
        soft = max_scores_without - (probabilities * summed_scores_without).sum((1, 2))
        exact = revenue = (max_scores_without - summed_scores_without.gather(1, chosen).sum((1, 2))).detach()
        if objective.welfare_weight:
            welfare = self.compute_parameters()[0].flatten(2) @ profiles.flatten(1).T
            soft = objective.combine_terms(soft, (probabilities * welfare).sum((1, 2)))
            exact = objective.combine_terms(revenue, welfare.detach().gather(1, chosen).sum((1, 2)))
        return RestartObjectives(*(total / len(profiles) for total in (soft, exact, revenue)))

    @torch.no_grad()
    def reinitialize_unused_entries(self, profiles: Tensor, rng: np.random.Generator) -> None:
        """Replace entries that are never selected on `profiles`, since they receive no gradient.

        Each becomes a noisy mixture of two selected entries, with a boost that gives it a small win rate.
        """
        scores, scores_without, _ = self._compute_scores(profiles)
        winners = torch.cat([scores.argmax(1), scores_without.argmax(2).flatten(1)], 1).cpu().numpy()
        probabilities, is_unused = (
            self._compute_probabilities(),
            torch.ones_like(self.boosts, dtype=torch.bool),
        )
        for restart, used in enumerate(map(np.unique, winners)):
            is_unused[restart, used] = False
            first, second = rng.choice(used, (2, int(is_unused[restart].sum())))
            mixture = ((probabilities[restart, first] + probabilities[restart, second]) / 2 + 1e-3).log()
            noise = (rng.normal(size=mixture.shape).T * rng.choice([0, 2, 6], len(mixture))).T
            self.logits[restart, is_unused[restart]] = (
                mixture + torch.tensor(noise).to(mixture)
            ) / LOGIT_GAIN
        score_gaps = self._compute_scores(profiles)[0] - scores.amax(1, keepdim=True)
        margin = score_gaps.topk(1 + int(REINITIALIZED_WIN_RATE * len(profiles))).values[..., -1]
        self.boosts.sub_(is_unused * margin / self.width)

    def _compute_probabilities(self) -> Tensor:
        return (LOGIT_GAIN * self.logits).softmax(2)

    def _compute_scores(self, profiles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return scores (restarts, entries, profiles), those without each bidder (axis 1), and weights."""
        menus, boosts, log_weights = self.compute_parameters()
        weights = log_weights.exp()
        bidder_scores = (menus * weights[:, None, :, None]).transpose(1, 2) @ profiles.permute(1, 2, 0)
        scores = bidder_scores.sum(1) + boosts[..., None]
        return scores, scores[:, None] - bidder_scores, weights


def _index_boost_terms(variant: str, assignments: Floats) -> Ints:
    """Return (assignments, terms): the indices of the parameters that sum to each assignment's boost."""
    count, bidder_count, good_count = assignments.shape
    bundles = np.unique(assignments.reshape(-1, good_count), axis=0, return_inverse=True)[1].reshape(
        count, bidder_count
    )
    if variant == "vvca":
        return bundles * bidder_count + np.arange(bidder_count)
    return np.unique(np.sort(bundles), axis=0, return_inverse=True)[1].reshape(count, 1)
