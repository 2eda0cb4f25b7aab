"""The interface of a simulated game whose only profile is a numerical Bayes-Nash equilibrium."""

from typing import Protocol, Self, runtime_checkable

from emdcli.games.design_space import Theta
from emdcli.games.simulated_game import SimulatedGame
from emdcli.runtime.random_streams import StreamSlice
lazy from emdcli.games.bayes_nash.solver import Solution
lazy from emdcli.games.bayes_nash.verifier import UtilityLoss


@runtime_checkable
class BayesNashGame(SimulatedGame, Protocol):
    """`simulate` plays `find_equilibria(theta).selected`."""

    def find_equilibria(self, theta: Theta) -> Solution:
        """Return the solver's result at `theta`, which depends on no seed and on no other design."""

    def select_candidate(self, index: int) -> Self:
        """Return a copy that skips the first `index` candidates of each solution."""

    def measure_utility_losses(self, theta: Theta, draws: StreamSlice, delta: float) -> list[UtilityLoss]:
        """Return each bidder's utility loss on the values of `draws`, with total failure probability δ."""
