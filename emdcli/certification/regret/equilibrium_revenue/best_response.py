"""The equilibrium of a single bidder: its best response, which the audit's misreport search finds."""

from functools import partial

import torch
from torch import Tensor

from emdcli.certification.regret.equilibrium_revenue.game import BayesianGame, BidProfiles, Solution
from emdcli.certification.regret.misreports import MAX_GRID_GOODS, MisreportSearchConfig, find_best_misreports
from emdcli.certification.truthful_metrics import get_rounding_tolerance
from emdcli.mechanisms.base import compute_utilities
from emdcli.runtime.context import ExecutionContext

FINE_SEARCH = MisreportSearchConfig(candidate_count=256, start_count=2, step_count=12)
COARSE_SEARCH = MisreportSearchConfig(candidate_count=128, start_count=2, step_count=6)
EVALUATIONS_PER_PROFILE = {True: 80, False: 256}
"""The approximate cost of `FINE_SEARCH`, by whether the goods are few enough for a grid."""


def solve_by_best_response(game: BayesianGame, context: ExecutionContext) -> Solution:
    """Return bid functions that search for each value's best bid when they are called."""
    has_grid = game.mechanism.shape.good_count <= MAX_GRID_GOODS
    return Solution(
        partial(find_best_responses, game, FINE_SEARCH, game.seed),
        partial(find_best_responses, game, COARSE_SEARCH, game.seed),
        game.evaluation_budget // EVALUATIONS_PER_PROFILE[has_grid],
    )


@torch.no_grad()
def find_best_responses(
    game: BayesianGame, config: MisreportSearchConfig, seed: int, values: Tensor
) -> BidProfiles:
    """Return the best bids found for `values` (profiles, 1, goods). Ties go to the truthful bid."""
    mechanism, truthful_bids = game.mechanism, game.project_bids(values)
    tolerance = get_rounding_tolerance(mechanism)
    gains, misreports = find_best_misreports(mechanism, truthful_bids, 0, config, seed)
    bids = torch.where((gains > tolerance)[:, None, None], misreports[:, None], truthful_bids)
    is_participating = compute_utilities(values, *mechanism.compute_outcome(bids)) >= -tolerance
    return BidProfiles(torch.where(is_participating[..., None], bids, mechanism.low), is_participating)
