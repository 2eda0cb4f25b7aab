import math
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from emdcli.games.equilibria.nash import PureNash
from emdcli.games.evaluation import EvaluationConfig
from emdcli.games.simulated_game import Metric, Samples
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import EmdError, InputError
from emdcli.runtime.random_streams import RandomStream
from emdcli.statistics.confidence_intervals import BOUNDS
from emdcli.statistics.intervals import Range
from emdcli.statistics.moments import Moments
from emdcli.storage import checkpoints
from tests.games.example_games import (
    BernoulliGame,
    make_dilemma_game,
    make_evaluator,
    make_players,
    make_single_profile_game,
)


def test_plan_uses_union_bound_over_designs_and_means():
    plan = make_evaluator(
        BernoulliGame(make_players([2] * 4, True), None, objective_range=Range(0, 330))
    ).plan_sampling(100)
    assert plan.sample_count == math.ceil(math.log(2 * 100 * (8 + 5) / 0.1) / (2 * 0.02**2))
    assert (plan.profile_count, plan.simulation_count) == (5, 100 * 5 * plan.sample_count)
    assert plan.radius == pytest.approx(6.6, rel=1e-3)


@pytest.mark.parametrize(
    "setting",
    [
        {"epsilon": 0},
        {"epsilon": math.nan},
        {"epsilon": 2},
        {"delta": 1},
        {"bound": "chebyshev"},
        {"samples": 0},
    ],
)
def test_invalid_config_error_names_key(setting):
    with pytest.raises(InputError, match=f"measure.{next(iter(setting))}"):
        EvaluationConfig(**setting)


@pytest.mark.parametrize("setting", [{"epsilon": 1e-6}, {"epsilon": 1e-300}, {"samples": 10**14}])
def test_plan_above_simulation_limit_is_rejected(setting):
    with pytest.raises(InputError, match=f"could never finish.*measure.{next(iter(setting))}"):
        make_evaluator(make_dilemma_game(), **setting).plan_sampling(10)


@pytest.mark.parametrize("bound", BOUNDS)
def test_intervals_have_simultaneous_coverage(bound):
    game, misses = make_dilemma_game(), 0
    subject = make_evaluator(game, PureNash(), delta=0.3, bound=bound)
    for seed in range(150):
        result = subject.measure_design((0.5,), RandomStream(seed), 400, ExecutionContext())
        truths = ([0.4, 0.55, 0.7], [0.6, 0.1, 0.9, 0.4], [0.3, 0.3])
        estimates = (result.game.objective, result.game.utilities, result.game.deviation_gains)
        holds = [
            np.all((b.low <= truth) & (truth <= b.high)) for b, truth in zip(estimates, truths, strict=True)
        ]
        misses += not (all(holds) and result.value.low <= 0.7 <= result.value.high)
    assert misses <= 0.3 * 150
    assert result.value.high - result.value.low < 0.6
    assert result.standard_error == pytest.approx(math.sqrt(0.21 / 400), rel=0.1)


def test_merged_variance_is_stable_at_large_mean():
    values = 1e9 + np.random.default_rng(0).normal(size=(2, 1000))
    merged = Moments.from_samples(values[:, :300].copy()).merge_moments(
        Moments.from_samples(values[:, 300:].copy())
    )
    assert merged.variance == pytest.approx(values.var(axis=1, ddof=1), rel=1e-6)


def test_measurement_is_independent_of_worker_count():
    subject = make_evaluator(make_dilemma_game(chunk_size=64))
    one, three = (
        subject.measure_design((0.3,), RandomStream(1), 1000, ExecutionContext(worker_count=n))
        for n in (1, 3)
    )
    assert one.value == three.value
    assert np.array_equal(one.game.deviation_gains, three.game.deviation_gains)


def test_memory_is_constant_in_sample_count():
    subject = make_evaluator(make_dilemma_game(shared=True))
    tracemalloc.start()
    subject.measure_design((0.3,), RandomStream(1), 500_000, ExecutionContext(worker_count=2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000 * 8


def test_measurement_resumes_from_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SNAPSHOT_SECONDS", 0)
    game, context = (
        make_dilemma_game(chunk_size=100),
        ExecutionContext(store=checkpoints.FileCheckpointStore(tmp_path)),
    )
    game.fail_at = 4
    with pytest.raises(KeyboardInterrupt):
        make_evaluator(game).measure_design((0.3,), RandomStream(1), 950, context)
    game.fail_at = None
    resumed = make_evaluator(game).measure_design((0.3,), RandomStream(1), 950, context)
    assert game.simulations == resumed.simulation_count == 3 * 950
    assert (
        resumed.value
        == make_evaluator(game).measure_design((0.3,), RandomStream(1), 950, ExecutionContext()).value
    )
    assert not list(tmp_path.rglob("*.npz"))


@pytest.mark.parametrize(("value", "message"), [(math.nan, "not a"), (math.inf, "not a"), (1.01, "outside")])
@pytest.mark.parametrize("field", Samples._fields)
def test_invalid_sample_error_names_design_and_profile(field, value, message):
    game = make_dilemma_game(metrics=(Metric("fill_rate", Range(0.0, 1.0)),))
    original_simulate = game.simulate

    def simulate(*arguments):
        samples = original_simulate(*arguments)
        samples = samples._replace(metrics=samples.objective.copy())
        getattr(samples, field)[1, ..., 7] = value
        return samples._replace(metrics={"fill_rate": samples.metrics})

    game.simulate = simulate
    with pytest.raises(EmdError, match=rf"θ = \[0.3\], profile 's0 s1'.*{message}"):
        make_evaluator(game).measure_design((0.3,), RandomStream(1), 10, ExecutionContext())


def test_unused_strategy_is_exempt_from_range_check():
    game = make_dilemma_game(utility_range=Range(1.0, 2.0))
    game.simulate = lambda _, rows, draws: Samples(
        np.ones((3, 5)), np.repeat(rows[..., None] > 0, 5, 2) * 1.5
    )
    assert make_evaluator(game).measure_design((0.3,), RandomStream(1), 5, ExecutionContext()).value.mean == 1


def test_sample_count_is_capped_at_available_rows():
    subject = make_evaluator(make_dilemma_game(rows=lambda theta: 0 if theta[0] else 70))
    assert subject.plan_sampling(3).sample_count == 70
    assert subject.plan_sampling(3).epsilon > 0.2
    assert subject.measure_design((0.0,), RandomStream(0), 1000, ExecutionContext()).sample_count == 70
    with pytest.raises(InputError, match="no held-out samples"):
        subject.measure_design((1.0,), RandomStream(0, held_out=True), 1000, ExecutionContext())


def test_noise_scale_gives_sub_gaussian_radius():
    subject = make_evaluator(
        make_single_profile_game(lambda x: x, objective_range=None, utility_range=None, noise_scale=3.0)
    )
    value = subject.measure_design((0.5,), RandomStream(0), 400, ExecutionContext()).value
    assert subject.is_guaranteed
    assert value.high - value.mean == pytest.approx(3 * math.sqrt(2 * math.log(2 * 2 / 0.1) / 400))


def test_guarantee_requires_declared_ranges():
    game = make_dilemma_game(utility_range=None)
    assert make_evaluator(game).is_guaranteed
    assert not make_evaluator(game, PureNash()).is_guaranteed
    assert not make_evaluator(make_dilemma_game(estimate_only=True)).is_guaranteed
    game.spec = replace(game.spec, objective_range=None)
    assert not make_evaluator(game).is_guaranteed
    assert make_evaluator(game).plan_sampling(1).radius is None
    assert np.isfinite(
        make_evaluator(game).measure_design((0.5,), RandomStream(0), 1, ExecutionContext()).value
    ).all()
