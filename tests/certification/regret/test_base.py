from dataclasses import dataclass, field

import numpy as np
import pytest
import torch

from emdcli.certification.expectation_bounds import compute_expectation_bound, compute_regret_interval
from emdcli.certification.regret.audit import RegretAudit
from emdcli.certification.regret.base import RegretCertifier
from emdcli.domains.multi_item import MultiItem
from emdcli.mechanisms.base import Mechanism
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import EmdError, InputError
from emdcli.storage.checkpoints import FileCheckpointStore
from emdcli.values.uniform import UniformValues

SETTING = MultiItem()
SMALL_SAMPLE_OPTIONS = {"samples": 30, "revenue_samples": 20_000}


class EqualSplitMechanism(Mechanism):
    """Each bidder gets half of each item and pays half of its bids. Bidding 0 is best."""

    def compute_outcome(self, bids):
        return torch.full_like(bids, 0.5), bids.sum(2) / 2


@dataclass(kw_only=True)
class StubProver(RegretCertifier):
    """Returns the exact regret of `EqualSplitMechanism`, and leaves the second bidder's gaps open."""

    calls: list = field(default_factory=list)
    interrupt_at: int | None = None

    def get_batch_size(self, mechanism):
        return 7

    def create_regret_evaluator(self, mechanism):
        def evaluate_regret(profiles, bidder):
            if len(self.calls) == self.interrupt_at:
                raise KeyboardInterrupt
            self.calls.append(bidder)
            regrets = profiles[:, bidder].sum(1).numpy() / 2
            return {
                "found": regrets,
                "misreport": np.zeros((len(regrets), 2)),
                "bound": regrets + (np.inf if bidder else 0.01),
                "open": np.full(len(regrets), bidder == 1),
            }

        return evaluate_regret


def test_audit_matches_closed_forms():
    certificate = RegretAudit(**SMALL_SAMPLE_OPTIONS).certify_mechanism(
        EqualSplitMechanism(SETTING.shape), SETTING, ExecutionContext()
    )
    summary, table = certificate.to_summary(), certificate.tables["regret"]
    columns = "bidder v_0_0 v_0_1 v_1_0 v_1_1 misreport_0 misreport_1 found bound seconds"
    assert " ".join(table) == columns and table["bidder"].tolist() == [0, 1] * 30
    second_bidder_rows = table.query("bidder == 1")
    assert second_bidder_rows["found"].to_numpy() == pytest.approx(
        (second_bidder_rows["v_1_0"] + second_bidder_rows["v_1_1"]) / 2, abs=1e-6
    )
    assert summary["regret"]["bidders"][1]["max"] == second_bidder_rows["found"].max()
    assert 0.98 < summary["revenue"]["low"] < 1 < summary["revenue"]["high"] < 1.02
    assert summary["ir_violation"] == {"mean": 0, "rate": 0, "max": 0} and summary["unfairness"] is None
    assert table["bound"].isna().all() and "bound_mean" not in summary["regret"]
    assert (
        any("no upper bound" in sentence for sentence in certificate.guarantees) and not certificate.warnings
    )


def test_ir_violation_unfairness_and_the_cap_are_reported():
    class UnfairMechanism(EqualSplitMechanism):
        def compute_outcome(self, bids):
            return bids.new_tensor([0.5, 0.1]).expand(bids.shape), bids.new_full(bids.shape[:2], 0.25)

    setting = MultiItem(values=UniformValues(high=1.25, cap=1))
    fairness = {"categories": [[0, 1]], "distances": [[[0, 0.3], [0.3, 0]]]}
    certificate = StubProver(**SMALL_SAMPLE_OPTIONS).certify_mechanism(
        UnfairMechanism(setting.shape, fairness=fairness), setting, ExecutionContext()
    )
    summary = certificate.to_summary()
    # 0.5 v₀ + 0.1 v₁ < 0.25 needs v₀ < 0.5 − 0.2 v₁, and capped values have mean 0.6.
    assert summary["ir_violation"]["rate"] == pytest.approx((0.5 - 0.2 * 0.6) / 1.25, abs=0.01)
    assert summary["unfairness"]["mean"] == pytest.approx(0.5) and 0.5 < summary["unfairness"]["high"] < 0.51
    assert summary["share_above_cap"] == pytest.approx(0.2) and "pay more" in certificate.warnings[0]


def test_summary_reports_upper_bounds_and_open_gaps():
    certificate = StubProver(**SMALL_SAMPLE_OPTIONS).certify_mechanism(
        EqualSplitMechanism(SETTING.shape), SETTING, ExecutionContext()
    )
    regret = certificate.to_summary()["regret"]
    assert (regret["open"], regret["bound_max"]) == (30, 1) and "30 of 60" in certificate.warnings[0]
    assert regret["bidders"][0]["bound_mean"] == pytest.approx(regret["bidders"][0]["mean"] + 0.01)
    assert regret["bound_mean"] < regret["expected_bound"] < 1


def test_file_profiles_keep_order_and_give_no_expectation_bound(tmp_path):
    path = tmp_path / "profiles.csv"
    path.write_text("bidder,v_0_0,v_0_1,v_1_0,v_1_1\n1,0,0,0.2,0.4\n0,1,1,0,0\n1,0,0,1,0\n")
    certificate = StubProver(**SMALL_SAMPLE_OPTIONS, profiles=str(path)).certify_mechanism(
        EqualSplitMechanism(SETTING.shape), SETTING, ExecutionContext()
    )
    assert certificate.tables["regret"]["found"].tolist() == pytest.approx([0.3, 1, 0.5])
    assert "expected_bound" not in certificate.to_summary()["regret"]
    path.write_text("v_0_0,v_0_1,v_1_0,v_1_1\n0,0,0,7\n")
    with pytest.raises(InputError, match="v_1_1"):
        StubProver(profiles=str(path)).check_mechanism(EqualSplitMechanism(SETTING.shape), SETTING)


@pytest.mark.parametrize(("samples", "row_count"), [(None, 25), (2, 2), (100, 25)])
def test_samples_limits_the_given_profiles(tmp_path, samples, row_count):
    path = tmp_path / "profiles.csv"
    path.write_text("bidder,v_0_0,v_0_1,v_1_0,v_1_1\n" + "0,1,1,0,0\n" * 25)
    for _ in range(2):
        certifier = StubProver(samples=samples, revenue_samples=10, profiles=str(path))
        certificate = certifier.certify_mechanism(
            EqualSplitMechanism(SETTING.shape), SETTING, ExecutionContext(store=FileCheckpointStore(tmp_path))
        )
        assert len(certificate.tables["regret"]) == certificate.to_summary()["regret"]["samples"] == row_count


def test_format_1_checkpoint_keeps_all_given_profiles(tmp_path):
    path = tmp_path / "profiles.csv"
    path.write_text("bidder,v_0_0,v_0_1,v_1_0,v_1_1\n" + "0,1,1,0,0\n" * 25)
    for samples in (None, 2):  # The first run writes the checkpoint that format 1 wrote for any `samples`.
        certifier = StubProver(samples=samples, revenue_samples=10, profiles=str(path))
        certificate = certifier.certify_mechanism(
            EqualSplitMechanism(SETTING.shape), SETTING, ExecutionContext(store=FileCheckpointStore(tmp_path))
        )
    assert len(certificate.tables["regret"]) == 25 and not certifier.calls


def test_mean_regret_has_an_interval():
    certificate = StubProver(samples=1000, revenue_samples=10).certify_mechanism(
        EqualSplitMechanism(SETTING.shape), SETTING, ExecutionContext()
    )
    low, high = certificate.regret.interval
    assert 0.46 < low < 0.5 < high < 0.54


@pytest.mark.parametrize("rate", [0.01, 0.5])
def test_regret_interval_has_nominal_coverage(rate):
    samples = np.random.default_rng(0).random((300, 200)) < rate
    low, high = np.transpose([compute_regret_interval(row * 1.0, 1.0, 0.1) for row in samples])
    assert np.mean(low > rate) <= 0.05 and np.mean(high < rate) <= 0.05


def test_result_is_independent_of_interrupts_workers_and_run_seed(tmp_path):
    mechanism = EqualSplitMechanism(SETTING.shape)
    uninterrupted = StubProver(**SMALL_SAMPLE_OPTIONS).certify_mechanism(
        mechanism, SETTING, ExecutionContext()
    )
    with pytest.raises(KeyboardInterrupt):
        StubProver(**SMALL_SAMPLE_OPTIONS, interrupt_at=4).certify_mechanism(
            mechanism, SETTING, ExecutionContext(store=FileCheckpointStore(tmp_path))
        )
    certifier = StubProver(**SMALL_SAMPLE_OPTIONS)
    resumed = certifier.certify_mechanism(
        mechanism, SETTING, ExecutionContext(seed=5, worker_count=3, store=FileCheckpointStore(tmp_path))
    )
    assert len(certifier.calls) == 10 - 4 and resumed.revenue == uninterrupted.revenue
    assert (
        resumed.tables["regret"]
        .drop(columns="seconds")
        .equals(uninterrupted.tables["regret"].drop(columns="seconds"))
    )


def test_infeasible_allocation_at_misreport_raises():
    class OversellingMechanism(EqualSplitMechanism):
        def compute_outcome(self, bids):
            allocation, payments = super().compute_outcome(bids)
            return allocation + 0.1 * (bids == 0), payments

    with pytest.raises(EmdError, match="oversells"):
        RegretAudit(**SMALL_SAMPLE_OPTIONS).certify_mechanism(
            OversellingMechanism(SETTING.shape), SETTING, ExecutionContext()
        )


@pytest.mark.parametrize("probability", [0.002, 0.03, 0.5])
def test_expectation_bound_has_nominal_coverage(probability):
    samples = np.random.default_rng(0).random((2000, 200)) < probability
    assert np.mean([compute_expectation_bound(row * 1.0, 1.0, 0.1) < probability for row in samples]) <= 0.1


def test_expectation_bound_is_near_optimal_for_zero_regrets():
    # With probability 0.05, a mean of log(20)/1000 yields 1,000 zeros, so no valid bound is lower.
    assert np.log(20) / 1001 < compute_expectation_bound(np.zeros(1000), 1.0, 0.05) < 1.06 * np.log(20) / 1000


@pytest.mark.parametrize(
    "options", [{"samples": 0}, {"samples": 10**9}, {"delta": 1}, {"seed": -1}, {"starts": 0}]
)
def test_invalid_options_raise_before_certification(options):
    with pytest.raises(InputError, match=f"certifier.{next(iter(options))}"):
        RegretAudit(**options).check_mechanism(EqualSplitMechanism(SETTING.shape), SETTING)
