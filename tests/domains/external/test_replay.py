import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from emdcli.mechanisms.auction_setting import AuctionShape
from emdcli.mechanisms.neural.module_adapter import ModuleAdapter
from emdcli.mechanisms.replay import save_forward_pass, verify_forward_pass
from emdcli.runtime.replay_errors import ReplayMismatch
from emdcli.storage.checkpoints import FileCheckpointStore
from tests.experiment.example_simulators import Hill

HILL = "domain=custom domain._target_=tests.experiment.example_simulators.Hill measure.samples=50 workers=1"
RANDOM = "search=random search.budget=4"
ORIGINAL_SIMULATE = Hill.simulate


def halve_objective(self, theta, profile, rng, count):
    utilities, objective = ORIGINAL_SIMULATE(self, theta, profile, rng, count)
    return utilities, objective / 2


def edit_one_profile(self, theta, profile, rng, count):
    utilities, objective = ORIGINAL_SIMULATE(self, theta, profile, rng, count)
    return utilities - 0.01 * (profile == ["b", "b"]), objective


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*.*") if path.name != ".lock"}


def test_an_unchanged_simulator_resumes_and_repeats_only_the_replayed_batches(emd, tmp_path):
    log = tmp_path / "calls"
    emd(f"run {HILL} {RANDOM} domain.log_path={log} certifier=none out=run")
    assert log.read_text().split().count("50") == 4 * 3
    emd("resume run search.budget=6")
    assert 6 * 3 < log.read_text().split().count("50") <= 6 * 3 + 2 * 3  # Two replays of 3 profiles.


@pytest.mark.parametrize(
    ("name", "value"),
    [("simulate", halve_objective), ("simulate", edit_one_profile), ("objective_range", (-3, 3))],
)
def test_an_edited_simulator_is_refused_and_the_run_is_unchanged(emd, monkeypatch, name, value):
    emd(f"run {HILL} {RANDOM} measure.samples=2000 out=run")
    files = read_files("run")
    monkeypatch.setattr(Hill, name, value)
    assert "simulator has changed" in emd("resume run search.budget=6", status=2).err
    assert json.loads(Path("run/summary.json").read_text())["status"] == "finished"
    assert read_files("run") == files


def test_a_simulator_repaired_before_its_first_result_resumes(emd, monkeypatch):
    def ignore_seed(self, theta, profile, rng, count):
        return ORIGINAL_SIMULATE(self, theta, profile, np.random.default_rng(0), count)

    with monkeypatch.context() as patch:
        patch.setattr(Hill, "simulate", ignore_seed)
        assert "ignores `rng`" in emd(f"run {HILL} {RANDOM} out=run", status=1).err
    emd("resume run")


@pytest.mark.parametrize(
    "search",
    [RANDOM, "search=fixed search.theta=[0.3]", "search=exhaustive search.grid=3 measure.samples=4000"],
)
def test_without_stored_batches_the_measurements_are_replayed(emd, monkeypatch, search):
    emd(f"run {HILL} {search} certifier=none out=run")
    shutil.rmtree("run/checkpoints/user_code")
    with monkeypatch.context() as patch:
        patch.setattr(Hill, "simulate", halve_objective)
        assert "simulator has changed" in emd("resume run trials=2", status=2).err
    emd("resume run trials=2")


def test_partial_sums_that_cannot_be_verified_are_recomputed(emd, monkeypatch):
    arguments = f"{HILL} search=exhaustive search.grid=3 certifier=none"
    emd(f"run {arguments} out=run")
    shutil.rmtree("run/checkpoints/user_code")
    Path("run/checkpoints/search/measurements.jsonl").unlink()
    monkeypatch.setattr(Hill, "simulate", halve_objective)
    emd("resume run label=again")
    emd(f"run {arguments} out=expected")
    assert Path("run/measurements.csv").read_text() == Path("expected/measurements.csv").read_text()


class Network(torch.nn.Module):
    payment_share = 1.0

    def __init__(self, bidders, items):
        super().__init__()
        self.layer = torch.nn.Linear(items, items)

    def forward(self, bids):
        allocation = self.layer(bids).sigmoid()
        return allocation, self.payment_share * (allocation * bids).sum(2)


def test_a_forward_pass_is_verified_with_the_stored_weights(tmp_path, monkeypatch):
    shape, store = (
        AuctionShape(1, 2, "additive", 2, np.zeros((1, 2)), np.ones((1, 2))),
        FileCheckpointStore(tmp_path),
    )
    save_forward_pass(ModuleAdapter(shape, model={"_target_": Network}), store)
    rebuilt = ModuleAdapter(shape, model={"_target_": Network})
    weights = rebuilt.net.layer.weight.clone()
    verify_forward_pass(rebuilt, store)
    assert torch.equal(rebuilt.net.layer.weight, weights)
    monkeypatch.setattr(Network, "payment_share", 0.9)
    with pytest.raises(ReplayMismatch, match="different payments"):
        verify_forward_pass(rebuilt, store)


def test_an_edited_network_is_refused(emd, monkeypatch):
    model = "search.model._target_=tests.domains.external.test_replay.Network"
    np.savez("net.npz", **Network(1, 2).state_dict())
    audit = "certifier.samples=2 certifier.revenue_samples=100"
    emd(f"run setting=1x2 search=load search.path=net.npz {model} {audit} out=run")
    monkeypatch.setattr(Network, "payment_share", 0.9)
    assert "network has changed" in emd("resume run certifier.samples=3", status=2).err
