"""A finite game estimated from samples."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.games.ties import restore_ties
from emdcli.runtime.arrays import Floats
from emdcli.statistics.confidence_intervals import IntervalArray
from emdcli.statistics.moments import Moments


@dataclass(frozen=True)
class EmpiricalGame:
    """Estimates, with simultaneous confidence intervals, of a game's objectives, utilities and gains."""

    profiles: RoleProfileIndex
    objective: IntervalArray
    """(profiles,)"""
    utilities: IntervalArray
    """(payoff entries,); see `RoleProfileIndex`."""
    deviation_gains: IntervalArray
    """(deviation edges,), estimated from paired differences."""

    @classmethod
    def from_means(
        cls, profiles: RoleProfileIndex, objective: Floats, utilities: Floats, error: float = 0.0
    ) -> EmpiricalGame:
        """Build a game from `objective` (profiles,) and `utilities` (profiles, columns), each ± `error`."""
        payoffs = utilities[profiles.entry_profiles, profiles.entry_columns]
        exact = (
            Moments(np.ones(len(means)), means, np.zeros(len(means)))
            for means in (payoffs, payoffs[profiles.edge_heads] - payoffs[profiles.edge_tails])
        )
        utility_moments, gain_moments = restore_ties(profiles, *exact)
        return cls(
            profiles,
            IntervalArray.from_radius(objective, error),
            IntervalArray.from_radius(utility_moments.mean, error),
            IntervalArray.from_radius(gain_moments.mean, 2 * error),
        )

    @cached_property
    def gains(self) -> IntervalArray:
        """The gain of each directed deviation, (2 × deviation edges,)."""
        pairs = zip(self.deviation_gains, self.deviation_gains.negate_intervals(), strict=True)
        return IntervalArray(*(np.concatenate(directions) for directions in pairs))

    @cached_property
    def best_gain(self) -> IntervalArray:
        """Each profile's maximum gain from a unilateral deviation; -inf if it has no deviation."""
        best = np.full((3, len(self.profiles)), -np.inf)
        for row, gains in zip(best, self.gains, strict=True):
            np.maximum.at(row, self.profiles.source_profiles, gains)
        return IntervalArray(*best)

    @property
    def regret(self) -> IntervalArray:
        return IntervalArray(*np.maximum(self.best_gain, 0.0))
