"""Damped best responses with parabolic refinement, for rules whose interim utility is smooth in the bid."""

import numpy as np

from emdcli.games.bayes_nash.distributions import QuantileTable
from emdcli.games.bayes_nash.game import AuctionGame
from emdcli.games.bayes_nash.interim import build_closed_form, compute_utilities, evaluate_closed_form
from emdcli.games.bayes_nash.strategies import MonotoneStrategy, Strategy, TruthfulStrategy
from emdcli.runtime.arrays import Floats

BASE_GRID_SIZE = 256
MAX_ITERATION_COUNT = 200
DAMPING = 0.5
TOLERANCE = 1e-6


def solve_by_best_response(game: AuctionGame, refinement: int, start_fraction: float) -> list[Strategy]:
    """Return one strategy per class, starting from bids of `start_fraction` times the value.

    The rule has one unit, no reserve, unit score weights and a closed-form interim outcome. The grids double
    with each `refinement` from 0.
    """
    grid_size = BASE_GRID_SIZE << refinement
    levels = np.linspace(0.0, 1.0, grid_size + 1)
    values = np.array(
        [game.distributions[bidder].compute_quantiles(levels) for bidder in game.representatives]
    )
    is_truthful = game.rule.truthful_mask[game.representatives, 0]
    max_bid = values[~is_truthful].max()
    grid = max_bid * levels
    functions = [
        None if truthful else build_closed_form(game, bidder, grid)
        for bidder, truthful in zip(game.representatives, is_truthful, strict=True)
    ]
    bids = np.where(is_truthful[:, None], values, start_fraction * values)
    for _ in range(MAX_ITERATION_COUNT):
        cdfs = np.array([QuantileTable(levels, row).compute_cdf(grid) for row in bids])
        responses = bids.copy()
        for index, function in enumerate(functions):
            if function:
                outcomes = evaluate_closed_form(function, cdfs[game.class_indices, None])
                utilities = compute_utilities(outcomes[:, 0], values[index, :, None], game.risk_exponent)
                responses[index] = np.minimum(find_maximizers(utilities) * grid[1], values[index])
        steps = np.maximum.accumulate(responses, axis=1) - bids
        if np.abs(steps).max() < TOLERANCE * max_bid:
            bids += steps  # Undamped, so that bids of exactly 0 form an atom.
            break
        bids += DAMPING * steps
    return [
        TruthfulStrategy(0.0)
        if truthful
        else MonotoneStrategy(game.distributions[bidder], QuantileTable(levels, row), 0.0)
        for bidder, truthful, row in zip(game.representatives, is_truthful, bids, strict=True)
    ]


def find_maximizers(utilities: Floats) -> Floats:
    """Return each row's fractional argmax: the vertex of the parabola through the best three columns."""
    last = utilities.shape[1] - 1
    best = utilities.argmax(axis=1)
    centers = np.clip(best, 1, last - 1)
    left, middle, right = np.take_along_axis(utilities, centers[:, None] + np.arange(-1, 2), axis=1).T
    curvatures = 2 * middle - left - right
    vertices = centers + (right - left) / (2 * np.maximum(curvatures, 1e-300))
    return np.where(curvatures > 0, np.clip(vertices, 0, last), best)
