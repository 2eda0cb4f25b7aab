"""Fictitious play (Brown 1951) on a grid of bids, for lookup tables and for bidders that abstain.

With independent values, a bid b gives every value v the utility v · X(b) − P(b), where X and P are the
interim allocation and payment. Each iteration samples X and P against the current bids, and averages them
with weights that grow linearly. Every value then chooses its best cell of the grid.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from emdcli.certification.regret.equilibrium_revenue.game import (
    BayesianGame,
    BidProfiles,
    Solution,
    sample_rows,
)
from emdcli.certification.truthful_metrics import get_rounding_tolerance
from emdcli.mechanisms.truthful.lookup import LookupMechanism
from emdcli.runtime.context import ExecutionContext

MAX_GRID_GOODS = 3
MAX_CELL_COUNT = 1024
MAX_AXIS_CELL_COUNT = 256
ITERATION_COUNT = 64
MAX_OPPONENT_COUNT = 2048
UTILITIES_PER_BATCH = 2**19


@dataclass(frozen=True)
class BidGrid:
    """A partition of each bidder's range into boxes, with one bid for each."""

    edges: Tensor
    """(bidders, goods, cells per axis − 1): the lower ends of all cells but the first."""
    bids: Tensor
    """(bidders, cells, goods). The last good's index varies fastest."""

    def find_cell_indices(self, values: Tensor) -> Tensor:
        """Return the cells (bidders, profiles) that contain `values` (profiles, bidders, goods)."""
        indices = torch.searchsorted(self.edges, values.permute(1, 2, 0).contiguous(), right=True)
        exponents = torch.arange(values.shape[2] - 1, -1, -1, device=values.device)
        return (indices * (self.edges.shape[2] + 1) ** exponents[:, None]).sum(1)


@dataclass(frozen=True)
class GridResponse:
    """The best response to interim outcomes on a grid. Ties go to the truthful bid."""

    game: BayesianGame
    grid: BidGrid
    outcomes: Tensor
    """(bidders, cells, goods + 1): the interim allocation, then the interim payment."""

    def __call__(self, values: Tensor) -> BidProfiles:
        batches = values.split(max(1, UTILITIES_PER_BATCH // self.outcomes[..., 0].numel()))
        return BidProfiles(*map(torch.cat, zip(*map(self._choose_bids, batches), strict=True)))

    def _choose_bids(self, values: Tensor) -> BidProfiles:
        tolerance = get_rounding_tolerance(self.game.mechanism)
        utilities = values.transpose(0, 1) @ self.outcomes[..., :-1].mT - self.outcomes[:, None, :, -1]
        best_utilities, best_cells = utilities.max(2)
        truthful_utilities = utilities.gather(2, self.grid.find_cell_indices(values)[..., None])[..., 0]
        is_truthful = (truthful_utilities >= best_utilities - tolerance).T
        best_bids = self.grid.bids.take_along_dim(best_cells[..., None], 1).transpose(0, 1)
        bids = torch.where(is_truthful[..., None], self.game.project_bids(values), best_bids)
        is_participating = (best_utilities >= -tolerance).T
        return BidProfiles(
            torch.where(is_participating[..., None], bids, self.game.mechanism.low), is_participating
        )


def build_bid_grid(game: BayesianGame) -> BidGrid | None:
    """Return a lookup table's bins, else a uniform grid; None if there are too many goods for one."""
    mechanism, good_count = game.mechanism, game.mechanism.shape.good_count
    if isinstance(mechanism, LookupMechanism):
        edges = mechanism.edges
        axes = torch.cat([mechanism.low[..., None], edges], 2)
    elif good_count <= MAX_GRID_GOODS:
        cell_count = MAX_CELL_COUNT * game.budget_fraction**0.5
        axis_size = max(4, min(MAX_AXIS_CELL_COUNT, round(cell_count ** (1 / good_count))))
        levels = torch.linspace(0, 1, axis_size, device=game.device)
        axes = mechanism.low[..., None] + game.widths[..., None] * levels
        edges = (axes[..., 1:] + axes[..., :-1]) / 2
    else:
        return None
    bids = [torch.cartesian_prod(*bidder_axes).reshape(-1, good_count) for bidder_axes in axes]
    return BidGrid(edges, torch.stack(bids))


@torch.no_grad()
def solve_by_fictitious_play(game: BayesianGame, context: ExecutionContext, *, grid: BidGrid) -> Solution:
    """Iterate from truthful bids on `grid`, with a checkpoint of the result."""
    if (arrays := context.store.load_snapshot("outcomes")) is None:
        arrays = {name: tensor.cpu().numpy() for name, tensor in _average_outcomes(game, grid).items()}
        context.store.save_snapshot("outcomes", arrays)
    fine, coarse = (
        GridResponse(game, grid, torch.from_numpy(arrays[name]).to(game.device))
        for name in ("fine", "coarse")
    )
    return Solution(fine, coarse, game.evaluation_budget // 4)


def _average_outcomes(game: BayesianGame, grid: BidGrid) -> dict[str, Tensor]:
    """Return the mean interim outcomes after half of the iterations (`coarse`) and after all (`fine`)."""
    iteration_count = 2 * max(4, round(ITERATION_COUNT / 2 * game.budget_fraction**0.5))
    opponent_count = 8 * game.evaluation_budget // (iteration_count * grid.bids[..., 0].numel())
    opponent_count = max(8, min(MAX_OPPONENT_COUNT, opponent_count))
    pool, generator = game.sample_training_values(), game.create_generator(2)
    means: list[Tensor] = []
    for iteration in range(iteration_count):
        values = sample_rows(pool, (opponent_count,), generator)
        bids = GridResponse(game, grid, means[-1])(values).bids if means else game.project_bids(values)
        outcomes = torch.stack(
            [
                torch.column_stack(game.compute_interim_outcomes(bidder, grid.bids[bidder], bids[None]))
                for bidder in range(game.bidder_count)
            ]
        )
        means.append(means[-1].lerp(outcomes, 2 / (iteration + 2)) if means else outcomes)
    return {"coarse": means[iteration_count // 2 - 1], "fine": means[-1]}
