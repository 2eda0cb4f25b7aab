"""Each bidder's utility loss under a strategy profile.

The verifier reads a strategy only through its bids at continuous values. It tabulates the rivals' bid
distributions from those, and searches its own grid of deviations: randomly shifted evenly spaced bids,
quantiles of the submitted bids, both sides of every atom and reserve, and abstention. A loss is an estimate
and not a bound, because it covers only these deviations.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from emdcli.games.bayes_nash.distributions import QuantileTable, build_chebyshev_levels
from emdcli.games.bayes_nash.game import AuctionGame
from emdcli.games.bayes_nash.interim import (
    MAX_CHUNK_SIZE,
    build_closed_form,
    compute_bid_utilities,
    compute_profiles,
    compute_utilities,
    draw_sobol_levels,
    evaluate_closed_form,
    sample_outcomes,
)
from emdcli.games.bayes_nash.strategies import Strategy
from emdcli.runtime.arrays import Floats
from emdcli.statistics.concentration import compute_mean_interval
from emdcli.statistics.intervals import Interval, Range

RELATIVE_LOSS_TOLERANCE = 1e-3
ABSOLUTE_LOSS_TOLERANCE = 2e-6
"""In units of the utility of the bidder's highest value."""
MIN_ATOM_PROBABILITY = 2e-3
ATOM_OFFSET = 1e-9
PRICE_BIN_COUNT = 48
SOLVER_RESOLUTION = 512
VERIFIER_RESOLUTION = 2048


@dataclass(frozen=True)
class UtilityLoss:
    """One bidder's expected gain from the best deviation found for each of its values."""

    loss: Interval
    max_loss: float
    """The largest gain at any value tried."""
    utility: float
    tolerance: float
    """The largest mean loss that counts as converged."""

    @property
    def is_within_tolerance(self) -> bool:
        return self.loss.mean <= self.tolerance


class ProfileEvaluation(NamedTuple):
    """Expectations by quadrature; `loss_ratio` is the largest ratio of a loss to its tolerance."""

    revenue: float
    welfare: float
    loss_ratio: float


class ValueOutcomes(NamedTuple):
    """Interim expectations, each with one entry per value."""

    gains: Floats
    utilities: Floats
    payments: Floats
    welfare: Floats


def verify_strategies(
    game: AuctionGame, strategies: Sequence[Strategy], values: Floats, delta: float, rng: np.random.Generator
) -> list[UtilityLoss]:
    """Measure each bidder's utility loss on fresh values.

    Args:
        game: The auction.
        strategies: One per class of `game`.
        values: Independent draws (count, bidders, units), descending along the units.
        delta: The total failure probability of the empirical Bernstein intervals. They cover the sampling of
            `values` only, and take their range from the largest gain on `values` and on a quantile grid.
        rng: Randomises the deviations, mixed bids and the quadrature over the rivals.
    """
    search = DeviationSearch(game, strategies, VERIFIER_RESOLUTION, rng)
    losses = []
    for index, bidder in enumerate(game.representatives):
        grid_values, grid_uniforms, _ = build_quadrature(game, bidder, SOLVER_RESOLUTION, rng)
        class_values = values[:, bidder]
        outcomes = search.evaluate_values(
            index,
            np.vstack([class_values, grid_values]),
            np.vstack([rng.random(class_values.shape), grid_uniforms]),
        )
        max_loss, utility = float(outcomes.gains.max()), float(outcomes.utilities[: len(values)].mean())
        loss = compute_mean_interval(
            outcomes.gains[: len(values)], Range(0.0, max_loss), delta / len(game.class_sizes)
        )
        losses.append(UtilityLoss(loss, max_loss, utility, compute_loss_tolerance(game, bidder, utility)))
    return [losses[index] for index in game.class_indices]


def evaluate_strategies(game: AuctionGame, strategies: Sequence[Strategy]) -> ProfileEvaluation:
    """Evaluate one strategy per class deterministically, at a lower resolution than `verify_strategies`."""
    rng = np.random.default_rng(0)
    search = DeviationSearch(game, strategies, SOLVER_RESOLUTION, rng)
    totals, loss_ratio = np.zeros(2), 0.0
    for index, bidder in enumerate(game.representatives):
        values, uniforms, weights = build_quadrature(game, bidder, 2 * SOLVER_RESOLUTION, rng)
        loss, utility, payment, welfare = np.array(search.evaluate_values(index, values, uniforms)) @ weights
        totals += game.class_sizes[index] * np.array([payment, welfare])
        loss_ratio = max(loss_ratio, float(loss / compute_loss_tolerance(game, bidder, utility)))
    return ProfileEvaluation(float(totals[0]), float(totals[1]), loss_ratio)


def compute_loss_tolerance(game: AuctionGame, bidder: int, utility: float) -> float:
    """Return the largest loss at which a bidder with this expected `utility` counts as converged."""
    floor = ABSOLUTE_LOSS_TOLERANCE * float(game.max_values[bidder]) ** game.risk_exponent
    return max(RELATIVE_LOSS_TOLERANCE * utility, floor)


def build_quadrature(
    game: AuctionGame, bidder: int, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Return values (points, units), the uniforms that select their mixed bids, and weights (points,).

    With one unit the points ascend in quantile level. With several there are 4 · `count` Sobol points.
    """
    unit_count, table = game.rule.unit_count, game.distributions[bidder]
    if unit_count > 1:
        points = draw_sobol_levels(4 * count, 2 * unit_count, rng)
        weights = np.full(len(points), 1 / len(points))
        return game.compute_values(bidder, points[:, :unit_count]), points[:, unit_count:], weights
    # Payments jump at the reserve and between atoms, so no cell may contain those levels.
    breaks = np.append(table.find_atoms(MIN_ATOM_PROBABILITY), game.rule.reserves[bidder])
    edges = np.unique([*build_chebyshev_levels(count + 1), *table.compute_cdf(breaks, strict=True)])
    levels = (edges[1:, None] + edges[:-1, None]) / 2
    values = table.compute_quantiles(levels)
    lower, upper = table.compute_cdf(values, strict=True), table.compute_cdf(values)
    return values, np.clip((levels - lower) / np.maximum(upper - lower, 1e-300), 0, 1), np.diff(edges)


class DeviationSearch:
    """Best responses to `strategies` (one per class) among about `resolution` bids."""

    def __init__(
        self, game: AuctionGame, strategies: Sequence[Strategy], resolution: int, rng: np.random.Generator
    ) -> None:
        self.game, self.strategies, self.resolution, self.rng = game, strategies, resolution, rng
        self.score_tables = [self._tabulate_scores(index) for index in range(len(strategies))]
        self.scores = self._build_scores(resolution)
        lower, upper = (
            np.array([[table.compute_cdf(self.scores, strict) for table in row] for row in self.score_tables])
            for strict in (True, False)
        )
        # A tie is a uniformly random position within the atom, integrated by Gauss-Legendre quadrature.
        nodes, weights = np.polynomial.legendre.leggauss(min(game.rule.bidder_count // 2 + 1, 8))
        cdfs = lower[..., None] + (upper - lower)[..., None] * (nodes + 1) / 2
        self._cdfs, self._tie_weights = cdfs.reshape(*lower.shape[:2], -1)[game.class_indices], weights / 2

    def evaluate_values(self, index: int, values: Floats, uniforms: Floats) -> ValueOutcomes:
        """Compare the bids of class `index` at `values` (count, units) with its best deviations."""
        game = self.game
        scores, outcomes = self._compute_outcomes(game.representatives[index])
        bids = self.strategies[index].compute_bids(values, uniforms)
        own_scores = bids * game.rule.score_weights[game.representatives[index]]
        positions = np.interp(own_scores, scores, np.arange(len(scores)))
        lower, units = positions.astype(np.int64), np.arange(values.shape[1])
        upper = np.minimum(lower + 1, len(scores) - 1)
        below, above = outcomes[:, units, lower], outcomes[:, units, upper]
        own = (below + (positions - lower)[..., None] * (above - below)) * (bids >= 0)[..., None]
        utilities = compute_utilities(own, values, game.risk_exponent).sum(axis=1)
        chunk_count = min(len(values), -(-len(values) * outcomes[0].size // MAX_CHUNK_SIZE))
        best, deviations = (
            np.empty(len(values)),
            scores / game.rule.score_weights[game.representatives[index]],
        )
        for rows in np.array_split(np.arange(len(values)), chunk_count):
            table = compute_bid_utilities(game, deviations, outcomes, values[rows])
            if game.has_uniform_price_risk:  # A bid's own outcome does not determine its utility.
                start, end = (np.take_along_axis(table, i[rows, :, None], 2)[..., 0] for i in (lower, upper))
                terms = start + (positions[rows] - lower[rows]) * (end - start)
                utilities[rows] = (terms * (bids[rows] >= 0)).sum(axis=1)
            best[rows] = self._maximize_utility(table)
        welfare = (own[1].sum(axis=2) * values).sum(axis=1)
        return ValueOutcomes(np.maximum(best - utilities, 0.0), utilities, own[2].sum(axis=(1, 2)), welfare)

    def _maximize_utility(self, utilities: Floats) -> Floats:
        """Dynamic programming over descending bids, from the last unit; any suffix of units may abstain."""
        for unit in range(utilities.shape[1] - 1, 0, -1):
            utilities[:, unit - 1] += np.maximum(np.maximum.accumulate(utilities[:, unit], axis=1), 0.0)
        return np.maximum(utilities[:, 0].max(axis=1), 0.0)

    def _tabulate_scores(self, index: int) -> list[QuantileTable]:
        bidder = self.game.representatives[index]
        values, uniforms, weights = build_quadrature(self.game, bidder, 16 * self.resolution, self.rng)
        bids = self.strategies[index].compute_bids(values, uniforms)
        tables = []
        for scores in (bids * self.game.rule.score_weights[bidder]).T:
            order = np.argsort(scores, kind="stable")
            ordered, edges = scores[order], np.append(0.0, weights[order].cumsum())
            # Two exact knots at the abstention probability keep interpolation from crossing it.
            first = int(np.searchsorted(ordered, 0.0))
            if first == len(ordered):
                tables.append(QuantileTable(np.array([0.0, 1.0]), np.array([-2.0, -1.0])))
                continue
            levels = np.concatenate(
                [[0.0, edges[first], edges[first]], (edges[1:] + edges[:-1])[first:] / 2, [1.0]]
            )
            knots = np.concatenate([[-2.0, -1.0, ordered[first]], ordered[first:], ordered[-1:]])
            tables.append(QuantileTable(np.minimum(levels, 1.0), knots))
        return tables

    def _build_scores(self, count: int) -> Floats:
        game, tables = self.game, [table for row in self.score_tables for table in row]
        shifted = (np.arange(count // 2) + self.rng.random()) / (count // 2)
        levels = build_chebyshev_levels(max(count // (2 * len(tables)), 16))
        jumps = np.concatenate([game.reserve_scores, *(t.find_atoms(MIN_ATOM_PROBABILITY) for t in tables)])
        offset = ATOM_OFFSET * game.max_score
        quantiles = [table.compute_quantiles(levels) for table in tables]
        evenly_spaced = game.max_score * np.append(shifted, [0.0, 1.0])
        scores = np.unique(np.concatenate([evenly_spaced, jumps - offset, jumps, jumps + offset, *quantiles]))
        return scores[scores >= 0]

    def _compute_outcomes(self, bidder: int) -> tuple[Floats, Floats]:
        """Return the scores that `bidder` may submit, and their outcome array."""
        game, node_count = self.game, len(self._tie_weights)
        function = build_closed_form(game, bidder, self.scores.repeat(node_count))
        if function:
            outcomes = evaluate_closed_form(function, self._cdfs)
            outcomes = (outcomes.reshape(3, -1, len(self.scores), node_count) @ self._tie_weights)[..., None]
            is_eligible = self.scores >= game.reserve_scores[bidder]
            return self.scores[is_eligible], outcomes[:, :, is_eligible]
        levels = draw_sobol_levels(16 * self.resolution, game.rule.bidder_count, self.rng)
        profiles = compute_profiles(game, [row[0] for row in self.score_tables], levels)
        scores = self._build_scores(int(6 * self.resolution**0.5))
        bids, weights = scores / game.rule.score_weights[bidder], game.rule.score_weights
        # Dividing a reserve score by its weight may round below the reserve.
        bids[scores == game.reserve_scores[bidder]] = game.rule.reserves[bidder]
        profiles = np.where(profiles == game.reserve_scores, game.rule.reserves, profiles / weights)
        outcomes = sample_outcomes(game, bidder, bids, profiles, PRICE_BIN_COUNT, self.rng)
        return scores, outcomes[..., outcomes[0].any(axis=(0, 1))]
