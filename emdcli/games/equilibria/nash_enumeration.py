"""The role-symmetric Nash equilibria of a game, and the worst expected objective over them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from emdcli.games.equilibria.bimatrix import BimatrixEquilibria
from emdcli.games.equilibria.bimatrix_symmetric import SymmetricBimatrixEquilibria
from emdcli.games.equilibria.canonical_game import RELATIVE_ROUNDING_ERROR, CanonicalGame, canonicalize_game
from emdcli.games.equilibria.support_enumeration import SupportEnumeration
from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.runtime.arrays import Bools, Floats
from emdcli.runtime.errors import EmdError, require_input

MAX_BIMATRIX_SIZE = 400

type Solver = BimatrixEquilibria | SymmetricBimatrixEquilibria | SupportEnumeration


class WorstEquilibrium(NamedTuple):
    value: float
    mixture: Floats
    """(strategies)"""
    is_global_minimum: bool
    """Whether no role-symmetric equilibrium has a lower value. If false, `value` is an estimate."""


@dataclass(frozen=True)
class NashEquilibria:
    profiles: RoleProfileIndex
    mixtures: Floats
    """(equilibria, strategies). Of a continuum in a two-player game, these are the extreme points."""
    is_complete: bool
    """Whether `find_maximal_subsets` covers every role-symmetric equilibrium."""
    _solver: Solver | None
    _solver_strategies: Bools

    def find_maximal_subsets(self) -> list[list[int]]:
        """Return the sets of indices into `mixtures` whose convex hulls consist of equilibria."""
        if isinstance(self._solver, SupportEnumeration):
            return [[index] for index in range(len(self.mixtures))]
        return self._solver.find_maximal_subsets() if self._solver else [list(range(len(self.mixtures)))]

    def minimize_objective(self, objective: Floats) -> WorstEquilibrium:
        """Return the equilibrium with the least expectation of `objective` (profiles), over whole components.

        Raises:
            EmdError: `mixtures` is empty, which can occur only if the enumeration is incomplete.
        """
        if not len(self.mixtures):
            raise EmdError("no mixed Nash equilibrium was found within the work limit")
        mixtures, is_global = self.mixtures, self.is_complete
        if isinstance(self._solver, SymmetricBimatrixEquilibria):
            mixtures = mixtures[:1].copy()
            matrix = self._get_objective_matrix(objective)
            mixtures[0, self._solver_strategies], has_all_faces = self._solver.minimize_objective(matrix)
            is_global &= has_all_faces
        values = [self.profiles.compute_profile_probabilities(mixture) @ objective for mixture in mixtures]
        index = np.argmin(values)
        return WorstEquilibrium(float(values[index]), mixtures[index], is_global)

    def _get_objective_matrix(self, objective: Floats) -> Floats:
        """Return `objective` by the strategies of the two players who have a choice."""
        profiles, is_free = self.profiles, self._solver_strategies
        is_excluded = ~(is_free | self.mixtures.any(axis=0))[profiles.entry_strategies]
        upper_triangle = objective[np.bincount(profiles.entry_profiles, is_excluded) == 0]
        matrix = np.empty((is_free.sum(),) * 2)
        rows, columns = np.triu_indices(len(matrix))
        matrix[rows, columns] = matrix[columns, rows] = upper_triangle
        return matrix


def enumerate_nash_equilibria(profiles: RoleProfileIndex, payoffs: Floats) -> NashEquilibria:
    """Enumerate the equilibria in which all players of a role use the same mixture.

    The enumeration is exact if at most two players have a choice after iterated elimination of dominated
    strategies, and numerical otherwise.

    Args:
        profiles: The game's profiles.
        payoffs: The utility of each payoff entry (entries).

    Raises:
        InputError: A payoff is not finite, or the game has too many supports or strategy pairs.
    """
    require_input(np.isfinite(payoffs).all(), "every payoff must be finite")
    game = canonicalize_game(profiles.structure, profiles.get_payoff_tensors(payoffs))
    roles = game.structure.roles
    free_roles = [index for index, role in enumerate(roles) if role.strategy_count > 1]
    is_free = np.array([role.strategy_count > 1 for role in roles])[game.structure.strategy_roles]
    tensors = [game.payoffs[index].squeeze() for index in free_roles]
    player_counts = [roles[index].player_count for index in free_roles]
    if sum(player_counts) == 2:
        require_input(
            tensors[0].size <= MAX_BIMATRIX_SIZE,
            f"without dominated strategies the game is {'×'.join(map(str, tensors[0].shape))}, and vertex "
            f"enumeration is limited to {MAX_BIMATRIX_SIZE} strategy pairs; use equilibrium=nash or cce",
        )
    solver: Solver | None = None
    match player_counts:
        case [] | [1]:
            pass  # The undominated strategies of a single decision maker are all tied.
        case [2]:
            solver = SymmetricBimatrixEquilibria(tensors[0].T)
        case [1, 1]:
            solver = BimatrixEquilibria(tensors[0].T, tensors[1])
        case _:
            solver, is_free = SupportEnumeration(game), np.ones_like(is_free)
    free_mixtures = solver.mixtures if solver else np.eye(max(1, is_free.sum()), is_free.sum())
    mixtures = np.ones((len(free_mixtures), len(is_free)))
    mixtures[:, is_free] = free_mixtures
    is_complete = solver is None or solver.is_complete
    return NashEquilibria(
        profiles, game.expand_mixtures(mixtures), is_complete, solver, game.expand_mixtures(1.0 * is_free) > 0
    )


def find_approximate_equilibria(profiles: RoleProfileIndex, payoffs: Floats, tolerance: float) -> Floats:
    """Return mixtures (mixtures, strategies) with indifference on the support and regret at most `tolerance`.

    These are a finite sample of the approximate equilibria, to be added to `enumerate_nash_equilibria`.

    Raises:
        InputError: The game has too many supports.
    """
    tensors = [tensor - tensor.max(axis=-1, keepdims=True) for tensor in profiles.get_payoff_tensors(payoffs)]
    game = CanonicalGame(profiles.structure, np.ones(profiles.structure.strategy_count, bool), tensors)
    return SupportEnumeration(game, tolerance=tolerance).mixtures


def find_pure_equilibria(profiles: RoleProfileIndex, payoffs: Floats, tolerance: float = 0.0) -> Bools:
    """Return whether no deviation from each profile gains more than `tolerance`, beyond rounding error.

    The cost is linear in `payoffs` (entries). Players of one role may use different strategies.
    """
    is_equilibrium = np.ones(len(profiles), bool)
    for indices in profiles.payoff_indices:
        values = payoffs[indices.T]
        errors = RELATIVE_ROUNDING_ERROR * np.abs(values)
        is_improvable = values + errors < (values - errors).max(axis=0) - tolerance
        is_equilibrium[profiles.entry_profiles[indices.T[is_improvable]]] = False
    return is_equilibrium
