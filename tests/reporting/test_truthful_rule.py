"""Truthful auctions through the API: the saved rule, its report, and the welfare frontier."""

import html

import numpy as np
import pandas as pd
import pytest
import torch

import emdcli
from emdcli.learning.truthful import tariff_samples
from emdcli.statistics.formatting import format_number

QUICK = ["search.steps=20", "certifier.samples=4", "certifier.revenue_samples=4000", "workers=1"]


@pytest.fixture(autouse=True)
def reduce_sample_sizes(monkeypatch):
    monkeypatch.setattr(tariff_samples, "VALIDATION_VALUES", 2**16)


def read_report(result):
    return html.unescape((result.directory / "report.html").read_text("utf-8"))


def test_tariff_from_correlated_rows_is_reported_saved_and_audited_again(tmp_path):
    rng = np.random.default_rng(0)
    profiles = rng.lognormal(0, 0.3, (4000, 1)) * rng.random((4000, 6))
    data = pd.DataFrame(profiles, columns=[f"v_{bidder}_{item}" for bidder, item in np.ndindex(2, 3)])
    overrides = ["setting=2x3", "search.rounds=1", *QUICK]
    result = emdcli.run_experiment(overrides, data=data, output_directory=tmp_path / "run")
    assert result.regret.mean == 0 and result.summary["revenue"]["high"] is None
    assert result.welfare.low > result.revenue.mean > result.summary["baselines"]["Item-wise Myerson"]["mean"]

    worked, report = result.tables["worked_auction"], read_report(result)
    mechanism = emdcli.load_mechanism(result.directory / "mechanism.npz")
    payments = mechanism(torch.tensor(worked["bid"].to_numpy()).reshape(1, 2, 3))[1]
    assert f"Revenue is {format_number(payments.sum().item())} at these example bids" in report
    assert "reserves of bidder 1" in report and "Deploy the rule from tariffs.csv" in report

    overrides = ["search=load", f"search.path={result.directory / 'mechanism.npz'}", *QUICK[1:]]
    loaded = emdcli.run_experiment(overrides, data=data, output_directory=tmp_path / "loaded")
    assert loaded.revenue == result.revenue and loaded.tables["tariffs"].equals(result.tables["tariffs"])


def test_myerson_fallback_is_described(tmp_path):
    values = ["values=discrete", "values.support=[3,4,5]", "values.probabilities=[0.6,0.2,0.2]"]
    overrides = ["domain=multi_item", "domain.items=1", "search.rounds=0", *values, *QUICK]
    result = emdcli.run_experiment(overrides, output_directory=tmp_path / "run")
    assert "This is Myerson's auction of each item" in read_report(result)
    assert result.tables["virtual_values"]["threshold"].tolist() == [3, 4, 5]


def test_sweep_over_the_welfare_weight_draws_the_frontier(tmp_path):
    overrides = ["setting=2x3_unit", "search=assignment", "domain.welfare_weight=0,4", *QUICK]
    emdcli.run_sweep(overrides, output_directory=tmp_path / "sweep")
    results = pd.read_csv(tmp_path / "sweep" / "results.csv")
    assert results["welfare_low"][1] > results["welfare_high"][0]
    assert results["revenue_high"][1] < results["revenue_low"][0]
    assert (tmp_path / "sweep" / "frontier.png").exists()
