"""Sink equilibria (Goemans, Mirrokni and Vetta 2005)."""

from dataclasses import dataclass

import numpy as np

from emdcli.games.empirical import EmpiricalGame
from emdcli.games.equilibria.base import (
    ApproximateSolutionConcept,
    EquilibriumResult,
    compute_objective_bounds,
    select_worst_profile,
)
from emdcli.games.graph import build_better_response_graph
from emdcli.runtime.arrays import Bools, Ints
from emdcli.statistics.intervals import Interval


@dataclass(kw_only=True)
class SinkEquilibrium(ApproximateSolutionConcept):
    """The strongly connected components of the better-response graph that have no outgoing edge."""

    name = "sink"
    noun = "profile of a sink equilibrium"
    equilibrium_set = "pure profiles that recur under better responses"

    def find_members(self, game: EmpiricalGame) -> Bools:
        """Return the mask of the profiles in the empirical game's sinks."""
        return (
            build_better_response_graph(game.profiles, game.gains.mean, self.gain_threshold).label_sinks()
            >= 0
        )

    def find_closed_sets(self, game: EmpiricalGame) -> tuple[Ints, Bools]:
        """Return labels of the sets that no possible edge leaves, and the mask of possible sink profiles.

        A profile outside those sets (label -1) with a certain path into one is transient in every game
        within the confidence bounds.
        """
        labels = build_better_response_graph(
            game.profiles, game.gains.high, self.gain_threshold
        ).label_sinks()
        is_closed = labels >= 0
        certain_edges = build_better_response_graph(game.profiles, game.gains.low, self.gain_threshold)
        return labels, is_closed | ~certain_edges.find_ancestors(is_closed)

    def solve_worst_case(self, game: EmpiricalGame) -> EquilibriumResult:
        point = select_worst_profile(game, self.find_members(game))
        labels, possible = self.find_closed_sets(game)
        is_closed, high = labels >= 0, game.objective.high
        # Each closed set contains a sink, and is one if none of its edges is uncertain.
        is_uncertain = (game.gains.low < -self.gain_threshold) & (game.gains.high >= -self.gain_threshold)
        certain = is_closed & ~np.isin(labels, labels[game.profiles.source_profiles[is_uncertain]])
        max_objectives = np.full(len(labels), -np.inf)
        np.maximum.at(max_objectives, labels[is_closed], high[is_closed])
        upper = np.where(certain, high, max_objectives[labels])[is_closed].min()
        mean, low, _ = compute_objective_bounds(game, point.value.mean, possible)
        return EquilibriumResult(Interval(mean, low, float(upper)), point.weights)
