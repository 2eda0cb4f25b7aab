"""A rule for `domain=sealed_bid`: the winner pays a weighted average of the first and second price."""

import numpy as np


def compute_outcome(bids, theta, first_price_weight=0.5):
    """Return the allocation and the payments; `bids` and both results are (auctions, bidders)."""
    reserve = theta[0]
    wins = (np.arange(bids.shape[1]) == bids.argmax(axis=1)[:, None]) & (bids >= reserve)
    second_prices = np.maximum(np.where(wins, 0.0, bids).max(axis=1, keepdims=True), reserve)
    return wins, wins * (first_price_weight * bids + (1 - first_price_weight) * second_prices)
