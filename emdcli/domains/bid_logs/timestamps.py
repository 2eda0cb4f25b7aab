"""Reading `values.time_column`, and holding out the latest auctions."""

import numpy as np
lazy import polars as pl

from emdcli.data.table import DataTable
from emdcli.runtime.arrays import Bools, Floats, Ints
from emdcli.runtime.errors import require_input

ISO_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d")
LOCAL_FORMATS = (
    *(f"%d{mark}%m{mark}{year}" for year in ("%y", "%Y") for mark in "/.-"),
    *(f"%m{mark}%d{mark}{year}" for year in ("%y", "%Y") for mark in "/-"),
    *(f"%d{mark}%b{mark}{year}" for year in ("%y", "%Y") for mark in " -"),
    "%d %B %Y",
    "%B %d, %Y",
)
TIME_FORMATS = ("", " %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %H:%M", " %H", " %I:%M:%S %p", " %I:%M %p")


def read_timestamps(table: DataTable, name: str, rows: Ints) -> Floats:
    """Return numbers that order the `rows` of the column `name`: numbers, dates, times or daily file names.

    Raises:
        InputError: a cell is not a time, or the order depends on whether the day or the month comes first.
    """
    column = table.get_column_index(name, "values.time_column")
    cells = table.read_column(column).gather(rows)
    if cells.has_nulls():
        raise table.make_cell_error(rows[cells.is_null().arg_true()[0]], column, "the cell is empty")
    if cells.dtype != pl.String:
        return cells.to_physical().cast(pl.Float64).to_numpy()
    if not (numbers := cells.cast(pl.Float64, strict=False)).has_nulls() and numbers.is_finite().all():
        return numbers.to_numpy()
    text = cells.str.replace(r"^.*?(\d{4})-?(\d\d)-?(\d\d)\D*\.(csv|tsv|txt|gz|parquet|pq|xlsx)$", "$1-$2-$3")
    text = text.str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r" ?(Z|UTC)$", "+00:00")
    readings, first_unparsed = [], 0
    for date_format in (*ISO_FORMATS, *LOCAL_FORMATS):
        # %Y also accepts two digits, which would read 01/02/24 as a date in the year 1.
        if date_format in ISO_FORMATS and not text[0][:4].isdigit():
            continue
        if _parse_times(text[:1], date_format).has_nulls():
            continue
        times = _parse_times(text, date_format)
        if times.has_nulls():
            first_unparsed = max(first_unparsed, times.is_null().arg_true()[0])
        else:
            readings.append(times)
    if not readings:
        problem = f"{cells[first_unparsed]!r} is not a number or a time such as 2026-03-31 14:05:00"
        raise table.make_cell_error(rows[first_unparsed], column, problem)
    for other in readings[1:]:
        if (differs := other.rank("dense") != readings[0].rank("dense")).any():
            index = differs.arg_true()[0]
            problem = f"{cells[index]!r} could have the day or the month first; write dates as 2026-03-31"
            raise table.make_cell_error(rows[index], column, problem)
    return readings[0].cast(pl.Float64).to_numpy()


def _parse_times(text: pl.Series, date_format: str) -> pl.Series:
    """Return microseconds since the epoch, null where no entry of `TIME_FORMATS` fits."""
    times = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    for time_format in TIME_FORMATS:
        if times.has_nulls():
            # Polars requires minutes beside hours.
            padded, suffix = (text + ":00", ":%M") if time_format == " %H" else (text, "")
            parsed = padded.str.to_datetime(date_format + time_format + suffix, time_unit="us", strict=False)
            times = times.zip_with(times.is_not_null(), parsed.to_physical())
    return times


def split_by_time(times: Floats, held_out_share: float) -> Bools:
    """Mark the latest auctions, about `held_out_share` of them. Auctions with equal times stay together."""
    boundary = np.quantile(times, 1 - held_out_share, method="lower")
    splits = [split for split in (times > boundary, times >= boundary) if split.any() and not split.all()]
    require_input(
        splits, "values.time_column has one value, so no auction is later than another; set it to null"
    )
    return min(splits, key=lambda split: abs(split.mean() - held_out_share))
