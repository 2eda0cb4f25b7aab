import numpy as np
import pytest

from emdcli.mechanisms.formats.custom import CustomRule
from emdcli.mechanisms.formats.gsp import GspRule
from emdcli.mechanisms.formats.llg import NearestBidRule, NearestVcgRule, NearestZeroRule
from emdcli.mechanisms.formats.multi_unit import DiscriminatoryRule, UniformPriceRule
from emdcli.mechanisms.formats.single_item import AllPayRule, FirstPriceRule, SecondPriceRule
from emdcli.runtime.errors import InputError

RESERVES = np.array([0.2, 0.1, 0.4])
GSP = GspRule(RESERVES, np.array([1.0, 0.5]), np.array([0.25, 1.0, 0.64]), 0.5)


def run_auctions(rule, bids, count=1):
    bids = np.reshape(bids, (1, rule.bidder_count, rule.unit_count)).repeat(count, axis=0)
    allocations, payments = rule.compute_outcomes(bids.astype(float), np.random.default_rng(0))
    return allocations.sum(axis=2).mean(axis=0), payments.mean(axis=0)


@pytest.mark.parametrize(
    ("rule", "bids", "allocations", "payments"),
    [
        (FirstPriceRule(RESERVES), [0.3, 0.25, 0.35], [1, 0, 0], [0.3, 0, 0]),
        (FirstPriceRule(RESERVES), [0.1, -1, 0.3], [0, 0, 0], [0, 0, 0]),
        (SecondPriceRule(RESERVES), [0.3, 0.25, 0.35], [1, 0, 0], [0.25, 0, 0]),
        (SecondPriceRule(RESERVES), [0.3, 0.25, 0.9], [0, 0, 1], [0, 0, 0.4]),
        (AllPayRule(RESERVES), [0.3, 0.25, 0.35], [1, 0, 0], [0.3, 0.25, 0]),
        (GSP, [1.0, 0.3, 0.5], [0.25, 0, 0.32], [0.25 * 0.4 / 0.5, 0, 0.32 * 0.4]),
        (DiscriminatoryRule(RESERVES, 2), [0.9, 0.5, 0.7, 0.6, 0.3, -1], [1, 1, 0], [0.9, 0.7, 0]),
        (UniformPriceRule(RESERVES, 2), [0.9, 0.8, 0.3, 0.1, 0.35, -1], [2, 0, 0], [0.6, 0, 0]),
        (NearestZeroRule(), [0.9, 0.2, 1.0], [1, 1, 0], [0.8, 0.2, 0]),
        (NearestBidRule(), [0.9, 0.2, 1.0], [1, 1, 0], [0.85, 0.15, 0]),
        (NearestBidRule(), [0.9, 0.2, 0.5], [1, 1, 0], [0.5, 0, 0]),
        (NearestVcgRule(), [0.9, 0.2, 0.5], [1, 1, 0], [0.4, 0.1, 0]),
        (NearestVcgRule(), [0.9, 0.2, 1.5], [0, 0, 1], [0, 0, 1.1]),
    ],
)
def test_outcomes_match_worked_examples(rule, bids, allocations, payments):
    np.testing.assert_allclose(run_auctions(rule, bids), [allocations, payments], atol=1e-12)


def run_first_price(bids, theta):
    wins = (np.arange(bids.shape[1]) == bids.argmax(axis=1)[:, None]) & (bids >= theta[0])
    return wins, wins * bids


def run_second_price(bids, theta):
    wins, _ = run_first_price(bids, theta)
    return wins, wins * np.maximum(np.sort(bids, axis=1)[:, -2:-1], theta[0])


@pytest.mark.parametrize("rule", [FirstPriceRule(np.zeros(3)), CustomRule(run_first_price, (0.0,), 3, 1, 1)])
def test_ties_are_broken_uniformly(rule):
    np.testing.assert_allclose(run_auctions(rule, [0.5] * 3, 20_000)[0], 1 / 3, atol=0.015)


@pytest.mark.parametrize(
    "rule",
    [
        *(rule(RESERVES) for rule in (FirstPriceRule, SecondPriceRule, AllPayRule)),
        GSP,
        *(rule(RESERVES, units) for rule in (DiscriminatoryRule, UniformPriceRule) for units in (2, 3)),
        *(rule() for rule in (NearestZeroRule, NearestBidRule, NearestVcgRule)),
    ],
    ids=lambda rule: f"{type(rule).__name__}-{rule.unit_count}",
)
@pytest.mark.parametrize("bidder", [0, 2])
def test_interim_formulas_match_simulation(rule, bidder):
    rng, weights, units = np.random.default_rng(1), rule.score_weights, np.arange(rule.unit_count)
    highs = np.array([1.0, 1.0, 2.0 if rule.structure == "smooth" else 0.8])
    bids = np.sort(rng.random((40_000, 3, rule.unit_count)), axis=2)[:, :, ::-1] * highs[:, None]
    own_bids = np.array([0.8, 0.6, 0.45])[units]
    scores = np.unique([*np.linspace(0, 2, 801), *(rule.reserves * weights), *(own_bids * weights[bidder])])
    submitted = np.where(bids >= rule.reserves[:, None], bids * weights[:, None], -1).transpose(1, 2, 0)
    cdfs = np.array([[np.searchsorted(np.sort(row), scores) for row in rows] for rows in submitted]) / len(
        bids
    )
    indices = np.searchsorted(scores, own_bids * weights[bidder])
    actual = [
        array[units, indices].sum()
        for array in rule.build_interim_function(bidder, scores, np.arange(3))(cdfs)
    ]
    bids[:, bidder] = own_bids
    allocations, payments = rule.compute_outcomes(bids, rng)
    assert actual == pytest.approx(
        [allocations[:, bidder].sum(axis=1).mean(), payments[:, bidder].mean()], abs=0.006
    )


def test_custom_rule_detects_reserve_anonymity_and_truthfulness():
    first, second = (
        CustomRule(function, (0.3,), 3, 1, 1) for function in (run_first_price, run_second_price)
    )
    assert first.reserves.tolist() == [0.3] * 3
    assert first.is_anonymous and not first.truthful_mask.any()
    assert second.truthful_mask.all()
    favouring = CustomRule(lambda bids, theta: run_first_price(bids * [1, 0.5], theta), (0.3,), 2, 1, 1)
    assert not favouring.is_anonymous
    assert favouring.reserves.tolist() == [0.3, 0.6]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda bids, theta: None, r"must return \(allocation, payments\)"),
        (lambda bids, theta: (bids, bids.sum(axis=1)), r"two numeric arrays of shape \(2048, 2\)"),
        (lambda bids, theta: (bids.T, bids.T), r"got a result of shape \(2, 2, 2048\)"),
        (lambda bids, theta: (bids + 1, bids), "returned allocation 1"),
        (lambda bids, theta: (bids, bids * np.nan), "returned payment nan for bidder 0"),
        (lambda bids, theta: (bids, -bids), "must be from 0 to 1"),
        (lambda bids, theta: (bids, 2 * bids), "domain.max_payment"),
        (lambda bids, theta: theta[3], "raised IndexError"),
    ],
)
def test_custom_rule_rejects_invalid_results(function, message):
    with pytest.raises(InputError, match=message):
        CustomRule(function, (0.3,), 2, 1, 1)
