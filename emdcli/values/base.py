"""The interface of value distributions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from emdcli.runtime.arrays import Floats
from emdcli.runtime.errors import InputError, require_input
from emdcli.runtime.random_streams import StreamSlice
from emdcli.statistics.formatting import (
    format_percentage,
)

MAX_CAP = 1e100
"""Squares of sums of larger values overflow."""


class Tail(NamedTuple):
    """Upper bounds on the part of each uncapped value v above `high`, (bidders, items)."""

    probability: Floats
    """P(v > high)"""
    excess: Floats
    """E[max(v − high, 0)]; infinite if there is no bound."""


class ValueDistribution(ABC):
    """Values for a given number of bidders and items, already capped at `high`."""

    low: Floats
    high: Floats
    """(bidders, items)"""
    independent: bool = True
    """Whether all bidders' values for all items are independent."""
    continuous: bool = False
    """Whether `quantile` is the true distribution, with no ties or gaps between `low` and `high`."""
    has_fast_quantile: bool = True
    """False if `quantile` runs a root finder for each level."""
    symmetric_bidders: bool
    symmetric_items: bool
    share_above_cap: float = 0.0
    lowest_reserve: float = 0.0
    """Values below this were never seen, so nothing may be claimed for a lower reserve."""
    caveats: tuple[str, ...] = ()

    @abstractmethod
    def compute_quantiles(self, levels: Floats) -> Floats:
        """Return the marginal quantiles at `levels` (..., bidders, items); for a file, of training rows."""

    def sample_training_values(self, rng: np.random.Generator, count: int) -> Floats:
        """Return (count, bidders, items) for a search. A file's rows may repeat; none is held out."""
        return self.compute_quantiles(rng.random((count, *self.low.shape)))

    def draw_values(self, draws: StreamSlice) -> Floats:
        """(draws, bidders, items), independent of each other.

        A replayed bid log has two columns whatever the bidder count: the highest bid and the price.
        """
        return self.sample_training_values(draws.create_rng(), draws.count)

    def remove_cap(self) -> Self | None:
        """Return a copy whose `draw_values` gives the same draws uncapped, or None if they are unknown."""
        return None

    def count_available_samples(self, held_out: bool) -> int | None:
        """Return the number of independent profiles, or None if it is unlimited."""
        return None

    def bound_tail(self) -> Tail:
        """Bound what the cap removes from each value. A sample says nothing of its population's tail."""
        return Tail(np.ones(self.high.shape), np.full(self.high.shape, np.inf))

    def bound_capped_welfare(self) -> float:
        """Bound the expected amount that the cap removes from the sum of the items' highest values."""
        return float(self.bound_tail().excess.sum())

    def bound_capped_revenue(self) -> float:
        """Bound the expected amount that the cap removes from the sum of the items' second-highest values."""
        if len(self.high) == 1:
            return 0.0
        probability, excess = self.bound_tail()
        # For t above the cap, P(second highest > t) ≤ Σᵢ P(vᵢ > t) / 2, and with independent values
        # also ≤ Σᵢⱼ P(vᵢ > t) P(vⱼ > cap) / 2.
        factor = np.minimum(probability.sum(0), 1.0) if self.independent else 1.0
        return float(np.sum(factor * excess.sum(0)) / 2)

    def describe_cap(self) -> tuple[str, ...]:
        """The caveat of a search over reserves, if any value is above the cap."""
        if self.share_above_cap == 0:
            return ()
        cap = f"the cap of {self.high.max():g}" if np.ptp(self.high) == 0 else "the cap"
        return (
            f"{format_percentage(self.share_above_cap)} of values are above {cap}, which limits the "
            "search. Estimates count them as the cap; the intervals hold for the uncapped values.",
        )

    def is_within_cap(self, reserves: ArrayLike) -> bool:
        """Whether capping leaves unchanged which values meet `reserves` (..., items)."""
        highest = np.reshape(reserves, (-1, self.high.shape[1])).max(0)
        return bool(
            np.all(highest <= self.high) or np.all((highest <= self.high) | (self.bound_tail().excess == 0))
        )

    def get_atoms(self, bidder: int, item: int) -> tuple[Floats, Floats] | None:
        """The possible values and their probabilities, if there are finitely many."""
        return None


@dataclass(kw_only=True)
class ValueDistributionConfig(ABC):
    """A choice of the `values` group."""

    cap: float | None = None
    bundle: float = 0.0
    """A combinatorial bidder values a bundle of several items at their sum plus U[-bundle, bundle]."""

    @abstractmethod
    def build_distribution(self, bidder_count: int, item_count: int) -> ValueDistribution: ...

    def raise_cap(self, distribution: ValueDistribution, reserves: ArrayLike) -> Self:
        """Return these values with a cap of at least each of `reserves` and the cap of `distribution`."""
        cap = float(max(np.max(np.asarray(reserves)), distribution.high.max()))
        require_input(
            cap <= MAX_CAP, f"with capped values a reserve must be at most {MAX_CAP:g}; got {cap:g}"
        )
        return replace(self, cap=cap)


def broadcast_parameter(key: str, value: Any, bidder_count: int, item_count: int) -> Floats:
    """Return (bidders, items) from a scalar, a list by item, or a list by bidder of such lists."""
    try:
        return np.broadcast_to(np.asarray(value, dtype=np.float64), (bidder_count, item_count)).copy()
    except TypeError, ValueError:
        raise InputError(
            f"values.{key} must be a number, a list of {item_count} numbers or {bidder_count} such lists; "
            f"got {value}"
        ) from None


def detect_symmetries(*parameters: Floats) -> tuple[bool, bool]:
    """Whether `parameters`, each (bidders, items), are the same for all bidders, and for all items."""
    stack = np.stack(parameters)
    return bool(np.all(stack == stack[:, :1])), bool(np.all(stack == stack[:, :, :1]))


def apply_cap(support_high: Floats, low: Floats | np.float64, cap: float | None) -> Floats:
    """Return the minimum of `support_high` and `cap`. Raises InputError unless `cap` is above `low`."""
    if cap is None:
        return support_high
    require_input(
        low.max() < cap < np.inf, f"values.cap must be above the lowest value, {low.max():g}; got {cap}"
    )
    return np.minimum(support_high, cap)
