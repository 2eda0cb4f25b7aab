import nashpy
import numpy as np
import pygambit
import pytest

from emdcli.games.empirical import EmpiricalGame
from emdcli.games.equilibria.mixed import MixedNash
from emdcli.games.role_profiles import RoleProfileIndex
from tests.games.example_games import (
    BATTLE_OF_THE_SEXES,
    expand_symmetric_game,
    make_normal_form,
    make_players,
    make_random_game,
)


def find_mixtures(game):
    return [found.mixture for found in MixedNash().find_equilibria(game)]


def assert_same_mixtures(found, expected):
    assert len(found) == len(expected)
    for mixture in expected:
        assert min(np.abs(mixture - other).max() for other in found) < 1e-5


def test_battle_of_the_sexes():
    assert_same_mixtures(
        find_mixtures(make_normal_form(BATTLE_OF_THE_SEXES)),
        np.array([[1, 0, 1, 0], [0, 1, 0, 1], [0.6, 0.4, 0.4, 0.6]]),
    )
    assert MixedNash().solve_game(make_normal_form(BATTLE_OF_THE_SEXES)).value.mean == pytest.approx(2.4)


@pytest.mark.parametrize("players", [2, 7, 1200])
def test_volunteers_dilemma(players):
    profiles = RoleProfileIndex(make_players([2] * players, symmetric=True))
    utilities = np.column_stack([np.full(len(profiles), 0.7), profiles.rows[:, 0] > 0])
    shirk = 0.3 ** (1 / (players - 1))
    game = EmpiricalGame.from_means(profiles, np.zeros(len(profiles)), utilities)
    assert_same_mixtures(find_mixtures(game), np.array([[1 - shirk, shirk]]))


@pytest.mark.parametrize("seed", range(15))
def test_two_players_agree_with_nashpy(seed):
    payoffs = np.random.default_rng(seed).random((2, 3, 4))
    expected = [np.concatenate(pair) for pair in nashpy.Game(*payoffs).vertex_enumeration()]
    assert_same_mixtures(find_mixtures(make_normal_form(payoffs)), expected)


def solve_with_gambit(payoffs):
    gambit = pygambit.StrategicGame.from_arrays(*payoffs)
    return [
        np.array([found[player][each] for player in gambit.players for each in gambit.get_strategies(player)])
        for found in pygambit.nash.enumpoly_solve(gambit).equilibria
    ]


@pytest.mark.parametrize("seed", range(12))
def test_three_players_agree_with_gambit(seed):
    payoffs = np.random.default_rng(seed).random((3, 2, 2, 2 + seed % 2))
    found = find_mixtures(make_normal_form(payoffs))
    # Gambit misses a fully mixed equilibrium in two of these games, so the results are also checked directly.
    for mixture in solve_with_gambit(payoffs):
        assert min(np.abs(mixture - other).max() for other in found) < 1e-5
    gambit = pygambit.StrategicGame.from_arrays(*payoffs)
    for mixture in found:
        assert gambit.mixed_strategy_profile(np.split(mixture, [2, 4])).max_regret() < 1e-8
    assert len(found) % 2 == 1  # Wilson's theorem


@pytest.mark.parametrize("seed", range(8))
def test_symmetric_equilibria_agree_with_gambit(seed):
    players, strategies = [(3, 2), (2, 4)][seed % 2]
    game = make_random_game(np.random.default_rng(seed), [strategies] * players, symmetric=True)
    by_player = [each.reshape(players, -1) for each in solve_with_gambit(expand_symmetric_game(game)[0])]
    assert_same_mixtures(
        find_mixtures(game), [each[0] for each in by_player if np.ptp(each, axis=0).max() < 1e-5]
    )


def test_equilibria_have_regret_intervals():
    regrets = [
        found.regret
        for found in MixedNash().find_equilibria(make_normal_form(BATTLE_OF_THE_SEXES, error=0.1))
    ]
    assert [regret.mean for regret in regrets] == pytest.approx([0, 0, 0], abs=1e-9)
    assert max(regret.high for regret in regrets) == pytest.approx(0.2 * 0.6)
