"""A search limited to a few boxes exposes the raw bounds; a converged one reports only incumbent + gap."""

import numpy as np
import pytest
import torch

from emdcli.verification.builder import create_constant_forms
from emdcli.verification.graph import GraphBuilder
from emdcli.verification.maximiser import GraphMaximiser
from emdcli.verification.tracing import trace_mechanism
from tests.verification.example_networks import ARCHITECTURES, WEIGHT_REGIMES, make_random_network

OFFSET = 1000.0
"""Keeps the output positive, since boxes with a non-positive bound are pruned."""


@pytest.mark.parametrize("weights", WEIGHT_REGIMES)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_bounds_hold_on_boxes_of_every_size(architecture, weights):
    network, rng = make_random_network(architecture, weights).double(), np.random.default_rng(0)
    low, high = network.low.numpy().ravel(), network.high.numpy().ravel()
    builder = GraphBuilder(low.size, 0)
    allocation, payment = trace_mechanism(builder, network, builder.inputs.reshape(*network.low.shape, -1), 0)
    output_weights = rng.normal(size=len(allocation) + 1)
    graph = builder.build_graph(
        output_weights @ np.vstack([allocation, payment]) + create_constant_forms(OFFSET)
    )

    def evaluate_output(points):
        allocation, payments = network.compute_outcome(torch.tensor(points).reshape(-1, *network.low.shape))
        return torch.cat([allocation[:, 0], payments[:, :1]], 1).numpy() @ output_weights + OFFSET

    for size in np.geomspace(1e-3, 1, 12):
        start = low + (1 - size) * (high - low) * rng.random(low.size)
        stop = start + size * (high - low)
        sampled_maximum = evaluate_output(
            start + (stop - start) * rng.uniform(-0.5, 1.5, (500, low.size)).clip(0, 1)
        ).max()
        maximiser = GraphMaximiser(graph, start, stop)
        for max_box_count in (1, 30):
            bounds = maximiser.compute_bounds(np.empty(0), 1e-12, max_box_count, 10)
            assert sampled_maximum <= bounds.upper_bound + 1e-9
        assert bounds.lower_bound == pytest.approx(evaluate_output(bounds.point)[0], abs=1e-9)
