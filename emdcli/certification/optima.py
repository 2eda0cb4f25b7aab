"""Settings whose optimal strategyproof auction is known, up to the scale of the values."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from emdcli.certification.results import Optimum
from emdcli.mechanisms.auction_setting import AuctionSetting, AuctionShape
from emdcli.mechanisms.demand import DemandType, get_demand_type


class UniformSetting(NamedTuple):
    """One bidder with independent uniform values."""

    item_count: int
    demand: str = "additive"
    low: float = 0.0
    high: float | tuple[float, ...] = 1.0
    distance: float | None = None


_NULL_ENTRY = [0.0, 0.0, 0.0]
_LOTTERY_PRICE = (4 + sqrt(5.5)) / 3
"""The price of an even lottery over two items that are worth U[2, 3]."""
_LOTTERY_REVENUE = _LOTTERY_PRICE * (1 - 2 * (_LOTTERY_PRICE - 2) ** 2)

SINGLE_BIDDER_OPTIMA = {
    UniformSetting(2): Optimum(
        (12 + 2 * sqrt(2)) / 27,
        "Manelli and Vincent",
        [_NULL_ENTRY, [1, 0, 2 / 3], [0, 1, 2 / 3], [1, 1, (4 - sqrt(2)) / 3]],
    ),
    UniformSetting(2, low=4, high=(16, 7)): Optimum(
        88 / 9, "Daskalakis, Deckelbaum and Tzamos", [_NULL_ENTRY, [0.5, 1, 8], [1, 1, 12]]
    ),
    UniformSetting(2, "unit"): Optimum(
        2 / sqrt(27), "Pavlov", [_NULL_ENTRY, [1, 0, 1 / sqrt(3)], [0, 1, 1 / sqrt(3)]]
    ),
    UniformSetting(2, "unit", 2, 3): Optimum(
        _LOTTERY_REVENUE + 2 / 27,
        "Pavlov",
        [
            _NULL_ENTRY,
            [0.5, 0.5, _LOTTERY_PRICE],
            [1, 0, _LOTTERY_PRICE + 1 / 6],
            [0, 1, _LOTTERY_PRICE + 1 / 6],
        ],
    ),
    UniformSetting(2, "exactly"): Optimum(
        2 / 27,
        "Kash and Frongillo; one of several optimal menus",
        [[0.5, 0.5, 0], [1, 0, 1 / 6], [0, 1, 1 / 6]],
    ),
    UniformSetting(3): Optimum(0.87546, "the straight-jacket auction of Giannakopoulos and Koutsoupias"),
    UniformSetting(10): Optimum(3.478, "the straight-jacket auction, conjectured optimal", is_proved=False),
    UniformSetting(2, distance=0): Optimum(
        2 / 3 * sqrt(2 / 3), "the best price for the pair", [_NULL_ENTRY, [1, 1, sqrt(2 / 3)]]
    ),
    UniformSetting(2, "unit", 2, 3, distance=0): Optimum(
        _LOTTERY_REVENUE, "the best price for an even lottery", [_NULL_ENTRY, [0.5, 0.5, _LOTTERY_PRICE]]
    ),
}
YAO_OPTIMUM = Optimum(3.125, "Yao")


def find_known_optimum(setting: AuctionSetting, distance: float | None = None) -> Optimum | None:
    """Return the optimum for `setting`, or None if it is not known.

    If `distance` is given, the optimum is over fair auctions with that minimum distance between items.
    """
    shape, values = setting.shape, setting.item_values
    if not values.independent or values.count_available_samples(held_out=True) is not None:
        return None
    if distance is not None and distance >= 1 and shape.bidder_count == 1:
        distance = None  # No two probabilities differ by more than 1.
    if distance is None and _is_yao(setting):
        return YAO_OPTIMUM.scale_prices(float(shape.low.min()))
    if shape.bidder_count > 1 or not _is_uniform(setting):
        return None
    for case, optimum in SINGLE_BIDDER_OPTIMA.items():
        scale = float(shape.high.max() / np.max(case.high))
        if (
            (shape.item_count, distance) == (case.item_count, case.distance)
            and _has_equivalent_demand(shape, get_demand_type(case.demand))
            and np.allclose(shape.low / scale, case.low)
            and np.allclose(shape.high / scale, case.high)
        ):
            return optimum.scale_prices(scale)
    return None


def _has_equivalent_demand(shape: AuctionShape, demand: DemandType) -> bool:
    """Whether `shape` allows the same allocations as `demand` with k = 1."""
    actual = shape.demand_type
    return (actual.is_exact, actual.has_bundles) == (
        demand.is_exact,
        demand.has_bundles,
    ) and shape.k == demand.get_capacity(shape.item_count, 1)


def _is_uniform(setting: AuctionSetting) -> bool:
    values = setting.item_values
    levels = np.linspace(0.01, 0.99, 15)[:, None, None] * np.ones_like(values.low)
    return np.allclose((values.compute_quantiles(levels) - values.low) / (values.high - values.low), levels)


def _is_yao(setting: AuctionSetting) -> bool:
    shape = setting.shape
    if (shape.bidder_count, shape.item_count) != (2, 2) or not shape.demand_type.is_additive:
        return False
    expected = (shape.low.min() * np.array([1, 2]), [0.5, 0.5])
    atoms = (setting.item_values.get_atoms(*index) for index in np.ndindex(2, 2))
    return all(actual is not None and np.array_equal(actual, expected) for actual in atoms)
