"""A validated bid log, split into training and held-out auctions."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from emdcli.domains.bid_logs.segments import SegmentTree
from emdcli.runtime.arrays import Bools, Floats, Ints
lazy from emdcli.domains.bid_logs.kernels.bids import rank_eligible_bids

SECOND_PRICE, ASCENDING, FIRST_PRICE = "second_price_bids", "ascending_bids", "first_price_bids"
FORMAT_NAMES = {SECOND_PRICE: "second-price", ASCENDING: "ascending", FIRST_PRICE: "first-price"}


class RankedBids(NamedTuple):
    """Per auction, among the bids that meet their reserve; 0 where there is no such bid."""

    first: Floats
    second: Floats
    third: Floats
    winner_reserves: Floats

    @property
    def second_prices(self) -> Floats:
        return np.maximum(self.second, self.winner_reserves)


@dataclass(frozen=True, eq=False)
class Auctions:
    """Auctions and their bids, in the log's currency. Auction i has the bids `offsets[i]:offsets[i + 1]`."""

    offsets: Ints
    bids: Floats
    bidders: Ints | None
    reserves: Floats
    """Per auction, the logged reserve; the highest one where they differ by bidder."""
    scales: Floats
    """Per auction, the unit of a policy's reserves; 1 without `values.scale_column`."""
    segments: Ints
    """Per auction, its leaf in the `SegmentTree`."""
    bid_reserves: Floats | None = None
    """Per bid, the logged reserve, if it differs within an auction."""

    def __len__(self) -> int:
        return len(self.reserves)

    def repeat_per_bid[Array: (Floats, Ints)](self, values: Array) -> Array:
        """Convert one entry per auction to one per bid."""
        return np.repeat(values, np.diff(self.offsets))

    def get_logged_bid_reserves(self) -> Floats:
        return self.repeat_per_bid(self.reserves) if self.bid_reserves is None else self.bid_reserves

    def rank_bids(self, bid_reserves: Floats) -> RankedBids:
        """Rank each auction's bids after removing those below their entry of `bid_reserves`."""
        return RankedBids(*rank_eligible_bids(self.offsets, self.bids, bid_reserves))

    @cached_property
    def logged(self) -> RankedBids:
        """The ranking under the logged reserves."""
        return self.rank_bids(self.get_logged_bid_reserves())

    def slice_auctions(self, start: int, stop: int) -> Auctions:
        """Return the auctions `start:stop`, as views."""
        return self._select_auctions(slice(start, stop), slice(self.offsets[start], self.offsets[stop]))

    def sample_auctions(self, max_count: int) -> Auctions:
        """Return at most `max_count` evenly spaced auctions."""
        is_selected = np.arange(len(self)) % -(-len(self) // max_count) == 0
        return self._select_auctions(is_selected, np.repeat(is_selected, np.diff(self.offsets)))

    def _select_auctions(self, auction_index: slice | Bools, bid_index: slice | Bools) -> Auctions:
        return Auctions(
            np.append(0, np.cumsum(np.diff(self.offsets)[auction_index])),
            self.bids[bid_index],
            None if self.bidders is None else self.bidders[bid_index],
            self.reserves[auction_index],
            self.scales[auction_index],
            self.segments[auction_index],
            None if self.bid_reserves is None else self.bid_reserves[bid_index],
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class BidLog:
    kind: str
    training: Auctions
    held_out: Auctions
    segments: SegmentTree
    bidder_names: list[str]
    """By the codes in `Auctions.bidders`."""
    includes_rejected_bids: bool
    assumes_independence: bool
    reserve_source: str | None
    """The logged reserves' origin in words; None if they are unknown and the lowest bid stands in."""
    scale_column: str | None
    time_column: str | None
    currency: str | None

    def get_logged_prices(self, auctions: Auctions) -> Floats:
        """Return what each of `auctions` earned; 0 if it did not sell."""
        return auctions.logged.second_prices if self.kind == SECOND_PRICE else auctions.logged.first

    def list_warnings(self) -> list[str]:
        """Return the assumptions about the logged reserves that can change today's revenue."""
        single_bid_share = np.mean((self.training.logged.first > 0) & (self.training.logged.second == 0))
        if self.reserve_source is not None or single_bid_share < 0.01:
            return []
        return [
            "The log has no reserve column, so its lowest bid is taken for the reserve. "
            f"{single_bid_share:.0%} of the auctions have one bid, whose outcome depends on it; set "
            "values.reserve to a number or a column."
        ]
