"""VCG with reserves as an assignment problem, against enumeration and SciPy's solver."""

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment

from emdcli.mechanisms import serialization
from emdcli.mechanisms.auction_setting import AuctionShape
from emdcli.mechanisms.feasibility import enumerate_assignments, require_feasible
from emdcli.mechanisms.truthful.assignment import AssignmentAuction
from emdcli.runtime.errors import InputError

SMALL_SHAPES = [
    (1, 3, "unit", 1),
    (3, 4, "unit", 1),
    (5, 2, "unit", 1),
    (3, 4, "at_most", 2),
    (2, 5, "exactly", 2),
    (3, 3, "exactly", 1),
]
LARGE_SHAPES = [(32, 32, "unit", 1), (10, 100, "at_most", 7), (11, 40, "exactly", 3), (300, 3, "unit", 1)]


def create_auction(rng, dimensions, on_grid):
    """On the grid all arithmetic is exact, so ties are frequent."""
    size = dimensions[:2]
    low = rng.choice([0.0, 0.25, 1.0], size)
    reserves = rng.integers(-2, 8, size) / 4 if on_grid else rng.uniform(-0.5, 2, size)
    weights = rng.choice([0.5, 1.0, 2.0], size[0]) if on_grid else rng.uniform(0.3, 3, size[0])
    return AssignmentAuction(AuctionShape(*dimensions, low, low + 1), reserves, weights)


def sample_bids(rng, shape, profile_count, on_grid):
    """Includes both ends of the range, and bids above it."""
    size = (profile_count, *shape.low.shape)
    grid = rng.choice([0, 0, 0.25, 0.5, 0.75, 1, 1, 3], size)
    return shape.low + (grid if on_grid else np.where(rng.random(size) < 0.2, grid, rng.random(size)))


def run_auction(mechanism, bids):
    allocation, payments = mechanism(torch.tensor(bids))
    require_feasible(mechanism.shape, allocation, payments)
    return allocation.numpy(), payments.numpy()


def maximise_score(shape, scores):
    if shape.low.size <= 12:
        return np.einsum("aij,pij->ap", enumerate_assignments(shape), scores).max(0)
    matrices = (scores if shape.demand_type.is_exact else scores.clip(min=0)).repeat(shape.k, axis=1)
    return np.array([matrix[linear_sum_assignment(matrix, maximize=True)].sum() for matrix in matrices])


@pytest.mark.parametrize("on_grid", [False, True])
@pytest.mark.parametrize("dimensions", SMALL_SHAPES + LARGE_SHAPES)
def test_outcomes_equal_an_independent_affine_maximiser(dimensions, on_grid):
    rng = np.random.default_rng(0)
    for _ in range(8 if dimensions in SMALL_SHAPES else 1):
        mechanism = create_auction(rng, dimensions, on_grid)
        shape, table = mechanism.shape, mechanism.build_rule_tables()["assignment_reserves"]
        reserves, weights, low = (
            table[name].to_numpy().reshape(shape.low.shape) for name in ("reserve", "weight", "lowest_bid")
        )
        bids = sample_bids(rng, shape, 60 if dimensions in SMALL_SHAPES else 4, on_grid)
        allocation, payments = run_auction(mechanism, bids)
        maxima = maximise_score(shape, weights * (bids - reserves))
        np.testing.assert_allclose((allocation * weights * (bids - reserves)).sum((1, 2)), maxima, atol=1e-11)
        for bidder in range(shape.bidder_count):
            replaced = np.where(np.arange(shape.bidder_count)[:, None] == bidder, low, bids)
            utilities = (maxima - maximise_score(shape, weights * (replaced - reserves))) / weights[bidder, 0]
            expected = (allocation * bids)[:, bidder].sum(1) - utilities
            np.testing.assert_allclose(payments[:, bidder], expected, atol=1e-11)


@pytest.mark.parametrize("on_grid", [False, True])
@pytest.mark.parametrize("dimensions", SMALL_SHAPES + LARGE_SHAPES)
def test_no_misreport_gains_and_truthful_utility_is_nonnegative(dimensions, on_grid):
    rng = np.random.default_rng(1)
    mechanism, rows = (
        create_auction(rng, dimensions, on_grid),
        np.arange(300 if dimensions in SMALL_SHAPES else 20),
    )
    shape = mechanism.shape
    values = sample_bids(rng, shape, len(rows), on_grid)
    allocation, payments = run_auction(mechanism, values)
    utilities = (values * allocation).sum(2) - payments
    assert utilities.min() >= -1e-12 and payments.min() >= 0
    for _ in range(4):
        bidders = rng.integers(shape.bidder_count, size=len(rows))
        own, low = values[rows, bidders], shape.low[bidders]
        other, mask = sample_bids(rng, shape, len(rows), on_grid)[rows, bidders], rng.random(own.shape) < 0.5
        shaded = low + (own - low) * rng.random((len(rows), 1))
        for misreport in (np.where(mask, other, own), shaded, low, np.where(mask, 1e18, low)):
            bids = values.copy()
            bids[rows, bidders] = misreport
            allocation, payments = run_auction(mechanism, bids)
            assert ((values * allocation).sum(2) - payments - utilities)[rows, bidders].max() <= 1e-11


def test_saved_auction_loads_and_a_nonpositive_weight_is_rejected(tmp_path):
    rng, path = np.random.default_rng(2), tmp_path / "mechanism.npz"
    mechanism = create_auction(rng, (3, 4, "at_most", 2), False)
    serialization.save_mechanism(mechanism, path)
    bids = sample_bids(rng, mechanism.shape, 50, False)
    np.testing.assert_equal(
        run_auction(serialization.read_mechanism(path), bids), run_auction(mechanism, bids)
    )
    mechanism.weights[0] = 0
    serialization.save_mechanism(mechanism, path)
    with pytest.raises(InputError, match="weights must be above 0"):
        serialization.read_mechanism(path)
