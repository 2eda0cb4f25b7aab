"""A table of reserve rules, and the reserves that it gives the auctions of a log."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from emdcli.domains.bid_logs.log import Auctions, BidLog
from emdcli.domains.bid_logs.segments import Segment
from emdcli.runtime.arrays import Floats

SET, RAISE = "set", "raise_to"


@dataclass(frozen=True)
class ReservePolicy:
    """Reserves in the log's currency, or in multiples of `values.scale_column`.

    A bid's reserve is that of its bidder rule, else of the longest matching segment prefix, else `default`.
    """

    action: str
    """`SET` replaces today's reserve; `RAISE` keeps today's where it is higher."""
    default: float
    segment_rules: Mapping[Segment, float] = field(default_factory=dict)
    bidder_rules: Mapping[tuple[Segment, str], float] = field(default_factory=dict)
    """By leaf segment and bidder name."""

    @property
    def rule_count(self) -> int:
        """The number of rules, with the default."""
        return 1 + len(self.segment_rules) + len(self.bidder_rules)

    def scale_reserves(self, factor: float, keeps_logged: bool) -> ReservePolicy:
        """Multiply every reserve by `factor`; with `keeps_logged`, none goes below today's."""
        return ReservePolicy(
            RAISE if keeps_logged else self.action,
            factor * self.default,
            {key: factor * reserve for key, reserve in self.segment_rules.items()},
            {key: factor * reserve for key, reserve in self.bidder_rules.items()},
        )

    def get_segment_reserve(self, segment: Segment) -> float:
        for length in range(len(segment), 0, -1):
            if (reserve := self.segment_rules.get(segment[:length])) is not None:
                return reserve
        return self.default

    def get_leaf_reserves(self, log: BidLog) -> Floats:
        return np.array([self.get_segment_reserve(segment) for segment in log.segments.leaves])

    def compute_auction_reserves(self, log: BidLog, auctions: Auctions) -> Floats:
        """Return each auction's reserve in the log's currency, without the bidder rules."""
        reserves = self.get_leaf_reserves(log)[auctions.segments] * auctions.scales
        return np.maximum(reserves, auctions.reserves) if self.action == RAISE else reserves

    def compute_bid_reserves(self, log: BidLog, auctions: Auctions) -> Floats:
        """Return each bid's reserve in the log's currency."""
        reserves = auctions.repeat_per_bid(self.get_leaf_reserves(log)[auctions.segments] * auctions.scales)
        if self.bidder_rules and auctions.bidders is not None:
            names = list(dict.fromkeys(name for _, name in self.bidder_rules))
            column_by_name = {name: column for column, name in enumerate(names)}
            row_by_segment = {segment: row for row, segment in enumerate(log.segments.leaves)}
            table = np.full((len(row_by_segment), len(names) + 1), np.nan)
            for (segment, name), reserve in self.bidder_rules.items():
                table[row_by_segment[segment], column_by_name[name]] = reserve
            columns = np.array([column_by_name.get(name, -1) for name in log.bidder_names])
            overrides = table[auctions.repeat_per_bid(auctions.segments), columns[auctions.bidders]]
            overrides *= auctions.repeat_per_bid(auctions.scales)
            reserves = np.where(np.isnan(overrides), reserves, overrides)
        if self.action == RAISE:
            np.maximum(reserves, auctions.get_logged_bid_reserves(), out=reserves)
        return reserves


LOGGED_POLICY = ReservePolicy(RAISE, 0.0)
"""Keeps every auction's logged reserve."""
