"""Recorded payoffs of a game, in which profiles may be repeated or missing."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emdcli.games.roles import RoleStructure
from emdcli.runtime.arrays import Floats, Ints


@dataclass(frozen=True)
class GameObservations:
    structure: RoleStructure
    rows: Ints
    """The encoded profile of each observation (observations, columns), in file order."""
    utilities: Floats
    """(observations, columns). The mean over a strategy's players, and 0 for a strategy without players."""

    @property
    def welfare(self) -> Floats:
        """The sum of all players' utilities in each observation."""
        return (self.utilities * (1 if self.structure.has_player_columns else self.rows)).sum(axis=1)

    @cached_property
    def mean_payoffs(self) -> dict[tuple[int, ...], Floats]:
        """The mean utilities (strategies) of each observed profile, keyed by its player counts."""
        counts = self.structure.to_counts(self.rows)
        utilities = self.utilities
        if self.structure.has_player_columns:
            utilities = counts * utilities[:, self.structure.strategy_roles]
        samples: dict[tuple[int, ...], list[list[float]]] = {}
        for profile, sample in zip(counts.tolist(), utilities.tolist(), strict=True):
            samples.setdefault(tuple(profile), []).append(sample)
        # With an exact sum, the rounding error of a mean does not grow with the number of observations.
        return {
            profile: np.array([math.fsum(column) for column in zip(*values, strict=True)]) / len(values)
            for profile, values in samples.items()
        }
