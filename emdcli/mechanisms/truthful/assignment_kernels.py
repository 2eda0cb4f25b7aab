"""Maximum-score assignments of items to bidders with a capacity, by shortest augmenting paths.

This is the Hungarian method in the form of Jonker and Volgenant (1987). A bidder with capacity k is k
unit-demand rows. The state of a solution is each item's owner and dual price. Bidders can be added in any
order, so the n solutions that each omit one bidder share their work along a binary tree: O(n log n)
additions, where solving each separately takes n².
"""

import numpy as np

from emdcli.runtime.arrays import Bools, Floats, Ints
from emdcli.runtime.jit import jit_inline, jit_kernel


@jit_inline
def _add_row(
    scores: Floats,
    row: int,
    is_exact: bool,
    owners: Ints,
    prices: Floats,
    distances: Floats,
    predecessors: Ints,
    is_visited: Bools,
) -> bool:
    """Add one unit of demand for `row` of `scores`, and return whether the assignment changed."""
    item_count = len(owners)
    for item in range(item_count):
        distances[item], predecessors[item], is_visited[item] = prices[item] - scores[row, item], -1, False
    # A path ends at an unsold item or, with free disposal, at an item whose owner is left without it.
    path_length, last_item = np.inf if is_exact else 0.0, -1
    for _ in range(item_count):
        nearest, distance = -1, np.inf
        for item in range(item_count):
            if not is_visited[item] and distances[item] < distance:
                nearest, distance = item, distances[item]
        if nearest < 0 or distance > path_length:
            break
        owner = owners[nearest]
        if owner < 0:
            path_length, last_item = distance, nearest
            break
        is_visited[nearest] = True
        distance += scores[owner, nearest] - prices[nearest]
        if not is_exact and distance < path_length:
            path_length, last_item = distance, nearest
        for item in range(item_count):
            candidate = distance + prices[item] - scores[owner, item]
            if not is_visited[item] and candidate < distances[item]:
                distances[item], predecessors[item] = candidate, nearest
    for item in range(item_count):
        if is_visited[item]:
            prices[item] += path_length - distances[item]
    if last_item < 0:
        return False
    while predecessors[last_item] >= 0:
        owners[last_item] = owners[predecessors[last_item]]
        last_item = predecessors[last_item]
    owners[last_item] = row
    return True


@jit_kernel("the assignment solver", allocates=True)
def solve_assignments(scores: Floats, lowest_scores: Floats, capacity: int, is_exact: bool) -> Ints:
    """Return the winners (profiles, bidders + 1, items) of maximum total score; −1 marks an unsold item.

    Args:
        scores: (profiles, bidders, items). The last row of a profile's result is optimal for these.
        lowest_scores: (bidders, items). Row i is optimal when these replace bidder i's scores.
        capacity: the most items per bidder or, if `is_exact`, the exact number, which must be feasible.
    """
    profile_count, bidder_count, item_count = scores.shape
    depth = int(np.ceil(np.log2(bidder_count)))
    winners = np.empty((profile_count, bidder_count + 1, item_count), np.int64)
    owners, prices = np.full((depth + 2, item_count), -1), np.zeros((depth + 2, item_count))
    distances, predecessors = np.empty(item_count), np.empty(item_count, np.int64)
    is_visited = np.empty(item_count, np.bool_)
    # Rows from `bidder_count` onwards hold the lowest scores.
    rows = np.empty((2 * bidder_count, item_count))
    for profile in range(profile_count):
        for bidder in range(bidder_count):
            for item in range(item_count):
                rows[bidder, item] = scores[profile, bidder, item]
                rows[bidder_count + bidder, item] = lowest_scores[bidder, item]
        for result in range(bidder_count + 1):
            # Level l holds all bidders outside the subtree at depth l that contains `result`.
            for level in range(1, depth + 2):
                if level > depth:
                    start = bidder_count + result if result < bidder_count else bidder_count - 1
                    stop = start + 1
                else:
                    size = 1 << (depth - level)
                    if result == bidder_count or result % size:
                        continue
                    start = result ^ size
                    stop = min(start + size, bidder_count)
                level_owners, level_prices = owners[level], prices[level]
                for item in range(item_count):
                    level_owners[item], level_prices[item] = owners[level - 1, item], prices[level - 1, item]
                for row in range(start, stop):
                    for _ in range(capacity):
                        if not _add_row(
                            rows,
                            row,
                            is_exact,
                            level_owners,
                            level_prices,
                            distances,
                            predecessors,
                            is_visited,
                        ):
                            break
            for item in range(item_count):
                owner = owners[depth + 1, item]
                winners[profile, result, item] = owner - bidder_count if owner >= bidder_count else owner
    return winners


@jit_kernel("the assignment solver", allocates=True)
def compute_payments(
    bids: Floats, lowest_bids: Floats, reserves: Floats, weights: Floats, winners: Ints
) -> Floats:
    """Return the weighted VCG payments (profiles, bidders), for the `winners` of `solve_assignments`."""
    profile_count, bidder_count, item_count = bids.shape
    payments = np.zeros((profile_count, bidder_count))
    for profile in range(profile_count):
        for bidder in range(bidder_count):
            # The bidder's own bids cancel, so they are left out: a huge bid adds no rounding error.
            externality, value = 0.0, 0.0
            for item in range(item_count):
                winner, replacement = winners[profile, bidder_count, item], winners[profile, bidder, item]
                if winner == bidder:
                    value += bids[profile, bidder, item]
                    externality += weights[bidder] * reserves[bidder, item]
                elif winner == replacement:
                    continue
                elif winner >= 0:
                    externality -= weights[winner] * (bids[profile, winner, item] - reserves[winner, item])
                if replacement >= 0:
                    bid = (
                        lowest_bids[bidder, item]
                        if replacement == bidder
                        else bids[profile, replacement, item]
                    )
                    externality += weights[replacement] * (bid - reserves[replacement, item])
            payments[profile, bidder] = min(max(externality / weights[bidder], 0.0), value)
    return payments
