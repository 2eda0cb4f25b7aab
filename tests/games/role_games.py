"""Builders of small games, and brute-force references."""

import itertools

import numpy as np

from emdcli.games.equilibria.nash_enumeration import enumerate_nash_equilibria
from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.games.roles import Role, RoleStructure


def index_roles(*shapes):
    """Index a game with one (player count, strategy count) pair per role."""
    roles = (Role(f"role{index}", n, tuple(map(str, range(k)))) for index, (n, k) in enumerate(shapes))
    return RoleProfileIndex(RoleStructure(tuple(roles)))


def index_arrays(arrays):
    """Return the profiles and payoff entries of the asymmetric game `arrays` (players, *strategies)."""
    arrays = np.asarray(arrays, float)
    structure = RoleStructure.create_asymmetric(map(str, range(size)) for size in arrays.shape[1:])
    return RoleProfileIndex(structure), np.moveaxis(arrays, 0, -1).ravel()


def solve_arrays(arrays):
    return enumerate_nash_equilibria(*index_arrays(arrays))


def expand_game(profiles, payoffs):
    """Return the payoffs (players, *strategies) and profile indices (*strategies) of the expanded game."""
    structure = profiles.structure
    ranges = [
        range(strategies.start, strategies.stop)
        for role, strategies in zip(structure.roles, structure.strategy_slices, strict=True)
        for _ in range(role.player_count)
    ]
    lookup = {tuple(row): index for index, row in enumerate(structure.to_counts(profiles.rows))}
    utilities = np.zeros((len(profiles), structure.strategy_count))
    utilities[profiles.entry_profiles, profiles.entry_strategies] = payoffs
    choices = np.array(list(itertools.product(*ranges)))
    indices = np.array(
        [lookup[tuple(np.bincount(row, minlength=structure.strategy_count))] for row in choices]
    )
    shape = [len(strategies) for strategies in ranges]
    return utilities[indices[:, None], choices].T.reshape(-1, *shape), indices.reshape(shape)


def compute_regret(arrays, mixture):
    parts = np.split(mixture, np.cumsum(arrays.shape[1:])[:-1])
    regrets = []
    for player, values in enumerate(arrays):
        for other in reversed(range(len(parts))):
            if other != player:
                values = np.tensordot(values, parts[other], (other, 0))
        regrets.append(values.max() - values @ parts[player])
    return max(regrets)


def contains_mixtures(mixtures, subset, tolerance=1e-6):
    return all(np.abs(np.asarray(mixtures) - mixture).max(axis=1).min() < tolerance for mixture in subset)


def assert_same_mixtures(actual, expected, tolerance=1e-6):
    assert len(actual) == len(expected)
    assert contains_mixtures(actual, expected, tolerance)
    assert contains_mixtures(expected, actual, tolerance)
