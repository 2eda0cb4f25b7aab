"""Betting confidence bounds (Waudby-Smith and Ramdas 2024) on the mean of small non-negative samples."""

import math

import numpy as np
lazy from scipy.optimize import brentq

from emdcli.runtime.arrays import Floats
from emdcli.statistics.intervals import Range

BET_FRACTIONS = np.geomspace(0.01, 0.95, 8)


def compute_regret_interval(samples: Floats, max_regret: float, delta: float) -> Range:
    """Return a 1 − δ interval for the mean μ of independent `samples` in [0, `max_regret`].

    The lower bound needs no range: Π (1 − λ + λxᵢ/μ), averaged over `BET_FRACTIONS` λ, is positive with mean
    1, so it is below 2/δ with probability 1 − δ/2.
    """
    mean, high = float(samples.mean()), compute_expectation_bound(samples, max_regret, delta / 2)

    def compute_log_excess(fraction_of_mean: float) -> float:
        returns = samples / mean / fraction_of_mean - 1
        log_wealth = [np.log1p(fraction * returns).sum() for fraction in BET_FRACTIONS]
        return float(np.logaddexp.reduce(log_wealth)) - math.log(2 * len(BET_FRACTIONS) / delta)

    if mean == 0 or compute_log_excess(1e-9) <= 0:
        return Range(0.0, max(mean, high))
    return Range(mean * brentq(compute_log_excess, 1e-9, 1), max(mean, high))


def compute_expectation_bound(samples: Floats, maximum: float, delta: float) -> float:
    """Return a 1 − δ upper confidence bound on the mean μ of independent `samples` ≤ `maximum`.

    For c > `maximum`, Π (c − xᵢ)/(c − μ) is positive with mean 1, so by Markov's inequality it is below 1/δ.
    For rare, small regrets this is several times tighter than a Bernstein radius.
    """
    if maximum == 0:
        return 0.0
    offset = 1.05 * maximum
    log_mean = float(np.log(offset - samples).mean())
    return min(maximum, offset - math.exp(log_mean + math.log(delta) / len(samples)))
