"""The audit's misreport search: a set of candidates, then coordinate search and Adam from the best ones.

Each regret that it returns is attained by a bid, so it is a lower bound on the true regret.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from emdcli.certification.regret.gradient_ascent import AdamConfig, run_projected_ascent
from emdcli.mechanisms.base import Mechanism
from emdcli.mechanisms.deviations import compute_outcome_utilities, select_bidder_rows
from emdcli.runtime.errors import EmdError

MAX_GRID_GOODS = 3
"""Up to this number of goods, a grid is denser than random points."""
LINE_SEARCH_POINT_COUNT = 7
GOODS_PER_CALL = 10
"""The number of coordinates whose line searches are evaluated together."""
MAX_BLOCK_SIZE = 2**19
"""The maximum number of candidate coordinates in one block of profiles on a CPU."""
MIN_START_DISTANCE = 0.12
"""The minimum distance between two starts, as a fraction of the range."""
ADAM = AdamConfig(beta1=0.6, beta2=0.8, epsilon=1e-12)


@dataclass(frozen=True)
class MisreportSearchConfig:
    """The size of the search per profile and bidder."""

    candidate_count: int = 512
    """Grid points or, with many goods, corners and random bids."""
    start_count: int = 5
    """Starts of the local search: the truthful bid and the best candidates."""
    step_count: int = 40
    """Ascent steps from each start."""


FULL_SEARCH = MisreportSearchConfig()


class Misreports(NamedTuple):
    regret_lower_bound: Tensor
    """(profiles,): the gain over bidding truthfully, which is never negative."""
    bids: Tensor
    """(profiles, goods)"""


class MisreportUtility:
    """One bidder's utility as a function of its own bid, at each of some profiles.

    `bidder` is an index, or a tensor (profiles,) of one index per profile.
    """

    def __init__(self, mechanism: Mechanism, profiles: Tensor, bidder: int | Tensor) -> None:
        self.mechanism, self.profiles, self.evaluator = (
            mechanism,
            profiles,
            mechanism.create_deviation_evaluator(),
        )
        self.bidders = torch.as_tensor(bidder, device=profiles.device).expand(len(profiles)).contiguous()
        self.truthful_bids = select_bidder_rows(profiles, self.bidders)
        is_per_profile = isinstance(bidder, Tensor) and mechanism.shape.bidder_count > 1
        index = self.bidders[:, None] if is_per_profile else int(self.bidders[0])
        self.low, self.high = mechanism.low[index], mechanism.high[index]
        self.width = self.high - self.low

    def project_bids(self, bids: Tensor) -> Tensor:
        """Clamp `bids` (profiles, candidates, goods) to the bidder's range."""
        return bids.clamp(self.low, self.high)

    def compute_utility(self, bids: Tensor) -> Tensor:
        """Return the utility (profiles, candidates) of `bids` (profiles, candidates, goods)."""
        outcomes = self.evaluator.compute_outcomes(self.profiles, self.bidders, bids)
        return compute_outcome_utilities(self.truthful_bids, outcomes)

    def compute_gradient(self, bids: Tensor) -> tuple[Tensor, Tensor] | None:
        """Return the utility of `bids` and its gradient, or None if the mechanism is not differentiable."""
        try:
            outcomes, gradient = self.evaluator.compute_gradient(
                self.profiles, self.bidders, bids, self.truthful_bids
            )
        except torch.OutOfMemoryError:
            raise
        except RuntimeError, EmdError:  # The same bids were already evaluated without gradients.
            return None
        if gradient is None:
            return None
        return compute_outcome_utilities(self.truthful_bids, outcomes), gradient.nan_to_num()

    def replay_bids(self, bids: Tensor) -> Misreports:
        """Return the gain of `bids` (profiles, goods). The truthful bid replaces any that gains nothing.

        The gain comes from the mechanism's own forward pass, even if the search used a compiled one.
        """
        evaluator = Mechanism.create_deviation_evaluator(self.mechanism)
        utility, truthful_utility = (
            compute_outcome_utilities(
                self.truthful_bids, evaluator.compute_outcomes(self.profiles, self.bidders, candidates)
            )
            for candidates in (bids[:, None], self.truthful_bids)
        )
        gain = (utility - truthful_utility)[:, 0]
        return Misreports(gain.clamp(min=0), torch.where(gain[:, None] <= 0, self.truthful_bids[:, 0], bids))


def estimate_regrets(
    mechanism: Mechanism, profiles: Tensor, config: MisreportSearchConfig = FULL_SEARCH, seed: int = 0
) -> Tensor:
    """Return regret lower bounds (profiles, bidders) at in-range `profiles` (profiles, bidders, goods)."""
    bidders = range(mechanism.shape.bidder_count)
    return torch.stack(
        [
            find_best_misreports(mechanism, profiles, bidder, config, seed).regret_lower_bound
            for bidder in bidders
        ],
        1,
    )


@torch.no_grad()
def find_best_misreports(
    mechanism: Mechanism,
    profiles: Tensor,
    bidder: int | Tensor,
    config: MisreportSearchConfig = FULL_SEARCH,
    seed: int = 0,
) -> Misreports:
    """Return `bidder`'s best misreport at each of `profiles` (profiles, bidders, goods).

    `bidder` may be a tensor (profiles,) of indices. Profiles are searched in blocks on the mechanism's
    device, so memory does not grow with their number. The results are on the device of `profiles`.
    """
    device_factor = mechanism.device_batch_size // mechanism.batch_size
    row_count = device_factor * max(
        1,
        min(
            mechanism.batch_size // config.start_count,
            MAX_BLOCK_SIZE // (config.candidate_count * profiles.shape[2]),
        ),
    )
    results = []
    for start in range(0, len(profiles), row_count):
        rows = slice(start, start + row_count)
        block_bidder = bidder[rows] if isinstance(bidder, Tensor) else bidder
        objective = MisreportUtility(mechanism, profiles[rows].to(mechanism.low.device), block_bidder)
        results.append(_search_block(objective, config, seed))
    return Misreports(*(torch.cat(batches).to(profiles.device) for batches in zip(*results, strict=True)))


def _search_block(objective: MisreportUtility, config: MisreportSearchConfig, seed: int) -> Misreports:
    generator = torch.Generator().manual_seed(seed)
    candidates, utility = _generate_candidates(objective, config.candidate_count, generator)
    starts = _select_diverse_starts(
        candidates, utility, config.start_count - 1, MIN_START_DISTANCE * objective.width
    )
    bids = torch.cat([objective.truthful_bids, starts], 1)
    fractions = torch.linspace(0, 1, LINE_SEARCH_POINT_COUNT, device=bids.device)
    grid = objective.low[..., None] + objective.width[..., None] * fractions
    has_many_goods = bids.shape[2] > MAX_GRID_GOODS
    if has_many_goods:
        bids = _search_coordinates(objective, bids, grid)
    bids = _run_adam_ascent(objective, bids, config.step_count, initial_rate=0.1 if has_many_goods else 0.04)
    bids = _search_coordinates(objective, bids, grid)
    for relative_radius in (0.11, 0.037, 0.012, 0.004):
        offsets = objective.width[..., None] * relative_radius * bids.new_tensor([-1, -0.5, 0.5, 1])
        bids = _search_coordinates(objective, bids, bids[..., None] + offsets)
    if not has_many_goods:
        # A ReLU network's local maxima are narrow and clustered, so refine the grid around the best bid.
        radius = MIN_START_DISTANCE * objective.width
        points = _generate_box_points(bids.shape[2], config.candidate_count // 3, generator).to(bids)
        local_candidates = objective.project_bids(bids + radius * (2 * points - 1))
        starts = _select_diverse_starts(
            local_candidates,
            objective.compute_utility(local_candidates),
            (config.start_count + 1) // 2,
            radius / 3,
        )
        bids = torch.cat([bids, starts], 1)
    bids = _run_adam_ascent(
        objective, bids, config.step_count, initial_rate=0.02 if has_many_goods else 0.006
    )
    return objective.replay_bids(bids[:, 0])


def _generate_candidates(
    objective: MisreportUtility, point_count: int, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Bids (profiles, candidates, goods) and their utilities."""
    truthful_bids = objective.truthful_bids
    profile_count, _, good_count = truthful_bids.shape
    perturbed_bids = (
        truthful_bids[:, :0]
        if good_count <= MAX_GRID_GOODS
        else _perturb_truthful_bids(objective, point_count // 2, generator)
    )
    point_count -= perturbed_bids.shape[1]
    is_single_bidder = objective.mechanism.shape.bidder_count == 1
    points = _generate_box_points(
        good_count, 8 * point_count if is_single_bidder else point_count, generator
    ).to(truthful_bids)
    box_bids = objective.project_bids(objective.low + objective.width * points)
    bids = torch.cat([perturbed_bids, box_bids.expand(profile_count, -1, -1)], 1)
    if not is_single_bidder:
        return bids, objective.compute_utility(bids)
    # With no opponents, a bid's outcome is the same at every profile.
    allocation, payments = objective.mechanism.compute_outcome(box_bids[:, None])
    box_utility = truthful_bids[:, 0] @ allocation[:, 0].T - payments.T
    return bids, torch.cat(
        [objective.compute_utility(perturbed_bids), box_utility], 1
    ) if perturbed_bids.shape[1] else box_utility


def _generate_box_points(good_count: int, point_count: int, generator: torch.Generator) -> Tensor:
    """Return about `point_count` points of the unit box: a grid, or corners, faces and interior points."""
    if good_count <= MAX_GRID_GOODS:
        axis = torch.linspace(0, 1, max(2, round(point_count ** (1 / good_count))))
        return torch.cartesian_prod(*[axis] * good_count).reshape(-1, good_count)
    interior, selector, side = torch.rand(3, point_count, good_count, generator=generator)
    is_on_boundary = selector < torch.linspace(0, 1.5, point_count)[:, None]
    points = torch.where(
        is_on_boundary, (side < torch.rand(point_count, 1, generator=generator)).float(), interior
    )
    return torch.cat([torch.zeros(1, good_count), torch.ones(1, good_count), points[2:]])


def _perturb_truthful_bids(
    objective: MisreportUtility, point_count: int, generator: torch.Generator
) -> Tensor:
    """Scale and shift the truthful bid as a whole, and add large noise to a few coordinates."""
    truthful_bids = objective.truthful_bids
    selector, noise = torch.rand(2, point_count, truthful_bids.shape[2], generator=generator).to(
        truthful_bids
    )
    perturbation_rate, scale, shift = torch.rand(3, point_count, 1, generator=generator).to(truthful_bids)
    offsets = (shift - 0.5) * 0.4 + (selector < perturbation_rate / 2) * (2 * noise - 1)
    midpoint = objective.low + objective.width / 2
    return objective.project_bids(
        midpoint + (truthful_bids - midpoint) * (0.5 + 1.5 * scale) + objective.width * offsets
    )


def _select_best_bids(bids: Tensor, utility: Tensor) -> Tensor:
    """Return the best (..., 1, goods) of `bids` (..., candidates, goods)."""
    return bids.take_along_dim(utility.argmax(-1)[..., None, None], -2)


def _select_diverse_starts(bids: Tensor, utility: Tensor, start_count: int, distance: Tensor) -> Tensor:
    """Select the best bids greedily, more than `distance` apart, to reach different local maxima."""
    selected = [bids[:, :0]]
    for _ in range(start_count):
        selected.append(_select_best_bids(bids, utility))
        is_neighbour = ((bids - selected[-1]).abs() <= distance).all(-1)
        utility = utility.masked_fill(is_neighbour, -math.inf)
    return torch.cat(selected, 1)


def _search_coordinates(objective: MisreportUtility, bids: Tensor, grid: Tensor) -> Tensor:
    """Search each coordinate over `grid` (..., goods, points), then combine the k best updates for each k."""
    profile_count, start_count, good_count = bids.shape
    grid = grid.expand(*bids.shape, -1).clamp(objective.low[..., None], objective.high[..., None])
    goods, utilities = torch.arange(good_count, device=bids.device), []
    for searched_goods, points in zip(
        goods.split(GOODS_PER_CALL), grid.split(GOODS_PER_CALL, 2), strict=True
    ):
        is_searched = searched_goods[:, None, None] == goods
        trial_bids = torch.where(is_searched, points[..., None], bids[:, :, None, None])
        utilities.append(objective.compute_utility(trial_bids.flatten(1, 3)).view(points.shape))
    scores, best_indices = torch.cat(utilities, 2).max(-1)
    best_coordinates = grid.gather(-1, best_indices[..., None])[..., 0]
    rank = scores.argsort(dim=-1, descending=True, stable=True).argsort(-1)
    is_updated = rank[:, :, None] < torch.arange(good_count + 1, device=bids.device)[:, None]
    trial_bids = torch.where(is_updated, best_coordinates[:, :, None], bids[:, :, None])
    return _select_best_bids(
        trial_bids, objective.compute_utility(trial_bids.flatten(1, 2)).view(profile_count, start_count, -1)
    )[:, :, 0]


def _run_adam_ascent(
    objective: MisreportUtility, bids: Tensor, step_count: int, initial_rate: float
) -> Tensor:
    """Return the best iterate (profiles, 1, goods) of any start. The step size decays tenfold."""
    result = run_projected_ascent(
        objective.compute_gradient,
        objective.project_bids,
        bids,
        step_count=step_count,
        get_step_size=lambda step: initial_rate * 10 ** (-step / step_count) * objective.width,
        adam=ADAM,
        start_objectives=objective.compute_utility(bids),
    )
    assert result.objectives is not None
    return _select_best_bids(result.points, result.objectives)
