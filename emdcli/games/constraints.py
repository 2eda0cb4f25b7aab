"""Constraints on the equilibrium values of a game's metrics.

A metric is one more objective of the same empirical game. A constraint must hold at every equilibrium, so a
lower limit applies to the metric's minimum over equilibria, and an upper limit to its maximum.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Literal, NamedTuple

from emdcli.games.design_space import Theta
from emdcli.games.empirical import EmpiricalGame
from emdcli.games.equilibria.base import SolutionConcept, compute_objective_bounds
from emdcli.runtime.arrays import Bools
from emdcli.runtime.errors import require_choice, require_input, require_positive
from emdcli.statistics.formatting import format_exact
from emdcli.statistics.intervals import Interval

KINDS = ("min", "max", "min_baseline_ratio")
SAMPLE_FACTOR = 4
"""Multiplies the certifier's default sample count under constraints: the best design has little slack."""

type Feasibility = Literal["feasible", "infeasible", "not_proved"]
type MetricGames = Mapping[str, EmpiricalGame]
"""By metric name, the empirical game whose objective is that metric."""


@dataclass(frozen=True)
class Constraint:
    """The config key `constraints.METRIC.KIND`, whose value is `limit`."""

    metric: str
    kind: str
    limit: float

    @property
    def key(self) -> str:
        """The name of this constraint's column in tables, and its key in checkpoints."""
        return f"{self.metric}_{self.kind}"

    @property
    def is_upper_limit(self) -> bool:
        return self.kind == "max"

    @property
    def is_relative(self) -> bool:
        return self.kind == "min_baseline_ratio"

    def __str__(self) -> str:
        inequality = f"{self.metric} {'≤' if self.is_upper_limit else '≥'} {format_exact(self.limit)}"
        return inequality + " × baseline" * self.is_relative


class ConstraintCheck(NamedTuple):
    """One constraint at one design."""

    value: Interval
    """The metric at the equilibrium that is worst for the constraint."""
    threshold: Interval
    """The limit in the metric's unit. It is uncertain only for a ratio to the baseline."""
    slack: Interval
    """The distance from `threshold` to `value`, which is non-negative where the constraint holds."""


@dataclass(frozen=True)
class ConstraintSet:
    """A run's constraints, with the baseline that ratios refer to. It is false if it is empty."""

    constraints: tuple[Constraint, ...] = ()
    baseline: Theta | None = None
    baseline_values: Mapping[str, Interval] = field(default_factory=dict)
    """The baseline's minimum over equilibria of each metric that has a ratio, once it is measured."""

    def __iter__(self) -> Iterator[Constraint]:
        return iter(self.constraints)

    def __len__(self) -> int:
        return len(self.constraints)

    @property
    def needs_baseline(self) -> bool:
        return any(constraint.is_relative for constraint in self)

    def bind_baseline(self, concept: SolutionConcept, games: MetricGames) -> ConstraintSet:
        """Return these constraints with `baseline_values` from the baseline's `games`."""
        names = [constraint.metric for constraint in self if constraint.is_relative]
        return replace(self, baseline_values={name: solve_metric(concept, games[name]) for name in names})

    def solve_values(self, concept: SolutionConcept, games: MetricGames) -> list[Interval]:
        """Return each constraint's metric at the equilibrium of `games` that is worst for the constraint."""
        return [
            solve_metric(concept, games[constraint.metric], constraint.is_upper_limit) for constraint in self
        ]

    def check_values(self, theta: Theta, values: Sequence[Interval]) -> dict[str, ConstraintCheck]:
        """Return the checks, by `Constraint.key`, of the design `theta` with `values` from `solve_values`."""
        return {
            constraint.key: self._check_value(constraint, theta, value)
            for constraint, value in zip(self, values, strict=True)
        }

    def select_active_profiles(self, concept: SolutionConcept, games: MetricGames) -> Iterator[Bools]:
        """Yield, per constraint, the mask of the profiles whose further samples can change its interval."""
        for constraint in self:
            signed_concept = replace(concept, case="best" if constraint.is_upper_limit else "worst")
            yield signed_concept.select_active_profiles(games[constraint.metric])

    def _check_value(self, constraint: Constraint, theta: Theta, value: Interval) -> ConstraintCheck:
        limit = constraint.limit
        threshold = Interval(limit, limit, limit)
        if constraint.is_relative:
            threshold = _scale_interval(self.baseline_values[constraint.metric], limit)
            if theta == self.baseline:
                # Both sides are the same unknown quantity.
                return ConstraintCheck(value, threshold, _scale_interval(value, 1 - limit))
        upper, lower = (threshold, value) if constraint.is_upper_limit else (value, threshold)
        slack = Interval(upper.mean - lower.mean, upper.low - lower.high, upper.high - lower.low)
        return ConstraintCheck(value, threshold, slack)


def solve_metric(concept: SolutionConcept, game: EmpiricalGame, is_maximum: bool = False) -> Interval:
    """Return the minimum, or the maximum, of `game`'s objective over the equilibria of `concept`.

    `concept.case` is ignored. Where there is no equilibrium the extremum is over all profiles, so that no
    constraint holds vacuously; where there may be none, the interval covers that case too.
    """
    if is_maximum:
        negated_game = replace(game, objective=game.objective.negate_intervals())
        return _scale_interval(solve_metric(concept, negated_game), -1.0)
    outcome = replace(concept, case="worst").solve_game(game)
    if outcome.status == "undecided":
        return compute_objective_bounds(game, outcome.value.mean)
    return outcome.value


def classify_feasibility(checks: Iterable[ConstraintCheck]) -> Feasibility:
    """Return whether the intervals show that all `checks` hold, that one is violated, or neither."""
    slacks = [check.slack for check in checks]
    if any(slack.high < 0 for slack in slacks):
        return "infeasible"
    return "feasible" if all(slack.low >= 0 for slack in slacks) else "not_proved"


def parse_constraints(settings: Any) -> tuple[Constraint, ...]:
    """Return the constraints of the `constraints` config section. A null limit is no constraint.

    Raises:
        InputError: the section is malformed, or a metric's `min` exceeds its `max`.
    """
    example = "such as +constraints.fill_rate.min=0.9"
    require_input(isinstance(settings or {}, Mapping), f"constraints must map metrics to limits, {example}")
    constraints = []
    for metric, limits in (settings or {}).items():
        require_input(
            limits is None or isinstance(limits, Mapping),
            f"constraints.{metric} needs one of {', '.join(KINDS)}, {example}; got {limits!r}",
        )
        parsed = {kind: _parse_limit(metric, kind, limit) for kind, limit in (limits or {}).items()}
        given = {kind: limit for kind, limit in parsed.items() if limit is not None}
        require_input(
            given.get("min", -math.inf) <= given.get("max", math.inf),
            f"constraints.{metric}.min={parsed.get('min')} is above its max={parsed.get('max')}",
        )
        constraints += [Constraint(str(metric), kind, limit) for kind, limit in given.items()]
    # Checkpoints index constraints by position, so the order must not depend on the config's.
    return tuple(
        sorted(constraints, key=lambda constraint: (constraint.metric, KINDS.index(constraint.kind)))
    )


def _parse_limit(metric: str, kind: str, limit: Any) -> float | None:
    require_choice(f"a key of constraints.{metric}", kind, KINDS)
    if limit is None:
        return None
    key = f"constraints.{metric}.{kind}"
    require_input(
        isinstance(limit, Real) and not isinstance(limit, bool) and math.isfinite(limit),
        f"{key} must be a finite number; got {limit!r}",
    )
    if kind == "min_baseline_ratio":
        require_positive(key, limit)
    return float(limit)


def _scale_interval(interval: Interval, factor: float) -> Interval:
    if factor == 0:  # An end may be infinite.
        return Interval(0.0, 0.0, 0.0)
    return Interval(factor * interval.mean, *sorted((factor * interval.low, factor * interval.high)))
