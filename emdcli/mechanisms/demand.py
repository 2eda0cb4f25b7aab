"""Demand types: which sets of items a bidder may receive, and what its bid refers to.

A bid has one number per *good*. The goods are the items or, for combinatorial demand, the non-empty bundles:
good g contains item j if bit j of g + 1 is set.
"""

import math
from typing import ClassVar

import numpy as np

from emdcli.runtime.arrays import Bools, Floats
from emdcli.runtime.errors import require_at_least, require_choice, require_input

MAX_BIDS = 1024
"""Maximum of bidders × goods."""
MAX_ASSIGNMENTS = 4096
"""Maximum number of deterministic assignments, wherever they are enumerated."""


class DemandType:
    """Stateless rules of one demand type. By default goods are items, and a bidder may receive all."""

    id: ClassVar[str]
    """The value of `domain.demand`, and of `demand` in a mechanism file."""
    is_additive: ClassVar[bool] = False
    """Whether items are independent: no constraint or value links two of them."""
    is_exact: ClassVar[bool] = False
    """Whether each bidder must receive exactly k items."""
    has_bundles: ClassVar[bool] = False
    """Whether the goods are bundles."""
    has_k_option: ClassVar[bool] = False
    """Whether `domain.k` sets the capacity."""

    def validate_size(self, bidder_count: int, item_count: int, k: int) -> None:
        """Raise InputError if the setting is infeasible, or too large, for this demand type."""

    def get_capacity(self, item_count: int, k: int) -> int:
        """Return the maximum number of items per bidder, given `domain.k`."""
        return item_count

    def count_goods(self, item_count: int) -> int:
        """Return the length of one bidder's bid."""
        return item_count

    def build_good_matrix(self, item_count: int) -> Floats:
        """Return (goods, items): 1 where the good contains the item."""
        return np.eye(item_count)

    def compute_max_values(self, high: Floats, k: int) -> Floats:
        """Return (bidders,): the maximum value of an allocation, for values up to `high` (bidders, goods)."""
        return np.sort(high, axis=1)[:, -k:].sum(1)

    def convert_assignments(self, assignments: Bools, k: int) -> Floats:
        """Return the feasible `assignments` (count, bidders, items) as allocations over goods.

        No bidder may have more than `k` items in `assignments`.
        """
        return assignments.astype(np.float64)

    def format_name(self, k: int) -> str:
        """Return the name for messages, such as `at_most 2`."""
        return f"{self.id} {k}" if self.has_k_option else self.id


class AdditiveDemand(DemandType):
    """Any set of items, valued at the sum of the items' values."""

    id = "additive"
    is_additive = True


class UnitDemand(DemandType):
    """At most one item."""

    id = "unit"

    def get_capacity(self, item_count: int, k: int) -> int:
        return 1


class AtMostDemand(DemandType):
    """At most k items."""

    id = "at_most"
    has_k_option = True

    def get_capacity(self, item_count: int, k: int) -> int:
        return min(k, item_count)


class ExactDemand(DemandType):
    """Exactly k items, without free disposal."""

    id = "exactly"
    is_exact = True
    has_k_option = True

    def validate_size(self, bidder_count: int, item_count: int, k: int) -> None:
        require_input(
            bidder_count * k <= item_count,
            f"domain.demand=exactly is impossible: {bidder_count} bidders cannot each get {k} of "
            f"{item_count} items",
        )

    def get_capacity(self, item_count: int, k: int) -> int:
        return k

    def convert_assignments(self, assignments: Bools, k: int) -> Floats:
        return assignments[(assignments.sum(2) == k).all(1)].astype(np.float64)


class CombinatorialDemand(DemandType):
    """At most one bundle, with a separate value for each bundle."""

    id = "combinatorial"
    has_bundles = True

    def validate_size(self, bidder_count: int, item_count: int, k: int) -> None:
        require_input(
            item_count <= math.log(MAX_ASSIGNMENTS + 0.5, bidder_count + 1),
            f"the bundle space is too large: {bidder_count} bidders and {item_count} items have "
            f"{bidder_count + 1}^{item_count} assignments, and the limit is {MAX_ASSIGNMENTS:,}: "
            "lower domain.items or domain.bidders",
        )

    def count_goods(self, item_count: int) -> int:
        return (1 << item_count) - 1

    def build_good_matrix(self, item_count: int) -> Floats:
        return ((np.arange(1, 2**item_count)[:, None] >> np.arange(item_count)) & 1).astype(np.float64)

    def compute_max_values(self, high: Floats, k: int) -> Floats:
        return super().compute_max_values(high, 1)

    def convert_assignments(self, assignments: Bools, k: int) -> Floats:
        item_count = assignments.shape[2]
        bundles = assignments @ 2 ** np.arange(item_count)
        return (bundles[..., None] == np.arange(1, 2**item_count)).astype(np.float64)


DEMAND_TYPES = {
    demand.id: demand
    for demand in (AdditiveDemand(), UnitDemand(), AtMostDemand(), ExactDemand(), CombinatorialDemand())
}


def get_demand_type(demand_id: str) -> DemandType:
    """Return the demand type named `demand_id`, or raise InputError if there is none."""
    require_choice("domain.demand", demand_id, tuple(DEMAND_TYPES))
    return DEMAND_TYPES[demand_id]


def validate_demand(bidder_count: int, item_count: int, demand_id: str, k: int) -> tuple[int, int]:
    """Return the maximum number of items per bidder, and the number of goods.

    Raises:
        InputError: a count is below 1, `demand_id` is unknown, or the setting is infeasible or too large.
    """
    for key, count in (("bidders", bidder_count), ("items", item_count), ("k", k)):
        require_at_least(f"domain.{key}", count, 1)
    demand = get_demand_type(demand_id)
    demand.validate_size(bidder_count, item_count, k)
    good_count = demand.count_goods(item_count)
    require_input(
        bidder_count * good_count <= MAX_BIDS,
        f"{bidder_count} {demand_id} bidders for {item_count} items make more than {MAX_BIDS:,} bids a "
        "profile, which is the limit: lower domain.items or domain.bidders",
    )
    return demand.get_capacity(item_count, k), good_count
