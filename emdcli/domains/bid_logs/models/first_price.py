"""Values from first-price bids (Guerre, Perrigne and Vuong 2000), and the equilibrium at new reserves.

A bid b that beats every rival with probability H(b) is a best response only for the value b + H(b) / H′(b).
"""

from collections.abc import Sequence

import numpy as np

from emdcli.domains.bid_logs.models.bid_distribution import LEVELS, BidDistributionEstimator
from emdcli.domains.bid_logs.models.bidder_classes import BidderClasses
from emdcli.domains.bid_logs.models.cells import (
    MIN_CONTESTED_COUNT,
    Cell,
    compute_centered_ranks,
    compute_symmetric_curves,
)
from emdcli.domains.bid_logs.models.independence import IndependenceTest
from emdcli.games.bayes_nash.distributions import QuantileTable
from emdcli.runtime.arrays import Floats, Ints
lazy from emdcli.games.bayes_nash.first_price import compute_reserve_curve

MAX_GROUP_COUNT = 12
MIN_GROUP_SIZE = 50
MIN_CLASS_BID_COUNT = 20
SINGLE_BID_TOLERANCE = 0.01
SOLVER_STEP_COUNT = 64


class AuctionGroup:
    """Auctions whose bidders face one distribution of rivals, so that each class has one bid function."""

    def __init__(self, cell: Cell, classes: Ints, members: Ints) -> None:
        self.members, self.reserve = members, cell.reserve
        self.rows = np.flatnonzero(np.isin(cell.bid_auctions, members))
        classes, self.bid_auctions = classes[self.rows], cell.bid_auctions[self.rows]
        class_sizes = np.bincount(classes)
        classes = np.where(class_sizes[classes] >= MIN_CLASS_BID_COUNT, classes, class_sizes.argmax())
        self.class_ids, self.classes = np.unique(classes, return_inverse=True)
        self.class_rows = [np.flatnonzero(self.classes == index) for index in range(len(self.class_ids))]
        self.distributions = [
            BidDistributionEstimator(cell.bids[self.rows[rows]]) for rows in self.class_rows
        ]
        self.compositions, self.composition_indices = _find_compositions(self.bid_auctions, self.classes)

    def estimate_values(self, weights: Floats) -> list[QuantileTable]:
        """Return each class's value distribution. `weights` has one entry per auction of the cell."""
        probabilities = self._compute_composition_probabilities(weights)
        fits = [
            distribution.estimate_quantiles(weights[self.bid_auctions[rows]])
            for distribution, rows in zip(self.distributions, self.class_rows, strict=True)
        ]
        tables = []
        for index, (bids, _) in enumerate(fits):
            levels = np.array(
                [LEVELS if fit.bids is bids else np.interp(bids, fit.bids, LEVELS) for fit in fits]
            )
            slopes = np.array(
                [np.interp(row, LEVELS, fit.slopes) for row, fit in zip(levels, fits, strict=True)]
            )
            levels = np.maximum(levels, LEVELS[1] / 4)
            is_present = self.compositions[:, index] > 0
            rivals = self.compositions[is_present] - (np.arange(len(fits)) == index)
            log_terms = rivals @ np.log(levels)
            terms = np.exp(log_terms - log_terms.max(axis=0))
            terms *= (probabilities * self.compositions[:, index])[is_present, None]
            derivatives = (terms * (rivals @ (1 / (levels * slopes)))).sum(axis=0)
            markups = np.divide(
                terms.sum(axis=0), derivatives, out=np.zeros(len(bids)), where=derivatives > 0
            )
            markups[0] = 0.0  # The lowest bid is the reserve or never wins, so it is not shaded.
            tables.append(QuantileTable(LEVELS, np.sort(np.maximum(bids + markups, self.reserve))))
        return tables

    def compute_curves(self, tables: Sequence[QuantileTable], weights: Floats, reserves: Floats) -> Floats:
        """Return (3, reserves) per auction of the group, in the equilibrium for the values `tables`."""
        probabilities = self._compute_composition_probabilities(weights)
        if len(tables) == 1:
            return compute_symmetric_curves(
                tables[0], np.bincount(self.compositions[:, 0], probabilities), reserves
            )
        # Each potential bidder takes part independently; an absent one has the value 0. The group has only
        # the auctions with a bid, whose probability is the fixed point below.
        bidder_counts = self.compositions.max(axis=0)
        observed_rates, bid_probability = probabilities @ self.compositions / bidder_counts, 1.0
        for _ in range(100):
            bid_probability = max(1 - np.prod((1 - observed_rates * bid_probability) ** bidder_counts), 0.01)
        rates = observed_rates * bid_probability
        tables = [
            QuantileTable(
                np.append([0.0, 1 - rate], 1 - rate * (1 - table.levels)), np.append([0.0, 0.0], table.values)
            )
            if rate < 1 - 1e-9
            else table
            for table, rate in zip(tables, rates, strict=True)
        ]
        min_reserve = 1e-9 * max(table.values[-1] for table in tables)  # Excludes the absent bidders.
        curve = compute_reserve_curve(
            tables, bidder_counts.tolist(), np.maximum(reserves, min_reserve), SOLVER_STEP_COUNT
        )
        sale_probability = 1 - np.prod((1 - rates) ** bidder_counts)
        return np.array([curve.revenues, curve.fill_rates, curve.buyer_surpluses]) / sale_probability

    def _compute_composition_probabilities(self, weights: Floats) -> Floats:
        return np.bincount(self.composition_indices, weights[self.members]) / weights[self.members].sum()


class FirstPriceEstimator:
    """The model of one cell: one group of auctions, or one per set of rivals if bidders know them."""

    def __init__(self, cell: Cell, bidder_classes: BidderClasses) -> None:
        self.cell, classes = cell, bidder_classes.classify_bids(cell)
        group_indices = np.zeros(len(cell.indices), np.int64)
        if bidder_classes.are_rivals_known:
            group_indices = _group_by_composition(cell, classes)
        self.groups = [
            AuctionGroup(cell, classes, np.flatnonzero(group_indices == index))
            for index in np.unique(group_indices[group_indices >= 0])
        ]
        # A bidder who knows that it is alone bids the reserve, so its values come from contested auctions.
        is_alone = group_indices[cell.bid_auctions] < 0
        self.single_bidders = [
            (cell.bid_auctions[is_alone & (classes == class_id)], *self._find_donor(class_id))
            for class_id in np.unique(classes[is_alone])
        ]

    def compute_curves(self, weights: Floats, reserves: Floats) -> Floats:
        tables = [group.estimate_values(weights) for group in self.groups]
        curves = np.zeros((3, len(reserves)))
        for group, group_tables in zip(self.groups, tables, strict=True):
            curves += weights[group.members].sum() * group.compute_curves(group_tables, weights, reserves)
        for members, group_index, class_index in self.single_bidders:
            values = tables[group_index][class_index]
            curves += weights[members].sum() * compute_symmetric_curves(
                values, np.array([0.0, 1.0]), reserves
            )
        return curves / weights.sum()

    def _find_donor(self, class_id: int) -> tuple[int, int]:
        """Return the group and the class in it with the most bids of `class_id`, or else of any class."""
        return max(
            (group.class_ids[class_index] == class_id, len(rows), (group_index, class_index))
            for group_index, group in enumerate(self.groups)
            for class_index, rows in enumerate(group.class_rows)
        )[2]


def _find_compositions(bid_auctions: Ints, classes: Ints) -> tuple[Ints, Ints]:
    """Return the distinct bidder counts (compositions, classes), and each auction's index in them."""
    auctions, class_count = np.cumsum(np.diff(bid_auctions, prepend=-1) > 0) - 1, int(classes.max()) + 1
    flat_counts = np.bincount(auctions * class_count + classes, minlength=(auctions[-1] + 1) * class_count)
    counts = flat_counts.reshape(-1, class_count)
    keys = np.ravel_multi_index(tuple(counts.T), tuple(counts.max(axis=0) + 1))
    _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return counts[first_indices], inverse


def _group_by_composition(cell: Cell, classes: Ints) -> Ints:
    """Group the auctions by composition, pooling rare ones. A single bid at the reserve gets −1."""
    compositions, indices = _find_compositions(cell.bid_auctions, classes)
    totals = compositions.sum(axis=1)
    sizes = np.bincount(indices) * (totals > 1)
    frequent = np.argsort(-sizes, kind="stable")[:MAX_GROUP_COUNT]
    frequent = frequent[: max(1, np.count_nonzero(sizes[frequent] >= MIN_GROUP_SIZE))]
    groups = frequent[np.abs(compositions[:, None] - compositions[frequent]).sum(axis=2).argmin(axis=1)]
    is_rare = (groups != np.arange(len(compositions))) & (totals > 1)
    if compositions.shape[1] > 1 and sizes[is_rare].sum() >= MIN_CONTESTED_COUNT:
        groups[is_rare] = len(compositions)
    # A single bidder above the reserve expected rivals, whom the reserve then excluded.
    prices = cell.get_ranked_bids(1)
    is_at_reserve = prices - cell.reserve <= SINGLE_BID_TOLERANCE * prices.mean()
    return np.where((totals[indices] == 1) & is_at_reserve, -1, groups[indices])


def check_first_price_independence(estimators: Sequence[FirstPriceEstimator]) -> IndependenceTest:
    """Test the correlation between the ranks of bids in one auction, each ranked within its class."""
    products, pair_weights = [], []
    for estimator in estimators:
        for group in estimator.groups:
            ranks = compute_centered_ranks(estimator.cell.bids[group.rows], group.classes)
            counts, sums, squares = (np.bincount(group.bid_auctions, ranks**power) for power in range(3))
            is_contested = counts > 1
            counts, sums, squares = counts[is_contested], sums[is_contested], squares[is_contested]
            # Ranks sum to 0, which by itself correlates any two of n by −1 / (n − 1).
            products.append(12 * (sums**2 - squares) / (counts - 1) + counts / max(len(ranks) - 1, 1))
            pair_weights.append(counts)
    product, weight = np.concatenate(products), np.concatenate(pair_weights)
    correlation = product.sum() / weight.sum()
    error = np.linalg.norm(product - correlation * weight) / weight.sum()
    return IndependenceTest(
        "the rank correlation of bids within an auction", float(correlation), float(error)
    )
