"""The shared optimization loop: learning-rate schedule, checkpoints, training curve and divergence check."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from emdcli.learning.optimizers import BASIS_UPDATE_INTERVAL, LayerOptimizer, Soap
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.cuda_graphs import GraphedFunction
from emdcli.runtime.devices import choose_device, copy_to_device
from emdcli.runtime.errors import EmdError
from emdcli.runtime.random_streams import RandomStream

SNAPSHOT_NAME = "training"
CURVE_POINT_COUNT = 200
WARM_UP_STEP_COUNT = 50


class TrainingStep(NamedTuple):
    """The inputs of one evaluation of the loss."""

    number: int
    """Zero-based."""
    progress: float
    """The completed fraction of training, in [0, 1)."""
    rng: np.random.Generator
    """A function of the seed and `number` only."""
    device: torch.device
    inputs: Sequence[Tensor] = ()
    """The result of the loop's `sample_inputs`, on `device`."""

    def convert_array(self, array: ArrayLike) -> Tensor:
        """Return `array` as a float32 tensor on `device`."""
        return copy_to_device(array, self.device)


type LossFunction = Callable[[TrainingStep], tuple[Tensor, Mapping[str, Tensor | float]]]
"""Returns the loss, of order 1 in any unit of value, and the step's metrics by column of the curve."""


@contextmanager
def seed_torch(seed: int) -> Iterator[None]:
    """Seed torch's CPU generator from `seed` inside the block, and restore its state afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(RandomStream(seed).take_slice(1).seed)
        yield


@dataclass(frozen=True, kw_only=True)
class TrainingLoop:
    """Stochastic gradient descent that resumes from a checkpoint with identical results."""

    step_count: int
    learning_rate: float
    optimizer_class: type[LayerOptimizer] = Soap
    has_cosine_schedule: bool = True
    """Linear warm-up and cosine decay of the learning rate; otherwise it is constant."""
    max_gradient_norm: float = 1.0
    snapshot_interval: int = 1
    """Checkpoints are written only at multiples of this step count."""
    is_capturable: bool = False
    """Whether the loss depends on its step through `inputs` alone, and never synchronizes with the host.

    On a CUDA GPU, the step of such a loss under `Soap` is replayed as a graph."""

    def get_learning_rate(self, step_number: int) -> float:
        """Return the learning rate at the zero-based `step_number`."""
        if not self.has_cosine_schedule:
            return self.learning_rate
        cosine = (1 + math.cos(math.pi * step_number / self.step_count)) / 2
        return self.learning_rate * min(1, (step_number + 1) / WARM_UP_STEP_COUNT) * cosine

    def minimise_loss(
        self,
        compute_loss: LossFunction,
        module: nn.Module,
        context: ExecutionContext,
        state: dict[str, Tensor] | None = None,
        sample_inputs: Callable[[TrainingStep], Sequence[ArrayLike]] = lambda step: (),
    ) -> pd.DataFrame:
        """Train `module` in place, move it to the CPU, and return the training curve.

        `module` is put in evaluation mode, and `compute_loss` must leave it so. On a GPU, the host reads the
        metrics, and detects divergence, only every `BASIS_UPDATE_INTERVAL` steps.

        Args:
            state: by checkpoint key, the tensors that `compute_loss` updates in place between steps.
                It may keep no other state.
            sample_inputs: the host's part of a step, which precedes `compute_loss`.

        Raises:
            EmdError: the loss, its gradient or a parameter is not finite.
        """
        device = choose_device(context.device)
        module.to(device).eval()
        optimizer = self.optimizer_class(module, self.max_gradient_norm)
        groups = {
            "weights": module.state_dict(),
            "optimiser": optimizer.get_state_tensors(),
            "state": state or {},
        }
        tensors = {
            f"{prefix}.{name}": tensor for prefix, group in groups.items() for name, tensor in group.items()
        }
        if (arrays := context.store.load_snapshot(SNAPSHOT_NAME)) is None:
            curve = TrainingCurve(max(1, self.step_count // CURVE_POINT_COUNT))
        else:
            curve = _restore_snapshot(arrays, tensors)
        start = optimizer.step_count = curve.step_count
        stream = RandomStream(context.seed).create_substream(0)
        metric_names: list[str] = []
        pending_results: list[Tensor] = []

        def run_step(inputs: Sequence[Tensor]) -> Tensor:
            """Update `module`, and return the sum of the loss and the gradient's norm, then the metrics."""
            loss, metrics = compute_loss(step._replace(inputs=inputs))
            module.zero_grad()
            loss.backward()
            metric_names[:] = metrics
            scalars = [loss.detach() + optimizer.step(), *metrics.values()]
            return torch.stack([_convert_to_scalar_tensor(scalar, device) for scalar in scalars])

        def record_pending_results() -> None:
            for finiteness_probe, *values in torch.stack(pending_results).tolist():
                if not math.isfinite(finiteness_probe):
                    raise _make_divergence_error(curve.step_count, context)
                curve.add_metrics(dict(zip(metric_names, values, strict=True)))
            pending_results.clear()

        is_graphed = self.is_capturable and device.type == "cuda" and self.optimizer_class is Soap
        execute_step = GraphedFunction(run_step, device) if is_graphed else run_step
        with context.create_progress_bar("Training", self.step_count, "step", start) as bar:
            for number in range(start, self.step_count):
                # A snapshot is written only after the step from it has given a finite loss and gradient.
                is_due = number == 0 or (
                    number % self.snapshot_interval == 0
                    and not pending_results
                    and context.store.is_snapshot_due()
                )
                snapshot = _create_snapshot(tensors, curve) if is_due else None
                rng = stream.take_slice(1, number).create_rng()
                step = TrainingStep(number, number / self.step_count, rng, device)
                inputs = [step.convert_array(array) for array in sample_inputs(step)]
                optimizer.begin_step(self.get_learning_rate(number))
                pending_results.append(execute_step(inputs))
                is_interval_end = (number + 1) % BASIS_UPDATE_INTERVAL == 0
                if device.type == "cpu" or snapshot or is_interval_end or number + 1 == self.step_count:
                    record_pending_results()
                if is_interval_end:
                    optimizer.update_preconditioner()
                if snapshot:
                    context.store.save_snapshot(SNAPSHOT_NAME, snapshot)
                bar.update()
        if not all(parameter.isfinite().all() for parameter in module.parameters()):
            raise _make_divergence_error(self.step_count, context)
        context.store.save_snapshot(SNAPSHOT_NAME, _create_snapshot(tensors, curve))
        module.cpu().zero_grad()
        return curve.to_table()


@dataclass
class TrainingCurve:
    """The mean of each metric over consecutive windows of `window_size` steps."""

    window_size: int
    step_count: int = 0
    window_sums: list[dict[str, float]] = field(default_factory=list)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> TrainingCurve:
        return cls(record["window"], record["steps"], record["totals"])

    def to_record(self) -> dict[str, Any]:
        return {"window": self.window_size, "steps": self.step_count, "totals": self.window_sums}

    def add_metrics(self, metrics: dict[str, float]) -> None:
        """Record the `metrics` of the next step."""
        if self.step_count % self.window_size == 0:
            self.window_sums.append(dict.fromkeys(metrics, 0.0))
        for name, value in metrics.items():
            self.window_sums[-1][name] += value
        self.step_count += 1

    def to_table(self) -> pd.DataFrame:
        """Return one row per window: `step`, the step count at its end, and the mean of each metric."""
        last_steps = np.minimum(self.window_size * np.arange(1, len(self.window_sums) + 1), self.step_count)
        table = pd.DataFrame(self.window_sums).div(np.diff(last_steps, prepend=0), axis=0)
        table.insert(0, "step", last_steps)
        return table


def _convert_to_scalar_tensor(scalar: Tensor | float, device: torch.device) -> Tensor:
    if isinstance(scalar, Tensor):
        return scalar.detach().float()
    return torch.full((), scalar, dtype=torch.float32, device=device)


def _create_snapshot(tensors: dict[str, Tensor], curve: TrainingCurve) -> dict[str, Any]:
    arrays = {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}
    return arrays | {"curve": np.bytes_(json.dumps(curve.to_record()))}


def _restore_snapshot(arrays: dict[str, Any], tensors: dict[str, Tensor]) -> TrainingCurve:
    for name, tensor in tensors.items():
        tensor.copy_(torch.from_numpy(arrays[name]))
    return TrainingCurve.from_record(json.loads(arrays["curve"].item()))


def _make_divergence_error(step_number: int, context: ExecutionContext) -> EmdError:
    directory = context.store.directory
    hint = f"; the last good checkpoint is in {directory}" if directory and step_number else ""
    return EmdError(
        f"training diverged at step {step_number}: the loss or its gradient is not finite. "
        f"Try a lower search.learning_rate{hint}"
    )
