import numpy as np
import pandas as pd
import polars as pl
import pytest

from emdcli.domains.bid_logs.log import ASCENDING, FIRST_PRICE
from emdcli.runtime.errors import InputError
from tests.simulated_logs import build_frame, compute_bids, draw_uniform_values, read_log

BIDS = (100 * draw_uniform_values(200, 3) + 1).round(2)


def list_outcomes(log):
    """Return each auction's highest bid and price, sorted."""
    pairs = [np.c_[part.logged.first, log.get_logged_prices(part)] for part in (log.training, log.held_out)]
    return sorted(np.concatenate(pairs).tolist())


def test_each_bidders_highest_bid_counts():
    frame = pd.DataFrame(
        {"lot": list("abaaccac"), "who": list("xxyxxyxz"), "price": [5, 3, 4, 9, 7, 7, 8, 1]}
    )
    log = read_log(frame, auction_column="lot", bidder_column="who", bid_column="price", reserve=2)
    assert list_outcomes(log) == [[3, 2], [7, 7], [9, 4]]


def test_each_auction_keeps_its_reserve_and_unsold_auctions_count(tmp_path):
    rows = ["1,a,5,1", "1,b,3,1", "2,a,8,6", "2,b,4,6", "3,,,2", "4,a,1,2", "5,a,NULL,", "5,b,7,", "6,a,0,0"]
    (tmp_path / "log.csv").write_text("\n".join(["Auction ID,Bidder,bid_cpm,floor_cpm", *rows]))
    assert list_outcomes(read_log(str(tmp_path / "log.csv"))) == [[0, 0]] * 3 + [[5, 3], [7, 0], [8, 6]]


def test_reserves_may_differ_by_bidder_or_be_logged_once():
    frame = pd.DataFrame({"auction": [1, 1, 2, 2], "bidder": list("abab"), "bid": [9, 5, 9, 5]})
    assert list_outcomes(read_log(frame.assign(floor=[10, 2, 7, 1]))) == [[5, 2], [9, 7]]
    assert list_outcomes(read_log(frame.assign(floor=[None, 6, 1, None]))) == [[9, 5], [9, 6]]
    with pytest.raises(InputError, match="one reserve per auction"):
        read_log(frame.assign(floor=[10, 2, 7, 1]), FIRST_PRICE)


def test_every_source_gives_the_same_log(tmp_path):
    frame = build_frame(BIDS, floor=20.0, day=np.arange(200) // 100)
    frame.to_csv(tmp_path / "log.csv.gz", index=False)
    frame.to_parquet(tmp_path / "log.parquet")
    (tmp_path / "daily").mkdir()
    for day, rows in frame.groupby("day"):
        rows.to_csv(tmp_path / f"daily/{day}.csv", index=False, sep=";", decimal=",")
    paths = [str(tmp_path / name) for name in ("log.csv.gz", "log.parquet", "daily")]
    for source in (*paths, pl.read_parquet(paths[1]), frame.sample(frac=1, random_state=0)):
        assert list_outcomes(read_log(source)) == list_outcomes(read_log(frame))


def test_daily_files_with_restarting_ids_need_a_composite_id(tmp_path):
    frame = pd.DataFrame({"day": [1, 1, 2, 2], "auction": 1, "bidder": [1, 2, 1, 2], "bid": [5, 3, 8, 9]})
    for day, rows in frame.groupby("day"):
        rows.to_csv(tmp_path / f"bids_2026-03-0{day}.csv", index=False)
    with pytest.raises(InputError, match=r"values\.auction_column=\[file,auction\]"):
        read_log(str(tmp_path))
    log = read_log(str(tmp_path), auction_column=["file", "auction"], time_column="file")
    assert list_outcomes(log) == [[5, 3], [9, 8]]
    assert log.held_out.logged.first.tolist() == [9]


@pytest.mark.parametrize("bidder_column", ["bidder", None])
@pytest.mark.parametrize("kind", ["second_price_bids", ASCENDING])
def test_ids_that_restart_each_day_are_rejected(kind, bidder_column):
    frame = build_frame(compute_bids(kind, BIDS), date=np.arange(200) // 20)
    frame["auction"] %= 20
    with pytest.raises(InputError, match=r"values\.auction_column=\[date,auction\]"):
        read_log(frame, kind, bidder_column=bidder_column)
    log = read_log(frame, kind, bidder_column=bidder_column, auction_column=["date", "auction"])
    assert len(list_outcomes(log)) == 200


def test_an_ascending_auction_may_span_days():
    frame = build_frame(np.sort(np.c_[BIDS, BIDS + 100]))
    frame["date"] = frame.groupby("auction").cumcount() // 2
    assert len(list_outcomes(read_log(frame, ASCENDING))) == 200


@pytest.mark.parametrize(
    ("check", "cause", "change"),
    [
        (
            "rounded_ids",
            "spreadsheet",
            lambda f: f.assign(auction=[f"{1.2e14 + i * 1e9:.5E}" for i in f.auction]),
        ),
        ("rounded_ids", "float", lambda f: f.assign(auction=1e18 + 1024.0 * f.auction)),
        ("repeated_ids", "bids per auction", lambda f: f.assign(auction=f.auction // 2)),
        (
            "mixed_currencies",
            "'currency'.*JPY, USD",
            lambda f: f.assign(currency=np.where(f.bid > 50, "JPY", "usd")),
        ),
        ("winners_only", "winning bids only", lambda f: f.loc[f.groupby("auction").bid.idxmax()]),
        ("reserve_units", "different units", lambda f: f.assign(floor_cpm=2000.0)),
        ("censored_winners", ASCENDING, lambda f: build_frame(np.minimum(BIDS, np.sort(BIDS)[:, 1:2] + 1))),
        ("censored_winners", ASCENDING, lambda f: build_frame(BIDS[:, :1] * [1, 1.03])),
    ],
)
def test_an_implausible_log_is_rejected_until_confirmed(check, cause, change):
    frame = change(build_frame(BIDS))
    with pytest.raises(InputError, match=rf"{cause}.*values\.skip_checks=\[{check}\]"):
        read_log(frame)
    assert list_outcomes(read_log(frame, skip_checks=[check]))


@pytest.mark.parametrize("bidder_count", [2, 3, 30])
@pytest.mark.parametrize("lot_sigma", [0, 2])
def test_sealed_bids_are_not_taken_for_an_ascending_auction(bidder_count, lot_sigma):
    lots = np.random.default_rng(1).lognormal(0, lot_sigma, (300, 1))
    assert read_log(build_frame(draw_uniform_values(300, bidder_count) * lots))


def test_the_remedy_for_a_missing_header_works(tmp_path):
    path, rows = tmp_path / "log.csv", "1,10,b0\n1,12,b1\n2,8,b0\n2,9,b2\n"
    path.write_text(rows)
    with pytest.raises(InputError, match="add a first row that names its columns"):
        read_log(str(path))
    path.write_text(f"auction,bid,bidder\n{rows}")
    assert list_outcomes(read_log(str(path))) == [[9, 8], [12, 10]]


@pytest.mark.parametrize(
    ("name", "message"), [("Ann", "spelt almost like"), ("#N/A", "missing value"), (None, "missing")]
)
def test_an_ambiguous_bidder_is_rejected(name, message):
    frame = pd.DataFrame({"auction": [1, 2, 2], "bidder": ["ANN", "ann", name], "bid": [1, 2, 3]})
    with pytest.raises(InputError, match=f"row 3, column 'bidder'.*{message}"):
        read_log(frame)


def test_a_segment_must_be_constant_within_an_auction():
    with pytest.raises(InputError, match=r"row 2, column 'seat'.*one segment"):
        read_log(build_frame(BIDS).assign(seat=lambda frame: frame.bidder), segment_columns=["seat"])


@pytest.mark.parametrize(
    "time_format",
    [
        None,
        "%s",
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S.%f+02:00",
        "%Y%m%d",
        "%d.%m.%Y %H:%M",
        "%m/%d/%y",
        "%d/%m/%Y",
        "%m/%d/%Y %I:%M %p",
        "%d-%b-%y",
        "%b %d, %Y",
    ],
)
def test_the_latest_auctions_are_held_out(time_format):
    days = np.random.default_rng(0).permutation(200)
    times = pd.Timestamp("2025-11-01 09:30") + pd.to_timedelta(days, "D")
    column = (
        times.to_numpy()
        if time_format is None
        else [time.strftime(time_format) for time in times.to_pydatetime()]
    )
    log = read_log(build_frame(BIDS, time=column), time_column="time", held_out=0.25)
    assert sorted(log.held_out.logged.first) == sorted(BIDS[days >= 150].max(axis=1))


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2026", "02/01/2026"], "day or the month first"),
        (["2026-01-05", "soon"], "'soon' is not"),
        ([3, 3], "one value"),
    ],
)
def test_unusable_times_are_rejected(times, message):
    with pytest.raises(InputError, match=message):
        read_log(build_frame(BIDS, time=times * 100), time_column="time")
