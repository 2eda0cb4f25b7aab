import subprocess
import sys
import threading
import time
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from emdcli.games.design_space import DesignSpace, Parameter
from emdcli.games.equilibria.scc import SccConcept
from emdcli.games.evaluation import DesignEvaluator, EvaluationConfig
from emdcli.games.roles import RoleStructure
from emdcli.games.simulated_game import GameSpec, Samples
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import EmdError, InputError
from emdcli.search.bayesian.adaptive import AdaptiveSearch
from emdcli.search.bayesian.gp_search import GaussianProcessSearch
from emdcli.search.bayesian.skopt_search import SkoptSearch
from emdcli.search.history import MeasurementHistory
from emdcli.search.proposals import Observations
from emdcli.search.protocols import Limits
from emdcli.search.random_search import RandomSearch
from emdcli.search.unit_cube import UnitCubeTransform
from emdcli.statistics.intervals import Range
from emdcli.storage.checkpoints import FileCheckpointStore

SEARCHES = {
    "random": RandomSearch,
    "gp": GaussianProcessSearch,
    "gp_m": partial(GaussianProcessSearch, reading="mean"),
    "gp_n": partial(GaussianProcessSearch, reading="noisy"),
    "skopt": SkoptSearch,
    "adaptive": AdaptiveSearch,
}
PLANE = DesignSpace((Parameter("x"), Parameter("y")))
MIXED = DesignSpace(
    (
        Parameter("x", -2, 2),
        Parameter("count", 0, 9, kind="integer"),
        Parameter("rule", kind="categorical", choices=("a", "b", 3, "d")),
        Parameter("pinned", 1, 1),
    )
)


def evaluate_paraboloid(x, y):
    return 1 - (x - 0.3) ** 2 - (y - 0.8) ** 2


class FunctionGame:
    """A single-profile game whose objective is `function` plus noise. Its lock makes it unpicklable."""

    def __init__(self, function=evaluate_paraboloid, space=PLANE, noise=0.05):
        self.spec = GameSpec(RoleStructure.create_symmetric(1, ["play"]), space, Range(-3, 3), Range(0, 1))
        self.function, self.noise, self.call_count, self.lock = function, noise, 0, threading.Lock()

    def simulate(self, theta, profiles, draws):
        with self.lock:
            self.call_count += 1
        noise = self.noise * draws.create_rng().uniform(-1, 1, (1, draws.count))
        return Samples(self.function(*theta) + noise, np.zeros((1, 1, draws.count)))

    def count_available_samples(self, theta, held_out):
        return None


def run_search(search, game=None, limits=None, samples=200, **context):
    evaluator = DesignEvaluator(
        game or FunctionGame(), EvaluationConfig(epsilon=0.1, samples=samples), SccConcept()
    )
    result = search.find_designs(evaluator, limits or Limits(), ExecutionContext(**context))
    return result.recommendations, result.tables["measurements"], result.warnings


@pytest.mark.parametrize("name", ["gp", "gp_m", "adaptive"])
@pytest.mark.parametrize("peak", [(0.3, 0.8), (0.0, 0.97)])
def test_models_find_interior_and_boundary_optima(name, peak):
    game = FunctionGame(lambda x, y: 1 - (x - peak[0]) ** 2 - (y - peak[1]) ** 2)
    (best,), _, _ = run_search(SEARCHES[name](budget=30, initial=4), game)
    assert best.theta == pytest.approx(peak, abs=0.02)


@pytest.mark.parametrize("name", ["gp", "adaptive"])
def test_models_handle_every_kind_of_parameter(name):
    game = FunctionGame(
        lambda x, count, rule, _: (rule == 3) - (x - 0.5) ** 2 / 5 - (count - 7) ** 2 / 50, MIXED
    )
    (best,), _, _ = run_search(SEARCHES[name](budget=45), game)
    assert best.theta == (pytest.approx(0.5, abs=0.1), 7, 3, 1)


def test_adaptive_optimises_noisy_discontinuous_objective_in_six_dimensions():
    def evaluate_objective(*theta):
        return (
            1 - np.sum((np.array(theta) - np.linspace(0.1, 0.9, 6)) ** 2) + 0.1 * (theta[0] > theta[1] - 0.1)
        )

    game = FunctionGame(
        evaluate_objective, DesignSpace(tuple(Parameter(name) for name in "abcdef")), noise=0.3
    )
    (best,), _, _ = run_search(AdaptiveSearch(budget=60, common_draws=False), game)
    assert evaluate_objective(*best.theta) > 1.05


def test_adaptive_does_not_recommend_outlier():
    points = np.linspace(0, 1, 61)[:, None]
    values = -((points - 0.7) ** 2) + np.random.default_rng(0).normal(0, 0.05, points.shape)
    values[24] = values.max() + 0.01
    intervals = values + np.array([0, -0.15, 0.15])  # Three standard deviations of the noise.
    observations = Observations(
        UnitCubeTransform(DesignSpace((Parameter("x"),))), points, intervals, {}, None, 0.1
    )
    assert RandomSearch().select_best_row(observations) == 24
    assert points[AdaptiveSearch().select_best_row(observations)] == pytest.approx(0.7, abs=0.12)


def test_each_reading_gives_its_targets():
    cube, rows = UnitCubeTransform(PLANE), np.array([0])
    observations = Observations(cube, np.zeros((1, 2)), np.array([[0.35, 0.1, 0.6]]), {}, Range(0, 1), 0.1)
    for name, expected in {"gp": (0.35, 0), "gp_m": (0.38, 0), "gp_n": (0.38, 0.19218**2)}.items():
        targets, noise = SEARCHES[name]().build_targets(observations, rows)
        assert (targets, noise.known_variance) == pytest.approx(expected, abs=1e-5)


def test_searches_share_initial_designs_only():
    tables = [run_search(search(budget=4, initial=3), trial_count=2)[1] for search in SEARCHES.values()]
    initial = [table[table.step <= 3] for table in tables]
    assert all(each.equals(initial[0]) for each in initial)
    assert initial[0].theta_0.is_unique
    assert all(table.theta_0[3] != tables[0].theta_0[3] for table in tables[1:])


@pytest.mark.parametrize("uses_common_draws", [True, False])
def test_common_draws_controls_sharing_within_trial(uses_common_draws):
    _, table, _ = run_search(
        RandomSearch(budget=5, common_draws=uses_common_draws), FunctionGame(lambda x, y: 0), trial_count=2
    )
    assert table.revenue.nunique() == (2 if uses_common_draws else 10)


@pytest.mark.parametrize("name", SEARCHES)
@pytest.mark.parametrize(
    "space",
    [
        replace(PLANE, designs=((0.0, 0.0), (0.3, 0.7), (1.0, 0.2), (0.5, 0.5))),
        DesignSpace(
            (Parameter("x", 0, 1, kind="integer"), Parameter("y", kind="categorical", choices=(0.1, 0.7)))
        ),
    ],
)
def test_finite_space_is_measured_exactly_once(name, space):
    (best,), table, _ = run_search(SEARCHES[name](budget=50, initial=2), FunctionGame(space=space))
    assert sorted(zip(table.theta_0, table.theta_1, strict=True)) == sorted(space.build_grid(2))
    assert best.theta == max(space.build_grid(2), key=lambda theta: evaluate_paraboloid(*theta))


def test_model_finds_best_listed_design():
    designs = tuple(map(tuple, np.random.default_rng(0).random((300, 2)).tolist()))
    (best,), _, _ = run_search(
        GaussianProcessSearch(budget=20), FunctionGame(space=replace(PLANE, designs=designs))
    )
    assert best.theta == max(designs, key=lambda theta: evaluate_paraboloid(*theta))


@pytest.mark.parametrize("name", SEARCHES)
def test_constant_objective_with_one_initial_design(name):
    (best,), table, _ = run_search(
        SEARCHES[name](budget=4, initial=1), FunctionGame(lambda *_: 0, MIXED, noise=0)
    )
    assert best.measured_objective == 0 and table.theta_0.notna().sum() == 4


def test_result_is_independent_of_worker_count():
    search = AdaptiveSearch(budget=12, initial=3)
    (serial, table, _), (parallel, other, _) = (
        run_search(search, trial_count=3, worker_count=n) for n in (1, 2)
    )
    assert serial == parallel
    pd.testing.assert_frame_equal(table, other, check_exact=True)


def test_trials_run_concurrently():
    barrier = threading.Barrier(2, timeout=20)
    _, table, _ = run_search(
        RandomSearch(budget=1), FunctionGame(lambda x, y: barrier.wait()), trial_count=2, worker_count=2
    )
    assert sorted(table.revenue.round()) == [0, 1]


@pytest.mark.parametrize("name", SEARCHES)
def test_resume_matches_uninterrupted_run_without_repeating_work(name, tmp_path):
    search = SEARCHES[name](budget=6, initial=3)

    def raise_on_sixth_call(x, y):
        if game.call_count == 6:
            raise KeyboardInterrupt
        return evaluate_paraboloid(x, y)

    game = FunctionGame(raise_on_sixth_call)
    with pytest.raises(KeyboardInterrupt):
        run_search(search, game, store=FileCheckpointStore(tmp_path))
    resumed, uninterrupted = run_search(search, game, store=FileCheckpointStore(tmp_path)), run_search(search)
    assert game.call_count == 7 and resumed[0] == uninterrupted[0]
    pd.testing.assert_frame_equal(resumed[1], uninterrupted[1], check_exact=True)


def test_extended_run_keeps_measurements_and_sample_count(tmp_path):
    game = FunctionGame()
    _, short, _ = run_search(
        GaussianProcessSearch(budget=5, initial=3), game, samples=None, store=FileCheckpointStore(tmp_path)
    )
    _, long, _ = run_search(
        GaussianProcessSearch(budget=9, initial=3),
        game,
        samples=None,
        store=FileCheckpointStore(tmp_path),
        trial_count=2,
    )
    assert long.head(5).equals(short) and game.call_count == len(long) == 18 and long.samples.nunique() == 1


def test_failure_cancels_other_trials_and_keeps_finished_records(tmp_path):
    def return_nan_once(x, y):
        time.sleep(0.001)
        return np.nan if game.call_count >= 250 and failed.acquire(blocking=False) else 0.0

    game, failed = FunctionGame(return_nan_once), threading.Lock()
    game.spec = replace(game.spec, chunk_size=2)
    with pytest.raises(EmdError, match="not a number"):
        run_search(RandomSearch(), game, store=FileCheckpointStore(tmp_path), trial_count=2, worker_count=2)
    assert 1 <= len(MeasurementHistory(FileCheckpointStore(tmp_path)).list_records()) < 10


def test_limit_stops_search_with_warning():
    best, table, (warning,) = run_search(RandomSearch(), limits=Limits(simulations=1300), trial_count=2)
    assert table.groupby("trial").size().tolist() == [3, 3] and "limits.simulations=1300" in warning
    assert [each.measured_objective for each in best] == table.groupby("trial").revenue.max().tolist()
    assert run_search(RandomSearch(budget=3), limits=Limits(simulations=600))[2] == []


def test_budget_below_initial_count_warns():
    assert "All 4 designs were random" in run_search(GaussianProcessSearch(budget=4))[2][0]


def make_unbounded_game():
    game = FunctionGame()
    game.spec = replace(game.spec, objective_range=None)
    return game


@pytest.mark.parametrize(
    ("attempt", "named"),
    [
        (lambda: RandomSearch(budget=0), "search.budget"),
        (lambda: AdaptiveSearch(initial=0), "search.initial"),
        (lambda: SkoptSearch(budget=3, initial=4), "search.initial=4"),
        (lambda: SkoptSearch(budget=10**5), "search.budget"),
        (lambda: GaussianProcessSearch(reading="median"), "search.reading"),
        (lambda: run_search(SEARCHES["gp_m"](), make_unbounded_game()), "range"),
        (lambda: run_search(RandomSearch(), limits=Limits(simulations=199)), "limits.simulations"),
        (
            lambda: run_search(RandomSearch(), limits=Limits(simulations=250, reserved=51)),
            "limits.simulations",
        ),
        (lambda: run_search(RandomSearch(), trial_count=10**5), "trials"),
    ],
)
def test_invalid_input_error_names_key(attempt, named):
    with pytest.raises(InputError, match=named):
        attempt()


def test_searches_do_not_import_torch():
    program = """
import importlib, pkgutil, sys
import emdcli.search
for module in pkgutil.walk_packages(emdcli.search.__path__, "emdcli.search."):
    importlib.import_module(module.name)
assert "emdcli.search.bayesian.adaptive" in sys.modules and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
