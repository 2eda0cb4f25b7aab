"""Properties of every solution concept."""

from dataclasses import replace

import numpy as np
import pytest

from emdcli.certification.concept_tables import CONCEPTS
from emdcli.games.equilibria.alpharank import AlphaRank
from emdcli.games.equilibria.correlated import CoarseCorrelatedEquilibrium, CorrelatedEquilibrium
from emdcli.games.equilibria.mixed import MixedNash
from emdcli.games.equilibria.nash import PureNash
from emdcli.games.equilibria.scc import SccConcept
from emdcli.games.equilibria.sink import SinkEquilibrium
from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.runtime.errors import InputError
from tests.games.example_games import (
    MATCHING_PENNIES,
    PRISONERS_DILEMMA,
    expand_symmetric_game,
    make_normal_form,
    make_players,
    make_random_game,
    perturb_game,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
each_concept = pytest.mark.parametrize("concept", CONCEPTS)


@each_concept
@pytest.mark.parametrize("case", ["worst", "best"])
def test_interval_covers_every_game_within_error_bounds(concept, case):
    rng, narrowed = np.random.default_rng(0), 0
    for trial in range(24):
        true = make_random_game(rng, *[([2, 3], False), ([3, 3], True), ([2] * 4, True)][trial % 3])
        solver = concept(case=case)
        if trial % 4 == 0 and hasattr(solver, "tolerance"):
            solver = replace(solver, tolerance=0.1)
        truth, measured = solver.solve_game(true), perturb_game(rng, true, [0.01, 0.1][trial % 2])
        outcome = solver.solve_game(measured)
        if truth.status == "none":
            assert outcome.status != "found"
            continue
        assert outcome.value.low - 1e-7 <= truth.value.mean <= outcome.value.high + 1e-7
        narrowed += outcome.value.high - outcome.value.low < np.ptp(true.objective.mean) / 2
    assert narrowed


@each_concept
def test_prisoners_defect_unless_incentives_are_ignored(concept):
    outcome = concept(case="best").solve_game(make_normal_form(PRISONERS_DILEMMA, error=0.1))
    welfare = 6 if concept is SccConcept else 2
    assert outcome.value == pytest.approx((welfare, welfare - 0.1, welfare + 0.1))


@each_concept
@pytest.mark.parametrize("case", ["worst", "best"])
def test_all_profiles_are_equilibria_of_zero_game(concept, case):
    outcome = concept(case=case).solve_game(make_normal_form(np.zeros((2, 2, 2)), objective=[[1, 2], [3, 6]]))
    assert outcome.value.mean == pytest.approx(3 if concept is AlphaRank else {"worst": 1, "best": 6}[case])
    assert outcome.status == "found"


@each_concept
def test_single_player_with_tied_best_strategies(concept):
    outcome = concept().solve_game(make_normal_form([[1, 0, 1]], objective=[5, 0, 7]))
    assert outcome.value.mean == pytest.approx({SccConcept: 0, AlphaRank: 6}.get(concept, 5))


@each_concept
def test_players_with_one_strategy(concept):
    assert concept().solve_game(make_normal_form([[[1]], [[2]]], error=0.5)).value == (3, 2.5, 3.5)
    outcome = concept().solve_game(make_normal_form([[[0, 0]], [[1, 2]]]))
    assert outcome.value.mean == pytest.approx(1 if concept is SccConcept else 2)


@each_concept
def test_matching_pennies_has_no_pure_equilibrium(concept):
    outcome = concept().solve_game(make_normal_form(MATCHING_PENNIES, objective=[[1, 2], [3, 6]]))
    assert outcome.status == ("none" if concept is PureNash else "found")
    assert outcome.value.mean == pytest.approx(1 if concept in (SccConcept, SinkEquilibrium, PureNash) else 3)


@pytest.mark.parametrize(
    "concept",
    [SccConcept, SinkEquilibrium, PureNash, CoarseCorrelatedEquilibrium, CorrelatedEquilibrium, AlphaRank],
)
@pytest.mark.parametrize("seed", range(6))
def test_symmetric_representation_matches_full_normal_form(concept, seed):
    game = make_random_game(np.random.default_rng(seed), [3] * 3, symmetric=True)
    solver = (
        concept(tolerance=0.05)
        if seed % 2 and concept in (CoarseCorrelatedEquilibrium, CorrelatedEquilibrium)
        else concept()
    )
    full = make_normal_form(*expand_symmetric_game(game))
    assert solver.solve_game(game).value.mean == pytest.approx(solver.solve_game(full).value.mean, abs=1e-6)


@each_concept
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_solution_is_scale_invariant(concept, unit):
    payoffs = np.random.default_rng(3).random((2, 3, 3))
    expected = concept().solve_game(make_normal_form(payoffs)).value.mean
    assert concept().solve_game(make_normal_form(payoffs * unit)).value.mean / unit == pytest.approx(expected)


def test_invalid_config_and_oversized_game_are_rejected():
    with pytest.raises(InputError, match=r"equilibrium\.case"):
        CoarseCorrelatedEquilibrium(case="typical")
    with pytest.raises(InputError, match=r"equilibrium\.tolerance"):
        PureNash(tolerance=-1)
    with pytest.raises(InputError, match="equilibrium=mixed handles up to"):
        MixedNash().check_problem_size(RoleProfileIndex(make_players([20, 20, 2])))
