"""Selection of a solver, and the measurement of revenue under its bid functions on held-out values."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from emdcli.certification.batches import Columns, map_checkpointed
from emdcli.certification.equilibrium_results import EquilibriumRevenue
from emdcli.certification.regret.equilibrium_revenue.best_response import solve_by_best_response
from emdcli.certification.regret.equilibrium_revenue.bid_network import (
    AUTOGRAD_ASCENT,
    SMOOTHED_ASCENT,
    solve_by_gradient_ascent,
)
from emdcli.certification.regret.equilibrium_revenue.deviations import (
    ABSOLUTE_TOLERANCE,
    STANDARD_ERROR_COUNT,
    UtilityLoss,
    measure_utility_loss,
)
from emdcli.certification.regret.equilibrium_revenue.fictitious_play import (
    build_bid_grid,
    solve_by_fictitious_play,
)
from emdcli.certification.regret.equilibrium_revenue.game import BayesianGame, BidProfiles, Solution
from emdcli.mechanisms.auction_setting import AuctionSetting
from emdcli.mechanisms.feasibility import require_feasible
from emdcli.mechanisms.neural.module_adapter import ModuleAdapter
from emdcli.mechanisms.placement import place_mechanism
from emdcli.mechanisms.truthful.lookup import LookupMechanism
from emdcli.runtime.context import ExecutionContext
from emdcli.statistics.intervals import Interval, Range

STREAM_INDEX = 3
REVENUE_TOLERANCE = 2e-3
"""The relative change of revenue that the solver's last stage may cause."""
MIN_SAMPLE_COUNT = 64
BATCH_COUNT = 8
COARSE_SAMPLE_DIVISOR = 4
"""The coarse bid function is evaluated on the first quarter of each batch."""

type Solver = Callable[[BayesianGame, ExecutionContext], Solution]


class Attempt(NamedTuple):
    method: str
    solution: Solution
    loss: UtilityLoss


def has_independent_bidders(setting: AuctionSetting) -> bool:
    """Return whether the solvers apply: a bidder's values must say nothing about its opponents'."""
    return setting.shape.bidder_count == 1 or setting.item_values.independent


def measure_equilibrium_revenue(
    game: BayesianGame,
    truthful_revenue: Interval,
    revenue_range: Range | None,
    max_sample_count: int,
    delta: float,
    context: ExecutionContext,
) -> EquilibriumRevenue:
    """Solve `game` on `context.device`, and add the paired change in revenue to `truthful_revenue`.

    The bidders must be independent (`has_independent_bidders`). The mechanism returns to the CPU afterwards.

    Args:
        revenue_range: the range of revenue at any bids, if it is known.
        max_sample_count: a limit on the number of held-out profiles for the paired change.
        delta: the level of the change's two-sided Student t interval, which widens `truthful_revenue`'s.

    Raises:
        EmdError: the mechanism's outcome is infeasible at the solver's bids.
    """
    with place_mechanism(game.mechanism, context) as context:
        method, solution, loss = _solve_game(game, context)
        sample_count = game.cap_sample_count(
            min(max_sample_count, max(MIN_SAMPLE_COUNT, solution.max_sample_count))
        )
        totals = _measure_revenue_changes(game, solution, sample_count, context.create_subcontext(method))
    change, standard_error = _compute_mean_and_error(totals, "change")
    # One sample has no variance estimate, so the radius is then the range of revenue.
    radius = float(stdtrit(sample_count - 1, 1 - delta / 2)) * standard_error
    radius = radius if sample_count > 1 else game.mechanism.shape.max_welfare
    mean, low, high = (value + change for value in truthful_revenue)
    revenue = np.array([mean, low - radius, high + radius])
    if revenue_range is not None:  # Abstention can bring revenue to 0.
        revenue = revenue.clip(min(0.0, revenue_range.low), max(0.0, revenue_range.high))
    drift, drift_error = _compute_mean_and_error(totals, "drift")
    max_drift = max(REVENUE_TOLERANCE * abs(mean), ABSOLUTE_TOLERANCE * game.mechanism.shape.width)
    return EquilibriumRevenue(
        revenue=Interval(*revenue.tolist()),
        utility_loss=loss.mean,
        method=method,
        has_small_loss=loss.is_within_tolerance,
        has_stable_revenue=abs(drift) <= max_drift + STANDARD_ERROR_COUNT * drift_error,
        sample_count=sample_count,
    )


def list_solvers(game: BayesianGame) -> Iterator[tuple[str, Solver]]:
    """Yield the solvers that apply to `game`, with their method ids, in the order in which they are tried."""
    if game.bidder_count == 1:
        yield "best_response", solve_by_best_response
        return
    is_lookup = isinstance(game.mechanism, LookupMechanism)
    if not is_lookup and game.is_differentiable():
        yield "gradient_ascent", partial(solve_by_gradient_ascent, config=AUTOGRAD_ASCENT)
        # Only a user's module can be discontinuous or make abstention profitable.
        if not isinstance(game.mechanism, ModuleAdapter):
            return
    if not is_lookup:
        yield "smoothed_ascent", partial(solve_by_gradient_ascent, config=SMOOTHED_ASCENT)
    if grid := build_bid_grid(game):
        yield "fictitious_play", partial(solve_by_fictitious_play, grid=grid)


def _solve_game(game: BayesianGame, context: ExecutionContext) -> Attempt:
    """Return the first solver's result whose loss is within tolerance, else the one with the least loss."""
    attempts = []
    for method, solve in list_solvers(game):
        method_context = context.create_subcontext(method)
        solution = solve(game, method_context)
        attempts.append(Attempt(method, solution, measure_utility_loss(game, solution, method_context)))
        if attempts[-1].loss.is_within_tolerance:
            return attempts[-1]
    return min(attempts, key=lambda attempt: attempt.loss.mean)


def _measure_revenue_changes(
    game: BayesianGame, solution: Solution, sample_count: int, context: ExecutionContext
) -> Columns:
    """Return each batch's sums of paired differences from truthful (`change`) and coarse bids (`drift`)."""
    batch_size = max(1024, math.ceil(sample_count / BATCH_COUNT))
    batch_sizes = [min(batch_size, sample_count - start) for start in range(0, sample_count, batch_size)]

    @torch.no_grad()
    def process_batch(index: int) -> Columns:
        values = game.draw_held_out_values(STREAM_INDEX, batch_sizes[index], index * batch_size)
        revenues = _compute_revenues(game, solution.bid_function(values))
        truthful_revenues = _compute_revenues(game, BidProfiles.from_bids(game.project_bids(values)))
        coarse_values = values[: math.ceil(len(values) / COARSE_SAMPLE_DIVISOR)]
        coarse_revenues = _compute_revenues(game, solution.coarse_bid_function(coarse_values))
        differences = {
            "change": revenues - truthful_revenues,
            "drift": revenues[: len(coarse_values)] - coarse_revenues,
        }
        return {
            f"{name}_{key}": np.array([float(difference.pow(power).sum())])
            for name, difference in differences.items()
            for power, key in enumerate(("count", "sum", "squares"))
        }

    return map_checkpointed("equilibrium_revenue", batch_sizes, process_batch, context)


def _compute_revenues(game: BayesianGame, profiles: BidProfiles) -> Tensor:
    """Return the revenue (profiles,) in float64 on the CPU; raise `EmdError` if an outcome is infeasible."""
    batches = [
        game.mechanism.compute_outcome(bids) for bids in profiles.bids.split(game.mechanism.device_batch_size)
    ]
    allocation, payments = (torch.cat(column).cpu() for column in zip(*batches, strict=True))
    require_feasible(game.mechanism.shape, allocation, payments)
    return (payments.double() * profiles.is_participating.cpu()).sum(1)


def _compute_mean_and_error(totals: Columns, name: str) -> tuple[float, float]:
    """Return the mean of the differences `name`, and its standard error."""
    count, total, squares = (float(totals[f"{name}_{key}"].sum()) for key in ("count", "sum", "squares"))
    return total / count, math.sqrt(max(0.0, squares - total**2 / count) / (count * max(1, count - 1)))
