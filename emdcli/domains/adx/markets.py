"""Sampling of markets: campaigns, user arrivals and tie-breaking seeds, independent of θ and the profile."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from emdcli.domains.adx.bits import Words, draw_uniform, draw_word
from emdcli.domains.adx.population import MIN_VALUE, Population
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.jit import jit_inline, jit_kernel
from emdcli.runtime.random_streams import StreamSlice

KERNEL_DESCRIPTION = "the ad exchange simulator (about 10 s)"
GUIDE_SIZE = 512
MAX_CACHE_BYTES = 64 * 2**20


class Markets(NamedTuple):
    targets: Ints
    values: Floats
    """(markets, agents)"""
    arrivals: Ints
    """(markets, segments)"""
    tie_seeds: Words


class InversionTables(NamedTuple):
    """Distributions on the integers, one per row, for sampling by inversion (Chen and Asau 1974)."""

    minimum: Ints
    cumulative: Floats
    guide: Ints
    """The first index of `cumulative` to search, for each subinterval of [0, 1)."""


def build_arrival_tables(population: Population) -> InversionTables:
    """Return a Poisson table per segment and, in the last row, the table of one user's segment."""
    means = max(population.users - math.sqrt(population.users), 0.5) * population.shares
    spread = math.ceil(10 * math.sqrt(means.max())) + 30  # The omitted tails are below float64 precision.
    minimum = np.maximum(means.astype(np.int64) - spread, 0)
    counts = minimum[:, None] + np.arange(1, 2 * spread)
    logs = np.pad(np.log(means[:, None] / counts).cumsum(axis=1), ((0, 0), (1, 0)))
    one_user = np.pad(population.shares, (0, 2 * spread - len(means)))
    cumulative = np.vstack([np.exp(logs - logs.max(axis=1, keepdims=True)), one_user]).cumsum(axis=1)
    cumulative /= cumulative[:, -1:]
    guide = [np.searchsorted(row, np.arange(GUIDE_SIZE) / GUIDE_SIZE, side="right") for row in cumulative]
    return InversionTables(np.append(minimum, 0), cumulative, np.array(guide))


def create_market_sampler(population: Population, chunk_size: int) -> Callable[[StreamSlice], Markets]:
    """Return `draw_markets` with an LRU cache, since designs measured on common draws share their markets.

    With slices of up to `chunk_size` draws it holds at most `MAX_CACHE_BYTES`. Do not mutate its results.
    """
    chunk_bytes = 8 * chunk_size * (2 * population.agents + len(population.shares) + 1)
    draw = functools.partial(draw_markets, population, build_arrival_tables(population))
    return functools.lru_cache(MAX_CACHE_BYTES // chunk_bytes)(draw)


def draw_markets(population: Population, tables: InversionTables, draws: StreamSlice) -> Markets:
    markets = Markets(
        targets=np.empty((draws.count, population.agents), np.int64),
        values=np.empty((draws.count, population.agents)),
        arrivals=np.empty((draws.count, len(population.shares)), np.int64),
        tie_seeds=np.empty(draws.count, np.uint64),
    )
    _fill_markets(markets, population.users, len(population.reach), tables, np.array([draws.seed], np.uint64))
    return markets


@jit_kernel(KERNEL_DESCRIPTION)
def _fill_markets(
    markets: Markets, users: int, target_count: int, tables: InversionTables, state: Words
) -> None:
    for market in range(len(markets.tie_seeds)):
        for agent in range(markets.targets.shape[1]):
            markets.targets[market, agent] = int(draw_uniform(state) * target_count)
        _draw_arrivals(markets.arrivals[market], users, tables, state)
        markets.tie_seeds[market] = draw_word(state)
    _draw_values(markets.values, state)


@jit_inline
def _draw_values(values: Floats, state: Words) -> None:
    """Beta(10, 10) by rejection. Overwriting a rejected value is faster than branching on it."""
    accepted_count = 0
    while accepted_count < values.size:
        x = draw_uniform(state)
        values.flat[accepted_count] = MIN_VALUE + x
        accepted_count += draw_uniform(state) < (4 * x * (1 - x)) ** 9


@jit_inline
def _draw_arrivals(arrivals: Ints, users: int, tables: InversionTables, state: Words) -> None:
    """One multinomial draw. Poisson counts are multinomial given their sum, so only a few users remain."""
    remaining_count = -1
    while remaining_count < 0:
        remaining_count = users
        for segment in range(len(arrivals)):
            arrivals[segment] = _sample_by_inversion(tables, segment, state)
            remaining_count -= arrivals[segment]
    for _ in range(remaining_count):
        arrivals[_sample_by_inversion(tables, len(arrivals), state)] += 1


@jit_inline
def _sample_by_inversion(tables: InversionTables, row: int, state: Words) -> int:
    level = draw_uniform(state)
    index = tables.guide[row, int(level * GUIDE_SIZE)]
    while tables.cumulative[row, index] <= level:
        index += 1
    return tables.minimum[row] + index
