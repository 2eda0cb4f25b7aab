import json
import subprocess
import sys

import pytest
import torch
from torch import nn

from emdcli.learning.optimizers import Adam, Soap
from emdcli.learning.training_loop import TrainingLoop, seed_torch
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import EmdError
from emdcli.storage import checkpoints


def fit_regression(**options):
    """Return the final error on a least-squares problem with a condition number of 10⁶."""
    with seed_torch(0):
        layer, rotation = nn.Linear(8, 3), torch.linalg.qr(torch.randn(8, 8))[0]
        inputs = torch.randn(64, 8) * torch.logspace(0, -3, 8) @ rotation
        targets = inputs @ torch.randn(8, 3) + 1

    def compute_loss(step):
        error = (layer(inputs) - targets).square().mean()
        return error, {"error": error.item()}

    return TrainingLoop(**options).minimise_loss(compute_loss, layer, ExecutionContext())["error"].iloc[-1]


def test_soap_converges_faster_than_adam_on_an_ill_conditioned_problem():
    soap, adam = (
        fit_regression(step_count=1000, learning_rate=0.2, optimizer_class=cls) for cls in (Soap, Adam)
    )
    assert soap < adam / 3


def test_adam_matches_the_torch_optimizer():
    with seed_torch(0):
        layer, inputs = nn.Linear(3, 2), torch.randn(5, 3)
    weights = [parameter.detach().clone().requires_grad_() for parameter in layer.parameters()]
    loop = TrainingLoop(
        step_count=20,
        learning_rate=0.1,
        optimizer_class=Adam,
        has_cosine_schedule=False,
        max_gradient_norm=float("inf"),
    )
    loop.minimise_loss(lambda step: (layer(inputs).cosh().sum(), {}), layer, ExecutionContext())
    adam = torch.optim.Adam(weights, lr=0.1)
    for _ in range(20):
        adam.zero_grad()
        nn.functional.linear(inputs, *weights).cosh().sum().backward()
        adam.step()
    torch.testing.assert_close(list(layer.parameters()), weights)


def test_curve_averages_windows_of_steps():
    layer = nn.Linear(1, 1)
    loop = TrainingLoop(step_count=401, learning_rate=0.1, optimizer_class=Adam)
    curve = loop.minimise_loss(
        lambda step: (layer.bias.sum(), {"number": step.number}), layer, ExecutionContext()
    )
    assert curve.iloc[[0, 1, -1]].to_numpy().tolist() == [[2, 0.5], [4, 2.5], [401, 400]]


def test_divergence_raises_error_and_keeps_the_last_finite_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SNAPSHOT_SECONDS", 0)
    layer, context = nn.Linear(1, 1), ExecutionContext(store=checkpoints.FileCheckpointStore(tmp_path))
    nn.init.ones_(layer.bias)
    loop = TrainingLoop(step_count=50, learning_rate=0.3, optimizer_class=Adam, has_cosine_schedule=False)
    with pytest.raises(EmdError, match=r"diverged at step 4.*last good checkpoint"):
        loop.minimise_loss(lambda step: (layer.bias.log().sum(), {}), layer, context)
    assert context.store.load_snapshot("training")["weights.bias"].item() == pytest.approx(0.1, abs=1e-5)


@pytest.mark.parametrize(
    ("optimizer_class", "names"),
    [
        (Adam, ["mean", "square"]),
        (Soap, ["mean", "square", "left", "right", "left_covariance", "right_covariance"]),
    ],
)
def test_checkpoint_has_the_format_1_keys(tmp_path, optimizer_class, names):
    layer, context = nn.Linear(3, 2), ExecutionContext(store=checkpoints.FileCheckpointStore(tmp_path))
    loop = TrainingLoop(step_count=1, learning_rate=0.1, optimizer_class=optimizer_class)
    loop.minimise_loss(lambda step: (layer.bias.sum(), {"revenue": 2.0}), layer, context)
    arrays = context.store.load_snapshot("training")
    assert set(arrays) == {
        "curve",
        "weights.weight",
        "weights.bias",
        *(f"optimiser.0.{name}" for name in names),
    }
    assert arrays["optimiser.0.mean"].shape == (2, 4)
    assert json.loads(arrays["curve"].item()) == {"window": 1, "steps": 1, "totals": [{"revenue": 2.0}]}


def test_optimizers_do_not_import_dynamo():
    program = """
import sys, torch
from emdcli.learning.optimizers import Adam, Soap
for optimizer_class in (Adam, Soap):
    optimizer = optimizer_class(torch.nn.Linear(2, 2))
    optimizer.begin_step(0.1)
    optimizer.step()
assert "torch._dynamo" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
