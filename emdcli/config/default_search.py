"""`search=truthful`, which stands for the exactly truthful search that fits the domain."""

import math
from collections.abc import Mapping
from typing import Any

lazy from emdcli.mechanisms.demand import validate_demand

MAX_MENU_ASSIGNMENTS = 64
"""At 73 assignments (3x4, unit demand), `ama` earns the same as `assignment` in ten times the CPU time."""


def choose_truthful_search(domain: Mapping[str, Any]) -> str:
    """Return the `search` choice for the config of a `multi_item` domain.

    Raises:
        InputError: the demand type is unknown, or the setting is infeasible or too large.
    """
    demand_id = domain.get("demand", "additive")
    if demand_id == "additive":
        return "tariff"
    try:
        bidder_count, item_count, k = map(int, [domain["bidders"], domain["items"], domain.get("k") or 1])
    except KeyError, TypeError, ValueError, OverflowError:
        return "ama"  # Building the domain names the invalid key.
    capacity, good_count = validate_demand(bidder_count, item_count, str(demand_id), k)
    if good_count > item_count:
        return "ama"
    if item_count == 1:
        return "assignment"
    # By the number of items left, the ways to give the bidders so far at most `capacity` items each.
    ways = {item_count: 1}
    for _ in range(bidder_count):
        previous, ways = ways, {}
        for left, count in previous.items():
            for size in range(min(capacity, left) + 1):
                ways[left - size] = ways.get(left - size, 0) + count * math.comb(left, size)
    return "ama" if sum(ways.values()) <= MAX_MENU_ASSIGNMENTS else "assignment"
