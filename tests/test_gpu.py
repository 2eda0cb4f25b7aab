"""Training and certification on a CUDA GPU. Every test is skipped without one."""

import itertools
import warnings

import numpy as np
import pytest
import torch
from torch import nn

from emdcli.certification.regret.audit import RegretAudit
from emdcli.certification.regret.gradient import GradientAscentAudit
from emdcli.domains.multi_item import MultiItem
from emdcli.learning import training_loop
from emdcli.learning.optimizers import Soap
from emdcli.learning.regret import default_hyperparameters
from emdcli.learning.regret.certifiable import CertifiableSearch
from emdcli.learning.regret.multiplier_controller import MultiplierController
from emdcli.learning.regret.proportionnet import ProportionNetSearch
from emdcli.learning.regret.regretnet import RegretNetSearch
from emdcli.learning.regret.regretnet_paper import AugmentedLagrangianTrainer
from emdcli.learning.regret.sinkhorn import SinkhornSearch
from emdcli.learning.truthful.ama import AmaSearch
from emdcli.mechanisms.neural.module_adapter import ModuleAdapter
from emdcli.mechanisms.serialization import read_mechanism, save_mechanism
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import EmdError
from emdcli.storage import checkpoints

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

STEP_COUNT = 45
SETTING = MultiItem(bidders=3, items=4)


class UserNetwork(nn.Module):
    def __init__(self, bidders, items, is_cpu_only=False):
        super().__init__()
        self.layer = nn.Linear(items, items)
        self.offset = torch.zeros(items) if is_cpu_only else 0.0  # `Module.to` does not move it.

    def forward(self, bids):
        allocation = (self.layer(bids) + self.offset).softmax(1)
        return allocation, (allocation * bids).sum(2) / 2


CASES = {
    "regretnet": (RegretNetSearch(steps=STEP_COUNT), SETTING),
    "bundles": (RegretNetSearch(steps=STEP_COUNT), MultiItem(demand="combinatorial")),
    "at_most": (RegretNetSearch(steps=STEP_COUNT), MultiItem(items=3, demand="at_most", k=2)),
    "proportionnet": (ProportionNetSearch(steps=STEP_COUNT, categories=[0, 0, 1]), SETTING),
    "sinkhorn": (SinkhornSearch(steps=STEP_COUNT), MultiItem(items=3, demand="unit")),
    "certifiable": (CertifiableSearch(steps=STEP_COUNT, payment="linear", distill=1.0), MultiItem()),
    "stability": (CertifiableSearch(steps=STEP_COUNT, stability=0.01), MultiItem()),
    "user": (RegretNetSearch(steps=STEP_COUNT, model={"_target_": UserNetwork}), SETTING),
    "paper": (AugmentedLagrangianTrainer(steps=STEP_COUNT, profiles=512, misreport_steps=2), MultiItem()),
    "ama": (AmaSearch(steps=STEP_COUNT), MultiItem()),
}


def train_mechanism(case, device, **context_options):
    (search, setting), context = CASES[case], ExecutionContext(device=device, **context_options)
    mechanism = search.build_mechanism(setting, context)
    return mechanism, search.fit_mechanism(mechanism, setting, context).tables["curve"]


@pytest.fixture
def skip_calibration(monkeypatch):
    monkeypatch.setattr(MultiplierController, "run_audit", lambda *arguments: None)


@pytest.mark.parametrize("case", CASES)
def test_same_seed_gives_identical_weights(case, skip_calibration):
    first, second = (train_mechanism(case, "cuda")[0].state_dict() for _ in range(2))
    assert all(tensor.is_cpu for tensor in first.values())
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.parametrize("case", CASES)
def test_first_steps_match_a_cpu_at_the_same_batch_size(case, monkeypatch, skip_calibration):
    monkeypatch.setattr(default_hyperparameters, "GPU_BATCH_FACTOR", 1)
    gpu_curve, cpu_curve = (train_mechanism(case, device)[1][:10].to_numpy() for device in ("cuda", "cpu"))
    np.testing.assert_allclose(gpu_curve, cpu_curve, rtol=0.02, atol=1e-3)


def test_graph_replay_gives_the_weights_of_eager_steps(monkeypatch):
    graphed = train_mechanism("regretnet", "cuda")[0]
    monkeypatch.setattr(training_loop, "GraphedFunction", lambda function, device: function)
    eager = train_mechanism("regretnet", "cuda")[0]
    torch.testing.assert_close(graphed.state_dict(), eager.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("case", ["regretnet", "user", "paper", "ama"])
def test_most_steps_do_not_synchronize(case, monkeypatch, skip_calibration):
    begin_step, warning_counts = training_loop.LayerOptimizer.begin_step, []

    def count_warnings(optimizer, learning_rate):
        warning_counts.append(len(caught))
        begin_step(optimizer, learning_rate)

    monkeypatch.setattr(training_loop.LayerOptimizer, "begin_step", count_warnings)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            train_mechanism(case, "cuda")
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert warning_counts[20] > warning_counts[19]
    assert warning_counts[39] == warning_counts[30]


@pytest.mark.parametrize(("device", "tolerance"), [("cuda", 0), ("cpu", 0.02)])
def test_interrupted_training_resumes(device, tolerance, tmp_path, monkeypatch):
    monkeypatch.setattr(default_hyperparameters, "GPU_BATCH_FACTOR", 1)
    expected_curve = train_mechanism("regretnet", "cuda")[1]
    store, begin_step, calls = checkpoints.FileCheckpointStore(tmp_path), Soap.begin_step, itertools.count()

    def interrupt_step(optimizer, learning_rate):
        if next(calls) == 42:
            raise KeyboardInterrupt
        begin_step(optimizer, learning_rate)

    monkeypatch.setattr(checkpoints, "SNAPSHOT_SECONDS", 0)
    monkeypatch.setattr(Soap, "begin_step", interrupt_step)
    with pytest.raises(KeyboardInterrupt):
        train_mechanism("regretnet", "cuda", store=store)
    curve = train_mechanism("regretnet", device, store=store)[1]
    assert next(calls) < STEP_COUNT + 5
    np.testing.assert_allclose(curve, expected_curve, rtol=tolerance)


def test_divergence_is_reported():
    search, context = RegretNetSearch(steps=STEP_COUNT, learning_rate=1e30), ExecutionContext(device="cuda")
    with pytest.raises(EmdError, match="diverged"):
        search.fit_mechanism(search.build_mechanism(SETTING, context), SETTING, context)


@pytest.mark.parametrize(
    ("case", "certifier_class"),
    [("regretnet", RegretAudit), ("proportionnet", GradientAscentAudit), ("ama", RegretAudit)],
)
def test_saved_mechanism_has_the_same_certificate_on_a_cpu(case, certifier_class, tmp_path, skip_calibration):
    save_mechanism(train_mechanism(case, "cuda")[0], tmp_path / "mechanism.npz", None)
    mechanism, setting = read_mechanism(tmp_path / "mechanism.npz"), CASES[case][1]
    certifier = certifier_class(samples=200, revenue_samples=50_000, steps=40)
    gpu, cpu = (
        certifier.certify_mechanism(mechanism, setting, ExecutionContext(device=device))
        for device in ("cuda", "cpu")
    )
    assert gpu.revenue == pytest.approx(cpu.revenue, rel=1e-5)
    assert gpu.regret.mean == pytest.approx(cpu.regret.mean, rel=0.005)
    assert gpu.equilibrium_revenue.revenue.mean == pytest.approx(
        cpu.equilibrium_revenue.revenue.mean, rel=0.02
    )
    assert gpu.tables["regret"][["profile", "bidder"]].equals(cpu.tables["regret"][["profile", "bidder"]])


@pytest.mark.parametrize("bidder_count", [1, 2])
def test_same_seed_gives_an_identical_certificate(bidder_count):
    setting, context = MultiItem(bidders=bidder_count), ExecutionContext(device="cuda")
    mechanism, audit = RegretNetSearch().build_mechanism(setting, context), RegretAudit(samples=20)
    first, second = (audit.certify_mechanism(mechanism, setting, context) for _ in range(2))
    assert first.revenue == second.revenue and first.regret.mean == second.regret.mean
    assert first.equilibrium_revenue == second.equilibrium_revenue


def test_auto_audits_a_cpu_only_network_on_the_cpu():
    mechanism = ModuleAdapter(SETTING.shape, model={"_target_": UserNetwork, "is_cpu_only": True}).eval()
    audit = RegretAudit(samples=8, revenue_samples=100, equilibrium=False)
    auto, cpu = (
        audit.certify_mechanism(mechanism, SETTING, ExecutionContext(device=device)).regret.mean
        for device in ("auto", "cpu")
    )
    assert auto == cpu
