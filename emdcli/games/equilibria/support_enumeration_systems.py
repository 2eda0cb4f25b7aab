"""The supports that can hold an equilibrium, and their equilibrium conditions as polynomial systems.

A role's mixture on m strategies is parameterized by m - 1 stick-breaking variables in [0, 1]: variable j is
the probability of strategy j given that no earlier strategy is played.
"""

import math
from functools import lru_cache

import numpy as np

from emdcli.games.role_profiles import enumerate_counts
from emdcli.games.roles import RoleStructure
from emdcli.runtime.arrays import Bools, Floats, Ints


def find_candidate_supports(structure: RoleStructure, payoffs: list[Floats], tolerance: float) -> Bools:
    """Return the supports (supports, strategies) without a strategy dominated by `tolerance`.

    Every opponent profile within a support has positive probability, so weak dominance suffices.
    Source: Porter, Nudelman and Shoham, "Simple search methods for finding a Nash equilibrium", 2008.
    """
    subsets = [_enumerate_subsets(role.strategy_count) for role in structure.roles]
    is_candidate = np.ones([len(role_subsets) for role_subsets in subsets], bool)
    for role_index, tensor in enumerate(payoffs):
        excess = tensor[..., :, None] - tensor[..., None, :] - tolerance
        comparisons = np.stack([excess > 0, excess < 0], axis=-3).astype(np.float32)
        for axis, role in enumerate(structure.roles):
            is_inside = _get_membership(role.player_count - (axis == role_index), role.strategy_count)
            comparisons = comparisons.reshape(len(is_inside), -1).T @ is_inside
        strategy_count = tensor.shape[-1]
        is_ever_better, is_ever_worse = comparisons.reshape(2, strategy_count, strategy_count, -1) > 0
        is_dominated = (is_ever_better & ~is_ever_worse).any(axis=0)
        shape = [strategy_count] + [1] * len(subsets)
        shape[role_index + 1] = -1
        is_played = subsets[role_index].T.reshape(shape)
        is_candidate &= ~(is_dominated.reshape(-1, *is_candidate.shape) & is_played).any(axis=0)
    return np.hstack([subsets[axis][indices] for axis, indices in enumerate(np.nonzero(is_candidate))])


def get_degrees(structure: RoleStructure, sizes: tuple[int, ...]) -> tuple[int, ...]:
    """Return the degree in each variable for supports with `sizes` strategies per role."""
    return tuple(
        _get_role_degree(structure, axis) for axis, size in enumerate(sizes) for _ in range(size - 1)
    )


def build_systems(
    structure: RoleStructure, payoffs: list[Floats], supports: Bools, sizes: tuple[int, ...]
) -> Floats:
    """Return the systems of `enclose_solutions` for `supports`, which all have `sizes` strategies per role.

    Each polynomial is a strategy's expected gain over the first strategy of its role's support.
    """
    support_count, role_count = len(supports), len(sizes)
    player_counts = [role.player_count for role in structure.roles]
    profiles, opponent_profiles, orders = [], [], []
    for axis, strategies in enumerate(structure.strategy_slices):
        strategy_count = strategies.stop - strategies.start
        ranks, tables = _get_subset_tables(player_counts[axis], strategy_count, sizes[axis])
        subsets = ranks[supports[:, strategies] @ (1 << np.arange(strategy_count))]
        shape = (support_count, *[1] * axis, -1, *[1] * (role_count - axis))
        profiles.append(tables[0][subsets].reshape(shape))
        opponent_profiles.append(tables[1][subsets].reshape(shape))
        orders.append(tables[2][subsets].reshape(support_count, *[1] * role_count, -1))
    equations, inequalities = [], []
    for role_index, tensor in enumerate(payoffs):
        if tensor.shape[-1] == 1:
            continue
        indices = [*profiles, orders[role_index]]
        indices[role_index] = opponent_profiles[role_index]
        values = tensor[*indices]
        gains = values[..., 1:] - values[..., :1]
        for axis, size in enumerate(sizes):
            if size > 1:
                opponent_count = player_counts[axis] - (axis == role_index)
                conversion = _get_basis_conversion(opponent_count, size, _get_role_degree(structure, axis))
                gains = gains.reshape(support_count, len(conversion), -1).mT @ conversion
        gains = gains.reshape(support_count, tensor.shape[-1] - 1, -1)
        equations.append(gains[:, : sizes[role_index] - 1])
        inequalities.append(gains[:, sizes[role_index] - 1 :])
    return np.concatenate(equations + inequalities, axis=1).mT


def convert_to_mixtures(structure: RoleStructure, supports: Bools, variables: Floats) -> Floats:
    """Return the mixtures (points, strategies) at `variables` (points, variables) on each point's support."""
    mixtures = np.zeros(supports.shape)
    is_variable = supports.copy()
    for strategies in structure.strategy_slices:
        last_played = strategies.stop - 1 - supports[:, strategies][:, ::-1].argmax(axis=1)
        mixtures[np.arange(len(supports)), last_played] = 1
    is_variable &= mixtures == 0
    mixtures[is_variable] = variables.ravel()
    for strategies in structure.strategy_slices:
        fractions = mixtures[:, strategies]
        fractions[:, 1:] *= np.cumprod(1 - fractions[:, :-1], axis=1)
    return mixtures


def _get_role_degree(structure: RoleStructure, role_index: int) -> int:
    return max(1, structure.roles[role_index].player_count - (len(structure.roles) == 1))


@lru_cache(maxsize=16)
def _enumerate_subsets(strategy_count: int) -> Bools:
    return (np.arange(1, 2**strategy_count)[:, None] >> np.arange(strategy_count) & 1).astype(bool)


@lru_cache(maxsize=16)
def _get_membership(player_count: int, strategy_count: int) -> Bools:
    """Return whether each profile of a role lies within each subset of its strategies (profiles, subsets)."""
    return ~((enumerate_counts(player_count, strategy_count) > 0) @ ~_enumerate_subsets(strategy_count).T)


@lru_cache(maxsize=64)
def _get_subset_tables(player_count: int, strategy_count: int, size: int) -> tuple[Ints, list[Ints]]:
    """Return the rank of each bit set of `size` strategies, and three tables indexed by that rank.

    They hold the role's profiles within the set, its opponent profiles within the set, and the strategies
    with those of the set first.
    """
    subsets = _enumerate_subsets(strategy_count)
    selected = np.flatnonzero(subsets.sum(axis=1) == size)
    rows = [
        _get_membership(count, strategy_count).T[selected].nonzero()[1].reshape(len(selected), -1)
        for count in (player_count, player_count - 1)
    ]
    rows.append(np.argsort(~subsets[selected], axis=1, kind="stable"))
    ranks = np.searchsorted(selected + 1, np.arange(2**strategy_count)).clip(max=len(selected) - 1)
    return ranks, rows


@lru_cache(maxsize=64)
def _get_basis_conversion(player_count: int, strategy_count: int, degree: int) -> Floats:
    """Return the Bernstein coefficients of each profile's probability (profiles, coefficients).

    It is a product of one binomial probability per variable, whose degree is elevated to `degree`.
    """
    rows = []
    for counts in enumerate_counts(player_count, strategy_count).tolist():
        row, remaining = np.ones(1), player_count
        for count in counts[:-1]:
            total = math.comb(degree, remaining)
            factor = [
                math.comb(index, count) * math.comb(degree - index, remaining - count) / total
                for index in range(degree + 1)
            ]
            row, remaining = np.outer(row, factor).ravel(), remaining - count
        rows.append(row)
    return np.array(rows)
