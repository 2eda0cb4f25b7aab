import itertools

import numpy as np
import pytest

from emdcli.games.equilibria.nash_enumeration import find_pure_equilibria
from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.games.roles import Role, RoleStructure
from emdcli.runtime.errors import InputError
from tests.games.role_games import expand_game, index_arrays, index_roles

SHAPES = [[(3, 2), (2, 3)], [(2, 4)], [(3, 4)], [(1, 3)], [(2, 1), (1, 2), (2, 2)], [(4, 1)]]


def test_symmetric_order_is_that_of_format_1():
    profiles = RoleProfileIndex(RoleStructure.create_symmetric(2, "abc"))
    assert profiles.rows.tolist() == [[2, 0, 0], [1, 1, 0], [1, 0, 1], [0, 2, 0], [0, 1, 1], [0, 0, 2]]
    assert profiles.entry_columns.tolist() == [0, 0, 1, 0, 2, 1, 1, 2, 2]
    assert profiles.edge_tails.tolist() == [0, 0, 2, 1, 1, 5, 3, 3, 6]
    assert profiles.edge_heads.tolist() == [2, 4, 4, 5, 7, 7, 6, 8, 8]
    assert profiles.get_profile_name(2) == "a c"


def test_asymmetric_order_is_that_of_format_1():
    profiles = RoleProfileIndex(RoleStructure.create_asymmetric(["ab", "xy"]))
    assert profiles.rows.tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert profiles.entry_columns.tolist() == [0, 1] * 4
    assert profiles.edge_tails.tolist() == [0, 2, 1, 5]
    assert profiles.edge_heads.tolist() == [4, 6, 3, 7]
    assert profiles.get_profile_name(2) == "b x"


@pytest.mark.parametrize("shapes", SHAPES)
def test_deviations_match_brute_force(shapes):
    profiles = index_roles(*shapes)
    rows, roles = profiles.rows, profiles.structure.strategy_roles
    expected = []
    for (source, before), (target, after) in itertools.permutations(enumerate(rows), 2):
        if np.abs(after - before).sum() == 2:
            old, new = (after - before).argmin(), (after - before).argmax()
            expected.append((source, target, old, new, before[old] / shapes[roles[old]][0]))
    old_strategies = profiles.entry_strategies[profiles.source_entries]
    actual = zip(
        profiles.source_profiles,
        profiles.target_profiles,
        old_strategies,
        profiles.target_strategies,
        profiles.deviator_fractions,
        strict=True,
    )
    assert sorted(actual) == sorted(expected)
    assert len(expected) == 2 * profiles.edge_count
    pairs = old_strategies * len(roles) + profiles.target_strategies
    assert profiles.swap_indices.tolist() == np.unique(pairs, return_inverse=True)[1].tolist()


@pytest.mark.parametrize("shapes", SHAPES)
def test_pure_equilibria_and_probabilities_match_the_expanded_game(shapes):
    rng, profiles = np.random.default_rng(0), index_roles(*shapes)
    payoffs = rng.integers(0, 2, profiles.entry_count).astype(float)
    arrays, indices = expand_game(profiles, payoffs)
    expected = np.all([array == array.max(axis, keepdims=True) for axis, array in enumerate(arrays)], axis=0)
    assert (find_pure_equilibria(profiles, payoffs)[indices] == expected).all()
    assert (find_pure_equilibria(*index_arrays(arrays)) == expected.ravel()).all()

    parts = [rng.dirichlet(np.ones(strategy_count)) for _, strategy_count in shapes]
    factors = [
        part for part, (player_count, _) in zip(parts, shapes, strict=True) for _ in range(player_count)
    ]
    weights = np.prod(list(itertools.product(*factors)), axis=1)
    actual = profiles.compute_profile_probabilities(np.concatenate(parts))
    assert actual == pytest.approx(np.bincount(indices.ravel(), weights))


def test_many_strategies_need_no_dense_rows():
    profiles = index_roles((2, 200))
    assert find_pure_equilibria(profiles, 1.0 * profiles.entry_strategies).nonzero()[0].tolist() == [20_099]
    arrays = [value for value in vars(profiles).values() if isinstance(value, np.ndarray)]
    assert max(array.size for array in arrays) == profiles.entry_count == 200**2


@pytest.mark.parametrize(
    ("create", "message"),
    [
        (lambda: index_roles((100, 10)), "past the limits"),
        (lambda: Role("buyer", 0, ("a",)), "at least 1 player; got 0"),
        (lambda: Role("buyer", 1, ()), "at least 1 strategy"),
        (lambda: Role("buyer", 1, ("a", "a")), "duplicate strategy"),
        (lambda: RoleStructure((Role("buyer", 1, ("a",)),) * 2), "distinct"),
    ],
)
def test_invalid_structures_are_rejected(create, message):
    with pytest.raises(InputError, match=message):
        create()
