"""Myerson's (1981) optimal auction of one good, with ironing, for any independent distributions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from emdcli.runtime.arrays import Floats
from emdcli.values.base import ValueDistribution

QUANTILE_LEVELS = np.append(np.arange(8064) / 8192, 1 - np.geomspace(1 / 64, 1e-10, 2048))
"""Uniform, then geometrically finer towards 1, since a heavy upper tail can hold much of the revenue."""
MAX_LATTICE_SIZE = 2**18
MAX_EXACT_SUM_COUNT = 1_000_000


class BinnedDistribution(NamedTuple):
    """Bins in ascending order, by lower edge, mean and probability. A discrete distribution's are atoms."""

    floors: Floats
    means: Floats
    probabilities: Floats

    @classmethod
    def from_atoms(cls, values: Floats, probabilities: Floats | None = None) -> BinnedDistribution:
        """Merge equal `values`, and normalize `probabilities`, which are uniform by default."""
        support, inverse = np.unique(values, return_inverse=True)
        weights = np.bincount(inverse.ravel(), None if probabilities is None else probabilities.ravel())
        return cls(support, support, weights / weights.sum())

    @property
    def quartile_range(self) -> float:
        return float(np.ptp(self.means[np.searchsorted(self.probabilities.cumsum(), [0.25, 0.75])]))


def compute_marginals(values: ValueDistribution) -> list[list[BinnedDistribution]]:
    """Return, by bidder and item, the atoms or the bins between the quantiles at `QUANTILE_LEVELS`."""
    edges = values.compute_quantiles(QUANTILE_LEVELS[:, None, None] * np.ones_like(values.low))
    probabilities = np.diff(QUANTILE_LEVELS)

    def build_marginal(bidder: int, item: int) -> BinnedDistribution:
        if atoms := values.get_atoms(bidder, item):
            return BinnedDistribution.from_atoms(*atoms)
        bin_edges = edges[:, bidder, item]
        return BinnedDistribution(bin_edges[:-1], (bin_edges[:-1] + bin_edges[1:]) / 2, probabilities)

    bidder_count, item_count = values.low.shape
    return [[build_marginal(bidder, item) for item in range(item_count)] for bidder in range(bidder_count)]


def convolve_distributions(distributions: Sequence[BinnedDistribution]) -> BinnedDistribution | None:
    """Return the distribution of a sum of independent values: exact for few atoms, else by FFT.

    None if the tails are so long that `MAX_LATTICE_SIZE` points cannot resolve the interquartile range.
    """
    result = distributions[0]
    for distribution in distributions[1:]:
        if len(result.probabilities) * len(distribution.probabilities) > MAX_EXACT_SUM_COUNT:
            return _convolve_on_lattice(distributions)
        sums = np.add.outer(result.means, distribution.means).round(12)
        result = BinnedDistribution.from_atoms(
            sums, np.outer(result.probabilities, distribution.probabilities)
        )
    return result


def _convolve_on_lattice(distributions: Sequence[BinnedDistribution]) -> BinnedDistribution | None:
    span, max_quartile_range = (
        sum(np.ptp(distribution.means) for distribution in distributions),
        max(distribution.quartile_range for distribution in distributions),
    )
    step = max(max_quartile_range / 512, span / MAX_LATTICE_SIZE)
    if step > max_quartile_range / 32:
        return None
    size = 2 ** math.ceil(math.log2(span / step + len(distributions) + 1))
    spectrum = np.ones(size // 2 + 1, dtype=np.complex128)
    for distribution in distributions:
        # Linear interpolation onto the two adjacent lattice points preserves the mean.
        below, upper_weight = np.divmod((distribution.means - distribution.means[0]) / step, 1)
        points = np.append(below, below + 1).astype(np.int64)
        weights = np.append(1 - upper_weight, upper_weight) * np.tile(distribution.probabilities, 2)
        spectrum *= np.fft.rfft(np.bincount(points, weights), size)
    probabilities = np.fft.irfft(spectrum)
    means = sum(distribution.means[0] for distribution in distributions) + step * np.arange(size)
    is_nonzero = probabilities > 1e-15
    return BinnedDistribution(means[is_nonzero] - step / 2, means[is_nonzero], probabilities[is_nonzero])


def compute_ironed_virtual_values(distribution: BinnedDistribution) -> Floats:
    """Return, per bin, the slope of the concave hull of revenue against sale probability."""
    floors, _, probabilities = distribution
    tail_probabilities = np.append(probabilities[:0:-1].cumsum()[::-1], 0.0)
    virtual_values = floors - np.diff(floors, append=floors[-1]) * tail_probabilities / probabilities
    return np.asarray(isotonic_regression(virtual_values, weights=probabilities).x)


def compute_expected_top_two(
    values: Sequence[Floats], probabilities: Sequence[Floats]
) -> tuple[float, float]:
    """Return the expected maximum and second maximum of independent variables, each floored at 0.

    Variable i takes the ascending `values[i]` with `probabilities[i]`.
    """
    thresholds = np.unique(np.concatenate([[0.0], *values]).clip(min=0))
    none_above, one_above = np.ones_like(thresholds), np.zeros_like(thresholds)
    for value, masses in zip(values, probabilities, strict=True):
        below = np.append(0.0, masses.cumsum())[np.searchsorted(value, thresholds, side="right")]
        none_above, one_above = none_above * below, one_above * below + none_above * (1 - below)
    steps = np.diff(thresholds)
    return float(steps @ (1 - none_above[:-1])), float(steps @ (1 - none_above - one_above)[:-1])


class MyersonAuction:
    """Sells to the highest positive ironed virtual value, the earlier bidder winning a tie."""

    def __init__(self, bidders: Sequence[BinnedDistribution]) -> None:
        self.bidders = bidders
        self.virtual_values = [compute_ironed_virtual_values(bidder) for bidder in bidders]

    def compute_expected_revenue(self) -> float:
        """Return the expected maximum of the ironed virtual values and 0."""
        return compute_expected_top_two(
            self.virtual_values, [bidder.probabilities for bidder in self.bidders]
        )[0]

    def compute_payments(self, bids: Floats) -> Floats:
        """Return payments for `bids` (profiles, bidders): the winner pays its minimum winning bid."""
        scores = np.zeros_like(bids)
        for i, (bidder, virtual_values) in enumerate(zip(self.bidders, self.virtual_values, strict=True)):
            scores[:, i] = np.append(0.0, virtual_values)[
                np.searchsorted(bidder.floors, bids[:, i], side="right")
            ]
        winners = np.where(scores.max(1) > 0, scores.argmax(1), -1)
        payments = np.zeros_like(bids)
        for i, (bidder, virtual_values) in enumerate(zip(self.bidders, self.virtual_values, strict=True)):
            winning_rows = scores[winners == i]
            index_above_earlier = np.searchsorted(
                virtual_values, winning_rows[:, :i].max(1, initial=0.0), side="right"
            )
            index_matching_later = np.searchsorted(
                virtual_values, winning_rows[:, i + 1 :].max(1, initial=0.0)
            )
            payments[winners == i, i] = bidder.floors[np.maximum(index_above_earlier, index_matching_later)]
        return payments
