import pytest

from emdcli.games.equilibria.correlated import CoarseCorrelatedEquilibrium
from emdcli.games.equilibria.nash import PureNash
from emdcli.games.equilibria.scc import SccConcept
from emdcli.games.paired_comparison import measure_paired_designs
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.random_streams import RandomStream
from tests.games.example_games import make_dilemma_game, make_evaluator, make_single_profile_game


def compare_designs(game, equilibrium, seed, samples):
    subject = make_evaluator(game, equilibrium, delta=0.2)
    return measure_paired_designs(
        subject, (0.5,), (0.48,), RandomStream(seed, held_out=True), samples, ExecutionContext()
    )


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("equilibrium", [SccConcept(), PureNash(), CoarseCorrelatedEquilibrium(case="best")])
def test_gain_interval_has_nominal_coverage(equilibrium, shared):
    gains = [
        compare_designs(make_dilemma_game(shared=shared), equilibrium, seed, 1500).gain for seed in range(20)
    ]
    assert sum(not gain.low <= 0.01 <= gain.high for gain in gains) <= 0.2 * 20


@pytest.mark.parametrize(
    "game", [make_dilemma_game(shared=True), make_single_profile_game(lambda x: x / 2, shared=True)]
)
def test_paired_gain_is_significant_when_intervals_overlap(game):
    result = compare_designs(game, PureNash(), 0, 10_000)
    assert result.design.value.low < result.baseline.value.high
    assert 0 < result.gain.low < 0.01 < result.gain.high


def test_gain_over_same_design_is_zero():
    assert measure_paired_designs(
        make_evaluator(make_dilemma_game()), (0.5,), (0.5,), RandomStream(0), 100, ExecutionContext()
    ).gain == (0, 0, 0)
