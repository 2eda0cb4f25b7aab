import copy
import itertools

import numpy as np
import pandas as pd
import pytest
import torch

from emdcli.mechanisms.auction_setting import AuctionShape
from emdcli.mechanisms.truthful.myerson import BinnedDistribution
from emdcli.mechanisms.truthful.tariff import TariffAuction
from emdcli.mechanisms.truthful.tariff_fallback import MyersonRule
from emdcli.mechanisms.truthful.tariff_rule import TariffRule
from emdcli.mechanisms.truthful.tariff_tables import build_worked_auction
from emdcli.runtime.errors import InputError

SMALL_SIZES = [(1, 1), (1, 4), (2, 2), (2, 3), (3, 2), (4, 1)]
LARGE_SIZES = [(3, 10), (3, 50), (10, 100), (30, 10)]


def create_shape(rng, bidder_count, item_count):
    low = rng.choice([0.0, 0.25, 1.0], (bidder_count, item_count))
    return AuctionShape(bidder_count, item_count, "additive", item_count, low, low + 1)


def create_tariff_auction(rng, bidder_count, item_count, on_grid=False):
    """On the grid, all arithmetic is exact, so ties between regimes, bidders and reserves are frequent."""
    shape, regime_count = create_shape(rng, bidder_count, item_count), rng.integers(1, 10)
    reserves = rng.uniform(-0.5, 2, (regime_count, bidder_count, rng.choice([1, item_count])))
    weights = rng.choice([0.5, 1.0, 2.0], bidder_count) if on_grid else rng.uniform(0.3, 3, bidder_count)
    # Centred fees let several regimes win at every size.
    centre = TariffRule(reserves, np.zeros(regime_count), weights).compute_regime_scores(
        shape.low[None] + 0.5
    )
    fees = centre[:, 0] + rng.uniform(-0.5, 0.5, regime_count)
    if on_grid:
        reserves, fees = np.round(4 * reserves) / 4, np.round(4 * fees) / 4
    return TariffAuction(shape, "tariff", {"reserves": reserves, "fees": fees, "weights": weights})


def create_myerson_auction(rng, bidder_count, item_count, bundled):
    mechanism = TariffAuction(create_shape(rng, bidder_count, item_count))
    scale = item_count if bundled else 1
    distributions = [BinnedDistribution.from_atoms(scale * rng.integers(0, 9, 12) / 4) for _ in range(3)]
    indices = rng.integers(3, size=(bidder_count, 1 if bundled else item_count))
    name = "bundled_myerson" if bundled else "itemwise_myerson"
    mechanism.set_rule(name, MyersonRule.from_distributions(distributions, indices))
    return mechanism


def sample_bids(rng, shape, profile_count, on_grid=False):
    """Includes both ends of the range, and bids above it."""
    size = (profile_count, *shape.low.shape)
    grid = rng.choice([0, 0, 0.25, 0.5, 0.75, 1, 1, 3], size)
    return shape.low + (grid if on_grid else np.where(rng.random(size) < 0.2, grid, rng.random(size)))


def run_auction(mechanism, bids):
    return tuple(tensor.numpy() for tensor in mechanism(torch.tensor(bids)))


def assert_truthful(rng, mechanism, on_grid, profile_count, misreport_count):
    shape, rows = mechanism.shape, np.arange(profile_count)
    values = sample_bids(rng, shape, profile_count, on_grid)
    allocation, payments = run_auction(mechanism, values)
    utilities = (values * allocation).sum(2) - payments
    assert set(np.unique(allocation.sum(1))) <= {0, 1}
    assert payments.min() >= 0
    assert utilities.min() >= -1e-12
    for _ in range(misreport_count):
        bidders = rng.integers(shape.bidder_count, size=profile_count)
        own, low = values[rows, bidders], shape.low[bidders]
        other = sample_bids(rng, shape, profile_count, on_grid)[rows, bidders]
        mask = rng.random(own.shape) < rng.random()
        nearby = np.maximum(own + rng.normal(0, 0.05, own.shape), low)
        shaded = low + (own - low) * rng.random((profile_count, 1))
        for misreport in (np.where(mask, other, own), nearby, shaded, np.where(mask, 1e18, low), low):
            bids = values.copy()
            bids[rows, bidders] = misreport
            allocation, payments = run_auction(mechanism, bids)
            gains = (values * allocation).sum(2) - payments - utilities
            assert gains[rows, bidders].max() <= 1e-11


@pytest.mark.parametrize("on_grid", [False, True])
@pytest.mark.parametrize("size", SMALL_SIZES + LARGE_SIZES)
def test_no_misreport_gains_and_truthful_utility_is_nonnegative(size, on_grid):
    rng = np.random.default_rng(size)
    for _ in range(8 if size in SMALL_SIZES else 2):
        assert_truthful(rng, create_tariff_auction(rng, *size, on_grid), on_grid, 67, 3)


@pytest.mark.parametrize("bundled", [False, True])
@pytest.mark.parametrize("size", [(1, 2), (2, 2), (3, 4)])
def test_myerson_rules_are_truthful(size, bundled):
    rng = np.random.default_rng(size)
    for on_grid in (False, True):
        assert_truthful(rng, create_myerson_auction(rng, *size, bundled), on_grid, 200, 3)


@pytest.mark.parametrize("on_grid", [False, True])
@pytest.mark.parametrize("size", SMALL_SIZES)
def test_outcomes_equal_a_brute_force_affine_maximiser(size, on_grid):
    rng, (bidder_count, item_count) = np.random.default_rng(size), size
    winners = np.array(list(itertools.product(range(-1, bidder_count), repeat=item_count)))
    menu = (winners[:, None] == np.arange(bidder_count)[:, None]).astype(float)
    for _ in range(10):
        mechanism = create_tariff_auction(rng, *size, on_grid)
        rule, bids = mechanism.rule, sample_bids(rng, mechanism.shape, 45, on_grid)
        weighted_menu = menu * rule.weights[:, None]
        boosts = (-rule.fees - (weighted_menu[:, None] * rule.reserves).sum((2, 3))).max(1)
        scores = np.einsum("pij,aij->pa", bids, weighted_menu) + boosts
        allocation, payments = run_auction(mechanism, bids)
        chosen = (allocation[:, None] == menu).all((2, 3)).argmax(1)
        np.testing.assert_array_equal(allocation, menu[chosen])
        np.testing.assert_allclose(scores[np.arange(len(bids)), chosen], scores.max(1), atol=1e-12)
        for bidder in range(bidder_count):
            lowered = bids.copy()
            lowered[:, bidder] = mechanism.shape.low[bidder]
            without_bidder = (np.einsum("pij,aij->pa", lowered, weighted_menu) + boosts).max(1)
            utility = (scores.max(1) - without_bidder) / rule.weights[bidder]
            expected = (bids * allocation)[:, bidder].sum(1) - utility
            np.testing.assert_allclose(payments[:, bidder], expected, atol=1e-12)


def rebuild_outcome(table, bids):
    """The documented rule, in plain Python, from the rows of tariffs.csv alone."""

    def maximise(bids):
        fees, winners = {}, {}
        for row in table:
            fees[row.regime] = row.fee
            score = row.weight * (bids[row.bidder, row.item] - row.reserve)
            items = winners.setdefault(row.regime, {})
            if score >= 0 and (row.item not in items or score > items[row.item][0]):
                items[row.item] = (score, row.bidder)
        totals = {
            regime: sum(score for score, _ in winners[regime].values()) - fees[regime] for regime in fees
        }
        regime = max(totals, key=totals.get)
        return totals[regime], winners[regime]

    total, winners = maximise(bids)
    allocation, payments = np.zeros_like(bids), []
    for item, (_, bidder) in winners.items():
        allocation[bidder, item] = 1
    for bidder in range(len(bids)):
        rows = [row for row in table if row.regime == 0 and row.bidder == bidder]
        lowered = bids.copy()
        lowered[bidder] = [row.lowest_bid for row in rows]
        payments.append(bids[bidder] @ allocation[bidder] - (total - maximise(lowered)[0]) / rows[0].weight)
    return allocation, payments


@pytest.mark.parametrize("on_grid", [False, True])
@pytest.mark.parametrize("size", [(1, 3), (2, 2), (3, 4)])
def test_outcomes_can_be_rebuilt_from_the_csv_file_alone(size, on_grid, tmp_path):
    rng = np.random.default_rng(size)
    for _ in range(3):
        mechanism = create_tariff_auction(rng, *size, on_grid)
        mechanism.build_rule_tables()["tariffs"].to_csv(tmp_path / "tariffs.csv", index=False)
        table = list(pd.read_csv(tmp_path / "tariffs.csv").itertuples())
        bids = sample_bids(rng, mechanism.shape, 30, on_grid)
        for profile, allocation, payments in zip(bids, *run_auction(mechanism, bids), strict=True):
            rebuilt_allocation, rebuilt_payments = rebuild_outcome(table, profile)
            np.testing.assert_array_equal(rebuilt_allocation, allocation)
            np.testing.assert_allclose(rebuilt_payments, payments, atol=1e-12)


def test_worked_auction_of_a_bundle_discount():
    shape = AuctionShape(2, 2, "additive", 2, np.zeros((2, 2)), np.ones((2, 2)))
    reserves = np.array([[[0.7], [0.7]], [[0.0], [1.0]], [[1.0], [0.0]]])
    mechanism = TariffAuction(shape, "tariff", {"reserves": reserves, "fees": [0, 1, 1], "weights": [1, 1]})
    table = build_worked_auction(mechanism.rule, mechanism.shape.low, np.array([[0.9, 0.6], [0.1, 0.8]]))
    assert table.wins.tolist() == [True, True, False, False]
    assert table.regime.tolist() == [1] * 4
    np.testing.assert_allclose(table.score, 0.5)
    np.testing.assert_allclose(table.score_without_bidder, [0.1, 0.1, 0.5, 0.5])
    np.testing.assert_allclose(table.payment, [1.1, 1.1, 0, 0])


def test_myerson_rule_and_its_table_match_the_closed_form():
    shape = AuctionShape(2, 2, "additive", 2, np.zeros((2, 2)), np.full((2, 2), 4.0))
    mechanism = TariffAuction(shape)
    # Values 1, 2, 3, 4 with equal probability have virtual values −2, 0, 2, 4.
    rule = MyersonRule.from_distributions(
        [BinnedDistribution.from_atoms(np.arange(1.0, 5))], np.zeros((2, 2), int)
    )
    mechanism.set_rule("itemwise_myerson", rule)
    allocation, payments = run_auction(mechanism, np.array([[[3.5, 2.0], [9.0, 2.9]]]))
    assert allocation.tolist() == [[[0, 0], [1, 0]]]
    assert payments.tolist() == [[0, 4]]
    table = mechanism.build_rule_tables()["virtual_values"]
    assert table.to_numpy().tolist() == [["all", "all", 3, 2], ["all", "all", 4, 4]]


def test_default_rule_is_vcg_and_does_not_clamp():
    mechanism = TariffAuction(AuctionShape(3, 1, "additive", 1, np.zeros((3, 1)), np.ones((3, 1))))
    allocation, payments = mechanism(torch.tensor([[[5.0], [7.0], [0.5]]]))
    assert allocation.tolist() == [[[0], [1], [0]]]
    assert payments.tolist() == [[0, 5, 0]]
    assert mechanism(torch.zeros(0, 3, 1))[1].shape == (0, 3)


def test_normalising_a_rule_keeps_its_outcomes():
    rng = np.random.default_rng(0)
    for size in SMALL_SIZES:
        mechanism = create_tariff_auction(rng, *size)
        rule, low = mechanism.rule, mechanism.shape.low
        bids = low + rng.random((100, *size))
        expected, actual = rule.compute_outcomes(bids, low), rule.normalise(low).compute_outcomes(bids, low)
        np.testing.assert_array_equal(actual.winners, expected.winners)
        np.testing.assert_allclose(actual.payments, expected.payments, atol=1e-12)
        assert rule.normalise(low).reserves.min() >= low.min() - 1e-12


@pytest.mark.parametrize("kind", ["tariff", "itemwise", "bundled"])
def test_mechanism_is_restored_from_its_options_and_arrays(kind):
    rng = np.random.default_rng(1)
    mechanism = (
        create_tariff_auction(rng, 2, 3)
        if kind == "tariff"
        else create_myerson_auction(rng, 2, 3, kind == "bundled")
    )
    arrays = {name: tensor.numpy() for name, tensor in mechanism.state_dict().items()}
    restored = TariffAuction(mechanism.shape, **TariffAuction.infer_options(arrays) | mechanism.options)
    bids = sample_bids(rng, mechanism.shape, 50)
    for other in (restored, copy.deepcopy(mechanism)):
        np.testing.assert_equal(run_auction(other, bids), run_auction(mechanism, bids))


def test_loading_a_state_dict_replaces_the_rule():
    mechanism = TariffAuction(AuctionShape(1, 1, "additive", 1, np.zeros((1, 1)), np.ones((1, 1))))
    mechanism.load_state_dict(mechanism.state_dict() | {"reserves": torch.full((1, 1, 1), 0.5)})
    assert mechanism(torch.ones(1, 1, 1))[1].item() == 0.5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weights": [1, 0]}, "above 0"),
        ({"weights": [1]}, "needs reserves"),
        ({"fees": [0, 0]}, "needs reserves"),
        ({"reserves": np.zeros((1, 2, 2))}, "needs reserves"),
        ({"fees": [np.nan]}, "finite"),
        ({"menu": [0]}, "has the arrays"),
    ],
)
def test_invalid_tariff_arrays_are_rejected(changes, message):
    arrays = {"reserves": np.zeros((1, 2, 3)), "fees": [0], "weights": [1, 1]} | changes
    with pytest.raises(InputError, match=message):
        TariffAuction(create_shape(np.random.default_rng(0), 2, 3), "tariff", arrays)


@pytest.mark.parametrize(
    "changes", [{"thresholds": [2, 1]}, {"probabilities": [1, 0]}, {"spans": [[[0, 3]]]}]
)
def test_invalid_myerson_arrays_are_rejected(changes):
    arrays = {"thresholds": [1, 2], "probabilities": [0.5, 0.5], "spans": [[[0, 2]]]} | changes
    with pytest.raises(InputError, match="each span"):
        TariffAuction(create_shape(np.random.default_rng(0), 1, 1), "itemwise_myerson", arrays)


@pytest.mark.parametrize("lowest_bid", [0.1, 0.7])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_only_finite_bids_from_the_lowest_upwards_are_accepted(dtype, lowest_bid):
    mechanism = TariffAuction(AuctionShape(1, 1, "additive", 1, np.full((1, 1), lowest_bid), np.ones((1, 1))))
    assert mechanism(torch.full((1, 1, 1), lowest_bid, dtype=dtype))[1].item() == pytest.approx(lowest_bid)
    for bid in (lowest_bid - 0.001, np.nan, np.inf):
        with pytest.raises(InputError, match="NaN, infinite or below"):
            mechanism(torch.full((1, 1, 1), bid, dtype=dtype))
    with pytest.raises(InputError, match="must have shape"):
        mechanism(torch.ones(1, 2, 1))
