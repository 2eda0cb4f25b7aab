"""The Prisoners' Dilemma, as a `domain=custom` class, for the paper's Figure 1."""

from typing import ClassVar

import numpy as np

from emdcli.runtime.arrays import Floats

PAYOFFS = {
    ("cooperate", "cooperate"): (3.0, 3.0),
    ("cooperate", "defect"): (0.0, 5.0),
    ("defect", "cooperate"): (5.0, 0.0),
    ("defect", "defect"): (1.0, 1.0),
}


class PrisonersDilemma:
    """Each payoff is seen through uniform noise, whose half-width is the one parameter."""

    parameters: ClassVar = {"noise": (0.0, 1.0)}
    strategies = ("cooperate", "defect")
    players = 2
    objective = "welfare"
    objective_range = (0.0, 8.0)
    utility_range = (-1.0, 6.0)

    def simulate(
        self, theta: dict[str, float], profile: list[str], rng: np.random.Generator, count: int
    ) -> tuple[Floats, Floats]:
        utilities = PAYOFFS[profile[0], profile[1]] + theta["noise"] * rng.uniform(-1, 1, (count, 2))
        return utilities, utilities.sum(axis=1)
