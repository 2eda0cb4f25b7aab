"""`search=assignment`: VCG with learned reserves and weights, for bidders with a capacity.

The objective is that of `mechanisms.truthful.tariff_gradient`: a sum of exact maxima, in which a central
difference in the weights smooths welfare. The gradient of each maximum is its assignment (Danskin's theorem).
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from emdcli.learning.optimizers import Adam
from emdcli.learning.results import TrainingResult
from emdcli.learning.training_loop import TrainingLoop, TrainingStep
from emdcli.learning.truthful.tariff_samples import Samples, ValueScales, draw_samples
from emdcli.mechanisms.auction_setting import AuctionSetting, AuctionShape
from emdcli.mechanisms.base import Mechanism
from emdcli.mechanisms.truthful.assignment import AssignmentAuction, find_winners
from emdcli.runtime.arrays import Floats
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import require_at_least, require_positive

BATCH_BIDS = 2**15
BATCH_SIZE_RANGE = (64, 1024)
SMOOTHING = (0.15, 0.03)
"""The initial and final ε, relative to the spread of the values."""
DISCRETE_SMOOTHING = (0.15, 0.001)
"""Smoothing keeps a reserve at a relative distance ε below a mass point."""
MAX_VALIDATION_BIDS = 2**20


class _AssignmentParameters(nn.Module):
    """Reserves as offsets from the monopoly prices, shared where the values are symmetric."""

    def __init__(self, setting: AuctionSetting, profiles: Floats) -> None:
        super().__init__()
        values, welfare_weight = setting.item_values, setting.objective_weights.welfare_weight
        scales = ValueScales.from_profiles(
            profiles, values.symmetric_bidders, values.symmetric_items, welfare_weight
        )
        self.relative_spread, self.initial_reserves = (
            scales.relative_spread,
            torch.tensor(scales.monopoly_prices),
        )
        shared_axes = (0,) + (1,) * values.symmetric_bidders + (2,) * values.symmetric_items
        self.unit = torch.tensor(profiles.std(shared_axes, keepdims=True)[0])
        self.offsets = nn.Parameter(torch.zeros(self.unit.shape))
        self.log_weights = nn.Parameter(torch.zeros(len(values.low)), not values.symmetric_bidders)

    def compute_rule(self) -> tuple[Tensor, Tensor]:
        """Return the reserves (bidders, items or 1) and weights (bidders,), in float64."""
        log_weights = (self.log_weights - self.log_weights.mean()).double()
        return self.initial_reserves + self.unit * self.offsets, log_weights.exp()


@dataclass(kw_only=True)
class AssignmentSearch:
    """Trains an `AssignmentAuction` on the CPU. `conf/search/assignment.yaml` describes the fields."""

    pipeline_id: ClassVar[str] = "auction"

    steps: int = 600
    learning_rate: float = 0.03

    def __post_init__(self) -> None:
        require_at_least("search.steps", self.steps, 1)
        require_positive("search.learning_rate", self.learning_rate)

    def build_mechanism(self, setting: AuctionSetting, context: ExecutionContext) -> Mechanism:
        """Return VCG, or raise InputError for combinatorial demand."""
        return AssignmentAuction(setting.shape)

    def fit_mechanism(
        self, mechanism: Mechanism, setting: AuctionSetting, context: ExecutionContext
    ) -> TrainingResult:
        """Give `mechanism` the trained rule, unless VCG's objective is as high on validation profiles."""
        assert isinstance(mechanism, AssignmentAuction)
        shape, objective, tables = setting.shape, setting.objective_weights, {}
        mechanism.set_rule(0.0, 1.0)
        if objective.revenue_weight:  # VCG maximises welfare alone.
            samples = draw_samples(setting, context.seed)
            validation = samples.validation[: MAX_VALIDATION_BIDS // shape.low.size]

            def validate_auction(auction: AssignmentAuction) -> float:
                outcomes = auction.compute_array_outcomes(validation)
                revenue, welfare = outcomes.payments.sum(1), outcomes.compute_welfare(validation)
                return float(objective.combine_terms(revenue, welfare).mean())

            parameters = _AssignmentParameters(setting, samples.training)
            loop = TrainingLoop(step_count=self.steps, learning_rate=self.learning_rate, optimizer_class=Adam)
            loss = _AssignmentLoss(parameters, setting, samples)
            tables["curve"] = loop.minimise_loss(loss, parameters, replace(context, device="cpu"))
            rule = [tensor.numpy(force=True) for tensor in parameters.compute_rule()]
            if validate_auction(AssignmentAuction(shape, *rule)) > validate_auction(mechanism):
                mechanism.set_rule(*rule)
        return TrainingResult(tables=tables | mechanism.eval().build_rule_tables())


@dataclass(frozen=True)
class _AssignmentLoss:
    parameters: _AssignmentParameters
    setting: AuctionSetting
    samples: Samples

    def __call__(self, step: TrainingStep) -> tuple[Tensor, dict[str, float]]:
        shape, (reserves, weights) = self.setting.shape, self.parameters.compute_rule()
        batch_size = int(np.clip(BATCH_BIDS // shape.low.size, *BATCH_SIZE_RANGE))
        # Independent values may come from different rows, which gives new profiles.
        row_shape = shape.low.shape if self.samples.independent else (1, 1)
        rows = step.rng.integers(len(self.samples.training), size=(batch_size, *row_shape))
        bids = np.take_along_axis(self.samples.training, rows, 0)
        initial, final = SMOOTHING if self.setting.item_values.continuous else DISCRETE_SMOOTHING
        smoothing = self.parameters.relative_spread * initial * (final / initial) ** step.progress
        smoothing *= weights.min().item()

        won_bids, won_counts = _summarise_assignments(shape, bids, weights, reserves, 0.0)
        maxima = (weights[:, None] * (won_bids - reserves * won_counts)).sum((1, 2))
        utility = ((maxima[-1] - maxima[:-1]) / weights).sum()
        welfare = torch.zeros(())
        for shift in (smoothing, -smoothing):
            shifted_bids, counts = (
                x[-1] for x in _summarise_assignments(shape, bids, weights, reserves, shift)
            )
            maximum = ((weights[:, None] + shift) * shifted_bids - weights[:, None] * reserves * counts).sum()
            welfare = welfare + maximum / (2 * shift)
        objective = self.setting.objective_weights.normalise_weights().combine_terms(
            welfare - utility, welfare
        )
        return -objective / shape.width, {"revenue": (won_bids[-1].sum() - utility).item(), "regret": 0.0}


def _summarise_assignments(
    shape: AuctionShape, bids: Floats, weights: Tensor, reserves: Tensor, shift: float
) -> tuple[Tensor, Tensor]:
    """Return the mean winning bid and win rate, each (bidders + 1, bidders, items), of `find_winners`' rows.

    `shift` is added to the weights of the bids, but not to those of the reserves.
    """
    weight_array = weights.numpy(force=True)
    shifted_reserves = reserves.numpy(force=True) * (weight_array / (weight_array + shift))[:, None]
    winners = find_winners(shape, bids, shifted_reserves, weight_array + shift)
    profiles, rows, items = np.nonzero(winners >= 0)
    bidders = winners[profiles, rows, items]
    winning_bids = np.where(bidders == rows, shape.low[bidders, items], bids[profiles, bidders, items])
    size = (shape.bidder_count + 1, *shape.low.shape)
    cells = np.ravel_multi_index((rows, bidders, items), size)
    won_bids, won_counts = (
        torch.from_numpy(np.bincount(cells, terms, np.prod(size)).reshape(size) / len(bids))
        for terms in (winning_bids, None)
    )
    return won_bids, won_counts
