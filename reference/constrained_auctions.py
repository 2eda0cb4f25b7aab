"""Second-price auctions with a binding constraint on the fill rate, whose optima have closed forms.

With two truthful bidders, values uniform on [0, h] and a reserve of q·h, the expected revenue is
h (1/3 + q² − 4q³/3), and the item is sold with probability 1 − q².
"""

import numpy as np
from scipy.optimize import brentq

from emdcli.runtime.arrays import Floats

BID_FRACTIONS = {"truthful": 1.0, "half": 0.5}


def compute_revenue(quantiles: Floats, highs: Floats) -> float:
    """Return the revenue of items with values up to `highs`, and reserves `quantiles` × `highs`."""
    return float(highs @ (1 / 3 + quantiles**2 - 4 * quantiles**3 / 3))


def compute_fill_rate(quantiles: Floats) -> float:
    """Return the expected fraction of the items that is sold."""
    return float(1 - np.mean(quantiles**2))


def compute_optimal_revenue(highs: Floats, min_fill_rate: float) -> float:
    """Return the maximum revenue under a binding `min_fill_rate`, by its Lagrange multiplier h (1 − 2q)."""

    def compute_quantiles(multiplier: float) -> Floats:
        return np.maximum(1 - multiplier / highs, 0) / 2

    multiplier = brentq(lambda x: compute_fill_rate(compute_quantiles(x)) - min_fill_rate, 0, highs.max())
    return compute_revenue(compute_quantiles(multiplier), highs)


class SecondPriceGame:
    """One item, and two bidders who bid their value or half of it. Truthful bidding is dominant."""

    players = 2
    symmetric = True
    utility_range = (0, 1)

    def __init__(self) -> None:
        self.strategies = list(BID_FRACTIONS)
        self.parameters = {"reserve": (0.0, 1.0)}
        self.metric_ranges = {"revenue": (0, 1), "fill_rate": (0, 1)}

    def simulate(
        self, theta: dict[str, float], profile: list[str], rng: np.random.Generator, count: int
    ) -> tuple[Floats, dict[str, Floats]]:
        values = rng.random((count, 2))
        bids = values * [BID_FRACTIONS[strategy] for strategy in profile]
        prices = np.maximum(bids[:, ::-1], theta["reserve"])
        is_winner = (bids > prices).astype(float)
        metrics = {"revenue": (is_winner * prices).sum(axis=1), "fill_rate": is_winner.sum(axis=1)}
        return is_winner * (values - prices), metrics
