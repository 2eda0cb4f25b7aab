"""Welfare, and the revenue of a mechanism that takes bids above the cap as they are."""

import math

import numpy as np
import pytest

from emdcli.certification.regret.audit import RegretAudit
from emdcli.domains.multi_item import MultiItem
from emdcli.mechanisms.truthful.tariff import TariffAuction
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.random_streams import RandomStream
from emdcli.values.csv_values import CsvValues
from emdcli.values.discrete import DiscreteValues
from emdcli.values.scipy import ScipyValues
from emdcli.values.uniform import UniformValues


def certify_vcg(setting, **options):
    certifier = RegretAudit(
        **{"samples": 2, "revenue_samples": 50_000, "candidates": 2, "steps": 2} | options
    )
    return certifier.certify_mechanism(TariffAuction(setting.shape), setting, ExecutionContext())


def test_welfare_interval_holds_the_expected_highest_value():
    welfare = certify_vcg(MultiItem()).to_summary()["welfare"]
    assert 1.32 < welfare["low"] < 4 / 3 < welfare["high"] < 1.35


def test_unclamped_revenue_has_a_lower_bound_only():
    # Capped values earn 1.25, and the true ones 0.75 + 0.25 × 1,000.
    certificate = certify_vcg(MultiItem(items=1, values=DiscreteValues(support=[1, 1000], cap=2)))
    assert 1.2 < certificate.revenue.low < 1.25 and certificate.revenue.high == math.inf
    assert certificate.welfare.high == math.inf and certificate.ir_violation.max == 0
    assert any("strategyproof for higher values too" in sentence for sentence in certificate.guarantees)


def test_revenue_is_measured_on_uncapped_values_where_capping_would_raise_it():
    # Items 0 and 1 cost 3 together, and item 2 alone costs 1. At the cap the pair is preferred.
    setting = MultiItem(bidders=1, items=3, values=UniformValues(high=[1e6, 1e6, 1e12], cap=5))
    arrays = {"reserves": [[[1.5, 1.5, 1e15]], [[1e15, 1e15, 1]]], "fees": [0, 0], "weights": [1]}
    mechanism = TariffAuction(setting.shape, "tariff", arrays)
    assert mechanism.compute_array_outcomes(setting.shape.high[None]).payments.item() == 3
    certificate = RegretAudit(samples=2, revenue_samples=2000).certify_mechanism(
        mechanism, setting, ExecutionContext()
    )
    assert certificate.revenue.mean == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("kind", ["uniform", "discrete", "scipy", "file"])
def test_removing_the_cap_gives_the_same_draws_uncapped(kind, tmp_path):
    np.savetxt(
        tmp_path / "values.csv", np.random.default_rng(0).uniform(0, 9, 800), header="value", comments=""
    )
    config = {
        "uniform": UniformValues(high=9, cap=2),
        "discrete": DiscreteValues(support=[9, 1, 3], cap=2),
        "scipy": ScipyValues(name="expon", cap=2),
        "file": CsvValues(path=str(tmp_path / "values.csv"), cap=2),
    }[kind]
    values, draws = config.build_distribution(2, 2), RandomStream(0, held_out=True).take_slice(100)
    uncapped = values.remove_cap().draw_values(draws)
    assert uncapped.max() > 2
    np.testing.assert_array_equal(np.minimum(uncapped, 2), values.draw_values(draws))


def test_default_audit_of_a_large_truthful_auction_takes_fewer_profiles():
    setting = MultiItem(bidders=1, items=40, values=DiscreteValues())
    assert certify_vcg(setting, samples=None, revenue_samples=10, starts=2).regret.profile_count == 625
