"""Confidence intervals from running moments, under the strongest assumption that the domain declares."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from emdcli.runtime.arrays import Floats
from emdcli.statistics.concentration import (
    compute_bernstein_radius,
    compute_betting_margin,
    compute_hoeffding_radius,
)
from emdcli.statistics.intervals import Interval, Range
from emdcli.statistics.moments import Moments

BOUNDS = ("betting", "bernstein", "hoeffding")


class IntervalArray(NamedTuple):
    """Point estimates and their confidence intervals, as three arrays of equal shape."""

    mean: Floats
    low: Floats
    high: Floats

    @classmethod
    def from_radius(cls, mean: Floats, radius: Floats | float) -> IntervalArray:
        """Return the intervals `mean` ± `radius`."""
        return cls(mean, mean - radius, mean + radius)

    def negate_intervals(self) -> IntervalArray:
        """Return the intervals of the negated quantities."""
        return IntervalArray(-self.mean, -self.high, -self.low)

    def widen_intervals(self, bounds: Range | None, error: float, excess: float) -> IntervalArray:
        """Return the intervals widened by `error` within `bounds`, and then by `excess` at the upper end."""
        low, high = bounds or (-np.inf, np.inf)
        return IntervalArray(
            self.mean, np.maximum(self.low - error, low), np.minimum(self.high + error, high) + excess
        )

    def select_intervals(self, index: int) -> Interval:
        """Return the interval at `index`."""
        return Interval(float(self.mean[index]), float(self.low[index]), float(self.high[index]))


@dataclass(frozen=True)
class TailAssumption:
    """The range of a sampled quantity, else its sub-Gaussian scale; both are None if neither is known."""

    bounds: Range | None
    noise_scale: float | None

    @property
    def width(self) -> float | None:
        """The unit of ε. Hoeffding's radius for a range of 2σ is the sub-Gaussian radius for a scale of σ."""
        if self.bounds is not None:
            return self.bounds.width
        return None if self.noise_scale is None else 2 * self.noise_scale

    def derive_difference(self) -> TailAssumption:
        """Return the assumption for the difference of two such samples, under any dependence."""
        bounds = None if self.bounds is None else Range(-self.bounds.width, self.bounds.width)
        return TailAssumption(bounds, None if self.noise_scale is None else 2 * self.noise_scale)

    def compute_intervals(self, moments: Moments, bound: str, delta: float, horizon: int) -> IntervalArray:
        """Return intervals that each fail with probability at most `delta`.

        Without a range or a noise scale they are normal approximations, and not guarantees.

        Args:
            bound: one of `BOUNDS`; it applies only if the range is known.
            horizon: see `compute_betting_margin`.
        """
        mean, sample_counts, width = moments.mean, np.maximum(moments.sample_counts, 1), self.width
        if width is None:
            return IntervalArray.from_radius(mean, -NormalDist().inv_cdf(delta / 2) * moments.standard_error)
        below = above = compute_hoeffding_radius(width, 1, delta) / np.sqrt(sample_counts)
        if self.bounds is None:
            return IntervalArray.from_radius(mean, below)
        mean = np.minimum(np.maximum(mean, self.bounds.low), self.bounds.high)
        distances = np.array([mean - self.bounds.low, self.bounds.high - mean])
        if bound == "bernstein":
            below = above = compute_bernstein_radius(moments.variance, width, sample_counts, delta)
        elif bound == "betting":
            below, above = compute_betting_margin(
                distances, moments.squared_deviations / sample_counts, sample_counts, horizon, delta
            )
        return IntervalArray(
            mean, mean - np.minimum(below, distances[0]), mean + np.minimum(above, distances[1])
        )
