"""The domain of an auction search: bidders, items, a demand type and a value distribution."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from emdcli.mechanisms.demand import DemandType, get_demand_type
from emdcli.mechanisms.objective import Objective
from emdcli.runtime.arrays import Floats
from emdcli.runtime.random_streams import StreamSlice
from emdcli.values.base import ValueDistribution


@dataclass(frozen=True, eq=False)
class AuctionShape:
    """The dimensions, demand type and bid range of a setting. `mechanisms.demand` defines goods."""

    bidder_count: int
    item_count: int
    demand: str
    """The id of `demand_type`."""
    k: int
    """Maximum number of items per bidder: 1 for `unit`, `item_count` for `additive` and `combinatorial`."""
    low: Floats
    high: Floats
    """Lower and upper bounds of the bids, (bidders, goods)."""

    @property
    def demand_type(self) -> DemandType:
        return get_demand_type(self.demand)

    @property
    def good_count(self) -> int:
        return int(self.low.shape[1])

    @property
    def width(self) -> float:
        """The largest `high - low`, which is the unit of regret."""
        return float((self.high - self.low).max())

    @property
    def max_value(self) -> float:
        """The maximum value of one bidder's allocation."""
        return float(self.demand_type.compute_max_values(self.high, self.k).max())

    @property
    def max_welfare(self) -> float:
        """An upper bound on the total value of an allocation."""
        max_values = self.demand_type.compute_max_values(self.high, self.k)
        return float(min(max_values.sum(), self.high.max(0).sum()))


@runtime_checkable
class AuctionSetting(Protocol):
    """A domain in which auctions are learned and certified."""

    @property
    def shape(self) -> AuctionShape: ...

    @property
    def item_values(self) -> ValueDistribution:
        """The distribution of values for single items, with its symmetries."""

    @property
    def objective_weights(self) -> Objective: ...

    def sample_training_profiles(self, rng: np.random.Generator, count: int) -> Floats:
        """Return (count, bidders, goods) for a search. Rows of a file may repeat; none is held out."""

    def draw_profiles(self, draws: StreamSlice) -> Floats:
        """Return (draws, bidders, goods): independent profiles, up to the available sample count."""
