"""Core-selecting rules for two local bidders and one global bidder (Ausubel and Baranov 2020)."""

from abc import abstractmethod
from collections.abc import Hashable

import numpy as np

from emdcli.games.bayes_nash.game import InterimFunction
from emdcli.mechanisms.formats.base import SealedBidRule
from emdcli.runtime.arrays import Floats, Ints

GLOBAL_BIDDER = 2
LOCAL_NODE_COUNT = 257


class LlgRule(SealedBidRule):
    """Bidders 0 and 1 each bid for one item, and bidder 2 for both. The winners pay the losing total.

    The interim formulas assume that bidder 2 bids its value, which is uniform on [0, `global_high`].
    """

    structure = "smooth"

    def __init__(self, global_high: float = 2.0) -> None:
        super().__init__(np.zeros(3))
        self.global_high = global_high
        self.truthful_mask[GLOBAL_BIDDER] = True

    @abstractmethod
    def compute_local_payments(self, bids: Floats, other_bids: Floats, global_bids: Floats) -> Floats:
        """Return a winning local bidder's share of the global bid. The arguments broadcast."""

    def compute_outcomes(self, bids: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        first, second, global_bids = np.maximum(bids[:, :, 0], 0.0).T
        surplus = first + second - global_bids
        locals_win = np.where(surplus == 0, rng.random(len(bids)) < 0.5, surplus > 0)
        wins = np.column_stack([locals_win, locals_win, ~locals_win]) & (bids[:, :, 0] >= 0)
        share = self.compute_local_payments(first, second, global_bids)
        payments = np.column_stack([share, global_bids - share, first + second])
        return wins[:, :, None].astype(np.float64), payments * wins

    def build_interim_function(self, bidder: int, scores: Floats, class_indices: Ints) -> InterimFunction:
        nodes = np.linspace(0.0, self.global_high / 2, LOCAL_NODE_COUNT)
        if bidder == GLOBAL_BIDDER:

            def compute_global_interim(cdfs: Floats) -> tuple[Floats, Floats]:
                first, second = (project_masses(scores, cdf, nodes) for cdf in cdfs[:2, 0])
                masses = np.convolve(first, second)
                totals = nodes[1] * np.arange(len(masses))
                wins = np.interp(scores, totals, masses.cumsum())[None]
                return wins, scores * wins - self.integrate_from_reserve(bidder, scores, wins)

            return compute_global_interim

        bids, indices = np.unique(scores, return_inverse=True)
        allocations, payments = self._integrate_global_bid(bids[:, None], nodes)

        def compute_local_interim(cdfs: Floats) -> tuple[Floats, Floats]:
            masses = project_masses(scores, cdfs[1 - bidder, 0], nodes)
            return (allocations @ masses)[None, indices], (payments @ masses)[None, indices]

        return compute_local_interim

    def get_symmetry_key(self, bidder: int) -> Hashable:
        return bidder == GLOBAL_BIDDER

    def _integrate_global_bid(self, bids: Floats, other_bids: Floats) -> tuple[Floats, Floats]:
        """The midpoint rule is exact: each payment is linear in the global bid between the breakpoints."""
        low, high = np.minimum(bids, other_bids), np.maximum(bids, other_bids)
        total = np.minimum(low + high, self.global_high)
        breakpoints = np.minimum(np.sort([0 * low, low, 2 * low, high - low, high, total], axis=0), total)
        payments = self.compute_local_payments(bids, other_bids, (breakpoints[1:] + breakpoints[:-1]) / 2)
        integrals = (payments * np.diff(breakpoints, axis=0)).sum(axis=0)
        return total / self.global_high, integrals / self.global_high


class NearestZeroRule(LlgRule):
    """The core payments nearest to (0, 0): equal shares, up to each bid."""

    def compute_local_payments(self, bids: Floats, other_bids: Floats, global_bids: Floats) -> Floats:
        return np.minimum(np.maximum(global_bids / 2, global_bids - other_bids), bids)


class NearestBidRule(LlgRule):
    """The core payments nearest to the bids: equal discounts, down to a payment of 0."""

    def compute_local_payments(self, bids: Floats, other_bids: Floats, global_bids: Floats) -> Floats:
        return np.clip((global_bids + bids - other_bids) / 2, 0.0, global_bids)


class NearestVcgRule(LlgRule):
    """The core payments nearest to the VCG payments: equal increments on them."""

    def compute_local_payments(self, bids: Floats, other_bids: Floats, global_bids: Floats) -> Floats:
        return (global_bids + np.maximum(global_bids - other_bids, 0) - np.maximum(global_bids - bids, 0)) / 2


def project_masses(scores: Floats, cdf: Floats, nodes: Floats) -> Floats:
    """Return masses on the evenly spaced `nodes` with the mean of `cdf`. Abstentions count as bids of 0."""
    midpoints = np.append(0.0, (scores[1:] + scores[:-1]) / 2)
    positions = np.minimum(midpoints / nodes[1], len(nodes) - 1)
    indices = np.minimum(positions.astype(np.int64), len(nodes) - 2)
    masses = np.diff(cdf, prepend=0.0)
    upper = masses * (positions - indices)
    return np.bincount(np.append(indices, indices + 1), np.append(masses - upper, upper), len(nodes))
