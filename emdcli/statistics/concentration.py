"""Confidence radii for a mean. Each is two-sided and fails with probability at most `delta`.

For several means at once, pass δ divided by their number.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from emdcli.runtime.arrays import Floats
from emdcli.statistics.intervals import Interval, Range


def compute_hoeffding_sample_count(epsilon: float, delta: float) -> int:
    """Return the minimum sample count whose Hoeffding radius is at most `epsilon` times the range."""
    return math.ceil(math.log(2 / delta) / (2 * epsilon**2))


def compute_hoeffding_radius(width: float, sample_count: int, delta: float) -> float:
    """Return Hoeffding's radius for `sample_count` samples in a range of `width`."""
    return width * math.sqrt(math.log(2 / delta) / (2 * sample_count))


def compute_bernstein_radius(
    variance: ArrayLike, width: float, sample_count: ArrayLike, delta: float
) -> Floats:
    """Return the empirical Bernstein radius (Maurer and Pontil 2009), elementwise.

    `variance` is the unbiased sample variance. With fewer than two samples the radius is `width`.
    """
    count, log_term = np.maximum(sample_count, 2), math.log(4 / delta)
    radius = np.sqrt(2 * np.asarray(variance) * log_term / count) + 7 * width * log_term / (3 * (count - 1))
    return np.where(np.less(sample_count, 2), width, radius)


def compute_betting_margin(
    distance_to_bound: Floats, variance: Floats, sample_count: Floats, horizon: int, delta: float
) -> Floats:
    """Return the one-sided betting margin between the sample mean and the true mean, elementwise.

    Each side fails with probability at most δ/2 over all sample counts simultaneously (anytime validity).

    Betting a constant fraction c against the true mean gives a wealth martingale (Waudby-Smith and Ramdas
    2024). Against a mean at distance d from the sample mean and w = `distance_to_bound` - d from the end of
    the range, log wealth per sample is at least c·d/w - ψ(variance + d²)/w², with ψ = -log(1 - c) - c (Fan,
    Grama and Liu 2015). The margin is the minimum d at which one of a few fractions reaches the rejection
    threshold, which is the root of a quadratic.

    Args:
        distance_to_bound: from the sample mean to the end of the range on this side.
        variance: the mean squared deviation (the biased sample variance).
        horizon: the sample count that the fractions are tuned for. It must not depend on the samples.
    """
    fractions = _compute_bet_fractions(horizon, delta)
    threshold = math.log(2 * len(fractions) / delta) / sample_count
    margin = distance_to_bound
    # Vectorising over the fractions is faster for few means; looping bounds the memory for many.
    for group in [fractions] if np.size(distance_to_bound) < 10_000 else fractions[:, None]:
        fraction = group.reshape(-1, *[1] * np.ndim(distance_to_bound))
        psi = -np.log1p(-fraction) - fraction
        linear, constant = (
            (fraction + 2 * threshold) * distance_to_bound,
            psi * variance + threshold * distance_to_bound**2,
        )
        discriminant = linear**2 - 4 * (fraction + psi + threshold) * constant
        with np.errstate(invalid="ignore", divide="ignore"):
            # A fraction that never reaches the threshold has no root; fmin ignores its NaN.
            margin = np.fmin(margin, np.fmin.reduce(2 * constant / (linear + np.sqrt(discriminant))))
    return margin


def _compute_bet_fractions(horizon: int, delta: float) -> Floats:
    """Return fractions whose odds decrease geometrically, down to the optimum for maximal variance."""
    min_odds = math.sqrt(2 * math.log(2 / delta) / horizon)
    odds = [6.0]
    while odds[-1] > 1.5 * min_odds:
        odds.append(odds[-1] / 2.5)
    return np.array(odds) / np.add(odds, 1)


def compute_mean_interval(samples: Floats, bounds: Range, delta: float) -> Interval:
    """Return the mean of independent `samples` within `bounds`, with its empirical Bernstein interval."""
    variance = float(samples.var(ddof=1)) if len(samples) > 1 else 0.0
    return compute_bernstein_interval(float(samples.mean()), variance, len(samples), bounds, delta)


def compute_bernstein_interval(
    mean: float, variance: float, sample_count: int, bounds: Range, delta: float
) -> Interval:
    """Return the empirical Bernstein interval of a sample `mean` and unbiased `variance`, within `bounds`."""
    radius = float(compute_bernstein_radius(variance, bounds.width, sample_count, delta))
    return Interval(mean, max(bounds.low, mean - radius), min(bounds.high, mean + radius))
