import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import emdcli
from emdcli.certification.pac import PacCertifier
from emdcli.domains import sealed_bid
from emdcli.experiment.report_process import ReportProcess
from emdcli.games.bayes_nash.strategies import TruthfulStrategy
from emdcli.runtime.errors import EmdError, InputError


@pytest.fixture
def run_auction(tmp_path, monkeypatch):
    """Return a function that runs `domain=sealed_bid` without the report, whose figures dominate the time."""
    monkeypatch.setattr(ReportProcess, "write_report", lambda self, directory: None)

    def run_overrides(overrides, **objects):
        arguments = ["domain=sealed_bid", "workers=1", *overrides.split()]
        return emdcli.run_experiment(
            arguments, output_directory=tmp_path / "run", show_progress=False, **objects
        )

    return run_overrides


@pytest.fixture
def corrupt_solver(monkeypatch):
    """Return a function that changes the selected candidate's fields at the given reserves."""
    solve_auction = sealed_bid.solve_auction

    def patch_solver(reserves, **fields):
        def solve_corrupted(game, objective):
            solution = solve_auction(game, objective)
            if game.rule.reserves[0] not in reserves:
                return solution
            return replace(solution, candidates=(replace(solution.selected, **fields),))

        monkeypatch.setattr(sealed_bid, "solve_auction", solve_corrupted)

    return patch_solver


def create_posted_price(discount):
    def compute_outcome(bids, theta):
        accepts = bids >= discount * theta[0]
        allocation = accepts / np.maximum(accepts.sum(axis=1, keepdims=True), 1)
        return allocation, allocation * discount * theta[0]

    return compute_outcome


def test_fpa_with_unequal_bidders_reports_verified_bids(emd):
    output = emd("run domain=fpa values.high=[[1],[2]] search=fixed search.theta=[0] out=run").out
    summary = json.loads(Path("run/summary.json").read_bytes())
    # The winning bid b has the CDF v₁(b) v₂(b) / 2, with vᵢ(b) = 2b / (1 + cᵢ b²) and cᵢ = ±3/4.
    bids = np.linspace(0, 2 / 3, 10_001)
    expected = np.trapezoid(1 - 2 * bids**2 / (1 - (0.75 * bids**2) ** 2), bids)
    assert summary["revenue"]["low"] <= expected <= summary["revenue"]["high"] < expected + 0.01
    losses = summary["utility_loss"]["bidders"]
    assert [row["bidder"] for row in losses] == [0, 1]
    assert all(0 < row["low"] <= row["mean"] <= row["high"] < row["tolerance"] for row in losses)
    assert [row["revenue"] for row in summary["equilibria"]] == [summary["revenue"]]
    table = pd.read_csv("run/bid_functions.csv")
    coefficients = np.where(table["bidder"] == 0, 0.75, -0.75)
    expected_bids = table["value"] / (1 + np.sqrt(1 - coefficients * table["value"] ** 2))
    np.testing.assert_allclose(table["bid"], expected_bids, atol=0.001)
    assert "Utility loss" in output and "solver's error" in " ".join(output.split())
    assert "Utility loss by bidder" in Path("run/report.html").read_text("utf-8")
    assert Path("run/bid_functions.png").exists() and not Path("run/profiles.csv").exists()


@pytest.fixture(scope="module")
def llg_solution():
    return sealed_bid.SealedBidAuction(format="llg_nearest_bid").find_equilibria(())


@pytest.mark.parametrize("search", ["exhaustive", "random", "adaptive", "gp_m", "skopt"])
def test_search_supports_an_empty_design(run_auction, monkeypatch, llg_solution, search):
    monkeypatch.setattr(sealed_bid, "solve_auction", lambda game, objective: llg_solution)
    result = run_auction(f"domain.format=llg_nearest_bid search={search} certifier=none")
    assert result.theta == ()
    (measurement,) = result.tables["measurements"].itertuples()
    assert measurement.low <= llg_solution.selected.revenue <= measurement.high


@pytest.mark.parametrize("search", ["search.grid=5", "search.grid=5 search.adaptive=false"])
def test_unconverged_design_is_excluded(run_auction, corrupt_solver, search):
    corrupt_solver([0.5], loss_ratio=3.0)
    result = run_auction(f"domain.format=second_price {search}")
    measurements = result.tables["measurements"].set_index("theta_0")
    assert result.theta == (0.25,)
    assert measurements.loc[0.5, ["revenue", "low", "high"]].isna().all()
    assert any("did not converge" in warning for warning in result.warnings)


def test_constraint_limits_the_reserve(run_auction):
    result = run_auction("domain.format=second_price search.grid=5 +constraints.fill_rate.min=0.9")
    fill_rate = result.summary["metrics"]["fill_rate"]
    assert result.theta == (0.25,) and result.summary["feasibility"] == "feasible"
    assert fill_rate["low"] <= 1 - 0.25**2 <= fill_rate["high"]


def test_constraint_is_not_proved_at_several_equilibria(run_auction, monkeypatch):
    solve_auction = sealed_bid.solve_auction

    def solve_with_two_candidates(game, objective):
        solution = solve_auction(game, objective)
        return replace(solution, candidates=solution.candidates * 2)

    monkeypatch.setattr(sealed_bid, "solve_auction", solve_with_two_candidates)
    result = run_auction("domain.format=second_price search.grid=2 +constraints.fill_rate.min=0.5")
    assert result.feasibility == "not_proved"
    assert any("several equilibria" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"revenue_change": 0.01}, "did not converge"),
        ({"strategies": (TruthfulStrategy(0.5),)}, "utility loss of bidder 0 on held-out values"),
    ],
)
class TestInvalidEquilibrium:
    def test_chosen_design_fails_the_run(self, run_auction, corrupt_solver, tmp_path, fields, message):
        corrupt_solver([0.5], **fields)
        with pytest.raises(EmdError, match=message):
            run_auction("search=fixed search.theta=[0.5]")
        result = emdcli.load_run(tmp_path / "run")
        assert result.status == "failed" and "revenue" not in result.summary
        assert "bid_functions" not in set(result.tables)

    def test_baseline_of_a_constraint_fails_the_run(self, run_auction, corrupt_solver, fields, message):
        corrupt_solver([0.5], **fields)
        constraint = "+constraints.welfare.min_baseline_ratio=0.9"
        with pytest.raises(EmdError, match=message):
            run_auction(
                f"search=fixed search.theta=[0] baseline.theta=[0.5] {constraint} measure.samples=500"
            )

    def test_baseline_is_omitted(self, run_auction, corrupt_solver, fields, message):
        corrupt_solver([0.5], **fields)
        result = run_auction("search=fixed search.theta=[0] baseline.theta=[0.5]")
        assert result.gain is None and "baseline" not in result.summary
        assert result.revenue.low <= 1 / 3 <= result.revenue.high
        assert any(message in warning for warning in result.warnings)


def test_invalid_design_of_another_trial_is_omitted(run_auction, corrupt_solver, monkeypatch):
    certify_designs = PacCertifier.certify_designs

    def certify_with_second_trial(self, evaluator, recommendations, baseline, context):
        second = recommendations[0]._replace(trial=1, theta=(0.5,), measured_objective=0.0)
        return certify_designs(self, evaluator, [*recommendations, second], baseline, context)

    monkeypatch.setattr(PacCertifier, "certify_designs", certify_with_second_trial)
    corrupt_solver([0.5], strategies=(TruthfulStrategy(0.5),))
    result = run_auction("search=fixed search.theta=[0]")
    assert result.tables["trials"]["fresh_revenue"].isna().tolist() == [False, True]
    assert any("One trial's design is not reported" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("name", "is_one_sided"), [("first_price", False), ("second_price", False), ("all_pay", True)]
)
def test_interval_contains_the_uncapped_revenue(run_auction, name, is_one_sided):
    result = run_auction(f"domain.format={name} values.cap=0.4 search=fixed search.theta=[0]")
    assert result.revenue.mean < 0.27
    assert result.revenue.low <= 1 / 3 <= result.revenue.high
    assert math.isinf(result.revenue.high) == is_one_sided
    # Values above the cap forgo at most E[max(v - 0.4, 0)], and nothing if they bid truthfully.
    assert result.summary["utility_loss"]["high"] == pytest.approx(0.18 * (name != "second_price"), abs=0.001)


def test_baseline_above_the_cap_is_measured_under_a_higher_cap(run_auction):
    result = run_auction("values.cap=0.4 search=fixed search.theta=[0] baseline.theta=[0.5]")
    assert result.summary["baseline"]["revenue"]["mean"] == pytest.approx(0.375, abs=0.01)
    assert result.gain.low <= 1 / 3 - 5 / 12 <= result.gain.high < 0


def test_interrupted_run_resumes_only_with_the_same_rule(run_auction, monkeypatch, tmp_path):
    def raise_interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(PacCertifier, "certify_designs", raise_interrupt)
        run_auction("search.grid=4", rule=create_posted_price(1.0))
    with pytest.raises(InputError, match=r"rule=\.\.\."):
        emdcli.resume_run(tmp_path / "run")
    with pytest.raises(InputError, match="the rule has changed"):
        emdcli.resume_run(tmp_path / "run", rule=create_posted_price(0.9))
    result = emdcli.resume_run(tmp_path / "run", rule=create_posted_price(1.0), show_progress=False)
    assert result.theta == pytest.approx((2 / 3,))
    assert result.revenue.low <= 2 / 3 * (1 - 4 / 9) <= result.revenue.high


@pytest.mark.parametrize(
    ("overrides", "rule", "message"),
    [([], "my.rule", "must be a function"), (["domain=fpa"], max, "requires domain=sealed_bid")],
)
def test_invalid_rule_argument_is_rejected(overrides, rule, message):
    with pytest.raises(InputError, match=message):
        emdcli.estimate_cost(overrides, rule=rule)
