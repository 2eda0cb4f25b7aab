"""First-price revenue, fill rate and surplus at many reserves, fast enough for a bootstrap."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emdcli.games.bayes_nash.distributions import QuantileTable
from emdcli.games.bayes_nash.shooting import Shooter
from emdcli.runtime.arrays import Floats
from emdcli.runtime.errors import require_input

BISECTION_COUNT = 24


@dataclass(frozen=True)
class ReserveCurve:
    """Expectations per auction in equilibrium; each array has one entry per reserve."""

    revenues: Floats
    fill_rates: Floats
    buyer_surpluses: Floats


def compute_reserve_curve(
    value_tables: Sequence[QuantileTable],
    bidder_counts: Sequence[int],
    reserves: Floats,
    step_count: int = 128,
) -> ReserveCurve:
    """Solve a risk-neutral first-price auction at each common reserve, without a convergence test.

    Args:
        value_tables: One distribution per class of bidders, such as `QuantileTable.from_samples(values)`.
            The time is proportional to their total number of knots plus `step_count`.
        bidder_counts: The number of bidders in each class; 0 omits the class.
        reserves: (reserves,), none negative.
        step_count: The resolution of the integration.

    Raises:
        InputError: If there is no bidder, or a count or a reserve is negative.
    """
    counts, reserves = np.asarray(bidder_counts, dtype=np.int64), np.asarray(reserves, dtype=np.float64)
    require_input(
        counts.shape == (len(value_tables),) and counts.sum() > 0 and counts.min() >= 0,
        f"bidder_counts must be {len(value_tables)} non-negative counts, not all 0; got {bidder_counts}",
    )
    require_input(np.all((reserves >= 0) & np.isfinite(reserves)), "reserves must be finite and at least 0")
    tables, counts = [value_tables[index] for index in np.flatnonzero(counts).tolist()], counts[counts > 0]
    shooter = Shooter(tables, counts, step_count, BISECTION_COUNT)
    results = np.empty((3, len(reserves)))
    for index, reserve in enumerate(reserves.tolist()):
        bid_tables = shooter.solve_first_price(reserve)
        levels = np.array([table.levels for table in bid_tables])
        abstention_levels = [table.compute_cdf(reserve, strict=True) for table in tables]
        levels = np.maximum(levels, np.array(abstention_levels)[:, None])
        # The first segment is the atom at the lowest bid, where a lone bidder's values may span a wide range.
        atom = np.linspace(levels[:, 0], levels[:, 1], step_count, endpoint=False, axis=1)
        levels = np.hstack([atom, levels[:, 1:]])
        bids = np.pad(bid_tables[0].values, (step_count - 1, 0), mode="edge")
        winning_cdf = np.prod(levels ** counts[:, None], axis=0)
        midpoints = (levels[:, 1:] + levels[:, :-1]) / 2
        values = np.array(
            [table.compute_quantiles(row) for table, row in zip(tables, midpoints, strict=True)]
        )
        hazards = counts[:, None] * np.diff(levels) / np.maximum(midpoints, 1e-300)
        masses = np.diff(winning_cdf) * hazards / np.maximum(hazards.sum(axis=0), 1e-300)
        prices = np.minimum((bids[1:] + bids[:-1]) / 2, values)
        results[:, index] = np.vdot(masses, prices), 1 - winning_cdf[0], np.vdot(masses, values - prices)
    return ReserveCurve(*results)
