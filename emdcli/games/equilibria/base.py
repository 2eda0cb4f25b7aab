"""The base classes of solution concepts."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import ClassVar, Self

import numpy as np

from emdcli.games.empirical import EmpiricalGame
from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.runtime.arrays import Bools, Floats
from emdcli.runtime.errors import require_at_least, require_choice, require_input
from emdcli.statistics.intervals import Interval


@dataclass(frozen=True)
class EquilibriumResult:
    """The solution of an empirical game under one concept."""

    value: Interval
    """The empirical game's value, in an interval that covers every game within the confidence bounds."""
    weights: Floats
    """(profiles,): the probability of each profile in the equilibrium that attains the value."""
    status: str = "found"
    """`found`; `none` if the game is proved to have no such equilibrium; `undecided` if it may have none."""
    is_complete: bool = True
    """False if equilibria may have been missed. `value.mean` is then an estimate; the interval holds."""
    mixture: Floats | None = None
    """(strategies,): the independent mixtures that give `weights`, under `mixed`."""


@dataclass(kw_only=True)
class SolutionConcept(ABC):
    """A choice of the `equilibrium` group."""

    case: str = "worst"

    name: ClassVar[str]
    noun: ClassVar[str]
    """The noun phrase that follows 'the worst' or 'the best' in reports."""
    equilibrium_set: ClassVar[str]
    """What the worst or the best case ranges over, for reports."""
    ignores_incentives: ClassVar[bool] = False
    max_report_size: ClassVar[float] = np.inf
    """The maximum problem size at which `concepts.csv` includes this concept."""
    max_size: ClassVar[float] = np.inf
    size_unit: ClassVar[str] = "profiles"

    def __post_init__(self) -> None:
        require_choice("equilibrium.case", self.case, ("worst", "best"))

    @classmethod
    def from_concept(cls, other: SolutionConcept) -> Self:
        """Return this concept with the fields that it shares with `other`, such as `case` and `tolerance`."""
        return cls(**{key.name: vars(other)[key.name] for key in fields(cls) if key.name in vars(other)})

    @property
    def qualifier(self) -> str:
        """The phrase that follows the objective's name in reports."""
        return f"at the {self.case} {self.noun}"

    def compute_problem_size(self, profiles: RoleProfileIndex) -> int:
        """Return the size, in `size_unit`, that determines the solving time."""
        return len(profiles)

    def check_problem_size(self, profiles: RoleProfileIndex) -> None:
        """Raise InputError if the problem size exceeds `max_size`."""
        require_input(
            self.compute_problem_size(profiles) <= self.max_size,
            f"equilibrium={self.name} handles up to {self.max_size:,} {self.size_unit}, and this game has "
            "more; use equilibrium=nash, sink or scc",
        )

    def solve_game(self, game: EmpiricalGame) -> EquilibriumResult:
        """Return the objective at the worst or the best equilibrium of `game`, according to `case`."""
        if len(game.profiles) == 1:
            return EquilibriumResult(game.objective.select_intervals(0), np.ones(1))
        outcome = self.solve_worst_case(self._negate_for_best_case(game))
        if outcome.status == "none":
            # A design without an equilibrium gets the minimum objective, even with `case=best`.
            worst = select_worst_profile(game, np.ones(len(game.profiles), bool))
            return EquilibriumResult(compute_objective_bounds(game, worst.value.mean), worst.weights, "none")
        mean, low, high = outcome.value
        low, high = min(low, mean), max(high, mean)
        value = Interval(mean, low, high) if self.case == "worst" else Interval(-mean, -high, -low)
        return replace(outcome, value=value)

    def select_active_profiles(self, game: EmpiricalGame) -> Bools:
        """Return the mask of the profiles whose further samples can change the interval."""
        return self.find_unresolved_profiles(self._negate_for_best_case(game))

    @abstractmethod
    def solve_worst_case(self, game: EmpiricalGame) -> EquilibriumResult:
        """Return the minimum objective over the equilibria of `game`, which has several profiles."""

    def find_unresolved_profiles(self, game: EmpiricalGame) -> Bools:
        """Implement `select_active_profiles` for the worst case."""
        return np.ones(len(game.profiles), bool)

    def _negate_for_best_case(self, game: EmpiricalGame) -> EmpiricalGame:
        """Return the game whose worst case is the requested case of `game`."""
        return game if self.case == "worst" else replace(game, objective=game.objective.negate_intervals())


@dataclass(kw_only=True)
class ApproximateSolutionConcept(SolutionConcept):
    """A concept with an incentive tolerance, as in an ε-equilibrium."""

    tolerance: float = 0.0
    """The maximum gain, in the utilities' unit, that does not cause a deviation."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least("equilibrium.tolerance", self.tolerance, 0)

    @property
    def gain_threshold(self) -> float:
        """`tolerance`, raised so that a gain which equals it up to rounding error does not exceed it."""
        return self.tolerance * (1 + 1e-9)


def select_worst_profile(game: EmpiricalGame, mask: Bools) -> EquilibriumResult:
    """Return the minimum objective over the fixed set of profiles in `mask`."""
    mean, low, high = (np.where(mask, values, np.inf) for values in game.objective)
    weights = np.zeros(len(mean))
    weights[mean.argmin()] = 1
    return EquilibriumResult(Interval(float(mean.min()), float(low.min()), float(high.min())), weights)


def find_undominated_profiles(profiles: RoleProfileIndex, gains: Floats) -> Bools:
    """Return the profiles that survive iterated strict dominance, given `gains` (deviations,)."""
    is_remaining = np.ones(len(profiles), bool)
    while True:
        is_available = is_remaining[profiles.source_profiles]
        has_exception = np.bincount(profiles.swap_indices, is_available & (gains <= 0)) > 0
        is_dominating = is_available & ~has_exception[profiles.swap_indices]
        if not is_dominating.any():
            return is_remaining
        is_remaining[profiles.source_profiles[is_dominating]] = False


def compute_objective_bounds(game: EmpiricalGame, mean: float, mask: Bools | slice = slice(None)) -> Interval:
    """Return `mean` with an interval that covers every distribution over the profiles in `mask`."""
    return Interval(mean, float(game.objective.low[mask].min()), float(game.objective.high[mask].max()))
