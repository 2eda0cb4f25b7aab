"""Training batches, with a fast lower estimate of their regret."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from emdcli.learning.training_loop import TrainingStep
from emdcli.mechanisms.auction_setting import AuctionSetting
from emdcli.mechanisms.base import Mechanism, compute_utilities
from emdcli.mechanisms.deviations import select_bidder_outcomes, select_bidder_rows, substitute_bids

INITIAL_STEP_SIZE_RANGE = (0.012, 0.05)
"""The range of Rprop's initial step size, as a fraction of the bid range."""


class RegretBatch(NamedTuple):
    """Truthful profiles and their differentiable outcomes, in the unit of the values."""

    values: Tensor
    allocation: Tensor
    """(profiles, bidders, goods)"""
    payments: Tensor
    """(profiles, bidders)"""
    bidder: Tensor
    regret: Tensor
    """(profiles,): one bidder in each profile, and its gain from the best misreport found."""
    progress: Tensor
    """The step's `progress`, as a scalar on the device."""
    misreports: Tensor | None = None
    """(profiles, goods): that misreport. None if there was no search, and `regret` is then 0."""

    @property
    def revenue(self) -> Tensor:
        return self.payments.sum(1).mean()

    @property
    def welfare(self) -> Tensor:
        return (self.values * self.allocation).sum((1, 2)).mean()

    @property
    def ir_violation(self) -> Tensor:
        """The total negative utility of truthful bidders, averaged over profiles."""
        return (-compute_utilities(self.values, self.allocation, self.payments)).relu().sum(1).mean()


class MisreportCandidates:
    """The evaluated bids of groups of profiles; a group has one deviating bidder and fixed opponents.

    A bid's outcome (the bidder's allocation, then its payment) does not depend on the bidder's value, so
    each evaluated bid is a candidate misreport for the whole group.

    Args:
        profiles: (groups × group size, bidders, goods). A group's opponents come from its first profile.
        bidders: (groups,), the index of each group's deviating bidder.
    """

    def __init__(self, mechanism: Mechanism, profiles: Tensor, bidders: Tensor) -> None:
        self.evaluator, self.bidders = mechanism.create_deviation_evaluator(), bidders
        self.group_profiles = profiles[:: len(profiles) // len(bidders)].contiguous()
        self.truthful_bids = select_bidder_rows(profiles, bidders)
        self.utility_weights = torch.nn.functional.pad(self.truthful_bids, (0, 1), value=-1.0)
        self.evaluated_bids: list[Tensor] = []
        self.outcomes: list[Tensor] = []

    def evaluate_bids(self, bids: Tensor) -> None:
        """Record the outcomes of `bids` (groups, candidates, goods)."""
        self.evaluated_bids.append(bids)
        self.outcomes.append(self.evaluator.compute_outcomes(self.group_profiles, self.bidders, bids))

    def compute_gradient(self, bids: Tensor) -> Tensor | None:
        """Record the outcomes of `bids`, one per value, and return the gradient of each value's utility."""
        outcomes, gradient = self.evaluator.compute_gradient(
            self.group_profiles, self.bidders, bids, self.truthful_bids
        )
        self.evaluated_bids.append(bids)
        self.outcomes.append(outcomes)
        return gradient

    def select_best_bids(self) -> Tensor:
        """Return (groups, group size, goods): for each value, its group's bid of maximum utility."""
        utilities = self.utility_weights @ torch.cat(self.outcomes, 1).mT
        # NumPy's argmax is ten times faster than torch's on a CPU.
        best_indices = (
            torch.from_numpy(utilities.numpy().argmax(2)) if utilities.is_cpu else utilities.argmax(2)
        )
        return torch.cat(self.evaluated_bids, 1).gather(
            1, best_indices[..., None].expand_as(self.truthful_bids)
        )


@dataclass(frozen=True)
class MisreportSampler:
    """Evaluates two random misreports per value, then runs Rprop from the best candidate in its group."""

    group_count: int
    group_size: int
    """A size above 1 requires values that are independent across bidders."""
    ascent_step_count: int

    def __call__(self, mechanism: Mechanism, setting: AuctionSetting, step: TrainingStep) -> RegretBatch:
        """Sample `group_count` × `group_size` profiles from `setting`, and estimate their regret."""
        inputs = [step.convert_array(array) for array in self.sample_inputs(setting, step)]
        return self.compute_batch(mechanism, inputs)

    def sample_inputs(self, setting: AuctionSetting, step: TrainingStep) -> list[ArrayLike]:
        """Return the random inputs of `compute_batch`. They are drawn on the host, whatever the device."""
        shape, group_shape = setting.shape, (self.group_count, self.group_size)
        log_min_step, log_max_step = np.log(INITIAL_STEP_SIZE_RANGE)
        return [
            setting.sample_training_profiles(step.rng, math.prod(group_shape)),
            (np.arange(self.group_count) + step.number * self.group_count) % shape.bidder_count,
            step.rng.random((4, *group_shape, 1)),
            step.rng.random((2, *group_shape, shape.good_count)),
            np.exp(step.rng.uniform(log_min_step, log_max_step, (*group_shape, 1))),
            step.progress,
        ]

    def compute_batch(self, mechanism: Mechanism, inputs: Sequence[Tensor]) -> RegretBatch:
        """Return the batch for the tensors of `sample_inputs`. It does not synchronize with the host."""
        profiles, bidders, bid_noise, good_noise, relative_step_sizes, progress = inputs
        bidders = bidders.long()
        low, high = mechanism.low[bidders, None], mechanism.high[bidders, None]
        with torch.no_grad():
            candidates = MisreportCandidates(mechanism, profiles, bidders)
            truthful_bids = candidates.truthful_bids
            misreports = _sample_misreports(truthful_bids, low, high, bid_noise, good_noise)
            candidates.evaluate_bids(torch.cat([truthful_bids, *misreports], 1).clamp(low, high))
            self._run_rprop(candidates, low, high, (high - low) * relative_step_sizes)
            # One differentiable pass evaluates the truthful profiles, and then the best misreports.
            bidder_bids = torch.cat([truthful_bids, candidates.select_best_bids()])
            repeated_bidders = bidders.repeat(2)
            bids = substitute_bids(candidates.group_profiles.repeat(2, 1, 1), repeated_bidders, bidder_bids)
        bids = bids.flatten(0, 1)
        allocation, payments = mechanism.compute_outcome(bids)
        outcomes = select_bidder_outcomes(allocation, payments, repeated_bidders).unflatten(0, (2, -1))
        truthful_utility, best_utility = (candidates.utility_weights * outcomes).sum(3)
        return RegretBatch(
            values=bids[: len(profiles)],
            allocation=allocation[: len(profiles)],
            payments=payments[: len(profiles)],
            bidder=bidders[:, None].expand(-1, self.group_size).flatten(),
            regret=(best_utility - truthful_utility).relu().flatten(),
            progress=progress,
            misreports=bidder_bids[len(bidders) :].flatten(0, 1),
        )

    def _run_rprop(
        self, candidates: MisreportCandidates, low: Tensor, high: Tensor, step_sizes: Tensor
    ) -> None:
        """Run Rprop: a step size grows while the gradient keeps its sign, and otherwise halves."""
        bids, previous_signs = candidates.select_best_bids(), None
        for _ in range(self.ascent_step_count):
            gradient = candidates.compute_gradient(bids)
            if gradient is None:  # A user's network may have no gradient in evaluation mode.
                return
            signs = gradient.sign()
            if previous_signs is not None:
                step_sizes = step_sizes.addcmul(step_sizes, signs * previous_signs, value=0.5)
            bids, previous_signs = bids.addcmul(step_sizes, signs).clamp(low, high), signs
        candidates.evaluate_bids(bids)


def sample_truthful_batch(
    mechanism: Mechanism, setting: AuctionSetting, step: TrainingStep, profile_count: int
) -> RegretBatch:
    """Sample `profile_count` profiles from `setting`, without a misreport search."""
    values = step.convert_array(setting.sample_training_profiles(step.rng, profile_count))
    zeros = values.new_zeros(profile_count)
    return RegretBatch(
        values, *mechanism.compute_outcome(values), zeros.long(), zeros, step.convert_array(step.progress)
    )


def _sample_misreports(
    truthful_bids: Tensor, low: Tensor, high: Tensor, bid_noise: Tensor, good_noise: Tensor
) -> tuple[Tensor, Tensor]:
    """Return two bids per value: one with a random subset of goods perturbed, and one shaded affinely.

    `bid_noise` (4, groups, group size, 1) and `good_noise` (2, groups, group size, goods) are uniform.
    """
    (perturbed_fraction, distance, log_scale, shift), (selection, position) = bid_noise, good_noise
    target = torch.lerp(low, high, 1.5 * position - 0.25)
    perturbed = torch.lerp(
        truthful_bids, target, (selection < 2 * perturbed_fraction) * (1.5 * distance).clamp(max=1)
    )
    excess = truthful_bids - low
    shaded = low + (excess - 1.3 * shift * excess.mean(2, keepdim=True)) * torch.exp2(2 * log_scale - 1)
    return perturbed, shaded
