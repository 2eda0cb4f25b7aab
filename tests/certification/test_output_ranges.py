"""Intervals and bounds use ranges derived from the network, which must be a pure function."""

import itertools
import random

import numpy as np
import pytest
import torch
from torch import nn

from emdcli.certification.output_ranges import derive_outcome_ranges
from emdcli.certification.regret.audit import RegretAudit
from emdcli.certification.regret.bnb import BranchAndBoundCertifier
from emdcli.certification.regret.global_regret import GlobalRegretCertifier
from emdcli.domains.multi_item import MultiItem
from emdcli.mechanisms.neural.module_adapter import ModuleAdapter
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import EmdError, InputError
from emdcli.values.uniform import UniformValues
from emdcli.verification.graph_check import bound_outputs, build_verified_graph
from emdcli.verification.probes import generate_probe_bids
from tests.verification.example_networks import ARCHITECTURES, make_random_network

SETTING = MultiItem(bidders=1, items=2)
SMALL_SAMPLE_OPTIONS = {"samples": 4, "revenue_samples": 2000}


def build_network(compute_payments, compute_allocation=lambda bids: 0.5 * bids, setting=SETTING):
    class Net(nn.Module):
        def __init__(self, bidders, items):
            super().__init__()

        def forward(self, bids):
            return compute_allocation(bids), compute_payments(bids.sum(2))

    return ModuleAdapter(setting.shape, model={"_target_": Net}).eval()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_derived_ranges_contain_every_output(architecture):
    network = make_random_network(architecture, "large")
    allocation, payments = network(generate_probe_bids(network, 2000))
    outputs = torch.cat([allocation.flatten(1), payments], 1).numpy()
    shape, revenue = network.shape, derive_outcome_ranges(network).revenue
    low, high = bound_outputs(build_verified_graph(network), shape.low.ravel(), shape.high.ravel())
    assert (low - 1e-4 <= outputs).all() and (outputs <= high + 1e-4).all()
    assert revenue.low - 1e-4 <= payments.sum(1).min() and payments.sum(1).max() <= revenue.high + 1e-4


@pytest.mark.parametrize("certifier", [BranchAndBoundCertifier, GlobalRegretCertifier])
@pytest.mark.parametrize("slope", [50, -50])
def test_large_and_negative_payments_have_valid_bounds(certifier, slope):
    network = build_network(lambda total: slope * total, lambda bids: torch.full_like(bids, 0.5))
    certificate = certifier(**SMALL_SAMPLE_OPTIONS).certify_mechanism(network, SETTING, ExecutionContext())
    table, summary = certificate.tables["regret"], certificate.to_summary()
    totals = table["v_0_0"] + table["v_0_1"]
    expected = 50 * (totals if slope > 0 else 2 - totals)
    assert table["found"].to_numpy() == pytest.approx(expected, abs=1e-3)
    assert (table["bound"] >= expected).all() and summary["regret"]["expected_bound"] >= 50
    assert summary["revenue"]["low"] < slope < summary["revenue"]["high"]
    assert certifier is BranchAndBoundCertifier or summary["regret"]["worst"]["bound"] == pytest.approx(
        100, abs=1e-2
    )


def test_revenue_interval_covers_a_rare_large_rebate():
    # The mean of max(total − (2 − w), 0) is w³/6, here with w = 0.002.
    network = build_network(lambda total: -6e9 * (total - 1.998).relu())
    summary = (
        RegretAudit(**SMALL_SAMPLE_OPTIONS)
        .certify_mechanism(network, SETTING, ExecutionContext())
        .to_summary()
    )
    assert summary["revenue"]["mean"] == 0 and summary["revenue"]["low"] < -8 and summary["ranges_derived"]


def test_intervals_without_derived_range_are_labelled_estimates():
    certificate = RegretAudit(**SMALL_SAMPLE_OPTIONS).certify_mechanism(
        build_network(torch.erf), SETTING, ExecutionContext()
    )
    assert not certificate.to_summary()["ranges_derived"]
    assert sum("estimate, not a guarantee" in sentence for sentence in certificate.guarantees) == 2
    assert not any("With probability" in sentence for sentence in certificate.guarantees)


def test_allocation_above_one_at_an_extreme_bid_is_rejected():
    network = build_network(lambda total: total, lambda bids: 1e4 * (bids - 0.9998).relu())
    with pytest.raises(EmdError, match="oversells"):
        BranchAndBoundCertifier().check_mechanism(network, SETTING)


@pytest.mark.parametrize("certifier", [RegretAudit, BranchAndBoundCertifier])
@pytest.mark.parametrize(
    ("compute_payments", "cause"),
    [
        (lambda total: total + (torch.rand(()) < 1e-9), "random numbers"),
        (lambda total: total + (random.random() < 1e-9), "random numbers"),
        (lambda total, rng=np.random.default_rng(0): total * rng.random(), "is random"),  # noqa: B008
        (lambda total, calls=itertools.count(): total + next(calls), "keeps state"),  # noqa: B008
        (lambda total: total * (len(total) > 1000), "batch size"),
        (lambda total: total - total.mean(), "other profiles"),
    ],
)
def test_impure_network_is_rejected(certifier, compute_payments, cause):
    with pytest.raises(InputError, match=cause):
        certifier().check_mechanism(build_network(compute_payments), SETTING)


def test_state_that_changes_during_certification_is_detected():
    calls = itertools.count()
    network = build_network(lambda total: total * (1 + (next(calls) > 100)))
    with pytest.raises(InputError, match="keeps state"):
        RegretAudit(**SMALL_SAMPLE_OPTIONS).certify_mechanism(network, SETTING, ExecutionContext())


def test_revenue_interval_is_valid_with_cap_below_mechanism_range():
    capped = MultiItem(bidders=1, items=2, values=UniformValues(cap=0.8))
    network = build_network(lambda total: total)
    certifier = RegretAudit(samples=1, revenue_samples=50_000)
    revenue = certifier.certify_mechanism(network, capped, ExecutionContext()).to_summary()["revenue"]
    assert revenue["mean"] == pytest.approx(0.96, abs=0.01) and revenue["low"] < 1 < revenue["high"]
