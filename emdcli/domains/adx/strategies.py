"""The strategies' names, and the form in which compiled code reads them."""

from typing import NamedTuple

import numpy as np

from emdcli.runtime.arrays import Floats, Ints

WALRASIAN, WATERFALL, BY_VALUE = range(3)
KINDS = {"we": WALRASIAN, "wf": WATERFALL, "we_supply": WALRASIAN, "truthful": BY_VALUE, "shade": BY_VALUE}


class Strategies(NamedTuple):
    kinds: Ints
    ranks: Floats
    """(strategies, segments): a Walrasian planner fills the lowest first."""
    value_weights: Floats
    """The share of its campaign's value that an agent bids; 0 for those that bid a planned price."""


def encode_strategies(reserves: Floats, names: list[str], supply: Ints, shade: float) -> Strategies:
    orders = [np.lexsort((-supply, -reserves) if name == "we" else (-supply,)) for name in names]
    return Strategies(
        kinds=np.array([KINDS[name] for name in names]),
        ranks=np.argsort(orders).astype(np.float64),
        value_weights=np.array([{"truthful": 1.0, "shade": shade}.get(name, 0.0) for name in names]),
    )
