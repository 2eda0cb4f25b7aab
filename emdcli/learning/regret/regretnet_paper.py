"""`search=regretnet_paper`: the architecture and augmented Lagrangian of Dütting et al. (2019)."""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import torch
from torch import Tensor

from emdcli.certification.regret.gradient_ascent import AdamConfig, run_projected_ascent
from emdcli.learning.optimizers import Adam
from emdcli.learning.regret.default_hyperparameters import validate_hidden_sizes
from emdcli.learning.results import TrainingResult
from emdcli.learning.training_loop import TrainingLoop, TrainingStep, seed_torch
from emdcli.mechanisms.auction_setting import AuctionSetting
from emdcli.mechanisms.base import Mechanism, compute_utilities
from emdcli.mechanisms.neural.regretnet_paper import PaperRegretNet
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.devices import choose_device
from emdcli.runtime.errors import require_at_least, require_input, require_positive
from emdcli.runtime.random_streams import RandomStream

MULTIPLIER_UPDATE_INTERVAL = 100
RHO_UPDATE_INTERVAL = 10_000
MAX_CACHED_BIDS = 50_000_000


@dataclass(kw_only=True)
class AugmentedLagrangianTrainer:
    """The paper's training procedure. `conf/search/regretnet_paper.yaml` describes the fields."""

    pipeline_id: ClassVar[str] = "auction"

    hidden: list[int] = field(default_factory=lambda: [100, 100])
    steps: int = 400_000
    batch: int = 128
    profiles: int = 640_000
    learning_rate: float = 0.001
    multiplier: float = 5.0
    rho: float = 1.0
    rho_increment: float = 50.0
    misreport_steps: int = 25
    misreport_rate: float = 0.1

    def __post_init__(self) -> None:
        validate_hidden_sizes(self.hidden)
        for key in ("steps", "batch", "misreport_steps"):
            require_at_least(f"search.{key}", getattr(self, key), 1)
        for key in ("multiplier", "rho", "rho_increment"):
            require_at_least(f"search.{key}", getattr(self, key), 0)
        for key in ("learning_rate", "misreport_rate"):
            require_positive(f"search.{key}", getattr(self, key))
        require_at_least("search.profiles", self.profiles, self.batch)

    def build_mechanism(self, setting: AuctionSetting, context: ExecutionContext) -> Mechanism:
        """Return the initialised network, or raise InputError if the misreport cache would be too large."""
        choose_device(context.device)
        max_profile_count = MAX_CACHED_BIDS // setting.shape.low.size
        require_input(
            self.profiles <= max_profile_count,
            f"at this size search.profiles must be at most {max_profile_count:,}",
        )
        with seed_torch(context.seed):
            return PaperRegretNet(setting.shape, hidden=self.hidden)

    def fit_mechanism(
        self, mechanism: Mechanism, setting: AuctionSetting, context: ExecutionContext
    ) -> TrainingResult:
        """Minimise −objective + Σ λᵢ rgtᵢ + (ρ/2) Σ rgtᵢ² on a fixed sample, in units of the bid range."""
        shape, batch_count = setting.shape, self.profiles // self.batch
        device = choose_device(context.device)
        with seed_torch(context.seed):
            misreport_cache = torch.rand(batch_count, self.batch, *shape.low.shape).to(device)
        multipliers = torch.full((shape.bidder_count,), self.multiplier, device=device)

        def compute_loss(step: TrainingStep) -> tuple[Tensor, dict[str, Tensor]]:
            index = step.number % batch_count
            rng = RandomStream(context.seed).create_substream(1).take_slice(1, index).create_rng()
            values = step.convert_array(setting.sample_training_profiles(rng, self.batch))
            misreports = self._optimize_misreports(mechanism, values, misreport_cache[index])
            misreport_cache[index] = misreports
            allocation, payments = mechanism.compute_outcome(values)
            gains = _compute_misreport_utilities(mechanism, values, misreports) - compute_utilities(
                values, allocation, payments
            )
            revenue, regrets = payments.sum(1).mean(), gains.relu().mean(0)
            scaled, rho = (
                regrets / shape.width,
                self.rho + self.rho_increment * (step.number // RHO_UPDATE_INTERVAL),
            )
            if (step.number + 1) % MULTIPLIER_UPDATE_INTERVAL == 0:
                multipliers.add_(rho * scaled.detach())
            penalty = multipliers @ scaled + rho / 2 * scaled.square().sum()
            metrics = {"revenue": revenue, "regret": regrets.mean(), "multiplier": multipliers.mean()}
            welfare = (values * allocation).sum((1, 2)).mean()
            objective = setting.objective_weights.normalise_weights().combine_terms(revenue, welfare)
            return penalty - objective / shape.width, metrics

        loop = TrainingLoop(
            step_count=self.steps,
            learning_rate=self.learning_rate,
            optimizer_class=Adam,
            has_cosine_schedule=False,
            max_gradient_norm=math.inf,
            snapshot_interval=MULTIPLIER_UPDATE_INTERVAL,
        )
        curve = loop.minimise_loss(
            compute_loss, mechanism, context, {"misreports": misreport_cache, "multipliers": multipliers}
        )
        return TrainingResult(tables={"curve": curve})

    def _optimize_misreports(self, mechanism: Mechanism, values: Tensor, misreports: Tensor) -> Tensor:
        """Return the result of projected Adam from `misreports`, as fractions of the bid range."""

        def compute_gradient(points: Tensor) -> tuple[Tensor, Tensor]:
            points = points.detach().requires_grad_()
            utilities = _compute_misreport_utilities(mechanism, values, points)
            gradient = torch.autograd.grad(utilities.sum() / mechanism.shape.width, points)[0]
            return utilities.detach(), gradient

        return run_projected_ascent(
            compute_gradient,
            lambda points: points.clamp(0, 1),
            misreports,
            step_count=self.misreport_steps,
            get_step_size=lambda _: self.misreport_rate,
            adam=AdamConfig(),
        ).points


def _compute_misreport_utilities(mechanism: Mechanism, values: Tensor, misreports: Tensor) -> Tensor:
    """Return (profiles, bidders): each bidder's utility when it alone misreports.

    `misreports` has the shape of `values`, and holds fractions of the bid range.
    """
    bidder_count = values.shape[1]
    is_deviating = torch.eye(bidder_count, dtype=torch.bool, device=values.device)[:, :, None]
    bids = torch.where(
        is_deviating, torch.lerp(mechanism.low, mechanism.high, misreports)[:, None], values[:, None]
    )
    allocation, payments = (
        output.unflatten(0, (-1, bidder_count)) for output in mechanism.compute_outcome(bids.flatten(0, 1))
    )
    return compute_utilities(values[:, None], allocation, payments).diagonal(dim1=1, dim2=2)
