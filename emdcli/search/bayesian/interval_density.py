"""The density that a confidence interval induces (Areyan Viqueira et al. 2019, Proposition 3.1)."""

import math
from typing import NamedTuple

from emdcli.statistics.intervals import Range


class IntervalDensity(NamedTuple):
    """A piecewise-uniform density, and its moments."""

    mean: float
    """μ*"""
    std: float
    """σ*"""
    inside: float
    """β, the density within the interval."""
    outside: float
    """α, the density in the rest of the range."""


def compute_interval_density(low: float, high: float, bounds: Range, delta: float) -> IntervalDensity:
    """Return the density with mass 1 − `delta` on [low, high] ∩ `bounds`, and `delta` on the rest."""
    low, high = (min(max(bound, bounds.low), bounds.high) for bound in (low, high))
    outside_width = (low - bounds.low) + (bounds.high - high)
    if low == high:
        return IntervalDensity(low, 0.0, math.inf, 0.0)
    outside = delta / outside_width if outside_width else 0.0
    inside = (1 - outside * outside_width) / (high - low)
    pieces = [(outside, bounds.low, low), (inside, low, high), (outside, high, bounds.high)]
    mean = sum(density * (b - a) * (a + b) / 2 for density, a, b in pieces)
    # Moments about the mean lose no digits when the range lies far from zero.
    variance = sum(density * ((b - mean) ** 3 - (a - mean) ** 3) / 3 for density, a, b in pieces)
    return IntervalDensity(mean, math.sqrt(variance), inside, outside)
