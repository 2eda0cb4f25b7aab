"""Cells: groups of sold auctions that share one value distribution and about one logged reserve."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from emdcli.domains.bid_logs.log import Auctions
from emdcli.games.bayes_nash.distributions import QuantileTable
from emdcli.runtime.arrays import Floats, Ints

MIN_CONTESTED_COUNT = 20
"""The fewest auctions with two bidders from which a distribution is estimated."""
MIN_BIN_SIZE = 150
MAX_BIN_COUNT = 12
MIN_BINDING_RATIO = 0.5
RESERVE_BIN_WIDTH = 0.08
"""As a fraction of the mean price."""


class CurveEstimator(Protocol):
    def compute_curves(self, weights: Floats, reserves: Floats) -> Floats:
        """Refit with `weights` (auctions,); return (3, reserves): revenue, fill rate and buyers' surplus."""


@dataclass(frozen=True, eq=False)
class Cell:
    """Amounts are divided by each auction's unit. Bids ascend within an auction."""

    indices: Ints
    """The cell's auctions, as indices into `Auctions`."""
    reserve: float
    """The median logged reserve."""
    bids: Floats
    bid_auctions: Ints
    """Per bid, an index into `indices`."""
    bidders: Ints | None

    @cached_property
    def bidder_counts(self) -> Ints:
        return np.bincount(self.bid_auctions)

    def get_ranked_bids(self, rank: int) -> Floats:
        """Return each auction's bid of `rank`, from 1 for the highest; NaN where there is none."""
        positions = np.maximum(np.cumsum(self.bidder_counts) - rank, 0)
        return np.where(self.bidder_counts >= rank, self.bids[positions], np.nan)


def build_cells(auctions: Auctions, units: Floats, strata: Ints) -> list[Cell]:
    """Divide the sold `auctions` by stratum, and then into bins of similar logged reserves.

    A stratum with too few contested auctions joins the largest. `units` and `strata` are per auction.
    """
    is_sold, is_contested = auctions.logged.first > 0, auctions.logged.second > 0
    contested_counts = np.bincount(strata, is_contested)
    strata = np.where(contested_counts[strata] >= MIN_CONTESTED_COUNT, strata, contested_counts.argmax())
    reserves, cell_indices = auctions.reserves / units, np.full(len(auctions), -1)
    for stratum in np.unique(strata[is_sold]):
        members = np.flatnonzero(is_sold & (strata == stratum))
        width = RESERVE_BIN_WIDTH * np.mean(auctions.logged.first[members] / units[members])
        edges = _find_bin_edges(np.sort(reserves[members[is_contested[members]]]), width)
        cell_indices[members] = (
            cell_indices.max() + 1 + np.searchsorted(edges, reserves[members], side="right")
        )

    bid_auctions = auctions.repeat_per_bid(np.arange(len(auctions)))
    bid_cells = np.where(auctions.bids >= auctions.reserves[bid_auctions], cell_indices[bid_auctions], -1)
    cells = []
    for index in range(cell_indices.max() + 1):
        rows = np.flatnonzero(bid_cells == index)
        rows = rows[np.lexsort((auctions.bids[rows], bid_auctions[rows]))]
        members, owners = np.flatnonzero(cell_indices == index), bid_auctions[rows]
        reserve, bids = float(np.median(reserves[members])), auctions.bids[rows] / units[owners]
        bids = _align_bids(bids, reserves[owners], reserve)
        bidders = None if auctions.bidders is None else auctions.bidders[rows]
        cells.append(Cell(members, reserve, bids, np.searchsorted(members, owners), bidders))
    return cells


def _align_bids(bids: Floats, reserves: Floats, cell_reserve: float) -> Floats:
    """Map each bid's range, from its entry of `reserves` to the top bid, onto that from `cell_reserve`.

    Bids stay if the reserves barely bind: far fewer lie among the reserves than an even spread would give.
    """
    top, high_reserve = bids.max() * (1 + 1e-9), np.quantile(reserves, 0.9)
    expected_share = np.mean(np.maximum(high_reserve - reserves, 0) / (top - reserves))
    if np.mean(bids < high_reserve) <= MIN_BINDING_RATIO * expected_share:
        return np.maximum(bids, cell_reserve)
    return cell_reserve + np.maximum(bids - reserves, 0) * (top - cell_reserve) / (top - reserves)


def _find_bin_edges(sorted_reserves: Floats, width: float) -> Floats:
    """Return the lower edges of all bins but the first; each bin has a minimum width and count."""
    edges: list[float] = []
    start, min_size = 0, max(MIN_BIN_SIZE, len(sorted_reserves) // (2 * MAX_BIN_COUNT))
    while start + 2 * min_size <= len(sorted_reserves):
        limit = max(sorted_reserves[start] + width, sorted_reserves[start + min_size - 1])
        start = int(np.searchsorted(sorted_reserves, limit, side="right"))
        if len(sorted_reserves) - start >= min_size:
            edges.append((sorted_reserves[start - 1] + sorted_reserves[start]) / 2)
    return np.array(edges)


def compute_symmetric_curves(values: QuantileTable, count_probabilities: Floats, reserves: Floats) -> Floats:
    """Return (3, reserves): revenue, fill rate and buyers' surplus with independent, identical bidders.

    By revenue equivalence (Myerson 1981) these hold for first-price, second-price and ascending auctions.
    `count_probabilities[n]` is the probability of n bidders.
    """
    first_cdf, second_cdf = compute_order_statistic_cdfs(values.levels, count_probabilities)
    reserve_levels = values.compute_cdf(reserves, strict=True)
    first_below, second_below = compute_order_statistic_cdfs(reserve_levels, count_probabilities)

    def integrate_tail(cdf: Floats, cdf_below: Floats) -> Floats:
        """E[X; X ≥ reserve] of an order statistic X, by the trapezoid rule in its CDF."""
        integrals = np.append(0.0, np.cumsum(np.diff(cdf) * (values.values[1:] + values.values[:-1]) / 2))
        knots = np.maximum(np.searchsorted(values.levels, reserve_levels, side="right") - 1, 0)
        partial = (
            (cdf_below - cdf[knots]) * (values.values[knots] + values.compute_quantiles(reserve_levels)) / 2
        )
        return integrals[-1] - integrals[knots] - partial

    revenues = reserves * (second_below - first_below) + integrate_tail(second_cdf, second_below)
    return np.array([revenues, 1 - first_below, integrate_tail(first_cdf, first_below) - revenues])


def compute_order_statistic_cdfs(levels: Floats, count_probabilities: Floats) -> tuple[Floats, Floats]:
    """Return the probabilities that the highest and the second-highest value are below quantile `levels`."""
    counts = np.flatnonzero(count_probabilities)
    powers = levels[:, None] ** (counts - 1) * count_probabilities[counts]
    first_cdf = levels * powers.sum(axis=1)
    return first_cdf, first_cdf + (1 - levels) * (powers @ counts)


def compute_centered_ranks(values: Floats, groups: Ints) -> Floats:
    """Return each value's mid-rank within its group, scaled to (−0.5, 0.5)."""
    ranks = np.empty(len(values))
    for group in np.unique(groups):
        members = groups == group
        _, inverse, counts = np.unique(values[members], return_inverse=True, return_counts=True)
        ranks[members] = (np.cumsum(counts) - counts / 2)[inverse] / len(inverse) - 0.5
    return ranks
