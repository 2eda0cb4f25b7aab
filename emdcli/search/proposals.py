"""The input and the output of one step of a sequential search."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from emdcli.runtime.arrays import Floats, Ints
from emdcli.search.unit_cube import UnitCubeTransform
from emdcli.statistics.intervals import Range

MAX_MODEL_POINTS = 256
"""The maximum size of a surrogate model's training set, which bounds the cost of a step."""
REFIT_THRESHOLD, REFIT_INTERVAL = 128, 12
"""Beyond the threshold one observation barely moves the hyperparameters, so refits are periodic."""


@dataclass(frozen=True)
class Observations:
    """The first measurement of each of a trial's admissible designs, oldest first."""

    cube: UnitCubeTransform
    points: Floats
    """(measurements, axes)"""
    intervals: Floats
    """(measurements, 3): the measured value, and its lower and upper bounds."""
    notes: dict[str, Any]
    """The last proposal's notes."""
    bounds: Range | None
    delta: float
    safe_values: Floats | None = None
    """(measurements,), as `selection` defines them; None if the objective has no equilibrium jumps."""
    slack_intervals: Floats | None = None
    """(measurements, constraints, 3), as `intervals`; None without constraints."""

    @property
    def values(self) -> Floats:
        """The search's objective: the measured value or, with jumps, its average with the safe value.

        The average favours the safe side of a jump, and still ranks designs whose bounds are vacuous.
        """
        measured = self.intervals[:, 0]
        return measured if self.safe_values is None else (measured + self.safe_values) / 2

    @property
    def is_refit_due(self) -> bool:
        """Whether this step refits the surrogate model's hyperparameters."""
        return len(self.points) <= REFIT_THRESHOLD or len(self.points) % REFIT_INTERVAL == 0

    @property
    def slacks(self) -> Floats:
        """(measurements, constraints): the slacks that a search keeps non-negative.

        They are the lower bounds. While no design is feasible by those, every other step uses the estimates,
        so that the objective still improves if no design can be proved feasible.
        """
        if self.slack_intervals is None:
            return np.zeros((len(self.points), 0))
        mean, low = self.slack_intervals[:, :, 0], self.slack_intervals[:, :, 1]
        if len(low) % 2 and not (low >= 0).all(axis=1).any():
            return mean
        return np.where(np.isfinite(low), low, mean)

    def penalize_values(self, values: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """Return the `values` of `rows`, with each infeasible one below the best feasible one.

        The penalty is linear in the largest violation, as a fraction of that slack's spread.
        """
        slacks = self.slacks[rows]
        if not (is_infeasible := (slacks < 0).any(axis=1)).any():
            return values
        spreads = np.maximum(np.ptp(slacks, axis=0), np.abs(slacks).max(axis=0))
        violations = (-slacks / np.where(spreads > 0, spreads, 1.0)).max(axis=1)
        capped = np.minimum(values, values[~is_infeasible].max(initial=values.min()))
        return np.where(is_infeasible, capped - (np.ptp(values) or 1.0) * violations, values)

    def select_model_rows(self) -> Ints:
        """Return up to `MAX_MODEL_POINTS` row indices: half the best rows, and half the latest."""
        priority = np.arange(len(self.points), dtype=float)
        priority[np.argsort(-self.penalize_values(self.values), kind="stable")[: MAX_MODEL_POINTS // 2]] = (
            np.inf
        )
        return np.sort(np.argsort(-priority)[:MAX_MODEL_POINTS])


class Proposal(NamedTuple):
    """Candidate points in the unit cube, and the search's state."""

    points: Floats
    """(candidates, axes), best first. The first unmeasured one is used; failing that, a random design."""
    notes: dict[str, Any]
    """JSON state for the next step. It is checkpointed, so its keys are part of the file format."""
