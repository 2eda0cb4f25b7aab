import io
import itertools
import json

import numpy as np
import pandas as pd
import pytest

from emdcli.certification.reserves.certifier import certify_policy
from emdcli.domains.bid_logs.log import ASCENDING, FIRST_PRICE, SECOND_PRICE
from emdcli.domains.bid_logs.models import structural
from emdcli.domains.bid_logs.policy import RAISE, SET, ReservePolicy
from emdcli.search.reserves.search import ReserveSearch
from tests.simulated_logs import (
    build_frame,
    certify_log,
    compute_bids,
    compute_uniform_revenue,
    draw_uniform_values,
    fit_policy,
)

SEGMENT_KEYS = {"segment_columns": ["media_type", "slot"], "time_column": "time"}
PREBID_KEYS = SEGMENT_KEYS | {"prebid_fields": {"slot": "adUnitCode"}}


def create_segmented_frame(slots=("top", "side", "a|b", "late")):
    """The last slot appears only in the held-out half."""
    rng, times = np.random.default_rng(0), np.arange(4000)
    slot_indices, is_video = rng.integers(3 + (times >= 2000)), rng.random(4000) < 0.4
    values = draw_uniform_values(4000, 2) * [1, 2] * ((1 + slot_indices) * (1 + 3 * is_video))[:, None]
    media_types = np.where(is_video, "video", "banner")
    return build_frame(
        values, media_type=media_types, slot=np.array(slots)[slot_indices], time=times, floor=0.2
    )


def replay_held_out_gain(frame, get_reserve):
    """Replay with plain Python, independently of the package."""
    gains = []
    for _, group in itertools.groupby(frame[frame.time >= 2000].itertuples(), lambda row: row.auction):
        rows, prices = list(group), []
        for lookup in (get_reserve, lambda row: row.floor):
            bids = sorted((row.bid, lookup(row)) for row in rows if row.bid >= lookup(row))
            prices.append(max([bids[-1][1], *(bid for bid, _ in bids[:-1])]) if bids else 0.0)
        gains.append(prices[0] - prices[1])
    return np.mean(gains)


@pytest.mark.parametrize("has_bidder_reserves", [False, True])
@pytest.mark.parametrize("search", [ReserveSearch(), ReserveSearch(max_rules=4), ReserveSearch(action=RAISE)])
def test_reserves_csv_holds_exactly_the_certified_policy(search, has_bidder_reserves):
    frame = create_segmented_frame()
    certificate = certify_log(frame, search=search, has_bidder_reserves=has_bidder_reserves, **SEGMENT_KEYS)
    rules = pd.read_csv(io.StringIO(certificate.documents["reserves.csv"])).to_dict("records")
    assert 1 < len(rules) == certificate.candidate.rule_count <= (search.max_rules or 100)
    columns = ["media_type", "slot", *["bidder"] * has_bidder_reserves]

    def get_reserve(row):
        rule = next(
            rule for rule in rules if all(rule[name] in ("*", getattr(row, name)) for name in columns)
        )
        return max(rule["reserve"], row.floor if rule["action"] == RAISE else 0)

    gain = certificate.evaluation.gains[1, 0].mean
    assert replay_held_out_gain(frame, get_reserve) == pytest.approx(gain, rel=1e-12)
    assert certificate.tables["segments"]["contribution"].sum() == pytest.approx(gain)


def test_prebid_floors_hold_exactly_the_certified_policy():
    frame = create_segmented_frame()
    frame[["bid", "floor"]] /= 1000
    certificate = certify_log(frame.assign(currency="eur"), cpm_factor=1000, **PREBID_KEYS)
    document = json.loads(certificate.documents["prebid_floors.json"])
    (group,) = document["modelGroups"]
    assert (document["currency"], document["floorsSchemaVersion"], group["modelWeight"]) == ("EUR", 2, 100)
    assert group["schema"] == {"fields": ["mediaType", "adUnitCode"], "delimiter": "^"}

    def get_reserve(row):
        keys = map("^".join, itertools.product((row.media_type, "*"), (row.slot, "*")))
        return next((group["values"][key] for key in keys if key in group["values"]), group["default"]) / 1000

    assert replay_held_out_gain(frame, get_reserve) == pytest.approx(
        certificate.evaluation.gains[1, 0].mean, rel=1e-12
    )


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        (SEGMENT_KEYS, "values.prebid_fields"),
        (PREBID_KEYS | {"has_bidder_reserves": True}, "per bidder"),
        (PREBID_KEYS | {"search": ReserveSearch(action=RAISE)}, "raises today's reserves"),
        (PREBID_KEYS | {"cpm_factor": 0.001}, "4 decimals"),
        (SEGMENT_KEYS | {"prebid_fields": {"slot": "size"}}, "never match"),
    ],
)
def test_a_policy_that_prebid_cannot_express_has_only_the_csv(keys, reason):
    certificate = certify_log(create_segmented_frame(), **keys)
    assert list(certificate.documents) == ["reserves.csv"]
    assert reason in certificate.prebid_obstacle


def test_prebid_floors_fit_the_default_limits_of_prebid_server():
    segments = np.arange(60_000) % 1500
    values = draw_uniform_values(60_000, 2) * np.random.default_rng(1).lognormal(0, 0.5, 1500)[segments, None]
    for name_length in (4, 150):
        frame = build_frame(values, domain=np.char.zfill(segments.astype(str), name_length))
        text = certify_log(frame, reserve=0, segment_columns="domain").documents["prebid_floors.json"]
        assert 500 < len(json.loads(text)["modelGroups"][0]["values"]) <= 1000
        assert len(text.encode()) <= 100_000


def test_one_high_reserve_does_not_become_everyones():
    reserves = np.where(np.arange(100) == 0, 0.9, 0.1)
    values = draw_uniform_values(100, 4)
    values[0] = [0.95, 0.96, 0.97, 0.2]
    summary = certify_log(
        build_frame(compute_bids(SECOND_PRICE, values, reserves), reserve=reserves)
    ).to_summary()
    assert summary["revenue"] == summary["logged_revenue"]
    assert (summary["recommendation"], summary["theta"], summary["gain"]["mean"]) == (
        "keep_reserves",
        None,
        0,
    )


@pytest.mark.parametrize("kind", [SECOND_PRICE, ASCENDING, FIRST_PRICE])
def test_optimal_reserves_are_kept(kind, monkeypatch):
    monkeypatch.setattr(structural, "REPLICATE_COUNT", 30)
    frames = (build_frame(compute_bids(kind, draw_uniform_values(1500, 3, seed), 0.5)) for seed in range(20))
    certificates = [certify_log(frame, kind, reserve=0.5, assume_independent=True) for frame in frames]
    assert sum(certificate.is_recommended for certificate in certificates) <= 2
    kept = [certificate for certificate in certificates if not certificate.is_recommended]
    assert all("randomised test" in certificate.guarantees[-1] for certificate in kept)


def test_the_replays_interval_holds_the_true_gain():
    covered_count = 0
    for seed in range(40):
        certificate = certify_log(build_frame(draw_uniform_values(600, 2, seed)), reserve=0)
        gain = certificate.evaluation.gains[1, 0]
        covered_count += (
            gain.low <= compute_uniform_revenue(certificate.candidate.default) - 1 / 3 <= gain.high
        )
    assert covered_count >= 36


@pytest.mark.parametrize("includes_rejected_bids", [False, True])
def test_a_lower_reserve_has_no_upper_bound_while_bids_are_hidden(includes_rejected_bids):
    log, _, schema = fit_policy(
        build_frame(draw_uniform_values(4000, 2), floor=0.8), includes_rejected_bids=includes_rejected_bids
    )
    gain = certify_policy(log, ReservePolicy(SET, 0.5), schema, np.random.default_rng(0)).to_summary()[
        "candidate"
    ]["gain"]
    assert (gain["high"] is None) != includes_rejected_bids
    assert (
        gain["low"] <= compute_uniform_revenue(0.5) - compute_uniform_revenue(0.8) <= (gain["high"] or np.inf)
    )


@pytest.mark.parametrize("kind", [SECOND_PRICE, FIRST_PRICE])
def test_the_policy_does_not_depend_on_held_out_bids(kind):
    frame = create_segmented_frame()
    changed = frame.assign(bid=frame.bid * np.where(frame.time >= 2000, 3, 1))
    assert fit_policy(frame, kind, **SEGMENT_KEYS)[1] == fit_policy(changed, kind, **SEGMENT_KEYS)[1]
