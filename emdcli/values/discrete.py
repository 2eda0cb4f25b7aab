"""Independent values from one finite list."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from emdcli.runtime.arrays import Floats
from emdcli.runtime.errors import require_input
from emdcli.values.base import Tail, ValueDistribution, ValueDistributionConfig, apply_cap


@dataclass(kw_only=True)
class DiscreteValues(ValueDistributionConfig):
    support: list[float] = field(default_factory=lambda: [1.0, 2.0])
    probabilities: list[float] | None = None

    def build_distribution(self, bidder_count: int, item_count: int) -> ValueDistribution:
        support = np.array(self.support, dtype=np.float64)
        require_input(
            np.all((support >= 0) & np.isfinite(support)) and len(np.unique(support)) > 1,
            f"values.support must hold two or more different numbers, none negative; got {self.support}",
        )
        weights = np.full(len(support), 1 / len(support))
        if self.probabilities is not None:
            weights = np.array(self.probabilities, dtype=np.float64)
        require_input(
            weights.shape == support.shape and np.all(weights > 0) and abs(weights.sum() - 1) < 1e-6,
            f"values.probabilities must be {len(support)} numbers above 0 that sum to 1; "
            f"got {self.probabilities}",
        )
        return DiscreteDistribution(support, weights / weights.sum(), (bidder_count, item_count), self.cap)


class DiscreteDistribution(ValueDistribution):
    symmetric_bidders = symmetric_items = True

    def __init__(self, support: Floats, weights: Floats, shape: tuple[int, int], cap: float | None) -> None:
        self._uncapped_atoms = support, weights
        self.support, merged = np.unique(apply_cap(support, support.min(), cap), return_inverse=True)
        self.probabilities = np.bincount(merged, weights).astype(np.float64)
        self.low, self.high = np.full(shape, self.support[0]), np.full(shape, self.support[-1])
        self.share_above_cap = float(weights[support > self.support[-1]].sum())
        self._excess = float(weights @ np.maximum(support - self.support[-1], 0.0))

    def compute_quantiles(self, levels: Floats) -> Floats:
        return self.support[np.searchsorted(self.probabilities.cumsum()[:-1], levels)]

    def remove_cap(self) -> Self:
        return type(self)(*self._uncapped_atoms, (len(self.low), self.low.shape[1]), None)

    def bound_tail(self) -> Tail:
        return Tail(np.full(self.high.shape, self.share_above_cap), np.full(self.high.shape, self._excess))

    def get_atoms(self, bidder: int, item: int) -> tuple[Floats, Floats]:
        return self.support, self.probabilities
