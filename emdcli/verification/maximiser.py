"""The Python driver of the branch and bound that maximises a graph's output over a box."""

import math
import time
from typing import NamedTuple

import numpy as np

from emdcli.runtime.arrays import Floats
from emdcli.verification.graph import ComputationGraph
from emdcli.verification.kernels.branching import CENTER, BoxSearch, advance_search
from emdcli.verification.kernels.max_heap import BOUND, STATUS_DTYPE, compute_pruning_threshold
from emdcli.verification.kernels.reduction import create_arena
from emdcli.verification.kernels.workspace import create_workspace

BOXES_PER_CALL = 1024
"""The number of boxes between two checks of the timeout."""


class MaximumBounds(NamedTuple):
    lower_bound: float
    point: Floats
    """The input that attains `lower_bound`, if that is positive."""
    upper_bound: float


class GraphMaximiser:
    """Reusable buffers for searches of `graph` on [`low`, `high`] (inputs,). Not thread-safe."""

    def __init__(self, graph: ComputationGraph, low: Floats, high: Floats) -> None:
        self.graph = graph
        self.arena, self.workspace = create_arena(graph), create_workspace(graph, high - low)
        self.root_box = np.array([math.inf, 0, len(graph.units), *(low + high) / 2, *(high - low) / 2])
        row_length = CENTER + 2 * graph.input_count
        heap, points = np.empty((2 * BOXES_PER_CALL, row_length)), np.zeros((3, graph.input_count))
        self.search = BoxSearch(np.zeros(1, STATUS_DTYPE), heap, np.empty(row_length), *points)

    def compute_bounds(
        self, parameters: Floats, gap: float, max_box_count: int, timeout_seconds: float
    ) -> MaximumBounds:
        """Bound the maximum to within `gap`, or until `max_box_count` or `timeout_seconds` is reached.

        `parameters` sets the graph's constant units. The maximum is assumed to be at least 0, as a gain's is.
        """
        deadline, status = time.monotonic() + timeout_seconds, self.search.status
        self.arena.units["bias"][: len(parameters)] = parameters
        self.arena.used_counts[:] = len(self.graph.units), len(self.graph.weights)
        self.search.heap[0], status[0], pending_count, box_count = self.root_box, (0, gap, 1, 0), 1, 0
        while True:
            if pending_count + BOXES_PER_CALL >= len(heap := self.search.heap):
                self.search = self.search._replace(heap=np.concatenate([heap, np.empty_like(heap)]))
            advance_search(
                self.search, self.arena, self.workspace, min(BOXES_PER_CALL, max_box_count - box_count)
            )
            lower_bound, _, pending_count, box_count = status.item()
            pruning_threshold = compute_pruning_threshold(lower_bound, gap, box_count)
            upper_bound = (
                max(pruning_threshold, float(self.search.heap[0, BOUND]))
                if pending_count
                else pruning_threshold
            )
            if upper_bound == pruning_threshold or box_count >= max_box_count or time.monotonic() > deadline:
                return MaximumBounds(lower_bound, self.search.best_point.copy(), upper_bound)
