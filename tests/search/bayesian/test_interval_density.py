import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emdcli.search.bayesian.interval_density import compute_interval_density
from emdcli.statistics.intervals import Range


def test_worked_example():
    assert compute_interval_density(0.1, 0.6, Range(0, 1), 0.1) == pytest.approx(
        (0.38, 0.19218, 1.8, 0.2), abs=1e-5
    )


def test_zero_width_interval_is_point_mass():
    assert compute_interval_density(0.3, 0.3, Range(0, 1), 0.1)[:2] == (0.3, 0)


def test_interval_covering_range_is_uniform():
    assert compute_interval_density(-5, math.inf, Range(2, 4), 0.1) == pytest.approx(
        (3, 2 / math.sqrt(12), 0.5, 0)
    )


def test_std_is_stable_for_large_offset():
    result = compute_interval_density(1e9 + 0.1, 1e9 + 0.6, Range(1e9, 1e9 + 1), 0.1)
    assert result.std == pytest.approx(0.19218, abs=1e-5)


@given(st.floats(-1, 1), st.floats(0.1, 1.5), st.floats(0.01, 0.9))
def test_moments_match_numerical_integration(low, width, delta):
    result = compute_interval_density(low, low + width, Range(-1, 3), delta)
    x = np.linspace(-1, 3, 200_001)
    density = np.where((low <= x) & (x <= low + width), (1 - delta) / width, delta / (4 - width))
    mean = np.average(x, weights=density)
    std = np.sqrt(np.average((x - mean) ** 2, weights=density))
    assert result[:2] == pytest.approx((mean, std), abs=1e-3)
