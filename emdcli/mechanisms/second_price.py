"""The second-price rule (Vickrey 1961), applied to each item separately."""

import numpy as np

from emdcli.runtime.arrays import Floats


def compute_second_price_outcome(bids: Floats, reserves: Floats | float = 0.0) -> tuple[Floats, Floats]:
    """Return the highest bid, and the price that it pays if it is at least the reserve.

    Args:
        bids: (auctions, bidders) or (auctions, bidders, items).
        reserves: a scalar, or one reserve per item.

    Returns:
        Two arrays with the shape of `bids` without the bidder axis.
    """
    sorted_bids = np.sort(bids, axis=1)
    second_bids = sorted_bids[:, -2] if bids.shape[1] > 1 else np.zeros_like(sorted_bids[:, -1])
    return sorted_bids[:, -1], np.maximum(second_bids, reserves)
