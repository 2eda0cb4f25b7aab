"""Known equilibria of sealed-bid auctions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import solve_ivp

from emdcli.games.bayes_nash.solver import Solution
from emdcli.runtime.arrays import Floats
from emdcli.values.uniform import UniformValues

type BidFunction = Callable[[Floats], Floats]


class ClosedForm(NamedTuple):
    """`settings` of `SealedBidAuction`, a design, and the equilibrium bids of the first bidders."""

    settings: dict[str, Any]
    theta: tuple[float, ...]
    bid_functions: list[BidFunction]


def build_unequal_bid(high: float, rival_high: float) -> BidFunction:
    return lambda v: v / (1 + np.sqrt(1 - (1 / high**2 - 1 / rival_high**2) * v**2))


CLOSED_FORMS = {
    "first price, 2 bidders": ClosedForm({}, (0.0,), [lambda v: v / 2]),
    "first price, 10 bidders": ClosedForm({"bidders": 10}, (0.0,), [lambda v: 0.9 * v]),
    "first price, 3 bidders, reserve 0.4": ClosedForm(
        {"bidders": 3}, (0.4,), [lambda v: 2 * v / 3 + 0.4**3 / (3 * v**2)]
    ),
    "first price, 3 bidders, risk exponent 0.5": ClosedForm(
        {"bidders": 3, "risk_exponent": 0.5}, (0.0,), [lambda v: 0.8 * v]
    ),
    "first price, U[0, 1] against U[0, 2]": ClosedForm(
        {"values": UniformValues(high=[[1], [2]])}, (0.0,), [build_unequal_bid(1, 2), build_unequal_bid(2, 1)]
    ),
    "all-pay, 2 bidders": ClosedForm({"format": "all_pay"}, (0.0,), [lambda v: v**2 / 2]),
    "all-pay, 5 bidders": ClosedForm({"format": "all_pay", "bidders": 5}, (0.0,), [lambda v: 0.8 * v**5]),
}
LLG_CLOSED_FORMS = {
    "LLG nearest-zero": ClosedForm(
        {"format": "llg_nearest_zero"}, (), [lambda v: np.maximum(0, 1 + np.log(v))]
    ),
    "LLG nearest-bid": ClosedForm({"format": "llg_nearest_bid"}, (), [lambda v: np.log(2 / (2 - v))]),
    "LLG nearest-VCG": ClosedForm(
        {"format": "llg_nearest_vcg"}, (), [lambda v: np.maximum(0, v - 3 + 8**0.5)]
    ),
}


def measure_bid_error(solution: Solution, bid_functions: list[BidFunction]) -> float:
    """Return the largest RMS bid error of a bidder, over evenly spaced values above its reserve."""
    game, errors = solution.game, []
    for bidder, function in enumerate(bid_functions):
        values = np.linspace(game.rule.reserves[bidder], game.max_values[bidder], 2001)[1:, None]
        bids = solution.selected.strategies[game.class_indices[bidder]].compute_bids(
            values, np.full_like(values, 0.5)
        )
        errors.append(np.sqrt(np.mean((bids - function(values)) ** 2)))
    return float(max(errors))


def solve_differential_equations(highs: list[float]) -> list[BidFunction]:
    """First-price bids of U[0, high] bidders who share the highest bid, from SciPy's DOP853 integrator.

    The inverse bid functions satisfy φᵢ' = φᵢ · (Σⱼ 1/(φⱼ − b) / (n − 1) − 1/(φᵢ − b)).
    """

    def compute_slopes(bid: float, values: Floats) -> Floats:
        inverse_margins = 1 / (values - bid)
        return values * (inverse_margins.sum() / (len(highs) - 1) - inverse_margins)

    def compute_margin(bid: float, values: Floats) -> float:
        return min(values) - 1.02 * bid

    compute_margin.terminal = True  # type: ignore[attr-defined]
    options = {"method": "DOP853", "rtol": 1e-10, "atol": 1e-12, "events": compute_margin}
    low, high = 0.0, min(highs) / 1.03
    for _ in range(34):
        middle = (low + high) / 2
        is_too_high = solve_ivp(compute_slopes, (middle, 0.0), highs, **options).status == 1
        low, high = (low, middle) if is_too_high else (middle, high)
    # The solution is unstable near 0, where the bid functions are linear.
    path = solve_ivp(compute_slopes, (low, 0.0), highs, t_eval=np.linspace(low, low / 20, 2000), **options)
    bids = np.append(0.0, path.t[::-1])

    def build_bid_function(inverse_bids: Floats) -> BidFunction:
        return lambda values: np.interp(values, np.append(0.0, inverse_bids[::-1]), bids)

    return [build_bid_function(row) for row in path.y]
