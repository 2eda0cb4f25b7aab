"""α-Rank (Omidshafiei et al. 2019), with one population per player."""

from dataclasses import dataclass

import numpy as np

from emdcli.games.empirical import EmpiricalGame
from emdcli.games.equilibria.base import (
    EquilibriumResult,
    SolutionConcept,
    compute_objective_bounds,
    find_undominated_profiles,
)
from emdcli.games.equilibria.sink import SinkEquilibrium
from emdcli.runtime.arrays import Floats
from emdcli.runtime.errors import require_at_least, require_positive

LIMIT_SELECTION = 1e7
"""α times the largest gain among undominated profiles, in place of infinity. The chain is in log space."""
LIMIT_MIN_ADVANTAGE = 50.0
"""In the limit any nonzero gain is decisive, however small its player's unit of utility."""


@dataclass(kw_only=True)
class AlphaRank(SolutionConcept):
    """There is one stationary distribution, so the worst case and the best are the same.

    Profiles that differ only in the order of a role's players are lumped, which is exact.
    """

    alpha: float | None = None
    population: int = 50

    name = "alpharank"
    equilibrium_set = "one stationary distribution over profiles"
    max_report_size = 300
    max_size = 1_500

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.alpha is not None:
            require_positive("equilibrium.alpha", self.alpha)
        require_at_least("equilibrium.population", self.population, 2)

    @property
    def qualifier(self) -> str:
        return "under the α-Rank distribution"

    def solve_worst_case(self, game: EmpiricalGame) -> EquilibriumResult:
        weights = self.compute_distribution(game)
        mean = float(weights @ game.objective.mean)
        if self.alpha is not None:
            return EquilibriumResult(compute_objective_bounds(game, mean), weights)
        # In the limit the distribution is supported on the sinks.
        return EquilibriumResult(
            compute_objective_bounds(game, mean, SinkEquilibrium().find_closed_sets(game)[1]), weights
        )

    def compute_distribution(self, game: EmpiricalGame) -> Floats:
        """Return the stationary distribution over profiles, (profiles,)."""
        profiles, gains = game.profiles, game.gains.mean
        sources, targets = profiles.source_profiles, profiles.target_profiles
        is_undominated = find_undominated_profiles(profiles, gains)
        if self.alpha is None:
            scale = np.abs(gains[is_undominated[sources] & is_undominated[targets]]).max(initial=0.0) or 1.0
            advantages = np.sign(gains) * np.maximum(
                LIMIT_SELECTION * np.abs(gains) / scale, LIMIT_MIN_ADVANTAGE
            )
        else:
            advantages = self.alpha * gains
        # Dominated profiles come last and are reduced first, so their large log rates absorb no precision.
        states = np.argsort(np.argsort(~is_undominated, kind="stable"))
        deviator_counts = profiles.entry_player_counts[profiles.source_entries]
        log_rates = np.full((len(profiles),) * 2, -np.inf)
        log_fixation = _compute_log_fixation_probability(advantages, self.population)
        log_rates[states[sources], states[targets]] = np.log(deviator_counts) + log_fixation
        return _compute_stationary_distribution(log_rates)[states]


def _compute_log_fixation_probability(advantage: Floats, population: int) -> Floats:
    """Return log((1 - e⁻ᵃ) / (1 - e⁻ᵐᵃ)) for advantage a and population m; log(1/m) at a = 0."""
    magnitude = np.maximum(np.abs(advantage), 1e-100)
    return np.log(np.expm1(-magnitude) / np.expm1(-population * magnitude)) + (population - 1) * np.minimum(
        advantage, 0
    )


def _compute_stationary_distribution(log_rates: Floats) -> Floats:
    """State reduction (Grassmann, Taksar and Heyman 1985). It has no subtraction, so it runs in log space."""
    for last in range(len(log_rates) - 1, 0, -1):
        log_rates[:last, last] -= np.logaddexp.reduce(log_rates[last, :last])
        first = int(np.isfinite(log_rates[last, :last]).argmax())  # Earlier states are not adjacent.
        block = slice(first, last)
        indirect_rates = log_rates[block, last, None] + log_rates[last, block]
        np.logaddexp(log_rates[block, block], indirect_rates, out=log_rates[block, block])
    log_mass = np.zeros(len(log_rates))
    for state in range(1, len(log_rates)):
        log_mass[state] = np.logaddexp.reduce(log_mass[:state] + log_rates[:state, state])
    mass = np.exp(log_mass - log_mass.max())
    return mass / mass.sum()
