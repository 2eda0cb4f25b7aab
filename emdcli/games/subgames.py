"""Analysis of a game with missing profiles: its complete subgames, and the profiles to simulate next.

Source: Wellman, Kim and Duong, "Analyzing incentives for protocol compliance in complex domains", 2013.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from emdcli.games.equilibria.canonical_game import RELATIVE_ROUNDING_ERROR
from emdcli.games.equilibria.nash_enumeration import enumerate_nash_equilibria
from emdcli.games.observations import GameObservations
from emdcli.games.role_profiles import RoleProfileIndex, enumerate_counts
from emdcli.games.roles import RoleStructure
from emdcli.runtime.arrays import Bools, Floats, Ints
from emdcli.runtime.errors import require_input

MAX_SEARCH_NODES = 50_000
MAX_NEXT_PROFILES = 1_000
GAIN_TOLERANCE = 1e-7
"""A deviation refutes a candidate if it gains more than this fraction of its expected absolute gain."""

type Profile = tuple[int, ...]
"""The player count of each strategy."""


@dataclass(frozen=True)
class Candidate:
    """An equilibrium of a complete subgame, tested against the deviations of the whole game."""

    mixture: Floats
    """(strategies)"""
    gains: Floats
    """The expected gain of each strategy; NaN where a required profile is missing."""
    status: Literal["confirmed", "unconfirmed", "refuted"]
    missing_profiles: tuple[Profile, ...]
    """The profiles that the NaN gains require."""


@dataclass(frozen=True)
class SubgameAnalysis:
    subgames: Bools
    """The maximal complete subgames (subgames, strategies)."""
    candidates: list[Candidate]
    next_profiles: dict[Profile, str]
    """The missing profiles in order of priority, each with its reason: `deviation` tests an unconfirmed
    candidate, `best_response` extends a refuted candidate's support, `exploration` extends a subgame."""


def analyze_subgames(
    observations: GameObservations, max_profiles: int = MAX_NEXT_PROFILES
) -> SubgameAnalysis:
    """Solve each maximal complete subgame, and list up to `max_profiles` missing profiles.

    The candidates are role-symmetric mixtures; a continuum is represented by its extreme points.

    Raises:
        InputError: A limit of `find_maximal_subgames` or `enumerate_nash_equilibria` is exceeded.
    """
    structure, payoffs = observations.structure, observations.mean_payoffs
    subgames = find_maximal_subgames(structure, np.array(list(payoffs)))
    mixtures = {}
    for subgame in subgames:
        equilibria = enumerate_nash_equilibria(*extract_subgame(observations, subgame))
        for subgame_mixture in equilibria.mixtures:
            mixture = np.zeros(len(subgame))
            mixture[subgame] = subgame_mixture
            mixtures[mixture.round(6).tobytes()] = mixture
    candidates = [evaluate_candidate(observations, mixture) for mixture in mixtures.values()]
    next_profiles: dict[Profile, str] = {}
    for profile, reason in _propose_profiles(structure, subgames, candidates):
        if len(next_profiles) >= max_profiles:
            break
        if profile not in payoffs:
            next_profiles.setdefault(profile, reason)
    return SubgameAnalysis(subgames, candidates, next_profiles)


def find_maximal_subgames(structure: RoleStructure, counts: Ints) -> Bools:
    """Return the maximal strategy sets (subgames, strategies) whose profiles all occur, largest first.

    Args:
        structure: The whole game.
        counts: The distinct observed profiles, as player counts (profiles, strategies).

    Raises:
        InputError: The search exceeds `MAX_SEARCH_NODES`.
    """
    supports, multiplicities = np.unique(counts > 0, axis=0, return_counts=True)

    def to_mask(strategies: frozenset[int]) -> Bools:
        return np.bincount(list(strategies), minlength=structure.strategy_count) > 0

    @cache
    def count_profiles(strategies: frozenset[int]) -> int:
        sizes = np.add.reduceat(to_mask(strategies), structure.strategy_offsets)
        return structure.count_subgame_profiles(sizes.tolist())

    @cache
    def is_complete(strategies: frozenset[int]) -> bool:
        return multiplicities[~(supports @ ~to_mask(strategies))].sum() == count_profiles(strategies)

    # A subgame contains, for each of its strategies, a profile in which every role plays a single strategy.
    usable = frozenset(
        np.flatnonzero(supports[supports.sum(axis=1) == len(structure.roles)].any(axis=0)).tolist()
    )
    stack: list[tuple[frozenset[int], frozenset[int]]] = [(frozenset(), usable)]
    subgames, node_count = [], 0
    while stack:
        node_count += 1
        require_input(
            node_count <= MAX_SEARCH_NODES, f"finding the subgames takes over {MAX_SEARCH_NODES:,} steps"
        )
        required, allowed = stack.pop()
        if not is_complete(required):
            continue
        allowed = frozenset(index for index in allowed if is_complete(required | {index}))
        if is_complete(allowed):
            if count_profiles(allowed) and not any(
                is_complete(allowed | {index}) for index in usable - allowed
            ):
                subgames.append(allowed)
            continue
        # Every complete subset omits a member of a minimal conflict. Branch on the first member it omits.
        conflict = allowed
        for index in sorted(allowed - required, reverse=True):
            if not is_complete(conflict - {index}):
                conflict -= {index}
        for index in sorted(conflict - required):
            stack.append((required, allowed - {index}))
            required |= {index}
    subgames.sort(key=lambda strategies: (-count_profiles(strategies), sorted(strategies)))
    return np.array([to_mask(strategies) for strategies in subgames], bool).reshape(
        -1, structure.strategy_count
    )


def extract_subgame(observations: GameObservations, subgame: Bools) -> tuple[RoleProfileIndex, Floats]:
    """Return the profiles and the mean payoffs (entries) of the complete `subgame` (strategies)."""
    profiles = RoleProfileIndex(observations.structure.restrict_strategies(subgame))
    means = np.array(
        [observations.mean_payoffs[key] for key in _iterate_profiles(observations.structure, subgame)]
    )
    return profiles, means[:, subgame][profiles.entry_profiles, profiles.entry_strategies]


def evaluate_candidate(observations: GameObservations, mixture: Floats) -> Candidate:
    """Test every deviation from `mixture` (strategies), an equilibrium of a complete subgame."""
    structure, payoffs, support = observations.structure, observations.mean_payoffs, mixture > 0
    probabilities = RoleProfileIndex(structure.restrict_strategies(support)).compute_profile_probabilities(
        mixture[support]
    )
    counts = np.array(list(_iterate_profiles(structure, support)))
    utilities = np.array([payoffs[tuple(profile)] for profile in counts.tolist()])
    gains, is_refuted = np.zeros(len(mixture)), False
    missing: dict[Profile, None] = {}
    for target in np.flatnonzero(~support):
        role = structure.strategy_roles[target]
        indices, sources = np.nonzero(counts * (structure.strategy_roles == role))
        deviated = counts[indices]
        deviated[np.arange(len(indices)), sources] -= 1
        deviated[:, target] += 1
        keys = [tuple(profile) for profile in deviated.tolist()]
        if absent := [key for key in keys if key not in payoffs]:
            missing |= dict.fromkeys(absent)
            gains[target] = np.nan
            continue
        weights = probabilities[indices] * counts[indices, sources] / structure.roles[role].player_count
        before = utilities[indices, sources]
        differences = np.array([payoffs[key][target] for key in keys]) - before
        gains[target] = weights @ differences
        margin = weights @ (
            GAIN_TOLERANCE * np.abs(differences) + 2 * RELATIVE_ROUNDING_ERROR * np.abs(before)
        )
        is_refuted |= gains[target] > margin
    return Candidate(
        mixture, gains, "refuted" if is_refuted else "unconfirmed" if missing else "confirmed", tuple(missing)
    )


def _propose_profiles(
    structure: RoleStructure, subgames: Bools, candidates: list[Candidate]
) -> Iterator[tuple[Profile, str]]:
    unconfirmed = [candidate for candidate in candidates if candidate.status == "unconfirmed"]
    for candidate in sorted(unconfirmed, key=lambda candidate: len(candidate.missing_profiles)):
        yield from ((profile, "deviation") for profile in candidate.missing_profiles)
    indices = np.arange(structure.strategy_count)
    for candidate in candidates:
        if candidate.status == "refuted":
            # Roles may have different units of utility, so each role's best response is proposed.
            for strategies in structure.strategy_slices:
                best = strategies.start + np.nanargmax(candidate.gains[strategies])
                if candidate.gains[best] > 0:
                    extended = (candidate.mixture > 0) | (indices == best)
                    yield from (
                        (profile, "best_response") for profile in _iterate_profiles(structure, extended)
                    )
    if not unconfirmed and all(candidate.status == "refuted" for candidate in candidates):
        # Without this step, a cycle of best responses between complete subgames would end the search.
        subgame = subgames[0] if len(subgames) else np.isin(indices, structure.strategy_offsets)
        extended = subgame | (indices == subgame.argmin()) if len(subgames) else subgame
        yield from ((profile, "exploration") for profile in _iterate_profiles(structure, extended))


def _iterate_profiles(structure: RoleStructure, subgame: Bools) -> Iterator[Profile]:
    """Yield the profiles of `subgame` in profile order, as player counts of the whole game."""
    role_profiles = []
    for role, strategies in zip(structure.roles, structure.strategy_slices, strict=True):
        subgame_counts = enumerate_counts(role.player_count, int(subgame[strategies].sum()))
        counts = np.zeros((len(subgame_counts), role.strategy_count), np.int64)
        counts[:, subgame[strategies]] = subgame_counts
        role_profiles.append(counts.tolist())
    return (tuple(itertools.chain(*parts)) for parts in itertools.product(*role_profiles))
