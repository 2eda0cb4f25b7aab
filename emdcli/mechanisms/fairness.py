"""Total variation fairness (Chawla and Jagadeesan 2020), as ProportionNet (Kuo et al. 2020) measures it.

Items are users and bidders are advertisers in categories. An allocation is fair if, for every category C and
every two items, Σ_{i∈C} |zᵢⱼ − zᵢⱼ′| ≤ D_C(j, j′).
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from emdcli.mechanisms.base import Mechanism
from emdcli.runtime.arrays import Floats, Ints


@dataclass(frozen=True)
class Fairness:
    """A fairness constraint: categories of bidders, and a distance between items for each category."""

    categories: list[list[int]]
    """The bidders in each category."""
    distances: list[list[list[float]]]
    """(categories, items, items)"""
    _tensor_cache: dict[object, tuple[Tensor, Tensor]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @classmethod
    def from_mechanism(cls, mechanism: Mechanism) -> Fairness | None:
        """Return the constraint that `mechanism` was trained for, or None."""
        options = mechanism.options.get("fairness")
        return cls(options["categories"], options["distances"]) if options else None

    def to_record(self) -> dict[str, Any]:
        """Return the `fairness` option of a mechanism file."""
        return {"categories": self.categories, "distances": self.distances}

    def compute_unfairness(self, allocation: Tensor) -> Tensor:
        """Return (batch,): the total violation of `allocation` (batch, bidders, items)."""
        item_count = allocation.shape[2]
        first, second = torch.triu_indices(item_count, item_count, 1, device=allocation.device)
        differences = (allocation[:, :, first] - allocation[:, :, second]).abs()
        membership, distances = self._get_tensors(allocation)
        return ((membership @ differences) - distances).relu().sum((1, 2))

    def _get_tensors(self, allocation: Tensor) -> tuple[Tensor, Tensor]:
        """Return the indicator (categories, bidders) and the pair distances, copied once to each device."""
        key = (allocation.device, allocation.dtype)
        if key not in self._tensor_cache:
            bidders = range(allocation.shape[1])
            membership = [[bidder in members for bidder in bidders] for members in self.categories]
            self._tensor_cache[key] = (
                allocation.new_tensor(membership),
                allocation.new_tensor(self._pair_distances),
            )
        return self._tensor_cache[key]

    @property
    def min_distance(self) -> float:
        """The smallest distance between two items, or 1 if none is smaller."""
        return float(self._pair_distances.min(initial=1))

    @property
    def max_unfairness(self) -> float:
        """An upper bound on the unfairness of any feasible allocation."""
        max_differences = np.array([min(len(members), 2) for members in self.categories])
        return float(np.maximum(max_differences[:, None] - self._pair_distances, 0).sum())

    @property
    def has_symmetric_bidders(self) -> bool:
        has_singleton_categories = all(len(members) == 1 for members in self.categories)
        return len(self.categories) == 1 or (
            has_singleton_categories and all(d == self.distances[0] for d in self.distances)
        )

    @property
    def has_symmetric_items(self) -> bool:
        return bool(np.all(self._pair_distances == self._pair_distances[:, :1]))

    @cached_property
    def _pair_distances(self) -> Floats:
        """(categories, pairs)"""
        first, second = np.triu_indices(len(self.distances[0]), 1)
        return np.array(self.distances)[:, first, second]


def compute_feature_distances(features: Ints, floor: float) -> Floats:
    """Return (items, items): d + (1 − d) · the normalized Hamming distance, where d is `floor`.

    `features` is (items, features), with categorical codes.
    """
    return floor + (1 - floor) * (features[:, None] != features[None]).mean(2)
