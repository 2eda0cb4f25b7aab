import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from emdcli.certification.regret.bnb import BranchAndBoundCertifier
from emdcli.certification.regret.misreports import find_best_misreports
from emdcli.domains.multi_item import MultiItem
from emdcli.learning.regret.sinkhorn import SinkhornSearch
from emdcli.mechanisms.certifiable import CertifiableNetwork
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import InputError
from emdcli.storage.checkpoints import FileCheckpointStore
from reference.certified_networks import NETWORK_NAMES, load_certified_network, match_gurobi_regrets
from tests.verification.example_networks import (
    ARCHITECTURES,
    SPIKE,
    WEIGHT_REGIMES,
    assert_sound,
    make_random_network,
    make_spike_network,
    sample_profiles,
)


@pytest.mark.parametrize("weights", WEIGHT_REGIMES)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
@settings(max_examples=2)
@given(seed=st.integers(0, 2**31))
def test_no_misreport_exceeds_upper_bound(architecture, weights, seed):
    network = make_random_network(architecture, weights, seed)
    profiles, bidder = sample_profiles(network, 3), seed % network.shape.bidder_count
    profiles[0] = network.high
    columns = BranchAndBoundCertifier(boxes=5000).create_regret_evaluator(network)(profiles, bidder)
    assert_sound(network, profiles, bidder, columns)
    assert weights != "dense" or network.shape.good_count > 2 or not columns["open"].any()


def test_narrow_spike_that_the_audit_misses_is_found():
    network = make_spike_network()
    profiles = sample_profiles(network, 3)
    assert find_best_misreports(network, profiles, 0).regret_lower_bound.max() < 1e-6
    columns = BranchAndBoundCertifier().create_regret_evaluator(network)(profiles, 0)
    assert columns["found"] == pytest.approx(0.3, abs=1e-4)
    assert columns["misreport"] == pytest.approx(np.tile(SPIKE, (3, 1)), abs=1e-6)
    assert (columns["bound"] >= 0.3).all()
    assert_sound(network, profiles, 0, columns)


@pytest.mark.parametrize("name", NETWORK_NAMES)
def test_bounds_agree_with_gurobi(reference_data, name):
    network, rows, profiles = load_certified_network(reference_data, name)
    bidder = int(rows["bidder"].iloc[-1])
    columns = BranchAndBoundCertifier().create_regret_evaluator(network)(profiles[-12:], bidder)
    assert match_gurobi_regrets(columns, rows[-12:]).all()


@pytest.mark.parametrize("limit", [{"boxes": 3}, {"seconds": 1e-9}])
def test_limit_gives_sound_bounds_with_open_gap(limit):
    network = make_random_network("combinatorial", "large")
    profiles = sample_profiles(network, 4)
    columns = BranchAndBoundCertifier(**limit).create_regret_evaluator(network)(profiles, 0)
    assert columns["open"].any()
    assert (columns["open"] == (columns["bound"] - columns["found"] > 2e-4)).all()
    assert_sound(network, profiles, 0, columns)


def test_result_is_identical_on_two_threads_and_from_checkpoint(tmp_path, monkeypatch):
    network, setting = make_random_network("linear"), MultiItem(bidders=2, items=2)
    certifier = BranchAndBoundCertifier(samples=40, revenue_samples=1000)
    first = certifier.certify_mechanism(
        network, setting, ExecutionContext(store=FileCheckpointStore(tmp_path))
    )
    table, regret = first.tables["regret"], first.to_summary()["regret"]
    assert (table["empirical"] <= table["found"]).all() and (table["found"] <= table["bound"]).all()
    assert 0 < regret["empirical_mean"] <= regret["bound_mean"] < regret["expected_bound"]
    assert regret["open"] == 0
    threaded = certifier.certify_mechanism(network, setting, ExecutionContext(worker_count=2)).tables[
        "regret"
    ]
    pd.testing.assert_frame_equal(threaded.drop(columns="seconds"), table.drop(columns="seconds"))
    monkeypatch.setattr(BranchAndBoundCertifier, "create_solver", lambda *_: None)
    resumed = certifier.certify_mechanism(
        network, setting, ExecutionContext(store=FileCheckpointStore(tmp_path))
    )
    pd.testing.assert_frame_equal(resumed.tables["regret"], table)


def test_default_gap_scales_with_value_range():
    network = make_random_network("shifted range")
    assert BranchAndBoundCertifier().get_target_gap(network) == pytest.approx(12e-4)


def test_unsupported_mechanism_error_suggests_audit():
    unit_demand, many_items = MultiItem(bidders=2, items=2, demand="unit"), MultiItem(bidders=1, items=10)
    with pytest.raises(InputError, match="use certifier=audit"):
        BranchAndBoundCertifier().check_mechanism(
            SinkhornSearch().build_mechanism(unit_demand, ExecutionContext()), unit_demand
        )
    with pytest.raises(InputError, match=r"at most 5 goods.*use certifier=audit"):
        BranchAndBoundCertifier().check_mechanism(
            CertifiableNetwork(many_items.shape, "linear", [4]), many_items
        )


def test_gap_below_rounding_is_rejected():
    with pytest.raises(InputError, match=r"certifier\.gap must be at least"):
        BranchAndBoundCertifier(gap=1e-8).check_mechanism(
            make_random_network("linear"), MultiItem(bidders=2, items=2)
        )


def test_weights_that_are_not_finite_are_rejected():
    network = make_random_network("linear")
    network.trunk[1].weight[0, 0] = torch.nan
    with pytest.raises(InputError, match="not finite"):
        BranchAndBoundCertifier().check_mechanism(network, MultiItem(bidders=2, items=2))
