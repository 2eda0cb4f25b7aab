"""One-dimensional distributions as piecewise-linear quantile functions."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from emdcli.runtime.arrays import Floats


def build_chebyshev_levels(count: int) -> Floats:
    """Return `count` quantile levels from 0 to 1 that are dense in both tails."""
    return (1 - np.cos(np.linspace(0.0, np.pi, count))) / 2


@dataclass(frozen=True, eq=False)
class QuantileTable:
    """Sorted `values` at sorted `levels`; a repeated value is an atom, and a repeated level is a gap."""

    levels: Floats
    values: Floats

    @classmethod
    def from_atoms(cls, support: Floats, probabilities: Floats) -> Self:
        """Represent the discrete distribution on the ascending `support` exactly."""
        cumulative = np.append(0.0, np.cumsum(probabilities))
        return cls((cumulative / cumulative[-1]).repeat(2)[1:-1], np.repeat(support, 2).astype(np.float64))

    @classmethod
    def from_samples(cls, samples: Floats, knot_count: int = 129) -> Self:
        """Interpolate the empirical quantiles of `samples` at `knot_count` levels."""
        ordered, levels = np.sort(samples), build_chebyshev_levels(knot_count)
        return cls(levels, np.interp(levels, np.linspace(0.0, 1.0, len(ordered)), ordered))

    def compute_quantiles(self, levels: Floats) -> Floats:
        """Return the values at `levels`, of any shape."""
        return np.interp(levels, self.levels, self.values)

    def compute_cdf(self, values: Floats, strict: bool = False) -> Floats:
        """Return P(X ≤ value), or P(X < value) if `strict`, for `values` of any shape."""
        if strict:  # At a repeated abscissa, `np.interp` returns the last ordinate.
            return np.interp(np.negative(values), -self.values[::-1], self.levels[::-1])
        return np.interp(values, self.values, self.levels)

    def find_atoms(self, min_probability: float) -> Floats:
        """Return the values whose probability exceeds `min_probability`."""
        repeated = np.unique(self.values[1:][np.diff(self.values) == 0])
        return repeated[
            self.compute_cdf(repeated) - self.compute_cdf(repeated, strict=True) > min_probability
        ]

    def downsample(self, knot_count: int) -> Self:
        """Return a table of about `knot_count` knots, plus both knots of every gap."""
        is_kept = np.zeros(len(self.levels), dtype=np.bool_)
        is_kept[np.linspace(0, len(is_kept) - 1, knot_count).round().astype(np.int64)] = True
        is_gap = np.diff(self.levels) == 0
        is_flat = np.diff(self.values) == 0
        is_kept[1:] |= is_gap
        is_kept[:-1] |= is_gap
        is_kept[1:-1] |= is_flat[1:] != is_flat[:-1]  # The ends of each atom.
        return type(self)(self.levels[is_kept], self.values[is_kept])
