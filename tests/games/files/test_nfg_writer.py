import io

import numpy as np
import pygambit
import pytest

from emdcli.games.empirical import EmpiricalGame
from emdcli.games.files.nfg_writer import can_format_nfg, format_nfg
from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.games.roles import RoleStructure
from tests.games.example_games import expand_symmetric_game, make_normal_form, make_players, make_random_game


def read_with_gambit(game):
    return pygambit.read_nfg(io.BytesIO(format_nfg(game, 'a "title"').encode()))


def get_payoffs(gambit):
    return np.array(gambit.to_arrays(dtype=float), float)


@pytest.mark.parametrize("sizes", [[2, 3, 4], [3], [1, 2]])
def test_gambit_reads_the_same_payoffs(sizes):
    rng = np.random.default_rng(0)
    payoffs = rng.normal(size=(len(sizes), *sizes)) * 10.0 ** rng.integers(-20, 20, sizes)
    assert np.array_equal(get_payoffs(read_with_gambit(make_normal_form(payoffs))), payoffs)


def test_symmetric_game_is_expanded_to_full_normal_form():
    game = make_random_game(np.random.default_rng(0), [3] * 4, symmetric=True)
    assert np.array_equal(get_payoffs(read_with_gambit(game)), expand_symmetric_game(game)[0])


@pytest.mark.parametrize(
    ("name", "label"),
    [(name, name) for name in ('say "no"', "{ brace }", "café")] + [("end\\", "end/"), (" a \n\0b", "a b")],
)
def test_gambit_reads_special_characters_in_names(name, label):
    profiles = RoleProfileIndex(RoleStructure.create_symmetric(2, [name, "plain"]))
    gambit = read_with_gambit(EmpiricalGame.from_means(profiles, np.zeros(3), np.zeros((3, 2))))
    assert gambit.get_strategies("Player 1") == [label, "plain"]


def test_size_limit_applies_to_full_normal_form():
    assert can_format_nfg(RoleProfileIndex(make_players([4] * 8, symmetric=True)))
    assert not can_format_nfg(RoleProfileIndex(make_players([2] * 40, symmetric=True)))
