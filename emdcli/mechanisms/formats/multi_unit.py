"""Auctions of identical units. Each bidder submits one bid per unit, in descending order."""

from abc import abstractmethod

import numpy as np

from emdcli.games.bayes_nash.game import InterimFunction
from emdcli.mechanisms.formats.base import SealedBidRule
from emdcli.runtime.arrays import Bools, Floats, Ints


class MultiUnitRule(SealedBidRule):
    """The `unit_count` highest bids that meet their bidders' reserves win."""

    def compute_outcomes(self, bids: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        ranks, ranked_bids = self.rank_bids(bids, rng)
        wins = (ranks < self.unit_count) & (bids >= self.reserves[:, None])
        return wins.astype(np.float64), self.compute_payments(bids, wins, ranked_bids[:, [self.unit_count]])

    def build_interim_function(self, bidder: int, scores: Floats, class_indices: Ints) -> InterimFunction:
        def compute_interim(cdfs: Floats) -> tuple[Floats, Floats]:
            # Row c of `count_cdf` is the probability that at most c rival bids exceed the score.
            count_cdf = np.ones(cdfs.shape[1:])
            for rival_cdfs in np.delete(cdfs, bidder, axis=0):
                count_pmf = np.diff(rival_cdfs, axis=0, prepend=0.0)
                count_cdf = np.stack(
                    [(count_pmf[: c + 1] * count_cdf[c::-1]).sum(axis=0) for c in range(self.unit_count)]
                )
            win_probabilities = count_cdf[::-1]
            return win_probabilities, self.compute_interim_payments(bidder, scores, win_probabilities)

        return compute_interim

    @abstractmethod
    def compute_payments(self, bids: Floats, wins: Bools, rejected_bids: Floats) -> Floats:
        """Return payments (auctions, bidders); `rejected_bids` (auctions, 1) is the highest losing bid."""

    @abstractmethod
    def compute_interim_payments(self, bidder: int, bids: Floats, win_probabilities: Floats) -> Floats:
        """Return the term (units, bids) that each unit's bid adds to the expected payment."""


class DiscriminatoryRule(MultiUnitRule):
    """Each winning bid is paid."""

    def compute_payments(self, bids: Floats, wins: Bools, rejected_bids: Floats) -> Floats:
        return np.where(wins, bids, 0.0).sum(axis=2)

    def compute_interim_payments(self, bidder: int, bids: Floats, win_probabilities: Floats) -> Floats:
        return bids * win_probabilities


class UniformPriceRule(MultiUnitRule):
    """Each unit costs the larger of the winner's reserve and the highest rejected bid."""

    structure = "uniform_price"

    def __init__(self, reserves: Floats, unit_count: int) -> None:
        super().__init__(reserves, unit_count)
        self.truthful_mask[:, 0] = True  # The first bid never sets a price that its bidder pays.

    def compute_payments(self, bids: Floats, wins: Bools, rejected_bids: Floats) -> Floats:
        return wins.sum(axis=2, dtype=np.float64) * np.maximum(rejected_bids, self.reserves)

    def compute_interim_payments(self, bidder: int, bids: Floats, win_probabilities: Floats) -> Floats:
        integrals = self.integrate_from_reserve(bidder, bids, win_probabilities)
        payments = bids * win_probabilities - integrals
        # If bid k loses and bid k - 1 wins, raising bid k can raise the price of k units (k from 0).
        payments[1:] += np.arange(1, self.unit_count)[:, None] * (integrals[:-1] - integrals[1:])
        return payments
