"""Second-price auctions of one segment's users.

Spending limits are per segment, so segments are independent. Bidders leave in order of falling bid, and
between two departures the price is constant, so users are sold in runs.
"""

from typing import Any, NamedTuple

import numpy as np

from emdcli.domains.adx.bits import Words, draw_head_count, draw_uniform
from emdcli.domains.adx.population import TOLERANCE
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.jit import jit_inline


class OrderBook(NamedTuple):
    """The bids for one segment, highest first."""

    agent_indices: Ints
    bids: Floats
    quotas: Floats
    capacity: Ints
    """The number of users that each tied bidder can still pay for."""
    tie_rng_state: Words

    @classmethod
    def create_empty(cls, agent_count: int) -> OrderBook:
        agent_indices, capacity = np.zeros((2, agent_count), np.int64)
        return cls(
            agent_indices, np.zeros(agent_count), np.zeros(agent_count), capacity, np.zeros(1, np.uint64)
        )


@jit_inline
def place_bid(book: OrderBook, bid_count: int, agent: int, bid: float, quota: float) -> None:
    """Insert a bid into the sorted `bid_count` entries of `book`."""
    index = bid_count
    while index > 0 and book.bids[index - 1] < bid - TOLERANCE:
        _copy_entry(book, index - 1, index)
        index -= 1
    book.agent_indices[index], book.bids[index], book.quotas[index] = agent, bid, quota


@jit_inline
def _copy_entry(book: OrderBook, source: int, index: int) -> None:
    book.agent_indices[index], book.bids[index] = book.agent_indices[source], book.bids[source]
    book.quotas[index], book.capacity[index] = book.quotas[source], book.capacity[source]


@jit_inline
def sell_segment(
    book: OrderBook, bid_count: int, user_count: int, reserve: float, won: Ints, spent: Floats
) -> None:
    """Sell `user_count` users, and write each bidder's user count to `won` and its payment to `spent`."""
    for index in range(bid_count):
        won[book.agent_indices[index]], spent[book.agent_indices[index]] = 0, 0.0
    start: Any = np.int64(0)  # A literal 0 would make Numba compile `_sell_to_tied` twice.
    while start < bid_count and user_count > 0:
        bid, end = book.bids[start], start + 1
        while end < bid_count and book.bids[end] >= bid - TOLERANCE:
            end += 1
        if end > start + 1:
            user_count = _sell_to_tied(book, start, end, user_count, won, spent)
        agent = book.agent_indices[start]
        price = book.bids[end] if end < bid_count else reserve
        bought = _count_affordable_users((book.quotas[start] - won[agent]) * bid, bid, price, user_count)
        won[agent] += bought
        spent[agent] += bought * price
        user_count -= bought
        start = end


@jit_inline
def _count_affordable_users(budget: float, bid: float, price: float, user_count: int) -> int:
    """Count the users won at `price` before `budget` falls below `bid`, at most `user_count`."""
    return int(min(float(user_count), (budget - bid + TOLERANCE) / price + 1))


@jit_inline
def _sell_to_tied(book: OrderBook, start: int, end: int, user_count: int, won: Ints, spent: Floats) -> int:
    """Sell at the tied bid until one bidder is left, at `start`, or no user. Return the users left."""
    bid = book.bids[start]
    for index in range(start, end):
        book.capacity[index] = _count_affordable_users(book.quotas[index] * bid, bid, bid, user_count)
    while end > start + 2 and user_count > 0:
        index = start + int(draw_uniform(book.tie_rng_state) * (end - start))
        agent = book.agent_indices[index]
        won[agent] += 1
        spent[agent] += bid
        user_count -= 1
        book.capacity[index] -= 1
        if book.capacity[index] == 0:
            end -= 1
            _copy_entry(book, end, index)
    return _sell_to_pair(book, start, user_count, won, spent)


@jit_inline
def _sell_to_pair(book: OrderBook, start: int, user_count: int, won: Ints, spent: Floats) -> int:
    """Break two-way ties in batches, each small enough that neither bidder can exhaust its capacity."""
    capacity, other_capacity = book.capacity[start], book.capacity[start + 1]
    while capacity > 0 and other_capacity > 0 and user_count > 0:
        tosses = min(min(capacity, other_capacity), min(user_count, 64))
        heads = draw_head_count(book.tie_rng_state, tosses)
        capacity, other_capacity, user_count = (
            capacity - heads,
            other_capacity - (tosses - heads),
            user_count - tosses,
        )
    for index, remaining_count in ((start, capacity), (start + 1, other_capacity)):
        won[book.agent_indices[index]] += book.capacity[index] - remaining_count
        spent[book.agent_indices[index]] += (book.capacity[index] - remaining_count) * book.bids[start]
    _copy_entry(book, start + (capacity == 0), start)
    return user_count
