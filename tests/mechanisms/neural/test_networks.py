"""RegretNet, the paper's network and Sinkhorn are feasible and IR for any weights and bids."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from emdcli.domains.multi_item import MultiItem
from emdcli.mechanisms import serialization
from emdcli.mechanisms.base import compute_utilities
from emdcli.mechanisms.neural.regretnet import RegretNet
from emdcli.mechanisms.neural.regretnet_paper import PaperRegretNet
from emdcli.mechanisms.neural.sinkhorn import SinkhornAllocation, SinkhornNetwork
from emdcli.runtime.errors import InputError
from emdcli.values.uniform import UniformValues
from tests.auctions import compute_max_violation

NETWORKS = {
    "dense": lambda shape: RegretNet(shape, hidden=[8, 8]),
    "bidders": lambda shape: RegretNet(shape, hidden=[8], sharing="bidders"),
    "items": lambda shape: RegretNet(shape, hidden=[8, 6], sharing="bidders_and_items"),
    "paper": lambda shape: PaperRegretNet(shape, hidden=[8]),
    "sinkhorn": lambda shape: SinkhornNetwork(shape, hidden=[8], temperature=0.05, iterations=6),
}
DEMANDS = ("additive", "unit", "at_most", "exactly", "combinatorial")


@st.composite
def draw_shape(draw, demand):
    bidders = draw(st.integers(1, 4))
    k = draw(st.integers(1, 8)) if demand in ("at_most", "exactly") else None
    min_item_count = bidders * k if demand == "exactly" else 1
    items = min_item_count + draw(st.integers(0, 2 if demand == "combinatorial" else 9))
    low, high = draw(st.sampled_from([(0, 1), (2, 3), (400, 1600)]))
    return MultiItem(
        bidders=bidders, items=items, demand=demand, k=k, values=UniformValues(low=low, high=high)
    ).shape


def sample_bids(network, count=64):
    """Return bids inside the range, on its boundary, and up to three widths above it."""
    positions = 4 * torch.rand(count, *network.low.shape) ** 3 - 0.05
    return network.low + positions.clamp(min=0) * (network.high - network.low)


@pytest.mark.parametrize(
    ("name", "demand"), [(n, d) for n in NETWORKS for d in DEMANDS if (n, d) != ("sinkhorn", "combinatorial")]
)
@given(data=st.data(), seed=st.integers(0, 1000), gain=st.sampled_from([0, 1, 5, 30]))
def test_outcomes_are_feasible_and_individually_rational(name, demand, data, seed, gain):
    shape = data.draw(draw_shape(demand))
    torch.manual_seed(seed)
    network = NETWORKS[name](shape).requires_grad_(False)
    for parameter in network.parameters():
        parameter *= gain
    bids = sample_bids(network)
    allocation, payments = network(bids)
    assert compute_max_violation(shape, allocation) <= 1e-6
    rounding = 1e-6 * shape.high.max() * shape.k
    assert compute_utilities(bids.double(), allocation, payments).min() >= -rounding
    assert payments.min() >= -rounding


@pytest.mark.parametrize("name", NETWORKS)
def test_saved_network_reproduces_its_outputs(name, tmp_path):
    network = NETWORKS[name](MultiItem(bidders=3, items=4, demand="exactly", k=1).shape)
    serialization.save_mechanism(network, tmp_path / "mechanism.npz")
    bids = sample_bids(network)
    torch.testing.assert_close(serialization.read_mechanism(tmp_path / "mechanism.npz")(bids), network(bids))


@pytest.mark.parametrize("demand", ["additive", "unit"])
def test_shared_weights_are_permutation_equivariant(demand):
    shape = MultiItem(bidders=4, items=3, demand=demand).shape
    bids, bidders, items = torch.rand(16, 4, 3), [2, 0, 1, 3], [1, 0, 2]
    for name, order in (("bidders", [0, 1, 2]), ("items", items)):
        network = NETWORKS[name](shape)
        allocation, payments = network(bids)
        permuted = (allocation[:, bidders][:, :, order], payments[:, bidders])
        torch.testing.assert_close(network(bids[:, bidders][:, :, order]), permuted)


@pytest.mark.parametrize("demand", ["unit", "exactly"])
def test_low_temperature_transport_plan_is_the_optimal_matching(demand):
    scores = np.random.default_rng(0).normal(size=(50, 2, 3))
    transport = SinkhornAllocation(
        MultiItem(items=3, demand=demand).shape, temperature=0.005, iteration_count=400
    )
    plans = transport(torch.tensor(scores[:, :, None] / 0.005)).numpy()
    match_values = scores if demand == "exactly" else scores.clip(min=0)
    best = [table[linear_sum_assignment(table, maximize=True)].sum() for table in match_values]
    np.testing.assert_allclose((plans * scores).sum((1, 2)), best, atol=0.02)


def test_unsupported_settings_are_rejected():
    with pytest.raises(InputError, match="search=regretnet would fit"):
        NETWORKS["sinkhorn"](MultiItem(demand="combinatorial").shape)
    with pytest.raises(InputError, match="4,096"):
        NETWORKS["dense"](MultiItem(bidders=5, items=5, demand="combinatorial").shape)
