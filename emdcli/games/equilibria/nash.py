"""Pure Nash equilibria."""

from dataclasses import dataclass

import numpy as np

from emdcli.games.empirical import EmpiricalGame
from emdcli.games.equilibria.base import (
    ApproximateSolutionConcept,
    EquilibriumResult,
    compute_objective_bounds,
    select_worst_profile,
)
from emdcli.runtime.arrays import Bools
from emdcli.statistics.intervals import Interval


@dataclass(kw_only=True)
class PureNash(ApproximateSolutionConcept):
    """Profiles at which no unilateral deviation gains more than `tolerance`."""

    name = "nash"
    noun = "pure Nash equilibrium"
    equilibrium_set = "pure profiles from which no player gains; players of a role may differ"

    def find_members(self, game: EmpiricalGame) -> tuple[Bools, Bools, Bools]:
        """Return masks of the equilibria of the empirical game, of some game within the bounds, of all."""
        empirical, possible, certain = (gain <= self.gain_threshold for gain in game.best_gain)
        return empirical, possible, certain

    def solve_worst_case(self, game: EmpiricalGame) -> EquilibriumResult:
        empirical, possible, certain = self.find_members(game)
        if not possible.any():
            return EquilibriumResult(compute_objective_bounds(game, 0.0), np.zeros(len(possible)), "none")
        point = select_worst_profile(game, empirical if empirical.any() else possible)
        mean, low, high = compute_objective_bounds(game, point.value.mean, possible)
        if not certain.any():
            return EquilibriumResult(Interval(mean, low, high), point.weights, "undecided")
        return EquilibriumResult(
            Interval(mean, low, select_worst_profile(game, certain).value.high), point.weights
        )

    def find_unresolved_profiles(self, game: EmpiricalGame) -> Bools:
        _, possible, certain = self.find_members(game)
        is_active = possible & (game.objective.low <= game.objective.high[certain].min(initial=np.inf))
        # An eliminated profile stays active while a deviation to it from a candidate may be profitable.
        profiles = game.profiles
        may_be_profitable = is_active[profiles.source_profiles] & (game.gains.high > self.gain_threshold)
        is_active[profiles.target_profiles[may_be_profitable]] = True
        return is_active
