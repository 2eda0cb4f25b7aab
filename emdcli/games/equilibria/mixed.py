"""Mixed Nash equilibria in which all players of a role use the same mixture."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from emdcli.games.empirical import EmpiricalGame
from emdcli.games.equilibria.base import (
    ApproximateSolutionConcept,
    EquilibriumResult,
    compute_objective_bounds,
    find_undominated_profiles,
    select_worst_profile,
)
from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.runtime.arrays import Floats
from emdcli.statistics.intervals import Interval
lazy from emdcli.games.equilibria.nash_enumeration import (
    NashEquilibria,
    enumerate_nash_equilibria,
    find_approximate_equilibria,
)


class MixedEquilibrium(NamedTuple):
    mixture: Floats
    """The probability of each strategy of each role."""
    objective: Interval
    regret: Interval
    """Both intervals are for `mixture` itself, which may not be an equilibrium of the true game."""
    subsets: list[int]
    """The maximal convex sets of equilibria, numbered from 0, of which `mixture` is an extreme point."""


@dataclass(kw_only=True)
class MixedNash(ApproximateSolutionConcept):
    name = "mixed"
    noun = "mixed Nash equilibrium"
    equilibrium_set = "independent mixtures, the same for all players of a role"
    max_report_size = 250
    max_size = 70_000
    size_unit = "supports (sets of strategies to mix)"

    def compute_problem_size(self, profiles: RoleProfileIndex) -> int:
        """Return the number of supports, counted once more for every 500 profiles."""
        support_count = math.prod(2**role.strategy_count - 1 for role in profiles.structure.roles)
        return support_count * (1 + len(profiles) // 500)

    def check_problem_size(self, profiles: RoleProfileIndex) -> None:
        """Vertex enumeration solves two players; its own limit applies after dominance."""
        roles = profiles.structure.roles
        if self.tolerance or sum(role.player_count for role in roles if role.strategy_count > 1) > 2:
            super().check_problem_size(profiles)

    def find_equilibria(self, game: EmpiricalGame) -> list[MixedEquilibrium]:
        """Return the equilibria of the empirical game; of a continuum, its extreme points."""
        profiles, equilibria = game.profiles, _enumerate_equilibria(game)
        subsets, results = equilibria.find_maximal_subsets(), []
        mixtures = [*equilibria.mixtures, *self._find_approximate_mixtures(game, equilibria)]
        for index, mixture in enumerate(mixtures):
            weights = profiles.compute_profile_probabilities(mixture)
            deviation_weights = weights[profiles.source_profiles] * profiles.deviator_fractions
            regret = (
                float(np.bincount(profiles.target_strategies, deviation_weights * gains).max(initial=0))
                for gains in game.gains
            )
            results.append(
                MixedEquilibrium(
                    mixture,
                    Interval(*(float(weights @ values) for values in game.objective)),
                    Interval(*regret),
                    [number for number, subset in enumerate(subsets) if index in subset],
                )
            )
        return results

    def solve_worst_case(self, game: EmpiricalGame) -> EquilibriumResult:
        profiles, equilibria = game.profiles, _enumerate_equilibria(game)
        # Within a tolerance, players may put some weight even on a dominated strategy.
        is_possible = find_undominated_profiles(profiles, game.gains.low) | (self.tolerance > 0)
        mixtures, is_complete = self._find_approximate_mixtures(game, equilibria), False
        if len(equilibria.mixtures):
            worst = equilibria.minimize_objective(game.objective.mean)
            mixtures.insert(0, worst.mixture)
            is_complete = worst.is_global_minimum and not self.tolerance
        if not mixtures:
            point = select_worst_profile(game, is_possible)
            value = compute_objective_bounds(game, point.value.mean, is_possible)
            return EquilibriumResult(value, point.weights, "undecided", is_complete=False)
        means = [
            profiles.compute_profile_probabilities(mixture) @ game.objective.mean for mixture in mixtures
        ]
        mixture, mean = mixtures[np.argmin(means)], float(min(means))
        value = compute_objective_bounds(game, mean, is_possible)
        if is_complete and np.array_equal(game.deviation_gains.low, game.deviation_gains.high):
            # The gains are known exactly, so only the objective is uncertain.
            value = Interval(mean, *(equilibria.minimize_objective(end).value for end in game.objective[1:]))
        weights = profiles.compute_profile_probabilities(mixture)
        return EquilibriumResult(value, weights, is_complete=is_complete, mixture=mixture)

    def _find_approximate_mixtures(self, game: EmpiricalGame, exact: NashEquilibria) -> list[Floats]:
        """Return the further mixtures that `tolerance` admits."""
        if not self.tolerance:
            return []
        mixtures = find_approximate_equilibria(game.profiles, game.utilities.mean, self.tolerance)
        return [
            mixture
            for mixture in mixtures
            if not np.isclose(exact.mixtures, mixture, rtol=0, atol=1e-6).all(axis=1).any()
        ]


def _enumerate_equilibria(game: EmpiricalGame) -> NashEquilibria:
    return _enumerate_cached(game.profiles, game.utilities.mean.tobytes())


@lru_cache(maxsize=4)
def _enumerate_cached(profiles: RoleProfileIndex, payoffs: bytes) -> NashEquilibria:
    """A certificate solves the same payoffs for several objectives, and enumeration dominates the cost."""
    return enumerate_nash_equilibria(profiles, np.frombuffer(payoffs))
