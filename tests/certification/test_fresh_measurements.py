"""Certified intervals hold for the uncapped values."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from emdcli.certification.pac import PacCertifier
from emdcli.domains.fpa import BayesNashBid, FirstPriceAuction
from emdcli.domains.multi_item import MultiItem
from emdcli.games.design_space import Recommendation
from emdcli.games.equilibria.scc import SccConcept
from emdcli.games.evaluation import DesignEvaluator, EvaluationConfig
from emdcli.runtime.context import ExecutionContext
from emdcli.values.csv_values import CsvValues
from emdcli.values.discrete import DiscreteValues
from emdcli.values.scipy import ScipyValues
from emdcli.values.uniform import UniformValues

CAPPED_VALUES = [
    (UniformValues(high=4, cap=2), stats.uniform(0, 4)),
    (DiscreteValues(support=[1, 2, 3, 4], cap=2), stats.randint(1, 5)),
    (ScipyValues(name="expon", cap=2), stats.expon()),
    (ScipyValues(name="beta", shapes=[2, 2], scale=4, cap=2), stats.beta(2, 2, scale=4)),
    (ScipyValues(name="lomax", shapes=[1.5], cap=2), stats.lomax(1.5)),
]


def compute_objective(distribution, reserve, objective="revenue"):
    """The expectation for two uncapped bidders, from the survival functions of their order statistics."""

    def compute_survival(value, statistic=objective):
        return distribution.sf(value) ** 2 if statistic == "revenue" else 1 - distribution.cdf(value) ** 2

    body = integrate.quad(compute_survival, reserve, 4, points=[2, 3])[0]
    tail = integrate.quad(compute_survival, 4, np.inf)[0]
    return reserve * compute_survival(reserve - 1e-12, "welfare") + body + tail


def certify_design(domain, theta, baseline=None, samples=50_000):
    evaluator = DesignEvaluator(domain, EvaluationConfig(), SccConcept())
    return PacCertifier(samples=samples).certify_designs(
        evaluator, [Recommendation(0, theta, 0.0)], baseline, ExecutionContext()
    )


def assert_contains(interval, expected):
    assert interval["low"] <= expected <= interval["high"]


@pytest.mark.parametrize(("values", "distribution"), CAPPED_VALUES)
@pytest.mark.parametrize("objective", ["revenue", "welfare"])
@pytest.mark.parametrize(("reserve", "baseline"), [(2.0, 1.0), (1.5, 3.0), (3.0, 1.5)])
def test_first_price_intervals_hold_without_the_cap(values, distribution, objective, reserve, baseline):
    certificate = certify_design(
        FirstPriceAuction(values=values, objective=objective), (reserve,), (baseline,)
    )
    expected, expected_baseline = (compute_objective(distribution, r, objective) for r in (reserve, baseline))
    assert_contains(certificate.to_summary()["revenue"], expected)
    assert_contains(certificate.to_summary()["baseline"]["revenue"], expected_baseline)
    assert_contains(certificate.to_summary()["gain"], expected - expected_baseline)
    assert certificate.to_summary()["gain"]["high"] - certificate.to_summary()["gain"]["low"] < 0.1
    assert math.isinf(certificate.to_summary()["revenue"]["high"]) == math.isinf(distribution.var())
    for name in ("profiles", "concepts"):
        assert (certificate.tables[name]["high"] == certificate.to_summary()["revenue"]["high"]).all()


@pytest.mark.parametrize(("values", "distribution"), CAPPED_VALUES)
def test_item_reserve_intervals_hold_without_the_cap(values, distribution):
    summary = certify_design(MultiItem(values=values), (1.0, 2.0), (3.0, 1.0)).to_summary()
    revenues = {reserve: compute_objective(distribution, reserve) for reserve in (1.0, 2.0, 3.0)}
    assert_contains(summary["revenue"], revenues[1.0] + revenues[2.0])
    assert_contains(summary["gain"], revenues[2.0] - revenues[3.0])


def test_light_tail_has_small_objective_excess():
    assert (
        1e-6 / 2
        < FirstPriceAuction(values=ScipyValues(name="expon", cap=6.9)).spec.bias.objective_excess
        < 1e-4
    )


@pytest.mark.parametrize("shape", [0.45, 0.8, 1.5])
def test_divergent_moments_give_no_upper_bound(shape):
    assert np.isinf(
        ScipyValues(name="invweibull", shapes=[shape], cap=9).build_distribution(1, 1).bound_tail().excess
    ).all()


def test_cap_includes_every_searched_reserve():
    assert (
        FirstPriceAuction(values=ScipyValues(name="expon", cap=0.5), max_reserve=3).distribution.high.max()
        == 3
    )


def test_single_bidder_has_a_two_sided_interval(tmp_path):
    pd.DataFrame({"value": np.arange(1000)}).to_csv(tmp_path / "values.csv", index=False)
    domain = FirstPriceAuction(bidders=1, values=CsvValues(path=str(tmp_path / "values.csv")))
    assert 250 < certify_design(domain, (500.0,)).to_summary()["revenue"]["high"] < 350


@pytest.mark.parametrize(("objective", "index"), [("revenue", 1), ("welfare", 0)])
def test_error_bound_covers_a_coarse_bid_table(monkeypatch, objective, index):
    monkeypatch.setattr(BayesNashBid, "CELL_COUNT", 64)
    domain = FirstPriceAuction(values=ScipyValues(name="beta", shapes=[2, 5]), objective=objective)
    distribution = stats.beta(2, 5)
    table = BayesNashBid(domain.values.build_distribution(1, 1), 2)
    probabilities = np.sqrt((np.arange(10**5) + 0.5) / 10**5)
    errors = []
    for reserve in np.linspace(0, 0.8, 9):
        outcome = table.compute_bids(probabilities, reserve)
        tabulated = np.mean(outcome[index] * (outcome[0] >= reserve))
        exact_tail = integrate.quad(
            lambda t: distribution.sf(t) ** 2 if index else 1 - distribution.cdf(t) ** 2, reserve, 1
        )[0]
        errors.append(abs(tabulated - exact_tail - reserve * (1 - distribution.cdf(reserve) ** 2)))
    assert 1e-3 < max(errors) <= domain.spec.bias.approximation_error < 5 * max(errors)


def test_table_error_is_in_the_interval():
    domain = FirstPriceAuction()
    assert 0 < domain.spec.bias.approximation_error < 3e-4
    assert (
        certify_design(domain, (2.0,), samples=10**6).to_summary()["revenue"]["high"]
        > domain.spec.bias.approximation_error
    )


def test_heavy_tailed_file_with_a_baseline_above_the_cap(emd):
    rng = np.random.default_rng(0)
    values = np.where(rng.random(20_000) < 0.003, 6000.0, rng.uniform(0, 20, 20_000))
    pd.DataFrame({"value": values}).to_csv("values.csv", index=False)
    output = emd("run domain=fpa values=csv values.path=values.csv baseline.theta=[5000] out=run").out
    summary = json.loads(Path("run/summary.json").read_bytes())
    baseline_revenue = 5000 * (1 - 0.997**2) + 1000 * 0.003**2
    revenue = 0.997**2 * compute_uniform_revenue(summary["theta"][0]) + 0.006 * 12.5 + 6000 * 0.003**2
    assert_contains(summary["gain"], revenue - baseline_revenue)
    assert summary["revenue"]["high"] is None and 7.5 < summary["revenue"]["low"] < revenue
    assert "∞)" in output and "revenue is at least" in output
    assert r"$\infty$)" in Path("run/table.tex").read_text("utf-8")


def compute_uniform_revenue(reserve):
    return 20 * (1 / 3 + (reserve / 20) ** 2 - 4 * (reserve / 20) ** 3 / 3)


def test_price_point_prints_exactly(emd):
    Path("values.csv").write_text("value\n" + "149.99\n9.99\n" * 500)
    assert "reserve = 149.99\n" in emd("run domain=fpa values=csv values.path=values.csv out=run").out
    assert "149.99" in Path("run/report.html").read_text("utf-8")


def test_sweep_of_open_intervals_has_a_one_sided_margin(emd):
    Path("values.csv").write_text("value\n" + "149.99\n9.99\n" * 500)
    overrides = "domain=fpa values=csv values.path=values.csv search.grid=2 seed=0,1 workers=1"
    assert "margin is one-sided" in emd(f"run -m {overrides} out=sweep").out
