"""A smooth estimate of a distribution of bids, which a bootstrap can refit quickly."""

from typing import NamedTuple

import numpy as np

from emdcli.games.bayes_nash.distributions import build_chebyshev_levels
from emdcli.runtime.arrays import Floats

LEVELS = build_chebyshev_levels(65)
MAX_BIN_COUNT = 48
MIN_BIN_SIZE = 10
BANDWIDTH_FACTOR = 4.0
"""The bandwidth, in the log-odds of the quantile level, is this factor times n^(−1/5)."""


class BidQuantiles(NamedTuple):
    """The quantile function and its derivative at `LEVELS`."""

    bids: Floats
    slopes: Floats


class BidDistributionEstimator:
    """Smooths the log spacings of quantiles by local linear regression on the log-odds of their level.

    Power-law behaviour at either end, as near a reserve or in a long tail, is linear on these axes, so
    nothing is trimmed.
    """

    def __init__(self, bids: Floats) -> None:
        self.distinct_bids, self.inverse = np.unique(bids, return_inverse=True)
        bin_count = int(np.clip(len(bids) // (2 * MIN_BIN_SIZE), 2, MAX_BIN_COUNT))
        margin = 0.5 / len(bids)
        self.edges = margin + (1 - 2 * margin) * build_chebyshev_levels(bin_count + 1)
        centers = (self.edges[1:] + self.edges[:-1]) / 2
        positions = _compute_log_odds(centers)
        targets = _compute_log_odds(
            np.concatenate([centers, LEVELS.clip(centers[0] / 4, 1 - centers[0] / 4)])
        )
        distances = positions - targets[:, None]
        # Bids are sparse in the tails of the log-odds axis, so the bandwidth grows there.
        bandwidths = BANDWIDTH_FACTOR * len(bids) ** -0.2 * np.cosh(targets / 2)[:, None] ** 0.4
        kernel = np.diff(self.edges) * np.exp(-0.5 * (distances / bandwidths) ** 2)
        self.averaging = kernel / kernel.sum(axis=1, keepdims=True)
        mean_distances = (self.averaging * distances).sum(axis=1, keepdims=True)
        centered = distances - mean_distances
        variances = (self.averaging * centered**2).sum(axis=1, keepdims=True)
        self.regression = self.averaging * (1 - mean_distances * centered / np.maximum(variances, 1e-9))

    def estimate_quantiles(self, weights: Floats) -> BidQuantiles:
        """Fit the bids with `weights` (bids,). Tied bids are spread between their neighbours."""
        masses = np.bincount(self.inverse, weights) / weights.sum()
        levels = np.cumsum(masses) - masses / 2
        slopes = np.diff(np.interp(self.edges, levels, self.distinct_bids)) / np.diff(self.edges)
        slopes = np.maximum(slopes, 1e-2 * slopes.mean() + 1e-12 * self.distinct_bids[-1])
        smoothed = np.exp(self.regression @ np.log(slopes))
        # The mean ratio to the first fit removes the bias of the logarithm and of curvature.
        smoothed *= self.averaging @ (slopes / smoothed[: len(slopes)])
        return BidQuantiles(np.interp(LEVELS, levels, self.distinct_bids), smoothed[len(slopes) :])


def _compute_log_odds(levels: Floats) -> Floats:
    return np.log(levels / (1 - levels))
