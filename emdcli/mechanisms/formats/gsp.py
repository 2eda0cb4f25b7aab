"""The generalised second-price auction with squashed quality scores (Lahaie and Pennock 2007)."""

import math
from collections.abc import Hashable

import numpy as np

from emdcli.games.bayes_nash.game import InterimFunction
from emdcli.mechanisms.formats.base import SealedBidRule
from emdcli.runtime.arrays import Floats, Ints

MAX_TERM_COUNT = 512


class GspRule(SealedBidRule):
    """Ranks by bid · quality^`squashing`, and charges per click the least bid that keeps the rank.

    Bids, values and reserves are per click. The allocation is a number of clicks: the slot's entry of the
    descending `click_rates` times the bidder's entry of `qualities`.
    """

    def __init__(self, reserves: Floats, click_rates: Floats, qualities: Floats, squashing: float) -> None:
        super().__init__(reserves)
        self.click_rates, self.qualities = click_rates[: self.bidder_count], qualities
        self.score_weights = qualities**squashing
        self.truthful_mask[:] = len(self.click_rates) == 1

    def compute_outcomes(self, bids: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        ranks, ranked_scores = self.rank_bids(bids, rng)
        ranks = ranks[:, :, 0]
        rates = np.pad(self.click_rates, (0, self.bidder_count - len(self.click_rates)))
        clicks = rates[ranks] * self.qualities * (bids[:, :, 0] >= self.reserves)
        next_scores = np.take_along_axis(ranked_scores, ranks + 1, axis=1)
        return clicks[:, :, None], clicks * np.maximum(next_scores / self.score_weights, self.reserves)

    def build_interim_function(
        self, bidder: int, scores: Floats, class_indices: Ints
    ) -> InterimFunction | None:
        """Sum over the multisets of rival classes that can rank higher; None above `MAX_TERM_COUNT` terms."""
        all_rivals = np.delete(np.arange(self.bidder_count), bidder)
        _, indices, sizes = np.unique(class_indices[all_rivals], return_index=True, return_counts=True)
        rivals, terms = all_rivals[indices], [np.zeros(0, dtype=np.int64)]
        for size in sizes:
            terms = [
                np.append(t, count)
                for t in terms
                for count in range(min(size + 1, len(self.click_rates) - t.sum()))
            ]
            if len(terms) > MAX_TERM_COUNT:
                return None
        higher_counts = np.array(terms)
        multiplicities = np.array(
            [math.prod(map(math.comb, sizes, term, strict=True)) for term in terms], dtype=np.float64
        )
        clicks = multiplicities * self.click_rates[higher_counts.sum(axis=1)] * self.qualities[bidder]

        def compute_interim(cdfs: Floats) -> tuple[Floats, Floats]:
            rival_cdfs = cdfs[rivals, 0]
            # The floor avoids 0 · log(0) in the matrix products.
            higher = np.exp(higher_counts @ np.log(np.maximum(1 - rival_cdfs, 1e-30)))
            lower = np.exp((sizes - higher_counts) @ np.log(np.maximum(rival_cdfs, 1e-30)))
            next_scores = scores * lower - self.integrate_from_reserve(bidder, scores, lower)
            payments = clicks @ (higher * next_scores) / self.score_weights[bidder]
            return (clicks @ (higher * lower))[None], payments[None]

        return compute_interim

    def get_symmetry_key(self, bidder: int) -> Hashable:
        return float(self.reserves[bidder]), float(self.qualities[bidder])
