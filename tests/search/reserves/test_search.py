import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emdcli.certification.reserves.evaluation import replay_policy
from emdcli.domains.bid_logs.policy import RAISE, SET
from emdcli.search.reserves.line_search import FOLD_COUNT, RevenueFunctions
from emdcli.search.reserves.rules import Rounding
from emdcli.search.reserves.search import ReserveSearch
from tests.simulated_logs import build_frame, compute_uniform_revenue, draw_uniform_values, fit_policy


@given(st.integers(0, 10_000))
def test_the_line_search_matches_brute_force_with_ties(seed):
    rng = np.random.default_rng(seed)
    prices, bids = (
        np.sort(rng.integers(0, 8, (2, 40)), axis=0) + np.array([[0.0], [1.0]]) * (seed % 2) + [[0], [0]]
    )
    bids, groups, folds = np.maximum(bids, 1), rng.integers(3, size=40), rng.integers(FOLD_COUNT, size=40)
    functions = RevenueFunctions.from_arrays(bids, prices, rng.uniform(1, 2, 40), rng.uniform(0, 3, 40))
    best = functions.find_best_reserves(groups, 4, folds)
    assert np.isnan(best[:, 3]).all()
    for fold, group in np.ndindex(FOLD_COUNT + 1, 3):
        mask = (groups == group) & (folds != fold)
        expected = max(functions.compute_revenues(reserve)[mask].sum() for reserve in np.arange(0, 10, 0.5))
        assert functions.compute_revenues(best[fold, group])[mask].sum() == pytest.approx(expected)


@pytest.mark.parametrize(("sigma", "min_share"), [(0.3, 0.9), (0.0, None)])
def test_shrinkage_gains_on_unequal_segments_and_loses_little_on_equal_ones(sigma, min_share):
    rng = np.random.default_rng(0)
    shares, highs = 1 / np.arange(1, 501), rng.lognormal(0, sigma, 500)
    shares /= shares.sum()
    segments = rng.choice(500, 100_000, p=shares)
    frame = build_frame(rng.random((100_000, 2)) * highs[segments, None], slot=segments)
    _, policy, _ = fit_policy(frame, reserve=0, segment_columns="slot")

    def compute_revenue(reserves):
        return shares @ (highs * compute_uniform_revenue(reserves / highs))

    revenue = compute_revenue(np.array([policy.get_segment_reserve((str(index),)) for index in range(500)]))
    single = max(map(compute_revenue, np.linspace(0.3, 0.8, 101)))
    assert revenue >= (
        single + min_share * (compute_revenue(highs / 2) - single) if min_share else 0.995 * single
    )


def test_a_segment_of_another_shape_gets_its_own_price_point():
    values, is_fixed = 200 * draw_uniform_values(6000, 1), np.arange(6000) % 3 == 0
    values[is_fixed] = 149.99
    frame = build_frame(values, slot=np.where(is_fixed, "fixed", "uniform"))
    _, policy, _ = fit_policy(frame, reserve=0, segment_columns="slot", skip_checks="winners_only")
    assert policy.get_segment_reserve(("fixed",)) == 149.99
    assert policy.get_segment_reserve(("uniform",)) == pytest.approx(100, abs=12)


def test_an_unseen_segment_inherits_from_its_parent_and_else_gets_the_default():
    rng = np.random.default_rng(1)
    is_video = rng.random(8000) < 0.5
    values = draw_uniform_values(8000, 2) * np.where(is_video, 10, 1)[:, None]
    frame = build_frame(values, media=np.where(is_video, "video", "banner"), slot=rng.integers(40, size=8000))
    _, policy, _ = fit_policy(frame, reserve=0, segment_columns=["media", "slot"])
    assert [policy.get_segment_reserve((media, "new")) for media in ("banner", "video")] == pytest.approx(
        [0.5, 5], rel=0.15
    )
    assert policy.get_segment_reserve(("audio", "1")) == policy.default


def test_the_rule_limit_keeps_the_most_valuable_rules():
    segments = np.arange(20_000) % 10
    values = draw_uniform_values(20_000, 2) * np.array([1, 1, 1, 1, 1, 1, 1, 1.5, 2, 3])[segments, None]
    _, policy, _ = fit_policy(
        build_frame(values, slot=segments),
        search=ReserveSearch(max_rules=3),
        reserve=0,
        segment_columns="slot",
    )
    assert set(policy.segment_rules) == {("8",), ("9",)}


def test_reserves_per_bidder_approach_the_monopoly_prices():
    frame = build_frame(draw_uniform_values(30_000, 2) * [1, 4])
    log, policy, _ = fit_policy(frame, has_bidder_reserves=True, reserve=0)
    reserves = [policy.bidder_rules.get(((), name), policy.default) for name in ("b0", "b1")]
    assert reserves == pytest.approx([0.5, 2.0], rel=0.15)
    # The strong bidder pays 2 half of the time; otherwise the weak one pays 0.5 half of the time.
    assert replay_policy(log, log.held_out, policy)[0].mean() == pytest.approx(1.125, abs=0.025)


def test_lower_reserves_are_found_only_if_the_log_has_the_rejected_bids():
    frame = build_frame(draw_uniform_values(10_000, 2), floor=0.8)
    assert fit_policy(frame)[1].default >= 0.8
    policy = fit_policy(frame, includes_rejected_bids=True)[1]
    assert (policy.action, policy.default) == (SET, pytest.approx(0.5, abs=0.05))


def test_reserves_are_set_if_segments_determine_todays_and_else_raised():
    is_large = np.arange(6000) % 2 == 0
    values = draw_uniform_values(6000, 2) * np.where(is_large, 10, 1)[:, None]
    frame = build_frame(values, floor=np.where(is_large, 7.0, 0.1), slot=is_large.astype(int))
    assert fit_policy(frame)[1].action == RAISE
    policy = fit_policy(frame, segment_columns="slot")[1]
    assert policy.action == SET
    assert [policy.get_segment_reserve((slot,)) for slot in "01"] == pytest.approx([0.5, 7.0], rel=0.12)
    assert policy.get_segment_reserve(("1",)) >= 7


@given(st.floats(1e-9, 1e12))
def test_rounding_down_loses_under_a_thousandth(reserve):
    rounded = Rounding().round_down(np.array([reserve]))[0]
    assert 0.999 * reserve <= rounded <= reserve
    assert float(f"{rounded:.7g}") == rounded
