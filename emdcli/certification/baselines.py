"""Reference revenues for a learned auction: strategyproof baselines, and the optimum where it is known."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from emdcli.certification.censoring import find_censored_profiles, is_capped
from emdcli.certification.optima import find_known_optimum
from emdcli.certification.results import BaselineRevenue, Optimum
from emdcli.mechanisms.auction_setting import AuctionSetting
from emdcli.mechanisms.base import Mechanism
from emdcli.mechanisms.fairness import Fairness
from emdcli.mechanisms.truthful.myerson import (
    BinnedDistribution,
    MyersonAuction,
    compute_expected_top_two,
    compute_marginals,
    convolve_distributions,
)
from emdcli.mechanisms.truthful.vcg import compute_vcg_revenue
from emdcli.runtime.arrays import Floats
from emdcli.runtime.random_streams import RandomStream, StreamSlice
from emdcli.statistics.concentration import compute_mean_interval
from emdcli.statistics.intervals import Interval, Range

VCG, ITEMWISE, BUNDLED = "VCG", "Item-wise Myerson", "Bundled Myerson"
MAX_SAMPLED_VALUES = 2_000_000
"""The maximum number of item values sampled for a baseline, unless they come from a file."""


def select_optimum(
    setting: AuctionSetting, mechanism: Mechanism, baselines: Mapping[str, BaselineRevenue]
) -> Optimum | None:
    """Return the optimum under `mechanism`'s fairness constraint; None if unknown or values are capped."""
    if is_capped(setting):
        return None
    if setting.shape.item_count == 1 and ITEMWISE in baselines and baselines[ITEMWISE].is_exact:
        return Optimum(baselines[ITEMWISE].mean, "Myerson")
    fairness = Fairness.from_mechanism(mechanism)
    return find_known_optimum(setting, fairness.min_distance if fairness else None)


def compute_baselines(
    setting: AuctionSetting, stream_slice: StreamSlice, delta: float
) -> dict[str, BaselineRevenue]:
    """Return each baseline's revenue by name: by integration if possible, else a 1 − `delta` interval.

    The interval uses `stream_slice`. Under a cap, `mean` is for the capped values, `low` holds for the
    uncapped ones, and `high` is None.
    """
    shape, values = setting.shape, setting.item_values
    row_count = values.count_available_samples(held_out=False)
    if (
        shape.demand_type.is_additive
        and values.independent
        and row_count is None
        and (exact_revenues := _integrate_revenues(setting))
    ):
        # Second prices and Myerson's optimal revenue never fall when values rise.
        return {
            name: _build_baseline(Interval(mean, mean, mean), setting, True)
            for name, mean in exact_revenues.items()
        }
    max_count = MAX_SAMPLED_VALUES // shape.low.size
    stream_slice = (
        stream_slice if row_count else replace(stream_slice, count=min(stream_slice.count, max_count))
    )
    profiles = setting.draw_profiles(stream_slice)
    revenues = {VCG: compute_vcg_revenue(shape, profiles)}
    if shape.demand_type.is_additive:
        training_values = setting.draw_profiles(
            RandomStream(stream_slice.stream.seed).take_slice(row_count or max_count)
        )
        is_pooled = values.symmetric_bidders
        by_item = [
            _compute_myerson_revenues(training_values[..., item], profiles[..., item], is_pooled)
            for item in range(shape.item_count)
        ]
        revenues[ITEMWISE] = np.sum(by_item, axis=0)
        revenues[BUNDLED] = _compute_myerson_revenues(training_values.sum(2), profiles.sum(2), is_pooled)
    bounds = Range(0.0, shape.max_welfare)
    intervals = {name: compute_mean_interval(revenue, bounds, delta) for name, revenue in revenues.items()}
    if is_capped(setting):
        # This auction's revenue may fall when a value rises, so a censored profile counts as 0.
        name = BUNDLED if shape.demand_type.is_additive else VCG
        uncensored_revenues = revenues[name] * ~find_censored_profiles(setting, stream_slice)
        low = min(intervals[name].mean, compute_mean_interval(uncensored_revenues, bounds, delta).low)
        intervals[name] = intervals[name]._replace(low=low)
    return {name: _build_baseline(interval, setting, False) for name, interval in intervals.items()}


def _build_baseline(interval: Interval, setting: AuctionSetting, is_exact: bool) -> BaselineRevenue:
    if is_capped(setting):
        return BaselineRevenue(interval.mean, interval.low, None, is_exact=False)
    return BaselineRevenue(interval.mean, interval.low, interval.high, is_exact)


def _integrate_revenues(setting: AuctionSetting) -> dict[str, float] | None:
    by_bidder = compute_marginals(setting.item_values)
    bundles = [bundle for bidder in by_bidder if (bundle := convolve_distributions(bidder))]
    if len(bundles) < len(by_bidder):
        return None
    by_item = list(zip(*by_bidder, strict=True))
    second_prices = (
        compute_expected_top_two(
            [marginal.means for marginal in item], [marginal.probabilities for marginal in item]
        )[1]
        for item in by_item
    )
    return {
        VCG: sum(second_prices),
        ITEMWISE: sum(MyersonAuction(item).compute_expected_revenue() for item in by_item),
        BUNDLED: MyersonAuction(bundles).compute_expected_revenue(),
    }


def _compute_myerson_revenues(training_values: Floats, held_out_values: Floats, is_pooled: bool) -> Floats:
    """Fit Myerson's auction to `training_values`; return its revenue per held-out row (rows, bidders)."""
    if is_pooled:
        bidders = [BinnedDistribution.from_atoms(training_values)] * training_values.shape[1]
    else:
        bidders = [BinnedDistribution.from_atoms(column) for column in training_values.T]
    return MyersonAuction(bidders).compute_payments(held_out_values).sum(1)
