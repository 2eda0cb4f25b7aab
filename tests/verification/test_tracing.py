"""Supported operations in a user's network, and the errors for unsupported ones."""

import numpy as np
import pytest
import torch
from torch import nn

from emdcli.certification.regret.bnb import BranchAndBoundCertifier
from emdcli.domains.multi_item import MultiItem
from emdcli.mechanisms.neural.module_adapter import ModuleAdapter
from emdcli.runtime.errors import InputError
from tests.verification.example_networks import assert_sound, sample_profiles

SETTING = MultiItem(bidders=2, items=2)


def make_network(operation):
    class Net(nn.Module):
        def __init__(self, bidders, items):
            super().__init__()
            self.first, self.second = nn.Linear(4, 6), nn.Linear(6, 8)

        def forward(self, bids):
            scores, fractions = self.second(operation(3 * self.first(bids.view(-1, 4)))).split([6, 2], dim=-1)
            allocation = torch.softmax(3 * scores.view(bids.size(0), 3, 2), dim=1)[:, :2]
            return allocation, fractions.sigmoid() * (allocation * bids).sum(dim=2)

    torch.manual_seed(0)
    return ModuleAdapter(SETTING.shape, model={"_target_": Net}).eval().requires_grad_(False)


def update_in_place(x):
    y = x.clone()
    y += x.flip(1)
    y *= 0.5
    y -= 0.1
    y /= 2
    y[:, 0] *= x[:, 1]
    y[:, 2:4].relu_()
    y[:, 5] = 0.3
    return y.clamp_(max=1)


def accumulate_into_constant(x):
    total = torch.zeros_like(x)
    total += x
    return total


def update_alias(x):
    x.view(-1, 2, 3).mul_(2)
    return x


def catch_trace_error(x):
    try:
        return x + (x > 100)
    except Exception:
        return x


@pytest.mark.parametrize(
    "operation",
    [
        nn.Sequential(nn.ReLU(inplace=True), nn.Dropout(0.5)).eval(),
        nn.Tanh(),
        nn.LeakyReLU(0.1),
        nn.Softplus(),
        lambda x: x.abs() - x.clamp(-0.5, 0.5),
        lambda x: (1 - x) * x / 2,
        lambda x: x - x.amax(1, keepdim=True) + x.amin(-1)[:, None],
        lambda x: torch.maximum(x, -x.flip(1)) @ torch.eye(6).to(x),
        lambda x: x - x.max(1, keepdim=True).values + torch.min(x, dim=1)[0][:, None],
        lambda x: torch.max(x, x.flip(1)) - x.view(-1, 2, 3).amax((1, 2))[:, None],
        lambda x: (x.view(-1, 3, 2) @ x[:, :4].view(-1, 2, 2)).flatten(1) / 4,
        lambda x: x.detach() + x.data,
        update_in_place,
        accumulate_into_constant,
    ],
)
def test_supported_operation_has_sound_bounds(operation):
    network, certifier = make_network(operation), BranchAndBoundCertifier()
    certifier.check_mechanism(network, SETTING)
    profiles = sample_profiles(network, 3)
    columns = certifier.create_regret_evaluator(network)(profiles, 1)
    assert not columns["open"].any()
    assert_sound(network, profiles, 1, columns)


@pytest.mark.parametrize(
    ("operation", "reason"),
    [
        (nn.GELU(), "gelu"),
        (nn.Softplus(beta=2), "softplus"),
        (lambda x: 1 / (2 + x), "div"),
        (lambda x: x / x.sum(), "div"),
        (lambda x: x if x.sum() > 0 else -x, "gt"),
        (lambda x: x.div(2, rounding_mode="floor"), "div"),
        (lambda x: x.to(torch.int64).to(x), "another type"),
        (lambda x: x.sort().values, "sort"),
        (lambda x: x * x[0, 0].item(), "item"),
        (lambda x: x * float(x[0, 0]), "float"),
        (lambda x: torch.from_numpy(x.numpy()), "numpy"),
        (lambda x: torch.from_numpy(np.asarray(x)), "array"),
        (lambda x: x.new_tensor(x.tolist()), "tolist"),
        (lambda x: torch.tensor(x), "outside the traced graph"),
        (lambda x: x.new_tensor(x), "new_tensor"),
        (lambda x: x * (torch.tensor(x) > 100), "outside the traced graph"),
        (lambda x: x * (x.max(1, keepdim=True).indices == 0), "indices"),
        (lambda x: x.gather(1, x.max(1, keepdim=True).indices) + x, "gather|indices"),
        (lambda x: torch.add(x, 1, out=x), "out="),
        (catch_trace_error, "gt"),
        (update_alias, "another view"),
        (lambda x: (total := torch.zeros_like(x), total.add_(x))[0], "overwrote"),
        (lambda x: x.repeat(1, 400).relu()[:, :6], "too large"),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_unsupported_operation_is_named_in_error(operation, reason):
    with pytest.raises(InputError, match=f"({reason}).*use certifier=audit"):
        BranchAndBoundCertifier().check_mechanism(make_network(operation), SETTING)


def test_error_names_source_line():
    with pytest.raises(InputError, match=r"`erf`.*test_tracing\.py:\d+: `.*x\.erf\(\)"):
        BranchAndBoundCertifier().check_mechanism(make_network(lambda x: x.erf()), SETTING)


@pytest.mark.parametrize(
    "operation",
    [
        lambda x: x if len(x) > 1 else 0.5 * x,
        lambda x: x if type(x) is torch.Tensor else 0 * x,
        lambda x: x if x.dtype == torch.float32 else 0 * x,
        lambda x: x - x.mean(0),
        lambda x: x + 0.01 * torch.rand(6),
    ],
)
def test_network_that_differs_from_its_trace_gets_no_certificate(operation):
    with pytest.raises(InputError, match="does not compute what its trace shows"):
        BranchAndBoundCertifier().create_regret_evaluator(make_network(operation))


def test_hook_is_part_of_the_proved_network():
    network = make_network(nn.ReLU())
    network.net.register_forward_hook(lambda _, inputs, outputs: (outputs[0], outputs[1] + inputs[0].sum(2)))
    profiles = sample_profiles(network, 3)
    columns = BranchAndBoundCertifier().create_regret_evaluator(network)(profiles, 0)
    assert (columns["found"] > 0.5 * profiles[:, 0].sum(1).numpy()).all()
    assert_sound(network, profiles, 0, columns)
