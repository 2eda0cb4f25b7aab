import numpy as np
import pytest
from scipy.optimize import linprog

from emdcli.games.equilibria.incentive_program import IncentiveProgram
from tests.games.role_games import expand_game, index_arrays, index_roles


def solve_program(profiles, payoffs, cost, is_coarse=True, shift=0.0):
    gains = payoffs[profiles.target_entries] - payoffs[profiles.source_entries] + shift
    constraints = profiles.target_strategies if is_coarse else profiles.swap_indices
    return IncentiveProgram(profiles, constraints).minimize_cost(cost, gains)


@pytest.mark.parametrize("is_coarse", [True, False])
@pytest.mark.parametrize("shapes", [[(2, 3), (2, 2)], [(2, 5), (2, 5)]])
def test_optimum_matches_the_dense_program_of_the_expanded_game(shapes, is_coarse):
    rng, profiles = np.random.default_rng(0), index_roles(*shapes)
    payoffs, cost = rng.random(profiles.entry_count), rng.random(len(profiles))
    arrays, indices = expand_game(profiles, payoffs)
    rows = []
    for player, (array, choices) in enumerate(zip(arrays, np.indices(indices.shape), strict=True)):
        strategies = range(array.shape[player])
        for target in strategies:
            gains = array.take([target], player) - array
            rows += [gains] if is_coarse else [gains * (choices == source) for source in strategies]
    matrix = np.reshape(rows, (len(rows), -1))
    expected = linprog(
        cost[indices].ravel(), matrix, np.zeros(len(rows)), np.ones((1, indices.size)), [1]
    ).fun
    actual = solve_program(profiles, payoffs, cost, is_coarse)
    assert [actual.weights @ cost, actual.lower_bound] == pytest.approx([expected] * 2)


@pytest.mark.parametrize("is_coarse", [True, False])
@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
@pytest.mark.parametrize("penalty", [1e9, 1e12])
def test_optimum_is_independent_of_units_and_of_a_dominated_penalty(is_coarse, unit, penalty):
    matrix = np.array([[6, 2, 5], [7, 0, 5], [-penalty] * 3])
    cost = np.array([3, 10, 5, 9, 1, 5, 5, 5, 5.0])
    actual = solve_program(*index_arrays([matrix * unit, matrix.T]), cost, is_coarse)
    assert [actual.weights @ cost, actual.lower_bound] == pytest.approx([17 / 3] * 2)


def test_tightened_constraints_can_be_infeasible():
    assert solve_program(*index_arrays([np.eye(2), -np.eye(2)]), np.arange(4.0), shift=0.01) is None
