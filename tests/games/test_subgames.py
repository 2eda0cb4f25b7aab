import itertools

import numpy as np
import pytest

from emdcli.games.observations import GameObservations
from emdcli.games.subgames import analyze_subgames, find_maximal_subgames
from tests.games.role_games import compute_regret, expand_game, index_roles


def observe_profiles(profiles, payoffs, selection):
    utilities = np.zeros(profiles.rows.shape)
    utilities[profiles.entry_profiles, profiles.entry_columns] = payoffs
    return GameObservations(profiles.structure, profiles.rows[selection], utilities[selection])


@pytest.mark.parametrize("shapes", [[(2, 6)], [(3, 4)], [(2, 3), (1, 3)], [(1, 2), (1, 3), (1, 2)]])
@pytest.mark.parametrize("density", [0.3, 0.7, 0.9, 1])
def test_maximal_subgames_match_brute_force(shapes, density):
    profiles = index_roles(*shapes)
    is_observed = np.random.default_rng(1).random(len(profiles)) < density
    complete = [
        mask
        for mask in map(np.array, itertools.product([False, True], repeat=profiles.rows.shape[1]))
        if (is_inside := profiles.rows @ ~mask == 0).any() and is_observed[is_inside].all()
    ]
    expected = [mask.tolist() for mask in complete if sum((mask <= other).all() for other in complete) == 1]
    assert sorted(find_maximal_subgames(profiles.structure, profiles.rows[is_observed]).tolist()) == expected


def test_one_missing_profile_among_many_strategies_gives_two_subgames():
    profiles = index_roles((2, 40))
    subgames = find_maximal_subgames(profiles.structure, np.delete(profiles.rows, -2, axis=0))
    assert np.nonzero(~subgames)[1].tolist() == [39, 38]


def test_missing_deviations_are_listed():
    profiles = index_roles((2, 3))
    analysis = analyze_subgames(observe_profiles(profiles, -1.0 * profiles.entry_strategies, [0, 1, 3]))
    (candidate,) = analysis.candidates
    assert candidate.status == "unconfirmed"
    assert candidate.gains == pytest.approx([0, -1, np.nan], nan_ok=True)
    assert analysis.next_profiles == {(1, 0, 1): "deviation"}


@pytest.mark.parametrize("seed", range(8))
def test_simulating_the_listed_profiles_reaches_an_equilibrium(seed):
    rng, profiles = np.random.default_rng(seed), index_roles((2, 3), (1, 3))
    payoffs, selection = rng.random(profiles.entry_count), [seed]
    while (analysis := analyze_subgames(observe_profiles(profiles, payoffs, selection))).next_profiles:
        indices = [profiles.rows.tolist().index(list(profile)) for profile in analysis.next_profiles]
        assert not set(indices) & set(selection)
        selection += indices
    assert any(candidate.status == "confirmed" for candidate in analysis.candidates)
    for candidate in analysis.candidates:
        regret = compute_regret(
            expand_game(profiles, payoffs)[0], np.r_[candidate.mixture[:3], candidate.mixture]
        )
        assert (regret < 1e-7) == (candidate.status == "confirmed")
