import json
import sys

import numpy as np
import pandas as pd
import pytest

import emdcli
from emdcli.runtime.errors import EmdError, InputError
from emdcli.runtime.replay_errors import ReplayMismatch
from reference.constrained_auctions import SecondPriceGame

FIXED = ["search=fixed", "search.theta=[0.3]", "measure.samples=2000", "equilibrium=nash", "workers=1"]
GRID = ["search=exhaustive", "search.grid=3", "measure.samples=300", "workers=1"]
PROGRAM = """
import json, random, sys
for line in sys.stdin:
    request = json.loads(line)
    rng, count = random.Random(request["seed"]), request["count"]
    sold = [float(rng.random() > request["theta"]["price"]) for _ in range(count)]
    metrics = {"revenue": [x * request["theta"]["price"] for x in sold], "fill_rate": sold}
    metrics["is_held_out"] = [float(request["phase"] == "certify")] * count
    print(json.dumps({"utilities": [[0]] * count, "objective": metrics}), flush=True)
"""


@pytest.fixture
def run_experiment(tmp_path, monkeypatch):
    """Return a function that runs in a new directory, without drawing the report."""
    monkeypatch.setattr(
        "emdcli.experiment.report_process.ReportProcess.write_report", lambda *arguments: None
    )

    def run_overrides(overrides, **objects):
        directory = tmp_path / f"run_{len(list(tmp_path.iterdir()))}"
        return emdcli.run_experiment(overrides, output_directory=directory, **objects)

    return run_overrides


def test_metrics_are_certified_without_a_constraint(run_experiment):
    result = run_experiment([*FIXED, "certifier.samples=20000"], simulator=SecondPriceGame())
    assert result.metrics["revenue"] == result.revenue
    assert 0.89 < result.metrics["fill_rate"].low < 0.91 < result.metrics["fill_rate"].high
    assert result.feasibility is None
    assert "constraints" not in result.config  # Otherwise runs of earlier releases would not pool with it.


@pytest.mark.parametrize(
    ("limit", "expected", "text"),
    [
        (0.85, "feasible", "feasible"),
        (0.91, "not_proved", "not proved feasible"),
        (0.97, "infeasible", "infeasible"),
    ],
)
def test_three_answers_differ_in_the_summary_and_the_terminal(run_experiment, limit, expected, text):
    result = run_experiment([*FIXED, f"+constraints.fill_rate.min={limit}"], simulator=SecondPriceGame())
    assert result.feasibility == result.summary["constraints"][0]["feasibility"] == expected
    assert f"  {text}: fill_rate ≥ {limit}" in str(result)
    assert bool(result.warnings) == (expected != "feasible")


def test_metric_without_a_range_proves_nothing(run_experiment):
    game = SecondPriceGame()
    game.metric_ranges["fill_rate"] = None
    result = run_experiment([*FIXED, "+constraints.fill_rate.min=0.1"], simulator=game)
    assert (result.feasibility, result.summary["guaranteed"]) == ("not_proved", False)
    assert "no range for fill_rate" in " ".join(result.warnings)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["+constraints.fil_rate.min=0.9"], "which has revenue, welfare, fill_rate"),
        (["+constraints.fill_rate.min_baseline_ratio=0.9"], "needs baseline.theta"),
        (["constraints.fill_rate.min=0.9"], r"\+constraints.fill_rate.min=0.9"),
        (["search=menu", "+constraints.fill_rate.min=0.9"], "takes no constraints"),
    ],
)
def test_unusable_constraints_are_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        emdcli.estimate_cost(overrides)


def test_ratio_is_within_the_simulation_limit_and_needs_no_certifier(run_experiment):
    overrides = ["search=random", "+constraints.fill_rate.min_baseline_ratio=0.9", "baseline.theta=[0.1]"]
    overrides += ["limits.simulations=20000", "measure.samples=1000", "certifier=none", "workers=1"]
    result = run_experiment(overrides)
    assert result.summary["simulations"] == emdcli.estimate_cost(overrides).simulation_count == 20_000
    assert len(result.tables["measurements"]) == 18
    assert result.theta[0] < 0.33
    assert "not proved feasible" in result.warnings[0]


class EditedGame(SecondPriceGame):
    def __init__(self, edit_metrics):
        super().__init__()
        self.edit_metrics = edit_metrics

    def simulate(self, theta, profile, rng, count):
        utilities, metrics = super().simulate(theta, profile, rng, count)
        return utilities, self.edit_metrics(metrics, rng)


@pytest.mark.parametrize(
    ("edit_metrics", "message"),
    [
        (lambda metrics, rng: metrics["revenue"], "returned no metrics by name"),
        (lambda metrics, rng: {"revenue": metrics["revenue"]}, r"declare \['revenue', 'fill_rate'\]"),
        (lambda metrics, rng: metrics | {"fill_rate": 0.5}, "metric fill_rate of shape"),
        (lambda metrics, rng: metrics | {"fill_rate": 100 * metrics["fill_rate"]}, "metric_ranges.fill_rate"),
        (
            lambda metrics, rng: metrics | {"fill_rate": 0 * metrics["revenue"] + rng.random()},
            "of fill_rate within",
        ),
    ],
)
def test_invalid_metrics_stop_the_run(run_experiment, edit_metrics, message):
    with pytest.raises(EmdError, match=message):
        run_experiment([*FIXED, "measure.samples=8000"], simulator=EditedGame(edit_metrics))


class LogGame(SecondPriceGame):
    """Its revenue is halved on held-out data."""

    def __init__(self, factor=0.5, max_held_out_draws=np.inf):
        super().__init__()
        self.factor, self.remaining_draws, self.seeds = (
            factor,
            max_held_out_draws,
            {"search": set(), "certify": set()},
        )

    def simulate(self, theta, profile, rng, count, *, phase):
        self.seeds[phase].add(rng.bit_generator.seed_seq.entropy)
        utilities, metrics = super().simulate(theta, profile, rng, count)
        if phase == "certify":
            self.remaining_draws -= count
            if self.remaining_draws < 0:
                raise RuntimeError("the log is unavailable")
            metrics["revenue"] *= self.factor
        return utilities, metrics


def test_phase_separates_the_search_from_the_certifier(run_experiment):
    game = LogGame()
    result = run_experiment([*FIXED, "baseline.theta=[0.1]"], simulator=game)
    assert result.tables["measurements"]["revenue"][0] == pytest.approx(0.387, abs=0.02)
    assert result.revenue.mean == pytest.approx(0.387 / 2, abs=0.02)
    assert not game.seeds["search"] & game.seeds["certify"]
    assert "held-out rows" in result.guarantees[-1]


def test_run_without_a_certifier_never_reads_held_out_data(run_experiment):
    game = LogGame()
    run_experiment([*GRID, "certifier=none"], simulator=game)
    assert game.seeds["search"] and not game.seeds["certify"]


def test_resume_replays_each_batch_in_its_phase(run_experiment, tmp_path):
    with pytest.raises(EmdError, match="unavailable"):
        run_experiment([*FIXED, "certifier.samples=5000"], simulator=LogGame(max_held_out_draws=9000))
    with pytest.raises(ReplayMismatch):
        emdcli.resume_run(tmp_path / "run_0", simulator=LogGame(factor=0.6))
    assert emdcli.resume_run(tmp_path / "run_0", simulator=LogGame()).is_complete


def test_program_gets_the_phase_and_returns_metrics(run_experiment, tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    overrides = [
        "domain=command",
        f"domain.command={json.dumps([sys.executable, str(program)])}",
        "domain.parameters={price:[0,1]}",
        "domain.strategies=[[buy]]",
        "domain.metric_ranges={revenue:[0,1],fill_rate:[0,1],is_held_out:[0,1]}",
        "+constraints.fill_rate.min=0.7",
        "+constraints.is_held_out.max=2",
    ]
    result = run_experiment([*overrides, *GRID, "search.grid=6", "measure.samples=1000"])
    assert (result.theta, result.feasibility) == ((0.2,), "feasible")
    assert result.metrics["is_held_out"].mean == 1
    assert (result.tables["measurements"]["is_held_out_max"] == 0).all()


def test_table_columns_are_metrics(run_experiment, tmp_path):
    prices = np.repeat([0.1, 0.2, 0.5], 4000)
    is_sold = (np.random.default_rng(0).random(len(prices)) > prices) * 1
    columns = {"theta_price": prices, "strategy_1": "buy", "utility_1": 0, "revenue": prices * is_sold}
    pd.DataFrame(columns | {"Fill rate": is_sold}).to_csv(tmp_path / "games.csv", index=False)
    overrides = ["domain=table", f"domain.path={tmp_path / 'games.csv'}", "domain.objective_range=[0,1]"]
    result = run_experiment(
        [*overrides, "+domain.metric_ranges.fill_rate=[0,1]", "+constraints.fill_rate.min=0.7"]
    )
    assert (result.theta, result.feasibility) == ((0.2,), "feasible")
    assert result.metrics["fill_rate"].low < 0.8 < result.metrics["fill_rate"].high


def test_sweep_of_limits_draws_the_trade_off(tmp_path):
    overrides = ["search.grid=11", "measure.samples=2000", "+constraints.fill_rate.min=0.7,0.8", "workers=1"]
    sweep = emdcli.run_sweep(overrides, output_directory=tmp_path / "sweep")
    assert list(sweep.tables["results"]["feasibility"]) == ["feasible", "feasible"]
    for directory in (sweep.directory, *sweep.run_directories):
        assert (directory / "trade_off.png").stat().st_size > 0
    run = sweep.runs[1]
    eligible = run.tables["measurements"].query("fill_rate_min >= 0.8")
    assert run.tables["curve"]["revenue"].max() == eligible["revenue"].max()
