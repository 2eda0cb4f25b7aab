"""Selects a method for an auction, runs it from several starts, and tests convergence."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from emdcli.games.bayes_nash.best_response import solve_by_best_response
from emdcli.games.bayes_nash.dual_averaging import DualAveraging
from emdcli.games.bayes_nash.game import AuctionGame
from emdcli.games.bayes_nash.shooting import is_shooting_applicable, solve_by_shooting
from emdcli.games.bayes_nash.strategies import Strategy, TruthfulStrategy
from emdcli.games.bayes_nash.verifier import build_quadrature, evaluate_strategies
from emdcli.runtime.arrays import Floats

REVENUE_TOLERANCE = 2e-3
REVENUE_FLOOR = 1e-2
"""Relative to the welfare: a lower revenue is compared on this scale, because it may be 0."""
MAX_LOSS_RATIO = 0.8
"""The solver stops below the loss tolerance, so that the verifier's sampling error rarely exceeds it."""
START_FRACTIONS = (1.0, 0.5, 0.0)
MIN_BID_DISTANCE = 0.02
"""Starts whose RMS difference in bids is below this fraction of the highest value share an equilibrium."""
SHOOTING_GRID_COUNT, BEST_RESPONSE_GRID_COUNT = 5, 3


@dataclass(frozen=True)
class Candidate:
    """The strategy profile that one start reached. It is an equilibrium only if `converged`."""

    strategies: tuple[Strategy, ...]
    """One per class of the game."""
    method: str
    revenue: float
    welfare: float
    """Both by quadrature over the value tables; they rank candidates and are not certified figures."""
    loss_ratio: float
    """The largest of the bidders' utility losses over their tolerances."""
    revenue_change: float
    """The relative change in revenue at the last doubling of the grid."""

    @property
    def converged(self) -> bool:
        return self.loss_ratio <= 1 and self.revenue_change < REVENUE_TOLERANCE


@dataclass(frozen=True)
class Solution:
    """The distinct `candidates` of `game`: converged ones first, from the worst objective to the best."""

    game: AuctionGame
    candidates: tuple[Candidate, ...]

    @property
    def selected(self) -> Candidate:
        """The worst equilibrium found, which is not a bound; if there is none, the least-loss candidate."""
        return self.candidates[0]

    @property
    def converged(self) -> bool:
        return self.selected.converged

    def describe_failure(self) -> str | None:
        """Return a clause that says why no candidate is an equilibrium, or None if one is."""
        if self.converged:
            return None
        return (
            f"the solver did not converge: the utility loss is {self.selected.loss_ratio:.3g} times its "
            f"tolerance, and doubling the grid changed revenue by {self.selected.revenue_change:.2%} "
            f"(tolerance {REVENUE_TOLERANCE:.1%})"
        )

    def compute_bids(self, values: Floats, rng: np.random.Generator) -> Floats:
        """Return the selected bids for `values` (auctions, bidders, units), which descend along the units."""
        bids = np.empty_like(values)
        for index, strategy in enumerate(self.selected.strategies):
            is_member = self.game.class_indices == index
            rows = values[:, is_member].reshape(-1, values.shape[2])
            bids[:, is_member] = strategy.compute_bids(rows, rng.random(rows.shape)).reshape(
                len(values), -1, rows.shape[1]
            )
        return bids


def solve_auction(game: AuctionGame, objective: str = "revenue") -> Solution:
    """Search for Bayes-Nash equilibria in which interchangeable bidders use the same strategy.

    The result depends only on the arguments. `objective`, `revenue` or `welfare`, orders the equilibria.
    """
    if game.rule.truthful_mask.all():
        strategies = tuple(TruthfulStrategy(float(game.rule.reserves[b])) for b in game.representatives)
        return Solution(
            game, (Candidate(strategies, "dominant_strategy", *evaluate_strategies(game, strategies), 0.0),)
        )
    candidates = []
    if is_shooting_applicable(game):  # Bisection has no start.
        profiles = (solve_by_shooting(game, refinement) for refinement in range(SHOOTING_GRID_COUNT))
        candidates = [refine_until_converged(game, "shooting", profiles)]
    if not any(candidate.converged for candidate in candidates):
        candidates += solve_from_starts(game)
    candidates.sort(key=lambda c: (not c.converged, getattr(c, objective) if c.converged else c.loss_ratio))
    return Solution(game, tuple(candidates))


def solve_from_starts(game: AuctionGame) -> list[Candidate]:
    """Solve on the coarsest grid from each start, and refine the distinct results."""
    method = (
        "best_response" if game.rule.structure == "smooth" and game.risk_exponent == 1 else "dual_averaging"
    )
    coarse_profiles: list[Sequence[Strategy]] = []
    candidates: list[Candidate] = []
    for start_fraction in START_FRACTIONS:
        profiles = iterate_profiles(game, method, start_fraction)
        coarse = next(profiles)
        if is_distinct(game, coarse, coarse_profiles):
            coarse_profiles.append(coarse)
            candidate = refine_until_converged(game, method, itertools.chain([coarse], profiles))
            if is_distinct(game, candidate.strategies, [c.strategies for c in candidates if c.converged]):
                candidates.append(candidate)
    return candidates


def iterate_profiles(game: AuctionGame, method: str, start_fraction: float) -> Iterator[Sequence[Strategy]]:
    """Yield the strategy profiles that `method` finds on doubling grids."""
    if method == "best_response":
        return (
            solve_by_best_response(game, refinement, start_fraction)
            for refinement in range(BEST_RESPONSE_GRID_COUNT)
        )
    return DualAveraging(game, start_fraction).iterate_grids()


def refine_until_converged(
    game: AuctionGame, method: str, profiles: Iterator[Sequence[Strategy]]
) -> Candidate:
    """Consume `profiles` until one passes the convergence test or none is left."""
    previous = evaluate_strategies(game, next(profiles))
    for strategies in profiles:
        current = evaluate_strategies(game, strategies)
        scale = max(current.revenue, REVENUE_FLOOR * current.welfare, 1e-9 * game.max_values.max())
        candidate = Candidate(
            tuple(strategies), method, *current, float(abs(current.revenue - previous.revenue) / scale)
        )
        if candidate.converged and candidate.loss_ratio <= MAX_LOSS_RATIO:
            break
        previous = current
    return candidate


def is_distinct(game: AuctionGame, profile: Sequence[Strategy], others: Sequence[Sequence[Strategy]]) -> bool:
    """Return whether `profile` differs from each of `others` by `MIN_BID_DISTANCE` in some class."""
    distances = np.zeros(len(others))
    for index, bidder in enumerate(game.representatives):
        values, uniforms, weights = build_quadrature(game, bidder, 128, np.random.default_rng(0))
        # An abstention counts as a bid at the reserve, so that a shifted threshold is a small difference.
        bids = np.maximum(
            [p[index].compute_bids(values, uniforms) for p in (profile, *others)], game.rule.reserves[bidder]
        )
        errors = np.sqrt(np.square(bids[1:] - bids[0]).mean(axis=2) @ weights)
        distances = np.maximum(distances, errors / game.max_values[bidder])
    return bool(np.all(distances > MIN_BID_DISTANCE))
