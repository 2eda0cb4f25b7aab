"""No concept depends on rounding, units of utility, dominated strategies or roles, unless by definition."""

import numpy as np
import pytest

from emdcli.certification.concept_tables import CONCEPTS
from emdcli.games.empirical import EmpiricalGame
from emdcli.games.equilibria.alpharank import AlphaRank
from emdcli.games.equilibria.correlated import CoarseCorrelatedEquilibrium
from emdcli.games.equilibria.mixed import MixedNash
from emdcli.games.equilibria.nash import PureNash
from emdcli.games.equilibria.scc import SccConcept
from emdcli.games.equilibria.sink import SinkEquilibrium
from emdcli.games.files.nfg_parser import parse_nfg
from emdcli.games.files.nfg_writer import format_nfg
from emdcli.games.graph import build_better_response_graph
from tests.games.example_games import CHICKEN, make_normal_form
from tests.games.role_games import expand_game, index_roles

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
each_concept = pytest.mark.parametrize("concept", CONCEPTS)


def generate_tied_games(count=12):
    """Yield a generator, the payoffs and the objective of two-player games with many ties."""
    for seed in range(count):
        rng, shape = np.random.default_rng(seed), [(2, 2), (3, 3), (3, 4)][seed % 3]
        yield rng, rng.integers(0, 4, (2, *shape)).astype(float), rng.random(shape)


def solve_normal_form(concept, payoffs, objective):
    outcome = concept.solve_game(make_normal_form(payoffs, objective))
    return outcome.status, pytest.approx(outcome.value.mean, abs=1e-6)


def count_sinks(payoffs):
    game = make_normal_form(payoffs)
    return len(set(build_better_response_graph(game.profiles, game.gains.mean, 0).label_sinks()) - {-1})


def make_role_game(rng, *shapes):
    profiles = index_roles(*shapes)
    return EmpiricalGame.from_means(profiles, rng.random(len(profiles)), rng.random(profiles.rows.shape))


@each_concept
def test_rounding_errors_do_not_break_ties(concept):
    for rng, payoffs, objective in generate_tied_games():
        rounded = 0.1 * payoffs * (1 + np.finfo(float).eps * rng.integers(-2, 3, payoffs.shape))
        expected = solve_normal_form(concept(), payoffs, objective)
        outcome = concept().solve_game(make_normal_form(rounded, objective))
        assert (outcome.status, outcome.value.mean) == expected


@pytest.mark.parametrize("concept", [PureNash, SinkEquilibrium])
def test_gain_equal_to_tolerance_is_independent_of_rounding(concept):
    outcome = concept(tolerance=0.1).solve_game(make_normal_form([[0.3, 0.4]], objective=[0, 1]))
    assert 0.4 - 0.3 > 0.1
    assert outcome.value.mean == 0


@each_concept
@pytest.mark.parametrize("unit", [1e-9, 0.3, 1e9])
def test_one_players_unit_of_utility_is_irrelevant(concept, unit):
    for _, payoffs, objective in generate_tied_games():
        if concept is AlphaRank and count_sinks(payoffs) > 1:
            continue  # By definition, the weights of several sinks compare the losses of different players.
        outcome = concept().solve_game(make_normal_form([unit * (payoffs[0] + 7), payoffs[1]], objective))
        assert (outcome.status, outcome.value.mean) == solve_normal_form(concept(), payoffs, objective)


@each_concept
@pytest.mark.parametrize("penalty", [1e9, 1e12])
def test_strictly_dominated_strategy_is_irrelevant(concept, penalty):
    for rng, payoffs, objective in generate_tied_games():
        # The new first strategy of player 1 gives it -penalty, and player 2 arbitrary payoffs.
        extended = np.concatenate([10 * rng.random(payoffs[:, :1].shape), payoffs], axis=1)
        extended[0, 0] = -penalty
        # scc counts every profile, so there the new ones must not be the worst.
        new_objective = np.full(objective[:1].shape, 2.0 if concept is SccConcept else -1.0)
        outcome = concept().solve_game(make_normal_form(extended, np.vstack([new_objective, objective])))
        status, value = solve_normal_form(concept(), payoffs, objective)
        assert outcome.status == status
        assert status == "none" or outcome.value.mean == value


def test_coarse_correlated_equilibrium_may_use_mildly_dominated_strategy():
    """By definition; a strategy that is dominated by a small margin keeps a positive weight."""
    payoffs = np.array([[2, 0], [0, 2], [-0.5, 1.5]]), np.array([[2, 0], [0, 2], [0, 2]])
    objective = [[1, 1], [1, 1], [0, 0]]
    assert CoarseCorrelatedEquilibrium().solve_game(make_normal_form(payoffs, objective)).value.mean < 0.9


@each_concept
@pytest.mark.parametrize("shapes", [((2, 2), (2, 3)), ((3, 2), (1, 3)), ((2, 2), (1, 2), (2, 1))])
def test_roles_match_expanded_game(concept, shapes):
    for seed in range(3):
        game = make_role_game(np.random.default_rng(seed), *shapes)
        payoffs, indices = expand_game(game.profiles, game.utilities.mean)
        full = make_normal_form(payoffs, game.objective.mean[indices])
        outcome = concept().solve_game(game)
        if concept is MixedNash:
            # Its range is the role-symmetric equilibria: the mixture must be one of the expanded game.
            players = game.profiles.structure
            mixture = np.concatenate(
                [outcome.mixture[players.strategy_slices[r]] for r in players.player_roles]
            )
            weights = full.profiles.compute_profile_probabilities(mixture)
            gains = weights[full.profiles.source_profiles] * full.gains.mean
            assert np.bincount(full.profiles.target_strategies, gains).max() < 1e-6
            assert outcome.value.mean == pytest.approx(weights @ full.objective.mean)
        else:
            assert outcome.value.mean == pytest.approx(concept().solve_game(full).value.mean, abs=1e-6)


def test_role_game_is_written_as_its_expanded_game():
    game = make_role_game(np.random.default_rng(0), (2, 3), (1, 2), (2, 2))
    observations = parse_nfg(format_nfg(game, "roles"))
    expected, _ = expand_game(game.profiles, game.utilities.mean)
    assert np.array_equal(observations.utilities.T, expected[:, *observations.rows.T])


def test_mixed_reports_whether_its_list_is_complete():
    assert MixedNash().solve_game(make_normal_form(CHICKEN)).is_complete
    continuum = np.zeros((3, 2, 2, 2))
    assert not MixedNash().solve_game(make_normal_form(continuum)).is_complete
    assert not MixedNash(tolerance=0.1).solve_game(make_normal_form(CHICKEN)).is_complete
