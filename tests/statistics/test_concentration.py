import math

import numpy as np
import pytest

from emdcli.statistics.concentration import (
    compute_bernstein_radius,
    compute_betting_margin,
    compute_hoeffding_radius,
    compute_hoeffding_sample_count,
    compute_mean_interval,
)
from emdcli.statistics.intervals import Range


def test_hoeffding_sample_count_is_minimal():
    samples = compute_hoeffding_sample_count(0.02, 0.1)
    assert samples == 3745
    assert (
        compute_hoeffding_radius(330, samples, 0.1) <= 6.6 < compute_hoeffding_radius(330, samples - 1, 0.1)
    )


def test_bernstein_follows_maurer_and_pontil():
    log = math.log(40)
    assert compute_bernstein_radius(4.0, 10, 101, 0.1) == pytest.approx(
        math.sqrt(8 * log / 101) + 70 * log / 300
    )
    assert compute_mean_interval(np.array([0.3]), Range(0, 1), 0.1) == (0.3, 0, 1)


@pytest.mark.parametrize("probability", [0.002, 0.05, 0.5, 0.97])
def test_betting_margin_is_anytime_valid(probability):
    outcomes = np.random.default_rng(0).random((300, 1500)) < probability
    counts = np.arange(1.0, 1501)
    mean = outcomes.cumsum(axis=1) / counts
    variance = mean * (1 - mean)
    too_high = mean - compute_betting_margin(mean, variance, counts, 1500, 0.2) > probability
    too_low = mean + compute_betting_margin(1 - mean, variance, counts, 1500, 0.2) < probability
    assert too_high.any(axis=1).mean() <= 0.1
    assert too_low.any(axis=1).mean() <= 0.1


def test_log_wealth_exceeds_threshold_at_betting_lower_bound():
    samples = np.minimum(np.random.default_rng(1).lognormal(0, 1.5, 2000), 50)
    bound = samples.mean() - compute_betting_margin(
        samples.mean(), samples.var(), np.array(2000.0), 2000, 0.1
    )
    log_wealth = [
        np.log1p(fraction * (samples / bound - 1)).sum() for fraction in np.linspace(0.001, 0.9, 900)
    ]
    assert max(log_wealth) > math.log(2 / 0.1)


def test_betting_is_tighter_than_bernstein_on_heavy_tail():
    below, above = compute_betting_margin(np.array([1.5, 43.5]), np.array(9.0), np.array(5000.0), 5000, 0.05)
    assert below < above < 0.9 * compute_bernstein_radius(9.0, 45, 5000, 0.05)
