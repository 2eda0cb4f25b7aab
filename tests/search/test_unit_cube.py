from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emdcli.games.design_space import DesignSpace, Parameter
from emdcli.search.bayesian.skopt_search import create_skopt_space
from emdcli.search.design_sampling import sample_new_design
from emdcli.search.unit_cube import UnitCubeTransform

SPACE = DesignSpace(
    (
        Parameter("real", -0.1, 0.2),
        Parameter("count", 1.5, 5, kind="integer"),
        Parameter("rule", kind="categorical", choices=("a", 2, "c")),
        Parameter("pinned", 3, 3),
    )
)
CUBE = UnitCubeTransform(SPACE)


@given(st.lists(st.floats(-1, 2), min_size=4, max_size=4))
def test_snapped_point_round_trips_through_valid_design(position):
    point = CUBE.snap_points(np.array(position))
    theta = CUBE.decode_point(point)
    assert SPACE.validate_design("theta", theta) == theta
    assert CUBE.encode_design(theta) == pytest.approx(point, abs=2e-5)
    assert CUBE.from_codes(CUBE.to_codes(point)) == pytest.approx(point)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (0.5, 1.5, 0.83333),
        (0, 1000, 333.33),
        (0, 1e9, 333330000),
        (-2e-7, 0, -1.33333e-7),
        (7, 7.001, 7.00033333),
    ],
)
def test_real_designs_are_rounded_to_five_digits_of_the_range(low, high, expected):
    cube = UnitCubeTransform(DesignSpace((Parameter("x", low, high),)))
    assert cube.decode_point(np.array([1 / 3])) == (expected,)


def test_rounding_keeps_the_bounds_reachable_and_never_leaves_them():
    cube = UnitCubeTransform(DesignSpace((Parameter("x", 1 / 3, 5 / 3),)))
    designs = [cube.decode_point(np.array([position]))[0] for position in (0, 1e-9, 1 - 1e-9, 1)]
    assert designs == [1 / 3, 1 / 3, 5 / 3, 5 / 3]


def test_categories_are_equidistant():
    a, *others = (CUBE.encode_design((0.0, 2, rule, 3.0)) for rule in ("a", 2, "c"))
    assert CUBE.compute_distances(a, np.array(others)).tolist() == [1, 1]


def test_small_perturbations_reach_other_integers_and_categories():
    centres = np.tile(CUBE.encode_design((0.0, 3, "a", 3.0)), (200, 1))
    designs = [
        CUBE.decode_point(point) for point in CUBE.perturb_points(centres, 1e-6, np.random.default_rng(0))
    ]
    assert {2, 4} <= {theta[1] for theta in designs}
    assert {theta[2] for theta in designs} == {"a", 2, "c"}


def test_random_designs_are_uniform():
    rng = np.random.default_rng(0)
    reals, counts, rules, _ = zip(*(sample_new_design(CUBE, set(), rng) for _ in range(900)), strict=True)
    assert np.quantile(reals, [0, 0.5, 1]) == pytest.approx([-0.1, 0.05, 0.2], abs=0.02)
    assert Counter(counts) == pytest.approx(dict.fromkeys([2, 3, 4, 5], 225), abs=45)
    assert Counter(rules) == pytest.approx(dict.fromkeys(["a", 2, "c"], 300), abs=45)


def test_random_designs_equal_those_of_scikit_optimize():
    space = create_skopt_space(CUBE)
    for seed in range(50):
        (codes,) = space.rvs(random_state=np.random.RandomState(np.random.PCG64(seed)))
        expected = CUBE.decode_point(CUBE.from_codes(codes))
        assert sample_new_design(CUBE, set(), np.random.default_rng(seed)) == expected


@pytest.mark.parametrize("is_listed", [False, True])
def test_sampling_finds_the_last_design_and_then_returns_none(is_listed):
    designs = tuple((index,) for index in range(5000))
    cube = UnitCubeTransform(
        DesignSpace((Parameter("count", 0, 4999, kind="integer"),), designs if is_listed else None)
    )
    rng = np.random.default_rng(0)
    assert sample_new_design(cube, set(designs) - {(17,)}, rng) == (17,)
    assert sample_new_design(cube, set(designs), rng) is None
