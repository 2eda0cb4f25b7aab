"""The designs θ that a domain allows."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from emdcli.runtime.errors import require_choice, require_input

type Coordinate = float | int | str
type Theta = tuple[Coordinate, ...]
type ThetaInput = Sequence[Coordinate] | Mapping[str, Coordinate] | Coordinate
"""A design in a config: a list in parameter order, a mapping by name, or a single coordinate."""


@dataclass(frozen=True)
class Parameter:
    """One coordinate of θ. Searches are restricted to [low, high], or to `choices`."""

    name: str
    low: float = 0.0
    high: float = 1.0
    kind: str = "real"
    choices: tuple[Coordinate, ...] = ()
    allowed: tuple[float, float] | None = None
    """The valid range of a user-supplied design, if it is wider than the search range."""

    def __post_init__(self) -> None:
        require_choice(f"the kind of parameter {self.name}", self.kind, ("real", "integer", "categorical"))
        if self.kind == "categorical":
            require_input(self.choices, f"parameter {self.name} needs at least one choice")
            for choice, count in Counter(self.choices).items():
                require_input(
                    count == 1, f"parameter {self.name} has the duplicate choice {choice!r}; remove it"
                )
                require_input(
                    not isinstance(choice, float) or math.isfinite(choice),
                    f"parameter {self.name} has the choice {choice}, which is not a finite number",
                )
        else:
            require_input(
                -math.inf < self.low <= self.high < math.inf,
                f"parameter {self.name} needs finite bounds with low ≤ high; got {self.low}, {self.high}",
            )

    def count_grid_points(self, point_count: int) -> int:
        """Return the length of `build_grid(point_count)`."""
        if self.kind == "categorical":
            return len(self.choices)
        if self.kind == "integer":
            return min(point_count, math.floor(self.high) - math.ceil(self.low) + 1)
        return point_count if self.high > self.low else 1

    def build_grid(self, point_count: int) -> Sequence[Coordinate]:
        """Return up to `point_count` evenly spaced values, or all `choices`."""
        if self.kind == "categorical":
            return self.choices
        if self.kind == "integer":
            ticks = np.linspace(
                math.ceil(self.low), math.floor(self.high), self.count_grid_points(point_count)
            )
            return [round(tick) for tick in ticks.tolist()]
        return [
            float(f"{tick:.12g}")
            for tick in np.linspace(self.low, self.high, self.count_grid_points(point_count))
        ]

    def validate_value(self, value: Coordinate) -> Coordinate:
        """Return `value` in this parameter's type; raise InputError if it is not allowed."""
        if self.kind == "categorical":
            require_input(
                value in self.choices, f"{self.name} must be one of {list(self.choices)}; got {value!r}"
            )
            return self.choices[self.choices.index(value)]
        low, high = self.allowed or (self.low, self.high)
        require_input(
            isinstance(value, int | float) and math.isfinite(value) and low <= value <= high,
            f"{self.name} must be a number from {low:g} to {high:g}; got {value!r}",
        )
        if self.kind == "integer":
            require_input(value == int(value), f"{self.name} must be an integer; got {value!r}")
            return int(value)
        return float(value)


@dataclass(frozen=True)
class DesignSpace:
    """The product of `parameters`, or the finite list `designs`."""

    parameters: tuple[Parameter, ...]
    designs: tuple[Theta, ...] | None = None
    """The only designs that can be measured, for a domain that cannot simulate new ones."""

    def count_grid_points(self, point_count: int) -> int:
        """Return the length of `build_grid(point_count)` without building it."""
        if self.designs is not None:
            return len(self.designs)
        return math.prod(parameter.count_grid_points(point_count) for parameter in self.parameters)

    def build_grid(self, point_count: int) -> list[Theta]:
        """Return the listed designs, or the grid with up to `point_count` points per numeric axis."""
        if self.designs is not None:
            return list(self.designs)
        return list(itertools.product(*(parameter.build_grid(point_count) for parameter in self.parameters)))

    def validate_design(self, key: str, theta: ThetaInput) -> Theta:
        """Return `theta` in this space's types; raise InputError, naming the config `key`, if invalid."""
        if isinstance(theta, Mapping):
            names = [parameter.name for parameter in self.parameters]
            require_input(
                set(theta) == set(names),
                f"{key} must name exactly the parameters {', '.join(names)}; got {list(theta)}",
            )
            theta = [theta[name] for name in names]
        require_input(theta is not None, f"{key} must be given")
        coordinates = [theta] if isinstance(theta, int | float | str) else list(theta)
        require_input(
            len(coordinates) == len(self.parameters),
            f"{key} has length {len(coordinates)}, but this domain's θ has length {len(self.parameters)}",
        )
        design = tuple(p.validate_value(value) for p, value in zip(self.parameters, coordinates, strict=True))
        require_input(
            self.designs is None or design in self.designs, f"{key}={coordinates} is not among the designs"
        )
        return design


class Recommendation(NamedTuple):
    """The design that one trial selects. Format-1 checkpoint names depend on the first three fields."""

    trial: int
    theta: Theta
    measured_objective: float
    safe_value: float | None = None
    """As defined in `search.selection`; None if the objective has no equilibrium jumps."""
    feasibility_rank: float = 0.0
    """As defined in `search.feasibility`; higher is better."""


def select_best_recommendation(recommendations: Iterable[Recommendation]) -> Recommendation:
    """Return the recommendation with the highest safe value, or without one the highest measured objective.

    The feasibility rank takes precedence, and the measured objective breaks ties. It cannot decide alone at a
    discontinuity, where a trial that found no safe design may measure the highest value by sampling error.
    """

    def compute_score(candidate: Recommendation) -> tuple[float, float, float]:
        measured, safe_value = candidate.measured_objective, candidate.safe_value
        return candidate.feasibility_rank, measured if safe_value is None else safe_value, measured

    return max(recommendations, key=compute_score)
