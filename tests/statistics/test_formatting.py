import math

import numpy as np
import pytest

from emdcli.statistics import formatting


def generate_floats():
    rng = np.random.default_rng(0)
    random = rng.standard_normal(500) * 10.0 ** rng.integers(-30, 30, 500)
    round_numbers = np.array([0.1, 0.3, 1.0, 150.0, 1e-5, 1e-7, 1e16, -0.25])
    return [*random, *round_numbers, *np.nextafter(round_numbers, 0), *np.nextafter(round_numbers, np.inf)]


@pytest.mark.parametrize("digits", [1, 3, 5])
def test_bounds_round_outward_by_less_than_one_unit_in_the_last_digit(digits):
    for value in generate_floats():
        low = float(formatting.format_lower_bound(value, digits))
        high = float(formatting.format_upper_bound(value, digits))
        assert low <= value <= high
        assert high - low <= 1.001 * abs(value) * 10 ** (1 - digits)


def test_designs_parse_back_exactly():
    assert all(float(formatting.format_exact(value)) == value for value in generate_floats())
    design = formatting.format_design("abcd", [np.float64(149.99), 150.0, 3, "first"])
    assert design == "a = 149.99, b = 150, c = 3, d = first"


@pytest.mark.parametrize(
    ("interval", "expected"),
    [
        ((0.5, 0.41239, 0.61231), "0.5000 [0.4123, 0.6124]"),
        ((1.5, 1.2, None), "1.500 [1.200, ∞)"),
        ((-1.5, -math.inf, 0.0), "-1.500 (-∞, 0]"),
        ((None, 1.25e-7, 1.00001e-6), "[1.25e-7, 1.001e-6]"),
        ((1000.025, 1000.011, 1000.039), "1000.02 [1000.01, 1000.04]"),
    ],
)
def test_interval_format(interval, expected):
    assert formatting.format_interval(*interval) == expected


def test_estimates_keep_their_significant_digits():
    formatted = [formatting.format_number(x) for x in (81.0449, 0.00012346, 12345.6, 9.99999, 0.0, math.nan)]
    assert formatted == ["81.04", "0.0001235", "12346", "10.00", "0", ""]


def test_interval_predicates():
    assert formatting.describe_interval(0.12349, 0.56781) == "is between 0.1234 and 0.5679"
    assert formatting.describe_interval(0.12349, math.inf) == "is at least 0.1234"
    assert formatting.describe_interval(None, 0.56781) == "is at most 0.5679"
    assert formatting.describe_interval(None, None) == "has no finite bound"


def test_probabilities_never_round_to_certainty():
    assert formatting.format_probability(delta=0.07) == "0.93"
    assert formatting.format_probability(delta=1e-20) == "0." + "9" * 20
    assert formatting.format_percentage(1e-6) == "0.00010%"
