import math
from dataclasses import replace

import pandas as pd
import pytest

from emdcli.games.design_space import DesignSpace, Parameter
from emdcli.games.equilibria.correlated import CoarseCorrelatedEquilibrium
from emdcli.games.equilibria.nash import PureNash
from emdcli.games.equilibria.scc import SccConcept
from emdcli.games.simulated_game import SimulationBias
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import EmdError, InputError
from emdcli.search.grid.exhaustive import ExhaustiveSearch
from emdcli.search.grid.fixed import FixedDesign
from emdcli.search.history import MeasurementHistory
from emdcli.search.protocols import Limits
from emdcli.storage import checkpoints
from tests.games.example_games import make_dilemma_game, make_evaluator, make_single_profile_game

MODES = [{"adaptive": False}, {}, {"stop_early": True}]
each_mode = pytest.mark.parametrize("mode", MODES, ids=str)


def run_search(search, subject, context=None, **limits):
    return search.find_designs(subject, Limits(**limits), context or ExecutionContext())


@each_mode
@pytest.mark.parametrize("shared", [False, True])
def test_guarantee_failure_rate_is_at_most_delta(mode, shared):
    means = [0.39, 0.39, 0.5, 0.39, 0.1]  # The others are just over 2ε from the best.
    subject = make_evaluator(
        make_single_profile_game(lambda x: means[round(4 * x)], shared=shared), epsilon=0.05, delta=0.2
    )
    result = run_search(ExhaustiveSearch(grid=5, **mode), subject, ExecutionContext(trial_count=40))
    assert (
        sum(
            each.theta != (0.5,) or abs(each.measured_objective - 0.5) > 0.05
            for each in result.recommendations
        )
        <= 0.2 * 40
    )
    assert 0.05 < result.shortfall_bound <= 0.1
    table = result.tables["measurements"]
    truth = table["step"].map(lambda step: means[step - 1])
    missed = (truth < table["low"]) | (truth > table["high"])
    assert missed.groupby(table["trial"]).any().sum() <= 0.2 * 40


@pytest.mark.parametrize(
    "equilibrium", [SccConcept(), SccConcept(case="best"), PureNash(), CoarseCorrelatedEquilibrium()]
)
def test_elimination_finds_same_design_with_fewer_simulations(equilibrium):
    game = make_dilemma_game()
    subject = make_evaluator(game, equilibrium, epsilon=0.01)
    result = run_search(ExhaustiveSearch(grid=5), subject)
    (chosen,) = result.recommendations
    assert chosen.theta == (0.5,)
    assert chosen.measured_objective == pytest.approx(0.4 if equilibrium == SccConcept() else 0.7, abs=0.01)
    assert result.simulation_count == game.simulations < subject.plan_sampling(5).simulation_count / 3
    assert ("measured value within" in result.guarantees[0]) == equilibrium.ignores_incentives


def test_elimination_cost_is_at_most_planned_cost():
    subject = make_evaluator(make_single_profile_game(lambda x: 0.5, shared=True), epsilon=0.03)
    assert (
        run_search(ExhaustiveSearch(grid=4), subject).simulation_count
        == subject.plan_sampling(4).simulation_count
    )


def test_common_noise_eliminates_close_designs_earlier():
    def count_simulations(shared):
        subject = make_evaluator(
            make_single_profile_game(lambda x: 0.5 - 0.02 * (x > 0), shared=shared), epsilon=0.01
        )
        return run_search(ExhaustiveSearch(grid=8), subject).simulation_count

    assert count_simulations(shared=True) < count_simulations(shared=False) / 3


@each_mode
@pytest.mark.parametrize("fail_at", [2, 9, 17])
def test_resumed_search_equals_uninterrupted_search(mode, fail_at, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SNAPSHOT_SECONDS", 0)
    search, game = ExhaustiveSearch(grid=4, **mode), make_dilemma_game(chunk_size=150, shared=True)
    expected_result = run_search(
        search, make_evaluator(game, epsilon=0.06), ExecutionContext(trial_count=2, worker_count=3)
    )
    game, context = (
        make_dilemma_game(chunk_size=150, shared=True),
        ExecutionContext(trial_count=2, store=checkpoints.FileCheckpointStore(tmp_path)),
    )
    game.fail_at = fail_at
    with pytest.raises(KeyboardInterrupt):
        run_search(search, make_evaluator(game, epsilon=0.06), context)
    game.fail_at = None
    result = run_search(search, make_evaluator(game, epsilon=0.06), context)
    assert result.recommendations == expected_result.recommendations
    pd.testing.assert_frame_equal(result.tables["measurements"], expected_result.tables["measurements"])
    assert game.simulations == result.simulation_count


@each_mode
def test_failure_keeps_finished_measurements(mode, tmp_path):
    game, context = make_dilemma_game(), ExecutionContext(store=checkpoints.FileCheckpointStore(tmp_path))
    game.fail_at, game.failure = 3, EmdError
    with pytest.raises(EmdError):
        run_search(ExhaustiveSearch(grid=5, **mode), make_evaluator(game, samples=1000), context)
    assert len(MeasurementHistory(context.store).list_records()) == 3


@each_mode
def test_limit_stops_search_and_omits_epsilon_guarantee(mode):
    game = make_dilemma_game()
    result = run_search(
        ExhaustiveSearch(grid=5, **mode), make_evaluator(game, samples=1000), simulations=4000
    )
    assert 0 < game.simulations <= 4000
    assert "limits.simulations" in result.warnings[0]
    assert not any("measured value" in sentence for sentence in result.guarantees)
    with pytest.raises(InputError, match="too low"):
        run_search(ExhaustiveSearch(grid=5, **mode), make_evaluator(game), simulations=2)


@each_mode
def test_integer_and_categorical_parameters(mode):
    space = DesignSpace(
        (Parameter("n", 1, 3, "integer"), Parameter("rule", kind="categorical", choices=("a", "b")))
    )
    subject = make_evaluator(
        make_single_profile_game(lambda n, rule: 0.2 * n * (rule == "b"), space=space), epsilon=0.05
    )
    assert ExhaustiveSearch().count_designs(subject) == 6
    assert run_search(ExhaustiveSearch(**mode), subject).best_recommendation.theta == (3, "b")


@each_mode
def test_listed_designs_with_unequal_rows(mode):
    rows = {(0.1,): 1, (0.5,): 300, (0.52,): 2000, (0.49,): 700}
    game = make_dilemma_game(space=DesignSpace((Parameter("x"),), tuple(rows)), rows=rows.get)
    result = run_search(ExhaustiveSearch(**mode), make_evaluator(game))
    assert result.tables["measurements"]["samples"].tolist() == list(rows.values())
    assert result.shortfall_bound > 0.5


@pytest.mark.parametrize("excess", [0.25, math.inf])
def test_guarantee_includes_simulation_bias(excess):
    game = make_single_profile_game(lambda x: 0.5)
    game.spec = replace(game.spec, bias=SimulationBias(approximation_error=0.125, objective_excess=excess))
    subject = make_evaluator(game, epsilon=0.05)
    result = run_search(ExhaustiveSearch(grid=2, adaptive=False), subject)
    assert result.shortfall_bound == pytest.approx(2 * 0.05 + 2 * 0.125, abs=1e-3)
    clause = result.guarantees[0].partition("measured value within ")[2]
    assert clause == ("0.425." if math.isfinite(excess) else "")


def test_no_guarantee_without_objective_range():
    result = run_search(
        ExhaustiveSearch(grid=3), make_evaluator(make_dilemma_game(objective_range=None), epsilon=0.05)
    )
    assert (result.best_recommendation.theta, result.guarantees) == ((0.5,), ())


def test_default_grid_depends_on_dimension_and_oversized_grid_is_rejected():
    line, cube = (
        make_evaluator(make_single_profile_game(None, space=DesignSpace((Parameter("x"),) * axes)))
        for axes in (1, 8)
    )
    assert (ExhaustiveSearch().count_designs(line), ExhaustiveSearch().count_designs(cube)) == (101, 256)
    with pytest.raises(InputError, match=r"search\.grid=10 .* never finish"):
        ExhaustiveSearch(grid=10).count_designs(cube)


def test_fixed_design_uses_independent_draws_per_trial():
    subject = make_evaluator(make_dilemma_game())
    first, second = run_search(
        FixedDesign(theta=[0.3]), subject, ExecutionContext(trial_count=2)
    ).recommendations
    assert first.theta == second.theta == (0.3,)
    assert first.measured_objective != second.measured_objective == pytest.approx(0.3, abs=0.02)
    with pytest.raises(InputError, match=r"search\.theta has length 2"):
        FixedDesign(theta=[0.3, 0.4]).count_designs(subject)
