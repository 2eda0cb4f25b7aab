"""Role-symmetric Nash equilibria of a game with any number of players, with a completeness check."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from emdcli.games.equilibria.bernstein_subdivision import enclose_solutions
from emdcli.games.equilibria.canonical_game import CanonicalGame, restrict_payoffs
from emdcli.games.equilibria.support_enumeration_newton import (
    REGRET_TOLERANCE,
    compute_relative_regrets,
    solve_indifference,
)
from emdcli.games.equilibria.support_enumeration_systems import (
    build_systems,
    convert_to_mixtures,
    find_candidate_supports,
    get_degrees,
)
from emdcli.games.roles import RoleStructure
from emdcli.runtime.arrays import Bools, Floats
from emdcli.runtime.errors import require_input

MAX_SUPPORTS = 70_000
MAX_WORK = 10_000_000_000
"""The number of arithmetic operations after which only local search is used."""
MAX_LOCAL_SEARCHES = 1_000
MAX_COEFFICIENTS = 20_000
MAX_DEGREE = 200
MAX_GROUP_COEFFICIENTS = 2_000_000
MERGE_DISTANCE = 1e-6
"""Mixtures whose probabilities all differ by less than this are reported as one."""

type SupportGroup = list[tuple[tuple[int, ...], Bools]]
"""Pairs of a strategy count per role and supports of that size, all with the same degrees."""


class SupportEnumeration:
    """The equilibria of a canonical game in which all players of a role use the same mixture.

    Args:
        game: The game to solve.
        max_work: The limit on subdivision, in arithmetic operations.
        tolerance: The gain allowed to a strategy outside the support, in the unit of `game.payoffs`.

    Raises:
        InputError: The game has more than `MAX_SUPPORTS` supports.
    """

    def __init__(self, game: CanonicalGame, max_work: int = MAX_WORK, tolerance: float = 0.0) -> None:
        self._structure, self._payoffs, self._remaining_work = game.structure, game.payoffs, max_work
        self._tolerance = tolerance
        support_count = math.prod(2**role.strategy_count - 1 for role in game.structure.roles)
        require_input(
            support_count <= MAX_SUPPORTS,
            f"the game has {support_count:,} supports without dominated strategies, and support "
            f"enumeration is limited to {MAX_SUPPORTS:,}; use equilibrium=nash, sink or cce",
        )
        self.mixtures: Floats = np.empty((0, game.structure.strategy_count))
        """(equilibria, strategies)"""
        supports = find_candidate_supports(game.structure, game.payoffs, tolerance)
        candidates, unresolved = [self.mixtures], []
        for degrees, group in _group_supports(game.structure, supports):
            mixtures, unresolved_supports = self._solve_group(degrees, group)
            candidates.append(mixtures)
            unresolved += list(unresolved_supports)
        self.is_complete = self._add_equilibria(np.concatenate(candidates)) and not unresolved
        """Whether every equilibrium is within `MERGE_DISTANCE` of one in `mixtures`. It is false for a
        continuum of equilibria, for most singular ones, and when a size or work limit is reached."""
        for support in unresolved[:MAX_LOCAL_SEARCHES]:
            self._add_equilibria(self._search_support(support))

    def _solve_group(self, degrees: tuple[int, ...], group: SupportGroup) -> tuple[Floats, Bools]:
        """Return the solutions (mixtures, strategies) on the resolved supports, and the other supports."""
        supports = np.concatenate([supports for _, supports in group])
        if not degrees:
            return 1.0 * supports, supports[:0]
        if max(degrees) > MAX_DEGREE or _count_coefficients(degrees) > MAX_COEFFICIENTS:
            return self.mixtures[:0], supports
        systems = [build_systems(self._structure, self._payoffs, members, sizes) for sizes, members in group]
        coefficients = np.concatenate(systems)
        coefficients[..., len(degrees) :] -= self._tolerance
        enclosure = enclose_solutions(coefficients, degrees, self._remaining_work)
        self._remaining_work -= enclosure.work
        mixtures = self.mixtures[:0]
        if len(enclosure.systems):
            mixtures = convert_to_mixtures(self._structure, supports[enclosure.systems], enclosure.points)
        return mixtures, supports[~enclosure.is_resolved]

    def _search_support(self, support: Bools) -> Floats:
        """Return the mixtures on `support` that Newton's method reaches from seeded random starts."""
        subgame = self._structure.restrict_strategies(support)
        # One role has few supports, but equations of high degree.
        start_count = 200 if len(subgame.roles) == 1 else 24
        weights = np.random.default_rng(0).exponential(size=(start_count, subgame.strategy_count))
        # Higher powers start nearer the vertices, where the equilibria of many players tend to lie.
        starts = subgame.normalize_mixtures(weights ** np.linspace(1, 4, start_count)[:, None])
        payoffs = restrict_payoffs(self._structure, self._payoffs, support)
        solutions = solve_indifference(subgame, payoffs, starts)
        mixtures = np.zeros((len(solutions), len(support)))
        mixtures[:, support] = solutions
        return mixtures

    def _add_equilibria(self, candidates: Floats) -> bool:
        """Add the new equilibria among `candidates`, and return whether each candidate is now represented."""
        regrets = compute_relative_regrets(self._structure, self._payoffs, candidates, self._tolerance)
        is_represented = True
        for index in np.argsort(regrets > REGRET_TOLERANCE, kind="stable"):
            if (np.abs(self.mixtures - candidates[index]).max(axis=1) < MERGE_DISTANCE).any():
                continue
            if regrets[index] <= REGRET_TOLERANCE:
                self.mixtures = np.vstack([self.mixtures, candidates[index]])
            else:
                is_represented = False
        return is_represented


def _count_coefficients(degrees: tuple[int, ...]) -> int:
    return math.prod(degree + 1 for degree in degrees)


def _group_supports(
    structure: RoleStructure, supports: Bools
) -> Iterator[tuple[tuple[int, ...], SupportGroup]]:
    """Yield `supports` in groups of equal degrees and bounded memory, smallest supports first."""
    indices_by_sizes = defaultdict(list)
    for index, sizes in enumerate(np.add.reduceat(supports, structure.strategy_offsets, axis=1).tolist()):
        indices_by_sizes[tuple(sizes)].append(index)
    sizes_by_degrees = defaultdict(list)
    for sizes in sorted(indices_by_sizes, key=sum):
        sizes_by_degrees[get_degrees(structure, sizes)].append(sizes)
    for degrees, all_sizes in sizes_by_degrees.items():
        capacity = max(1, MAX_GROUP_COEFFICIENTS // (_count_coefficients(degrees) * structure.strategy_count))
        group: SupportGroup = []
        for sizes in all_sizes:
            for start in range(0, len(indices_by_sizes[sizes]), capacity):
                group.append((sizes, supports[indices_by_sizes[sizes][start : start + capacity]]))
                if sum(len(members) for _, members in group) >= capacity:
                    yield degrees, group
                    group = []
        if group:
            yield degrees, group
