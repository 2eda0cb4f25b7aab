"""Grouping bids by auction, and the second-price rule on the grouped bids."""

import numpy as np

from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.jit import jit_kernel


@jit_kernel("the grouping of bids", allocates=True)
def group_bid_rows(
    auction_indices: Ints, auction_count: int, bids: Floats, bidders: Ints, bidder_count: int
) -> tuple[Ints, Ints]:
    """Group the rows that have a positive bid by auction, keeping each bidder's highest bid.

    Args:
        auction_indices, bids, bidders: one entry per row. With `bidder_count` 0, `bidders` is ignored.

    Returns:
        `offsets` (auction_count + 1,) and `rows`; auction i has `rows[offsets[i]:offsets[i + 1]]`.
    """
    ends = np.zeros(auction_count + 1, np.int64)
    for row in range(len(bids)):
        ends[auction_indices[row] + 1] += bids[row] > 0
    for auction in range(auction_count):
        ends[auction + 1] += ends[auction]
    rows = np.empty(ends[-1], np.int32)
    for row in range(len(bids)):
        if bids[row] > 0:
            rows[ends[auction_indices[row]]] = row
            ends[auction_indices[row]] += 1
    offsets = np.zeros(auction_count + 1, np.int64)
    last_positions = np.full(bidder_count, -1, np.int64)
    start, count = 0, 0
    for auction in range(auction_count):
        for index in range(start, ends[auction]):
            row = rows[index]
            if bidder_count:
                position = last_positions[bidders[row]]
                if position >= offsets[auction]:
                    if bids[row] > bids[rows[position]]:
                        rows[position] = row
                    continue
                last_positions[bidders[row]] = count
            rows[count] = row
            count += 1
        start, offsets[auction + 1] = ends[auction], count
    return offsets, rows[:count]


@jit_kernel("the replay of auctions", allocates=True)
def rank_eligible_bids(offsets: Ints, bids: Floats, reserves: Floats) -> Floats:
    """Return (4, auctions): the three highest bids that meet their `reserves`, and the winner's reserve.

    `bids` and `reserves` have one entry per bid. A missing entry is 0.
    """
    result = np.empty((4, len(offsets) - 1))
    for auction in range(len(offsets) - 1):
        first, second, third, reserve = 0.0, 0.0, 0.0, 0.0
        for index in range(offsets[auction], offsets[auction + 1]):
            bid = bids[index] if bids[index] >= reserves[index] else 0.0
            if bid > first:
                reserve = reserves[index]
            first, second, third = max(first, bid), max(second, min(first, bid)), max(third, min(second, bid))
        result[0, auction], result[1, auction] = first, second
        result[2, auction], result[3, auction] = third, reserve
    return result
