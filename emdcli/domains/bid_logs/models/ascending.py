"""Values from the prices of ascending auctions: with n bidders, a price is the second-highest of n values."""

from collections.abc import Sequence

import numpy as np

from emdcli.domains.bid_logs.models.cells import Cell, compute_order_statistic_cdfs, compute_symmetric_curves
from emdcli.domains.bid_logs.models.independence import IndependenceTest
from emdcli.games.bayes_nash.distributions import QuantileTable, build_chebyshev_levels
from emdcli.runtime.arrays import Floats

LEVELS = build_chebyshev_levels(513)
MAX_INCREMENT = 0.05
"""The most by which a price is taken to exceed the second-highest value, as a fraction of the mean price."""
MIN_TEST_SIZE = 100


class AscendingEstimator:
    """Inverts the distribution of a cell's prices. A single bidder's price says nothing of its value."""

    def __init__(self, cell: Cell) -> None:
        self.cell, prices = cell, cell.get_ranked_bids(1)
        # The runner-up's last bid may be far below its value, so the price bounds how far it is trusted.
        second_values = np.fmax(cell.get_ranked_bids(2), prices - MAX_INCREMENT * prices.mean())
        contested = np.flatnonzero(cell.bidder_counts > 1)
        self.order = contested[np.argsort(second_values[contested])]
        self.second_values = second_values[self.order]
        self.increment = float(np.mean((prices - second_values)[contested]))

    def estimate_values(self, weights: Floats) -> QuantileTable:
        """Return the distribution of the values that meet the cell's reserve."""
        weights = weights[self.order] / weights[self.order].sum()
        _, price_levels = compute_order_statistic_cdfs(
            LEVELS, np.bincount(self.cell.bidder_counts[self.order], weights)
        )
        levels = np.append(0.0, np.cumsum(weights) - weights / 2)
        return QuantileTable(
            LEVELS, np.interp(price_levels, levels, np.append(self.cell.reserve, self.second_values))
        )

    def compute_curves(self, weights: Floats, reserves: Floats) -> Floats:
        values = self.estimate_values(weights)
        count_probabilities = np.bincount(self.cell.bidder_counts, weights) / weights.sum()
        curves = compute_symmetric_curves(values, count_probabilities, reserves)
        _, second_below = compute_order_statistic_cdfs(
            values.compute_cdf(reserves, strict=True), count_probabilities
        )
        return curves + np.outer([1, 0, -1], self.increment * (1 - second_below))


def check_ascending_independence(estimators: Sequence[AscendingEstimator]) -> IndependenceTest | None:
    """Test independence by third-highest bids and by prices across bidder counts; None if neither can."""
    third_ranks, price_ranks, count_deviations, off_mode_count = [], [], [], 0
    for estimator in estimators:
        counts = estimator.cell.bidder_counts[estimator.order]
        values = estimator.estimate_values(np.ones(len(estimator.cell.indices)))
        levels = _compute_mid_levels(values, estimator.second_values)
        third_levels = _compute_mid_levels(values, estimator.cell.get_ranked_bids(3)[estimator.order])
        # Given the second-highest value, the n − 2 lower ones are independent draws below it.
        ratios = np.minimum(third_levels / np.maximum(levels, 1e-12), 1.0)
        third_ranks.append(ratios[counts > 2] ** (counts[counts > 2] - 2) - 0.5)
        ranks = levels ** (counts - 1) * (counts - (counts - 1) * levels)
        price_ranks.append(ranks - ranks.mean())
        count_deviations.append(np.log(counts) - np.log(counts).mean())
        off_mode_count += len(counts) - int(np.bincount(counts).max())

    tests = []
    if len(ranks := np.concatenate(third_ranks)) >= MIN_TEST_SIZE:
        # The factor covers the error of the estimated distribution, as measured by simulation.
        error = 1.25 * float(ranks.std()) / len(ranks) ** 0.5
        test = IndependenceTest("the excess rank of third-highest bids", float(ranks.mean()), error, 0.015)
        # Bidders who stop below their values lower this statistic, and then it tests nothing.
        if test.value > 0 or not test.is_rejected:
            tests.append(test)
    if off_mode_count >= MIN_TEST_SIZE:
        ranks, deviations = np.concatenate(price_ranks), np.concatenate(count_deviations)
        correlation = ranks @ deviations / max(np.linalg.norm(ranks) * np.linalg.norm(deviations), 1e-300)
        statistic = "the correlation of price ranks with the number of bidders"
        tests.append(IndependenceTest(statistic, float(correlation), len(ranks) ** -0.5))
    return max(tests, key=lambda test: test.is_rejected, default=None)


def _compute_mid_levels(values: QuantileTable, amounts: Floats) -> Floats:
    return (values.compute_cdf(amounts) + values.compute_cdf(amounts, strict=True)) / 2
