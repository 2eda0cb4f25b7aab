"""Strongly connected components of the better-response graph (Areyan Viqueira et al. 2019)."""

from dataclasses import dataclass

import numpy as np

from emdcli.games.empirical import EmpiricalGame
from emdcli.games.equilibria.base import EquilibriumResult, SolutionConcept, select_worst_profile
from emdcli.runtime.arrays import Bools


@dataclass(kw_only=True)
class SccConcept(SolutionConcept):
    """Every profile lies in some component, so the answer needs no graph."""

    name = "scc"
    noun = "profile"
    equilibrium_set = "all pure profiles, whatever the incentives"
    ignores_incentives = True

    def solve_worst_case(self, game: EmpiricalGame) -> EquilibriumResult:
        return select_worst_profile(game, np.ones(len(game.profiles), bool))

    def find_unresolved_profiles(self, game: EmpiricalGame) -> Bools:
        return game.objective.low <= game.objective.high.min()
