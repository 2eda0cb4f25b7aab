import numpy as np
import pytest

from emdcli.certification.reserves.evaluation import evaluate_by_model
from emdcli.domains.bid_logs.log import ASCENDING, FIRST_PRICE
from emdcli.domains.bid_logs.models import structural
from emdcli.domains.bid_logs.models.cells import compute_symmetric_curves
from emdcli.domains.bid_logs.policy import LOGGED_POLICY, SET, ReservePolicy
from emdcli.games.bayes_nash.distributions import QuantileTable
from emdcli.games.bayes_nash.first_price import compute_reserve_curve
from emdcli.runtime.errors import InputError
from tests.simulated_logs import (
    build_frame,
    certify_log,
    compute_bids,
    compute_uniform_revenue,
    draw_uniform_values,
    read_log,
)

KINDS = [ASCENDING, FIRST_PRICE]


@pytest.fixture(autouse=True)
def use_fewer_replicates(monkeypatch):
    monkeypatch.setattr(structural, "REPLICATE_COUNT", 30)


def get_statuses(certificate):
    return [check.status for check in certificate.evaluation.checks]


def assert_gain_is_near(certificate, expected_gain):
    assert certificate.is_recommended, certificate.warnings
    gain = certificate.evaluation.gains[1, 0]
    assert gain.mean == pytest.approx(expected_gain, abs=gain.high - gain.low)
    assert gain.high - gain.low < 0.5 * expected_gain


def test_symmetric_curves_match_the_closed_form_and_the_solver():
    reserves = np.array([0.0, 0.3, 0.5, 0.9])
    uniform = QuantileTable(np.linspace(0, 1, 257), np.linspace(0, 1, 257))
    revenues, fill_rates, _ = compute_symmetric_curves(uniform, np.array([0, 0.25, 0, 0.75]), reserves)
    expected = 0.25 * compute_uniform_revenue(reserves, 1) + 0.75 * compute_uniform_revenue(reserves, 3)
    assert revenues == pytest.approx(expected, abs=1e-4)
    assert fill_rates == pytest.approx(1 - 0.25 * reserves - 0.75 * reserves**3)
    skewed = QuantileTable.from_samples(np.random.default_rng(0).beta(2, 5, 5000))
    solved = compute_reserve_curve([skewed], [3], reserves)
    expected = np.array([solved.revenues, solved.fill_rates, solved.buyer_surpluses])
    assert compute_symmetric_curves(skewed, np.eye(4)[3], reserves) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("reserve_range", [(0.0, 0.0), (0.3, 0.3), (0.0, 0.4)])
def test_the_optimal_reserve_is_found_under_any_logged_reserves(kind, reserve_range):
    reserves = np.random.default_rng(5).uniform(*reserve_range, 20_000)
    bids = compute_bids(kind, draw_uniform_values(20_000, 3), reserves)
    certificate = certify_log(build_frame(bids, reserve=reserves), kind)
    assert certificate.candidate.default == pytest.approx(0.5, abs=0.05)
    gain = (
        compute_uniform_revenue(certificate.candidate.default, 3)
        - compute_uniform_revenue(reserves, 3).mean()
    )
    assert_gain_is_near(certificate, gain / np.mean(1 - reserves**3))


@pytest.mark.parametrize("kind", KINDS)
def test_a_single_bidder_who_bids_the_reserve_is_not_valued_at_it(kind):
    counts = np.random.default_rng(2).integers(1, 4, 12_000)
    bids = compute_bids(kind, draw_uniform_values(12_000, 3), 0.1, counts)
    certificate = certify_log(build_frame(bids), kind, reserve=0.1)
    assert certificate.candidate.default == pytest.approx(0.5, abs=0.05)
    gains = compute_uniform_revenue(certificate.candidate.default, counts) - compute_uniform_revenue(
        0.1, counts
    )
    assert_gain_is_near(certificate, gains.mean() / np.mean(1 - 0.1**counts))


def test_unequal_first_price_bidders_are_inferred_separately():
    highs = np.array([1.0, 4.0])
    values = draw_uniform_values(20_000, 2) * highs
    bids = values / (1 + np.sqrt(1 - (highs**-2 - highs[::-1] ** -2) * values**2))
    log = read_log(build_frame(bids), FIRST_PRICE, reserve=0)
    model, policies = structural.StructuralModel(log, log.held_out), [LOGGED_POLICY, ReservePolicy(SET, 2.0)]
    metrics = evaluate_by_model(model, policies, 0.1, np.random.default_rng(0)).metrics[1]
    assert metrics.revenue.mean == pytest.approx(1.0, rel=0.03)
    assert metrics.fill_rate.mean == pytest.approx(0.5, abs=0.02)
    assert not certify_log(build_frame(bids), FIRST_PRICE, reserve=0, bidder_column=None).is_recommended


@pytest.mark.parametrize("kind", KINDS)
def test_unequal_lots_fail_until_a_column_explains_them(kind):
    lots = np.random.default_rng(3).choice([1.0, 2.0, 4.0], 6000)
    frame = build_frame(compute_bids(kind, draw_uniform_values(6000, 3)) * lots[:, None], size=lots)
    certificate = certify_log(frame, kind, reserve=0, assume_independent=True)
    assert get_statuses(certificate) == ["failed" if kind == FIRST_PRICE else "passed", "failed"]
    assert (certificate.is_recommended, certificate.documents) == (False, {})
    assert "values.scale_column" in certificate.warnings[0]

    scaled = certify_log(frame, kind, reserve=0, scale_column="size")
    assert scaled.candidate.default == pytest.approx(0.5, abs=0.06)
    assert_gain_is_near(scaled, lots.mean() * (compute_uniform_revenue(scaled.candidate.default, 3) - 0.5))
    segmented = certify_log(frame, kind, reserve=0, segment_columns=["size"])
    assert segmented.is_recommended
    assert [segmented.candidate.get_segment_reserve((size,)) for size in "124"] == pytest.approx(
        [0.5, 1, 2], rel=0.15
    )


def test_prices_across_bidder_counts_reveal_unequal_lots():
    rng = np.random.default_rng(4)
    bids = np.sort(compute_bids(ASCENDING, draw_uniform_values(6000, 5), 0.0, rng.integers(2, 6, 6000)))
    bids[:, :3] *= 0.1  # The lower bidders stop early, so their bids test nothing.
    assert get_statuses(certify_log(build_frame(bids), ASCENDING, reserve=0)) == ["passed", "passed"]
    unequal = certify_log(build_frame(bids * rng.lognormal(0, 0.6, (6000, 1))), ASCENDING, reserve=0)
    assert "number of bidders" in unequal.warnings[0]


def test_two_ascending_bidders_need_the_independence_assumption():
    values = np.sort(100 * draw_uniform_values(1000, 2))
    frame = build_frame(np.minimum(values, values[:, :1] + 1))
    assert "values.assume_independent=true" in certify_log(frame, ASCENDING, reserve=0).warnings[0]
    certificate = certify_log(frame, ASCENDING, reserve=0, assume_independent=True)
    assert certificate.is_recommended
    assert 35 < certificate.candidate.default < 65
    assert certificate.worst_case_gain.high < 0


def test_opening_bids_that_rarely_bind_do_not_fail_the_checks():
    rng = np.random.default_rng(0)
    opening_bids, values = rng.choice([0.01, 1, 50, 100], (600, 1)), rng.lognormal(5, 0.3, (600, 8))
    values *= values >= opening_bids
    bids = np.minimum(values, np.maximum(np.sort(values)[:, -2:-1] + 2.5, opening_bids))
    certificate = certify_log(build_frame(bids, openbid=opening_bids[:, 0]), ASCENDING)
    assert get_statuses(certificate) == ["passed", "passed"]
    assert not certificate.is_recommended


def test_zero_bids_are_not_rivals():
    frame = build_frame(np.c_[5 * draw_uniform_values(3000, 2), np.full((3000, 2), -1.0)])
    certificate = certify_log(frame.assign(bid=frame.bid.clip(lower=0)), FIRST_PRICE, reserve=0)
    assert certificate.evaluation.metrics[0].revenue.mean == pytest.approx(10 / 3, abs=0.1)
    assert_gain_is_near(certificate, 10 / 12)


def test_too_few_contested_auctions_are_rejected():
    with pytest.raises(InputError, match="bids that met a rival"):
        certify_log(build_frame(draw_uniform_values(200, 1)), FIRST_PRICE, skip_checks="winners_only")


def test_timber_auctions_fail_the_checks(reference_data):
    keys = {"bid_column": "actual_bid", "bidder_column": None, "scale_column": "adv_value"}
    assert (
        get_statuses(certify_log(str(reference_data / "timber_bids.csv"), FIRST_PRICE, **keys))
        == ["failed"] * 2
    )
