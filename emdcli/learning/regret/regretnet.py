"""`search=regretnet`: the built-in RegretNet, or a user's network, on the shared trainer."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from emdcli.learning.regret.default_hyperparameters import choose_network_options, validate_hidden_sizes
from emdcli.learning.regret.misreport_sampler import RegretBatch
from emdcli.learning.regret.trainer import RegretTrainer
from emdcli.learning.regret.training_mode import compute_training_batch, enable_training_mode
from emdcli.learning.training_loop import TrainingStep
from emdcli.mechanisms.auction_setting import AuctionSetting
from emdcli.mechanisms.base import Mechanism
from emdcli.mechanisms.fairness import Fairness
from emdcli.mechanisms.feasibility import require_feasible
from emdcli.mechanisms.neural.module_adapter import ModuleAdapter
from emdcli.mechanisms.neural.regretnet import RegretNet
from emdcli.runtime.errors import require_input

IR_PENALTY_WEIGHT = 50.0
GPU_FEASIBILITY_CHECK_INTERVAL = 20
"""In steps. A check synchronizes with the host."""


@dataclass(kw_only=True)
class RegretNetSearch(RegretTrainer):
    """`model` holds a user's class, or its import path, as `_target_`, and its keyword arguments."""

    hidden: list[int] | None = None
    model: dict[str, Any] = field(default_factory=lambda: {"_target_": None})

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_hidden_sizes(self.hidden)
        require_input(
            self.hidden is None or not self._has_user_model,
            "search.hidden would not be used with search.model; pass sizes as keys of search.model",
        )

    @property
    def _has_user_model(self) -> bool:
        return any(value is not None for value in self.model.values())

    @property
    def is_capturable(self) -> bool:
        return not self._has_user_model

    def build_fairness(self, setting: AuctionSetting) -> Fairness | None:
        """Return the fairness constraint to train for, or None."""
        return None

    def build_network(self, setting: AuctionSetting) -> Mechanism:
        fairness = self.build_fairness(setting)
        fairness_options = fairness.to_record() if fairness else None
        if not self._has_user_model:
            return RegretNet(
                setting.shape,
                fairness=fairness_options,
                **choose_network_options(setting, self.hidden, fairness),
            )
        mechanism = ModuleAdapter(setting.shape, model=self.model, fairness=fairness_options).eval()
        _validate_network(mechanism)
        return mechanism

    def prepare_gradient_batch(
        self, mechanism: Mechanism, batch: RegretBatch, step: TrainingStep
    ) -> RegretBatch:
        """Check a user's network for feasibility, and recompute it in training mode. Ours has no modes."""
        if not self._has_user_model:
            return batch
        is_check_due = batch.values.is_cpu or step.number % GPU_FEASIBILITY_CHECK_INTERVAL == 0
        # The training loop reports non-finite outputs as divergence.
        if is_check_due and batch.allocation.isfinite().all() and batch.payments.isfinite().all():
            require_feasible(mechanism.shape, batch.allocation, batch.payments)
        return compute_training_batch(mechanism, batch, int(step.rng.integers(2**63)))

    def compute_penalty(self, mechanism: Mechanism, batch: RegretBatch, step: TrainingStep) -> Tensor | float:
        """For a user's network, return a penalty on IR violation."""
        if not self._has_user_model:
            return 0.0
        return IR_PENALTY_WEIGHT * batch.ir_violation / mechanism.shape.width


def _validate_network(mechanism: ModuleAdapter) -> None:
    """Raise InputError if `mechanism` has no gradient, or an output depends on other rows of the batch."""
    bids = torch.lerp(mechanism.low, mechanism.high, torch.rand(256, *mechanism.low.shape))
    allocation, payments = mechanism(bids)
    with enable_training_mode(mechanism, 0, bids.device):
        has_gradient = any(output.requires_grad for output in mechanism.compute_outcome(bids))
    require_input(
        has_gradient,
        f"{mechanism.name} has nothing to train: no gradient reaches its weights. search=load would audit it",
    )
    subset_allocation, subset_payments = mechanism(bids[:8])
    require_input(
        torch.allclose(subset_allocation, allocation[:8], atol=1e-4)
        and torch.allclose(subset_payments, payments[:8], atol=1e-4 * mechanism.unit),
        f"the outcome that {mechanism.name} gives a profile must depend on that profile's bids alone",
    )
