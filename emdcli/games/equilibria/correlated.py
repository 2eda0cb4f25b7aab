"""Correlated and coarse correlated equilibria. The worst one is a linear program over profiles."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from emdcli.games.empirical import EmpiricalGame
from emdcli.games.equilibria.base import ApproximateSolutionConcept, EquilibriumResult
from emdcli.games.equilibria.incentive_program import IncentiveProgram
from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.runtime.arrays import Ints
from emdcli.runtime.errors import EmdError
from emdcli.statistics.intervals import Interval


@dataclass(kw_only=True)
class _CorrelatedConcept(ApproximateSolutionConcept):
    """The linear program is over the distributions that are symmetric within each role.

    This is exact: permuting a role's players in an equilibrium gives one with the same objective.
    """

    max_report_size = 2_000
    max_size = 100_000

    @abstractmethod
    def get_constraint_indices(self, profiles: RoleProfileIndex) -> Ints:
        """Return the index of the incentive constraint that each directed deviation contributes to."""

    def solve_worst_case(self, game: EmpiricalGame) -> EquilibriumResult:
        objective, gains = game.objective, game.gains
        program = IncentiveProgram(game.profiles, self.get_constraint_indices(game.profiles), self.tolerance)
        point = program.minimize_cost(objective.mean, gains.mean)
        if point and all(np.array_equal(values.low, values.high) for values in (objective, gains)):
            mean = float(point.weights @ objective.mean)
            return EquilibriumResult(Interval(mean, mean, mean), point.weights)
        lower = program.minimize_cost(objective.low, gains.low)
        if point is None or lower is None:
            raise EmdError(f"the linear program for equilibrium={self.name} could not be solved")
        if proved := program.minimize_cost(objective.high, gains.high):
            high = float(proved.weights @ objective.high)
        else:
            best_possible = program.minimize_cost(-objective.high, gains.low)
            high = -best_possible.lower_bound if best_possible else float(objective.high.max())
        mean = float(point.weights @ objective.mean)
        return EquilibriumResult(Interval(mean, lower.lower_bound, high), point.weights)


@dataclass(kw_only=True)
class CoarseCorrelatedEquilibrium(_CorrelatedConcept):
    """No player gains by committing to one strategy before receiving a recommendation."""

    name = "cce"
    noun = "coarse correlated equilibrium"
    equilibrium_set = "distributions over profiles from which no fixed strategy gains; includes ce"

    def get_constraint_indices(self, profiles: RoleProfileIndex) -> Ints:
        return profiles.target_strategies


@dataclass(kw_only=True)
class CorrelatedEquilibrium(_CorrelatedConcept):
    """No player gains by replacing one recommended strategy with another."""

    name = "ce"
    noun = "correlated equilibrium"
    equilibrium_set = "distributions over profiles in which each recommendation is optimal; includes all Nash"

    def get_constraint_indices(self, profiles: RoleProfileIndex) -> Ints:
        return profiles.swap_indices
