"""Networks that are hard to bound, and a sampling check of regret bounds."""

import torch
from torch import nn

from emdcli.certification.regret.misreports import MisreportUtility
from emdcli.domains.multi_item import MultiItem
from emdcli.mechanisms.certifiable import CertifiableNetwork
from emdcli.mechanisms.neural.regretnet import RegretNet
from emdcli.mechanisms.neural.regretnet_paper import PaperRegretNet
from emdcli.values.uniform import UniformValues

HIDDEN_WIDTHS = [10, 8]
SPIKE = (0.6137, 0.2719)


def make_shape(bidders=2, items=2, demand="additive", low=0.0, high=1.0):
    return MultiItem(
        bidders=bidders, items=items, demand=demand, values=UniformValues(low=low, high=high)
    ).shape


PIECEWISE_LINEAR = {
    "fraction": lambda: CertifiableNetwork(make_shape(), "fraction", HIDDEN_WIDTHS),
    "linear": lambda: CertifiableNetwork(make_shape(), "linear", HIDDEN_WIDTHS),
    "three bidders": lambda: CertifiableNetwork(make_shape(3), "linear", HIDDEN_WIDTHS),
    "shifted range": lambda: CertifiableNetwork(
        make_shape(1, low=[4, 4], high=[16, 7]), "fraction", HIDDEN_WIDTHS
    ),
}
ARCHITECTURES = PIECEWISE_LINEAR | {
    "three items": lambda: CertifiableNetwork(make_shape(1, 3), "fraction", HIDDEN_WIDTHS),
    "shared": lambda: RegretNet(make_shape(), hidden=HIDDEN_WIDTHS, sharing="bidders"),
    "shared by three": lambda: RegretNet(make_shape(3), hidden=HIDDEN_WIDTHS, sharing="bidders"),
    "exchangeable": lambda: RegretNet(make_shape(), hidden=[4, 4], sharing="bidders_and_items"),
    "unit demand": lambda: RegretNet(make_shape(demand="unit", low=2, high=3), hidden=HIDDEN_WIDTHS),
    "combinatorial": lambda: RegretNet(make_shape(demand="combinatorial"), hidden=HIDDEN_WIDTHS),
    "tanh": lambda: PaperRegretNet(make_shape(), hidden=HIDDEN_WIDTHS),
}
WEIGHT_REGIMES = ("dense", "dead", "large")


def make_random_network(architecture, weights="dense", seed=0):
    torch.manual_seed(seed)
    network = ARCHITECTURES[architecture]().eval().requires_grad_(False)
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            layer.weight *= 6 if weights == "large" else 2
            if weights == "dead":
                layer.weight *= torch.rand_like(layer.weight) < 0.5
                layer.weight[0] = 0
                if layer.bias is not None:
                    layer.bias[1::3] = -30
    return network


def make_spike_network(radius=1e-3):
    """Allocate both items for 0.5, minus a rebate of up to 0.3 for bids within `radius` of `SPIKE`."""
    network = CertifiableNetwork(make_shape(1), "linear", [4, 1]).requires_grad_(False)
    directions = torch.cat([torch.eye(2), -torch.eye(2)])
    state = {
        "trunk.0.weight": directions,
        "trunk.0.bias": -directions @ torch.tensor(SPIKE),
        "trunk.1.weight": torch.full((1, 4), -1 / radius),
        "trunk.1.bias": torch.ones(1),
        "allocation.weight": torch.zeros(4, 1),
        "allocation.bias": torch.tensor([2.0, 2, 0, 0]),
        "payment.weight": torch.tensor([[-0.3]]),
        "payment.bias": torch.tensor([0.5]),
    }
    network.load_state_dict(state)
    return network


def sample_profiles(network, profile_count):
    return torch.lerp(network.low, network.high, torch.rand(profile_count, *network.low.shape))


def compute_gains(network, profiles, bidder, bids):
    """Return the gains (profiles, candidates) of `bids` (profiles, candidates, goods), by forward pass."""
    objective = MisreportUtility(network, profiles, bidder)
    return objective.compute_utility(objective.project_bids(bids)) - objective.compute_utility(
        objective.truthful_bids
    )


def assert_sound(network, profiles, bidder, columns):
    """Assert that no sampled bid exceeds `bound`, and that `misreport` attains `found`."""
    misreports = torch.tensor(columns["misreport"])[:, None]
    low, high = network.low[bidder], network.high[bidder]
    distant_bids = low + (high - low) * (1.2 * torch.rand(len(profiles), 3000, len(low)) - 0.1)
    nearby_bids = (
        misreports
        + (high - low) * torch.randn(len(profiles), 1000, len(low)) * torch.logspace(-6, -1, 1000)[:, None]
    )
    sampled_gains = (
        compute_gains(network, profiles, bidder, torch.cat([distant_bids, nearby_bids], 1)).amax(1).numpy()
    )
    assert (sampled_gains <= columns["bound"]).all()
    replayed_gains = compute_gains(network, profiles, bidder, misreports)[:, 0].numpy()
    assert (abs(replayed_gains - columns["found"]) <= columns["allowance"]).all()
