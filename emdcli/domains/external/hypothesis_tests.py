"""Finite-sample hypothesis tests of a simulator's declarations.

Each test rejects a true null hypothesis with probability at most `alpha`, for any distribution of the
samples: constant, discrete, rare-event or heavy-tailed.
"""

import math

import numpy as np
lazy from scipy.special import betaln, gammaln

from emdcli.runtime.arrays import Bools, Floats, Ints

RELATIVE_TOLERANCE = 1e-6
"""Differences below this fraction of a quantity's magnitude are floating-point error, also in float32."""
QUANTILES = (0.0, 0.25, 0.5, 0.75)
PRIOR_CONCENTRATIONS = np.array([0.1, 2.0, 20.0, 200.0])


def compute_log_permutation_count(counts: Ints) -> float:
    """The logarithm of the number of distinct orderings of a multiset with these multiplicities."""
    return float(gammaln(counts.sum() + 1) - gammaln(counts + 1).sum())


def find_dependence(samples: Floats, tolerance: float, alpha: float) -> str | None:
    """Test that `samples` (calls, draws) are exchangeable, as independent draws of one distribution are.

    The samples are thresholded at order statistics. Given the number of ones, every arrangement of the bits
    is equally likely under the null hypothesis, so any other model's likelihood ratio is an e-value
    (Vovk and Wang 2021), which exceeds 1 / alpha with probability at most alpha. Each alternative model is
    beta-Bernoulli, with one rate per context.

    Returns the context that predicts a draw: "index" (its index in the call), "call" or "lag" (an earlier
    draw of the same call). Returns None if the test does not reject.
    """
    thresholds = [*(np.quantile(samples, QUANTILES, method="lower") + tolerance), samples.max() - tolerance]
    call_count, draw_count = samples.shape
    lags = {1, draw_count // 2} if draw_count > 1 else set()
    critical_value = math.log(len(thresholds) * (2 + len(lags)) * len(PRIOR_CONCENTRATIONS) / alpha)
    log_e_values = {"index": 0.0, "call": 0.0, "lag": 0.0}
    for threshold in set(thresholds):
        bits = samples > threshold
        if bits.all() or not bits.any():
            continue
        tables = [("index", bits.sum(axis=0), call_count), ("call", bits.sum(axis=1), draw_count)]
        tables += [("lag", *_count_by_lagged_bit(bits, lag)) for lag in lags]
        for context, one_counts, totals in tables:
            log_e_values[context] = max(log_e_values[context], _compute_log_e_value(bits, one_counts, totals))
    context = max(log_e_values, key=log_e_values.__getitem__)
    return context if log_e_values[context] > critical_value else None


def find_nonzero_mean(differences: Floats, tolerances: Floats, alpha: float) -> int | None:
    """Test that each column of `differences` (independent draws, quantities) is symmetric about zero.

    Given the magnitudes, the signs are fair coins, so the self-normalised sum exceeds t with probability at
    most 2 exp(-t² / 2) (Efron 1969). Returns the most significant column, or None if none is significant.
    """
    differences = np.where(np.abs(differences) > tolerances, differences, 0.0)
    norms = np.linalg.norm(differences, axis=0)
    statistics = np.abs(differences.sum(axis=0)) / np.where(norms > 0, norms, 1.0)
    column = int(statistics.argmax())
    return column if statistics[column] ** 2 > 2 * math.log(2 * len(statistics) / alpha) else None


def _count_by_lagged_bit(bits: Bools, lag: int) -> tuple[Ints, Ints]:
    """Ones and totals among the bits that follow a one, that follow a zero, and that have no predecessor."""
    earlier, later = bits[:, :-lag], bits[:, lag:]
    groups = (later[earlier], later[~earlier], bits[:, :lag])
    return np.array([np.count_nonzero(group) for group in groups]), np.array([group.size for group in groups])


def _compute_log_e_value(bits: Bools, one_counts: Ints, totals: Ints | int) -> float:
    one_count = int(one_counts.sum())
    a = PRIOR_CONCENTRATIONS[:, None] * one_count / bits.size
    b = PRIOR_CONCENTRATIONS[:, None] - a
    log_likelihoods = (betaln(a + one_counts, b + totals - one_counts) - betaln(a, b)).sum(axis=1)
    log_arrangement_count = compute_log_permutation_count(np.array([one_count, bits.size - one_count]))
    return float(log_likelihoods.max()) + log_arrangement_count
