"""The `bid_functions` table."""

import numpy as np
lazy import pandas as pd

from emdcli.games.bayes_nash.distributions import QuantileTable
from emdcli.games.bayes_nash.interim import draw_sobol_levels
from emdcli.games.bayes_nash.solver import Solution
from emdcli.games.bayes_nash.strategies import Strategy
from emdcli.runtime.arrays import Floats

VALUE_COUNT = 101
MIXTURE_SIZE = 64
MIN_ATOM_PROBABILITY = 0.01


def build_bid_table(solution: Solution) -> pd.DataFrame:
    """Tabulate the selected strategies as `bidder`, `value` and `bid`; an abstention has a missing bid.

    If any bid is mixed, a value has one row per bid quantile and there is a `probability` column.
    With several units there is a `unit` column, and `bid` is the median over the other marginal values.
    """
    game, frames = solution.game, []
    for bidder, strategy in zip(game.representatives, solution.selected.strategies, strict=True):
        table = game.distributions[bidder]
        if game.rule.unit_count == 1:
            frames.append(tabulate_mixtures(strategy, select_values(table)))
        else:
            frames.append(tabulate_medians(strategy, table, game.rule.unit_count))
    by_bidder = pd.concat([frames[index] for index in game.class_indices], keys=range(game.rule.bidder_count))
    result = by_bidder.reset_index(level=0, names="bidder").reset_index(drop=True)
    result["bid"] = result["bid"].where(result["bid"] >= 0)
    is_pure = "probability" in result and (result["probability"] == 1).all()
    return result.drop(columns="probability") if is_pure else result


def select_values(table: QuantileTable) -> Floats:
    """Return the support of a discrete distribution; else evenly spaced values and the large atoms."""
    if not np.any((np.diff(table.levels) > 0) & (np.diff(table.values) > 0)):
        return np.unique(table.values)
    evenly_spaced = np.linspace(table.values[0], table.values[-1], VALUE_COUNT)
    return np.union1d(evenly_spaced, table.find_atoms(MIN_ATOM_PROBABILITY))


def tabulate_mixtures(strategy: Strategy, values: Floats) -> pd.DataFrame:
    """Return `value`, `bid` and `probability`, from `MIXTURE_SIZE` equally likely bids per value."""
    rows = values.repeat(MIXTURE_SIZE)
    uniforms = np.tile((np.arange(MIXTURE_SIZE) + 0.5) / MIXTURE_SIZE, len(values))
    frame = pd.DataFrame(
        {"value": rows, "bid": strategy.compute_bids(rows[:, None], uniforms[:, None])[:, 0]}
    )
    return (frame.groupby(["value", "bid"]).size() / MIXTURE_SIZE).reset_index(name="probability")


def tabulate_medians(strategy: Strategy, table: QuantileTable, unit_count: int) -> pd.DataFrame:
    """Return `unit`, `value` and `bid`, given that `value` is the marginal value of that unit (from 0)."""
    values, units, frames = select_values(table), np.arange(unit_count), []
    points = draw_sobol_levels(MIXTURE_SIZE, 2 * unit_count, np.random.default_rng(0))
    levels = (table.compute_cdf(values) + table.compute_cdf(values, strict=True))[:, None, None] / 2
    for unit in units:
        spans = np.where(units < unit, 1 - levels, -levels)
        marginals = table.compute_quantiles(levels + points[:, :unit_count] * spans)
        marginals[:, :, unit] = values[:, None]
        marginals = np.sort(marginals.reshape(-1, unit_count), axis=1)[:, ::-1]
        bids = strategy.compute_bids(marginals, np.tile(points[:, unit_count:], (len(values), 1)))[:, unit]
        medians = np.quantile(bids.reshape(len(values), -1), 0.5, axis=1, method="lower")
        frames.append(pd.DataFrame({"unit": unit, "value": values, "bid": medians}))
    return pd.concat(frames)
