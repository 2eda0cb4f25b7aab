import numpy as np
import pygambit
import pytest

from emdcli.games.equilibria.nash import PureNash
from tests.games.example_games import MATCHING_PENNIES, PRISONERS_DILEMMA, make_normal_form


@pytest.mark.parametrize("seed", range(20))
def test_pure_equilibria_agree_with_gambit(seed):
    sizes = [[3, 4], [2, 3, 2]][seed % 2]
    payoffs = np.random.default_rng(seed).integers(0, 5, (len(sizes), *sizes))
    gambit = pygambit.StrategicGame.from_arrays(*payoffs)
    expected = [
        [
            [found[player][strategy] for strategy in gambit.get_strategies(player)].index(1)
            for player in gambit.players
        ]
        for found in pygambit.nash.enumpure_solve(gambit).equilibria
    ]
    game = make_normal_form(payoffs)
    assert game.profiles.rows[PureNash().find_members(game)[0]].tolist() == sorted(expected)


def test_status_none_requires_proof():
    assert PureNash().solve_game(make_normal_form(MATCHING_PENNIES, error=0.9)).status == "none"
    assert PureNash().solve_game(make_normal_form(MATCHING_PENNIES, error=1.1)).status == "undecided"


def test_undecided_interval_spans_candidates():
    outcome = PureNash().solve_game(make_normal_form(PRISONERS_DILEMMA, error=0.75))
    assert (outcome.status, outcome.value) == ("undecided", (2, 1.25, 6.75))


def test_best_case_without_equilibrium_gives_minimum_objective():
    assert PureNash(case="best").solve_game(
        make_normal_form(MATCHING_PENNIES, objective=[[1, 2], [3, 6]])
    ).value == (
        1,
        1,
        6,
    )


def test_tolerance_admits_small_gains():
    assert PureNash(case="best", tolerance=1).solve_game(make_normal_form(PRISONERS_DILEMMA)).value.mean == 6
