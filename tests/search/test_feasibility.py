from dataclasses import dataclass, replace

import numpy as np
import pytest

from emdcli.certification.pac import PacCertifier
from emdcli.domains.adx.domain import AdExchange
from emdcli.domains.external.custom import adapt_simulator
from emdcli.domains.fpa import FirstPriceAuction
from emdcli.domains.multi_item import MultiItem
from emdcli.games.constraints import Constraint, ConstraintSet
from emdcli.games.design_space import Recommendation, select_best_recommendation
from emdcli.games.equilibria.nash import PureNash
from emdcli.games.evaluation import DesignEvaluator, EvaluationConfig
from emdcli.games.simulated_game import RestrictedGame
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import EmdError
from emdcli.runtime.random_streams import RandomStream
from emdcli.search.baseline import count_baseline_samples, measure_baseline
from emdcli.search.bayesian.adaptive import AdaptiveSearch
from emdcli.search.bayesian.gp_search import GaussianProcessSearch
from emdcli.search.bayesian.skopt_search import SkoptSearch
from emdcli.search.grid.exhaustive import ExhaustiveSearch
from emdcli.search.protocols import Limits
from emdcli.search.random_search import RandomSearch
from emdcli.storage.checkpoints import FileCheckpointStore
from reference.constrained_auctions import SecondPriceGame, compute_optimal_revenue, compute_revenue

HIGHS = np.ones(1)
MIN_FILL_RATE = Constraint("fill_rate", "min", 0.9)
SEARCHES = {
    "adaptive": AdaptiveSearch(budget=20),
    "gp": GaussianProcessSearch(budget=20),
    "gp_n": GaussianProcessSearch(budget=20, reading="noisy"),
    "skopt": SkoptSearch(budget=11, initial=9),
    "random": RandomSearch(budget=40),
    "elimination": ExhaustiveSearch(grid=41),
    "fixed_sample": ExhaustiveSearch(grid=41, adaptive=False),
}


def make_evaluator(*constraints, game=None, baseline=None, **settings):
    game = game or MultiItem(items=1)
    return DesignEvaluator(
        game, EvaluationConfig(**settings), PureNash(), ConstraintSet(constraints, baseline)
    )


def run_search(search, evaluator, context=None):
    context = context or ExecutionContext()
    evaluator, _ = measure_baseline(evaluator, count_baseline_samples(evaluator, None), context)
    return search.find_designs(evaluator, Limits(), context)


def certify_design(evaluator, theta, seed=0, samples=None):
    return PacCertifier(seed=seed, samples=samples).certify_designs(
        evaluator, [Recommendation(0, theta, 0.0)], evaluator.constraints.baseline, ExecutionContext()
    )


def compute_shortfall(theta, min_fill_rate=0.9):
    return 1 - compute_revenue(np.array(theta), HIGHS) / compute_optimal_revenue(HIGHS, min_fill_rate)


@pytest.mark.parametrize("name", SEARCHES)
def test_every_search_honours_a_binding_constraint(name):
    theta = run_search(SEARCHES[name], make_evaluator(MIN_FILL_RATE)).best_recommendation.theta
    assert 1 - theta[0] ** 2 >= 0.9
    assert compute_shortfall(theta) < {"skopt": 0.15, "random": 0.06}.get(name, 0.035)


def test_designs_are_near_the_optimum_and_certified():
    evaluator, search = make_evaluator(MIN_FILL_RATE), GaussianProcessSearch(budget=20)
    designs = [
        run_search(search, evaluator, ExecutionContext(seed)).best_recommendation.theta for seed in range(5)
    ]
    assert np.median(list(map(compute_shortfall, designs))) < 0.02
    statuses = [
        certify_design(evaluator, theta, seed).feasibility.status for seed, theta in enumerate(designs)
    ]
    assert statuses.count("feasible") >= 4


def test_design_beyond_the_limit_is_rarely_certified():
    evaluator, theta = make_evaluator(MIN_FILL_RATE), (0.1001**0.5,)
    statuses = [certify_design(evaluator, theta, seed, 500).feasibility.status for seed in range(20)]
    assert statuses.count("feasible") <= 2
    assert statuses.count("not_proved") >= 16


@pytest.mark.parametrize("search", [ExhaustiveSearch(grid=11), AdaptiveSearch(budget=20)])
def test_ratio_constraint_in_a_strategic_game(search):
    ratio = Constraint("fill_rate", "min_baseline_ratio", 0.9)
    evaluator = make_evaluator(ratio, game=adapt_simulator(SecondPriceGame()), baseline=(0.2,))
    theta = run_search(search, evaluator).best_recommendation.theta
    assert 0 <= compute_shortfall(theta, 0.9 * 0.96) < 0.05
    assert certify_design(evaluator, theta).feasibility.status == "feasible"


@pytest.mark.parametrize(("baseline", "is_measured"), [((0.0,), True), ((2.0,), False)])
def test_sequential_search_starts_from_a_baseline_within_its_range(baseline, is_measured):
    evaluator = make_evaluator(
        Constraint("fill_rate", "min_baseline_ratio", 1), baseline=baseline, samples=500
    )
    theta = run_search(RandomSearch(budget=3), evaluator).best_recommendation.theta
    assert (theta == baseline) == is_measured


@pytest.mark.parametrize("adaptive", [True, False])
@pytest.mark.parametrize("samples", [100, 1000, 10_000])
def test_shortfall_bound_covers_the_best_feasible_design(adaptive, samples):
    search = ExhaustiveSearch(grid=21, adaptive=adaptive)
    result = run_search(search, make_evaluator(MIN_FILL_RATE, samples=samples))
    best, chosen = (compute_revenue(np.array(x), HIGHS) for x in ([0.3], result.best_recommendation.theta))
    assert best - chosen <= result.shortfall_bound < 5 / samples**0.5
    assert "feasible" in result.guarantees[0]


def test_elimination_drops_infeasible_designs_early():
    table = run_search(ExhaustiveSearch(grid=11), make_evaluator(MIN_FILL_RATE)).tables["measurements"]
    rows = table.set_index("theta_0")
    assert rows.loc[0.5, "feasibility"] == "infeasible"
    assert rows.loc[0.5, "samples"] < rows["samples"].max() / 4


@pytest.mark.parametrize("adaptive", [True, False])
def test_exhaustive_search_proves_that_no_design_is_feasible(adaptive):
    evaluator = make_evaluator(MIN_FILL_RATE, Constraint("welfare", "max", 0.3))
    result = run_search(ExhaustiveSearch(grid=6, adaptive=adaptive), evaluator)
    assert result.to_summary()["all_designs_infeasible"] is True
    assert result.shortfall_bound is None


def test_objective_improves_where_feasibility_cannot_be_proved():
    evaluator = make_evaluator(Constraint("fill_rate", "max", 0.0), samples=1000)
    recommendation = run_search(AdaptiveSearch(budget=16), evaluator).best_recommendation
    assert recommendation.theta[0] > 0.99
    assert recommendation.feasibility_rank < 0


def test_feasible_trial_is_preferred_to_a_more_profitable_one():
    infeasible, feasible = Recommendation(0, (0.5,), 0.42, None, -3.2), Recommendation(1, (0.3,), 0.39)
    assert select_best_recommendation([infeasible, feasible]) == feasible


@pytest.mark.parametrize("name", ["gp", "elimination"])
def test_interrupted_search_resumes_to_the_same_result(name, tmp_path, monkeypatch):
    monkeypatch.setattr(FileCheckpointStore, "is_snapshot_due", lambda self: True)
    ratio = Constraint("fill_rate", "min_baseline_ratio", 0.9)
    evaluator = make_evaluator(ratio, baseline=(0.1,), samples=600)
    expected, simulate, calls = run_search(SEARCHES[name], evaluator), MultiItem.simulate, []

    def simulate_until_interrupt(*arguments):
        calls.append(None)
        if len(calls) == (15 if name == "gp" else 50):
            raise KeyboardInterrupt
        return simulate(*arguments)

    monkeypatch.setattr(MultiItem, "simulate", simulate_until_interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_search(SEARCHES[name], evaluator, ExecutionContext(store=FileCheckpointStore(tmp_path)))
    resumed = run_search(SEARCHES[name], evaluator, ExecutionContext(store=FileCheckpointStore(tmp_path)))
    assert resumed.recommendations == expected.recommendations
    assert resumed.tables["measurements"].equals(expected.tables["measurements"])


@dataclass(kw_only=True)
class UnreliableAuction(MultiItem, RestrictedGame):
    """Above `max_reserve` it reports the highest possible revenue, and excludes the design."""

    max_reserve: float

    def simulate(self, theta, profiles, draws):
        samples = super().simulate(theta, profiles, draws)
        return (
            samples._replace(objective=np.ones_like(samples.objective))
            if self.describe_exclusion(theta)
            else samples
        )

    def describe_exclusion(self, theta):
        return "the solver did not converge" if theta[0] > self.max_reserve else None


@pytest.mark.parametrize("name", ["adaptive", "gp", "random", "elimination", "fixed_sample"])
def test_inadmissible_designs_are_ignored(name):
    evaluator = make_evaluator(game=UnreliableAuction(items=1, max_reserve=0.7))
    result = run_search(SEARCHES[name], evaluator)
    assert result.best_recommendation.theta[0] == pytest.approx(0.5, abs=0.08)
    assert "did not converge" in result.warnings[0]
    assert not result.tables["measurements"]["admissible"].all()
    assert (result.shortfall_bound or 0) < 0.1


@pytest.mark.parametrize("name", ["gp", "elimination"])
def test_search_fails_without_an_admissible_design(name):
    evaluator = make_evaluator(game=UnreliableAuction(items=1, max_reserve=-1), samples=10)
    with pytest.raises(EmdError, match=r"no measured design can be recommended.*did not converge"):
        run_search(SEARCHES[name], evaluator)


@pytest.mark.parametrize("game", [FirstPriceAuction(), MultiItem(items=1)])
def test_auction_metrics_match_closed_forms(game):
    metrics = certify_design(make_evaluator(game=game.enable_metrics()), (0.5,)).feasibility.metrics
    for name, expected in {"revenue": 5 / 12, "welfare": 7 / 12, "fill_rate": 0.75}.items():
        assert metrics[name].low <= expected <= metrics[name].high < metrics[name].low + 0.03
    assert certify_design(make_evaluator(game=game), (0.5,), samples=10).feasibility.metrics == {}


def test_rate_near_one_has_a_tight_upper_end():
    fill_rate = certify_design(make_evaluator(MIN_FILL_RATE), (0.1,)).feasibility.metrics["fill_rate"]
    assert 0.99 <= fill_rate.high < 0.993


def test_ad_exchange_metrics_match_its_objectives():
    game, draws, theta = AdExchange(), RandomStream(0).take_slice(200), (0.6,) * 8
    rows = make_evaluator(game=game).profiles.rows
    samples = game.enable_metrics().simulate(theta, rows, draws)
    np.testing.assert_array_equal(samples.objective, game.simulate(theta, rows, draws).objective)
    welfare = replace(game, objective="welfare").simulate(theta, rows, draws).objective
    np.testing.assert_allclose(samples.metrics["welfare"], welfare)
    sold_counts = samples.metrics["fill_rate"] * game.users
    assert sold_counts.max() > 0
    # Every user that is sold pays at least the reserve, and at most the highest value.
    assert np.all((0.6 * sold_counts <= samples.objective + 1e-9) & (samples.objective <= 1.5 * sold_counts))
