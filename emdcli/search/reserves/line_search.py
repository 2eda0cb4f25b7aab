"""Exact maximization of revenue in one reserve, for many groups and cross-validation folds in one pass."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from emdcli.runtime.arrays import Floats, Ints
lazy from emdcli.search.reserves.kernels.sweep import sweep_breakpoints

FOLD_COUNT = 5


@dataclass(frozen=True, eq=False)
class RevenueFunctions:
    """Per auction, revenue as a function of one reserve r, up to a constant.

    It is `weights · max(r, prices) − fallbacks` for r ≤ `bids`, and 0 above. The sum over auctions is
    piecewise linear and nondecreasing between bids, so its maximum is at a bid or at 0.
    """

    bids: Floats
    prices: Floats
    weights: Floats
    fallbacks: Floats
    order: Ints
    """The breakpoints in descending order, as indices into the concatenation of `bids` and `prices`."""
    breakpoints: Floats

    @classmethod
    def from_arrays(
        cls, bids: Floats, prices: Floats, weights: Floats, fallbacks: Floats | None = None
    ) -> Self:
        """Sort the breakpoints. All arrays are (auctions,), and `prices` ≤ `bids`."""
        breakpoints = -np.concatenate([bids, prices])
        order = np.argsort(breakpoints)
        fallbacks = np.zeros(len(bids)) if fallbacks is None else fallbacks
        return cls(bids, prices, np.ascontiguousarray(weights), fallbacks, order, -breakpoints[order])

    def compute_revenues(self, reserves: Floats | float) -> Floats:
        return np.where(
            self.bids >= reserves, self.weights * np.maximum(reserves, self.prices) - self.fallbacks, 0.0
        )

    def find_best_reserves(self, groups: Ints, group_count: int, folds: Ints) -> Floats:
        """Return (FOLD_COUNT + 1, groups): the lowest best reserve without each fold, and then on all data.

        It is NaN for a group without auctions. `groups` and `folds` are per auction.
        """
        auctions = self.order % max(len(self.bids), 1)
        keys = (groups * FOLD_COUNT + folds)[auctions]
        slopes = np.concatenate([self.weights, -self.weights])[self.order]
        intercepts = np.concatenate([-self.fallbacks, self.weights * self.prices])[self.order]
        return sweep_breakpoints(self.breakpoints, slopes, intercepts, keys, group_count, FOLD_COUNT).T

    def find_best_reserve(self) -> float:
        """Return the lowest reserve that maximizes total revenue; 0 without auctions."""
        zeros = np.zeros(len(self.bids), np.int64)
        return float(np.nan_to_num(self.find_best_reserves(zeros, 1, zeros)[-1, 0]))


def compute_z_scores(differences: Floats, groups: Ints, group_count: int) -> Floats:
    """Return per group the sum of paired `differences` in standard errors; 0 if they are all 0."""
    sums, squares = (np.bincount(groups, values, group_count) for values in (differences, differences**2))
    return sums / np.sqrt(np.maximum(squares, 1e-300))
