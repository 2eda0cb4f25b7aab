"""The priority queue of a best-first search: a binary max-heap of rows, keyed by their upper bound."""

import numpy as np

from emdcli.runtime.arrays import Floats
from emdcli.runtime.jit import jit_inline

BOUND = 0
STATUS_DTYPE = np.dtype([("best", "f8"), ("gap", "f8"), ("pending_count", "i8"), ("box_count", "i8")])
RELATIVE_GAP, MIN_GAP_FRACTION, REFINEMENT_BOX_COUNT = 0.02, 0.1, 4096
"""For the first boxes, the gap is `RELATIVE_GAP` · best, clipped to [`MIN_GAP_FRACTION`, 1] · gap."""


def compute_pruning_threshold(best: float, gap: float, box_count: int) -> float:
    """Return the upper bound at or below which a box is pruned. It never decreases during a search."""
    return best + (
        min(gap, max(RELATIVE_GAP * best, MIN_GAP_FRACTION * gap))
        if box_count < REFINEMENT_BOX_COUNT
        else gap
    )


_compute_pruning_threshold_jit = jit_inline(compute_pruning_threshold)


@jit_inline
def get_pruning_threshold(status: np.void) -> float:
    return _compute_pruning_threshold_jit(status["best"], status["gap"], status["box_count"])


@jit_inline
def is_gap_closed(heap: Floats, status: np.void) -> bool:
    """Return whether every pending row can be pruned."""
    return status["pending_count"] == 0 or heap[0, BOUND] <= get_pruning_threshold(status)


@jit_inline
def copy_row(target: Floats, source: Floats) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@jit_inline
def push_row(heap: Floats, status: np.void, row: Floats) -> None:
    """Insert a copy of `row`; `heap` must have spare capacity."""
    index = status["pending_count"]
    status["pending_count"] += 1
    while index > 0 and heap[(index - 1) // 2, BOUND] < row[BOUND]:
        copy_row(heap[index], heap[(index - 1) // 2])
        index = (index - 1) // 2
    copy_row(heap[index], row)


@jit_inline
def pop_row(heap: Floats, status: np.void, row: Floats) -> None:
    """Remove the row with the largest bound, and copy it to `row`."""
    copy_row(row, heap[0])
    status["pending_count"] -= 1
    index, end = 0, status["pending_count"]
    while 2 * index + 1 < end:
        child = 2 * index + 1
        child += child + 1 < end and heap[child + 1, BOUND] > heap[child, BOUND]
        if heap[child, BOUND] <= heap[end, BOUND]:
            break
        copy_row(heap[index], heap[child])
        index = child
    copy_row(heap[index], heap[end])
