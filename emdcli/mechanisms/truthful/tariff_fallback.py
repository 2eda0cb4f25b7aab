"""Item-wise and bundled Myerson as deployable rules, for when they earn more than the trained tariffs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from emdcli.mechanisms.truthful.deterministic import Outcomes
from emdcli.mechanisms.truthful.myerson import BinnedDistribution, MyersonAuction
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.errors import require_input


@dataclass(frozen=True, eq=False)
class MyersonRule:
    """Myerson's (1981) auction of each lot: an item or, if there is one lot, the bundle of all items.

    The rule is strategyproof and individually rational whatever the true distribution of values is.
    """

    thresholds: Floats
    """The ascending support points of every distinct distribution, concatenated."""
    probabilities: Floats
    """One per threshold."""
    spans: Ints
    """(bidders, lots, 2): the start and stop indices of each bidder's distribution for each lot."""

    ARRAY_NAMES: ClassVar = ("thresholds", "probabilities", "spans")

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, ArrayLike]) -> MyersonRule:
        thresholds, probabilities, spans = (np.array(arrays[name]) for name in cls.ARRAY_NAMES)
        return cls(thresholds.astype(np.float64), probabilities.astype(np.float64), spans.astype(np.int64))

    def to_arrays(self) -> dict[str, ArrayLike]:
        return dict(zip(self.ARRAY_NAMES, (self.thresholds, self.probabilities, self.spans), strict=True))

    @classmethod
    def from_distributions(cls, distributions: Sequence[BinnedDistribution], indices: Ints) -> MyersonRule:
        """`indices` (bidders, lots) selects from `distributions`."""
        ends = np.cumsum([0, *(len(distribution.floors) for distribution in distributions)])
        return cls(
            np.concatenate([distribution.floors for distribution in distributions]),
            np.concatenate([distribution.probabilities for distribution in distributions]),
            np.stack([ends[indices], ends[indices + 1]], axis=2),
        )

    def require_valid(self, bidder_count: int, item_count: int) -> None:
        """Raise `InputError` unless the arrays fit the setting and describe distributions."""
        require_input(
            self.spans.shape in {(bidder_count, count, 2) for count in (1, item_count)}
            and self.thresholds.shape == self.probabilities.shape == (self.thresholds.size,),
            f"a Myerson rule needs spans ({bidder_count}, {item_count} or 1, 2) and one probability per "
            f"threshold; got {self.spans.shape}, {self.probabilities.shape} and {self.thresholds.shape}",
        )
        require_input(
            np.isfinite([self.thresholds, self.probabilities]).all()
            and (self.probabilities > 0).all()
            and all(
                0 <= start < stop <= len(self.thresholds)
                and (np.diff(self.thresholds[start:stop]) >= 0).all()
                for start, stop in np.unique(self.spans.reshape(-1, 2), axis=0)
            ),
            "each span of a Myerson rule must select finite ascending thresholds with positive probabilities",
        )

    @cached_property
    def auctions(self) -> list[MyersonAuction]:
        """One per lot."""
        lots, indices = np.unique(self.spans.swapaxes(0, 1), axis=0, return_inverse=True)
        auctions = [MyersonAuction([self._get_distribution(slice(*span)) for span in lot]) for lot in lots]
        return [auctions[index] for index in indices]

    def _get_distribution(self, span: slice) -> BinnedDistribution:
        return BinnedDistribution(self.thresholds[span], self.thresholds[span], self.probabilities[span])

    def compute_outcomes(self, bids: Floats, lowest_bids: Floats) -> Outcomes:
        """The outcomes for `bids` (profiles, bidders, items). `lowest_bids` does not affect them."""
        lot_bids = bids if len(self.auctions) > 1 else bids.sum(2, keepdims=True)
        outcomes = Outcomes(np.empty(bids.shape[::2], np.int64), np.zeros(bids.shape[:2]))
        for lot, auction in enumerate(self.auctions):
            payments = auction.compute_payments(lot_bids[..., lot])
            # A winning threshold is at least its positive virtual value, so every winner pays.
            winners = np.where(payments.any(1), payments.argmax(1), -1)
            outcomes.winners[:, slice(lot, lot + 1) if len(self.auctions) > 1 else slice(None)] = winners[
                :, None
            ]
            outcomes.payments[:] += payments
        return outcomes
