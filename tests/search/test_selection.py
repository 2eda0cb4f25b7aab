import math
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from emdcli.games.design_space import DesignSpace, Parameter
from emdcli.games.equilibria.alpharank import AlphaRank
from emdcli.games.equilibria.correlated import CoarseCorrelatedEquilibrium
from emdcli.games.equilibria.mixed import MixedNash
from emdcli.games.equilibria.nash import PureNash
from emdcli.games.equilibria.scc import SccConcept
from emdcli.games.equilibria.sink import SinkEquilibrium
from emdcli.games.evaluation import DesignEvaluator, EvaluationConfig
from emdcli.games.roles import RoleStructure
from emdcli.games.simulated_game import GameSpec, Samples
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import InputError
from emdcli.search.bayesian.adaptive import AdaptiveSearch
from emdcli.search.bayesian.gp_search import GaussianProcessSearch
from emdcli.search.grid.exhaustive import ExhaustiveSearch
from emdcli.search.history import MeasurementHistory
from emdcli.search.proposals import Observations
from emdcli.search.protocols import Limits
from emdcli.search.random_search import RandomSearch
from emdcli.search.unit_cube import UnitCubeTransform
from emdcli.statistics.intervals import Range
from emdcli.storage.checkpoints import FileCheckpointStore

UNIT_INTERVAL = DesignSpace((Parameter("subsidy"),))


class SubsidyGame:
    """Joining costs U[0, 1] and earns the subsidy, plus 0.8 if both firms join.

    The worst equilibrium earns 0 up to a subsidy of 0.5, and 2 - 2 * subsidy above it.
    """

    def __init__(self, space=UNIT_INTERVAL, interrupt_at=None):
        self.spec = GameSpec(
            RoleStructure.create_symmetric(2, ["stay", "join"]), space, Range(-1, 2), Range(-1, 2)
        )
        self.call_count, self.interrupt_at = 0, interrupt_at

    def simulate(self, theta, profiles, draws):
        self.call_count += 1
        if self.call_count == self.interrupt_at:
            raise KeyboardInterrupt
        joins = np.array(
            [[name == "join" for name in self.spec.players.get_strategy_names(row)] for row in profiles]
        )
        both_join = joins.all(axis=1)
        costs = draws.create_rng().random((2, draws.count))
        utilities = joins[..., None] * (0.8 * both_join[:, None, None] + theta[0] - costs)
        revenue = 2.0 * both_join - theta[0] * joins.sum(axis=1)
        return Samples(revenue[:, None].repeat(draws.count, axis=1), utilities)

    def count_available_samples(self, theta, held_out):
        return None


def run_search(search, game=None, equilibrium=None, samples=None, limits=None, **context):
    evaluator = DesignEvaluator(
        game or SubsidyGame(), EvaluationConfig(samples=samples), equilibrium or CoarseCorrelatedEquilibrium()
    )
    result = search.find_designs(evaluator, limits or Limits(), ExecutionContext(**context))
    return result.recommendations, result.tables["measurements"]


def compute_revenue(recommendation):
    (subsidy,) = recommendation.theta
    return 2 - 2 * subsidy if subsidy > 0.5 else 0.0


@pytest.mark.parametrize(
    ("search", "equilibrium"),
    [
        (AdaptiveSearch(budget=40), CoarseCorrelatedEquilibrium()),
        (AdaptiveSearch(budget=40, common_draws=False), PureNash()),
        (GaussianProcessSearch(budget=40), SinkEquilibrium()),
        (RandomSearch(), PureNash()),
        (ExhaustiveSearch(grid=51), PureNash()),
        (ExhaustiveSearch(grid=51, adaptive=False), PureNash()),
    ],
    ids=str,
)
def test_every_trial_recommends_safe_side_of_jump(search, equilibrium):
    recommendations, table = run_search(search, equilibrium=equilibrium, trial_count=4)
    assert min(map(compute_revenue, recommendations)) >= 0.85
    recommended = table.merge(
        pd.DataFrame({"trial": r.trial, "theta_0": r.theta[0]} for r in recommendations)
    )
    assert recommended.low.min() > 0.8


@pytest.mark.parametrize("search", [RandomSearch(budget=60), ExhaustiveSearch(grid=21)], ids=str)
@pytest.mark.parametrize(("equilibrium", "jump"), [(MixedNash(), 0.5), (AlphaRank(), 0.1)], ids=str)
def test_loose_concepts_recommend_just_above_jump(search, equilibrium, jump):
    # α-Rank selects the risk-dominant equilibrium, which is (join, join) once the subsidy exceeds 0.1.
    recommendations, _ = run_search(search, equilibrium=equilibrium, trial_count=2)
    assert all(jump < each.theta[0] < jump + 0.075 for each in recommendations)


def test_best_trial_is_selected_by_safe_value():
    # With one design per trial, some trials can only recommend 0.49, which measures 1.02 or 0 and earns 0.
    space = DesignSpace((Parameter("subsidy", kind="categorical", choices=(0.49, 0.8)),))
    evaluator = DesignEvaluator(SubsidyGame(space), EvaluationConfig(samples=200), PureNash())
    result = RandomSearch(budget=1).find_designs(evaluator, Limits(), ExecutionContext(trial_count=30))
    assert max(result.recommendations, key=lambda each: each.measured_objective).theta == (0.49,)
    assert result.best_recommendation.theta == result.to_summary()["theta"] == (0.8,)


def test_tenth_of_budget_remeasures_best_designs_on_new_draws():
    class RecordingGame(SubsidyGame):
        def simulate(self, theta, profiles, draws):
            seeds.append(draws.seed)
            return super().simulate(theta, profiles, draws)

    seeds = []
    (best,), table = run_search(RandomSearch(budget=30), RecordingGame(), samples=500)
    first, repeats = table[:27], table[27:]
    assert first.theta_0.is_unique and repeats.theta_0.nunique() == 3
    assert repeats.theta_0.iloc[0] == first.theta_0[first.low.idxmax()]
    assert best.theta[0] in set(repeats.theta_0) <= set(first.theta_0)
    assert len(set(seeds[:27])) == len(set(seeds[27:])) == 1 and seeds[0] != seeds[-1]


def test_scc_makes_no_repeats():
    _, table = run_search(RandomSearch(budget=20), equilibrium=SccConcept(), samples=50)
    assert table.theta_0.nunique() == 20


@pytest.mark.parametrize(("budget", "expected_rows"), [(10, 10), (11, 11), (50, 15)])
def test_finite_space_is_exhausted_before_repeats(budget, expected_rows):
    space = DesignSpace((Parameter("subsidy", kind="categorical", choices=tuple(n / 10 for n in range(10))),))
    (best,), table = run_search(RandomSearch(budget=budget), SubsidyGame(space), samples=2000)
    assert (len(table), table.theta_0[:10].nunique(), best.theta) == (expected_rows, 10, (0.6,))


@pytest.mark.parametrize("interrupt_at", [19, 20])
def test_repeats_do_not_depend_on_interruptions_or_workers(interrupt_at, tmp_path):
    search, game = RandomSearch(budget=20), SubsidyGame(interrupt_at=interrupt_at)
    with pytest.raises(KeyboardInterrupt):
        run_search(search, game, samples=500, store=FileCheckpointStore(tmp_path))
    resumed = run_search(search, game, samples=500, store=FileCheckpointStore(tmp_path))
    expected, table = run_search(search, samples=500, trial_count=2, worker_count=2)
    assert game.call_count == 21 and resumed[0] == expected[:1]
    pd.testing.assert_frame_equal(resumed[1], table[:20], check_exact=True)


@pytest.mark.parametrize("budget", [21, 22, 30])
def test_extended_run_keeps_repeats_and_adds_designs(budget, tmp_path):
    game = SubsidyGame()
    _, short = run_search(
        GaussianProcessSearch(budget=20), game, samples=500, store=FileCheckpointStore(tmp_path)
    )
    (best,), long = run_search(
        GaussianProcessSearch(budget=budget), game, samples=500, store=FileCheckpointStore(tmp_path)
    )
    assert long[:20].equals(short) and game.call_count == len(long) == budget
    assert long.theta_0.nunique() > short.theta_0.nunique() and best.theta[0] > 0.5


def test_limited_search_recommends_by_lower_bound():
    (best,), table = run_search(AdaptiveSearch(), samples=1000, limits=Limits(simulations=75_000))
    assert len(table) == 25 and best.theta[0] == table.theta_0[table.low.idxmax()] > 0.5


def test_adaptive_excludes_provably_worse_designs():
    points = np.linspace(0, 1, 61)[:, None]
    values = -((points - 0.5) ** 2) + np.random.default_rng(0).normal(0, 0.02, points.shape)
    values[27:34] -= 0.02
    observations = Observations(
        UnitCubeTransform(UNIT_INTERVAL), points, values + np.array([0, -0.001, 0.001]), {}, None, 0.1
    )
    assert values[AdaptiveSearch().select_best_row(observations)] >= values.max() - 0.002


def create_unvalidated_space(**fields):
    """Bypass `Parameter`'s validation, so that the searches' own guards are what is tested."""
    parameter = Parameter("subsidy")
    vars(parameter).update(fields)
    space = DesignSpace(UNIT_INTERVAL.parameters)
    vars(space).update(parameters=(parameter,))
    return space


@pytest.mark.parametrize("search_type", [RandomSearch, GaussianProcessSearch, AdaptiveSearch])
@pytest.mark.parametrize(
    "fields",
    [{"kind": "categorical", "choices": (0.2, 0.7, 0.2)}, {"low": 0.7, "high": math.nextafter(0.7, 1)}],
)
def test_search_ends_when_distinct_designs_are_exhausted(search_type, fields):
    game = SubsidyGame(create_unvalidated_space(**fields))
    _, table = run_search(search_type(initial=1), game, SccConcept(), samples=10)
    assert len(table) == table.theta_0.nunique() == 2


@pytest.mark.parametrize("search", [RandomSearch(), ExhaustiveSearch()])
def test_integer_range_without_integer_is_rejected(search):
    space = create_unvalidated_space(kind="integer", low=0.2, high=0.8)
    with pytest.raises(InputError, match="has no integer"):
        search.count_designs(SimpleNamespace(spec=SimpleNamespace(space=space)))


@pytest.mark.parametrize(
    "search",
    [
        GaussianProcessSearch(budget=12, initial=3),
        ExhaustiveSearch(grid=6),
        ExhaustiveSearch(grid=6, adaptive=False),
    ],
)
def test_corrupted_log_record_is_recomputed(search, tmp_path):
    expected, expected_table = run_search(search, samples=200, store=FileCheckpointStore(tmp_path))
    log = tmp_path / "measurements.jsonl"
    lines = log.read_text().splitlines()
    log.write_text("\n".join(line[:20] if '"step": 4,' in line else line for line in lines))
    assert len(MeasurementHistory(FileCheckpointStore(tmp_path)).list_records()) == len(expected_table) - 1
    recommendations, table = run_search(search, samples=200, store=FileCheckpointStore(tmp_path))
    assert recommendations == expected
    pd.testing.assert_frame_equal(table, expected_table, check_exact=True)
