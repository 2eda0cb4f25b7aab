"""Tables that show where a policy's held-out gain comes from. They are descriptive, and certify nothing."""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np
lazy import pandas as pd

from emdcli.domains.bid_logs.log import Auctions, BidLog
from emdcli.domains.bid_logs.policy import LOGGED_POLICY, ReservePolicy
from emdcli.runtime.arrays import Bools, Floats

FACTORS = np.arange(21) / 10

type OutcomePredictor = Callable[[ReservePolicy], Floats]
"""Returns (3, auctions): revenue, sale and buyer's surplus."""


def build_segment_table(
    log: BidLog, policy: ReservePolicy, predict_outcomes: OutcomePredictor, delta: float | None
) -> pd.DataFrame:
    """Return one row per held-out segment, by descending `contribution` to the gain per auction.

    `delta` sets the normal interval of each segment's gain; None omits it, as a model's rows are no samples.
    """
    auctions, leaves = log.held_out, log.segments.leaves
    changes = predict_outcomes(policy)[:2] - predict_outcomes(LOGGED_POLICY)[:2]
    counts = np.bincount(auctions.segments, minlength=len(leaves))

    def average_by_segment(values: Floats | Bools) -> Floats:
        return np.bincount(auctions.segments, values, len(leaves)) / np.maximum(counts, 1)

    gains, logged_fill_rates = average_by_segment(changes[0]), average_by_segment(auctions.logged.first > 0)
    columns = {
        "segment": [" | ".join(labels) or "all" for labels in leaves],
        "auctions": counts,
        "logged_reserve": average_by_segment(auctions.reserves / auctions.scales),
        "reserve": policy.get_leaf_reserves(log),
        "logged_revenue": average_by_segment(log.get_logged_prices(auctions)),
        "gain": gains,
        "contribution": gains * counts / len(auctions),
        "logged_fill_rate": logged_fill_rates,
        "fill_rate": logged_fill_rates + average_by_segment(changes[1]),
    }
    if delta is not None:
        variances = np.maximum(average_by_segment(changes[0] ** 2) - gains**2, 0) / np.maximum(counts - 1, 1)
        radii = np.where(counts >= 30, -NormalDist().inv_cdf(delta / 2) * np.sqrt(variances), np.nan)
        columns |= {"gain_low": gains - radii, "gain_high": gains + radii}
    return pd.DataFrame(columns)[counts > 0].sort_values("contribution", ascending=False, kind="stable")


def build_sensitivity_table(
    log: BidLog, auctions: Auctions, policy: ReservePolicy, predict_outcomes: OutcomePredictor
) -> pd.DataFrame:
    """Return the change from the logged outcomes of `auctions` when all reserves are scaled by a factor."""
    logged = predict_outcomes(LOGGED_POLICY).mean(axis=1)
    offsets = np.array([0.0, np.mean(auctions.logged.first > 0), logged[2]]) - logged
    rows = [
        predict_outcomes(policy.scale_reserves(factor, keeps_logged=not log.includes_rejected_bids)).mean(
            axis=1
        )
        + offsets
        for factor in FACTORS.tolist()
    ]
    return pd.DataFrame(
        np.column_stack([FACTORS, rows]), columns=["factor", "gain", "fill_rate", "buyer_surplus"]
    )
