import itertools

import numpy as np
import pygambit
import pytest
from scipy.stats import binom

from emdcli.games.equilibria import bernstein_subdivision
from emdcli.games.equilibria.bimatrix import BimatrixEquilibria
from emdcli.games.equilibria.canonical_game import canonicalize_game
from emdcli.games.equilibria.nash_enumeration import (
    enumerate_nash_equilibria,
    find_approximate_equilibria,
    find_pure_equilibria,
)
from emdcli.games.equilibria.support_enumeration import SupportEnumeration
from emdcli.games.files.reader import read_game_file
from emdcli.games.subgames import extract_subgame
from tests.games.role_games import (
    assert_same_mixtures,
    compute_regret,
    contains_mixtures,
    expand_game,
    index_arrays,
    index_roles,
    solve_arrays,
)


def to_mixtures(equilibria):
    return [[float(value) for strategy in profile for _, value in strategy] for profile in equilibria]


def solve_symmetric(matrix):
    profiles = index_roles((2, len(matrix)))
    payoffs = np.empty(profiles.entry_count)
    payoffs[profiles.payoff_indices[0]] = np.transpose(matrix)
    return enumerate_nash_equilibria(profiles, payoffs)


@pytest.mark.parametrize("seed", range(40))
def test_bimatrix_games_with_ties_match_gambit(seed):
    rng = np.random.default_rng(seed)
    arrays = rng.integers(0, 2 + seed % 4, (2, *rng.integers(1, 6, 2)))
    game = pygambit.StrategicGame.from_arrays(*arrays)
    expected, actual = pygambit.nash.enummixed_solve(game, cliques=True), solve_arrays(arrays)
    assert actual.is_complete
    assert_same_mixtures(actual.mixtures, to_mixtures(expected.equilibria), 1e-12)
    subsets = actual.find_maximal_subsets()
    assert sorted(map(len, subsets)) == sorted(map(len, expected.cliques))
    assert all(compute_regret(arrays, actual.mixtures[subset].mean(axis=0)) < 1e-12 for subset in subsets)
    pure_count = len(pygambit.nash.enumpure_solve(game).equilibria)
    assert find_pure_equilibria(*index_arrays(arrays)).sum() == pure_count


def test_worst_objective_is_at_the_mixed_end_of_a_segment():
    equilibria = solve_arrays([[[1, 0], [0, 3]], [[1, 1], [1, 0]]])
    worst = equilibria.minimize_objective(np.array([10, 0, 10, 10.0]))
    assert (worst.value, worst.mixture.tolist(), worst.is_global_minimum) == (7.5, [1, 0, 0.75, 0.25], True)


@pytest.mark.parametrize("seed", range(25))
def test_symmetric_worst_objective_matches_a_grid(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.integers(0, 2, (4, 4)) * (rng.random(4) < 0.6)
    equilibria, factor = solve_symmetric(matrix), rng.normal(size=(4, 4))
    objective = factor @ factor.T - seed % 3 * np.eye(4)
    worst = equilibria.minimize_objective(objective[np.triu_indices(4)])
    grid = index_roles((24, 4)).rows / 24
    values = grid @ matrix.T
    grid = grid[values.max(axis=1) - (values * grid).sum(axis=1) < 1e-12]
    assert worst.is_global_minimum
    assert worst.value <= (grid @ objective * grid).sum(axis=1).min() + 1e-12
    assert worst.value == pytest.approx(worst.mixture @ objective @ worst.mixture)
    centers = [equilibria.mixtures[subset].mean(axis=0) for subset in equilibria.find_maximal_subsets()]
    for mixture in [worst.mixture, *centers]:
        assert compute_regret(np.array([matrix, matrix.T]), np.tile(mixture, 2)) < 1e-12


def test_symmetric_minimum_can_be_interior_with_other_roles_fixed():
    profiles = index_roles((1, 2), (2, 3))
    payoffs = np.isin(profiles.entry_strategies, [1, 2, 4]).astype(float)
    objective = (profiles.rows[:, 2] == 2) + 3.0 * (profiles.rows[:, 4] == 2) - 9 * profiles.rows[:, 0]
    worst = enumerate_nash_equilibria(profiles, payoffs).minimize_objective(objective)
    assert worst.value == pytest.approx(0.75)
    assert worst.mixture == pytest.approx([0, 1, 0.75, 0, 0.25])


@pytest.mark.parametrize("shape", [(2, 2, 2), (3, 2, 2), (3, 3, 2), (2, 2, 2, 2)])
@pytest.mark.parametrize("payoff_count", [3, 1000])
@pytest.mark.parametrize("seed", range(3))
def test_multiplayer_games_include_the_equilibria_of_gambit(shape, payoff_count, seed):
    arrays = np.random.default_rng(seed).integers(0, payoff_count, (len(shape), *shape))
    actual = solve_arrays(arrays)
    assert max(compute_regret(arrays, mixture) for mixture in actual.mixtures) < 1e-7 * payoff_count
    game = pygambit.StrategicGame.from_arrays(*arrays)
    assert contains_mixtures(actual.mixtures, to_mixtures(pygambit.nash.enumpure_solve(game).equilibria))
    assert actual.is_complete or payoff_count == 3
    if actual.is_complete and max(map(len, actual.find_maximal_subsets())) == 1:
        assert contains_mixtures(actual.mixtures, to_mixtures(pygambit.nash.enumpoly_solve(game).equilibria))


@pytest.mark.parametrize("shapes", [[(3, 2)], [(2, 3)], [(2, 2), (1, 3)], [(2, 2), (2, 2)], [(3, 3)]])
@pytest.mark.parametrize("seed", range(3))
def test_role_games_have_the_role_symmetric_equilibria_of_the_expanded_game(shapes, seed):
    profiles = index_roles(*shapes)
    payoffs = np.random.default_rng(seed).random(profiles.entry_count)
    actual, expanded = (
        enumerate_nash_equilibria(profiles, payoffs),
        solve_arrays(expand_game(profiles, payoffs)[0]),
    )
    strategies = np.arange(profiles.structure.strategy_count)
    slices = zip(profiles.structure.strategy_slices, shapes, strict=True)
    columns = np.concatenate([np.tile(strategies[own], player_count) for own, (player_count, _) in slices])
    reduced = expanded.mixtures[:, np.unique(columns, return_index=True)[1]]
    assert actual.is_complete
    assert_same_mixtures(
        actual.mixtures, reduced[np.abs(reduced[:, columns] - expanded.mixtures).max(axis=1) < 1e-6]
    )


@pytest.mark.parametrize("seed", range(10))
def test_subdivision_matches_exact_enumeration(seed):
    profiles, payoffs = index_arrays(np.random.default_rng(seed).integers(0, 4 + 10 * (seed % 2), (2, 3, 3)))
    exact = enumerate_nash_equilibria(profiles, payoffs)
    numerical = SupportEnumeration(
        game := canonicalize_game(profiles.structure, profiles.get_payoff_tensors(payoffs))
    )
    assert numerical.is_complete == (max(map(len, exact.find_maximal_subsets())) == 1)
    if numerical.is_complete:
        assert_same_mixtures(game.expand_mixtures(numerical.mixtures), exact.mixtures)


@pytest.mark.parametrize(("player_count", "is_complete"), [(3, True), (12, True), (40, True), (300, False)])
def test_threshold_public_good_has_its_closed_form_equilibria(player_count, is_complete):
    profiles, pivotal_count = index_roles((player_count, 2)), player_count // 2
    cost = binom.pmf(pivotal_count, player_count - 1, pivotal_count / (player_count - 1)) / 2
    is_provided = profiles.rows[profiles.entry_profiles, 0] > pivotal_count
    equilibria = enumerate_nash_equilibria(profiles, is_provided - cost * (profiles.entry_strategies == 0))
    probabilities = np.sort(equilibria.mixtures[:, 0])
    assert equilibria.is_complete == is_complete
    assert probabilities[0] == 0
    assert binom.pmf(pivotal_count, player_count - 1, probabilities[1:]) == pytest.approx([cost, cost])


def test_interpreted_and_compiled_subdivision_agree(monkeypatch):
    arrays, results = np.random.default_rng(3).random((3, 3, 3, 2)), []
    for interpreted_work in (10**9, 5000, 0):
        monkeypatch.setattr(bernstein_subdivision, "_remaining_interpreted_work", interpreted_work)
        results.append(solve_arrays(arrays).mixtures.tolist())
    assert results[0] == results[1] == results[2]
    assert any(0 < probability < 1 for probability in np.ravel(results[0]))


def test_tolerance_admits_a_mixture_with_a_small_outside_gain():
    matrix = np.array([[1, 0, 0], [0, 1, 0], [0.6, 0.6, 5]])
    profiles, payoffs = index_arrays([matrix, matrix.T])
    for tolerance, is_admitted in [(0.09, False), (0.11, True)]:
        mixtures = find_approximate_equilibria(profiles, payoffs, tolerance)
        assert contains_mixtures(mixtures, [[0.5, 0.5, 0] * 2]) == is_admitted
        assert max(compute_regret(np.array([matrix, matrix.T]), mixture) for mixture in mixtures) <= tolerance


def test_continuum_and_work_limits_are_reported_as_incomplete():
    indifferent = solve_arrays(np.zeros((3, 2, 2, 2)))
    assert not indifferent.is_complete
    assert not indifferent.minimize_objective(np.arange(8.0)).is_global_minimum
    assert not BimatrixEquilibria(np.eye(4), np.eye(4), max_bases=5).is_complete
    assert len(BimatrixEquilibria(np.eye(4), np.eye(4)).mixtures) == 15
    profiles = index_roles((3, 2))
    game = canonicalize_game(
        profiles.structure, profiles.get_payoff_tensors(1.0 * profiles.entry_player_counts)
    )
    limited = SupportEnumeration(game, max_work=0)
    assert not limited.is_complete
    assert_same_mixtures(limited.mixtures, [[1, 0], [0, 1], [0.5, 0.5]])


@pytest.mark.parametrize("shape", [(4, 4), (3, 5), (2, 2, 2)])
@pytest.mark.parametrize("seed", range(8))
def test_units_rounding_and_dominated_payoffs_change_no_equilibrium(shape, seed):
    rng = np.random.default_rng(seed)
    arrays = rng.integers(0, 5, (len(shape), *shape)).astype(float)
    expected, expected_pure = solve_arrays(arrays), find_pure_equilibria(*index_arrays(arrays))
    units = 10 ** rng.uniform(-12, 12, len(shape))
    scaled = np.array(
        [(array + rng.uniform(1, 100)) * unit for array, unit in zip(arrays, units, strict=True)]
    )
    scaled *= 1 + rng.integers(-2, 3, scaled.shape) * np.finfo(float).eps
    extra = rng.normal(size=scaled[:, :1].shape) * 1e9
    extra[0] = -1e9 * units[0] * (1 + rng.random(shape[1:]))
    extended = np.concatenate([scaled, extra], axis=1)
    actual = solve_arrays(extended)
    assert actual.is_complete == expected.is_complete
    assert np.array_equal(actual.mixtures, np.insert(expected.mixtures, shape[0], 0, axis=1))
    assert np.array_equal(find_pure_equilibria(*index_arrays(extended)).nonzero(), expected_pure.nonzero())


def test_large_penalty_of_an_undominated_strategy_preserves_small_gains():
    matrix = np.array([[6, 2, 5], [7, 0, 5], [-1e9, -1e9, 6]])
    mixtures = solve_symmetric(matrix).mixtures
    assert len(mixtures) == 3
    assert contains_mixtures(mixtures, [[2 / 3, 1 / 3, 0], [0, 0, 1]], 1e-15)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        *[("2x2x2", 9), ("3x3x3", 5), ("6x6_game_with_75_eq", 75), ("zero", 4), ("deg1", None)],
        *itertools.product(["coordination_4x4_outcome", "coordination_4x4_payoff"], [15]),
        ("perfect2", None),
    ],
)
def test_reference_games_match_gambit(reference_data, name, count):
    path = reference_data / "games" / f"{name}.nfg"
    observations, game = read_game_file(path), pygambit.read_nfg(path)
    profiles, payoffs = extract_subgame(observations, np.ones(observations.structure.strategy_count, bool))
    assert np.array_equal(payoffs, index_arrays(game.to_arrays(float))[1])
    actual = enumerate_nash_equilibria(profiles, payoffs)
    peer = pygambit.nash.enummixed_solve if len(profiles.shape) == 2 else pygambit.nash.enumpoly_solve
    assert actual.is_complete
    # The title of 3x3x3.nfg states 5 equilibria, of which enumpoly 17.0.0b2 returns 4.
    expected = to_mixtures(peer(game).equilibria)
    assert contains_mixtures(actual.mixtures, expected)
    assert len(actual.mixtures) == (count or len(expected))
    arrays = expand_game(profiles, payoffs)[0]
    assert max(compute_regret(arrays, mixture) for mixture in actual.mixtures) < 1e-9
    assert find_pure_equilibria(profiles, payoffs).sum() == len(pygambit.nash.enumpure_solve(game).equilibria)
    if name == "perfect2":
        assert actual.minimize_objective(payoffs.reshape(-1, 2).sum(axis=1)).value == pytest.approx(3.5)
