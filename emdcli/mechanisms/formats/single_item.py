"""Auctions of one item: the highest bid that meets its bidder's reserve wins."""

from abc import abstractmethod

import numpy as np

from emdcli.games.bayes_nash.game import InterimFunction
from emdcli.mechanisms.formats.base import SealedBidRule
from emdcli.mechanisms.second_price import compute_second_price_outcome
from emdcli.runtime.arrays import Bools, Floats, Ints


class SingleItemRule(SealedBidRule):
    def compute_outcomes(self, bids: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        ranks, ranked_bids = self.rank_bids(bids, rng)
        wins = (ranks[:, :, 0] == 0) & (bids[:, :, 0] >= self.reserves)
        payments = self.compute_payments(bids[:, :, 0], wins, ranked_bids[:, :2])
        return wins[:, :, None].astype(np.float64), payments

    def build_interim_function(self, bidder: int, scores: Floats, class_indices: Ints) -> InterimFunction:
        is_rival = np.arange(self.bidder_count) != bidder

        def compute_interim(cdfs: Floats) -> tuple[Floats, Floats]:
            win_probabilities = cdfs[is_rival].prod(axis=0)
            return win_probabilities, self.compute_interim_payments(bidder, scores, win_probabilities)

        return compute_interim

    @abstractmethod
    def compute_payments(self, bids: Floats, wins: Bools, top_bids: Floats) -> Floats:
        """Return payments (auctions, bidders); `top_bids` (auctions, 2) descends, padded with -inf."""

    @abstractmethod
    def compute_interim_payments(self, bidder: int, bids: Floats, win_probabilities: Floats) -> Floats:
        """Return the expected payment (1, bids) of each of the ascending `bids`."""


class FirstPriceRule(SingleItemRule):
    """The winner pays its bid."""

    structure = "first_price"

    def compute_payments(self, bids: Floats, wins: Bools, top_bids: Floats) -> Floats:
        return np.where(wins, bids, 0.0)

    def compute_interim_payments(self, bidder: int, bids: Floats, win_probabilities: Floats) -> Floats:
        return bids * win_probabilities


class SecondPriceRule(SingleItemRule):
    """The winner pays the larger of its reserve and the highest other bid that meets its own reserve."""

    def __init__(self, reserves: Floats) -> None:
        super().__init__(reserves)
        self.truthful_mask[:] = True

    def compute_payments(self, bids: Floats, wins: Bools, top_bids: Floats) -> Floats:
        _, prices = compute_second_price_outcome(top_bids[:, :, None], self.reserves)
        return np.where(wins, prices, 0.0)

    def compute_interim_payments(self, bidder: int, bids: Floats, win_probabilities: Floats) -> Floats:
        return bids * win_probabilities - self.integrate_from_reserve(bidder, bids, win_probabilities)


class AllPayRule(SingleItemRule):
    """Every bidder whose bid meets its reserve pays that bid."""

    structure = "all_pay"

    def compute_payments(self, bids: Floats, wins: Bools, top_bids: Floats) -> Floats:
        return np.where(bids >= self.reserves, bids, 0.0)

    def compute_interim_payments(self, bidder: int, bids: Floats, win_probabilities: Floats) -> Floats:
        return np.broadcast_to(bids, win_probabilities.shape)
