"""Training mode for the gradients of a user's network. Every other forward pass is in evaluation mode."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from emdcli.learning.regret.misreport_sampler import RegretBatch
from emdcli.mechanisms.base import Mechanism, compute_utilities

EVALUATION_MODULES = (
    nn.modules.dropout._DropoutNd,
    nn.modules.batchnorm._NormBase,
    nn.MultiheadAttention,
    nn.RNNBase,
    nn.RReLU,
)
"""Their training mode makes an outcome random, or dependent on the other profiles of its batch."""
EVALUATION_FUNCTIONS = {
    functional.dropout,
    functional.dropout1d,
    functional.dropout2d,
    functional.dropout3d,
    functional.alpha_dropout,
    functional.feature_alpha_dropout,
    functional.batch_norm,
    functional.rrelu,
}


class _EvaluationFunctions(TorchFunctionMode):
    """Overrides the flag in calls such as `functional.dropout(x, training=self.training)`."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return func(*args, **(kwargs or {}) | ({"training": False} if func in EVALUATION_FUNCTIONS else {}))


@contextmanager
def enable_training_mode(module: nn.Module, seed: int, device: torch.device) -> Iterator[None]:
    """Put `module` in training mode, except for dropout and batch normalisation, then in evaluation mode.

    Noise such as a Gumbel softmax's is a function of `seed`, so that a resumed run is identical.
    """
    module.train()
    for submodule in module.modules():
        if isinstance(submodule, EVALUATION_MODULES):
            submodule.eval()
    is_cpu = device.type == "cpu"
    try:
        with (
            torch.random.fork_rng([] if is_cpu else [device], device_type=device.type),
            _EvaluationFunctions(),
        ):
            (torch.default_generator if is_cpu else torch).manual_seed(seed)
            yield
    finally:
        module.eval()


def compute_training_batch(mechanism: Mechanism, batch: RegretBatch, seed: int) -> RegretBatch:
    """Return `batch` with its outcomes, and the gains of its misreports, recomputed in training mode."""
    values = batch.values

    def compute_outcome(bids: Tensor) -> tuple[Tensor, Tensor]:
        # Both passes use the same noise, which would otherwise count as regret.
        with enable_training_mode(mechanism, seed, bids.device):
            return mechanism.compute_outcome(bids)

    allocation, payments = compute_outcome(values)
    batch = batch._replace(allocation=allocation, payments=payments)
    if batch.misreports is None:
        return batch
    deviations = torch.arange(len(values), device=values.device), batch.bidder
    misreported_outcome = compute_outcome(values.index_put(deviations, batch.misreports))
    gains = compute_utilities(values, *misreported_outcome) - compute_utilities(values, allocation, payments)
    return batch._replace(regret=gains[deviations].relu())
