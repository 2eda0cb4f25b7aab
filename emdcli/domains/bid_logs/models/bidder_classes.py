"""Which first-price bidders differ, and whether they know their rivals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emdcli.domains.bid_logs.models.cells import Cell, compute_centered_ranks
from emdcli.domains.bid_logs.models.independence import CRITICAL_Z
from emdcli.runtime.arrays import Ints

MAX_CLASS_COUNT = 6
MIN_BID_COUNT = 50
MIN_RANK_DIFFERENCE = 0.02


@dataclass(frozen=True)
class BidderClasses:
    """Each of `distinct_bidders` has its own value distribution, from class 1; the others share class 0."""

    distinct_bidders: tuple[int, ...]
    are_rivals_known: bool

    @classmethod
    def from_cells(cls, cells: Sequence[Cell]) -> BidderClasses:
        """Select the bidders whose mean bid rank differs significantly, and test for an effect of rivals."""
        distinct_bidders = _find_distinct_bidders(cells)
        products, variance = 0.0, 0.0
        for cell in cells:
            classes = cls(distinct_bidders, False).classify_bids(cell)
            class_sizes = np.maximum(np.bincount(classes), 1)
            strengths = (np.bincount(classes, cell.bids) / class_sizes)[classes] / cell.bids.mean()
            rival_strengths = np.bincount(cell.bid_auctions, strengths)[cell.bid_auctions] - strengths
            rival_ranks = compute_centered_ranks(rival_strengths.round(9), classes)
            products += float(rival_ranks @ compute_centered_ranks(cell.bids, classes))
            variance += float(rival_ranks @ rival_ranks) / 12
        return cls(distinct_bidders, bool(abs(products) > CRITICAL_Z * variance**0.5))

    def classify_bids(self, cell: Cell) -> Ints:
        """Return the class of each bid of `cell`."""
        classes = np.zeros(len(cell.bids), np.int64)
        for index, bidder in enumerate(self.distinct_bidders, 1):
            classes[cell.bidders == bidder] = index
        return classes


def _find_distinct_bidders(cells: Sequence[Cell]) -> tuple[int, ...]:
    if cells[0].bidders is None:
        return ()
    bidders = np.concatenate([cell.bidders for cell in cells if cell.bidders is not None])
    ranks = np.concatenate(
        [compute_centered_ranks(cell.bids, cell.bidder_counts[cell.bid_auctions]) for cell in cells]
    )
    counts = np.bincount(bidders)
    means = np.bincount(bidders, ranks) / np.maximum(counts, 1)
    scores = np.abs(means) * np.sqrt(12 * counts)
    is_frequent = counts >= max(MIN_BID_COUNT, 0.01 * len(bidders))
    is_distinct = is_frequent & (np.abs(means) > MIN_RANK_DIFFERENCE) & (scores > CRITICAL_Z + 0.3)
    selected = np.flatnonzero(is_distinct)
    return tuple(selected[np.argsort(-scores[selected])][: MAX_CLASS_COUNT - 1].tolist())
