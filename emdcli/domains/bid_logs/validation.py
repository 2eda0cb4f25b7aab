"""Heuristics that reject a log which contradicts its config. `values.skip_checks` overrides each."""

import numpy as np
lazy import polars as pl

from emdcli.data.table import DataTable
from emdcli.domains.bid_logs.log import ASCENDING, SECOND_PRICE, BidLog
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.errors import InputError
from emdcli.values.csv_values import CsvValues, build_column_pattern

CURRENCY_COLUMN = r"((bid|price|original)_?)?(currency(_?code)?|cur|ccy)"
DATE_COLUMN = r"(.*_)?(date|day|dt|month|week)"
MIN_AUCTION_COUNT = 30
"""Below this count, no statistic is evidence against a log."""
MAX_SAMPLE_ROW_COUNT = 200_000


def _refuse_log(config: CsvValues, check: str, problem: str, condition: str) -> None:
    if check not in config.skip_checks:
        raise InputError(f"{problem}. If {condition}, set values.skip_checks=[{check}]")


def read_currency(table: DataTable, config: CsvValues) -> str | None:
    """Return the code in the log's currency column, if any. Raises InputError if it has several."""
    for name in table.find_columns(CURRENCY_COLUMN):
        codes = (
            table.read_column(name).drop_nulls().unique().cast(pl.String).str.to_uppercase().unique().sort()
        )
        if len(codes) > 1:
            problem = (
                f"the column {name!r} of {table.path} has several currencies ({', '.join(codes[:5])}); "
                "convert the bids and reserves to one, or use one file per currency"
            )
            _refuse_log(config, "mixed_currencies", problem, "the amounts are already converted")
        elif len(codes) and len(codes[0]) == 3 and codes[0].isalpha():
            return str(codes[0])
    return None


def check_auction_ids(
    table: DataTable,
    config: CsvValues,
    auction_codes: Ints,
    bids: Floats,
    bidders: Ints | None,
    kept_count: int,
) -> None:
    """Refuse ids that several auctions share, as when they restart each day.

    Args:
        auction_codes, bids, bidders: one entry per row.
        kept_count: the number of bids that remain when each bidder keeps one per auction.
    """
    if "repeated_ids" in config.skip_checks or len(bids) < 2 * MIN_AUCTION_COUNT:
        return
    bids_per_bidder = int(np.count_nonzero(bids)) / kept_count
    is_sealed = config.kind != ASCENDING
    has_repeats = is_sealed and bids_per_bidder > 1.01
    used_pattern = build_column_pattern(
        *config.get_auction_columns(), *config.get_segment_columns(), config.bidder_column, config.bid_column
    )
    names = table.find_columns(rf"(?!(?:{used_pattern})$){'.+' if has_repeats else DATE_COLUMN}")
    sampled_auction_count = (int(auction_codes.max()) + 1) * MAX_SAMPLE_ROW_COUNT // len(bids)
    rows = np.flatnonzero((auction_codes <= sampled_auction_count) & (bids > 0))
    for name in names:
        if table.columns.count(name) > 1:
            continue
        try:
            periods = table.read_column(name).gather(rows)
        except InputError:  # An unused column may be nested, or missing from some files.
            continue
        sample = pl.DataFrame({"auction": auction_codes[rows], "period": periods, "bid": bids[rows]})
        if bidders is not None:
            sample = sample.with_columns(bidder=bidders[rows])
        if _separates_auctions(sample, is_sealed, has_repeats):
            columns = ",".join([name, *config.get_auction_columns()])
            problem = (
                f"auction ids in {table.path} recur under different values of {name!r}, so separate auctions "
                f"would merge; set values.auction_column=[{columns}]"
            )
            _refuse_log(config, "repeated_ids", problem, "each id is one auction")
    if is_sealed and bids_per_bidder >= 2:
        problem = (
            f"a bidder has {bids_per_bidder:.1f} bids per auction in {table.path}, so one id probably "
            "covers several auctions; list the columns that identify one in values.auction_column, or set "
            f"values.kind={ASCENDING}"
        )
        _refuse_log(
            config, "repeated_ids", problem, "bidders do bid repeatedly and only the highest bid counts"
        )


def _separates_auctions(sample: pl.DataFrame, is_sealed: bool, has_repeats: bool) -> bool:
    """Whether the column `period` divides the ids in `sample` into groups that resemble whole auctions."""
    groups = sample.group_by("auction", "period", maintain_order=True).agg(pl.col("bid").max())
    auction_count = sample["auction"].n_unique()
    if len(groups) < 1.01 * auction_count or len(sample) < 1.3 * len(groups):
        return False
    if has_repeats:
        # A round number also removes the repeats, but a revised bid is never lower.
        is_unique = sample.select("auction", "period", "bidder").n_unique() >= 0.995 * len(sample)
        return is_unique and _compute_reversal_share(groups) > 0.2
    is_split = len(groups) >= 1.5 * auction_count
    return is_split and (is_sealed or _compute_reversal_share(groups) > 0.2)


def _compute_reversal_share(groups: pl.DataFrame) -> float:
    """Return how often an id's highest bid moves against its usual direction between periods."""
    changes = groups.select(pl.col("bid").diff().over("auction"))["bid"].drop_nulls().to_numpy()
    return float(min(np.mean(changes < 0), np.mean(changes > 0)))


def check_bids(log: BidLog, config: CsvValues, path: str) -> None:
    """Refuse a log whose bids contradict its kind or its reserves."""
    bid_counts = np.concatenate([np.diff(part.offsets) for part in (log.training, log.held_out)])
    bid_auction_count = np.count_nonzero(bid_counts)
    if bid_auction_count < MIN_AUCTION_COUNT:
        return
    if np.count_nonzero(bid_counts > 1) < 0.01 * bid_auction_count:
        problem = (
            f"almost no auction in {path} has a second bidder, so it seems to hold winning bids only; export "
            "the losing bids too, and check values.auction_column"
        )
        _refuse_log(config, "winners_only", problem, "auctions really have one bidder")
    sold_count = sum(np.count_nonzero(part.logged.first) for part in (log.training, log.held_out))
    if sold_count < 0.02 * bid_auction_count:
        problem = (
            f"almost every bid in {path} is below its reserve ({log.reserve_source}), so the two seem to "
            "have different units; convert one of them, or set values.reserve"
        )
        _refuse_log(config, "reserve_units", problem, "these auctions really did not sell")
    if log.kind == SECOND_PRICE and _has_censored_winners(log):
        problem = (
            f"in {path} the highest bid is nearly always just above the second, as in an ascending auction, "
            f"where the winner's row is the price and not its value; set values.kind={ASCENDING}"
        )
        _refuse_log(config, "censored_winners", problem, "these are sealed second-price bids")


def _has_censored_winners(log: BidLog) -> bool:
    """Compare the gap between the top two bids with the next gap, or else with the spread of prices."""
    first, second, third = (
        np.concatenate(
            [
                (part.logged[rank] / part.scales)[:MAX_SAMPLE_ROW_COUNT]
                for part in (log.training, log.held_out)
            ]
        )
        for rank in range(3)
    )
    if np.count_nonzero(has_third := third > 0) >= MIN_AUCTION_COUNT:
        top_gap, next_gap = np.quantile(
            [(first - second)[has_third], (second - third)[has_third]], 0.75, axis=1
        )
        return bool(top_gap < 0.25 * next_gap)
    if np.count_nonzero(has_second := second > 0) < MIN_AUCTION_COUNT:
        return False
    top_gaps, prices = (first - second)[has_second], second[has_second]
    is_small = np.median(top_gaps / prices) < 0.15
    return bool(is_small and np.quantile(top_gaps, 0.75) < 0.2 * np.ptp(np.quantile(prices, [0.25, 0.75])))
