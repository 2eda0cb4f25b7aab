"""Optimistic dual averaging with an entropic regulariser, for rules whose best responses cycle.

Each value plays the softmax of its cumulative utility, with the last iteration counted twice (Rakhlin and
Sridharan 2013; Bichler, Fichtl and Oberlechner 2023 apply dual averaging to auctions).

An action is abstention (index 0) or a cell of the score grid, within which the bid is uniform: ties would
otherwise cause a loss of the order of the cell width. Each reserve has a zero-width cell for an atom.

The sum is discounted by 1 - 1 / horizon per iteration. Without that, short-wavelength errors in the bid
distribution are undamped, and the loss grows when the grid is refined.
"""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from emdcli.games.bayes_nash.distributions import QuantileTable
from emdcli.games.bayes_nash.game import ABSTENTION, AuctionGame
from emdcli.games.bayes_nash.interim import (
    MAX_CHUNK_SIZE,
    build_closed_form,
    compute_bid_utilities,
    compute_profiles,
    draw_sobol_levels,
    evaluate_closed_form,
    sample_outcomes,
)
from emdcli.games.bayes_nash.strategies import MonotoneStrategy, Strategy, TruthfulStrategy
from emdcli.games.bayes_nash.verifier import build_quadrature
from emdcli.runtime.arrays import Bools, Floats
lazy from emdcli.games.bayes_nash.kernels import logit

BASE_CELL_COUNT = 32
BASE_HORIZON = 32
FIRST_WARMUP_HORIZONS, WARMUP_HORIZONS, AVERAGED_HORIZONS = 8, 3, 2
RIVAL_SAMPLE_COUNT = 128
VALUE_SAMPLE_COUNT = 512
# Steps are in units of the inverse of a bidder's highest interim utility.
MIN_STEP, INITIAL_STEP, BASE_MAX_STEP = 1.0, 10.0, 1000.0
ADAPTATION_INTERVAL = 8
PRICE_BIN_COUNT = 16
MIN_CELL_MASS = 1e-4
# Limits on the RMS second difference of successive bid CDFs. Sampling noise alone approaches the second.
MAX_OSCILLATION, MAX_SAMPLED_OSCILLATION = 0.002, 0.012
MIN_GRID_COUNT, MAX_GRID_COUNT = 4, 6
MAX_FINE_GRID_WORK = 3e8
"""The limit on logit evaluations for a grid beyond the first `MIN_GRID_COUNT`."""


@dataclass(frozen=True)
class LogitStrategy:
    """Plays the softmax of the utilities of `outcomes`, an outcome array over the cells between `edges`."""

    game: AuctionGame
    bidder: int
    edges: Floats
    outcomes: Floats

    def build_mask(self, values: Floats) -> Bools:
        """Return which actions (values, units, actions) are dominated or below the reserve."""
        rule, reserve_score = self.game.rule, self.game.reserve_scores[self.bidder]
        scores, actions = values * rule.score_weights[self.bidder], np.arange(len(self.edges))
        truthful = np.minimum(np.searchsorted(self.edges, scores, side="right"), actions[-1])
        truthful = np.where(scores >= reserve_score, truthful, 0)[:, :, None]
        mask = (actions < truthful) & rule.truthful_mask[self.bidder, :, None]
        mask[:, :, 1:] |= self.edges[:-1] < reserve_score
        if rule.allows_overbidding:
            return mask
        if rule.structure != "all_pay" or reserve_score == 0:  # Bidding the reserve dominates abstention.
            mask[:, :, 0] = scores >= reserve_score
        return mask | (actions > truthful)

    def compute_hazards(self, values: Floats, mask: Bools) -> Floats:
        """Return P(action = a | action ≤ a) for `values` (count, units), shaped like their `mask`."""
        rule, midpoints = self.game.rule, np.append(self.edges[0], (self.edges[1:] + self.edges[:-1]) / 2)
        bids = np.maximum(midpoints / rule.score_weights[self.bidder], rule.reserves[self.bidder])
        logits = np.ascontiguousarray(compute_bid_utilities(self.game, bids, self.outcomes, values))
        np.putmask(logits, mask, -np.inf)
        logit.convert_to_hazards(logits)
        return logits

    def compute_bids(self, values: Floats, uniforms: Floats) -> Floats:
        rule = self.game.rule
        actions, fractions = np.empty(values.shape, dtype=np.int64), np.empty(values.shape)
        chunk_size = max(1, MAX_CHUNK_SIZE // self.outcomes[0].size)
        for start in range(0, len(values), chunk_size):
            rows = slice(start, start + chunk_size)
            hazards = self.compute_hazards(values[rows], self.build_mask(values[rows]))
            logit.sample_actions(
                hazards, np.ascontiguousarray(uniforms[rows]), actions[rows], fractions[rows]
            )
        for unit in range(1, values.shape[1]):  # Bids in one cell are equal, which keeps them descending.
            is_pooled = (actions[:, unit] == actions[:, unit - 1]) & ~rule.truthful_mask[
                self.bidder, unit - 1
            ]
            fractions[is_pooled, unit] = fractions[is_pooled, unit - 1]
        scores = np.interp(actions - 1 + fractions, np.arange(len(self.edges)), self.edges)
        bids = np.minimum(
            np.maximum(scores / rule.score_weights[self.bidder], rule.reserves[self.bidder]), values
        )
        return np.where(actions > 0, np.where(rule.truthful_mask[self.bidder], values, bids), ABSTENTION)


class DualAveraging:
    """A sequence of solves on doubling grids, each of which continues from the previous one.

    The initial belief is that bids exceed the reserve by `start_fraction` of the value's excess over it.
    """

    def __init__(self, game: AuctionGame, start_fraction: float) -> None:
        self.game, self.rng = game, np.random.default_rng(0)
        self.refinement, self.step, self._is_sampled = -1, INITIAL_STEP, False
        self.edges = build_edges(game, game.max_score, BASE_CELL_COUNT)
        self._rival_levels: Floats | None = None
        self.cdfs = np.array([self._build_initial_cdfs(b, start_fraction) for b in game.representatives])

    def iterate_grids(self) -> Iterator[list[Strategy]]:
        """Yield one strategy per class for each grid, up to the finest that the work limit allows."""
        for refinement in range(MAX_GRID_COUNT):
            if refinement >= MIN_GRID_COUNT and (
                self._is_sampled or self._estimate_work(refinement) > MAX_FINE_GRID_WORK
            ):
                return
            yield self.refine()

    def refine(self) -> list[Strategy]:
        """Solve on the next grid, and return one strategy per class."""
        game = self.game
        self.refinement += 1
        if self.refinement:
            self._double_grid()
        edges, horizon = self.edges, BASE_HORIZON << self.refinement
        nodes = np.interp(np.arange(2 * len(edges) - 1) / 2, np.arange(len(edges)), edges)
        self._functions = [build_closed_form(game, bidder, nodes) for bidder in game.representatives]
        self._is_sampled = game.rule.unit_count > 1 or not all(self._functions)
        latest = self._compute_outcomes(self.cdfs)
        if not all(self._functions):
            latest = np.mean([latest, *(self._compute_outcomes(self.cdfs) for _ in range(horizon))], axis=0)
        players = [
            LogitStrategy(game, b, edges, o) for b, o in zip(game.representatives, latest, strict=True)
        ]
        grids = [self._iterate_value_grids(player) for player in players]
        scales = np.reshape([self._compute_utility_scale(player) for player in players], (-1, 1, 1, 1, 1))
        sums, history = horizon * latest, deque[Floats](maxlen=ADAPTATION_INTERVAL // 2)
        mean_sums, mean_cdfs = np.zeros_like(sums), np.zeros_like(self.cdfs)
        warmup_count = (WARMUP_HORIZONS if self.refinement else FIRST_WARMUP_HORIZONS) * horizon
        averaged_count = AVERAGED_HORIZONS * horizon
        for iteration in range(warmup_count + averaged_count):
            masses, weighted = np.zeros_like(self.cdfs), self.step / scales * (sums + latest)
            for player, grid, outcomes, class_masses in zip(players, grids, weighted, masses, strict=True):
                values, weights, mask = next(grid)
                hazards = replace(player, outcomes=outcomes).compute_hazards(values, mask)
                logit.accumulate_masses(hazards, weights, np.empty(len(edges)), class_masses)
            cdfs = np.minimum(masses.cumsum(axis=2), 1.0)
            latest = self._compute_outcomes(cdfs)
            sums = (1 - 1 / horizon) * sums + latest
            history.append(cdfs)
            if (iteration + 1) % ADAPTATION_INTERVAL == 0:
                self._adapt_step(history, horizon, iteration < warmup_count - horizon)
            if iteration >= warmup_count:
                mean_cdfs += cdfs / averaged_count
                mean_sums += weighted / averaged_count
        self.cdfs = remove_checkerboard(edges, mean_cdfs)
        return [
            self._build_strategy(replace(player, outcomes=outcomes), class_cdfs)
            for player, outcomes, class_cdfs in zip(players, mean_sums, self.cdfs, strict=True)
        ]

    def _estimate_work(self, refinement: int) -> int:
        value_count = sum(len(self._build_values(b, refinement)[0]) for b in self.game.representatives)
        iteration_count = (WARMUP_HORIZONS + AVERAGED_HORIZONS) * BASE_HORIZON << refinement
        return value_count * iteration_count * (BASE_CELL_COUNT << refinement)

    def _adapt_step(self, history: Sequence[Floats], horizon: int, may_increase: bool) -> None:
        """A larger step lowers the logit noise, until the recent CDFs in `history` oscillate."""
        limit = MAX_SAMPLED_OSCILLATION if self._is_sampled else MAX_OSCILLATION
        factor = np.exp(ADAPTATION_INTERVAL / horizon)
        if np.square(np.diff(history, n=2, axis=0)).mean(axis=(0, 3)).max() > limit**2:
            self.step = max(self.step / factor, MIN_STEP)
        elif may_increase:
            self.step = min(self.step * factor, BASE_MAX_STEP * 2**self.refinement)

    def _build_initial_cdfs(self, bidder: int, start_fraction: float) -> Floats:
        rule = self.game.rule
        values, _, weights = build_quadrature(self.game, bidder, 256, self.rng)
        fractions, reserve = np.where(rule.truthful_mask[bidder], 1.0, start_fraction), rule.reserves[bidder]
        scores = (reserve + fractions * (values - reserve)) * rule.score_weights[bidder]
        return np.tensordot(weights, scores[:, :, None] < self.edges, axes=1)

    def _build_values(self, bidder: int, refinement: int) -> tuple[Floats, Floats]:
        """Return distinct values (count, 1), about two per cell, and their weights."""
        values, _, weights = build_quadrature(self.game, bidder, 2 * BASE_CELL_COUNT << refinement, self.rng)
        distinct, indices = np.unique(values[:, 0], return_inverse=True)
        return distinct[:, None], np.bincount(indices, weights).astype(np.float64)

    def _iterate_value_grids(self, player: LogitStrategy) -> Iterator[tuple[Floats, Floats, Bools]]:
        """Yield each iteration's values, their weights and their mask.

        With several units the grid is shifted at random: the strategy must hold between its points.
        """
        game, unit_count = self.game, self.game.rule.unit_count
        if unit_count == 1:
            values, weights = self._build_values(player.bidder, self.refinement)
            yield from itertools.repeat((values, weights, player.build_mask(values)))
        levels = draw_sobol_levels(VALUE_SAMPLE_COUNT, unit_count, self.rng)
        while True:
            values = game.compute_values(player.bidder, (levels + self.rng.random(unit_count)) % 1)
            yield values, np.full(len(values), 1 / len(values)), player.build_mask(values)

    def _compute_utility_scale(self, player: LogitStrategy) -> float:
        max_value = self.game.max_values[player.bidder]
        span = max(max_value - self.game.rule.reserves[player.bidder], 1e-3 * max_value)
        return (
            max(float(player.outcomes[1].sum(axis=-1).max()) * span, 1e-9 * max_value)
            ** self.game.risk_exponent
        )

    def _compute_outcomes(self, cdfs: Floats) -> Floats:
        """Return each class's outcome array over the actions, given `cdfs` (classes, units, edges)."""
        game, edges = self.game, self.edges
        node_cdfs = cdfs.repeat(2, axis=2)
        node_cdfs = ((node_cdfs[:, :, 1:] + node_cdfs[:, :, :-1]) / 2)[game.class_indices]
        results = []
        for bidder, function in zip(game.representatives, self._functions, strict=True):
            if function:
                at_nodes = evaluate_closed_form(function, node_cdfs)
                cells = (at_nodes[:, :, :-1:2] + 4 * at_nodes[:, :, 1::2] + at_nodes[:, :, 2::2]) / 6
            else:
                if self._rival_levels is None:
                    self._rival_levels = draw_sobol_levels(
                        RIVAL_SAMPLE_COUNT, game.rule.bidder_count, self.rng
                    )
                levels = (self._rival_levels + self.rng.random(game.rule.bidder_count)) % 1
                tables = [
                    self._build_bid_table(b, c[0]) for b, c in zip(game.representatives, cdfs, strict=True)
                ]
                profiles = compute_profiles(game, tables, levels)
                profiles[levels < cdfs[game.class_indices, 0, 0]] = ABSTENTION
                bids = self._convert_to_bids(bidder, edges[:-1] + self.rng.random() * np.diff(edges))
                cells = sample_outcomes(game, bidder, bids, profiles, PRICE_BIN_COUNT, self.rng)
            results.append(np.concatenate([np.zeros_like(cells[:, :, :1]), cells], axis=2))
        return np.array(results)

    def _convert_to_bids(self, bidder: int, scores: Floats) -> Floats:
        return np.maximum(scores / self.game.rule.score_weights[bidder], self.game.rule.reserves[bidder])

    def _build_bid_table(self, bidder: int, cdf: Floats) -> QuantileTable:
        return QuantileTable(cdf, self._convert_to_bids(bidder, self.edges))

    def _build_strategy(self, player: LogitStrategy, cdfs: Floats) -> Strategy:
        """With one unit, sorting the bids by value keeps their distribution and removes the logit noise."""
        rule, bidder = self.game.rule, player.bidder
        reserve = float(rule.reserves[bidder])
        if rule.truthful_mask[bidder].all():
            return TruthfulStrategy(reserve)
        if rule.unit_count > 1:
            return player
        bid_table = self._build_bid_table(bidder, cdfs[0])
        return MonotoneStrategy(self.game.distributions[bidder], bid_table, reserve, rule.allows_overbidding)

    def _double_grid(self) -> None:
        """Drop the scores far above every bid, and interpolate the CDFs onto the new edges."""
        edges, cdfs = self.edges, self.cdfs
        highest = edges[min(int((cdfs < 1 - 1e-3).sum(axis=2).max()) + 2, len(edges) - 1)]
        if self.game.rule.truthful_mask.any():
            highest = self.game.max_score
        self.edges = build_edges(self.game, highest, BASE_CELL_COUNT << self.refinement)
        is_lower_edge = np.append(np.diff(self.edges) == 0, False)
        tables = [QuantileTable(cdf, edges) for cdf in cdfs.reshape(-1, len(edges))]
        rows = [
            np.where(is_lower_edge, t.compute_cdf(self.edges, strict=True), t.compute_cdf(self.edges))
            for t in tables
        ]
        self.cdfs = np.reshape(rows, (*cdfs.shape[:2], -1))


def build_edges(game: AuctionGame, max_score: float, cell_count: int) -> Floats:
    """Return the cell edges. Each reserve score occurs twice; cells are narrow above it, as bids cluster."""
    reserves = np.unique(game.reserve_scores)
    ends = np.append(reserves[1:], max(max_score, reserves[-1] + 1e-6 * game.max_score))
    segments = []
    for start, end in zip(reserves, ends, strict=True):
        count = int(cell_count * max((end - start) / (ends[-1] - reserves[0]), 1 / 8))
        fractions = np.linspace(0.0, 1.0, count + 1)[:-1]
        segments += [[start, start], start + (end - start) * fractions[1:] ** (1.5 if start > 0 else 1)]
    return np.concatenate([*segments, ends[-1:]])


def remove_checkerboard(edges: Floats, cdfs: Floats) -> Floats:
    """Apply the filter [1, 2, 1] / 4 to `cdfs` (..., edges) within their support, except at reserves.

    Masses that alternate between cells do not change the cell averages of the utilities, so the iteration
    leaves them undamped; a bidder who deviates to an edge would exploit them.
    """
    masses = np.diff(cdfs)
    is_used = (masses > MIN_CELL_MASS) & (np.diff(edges) > 0)
    filtered = cdfs.copy()
    filtered[..., 1:-1] += np.diff(masses) / 4 * (is_used[..., 1:] & is_used[..., :-1])
    return filtered
