"""The utility loss of bid functions: what a bidder gains by the best deviation that a search finds.

The search shares no value, grid or gradient sample with the solvers. It chooses deviations against one half
of a pool of held-out opponents and measures them against the other half, so sampling noise is not counted as
a gain. It covers only the deviations that it tries.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from emdcli.certification.batches import Columns, map_checkpointed
from emdcli.certification.regret.equilibrium_revenue.best_response import find_best_responses
from emdcli.certification.regret.equilibrium_revenue.game import BayesianGame, Solution, sample_rows
from emdcli.certification.regret.gradient_ascent import AdamConfig, run_projected_ascent
from emdcli.certification.regret.misreports import FULL_SEARCH
from emdcli.runtime.arrays import Floats
from emdcli.runtime.context import ExecutionContext

STREAM_INDEX = 2
RELATIVE_TOLERANCE = 1e-3
"""A fraction of the bidder's expected utility."""
ABSOLUTE_TOLERANCE = 1e-5
"""A fraction of `AuctionShape.width`."""
STANDARD_ERROR_COUNT = 1.645
"""The one-sided 95% normal quantile."""
MIN_VALUE_COUNT = 16
ASCENT_STEP_COUNT, ASCENT_OPPONENT_COUNT, SELECTION_OPPONENT_COUNT = 24, 16, 128
BID_SCALES = (0.97, 1.03)


class UtilityLoss(NamedTuple):
    mean: float
    """The largest estimated loss of any bidder."""
    is_within_tolerance: bool
    """For every bidder."""


def measure_utility_loss(game: BayesianGame, solution: Solution, context: ExecutionContext) -> UtilityLoss:
    """Search for each bidder's deviations from `solution`, with a checkpoint per bidder."""
    shape = game.mechanism.shape
    value_count = game.budget_fraction * 512 / (game.bidder_count * shape.good_count**0.5)
    value_count = game.cap_sample_count(max(MIN_VALUE_COUNT, round(value_count)))
    pool_size = value_count if game.bidder_count == 1 else game.cap_sample_count(game.pool_size)
    values = game.draw_held_out_values(STREAM_INDEX, pool_size)
    bids, is_participating = solution.bid_function(values)
    is_differentiable = game.is_differentiable()

    @torch.no_grad()
    def process_bidder(bidder: int) -> Columns:
        search = DeviationSearch(game, bidder, values[:value_count, bidder], bids)
        utilities = search.evaluate_strategies(is_differentiable, solution.budget_factor)
        utilities[0] *= is_participating[:value_count, bidder]
        return _summarize_gains(utilities.cpu().numpy().astype(np.float64))

    columns = map_checkpointed("deviations", [value_count] * game.bidder_count, process_bidder, context)
    tolerances = np.maximum(RELATIVE_TOLERANCE * columns["utility"], ABSOLUTE_TOLERANCE * shape.width)
    # A sample too small to exclude twice the tolerance does not show convergence.
    losses = np.maximum(columns["loss"], columns["loss_high"] / 2)
    return UtilityLoss(float(columns["loss"].max()), bool(np.all(losses <= tolerances)))


def _summarize_gains(utilities: Floats) -> Columns:
    """Summarize `utilities` (strategies, values), whose first row is the bid function's."""
    gains = utilities - utilities[0]
    # The positive part's limit also holds for the gain, and a few large losses do not inflate it.
    samples = np.stack([gains, gains.clip(min=0)])
    standard_errors = samples.std(2) / math.sqrt(max(1, gains.shape[1] - 1))
    upper_limits = (samples.mean(2) + STANDARD_ERROR_COUNT * standard_errors).min(0)
    return {
        "utility": utilities[0].mean()[None],
        "loss": gains.mean(1).max()[None],
        "loss_high": upper_limits.max()[None],
    }


class DeviationSearch:
    """The search for one bidder's deviations at `values` (rows, goods).

    `pool` (profiles, bidders, goods) holds the bid function's bids; its first rows are those of `values`.
    """

    def __init__(self, game: BayesianGame, bidder: int, values: Tensor, pool: Tensor) -> None:
        self.game, self.bidder, self.values = game, bidder, values
        self.bids = pool[: len(values), bidder]
        self.search_pool, self.evaluation_pool = pool[: (len(pool) + 1) // 2], pool[len(pool) // 2 :]
        self.generator = game.create_generator(3, bidder)
        self.evaluation_budget = game.evaluation_budget // (2 * game.bidder_count)

    def evaluate_strategies(self, is_differentiable: bool, budget_factor: int) -> Tensor:
        """Return the utilities (strategies, rows) of the given bids, then of each deviation strategy."""
        game, low = self.game, self.game.mechanism.low[self.bidder]
        truthful_bids = game.project_bids(self.values, self.bidder)
        strategies = [self.bids, truthful_bids, self._search_shared_candidates()]
        if is_differentiable:
            strategies += self._ascend_bids(torch.cat(strategies)).split(len(self.values))
        if game.bidder_count == 1:
            responses = find_best_responses(game, FULL_SEARCH, game.seed + 1, self.values[:, None])
            strategies.append(responses.bids[:, 0])
        strategies += [
            game.project_bids(low + scale * (self.bids - low), self.bidder) for scale in BID_SCALES
        ]
        candidates = torch.stack(strategies)
        best_utilities, best_indices = self._compute_utilities(
            candidates, self.search_pool, SELECTION_OPPONENT_COUNT
        ).max(0)
        opponent_count = max(
            SELECTION_OPPONENT_COUNT, budget_factor * self.evaluation_budget // candidates[..., 0].numel()
        )
        utilities = self._compute_utilities(candidates, self.evaluation_pool, opponent_count)
        # The last strategy takes each value's best candidate, or abstains.
        return torch.cat([utilities, utilities.gather(0, best_indices[None]) * (best_utilities > 0)])

    def _sample_opponents(self, pool: Tensor, row_count: int, opponent_count: int) -> Tensor:
        shape = (row_count, 1 if self.game.bidder_count == 1 else opponent_count)
        return sample_rows(pool, shape, self.generator)

    def _compute_utilities(self, candidates: Tensor, pool: Tensor, opponent_count: int) -> Tensor:
        """Return the utilities of `candidates` (strategies, rows, goods), with common opponents per row."""
        opponents = self._sample_opponents(pool, len(self.values), opponent_count)
        return torch.stack(
            [
                self.game.compute_interim_utilities(self.bidder, self.values, bids, opponents)
                for bids in candidates
            ]
        )

    def _search_shared_candidates(self) -> Tensor:
        """Return each value's best bid among random bids, the range's ends, and other values' bids."""
        game, good_count = self.game, self.values.shape[1]
        count = 64 if good_count == 1 else max(64, round(512 * math.sqrt(game.budget_fraction)))
        levels = torch.rand(count, good_count, generator=self.generator, device=game.device)
        levels = (1.1 * levels - 0.05).clamp(0, 1)  # Faces and corners have positive probability.
        levels[0], levels[1] = 0, 1
        random_bids = game.mechanism.low[self.bidder] + game.widths[self.bidder] * levels
        candidates = torch.cat([random_bids, self.search_pool[:count, self.bidder]])
        opponents = self._sample_opponents(
            self.search_pool, 1, max(32, self.evaluation_budget // len(candidates))
        )
        allocations, payments = game.compute_interim_outcomes(self.bidder, candidates, opponents)
        return candidates[(self.values @ allocations.T - payments).argmax(1)]

    def _ascend_bids(self, starts: Tensor) -> Tensor:
        """Run Adam from `starts` (starts × rows, goods), against new opponents at each step."""
        game, values = self.game, self.values.repeat(len(starts) // len(self.values), 1)

        def compute_gradient(bids: Tensor) -> tuple[Tensor, Tensor]:
            opponents = self._sample_opponents(self.search_pool, len(bids), ASCENT_OPPONENT_COUNT)
            # Only the last iterate is used, so the objective is not needed.
            return bids.new_zeros(len(bids)), game.compute_utility_gradients(
                self.bidder, values, bids, opponents
            )

        return run_projected_ascent(
            compute_gradient,
            lambda bids: game.project_bids(bids, self.bidder),
            starts,
            step_count=ASCENT_STEP_COUNT,
            get_step_size=lambda step: 0.03 * 20 ** (-step / ASCENT_STEP_COUNT) * game.widths[self.bidder],
            adam=AdamConfig(beta1=0.6, beta2=0.9),
        ).points
