import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import emdcli
from emdcli.domains.bid_logs.log import FIRST_PRICE
from tests.simulated_logs import build_frame, compute_bids, draw_uniform_values

RUN = "run domain=fpa values=csv values.path=log.csv workers=1 out=run"
SECOND_PRICE_RUN = f"{RUN} values.kind=second_price_bids"
SLOTS = np.array(["<b>top</b>", "007", "=1+1"])


def write_segmented_log():
    slots = np.arange(3000) % 3
    frame = build_frame(
        draw_uniform_values(3000, 2) * (1 + 2 * slots[:, None]), slot=SLOTS[slots], floor_cpm=0.1
    )
    frame.to_csv("log.csv", index=False)
    return frame


def read_summary():
    return json.loads(Path("run/summary.json").read_text())


def test_a_log_gets_the_reserve_search_its_files_and_its_report(emd):
    frame = write_segmented_log()
    keys = ["values.segment_columns=[slot]", "values.prebid_fields={slot:adUnitCode}"]
    text = emd(f"{SECOND_PRICE_RUN} {' '.join(keys)}").out
    summary, floors = read_summary(), Path("run/prebid_floors.json").read_text()
    assert "second-price" in text
    assert (summary["kind"], summary["gain"]["method"]) == ("reserves", "replay")
    assert summary["revenue"]["mean"] - summary["logged_revenue"]["mean"] == pytest.approx(
        summary["gain"]["mean"]
    )
    assert summary["fill_rate"]["mean"] == pytest.approx(0.75, abs=0.08)
    assert summary["theta"] == [json.loads(floors)["modelGroups"][0]["default"]]
    page = Path("run/report.html").read_text()
    assert "&lt;b&gt;top" in page
    assert "<b>top" not in page
    assert "\n=1+1" not in Path("run/reserves.csv").read_text()

    emd("resume run label=again")
    assert Path("run/prebid_floors.json").read_text() == floors
    result = emdcli.run_experiment(
        ["values.kind=second_price_bids", *keys], data=frame, output_directory="api"
    )
    assert result.gain.low == pytest.approx(summary["gain"]["low"])
    assert set(result.tables["reserves"]["slot"]) <= {*SLOTS, "*"}


def test_a_sweep_compares_policies(emd):
    write_segmented_log()
    text = emd(f"{SECOND_PRICE_RUN} values.segment_columns=[slot] search.max_rules=1,10 -m").out
    assert "1 rule" in text
    single, segmented = pd.read_csv("run/results.csv")["revenue"]
    assert segmented > single


@pytest.mark.parametrize("arguments", ["search=exhaustive", "search.grid=21", "search=gp search.budget=6"])
def test_a_search_over_parameters_keeps_each_auctions_reserve(emd, arguments):
    reserves, values = np.where(np.arange(400) == 0, 0.9, 0.1), draw_uniform_values(400, 4)
    values[0] = 0.95
    build_frame(compute_bids("second_price_bids", values, reserves), reserve=reserves).to_csv("log.csv")
    emd(f"{SECOND_PRICE_RUN} {arguments} baseline.theta=[0.1]")
    summary = read_summary()
    assert summary["kind"] == "parameters"
    assert summary["baseline"]["revenue"]["mean"] == pytest.approx(0.6, abs=0.04)
    assert summary["revenue"]["mean"] == pytest.approx(0.6, abs=0.05)


def test_a_search_over_parameters_uses_the_checked_model(emd):
    bids = compute_bids(FIRST_PRICE, draw_uniform_values(4000, 2))
    command = f"{RUN} values.kind={FIRST_PRICE} values.reserve=0 baseline.theta=[0] search=exhaustive"
    build_frame(bids * np.random.default_rng(1).choice([1, 4], (4000, 1))).to_csv("log.csv")
    assert "values.scale_column" in emd(command, status=2).err
    build_frame(bids).to_csv("log.csv")
    emd(command)
    summary = read_summary()
    assert summary["theta"] == [pytest.approx(0.5, abs=0.06)]
    assert 0 < summary["gain"]["low"] < 1 / 12 < summary["gain"]["high"]


def test_a_baseline_is_compared_beside_the_logged_reserves(emd):
    build_frame(draw_uniform_values(4000, 2)).to_csv("log.csv")
    emd(f"{SECOND_PRICE_RUN} values.reserve=0 baseline.theta=[0.5]")
    summary = read_summary()
    assert summary["gain"]["low"] < 0 < summary["gain_over_logged"]["low"]
    assert summary["baseline"]["revenue"]["mean"] == pytest.approx(5 / 12, abs=0.02)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("search=gp values.segment_columns=[slot]", "search=reserves"),
        ("search=reserves certifier=none", "certifier=none would not be used"),
        ("search=reserves trials=3", "trials would not be used"),
        ("search.max_rules=0", "search.max_rules"),
        ("values.kind=first_price_bids domain.per_bidder_reserves=true", "second_price_bids"),
        ("values.kind=values search=reserves", "needs a bid log"),
        ("values.segment_columns=[site]", "no column 'site'"),
        ("values.segment_columns=[slot] values.prebid_fields={slot:adunit}", "adUnitCode"),
        ("values.skip_checks=[all]", "winners_only"),
        ("baseline.theta=[-1]", "baseline.theta"),
        ("domain=multi_item", "domain=fpa"),
    ],
)
def test_invalid_settings_are_rejected_before_any_output(emd, arguments, message):
    write_segmented_log()
    assert message in emd(f"{SECOND_PRICE_RUN} {arguments}", status=2).err
    assert not Path("run").exists()
