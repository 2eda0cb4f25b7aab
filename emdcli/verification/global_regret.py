"""Bounds on the maximum regret of any bidder at any profile.

The opponents' bids are partitioned into cells. Each round searches the cells with the largest upper bounds in
parallel, all from the incumbent at the start of the round, so the result is independent of the thread count.
"""

import functools
import math
import time
from collections.abc import Mapping
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from emdcli.mechanisms.base import Mechanism
from emdcli.runtime.arrays import Floats
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.parallel import map_ordered
from emdcli.verification.graph import ComputationGraph, build_outcome_graph
from emdcli.verification.kernels.max_heap import BOUND, REFINEMENT_BOX_COUNT, STATUS_DTYPE
from emdcli.verification.kernels.pair_search import (
    CAPACITY_EXCEEDED,
    GAP_CLOSED,
    LINEAR_BOUND_DTYPE,
    NODE_DTYPE,
    BoxTree,
    PairSearch,
    search_pairs,
)
from emdcli.verification.kernels.reduction import create_arena
from emdcli.verification.kernels.workspace import create_workspace

CELLS_PER_ROUND = 32
MAX_NODES, MAX_PAIRS = 2**17, 2**22
BIDDER, AXIS, BOX = 1, 2, 3
"""A cell is a row: its upper bound, the bidder, the result of `search_pairs`, its center and its radius."""
CHECKPOINT_NAME = "worst"


class WorstCaseRegret(NamedTuple):
    """The bounds, witness and cost of a search so far."""

    lower_bound: float
    bidder: int
    points: Floats
    """(2, inputs): the truthful and misreported profiles of `lower_bound`, rolled to start at `bidder`."""
    upper_bound: float
    box_count: int
    seconds: float

    def to_arrays(self) -> dict[str, Any]:
        """Return the checkpoint's entries."""
        return {
            "best": self.lower_bound,
            "bidder": self.bidder,
            "points": self.points,
            "bound": self.upper_bound,
            "boxes": self.box_count,
            "seconds": self.seconds,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> WorstCaseRegret:
        """Invert `to_arrays`."""
        return cls(
            lower_bound=float(arrays["best"]),
            bidder=int(arrays["bidder"]),
            points=arrays["points"],
            upper_bound=float(arrays["bound"]),
            box_count=int(arrays["boxes"]),
            seconds=float(arrays["seconds"]),
        )


class CellSearcher:
    """Reusable buffers for one bidder's cells. Not thread-safe."""

    def __init__(self, graph: ComputationGraph, ranges: Floats) -> None:
        self.graph, self.ranges = graph, ranges
        self.arena, self.workspace = create_arena(graph), create_workspace(graph, ranges)
        box_shape = (MAX_NODES, graph.input_count)
        jacobian_shape = (MAX_NODES, graph.output_count, graph.input_count)
        self.tree = BoxTree(
            nodes=np.empty(MAX_NODES, NODE_DTYPE),
            centers=np.empty(box_shape),
            radii=np.empty(box_shape),
            linear_bounds=np.empty(jacobian_shape[:2], LINEAR_BOUND_DTYPE),
            jacobians=np.empty(jacobian_shape),
            branching_scores=np.empty(jacobian_shape),
            node_count=np.empty(1, np.int64),
        )
        points = np.zeros((3, 2, graph.input_count))
        self.search = PairSearch(np.zeros(1, STATUS_DTYPE), np.empty((MAX_PAIRS, 3)), np.empty(3), *points)

    def search_cell(
        self, cell: Floats, lower_bound: float, gap: float, max_box_count: int
    ) -> WorstCaseRegret:
        """Tighten the upper bound of `cell` in place, given the incumbent `lower_bound`."""
        tree, search, unit_count = self.tree, self.search, len(self.graph.units)
        self.arena.used_counts[:] = unit_count, len(self.graph.weights)
        tree.nodes[0], tree.node_count[0] = (0, unit_count, 0), 1
        tree.centers[0], tree.radii[0] = cell[BOX:].reshape(2, -1)
        search.status[0] = lower_bound, gap, 0, REFINEMENT_BOX_COUNT  # Disables the relative gap.
        cell[AXIS] = search_pairs(
            search, tree._replace(nodes=tree.nodes[:max_box_count]), self.arena, self.workspace
        )
        lower_bound, _, pending_count, _ = search.status.item()
        cell[BOUND] = min(cell[BOUND], max(lower_bound + gap, search.heap[0, BOUND] if pending_count else 0))
        good_count = self.graph.output_count - 1
        widths = tree.radii[0, good_count:] * self.workspace.inverse_ranges[good_count:]
        if cell[AXIS] == CAPACITY_EXCEEDED and widths.any():
            cell[AXIS] = good_count + widths.argmax()
        return WorstCaseRegret(
            lower_bound,
            int(cell[BIDDER]),
            search.best_points.copy(),
            cell[BOUND],
            int(tree.node_count[0]),
            0.0,
        )


def bound_global_regret(
    mechanism: Mechanism, gap: float, max_box_count: int, timeout_seconds: float, context: ExecutionContext
) -> WorstCaseRegret:
    """Search until the bounds are within `gap`, or `max_box_count` or `timeout_seconds` is reached.

    The bounds are for exact arithmetic. The search resumes from the checkpoint in `context.store`.
    """
    bidders = range(mechanism.shape.bidder_count)
    graphs = [build_outcome_graph(mechanism, bidder) for bidder in bidders]
    bid_bounds = np.stack([mechanism.low.numpy(), mechanism.high.numpy()]).astype(np.float64)
    ranges = [np.roll(bid_bounds, -bidder, 1).reshape(2, -1) for bidder in bidders]
    if checkpoint := context.store.load_snapshot(CHECKPOINT_NAME):
        cells, state = checkpoint["cells"], WorstCaseRegret.from_arrays(checkpoint)
    else:
        cells, state = _create_initial_state(ranges)
    start_time = time.monotonic() - state.seconds
    # A searcher's buffers are large, so they are reused across rounds, whose threads differ.
    idle_searchers = [SimpleQueue[CellSearcher]() for _ in bidders]

    def search_cell(cell: Floats, previous_state: WorstCaseRegret, boxes_per_cell: int) -> WorstCaseRegret:
        if time.monotonic() - start_time > timeout_seconds:
            return previous_state._replace(box_count=0)
        bidder = int(cell[BIDDER])
        try:
            searcher = idle_searchers[bidder].get_nowait()
        except Empty:
            searcher = CellSearcher(graphs[bidder], ranges[bidder][1] - ranges[bidder][0])
        result = searcher.search_cell(cell, previous_state.lower_bound, gap, boxes_per_cell)
        idle_searchers[bidder].put(searcher)
        return result

    with context.create_progress_bar("worst", None, "box", state.box_count) as progress_bar:
        while (
            len(cells)
            and cells[0, AXIS] != CAPACITY_EXCEEDED
            and state.box_count < max_box_count
            and state.seconds < timeout_seconds
        ):
            batch = np.concatenate([_bisect_cell(cell) for cell in cells[:CELLS_PER_ROUND]])
            boxes_per_cell = min(MAX_NODES, max(1, (max_box_count - state.box_count) // len(batch)))
            search_next_cell = functools.partial(
                search_cell, previous_state=state, boxes_per_cell=boxes_per_cell
            )
            results = list(
                map_ordered(
                    search_next_cell, batch, context.worker_count, wait_on_exit=True, max_pending=len(batch)
                )
            )
            incumbent = max([state, *results], key=lambda result: result.lower_bound)
            pruning_threshold = incumbent.lower_bound + gap
            round_box_count = sum(result.box_count for result in results)
            cells = np.concatenate([cells[CELLS_PER_ROUND:], batch])
            cells = cells[
                np.argsort(-cells[:, BOUND], kind="stable")[: np.sum(cells[:, BOUND] > pruning_threshold)]
            ]
            upper_bound = float(cells[0, BOUND]) if len(cells) else pruning_threshold
            state = incumbent._replace(
                upper_bound=upper_bound,
                box_count=state.box_count + round_box_count,
                seconds=time.monotonic() - start_time,
            )
            if context.store.is_snapshot_due():
                context.store.save_snapshot(CHECKPOINT_NAME, state.to_arrays() | {"cells": cells})
            progress_bar.set_postfix_str(
                f"regret from {state.lower_bound:.4g} to {state.upper_bound:.4g}", refresh=False
            )
            progress_bar.update(round_box_count)
    context.store.save_snapshot(CHECKPOINT_NAME, state.to_arrays() | {"cells": cells})
    return state


def _create_initial_state(ranges: list[Floats]) -> tuple[Floats, WorstCaseRegret]:
    cells = [
        [math.inf, bidder, GAP_CLOSED, *(low + high) / 2, *(high - low) / 2]
        for bidder, (low, high) in enumerate(ranges)
    ]
    return np.array(cells), WorstCaseRegret(0.0, 0, np.stack([ranges[0][0]] * 2), math.inf, 0, 0.0)


def _bisect_cell(cell: Floats) -> Floats:
    if cell[AXIS] < 0:
        return cell[None].copy()
    halves = np.stack([cell, cell])
    center = BOX + int(cell[AXIS])
    radius = center + (len(cell) - BOX) // 2
    halves[:, AXIS] = GAP_CLOSED
    halves[:, radius] /= 2
    halves[:, center] += halves[:, radius] * (-1, 1)
    return halves
