"""`search=certifiable`: the sparsemax network, on the shared trainer."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import cast

import torch
from torch import Tensor, nn

from emdcli.learning.regret.default_hyperparameters import validate_hidden_sizes
from emdcli.learning.regret.misreport_sampler import RegretBatch
from emdcli.learning.regret.trainer import RegretTrainer
from emdcli.learning.results import TrainingResult
from emdcli.learning.training_loop import TrainingStep
from emdcli.mechanisms.auction_setting import AuctionSetting
from emdcli.mechanisms.base import Mechanism, compute_utilities
from emdcli.mechanisms.certifiable import PAYMENTS, CertifiableNetwork
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import require_at_least, require_choice, require_input

INPUT_SPAN = 4.0
STABILITY_PROFILE_COUNT = 64


@dataclass(kw_only=True)
class CertifiableSearch(RegretTrainer):
    """Trains the network of Curry et al. (2020). `conf/search/certifiable.yaml` describes the fields."""

    payment: str = "fraction"
    hidden: list[int] = field(default_factory=lambda: [64, 64])
    ir_penalty: float = 20.0
    distill: float = 0.0
    stability: float = 0.0
    _teacher: Mechanism | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("search.payment", self.payment, PAYMENTS)
        validate_hidden_sizes(self.hidden)
        for key in ("ir_penalty", "distill", "stability"):
            require_at_least(f"search.{key}", getattr(self, key), 0)
        require_input(
            self.payment == "linear" or not self.distill,
            "search.distill teaches a linear payment from a fraction network; add search.payment=linear",
        )

    @property
    def is_capturable(self) -> bool:
        return not self.stability

    def build_network(self, setting: AuctionSetting) -> Mechanism:
        return CertifiableNetwork(setting.shape, self.payment, self.hidden)

    def fit_mechanism(
        self, mechanism: Mechanism, setting: AuctionSetting, context: ExecutionContext
    ) -> TrainingResult:
        """Train `mechanism` in place, after a teacher network if `distill` is positive."""
        student = replace(self)
        if self.distill:
            search = replace(self, payment="fraction", distill=0.0, stability=0.0)
            student._teacher = search.build_mechanism(setting, context)
            search.fit_mechanism(student._teacher, setting, context.create_subcontext("teacher"))
        with _normalize_units(cast(CertifiableNetwork, mechanism)):
            return RegretTrainer.fit_mechanism(student, mechanism, setting, context)

    def compute_penalty(self, mechanism: Mechanism, batch: RegretBatch, step: TrainingStep) -> Tensor | float:
        """Return the weighted sum of the IR, distillation and ReLU stability terms."""
        width, total = mechanism.shape.width, torch.zeros((), device=step.device)
        if self.payment == "linear":
            ir_violations = (-compute_utilities(batch.values, batch.allocation, batch.payments)).relu()
            total = total + self.ir_penalty * ir_violations.sum(1).mean() / width
        if self._teacher is not None:
            with torch.no_grad():
                allocation, payments = self._teacher.to(step.device).compute_outcome(batch.values)
            errors = (batch.allocation - allocation).square().sum(2) + (
                (batch.payments - payments) / width
            ) ** 2
            total = total + self.distill * errors.sum(1).mean()
        if self.stability:
            profiles = batch.values[:: max(1, len(batch.values) // STABILITY_PROFILE_COUNT)]
            bidder = step.number % mechanism.shape.bidder_count
            # The weight increases linearly: a full initial weight would stabilize untrained units.
            weight = self.stability * step.progress
            total = total + weight * compute_instability(
                cast(CertifiableNetwork, mechanism), profiles, bidder
            )
        return total


def compute_instability(network: CertifiableNetwork, profiles: Tensor, bidder: int) -> Tensor:
    """Return the ReLU stability regulariser Σ −tanh(1 + l·u), averaged over `profiles`.

    [l, u] bounds a unit's pre-activation, by interval arithmetic, over all bids of `bidder`. `profiles` is
    (batch, bidders, items), and `network` must be inside `_normalize_units`.
    """
    midpoint = profiles.clone()
    midpoint[:, bidder] = (network.low[bidder] + network.high[bidder]) / 2
    radius = torch.zeros_like(network.low)
    radius[bidder] = INPUT_SPAN / 2 * (network.high[bidder] > network.low[bidder])
    midpoint, radius, total = midpoint.flatten(1), radius.flatten(), profiles.new_zeros(())
    for layer in cast(list[nn.Linear], network.trunk):
        midpoint, radius = layer(midpoint), radius @ layer.weight.abs().T
        low, high = midpoint - radius, midpoint + radius
        total = total - torch.tanh(1 + low * high).sum(1).mean()
        midpoint, radius = (high.relu() + low.relu()) / 2, (high.relu() - low.relu()) / 2
    return total


@contextmanager
def _normalize_units(network: CertifiableNetwork) -> Iterator[None]:
    """Normalize the inputs and scale the payment head by hooks; on exit, fold both into the weights."""
    shape, first_layer, head = network.shape, cast(nn.Linear, network.trunk[0]), network.payment
    is_linear = network.options["payment"] == "linear"
    gain = shape.width if is_linear else 10.0
    offset = (
        float(shape.high.sum()) / (2 * shape.bidder_count * (shape.bidder_count + 1)) if is_linear else 0.0
    )

    def get_input_transform() -> tuple[Tensor, Tensor]:
        low, high = network.low.flatten(), network.high.flatten()
        return (low + high) / 2, torch.where(high > low, INPUT_SPAN / (high - low), 0)

    def normalize_inputs(_: object, inputs: tuple[Tensor]) -> Tensor:
        centre, scale = get_input_transform()
        return (inputs[0] - centre) * scale

    with (
        first_layer.register_forward_pre_hook(normalize_inputs),
        head.register_forward_hook(lambda _, inputs, output: offset + gain * output),
    ):
        yield
    with torch.no_grad():
        centre, scale = get_input_transform()
        first_layer.weight *= scale
        first_layer.bias.sub_(first_layer.weight @ centre)
        head.weight *= gain
        head.bias.mul_(gain).add_(offset)
