import json
from dataclasses import replace

import pytest
import torch

from emdcli.certification.regret.bnb import BranchAndBoundCertifier
from emdcli.certification.regret.global_regret import GlobalRegretCertifier
from emdcli.domains.multi_item import MultiItem
from emdcli.mechanisms.certifiable import CertifiableNetwork
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import InputError
from emdcli.storage.checkpoints import FileCheckpointStore
from emdcli.verification.global_regret import CellSearcher
from reference.certified_networks import WORST_CASE_REGRETS, load_certified_network
from tests.verification.example_networks import (
    WEIGHT_REGIMES,
    compute_gains,
    make_random_network,
    make_spike_network,
    sample_profiles,
)


def clear_seconds(bounds):
    return replace(bounds, seconds=0)


@pytest.mark.parametrize("weights", WEIGHT_REGIMES)
@pytest.mark.parametrize(
    "architecture", ["fraction", "three bidders", "shifted range", "shared", "unit demand"]
)
def test_upper_bound_is_sound_and_witness_attains_lower_bound(architecture, weights):
    network = make_random_network(architecture, weights, seed=1)
    bounds = GlobalRegretCertifier(boxes=10_000).compute_global_bounds(network, ExecutionContext())
    witness = torch.tensor([bounds.profile])
    replayed = compute_gains(network, witness, bounds.bidder, torch.tensor([[bounds.misreport]]))
    assert replayed.item() == pytest.approx(bounds.lower_bound, abs=1e-5)
    profiles = torch.cat([sample_profiles(network, 30), witness + 0.02 * torch.randn(30, *network.low.shape)])
    evaluate_regret = BranchAndBoundCertifier(boxes=300).create_regret_evaluator(network)
    for bidder in range(network.shape.bidder_count):
        assert (
            evaluate_regret(profiles.clamp(network.low, network.high), bidder)["found"].max()
            <= bounds.upper_bound
        )
    assert architecture != "shifted range" or weights == "large" or not bounds.is_gap_open


def test_narrow_spike_is_found():
    bounds = GlobalRegretCertifier().compute_global_bounds(make_spike_network(), ExecutionContext())
    assert bounds.lower_bound == pytest.approx(0.3, abs=1e-4)
    assert bounds.upper_bound == pytest.approx(0.3, abs=3e-4)


@pytest.mark.parametrize("name", WORST_CASE_REGRETS)
def test_single_bidder_bounds_converge_to_known_maximum(reference_data, name):
    bounds = GlobalRegretCertifier().compute_global_bounds(
        load_certified_network(reference_data, name).network, ExecutionContext()
    )
    assert not bounds.is_gap_open
    assert bounds.lower_bound == pytest.approx(WORST_CASE_REGRETS[name], abs=1e-4)


def test_bounds_are_independent_of_threads_and_interrupts(tmp_path, monkeypatch):
    network, certifier = make_random_network("fraction", "large"), GlobalRegretCertifier(boxes=20_000)
    expected = clear_seconds(certifier.compute_global_bounds(network, ExecutionContext()))
    assert (
        clear_seconds(certifier.compute_global_bounds(network, ExecutionContext(worker_count=2))) == expected
    )
    search_cell, calls = CellSearcher.search_cell, []

    def search_with_interrupt(*arguments):
        calls.append(arguments[1].tolist())
        if len(calls) == 20:
            raise KeyboardInterrupt
        return search_cell(*arguments)

    monkeypatch.setattr(CellSearcher, "search_cell", search_with_interrupt)
    monkeypatch.setattr(FileCheckpointStore, "is_snapshot_due", lambda _: True)
    with pytest.raises(KeyboardInterrupt):
        certifier.compute_global_bounds(network, ExecutionContext(store=FileCheckpointStore(tmp_path)))
    assert (
        clear_seconds(
            certifier.compute_global_bounds(network, ExecutionContext(store=FileCheckpointStore(tmp_path)))
        )
        == expected
    )
    assert calls.count(calls[0]) == 1


def test_box_limit_is_reported_as_open_gap(emd, tmp_path):
    overrides = "certifier.samples=2 certifier.revenue_samples=100 search.steps=5 search.hidden=[8]"
    output = emd(f"run search=certifiable certifier=global certifier.boxes=5 {overrides} out=run")
    assert json.loads((tmp_path / "run/summary.json").read_text())["regret"]["worst"]["open"]
    assert "still open" in " ".join(output.out.split())


def test_too_many_inputs_error_suggests_bnb():
    setting = MultiItem(bidders=3, items=3)
    with pytest.raises(InputError, match="use certifier=bnb"):
        GlobalRegretCertifier().check_mechanism(CertifiableNetwork(setting.shape, "linear", [4]), setting)
