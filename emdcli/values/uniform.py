"""Independent uniform values."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from emdcli.runtime.arrays import Floats
from emdcli.runtime.errors import require_input
from emdcli.values.base import (
    Tail,
    ValueDistribution,
    ValueDistributionConfig,
    apply_cap,
    broadcast_parameter,
    detect_symmetries,
)


@dataclass(kw_only=True)
class UniformValues(ValueDistributionConfig):
    """`low` and `high` are each a number, a list by item, or a list by bidder of lists by item."""

    low: Any = 0.0
    high: Any = 1.0

    def build_distribution(self, bidder_count: int, item_count: int) -> ValueDistribution:
        low, high = (
            broadcast_parameter(key, getattr(self, key), bidder_count, item_count) for key in ("low", "high")
        )
        require_input(
            np.all((low >= 0) & (low < high) & np.isfinite(high)),
            f"uniform values need 0 ≤ values.low < values.high; got {self.low} and {self.high}",
        )
        return UniformDistribution(low, high, self.cap)


class UniformDistribution(ValueDistribution):
    continuous = True

    def __init__(self, low: Floats, top: Floats, cap: float | None) -> None:
        self.low, self.top = low, top
        self.high = apply_cap(top, low, cap)
        self.share_above_cap = float(np.mean((top - self.high) / (top - low)))
        self.symmetric_bidders, self.symmetric_items = detect_symmetries(low, top)

    def compute_quantiles(self, levels: Floats) -> Floats:
        return np.minimum(self.low + levels * (self.top - self.low), self.high)

    def remove_cap(self) -> Self:
        uncapped = copy.copy(self)
        uncapped.high = self.top
        return uncapped

    def bound_tail(self) -> Tail:
        probability = (self.top - self.high) / (self.top - self.low)
        return Tail(probability, probability * (self.top - self.high) / 2)
