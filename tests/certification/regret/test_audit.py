import pandas as pd
import pytest

from emdcli.certification.regret.audit import RegretAudit
from emdcli.domains.multi_item import MultiItem
from emdcli.learning.truthful.ama import AmaSearch
from emdcli.mechanisms.serialization import read_mechanism
from emdcli.runtime.context import ExecutionContext


@pytest.mark.parametrize("name", ["1x2_fraction", "2x2_linear_reg", "2x3_linear_reg"])
def test_audit_finds_98_percent_of_gurobi_regret(reference_data, name):
    """The hardest network of each size; `benchmarks.audit` covers them all."""
    mechanism = read_mechanism(reference_data / "certified" / f"{name}.npz")
    csv_path = reference_data / "certified" / f"{name}.csv"
    setting = MultiItem(bidders=mechanism.shape.bidder_count, items=mechanism.shape.item_count)
    certificate = RegretAudit(profiles=str(csv_path), revenue_samples=100).certify_mechanism(
        mechanism, setting, ExecutionContext()
    )
    lower_bounds, certified = certificate.tables["regret"]["found"], pd.read_csv(csv_path)["certified_regret"]
    assert lower_bounds.mean() >= 0.98 * certified.mean() and (lower_bounds <= certified + 1e-4).all()


def test_truthful_flag_does_not_hide_real_regret(monkeypatch):
    setting, audit = MultiItem(), RegretAudit(samples=20, revenue_samples=100)
    mechanism = AmaSearch().build_mechanism(setting, ExecutionContext())
    assert audit.certify_mechanism(mechanism, setting, ExecutionContext()).regret.max == 0
    monkeypatch.setattr(mechanism, "compute_outcome", lambda bids: (bids / 2, bids.square().sum(2) / 2))
    assert audit.certify_mechanism(mechanism, setting, ExecutionContext()).regret.mean > 0.01
