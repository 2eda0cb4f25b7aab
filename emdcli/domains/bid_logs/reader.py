"""Reading a table of bids into a `BidLog`."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emdcli.data.split import split_held_out
from emdcli.data.table import CategoricalColumn, DataTable
from emdcli.domains.bid_logs import validation
from emdcli.domains.bid_logs.identifiers import read_auction_codes, read_bidder_codes
from emdcli.domains.bid_logs.log import SECOND_PRICE, Auctions, BidLog
from emdcli.domains.bid_logs.segments import WILDCARD, SegmentTree
from emdcli.domains.bid_logs.timestamps import read_timestamps, split_by_time
from emdcli.runtime.arrays import Bools, Floats, Ints
from emdcli.runtime.errors import require_input
from emdcli.values.csv_values import CsvValues, build_column_pattern
lazy from emdcli.domains.bid_logs.kernels.bids import group_bid_rows

_UNIT = r"(_?(price|cpm|amount|value|micros|usd|eur|gbp)|_\(.*\))*"
RESERVE_COLUMN = (
    rf"((bid|price|hard|cpm)_?)?(reserve|floor){_UNIT}|(open(ing)?|start(ing)?|min(imum)?)_?(bid|price)"
)
BID_COLUMN = rf"bid{_UNIT}|cpm"
MAX_SEGMENT_COUNT = 1_000_000


def read_bid_log(config: CsvValues) -> BidLog:
    """Read, validate and split the log that `config` names.

    Raises:
        InputError: the table is malformed, or cannot be a log of `config.kind`.
    """
    label_pattern = build_column_pattern(
        *config.get_auction_columns(), config.bidder_column, *config.get_segment_columns()
    )
    known_pattern = f"{label_pattern}|{build_column_pattern(config.bid_column)}|{RESERVE_COLUMN}"
    table = config.open_table(known_pattern, label_pattern)
    require_input(
        any(table.columns),
        f"{table.path} has no header; add a first row that names its columns in their order, such as "
        "auction,bidder,bid",
    )
    auction_codes = read_auction_codes(table, config)
    currency = validation.read_currency(table, config)
    first_rows = _find_first_rows(auction_codes)
    auction_count = len(first_rows)
    require_input(
        auction_count > 1, "a bid log needs at least two auctions: one to search on and one to hold out"
    )

    select_per_auction = partial(_select_per_auction, table, auction_codes, first_rows)
    tree, segments = _read_segments(table, config, select_per_auction, auction_count)
    scales = np.broadcast_to(1.0, auction_count)
    if config.scale_column is not None:
        row_scales = table.read_numbers(table.get_column_index(config.scale_column, "values.scale_column"))
        table.raise_for_rows(row_scales <= 0, config.scale_column, "is not positive, so it is not a scale")
        scales = select_per_auction(row_scales, config.scale_column)
        del row_scales

    bids = _read_amounts(table, _find_bid_column(table, config))
    require_input(bids.any(), f"{table.path} has no bid above 0")
    bidders, bidder_names = read_bidder_codes(table, config, auction_codes, bids > 0)
    reserves, row_reserves, reserve_source = _read_reserves(table, config, auction_codes, first_rows)
    if reserves is None:
        reserves = scales * (
            0.0 if config.includes_rejected_bids else _find_min_ratio(bids, scales, auction_codes)
        )

    is_held_out = _select_held_out(table, config, first_rows)
    order = np.argsort(is_held_out, kind="stable")
    positions: Any = np.empty(auction_count, np.int32)
    positions[order] = np.arange(auction_count, dtype=np.int32)
    row_bidders: Any = np.empty(0, np.int16) if bidders is None else bidders
    offsets, rows = group_bid_rows(
        positions[auction_codes], auction_count, bids, row_bidders, len(bidder_names)
    )
    validation.check_auction_ids(table, config, auction_codes, bids, bidders, len(rows))
    del auction_codes, positions, select_per_auction
    bids = bids[rows]
    auctions = Auctions(
        offsets,
        bids,
        None if bidders is None else bidders[rows],
        reserves[order],
        scales if config.scale_column is None else scales[order],
        segments[order],
        None if row_reserves is None else row_reserves[rows],
    )
    training_count = auction_count - int(is_held_out.sum())
    log = BidLog(
        kind=str(config.kind),
        training=auctions.slice_auctions(0, training_count),
        held_out=auctions.slice_auctions(training_count, auction_count),
        segments=tree,
        bidder_names=bidder_names,
        includes_rejected_bids=config.includes_rejected_bids,
        assumes_independence=config.assume_independent,
        reserve_source=reserve_source,
        scale_column=config.scale_column,
        time_column=config.time_column,
        currency=config.currency or currency,
    )
    validation.check_bids(log, config, table.path)
    return log


def _find_first_rows(auction_codes: Ints) -> Ints:
    """Codes are in order of first appearance, so an auction starts where their running maximum grows."""
    maxima = np.maximum.accumulate(auction_codes)
    return np.flatnonzero(np.append(True, maxima[1:] != maxima[:-1]))


def _select_per_auction(
    table: DataTable, auction_codes: Ints, first_rows: Ints, values: NDArray[Any], column: str
) -> NDArray[Any]:
    selected = values[first_rows]
    problem = "differs from the first row of its auction; an auction has one segment and one scale"
    table.raise_for_rows(values != selected[auction_codes], column, problem)
    return selected


def _find_bid_column(table: DataTable, config: CsvValues) -> int:
    name = config.bid_column
    if name == CsvValues.bid_column and name not in table and len(table.find_columns(BID_COLUMN)) == 1:
        (name,) = table.find_columns(BID_COLUMN)
    return table.get_column_index(name, "values.bid_column")


def _read_amounts(table: DataTable, column: int) -> Floats:
    """Read bids or reserves. An empty cell means that there is none, like 0."""
    return table.read_numbers(column, low=0, missing=0.0)


def _find_min_ratio(bids: Floats, scales: Floats, auction_codes: Ints) -> float:
    """Return the lowest bid in units of its scale, such that no bid is below it after rounding."""
    if np.ptp(scales) == 0 and scales[0] == 1:
        return float(bids.min(where=bids > 0, initial=np.inf))
    return float((bids / scales[auction_codes]).min(where=bids > 0, initial=np.inf)) * (1 - 1e-12)


def _read_segments(
    table: DataTable, config: CsvValues, select_per_auction: Callable[[Ints, str], Ints], auction_count: int
) -> tuple[SegmentTree, Ints]:
    columns = []
    for name in config.get_segment_columns():
        codes, labels = table.read_labels(table.get_column_index(name, "values.segment_columns"), WILDCARD)
        codes = codes.astype(np.min_scalar_type(len(labels)))
        columns.append(CategoricalColumn(select_per_auction(codes, name), labels))
        del codes
    tree, segments = SegmentTree.from_columns(config.get_segment_columns(), columns, auction_count)
    require_input(
        len(tree.leaves) <= MAX_SEGMENT_COUNT,
        f"values.segment_columns gives {len(tree.leaves):,} segments; the limit is {MAX_SEGMENT_COUNT:,}",
    )
    return tree, segments


def _read_reserves(
    table: DataTable, config: CsvValues, auction_codes: Ints, first_rows: Ints
) -> tuple[Floats | None, Floats | None, str | None]:
    """Return the reserves per auction, those per row if they differ within an auction, and their source."""
    if isinstance(config.reserve, int | float):
        return np.full(len(first_rows), float(config.reserve)), None, f"values.reserve={config.reserve:g}"
    names = [config.reserve]
    if config.reserve is None:
        bid_name = table.columns[_find_bid_column(table, config)]
        names = [name for name in table.columns if re.fullmatch(RESERVE_COLUMN, name) and name != bid_name]
    if not names:
        return None, None, None
    row_reserves = _read_amounts(table, table.get_column_index(names[0], "values.reserve"))
    for name in names[1:]:
        np.maximum(row_reserves, _read_amounts(table, table.get_column_index(name)), out=row_reserves)
    source = f"the column {names[0]}" if len(names) == 1 else f"the highest of the columns {', '.join(names)}"
    reserves = row_reserves[first_rows]
    if np.ptp(row_reserves) == 0 or (row_reserves == reserves[auction_codes]).all():
        return reserves, None, source
    np.maximum.at(reserves, auction_codes, row_reserves)
    # An export may fill the reserve on one row of an auction only.
    is_different = (row_reserves != reserves[auction_codes]) & table.read_column(
        names[0]
    ).is_not_null().to_numpy()
    if not is_different.any():
        return reserves, None, source
    if config.kind != SECOND_PRICE:
        problem = f"differs within its auction; values.kind={config.kind} needs one reserve per auction"
        table.raise_for_rows(is_different, names[0], problem)
    return reserves, row_reserves, source


def _select_held_out(table: DataTable, config: CsvValues, first_rows: Ints) -> Bools:
    if config.time_column is not None:
        return split_by_time(read_timestamps(table, config.time_column, first_rows), config.held_out)
    is_held_out = np.zeros(len(first_rows), np.bool_)
    is_held_out[split_held_out(len(first_rows), config.held_out)[1]] = True
    return is_held_out
