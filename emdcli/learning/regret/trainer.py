"""The trainer that all approximately strategyproof networks share."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from emdcli.certification.truthful_metrics import get_rounding_tolerance
from emdcli.learning.regret import default_hyperparameters as defaults
from emdcli.learning.regret.misreport_sampler import MisreportSampler, RegretBatch, sample_truthful_batch
from emdcli.learning.regret.multiplier_controller import MultiplierController
from emdcli.learning.results import TrainingResult
from emdcli.learning.training_loop import TrainingLoop, TrainingStep, seed_torch
from emdcli.mechanisms.auction_setting import AuctionSetting
from emdcli.mechanisms.base import Mechanism
from emdcli.mechanisms.placement import place_mechanism
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.devices import choose_device
from emdcli.runtime.errors import require_at_least, require_positive
from emdcli.runtime.random_streams import RandomStream

FINAL_BATCH_COUNT = 16
TRUTHFUL_BATCH_SIZE = 1024


@dataclass(kw_only=True)
class RegretTrainer(ABC):
    """Maximises the setting's objective while the audit's mean regret stays within `regret_budget`.

    A budget of 0 is for architectures that are strategyproof by construction: it skips the misreport search.
    """

    pipeline_id: ClassVar[str] = "auction"

    regret_budget: float | None = None
    steps: int | None = None
    learning_rate: float | None = None

    def __post_init__(self) -> None:
        if self.regret_budget is not None:
            require_at_least("search.regret_budget", self.regret_budget, 0)
        if self.learning_rate is not None:
            require_positive("search.learning_rate", self.learning_rate)
        if self.steps is not None:
            require_at_least("search.steps", self.steps, 1)

    @property
    def is_capturable(self) -> bool:
        """Whether the network and `compute_penalty` meet `TrainingLoop.is_capturable`."""
        return True

    @abstractmethod
    def build_network(self, setting: AuctionSetting) -> Mechanism:
        """Return the untrained mechanism. The caller has seeded torch's generator."""

    def compute_penalty(self, mechanism: Mechanism, batch: RegretBatch, step: TrainingStep) -> Tensor | float:
        """Return additional terms of the loss, (multiplier · regret − objective) / `shape.width`."""
        return 0.0

    def prepare_gradient_batch(
        self, mechanism: Mechanism, batch: RegretBatch, step: TrainingStep
    ) -> RegretBatch:
        """Return the batch that the loss differentiates. `batch` was computed in evaluation mode."""
        return batch

    def build_mechanism(self, setting: AuctionSetting, context: ExecutionContext) -> Mechanism:
        """Return the network initialised from `context.seed`, or raise InputError if it does not fit."""
        choose_device(context.device)
        with seed_torch(context.seed):
            return self.build_network(setting)

    def fit_mechanism(
        self, mechanism: Mechanism, setting: AuctionSetting, context: ExecutionContext
    ) -> TrainingResult:
        """Train `mechanism` in place, and return the curve and a final estimate of mean regret.

        Raises:
            EmdError: training diverges, or a user's network returns an infeasible allocation.
        """
        if self.regret_budget == 0:
            return self._fit_without_misreports(mechanism, setting, context)
        device = choose_device(context.device)
        shape, sampler = setting.shape, defaults.choose_sampler(setting, device)
        budget = self.regret_budget or defaults.DEFAULT_RELATIVE_BUDGET * shape.width
        step_count = self.steps or defaults.choose_step_count(shape, budget)
        controller = MultiplierController(budget, shape, step_count, device)
        audit_row_count = defaults.choose_audit_row_count(sampler, step_count)

        def sample_inputs(step: TrainingStep) -> list[ArrayLike]:
            if step.number in controller.audit_steps:
                controller.run_audit(mechanism, partial(sampler, mechanism, setting, step), audit_row_count)
            return [controller.get_target(step.progress), *sampler.sample_inputs(setting, step)]

        def compute_loss(step: TrainingStep) -> tuple[Tensor, dict[str, Tensor]]:
            batch = sampler.compute_batch(mechanism, step.inputs[1:])
            revenue, regret = batch.revenue, batch.regret.mean()
            multiplier = controller.update_multiplier(regret.detach(), target=step.inputs[0])
            metrics = {
                "revenue": revenue,
                "regret": controller.estimate_audited_regret(regret.detach()),
                "multiplier": multiplier,
            }
            return self._compute_lagrangian(mechanism, setting, batch, step, multiplier), metrics

        loop = self._create_loop(mechanism, step_count, self.is_capturable)
        state = controller.get_state_tensors()
        curve = loop.minimise_loss(compute_loss, mechanism, context, state, sample_inputs)
        with place_mechanism(mechanism, context):
            regret = _estimate_final_regret(
                mechanism, setting, sampler, controller, audit_row_count, context.seed
            )
        return TrainingResult(
            tables={"curve": curve}, regret_budget=budget, training_regret=regret, step_count=step_count
        )

    def _fit_without_misreports(
        self, mechanism: Mechanism, setting: AuctionSetting, context: ExecutionContext
    ) -> TrainingResult:
        shape = setting.shape
        step_count = self.steps or defaults.choose_step_count(
            shape, defaults.DEFAULT_RELATIVE_BUDGET * shape.width
        )

        def compute_loss(step: TrainingStep) -> tuple[Tensor, dict[str, Tensor | float]]:
            batch = sample_truthful_batch(mechanism, setting, step, TRUTHFUL_BATCH_SIZE)
            metrics: dict[str, Tensor | float] = {"revenue": batch.revenue, "regret": math.nan}
            return self._compute_lagrangian(mechanism, setting, batch, step, 0.0), metrics

        curve = self._create_loop(mechanism, step_count).minimise_loss(compute_loss, mechanism, context)
        return TrainingResult(
            tables={"curve": curve},
            regret_budget=0.0,
            regret_tolerance=get_rounding_tolerance(mechanism),
            step_count=step_count,
        )

    def _create_loop(
        self, mechanism: Mechanism, step_count: int, is_capturable: bool = False
    ) -> TrainingLoop:
        learning_rate = self.learning_rate or defaults.choose_learning_rate(mechanism)
        return TrainingLoop(step_count=step_count, learning_rate=learning_rate, is_capturable=is_capturable)

    def _compute_lagrangian(
        self,
        mechanism: Mechanism,
        setting: AuctionSetting,
        batch: RegretBatch,
        step: TrainingStep,
        multiplier: Tensor | float,
    ) -> Tensor:
        batch, weights = self.prepare_gradient_batch(mechanism, batch, step), setting.objective_weights
        objective: Tensor = weights.normalise_weights().combine_terms(
            batch.revenue, batch.welfare if weights.welfare_weight else 0.0
        )
        lagrangian = (multiplier * batch.regret.mean() - objective) / setting.shape.width
        return lagrangian + self.compute_penalty(mechanism, batch, step)


@torch.no_grad()
def _estimate_final_regret(
    mechanism: Mechanism,
    setting: AuctionSetting,
    sampler: MisreportSampler,
    controller: MultiplierController,
    audit_row_count: int,
    seed: int,
) -> float:
    rng = RandomStream(seed).create_substream(2).take_slice(1).create_rng()
    step = TrainingStep(0, 1.0, rng, mechanism.low.device)
    controller.run_audit(mechanism, partial(sampler, mechanism, setting, step), audit_row_count)
    regrets = [
        sampler(mechanism, setting, step._replace(number=number)).regret
        for number in range(FINAL_BATCH_COUNT)
    ]
    return float(controller.estimate_audited_regret(torch.cat(regrets).mean()))
