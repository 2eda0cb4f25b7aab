"""Interim outcomes: what each bid earns in expectation over the rivals' bids.

An outcome array has shape (3, units, bids, bins). A bin is a set of similar ex-post outcomes, and the first
axis holds its probability, its expected allocation and its expected payment, both weighted by that
probability. The array is linear in the rivals' strategies, so it can be averaged and interpolated.
A risk-neutral bidder needs one bin.
"""

from collections.abc import Sequence

import numpy as np
lazy from scipy.stats import qmc

from emdcli.games.bayes_nash.distributions import QuantileTable
from emdcli.games.bayes_nash.game import AuctionGame, InterimFunction
from emdcli.runtime.arrays import Floats

ALLOCATION_BIN_COUNT = 8
MAX_CHUNK_SIZE = 2**17


def build_closed_form(game: AuctionGame, bidder: int, scores: Floats) -> InterimFunction | None:
    """Return the rule's interim function if its expected allocations and payments determine the utility."""
    if game.risk_exponent == 1 or game.rule.structure in ("first_price", "uniform_price"):
        return game.rule.build_interim_function(bidder, scores, game.class_indices)
    return None


def evaluate_closed_form(function: InterimFunction, cdfs: Floats) -> Floats:
    """Return the outcome array for `cdfs` (bidders, units, scores). Its only bin is the event of winning."""
    allocations, payments = function(cdfs)
    return np.stack([allocations, allocations, payments])[..., None]


def sample_outcomes(
    game: AuctionGame,
    bidder: int,
    bids: Floats,
    profiles: Floats,
    price_bin_count: int,
    rng: np.random.Generator,
) -> Floats:
    """Return the outcome array of `bids` against `profiles` (samples, bidders), for a rule of one unit.

    Under risk aversion, outcomes are binned by allocation and into `price_bin_count` prices per unit.
    """
    bin_count = 1 if game.risk_exponent == 1 else ALLOCATION_BIN_COUNT * price_bin_count
    chunks = []
    for chunk in np.array_split(bids, min(len(bids), -(-len(bids) * profiles.size // MAX_CHUNK_SIZE))):
        rows = np.tile(profiles, (len(chunk), 1))
        rows[:, bidder] = chunk.repeat(len(profiles))
        all_allocations, all_payments = game.rule.compute_outcomes(rows[:, :, None], rng)
        allocations, payments = all_allocations[:, bidder, 0], all_payments[:, bidder]
        bins = np.arange(len(chunk)).repeat(len(profiles)) * bin_count
        if bin_count > 1:
            prices = payments / np.maximum(allocations * game.max_values[bidder], 1e-300)
            bins += (
                np.ceil(np.clip(allocations, 0, 1) * (ALLOCATION_BIN_COUNT - 1)).astype(int) * price_bin_count
            )
            bins += np.ceil(np.clip(prices, 0, 1) * (price_bin_count - 1)).astype(int)
        sums = [
            np.bincount(bins, weights, len(chunk) * bin_count) for weights in (None, allocations, payments)
        ]
        chunks.append(np.reshape(sums, (3, 1, len(chunk), bin_count)))
    return np.concatenate(chunks, axis=2, dtype=np.float64) / len(profiles)


def compute_utilities(outcomes: Floats, values: Floats, risk_exponent: float) -> Floats:
    """Return the expected utilities of `outcomes` (3, ..., bins); `values` broadcasts against `...`."""
    if risk_exponent == 1:
        return values * outcomes[1, ..., 0] - outcomes[2, ..., 0]
    is_used = outcomes[1:].any(axis=tuple(range(outcomes.ndim - 1)))
    probabilities, allocations, payments = outcomes[..., is_used]
    payoffs = values[..., None] * allocations - payments
    weights = np.maximum(probabilities, 0.0) ** (1 - risk_exponent)
    return (np.copysign(np.abs(payoffs) ** risk_exponent, payoffs) * weights).sum(axis=-1)


def compute_bid_utilities(game: AuctionGame, bids: Floats, outcomes: Floats, values: Floats) -> Floats:
    """Return the term (count, units, bids) that each bid adds to the utility of `values` (count, units).

    `bids` ascend from the bidder's reserve, and `outcomes` is their outcome array.
    """
    if not game.has_uniform_price_risk:
        return compute_utilities(outcomes, values[:, :, None], game.risk_exponent)
    # Let Wₖ(b) be the probability that bid k wins, and uₖ(p) the utility of k units at price p. Winning k
    # units at a rival's price gives ∫ uₖ dWₖ from bid k + 1 to bid k; at the price of bid k + 1, it gives
    # (Wₖ - Wₖ₊₁) uₖ at that bid. So the utility is additive over the bids, for any u.
    win_probabilities, totals = outcomes[1, ..., 0], values.cumsum(axis=1)[:, :, None]
    payoffs = totals - np.arange(1, values.shape[1] + 1)[:, None] * bids
    ex_post = np.copysign(np.abs(payoffs) ** game.risk_exponent, payoffs)
    trapezoids = ex_post.copy()
    trapezoids[..., 1:] = (ex_post[..., 1:] + ex_post[..., :-1]) / 2
    utilities = (trapezoids * np.diff(win_probabilities, prepend=0.0)).cumsum(axis=2)
    utilities[:, 1:] -= utilities[:, :-1] + np.diff(win_probabilities, axis=0) * ex_post[:, :-1]
    return utilities


def draw_sobol_levels(count: int, dimension: int, rng: np.random.Generator) -> Floats:
    """Return scrambled Sobol points (count, dimension); `count` is a power of 2."""
    return qmc.Sobol(dimension, rng=rng).random(count)


def compute_profiles(game: AuctionGame, bid_tables: Sequence[QuantileTable], levels: Floats) -> Floats:
    """Return bid profiles at quantile `levels` (samples, bidders), given one bid distribution per class."""
    return np.column_stack(
        [
            bid_tables[index].compute_quantiles(levels[:, bidder])
            for bidder, index in enumerate(game.class_indices)
        ]
    )
