import itertools

import numpy as np
import pytest
from scipy.optimize import linprog

from emdcli.games.equilibria.correlated import CoarseCorrelatedEquilibrium, CorrelatedEquilibrium
from tests.games.example_games import CHICKEN, make_normal_form


def test_aumanns_game_of_chicken():
    best = CorrelatedEquilibrium(case="best").solve_game(make_normal_form(CHICKEN))
    assert best.value.mean == pytest.approx(10.5)
    assert best.weights == pytest.approx([0.5, 0.25, 0.25, 0])
    assert CorrelatedEquilibrium().solve_game(make_normal_form(CHICKEN)).value.mean == pytest.approx(7.2)


@pytest.mark.parametrize("concept", [CoarseCorrelatedEquilibrium, CorrelatedEquilibrium])
@pytest.mark.parametrize("seed", range(8))
def test_value_matches_reference_linear_program(concept, seed):
    rng, sizes = np.random.default_rng(seed), (3, 4, 2)
    payoffs, objective = rng.random((3, *sizes)), rng.random(sizes)
    constraints = []
    for player, size in enumerate(sizes):
        for advised, taken in itertools.product(range(size), repeat=2):
            gain = payoffs[player].take([taken], axis=player) - payoffs[player]
            constraints.append(
                (
                    gain * (concept is CoarseCorrelatedEquilibrium or np.indices(sizes)[player] == advised)
                ).ravel()
            )
    expected = linprog(objective.ravel(), constraints, np.zeros(len(constraints)), np.ones((1, 24)), [1]).fun
    assert concept().solve_game(make_normal_form(payoffs, objective)).value.mean == pytest.approx(
        expected, abs=1e-6
    )
