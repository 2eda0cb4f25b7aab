"""The base class of the sealed-bid rules, and the ranking and integration that they share."""

from abc import ABC, abstractmethod
from collections.abc import Hashable

import numpy as np

from emdcli.games.bayes_nash.game import InterimFunction
from emdcli.runtime.arrays import Floats, Ints


class SealedBidRule(ABC):
    """Implements `AuctionRule` of the Bayes-Nash solver, which documents the attributes and array shapes.

    `reserves` has one entry per bidder. A bid below the bidder's reserve is an abstention.
    """

    structure = "general"
    allows_overbidding = False
    is_mask_proved = True

    def __init__(self, reserves: Floats, unit_count: int = 1) -> None:
        self.reserves = np.asarray(reserves, dtype=np.float64)
        self.bidder_count, self.unit_count = len(self.reserves), unit_count
        self.score_weights = np.ones(self.bidder_count)
        self.truthful_mask = np.zeros((self.bidder_count, unit_count), dtype=np.bool_)

    @abstractmethod
    def compute_outcomes(self, bids: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return allocations (auctions, bidders, units) and payments (auctions, bidders) for `bids`."""

    def build_interim_function(
        self, bidder: int, scores: Floats, class_indices: Ints
    ) -> InterimFunction | None:
        """Return the map from score CDFs to interim allocations and payments, if it has a closed form."""
        return None

    def get_symmetry_key(self, bidder: int) -> Hashable:
        """Return a key that is equal for bidders whom the rule treats identically."""
        return float(self.reserves[bidder])

    def rank_bids(self, bids: Floats, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Rank the bids of each auction by score; a random order of the bidders breaks ties.

        Returns the zero-based ranks, shaped like `bids`, and the scores in descending order with one
        column of padding (auctions, bidders · units + 1). Abstentions and the padding have score -inf.
        """
        eligible = bids >= self.reserves[:, None]
        scores = np.where(eligible, bids * self.score_weights[:, None], -np.inf).reshape(len(bids), -1)
        priorities = rng.random(bids.shape[:2]).repeat(self.unit_count, axis=1)
        order = np.lexsort((priorities, -scores))
        ranks = np.empty_like(order)
        np.put_along_axis(ranks, order, np.arange(order.shape[1]), axis=1)
        ranked = np.pad(np.take_along_axis(scores, order, axis=1), ((0, 0), (0, 1)), constant_values=-np.inf)
        return ranks.reshape(bids.shape), ranked

    def integrate_from_reserve(self, bidder: int, scores: Floats, integrands: Floats) -> Floats:
        """Return the trapezoidal integrals of `integrands` (..., scores) from the bidder's reserve score."""
        widths = np.diff(np.maximum(scores, self.reserves[bidder] * self.score_weights[bidder]))
        integrals = np.zeros_like(integrands)
        np.cumsum((integrands[..., 1:] + integrands[..., :-1]) * (widths / 2), -1, out=integrals[..., 1:])
        return integrals
