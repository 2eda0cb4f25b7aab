"""Opening text files, workbooks, Parquet files, directories and DataFrames as partitions of a table."""

import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any
lazy import gzip
lazy import zlib
lazy from urllib.parse import unquote

import numpy as np
lazy import pandas as pd
lazy import polars as pl
lazy import python_calamine as calamine
lazy from bs4.dammit import UnicodeDammit

from emdcli.data.delimited import parse_delimited
from emdcli.data.dialect import (
    LINES_SEARCHED,
    CsvDialect,
    detect_dialect,
    infer_decimal_mark,
    normalize_column_name,
)
from emdcli.data.totals import find_data_rows
from emdcli.runtime.arrays import Ints
from emdcli.runtime.errors import InputError, require_input

type Source = str | Path | pd.DataFrame | pl.DataFrame

MAX_FILE_BYTES = 1_000_000_000
MAX_WORKBOOK_BYTES = 100_000_000
MAX_ROWS = 50_000_000
MAX_CELLS = 100_000_000
DATAFRAME_NAME = "the DataFrame"
FILE_COLUMN = "file"
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".pq", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET_SIGNATURE, _GZIP_SIGNATURE = b"PAR1\x15", b"\x1f\x8b"
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Partition:
    """The rows of one file or DataFrame. Columns are loaded on demand."""

    name: str
    columns: list[str]
    row_numbers: Ints | range
    """Per row, the number that error messages give."""
    read_column: Callable[[int], pl.Series]
    default_decimal_mark: str | None = "."
    has_title: bool = False


def open_partitions(source: Source, known: str) -> list[Partition]:
    """Open `source`; `known` is a pattern of column names that locates a header. Raises InputError."""
    if not isinstance(source, str | Path):
        return [_open_dataframe(source)]
    path = Path(source)
    try:
        return _open_directory(path, known) if path.is_dir() else [_open_file(path, known)]
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror or error}") from None


def _open_directory(directory: Path, known: str) -> list[Partition]:
    """Open the files in path order, with a column for the file and for each `key=value` subdirectory."""
    partitions = []
    for path in sorted(directory.rglob("*")):
        relative = path.relative_to(directory)
        is_metadata = any(part.startswith((".", "_", "~$")) for part in relative.parts)
        if path.suffix.lower() in TABLE_SUFFIXES and path.is_file() and not is_metadata:
            keys = [part.split("=", 1) for part in relative.parent.parts if "=" in part]
            partition = _open_file(path, known)
            for key, value in [*keys, (FILE_COLUMN, relative.as_posix())]:
                partition = _add_constant_column(partition, normalize_column_name(key), unquote(value))
            partitions.append(partition)
    require_input(partitions, f"{directory} has no file that ends in {', '.join(TABLE_SUFFIXES)}")
    return partitions


def _add_constant_column(partition: Partition, name: str, value: str) -> Partition:
    def read_column(index: int) -> pl.Series:
        if index < len(partition.columns):
            return partition.read_column(index)
        return pl.repeat(value, len(partition.row_numbers), eager=True)

    if name in partition.columns or not any(partition.columns):
        return partition
    return replace(partition, columns=[*partition.columns, name], read_column=read_column)


def _open_file(path: Path, known: str) -> Partition:
    require_input(path.is_file(), f"there is no file {path}")
    with path.open("rb") as file:
        signature = file.read(8)
    if signature.startswith(_PARQUET_SIGNATURE):
        return _open_parquet(path)
    is_workbook = signature.startswith(_WORKBOOK_SIGNATURES)
    limit = MAX_WORKBOOK_BYTES if is_workbook else MAX_FILE_BYTES
    too_large = f"{path} exceeds the limit of {limit / 1e6:,.0f} MB; split it, or convert it to Parquet"
    require_input(path.stat().st_size <= limit, too_large)
    if is_workbook:
        return _open_workbook(path, known)
    if not signature.startswith(_GZIP_SIGNATURE):
        return _open_text(path, _decode_text(path, path.read_bytes()), known)
    try:
        with gzip.open(path) as archive:
            content = archive.read(limit + 1)
    except (EOFError, zlib.error) as error:
        raise InputError(f"cannot decompress {path}: {error}") from None
    require_input(len(content) <= limit, too_large)
    return _open_text(path, _decode_text(path, content), known)


def _decode_text(path: Path, content: bytes) -> str:
    require_input(content.lstrip(b"\xef\xbb\xbf\xff\xfe"), f"{path} has no rows of data")
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    require_input(
        "\0" not in text and not decoded.contains_replacement_characters,
        f'{path} has NUL bytes or is not text in UTF-8, UTF-16 or Windows-1252; save it as "CSV UTF-8"',
    )
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)


def _open_text(path: Path, text: str, known: str) -> Partition:
    lines = [match[0].removesuffix("\n") for match in islice(re.finditer(".*\n?", text), LINES_SEARCHED)]
    dialect = detect_dialect(lines, known)
    body = text[sum(len(line) + 1 for line in lines[: dialect.first_row]) :]
    _check_size(path, body.count("\n") + (not body.endswith("\n")), len(dialect.names))
    decimal_mark = infer_decimal_mark(lines[dialect.first_row :], dialect.separator)
    return _build_partition(path, parse_delimited(path, body, dialect), dialect, decimal_mark)


def _open_workbook(path: Path, known: str) -> Partition:
    """Open the one visible worksheet that has a `known` column, or else the only one with data."""
    worksheets = {}
    try:
        with path.open("rb") as file:
            workbook = calamine.CalamineWorkbook.from_filelike(file)
        for metadata in workbook.sheets_metadata:
            if metadata.visible == calamine.SheetVisibleEnum.Visible:
                worksheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
                _check_size(path, worksheet.total_height, worksheet.total_width)
                if worksheet.height:
                    worksheets[metadata.name] = worksheet
    except calamine.CalamineError as error:
        raise InputError(f"cannot read {path} as a workbook: {error}") from None
    require_input(worksheets, f"{path} has no rows of data")
    dialects = {}
    for name, worksheet in worksheets.items():
        head = worksheet.to_python(skip_empty_area=False, nrows=LINES_SEARCHED)
        cells = (row[(worksheet.start or (0, 0))[1] :] for row in head)
        lines = ["\t".join(re.sub(r'[\s"]', " ", _format_cell(cell)) for cell in row) for row in cells]
        dialects[name] = detect_dialect(lines, known, separators="\t")
    names = [n for n in dialects if any(c and re.fullmatch(known, c) for c in dialects[n].names)] or [
        *dialects
    ]
    require_input(len(names) == 1, f"{path} has data on the worksheets {names}; hide or delete all but one")
    worksheet, dialect = worksheets[names[0]], dialects[names[0]]
    rows = worksheet.to_python(skip_empty_area=False)[dialect.first_row :]
    require_input(rows, f"{path} has no rows of data")
    columns = list(zip(*rows, strict=True))[(worksheet.start or (0, 0))[1] :][: len(dialect.names)]
    frame = pl.DataFrame({str(index): _build_series(cells) for index, cells in enumerate(columns)})
    return _build_partition(path, frame, dialect, ".")


def _build_partition(
    path: Path, frame: pl.DataFrame, dialect: CsvDialect, decimal_mark: str | None
) -> Partition:
    indices = find_data_rows(path, frame, dialect.first_row + 1)
    data = frame if len(indices) == len(frame) else frame[indices]
    row_numbers = indices + dialect.first_row + 1
    return Partition(str(path), dialect.names, row_numbers, data.to_series, decimal_mark, dialect.has_title)


def _open_parquet(path: Path) -> Partition:
    def collect_frame(expression: pl.Expr) -> pl.DataFrame:
        try:
            return scan.select(expression).collect()
        except pl.exceptions.PolarsError as error:
            raise InputError(f"cannot read {path} as Parquet: {str(error).splitlines()[0]}") from None

    scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
    row_count = collect_frame(pl.len()).item()
    # pandas stores an unnamed index as a last column.
    names = [name for name in scan.collect_schema().names() if name != "__index_level_0__"]
    row_numbers = range(1, row_count + 1)
    return Partition(
        str(path), [*map(normalize_column_name, names)], row_numbers, lambda i: collect_frame(pl.nth(i))[:, 0]
    )


def _open_dataframe(frame: pd.DataFrame | pl.DataFrame) -> Partition:
    def read_column(index: int) -> pl.Series:
        if isinstance(frame, pl.DataFrame):
            return frame.to_series(index)
        column = frame.iloc[:, index]
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
            return pl.Series(column.to_numpy(), nan_to_null=True)
        codes, distinct = column.factorize()
        return _build_series([*distinct.tolist(), ""]).gather(codes)  # The code -1 marks a missing value.

    if not isinstance(frame, pl.DataFrame):
        require_input(isinstance(frame, pd.DataFrame), f"expected a path or a DataFrame; got {frame!r:.80}")
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        frame = frame.reset_index(levels) if levels else frame
    names = [normalize_column_name(str(name)) for name in frame.columns]
    return Partition(DATAFRAME_NAME, names, range(1, len(frame) + 1), read_column)


def _build_series(cells: Sequence[Any]) -> pl.Series:
    """Keep a column of floats numeric, so that no decimal mark applies to it; format any other as text."""
    if all(type(cell) is float or (type(cell) is int and abs(cell) < 2**53) or cell == "" for cell in cells):
        return pl.Series([None if cell == "" else float(cell) for cell in cells], dtype=pl.Float64)
    return pl.Series([_format_cell(cell) or None for cell in cells], dtype=pl.String)


def _format_cell(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    # With a fourth decimal, the point of a stored 1.821 cannot be taken for a thousands separator.
    return re.sub(r"\.\d{3}$", r"\g<0>0", str(cell).removesuffix(".0"))


def _check_size(path: Path, row_count: int, column_count: int) -> None:
    require_input(
        row_count <= MAX_ROWS and row_count * column_count <= MAX_CELLS,
        f"{path} has {row_count:,} rows of {column_count:,} cells; "
        f"the limits are {MAX_ROWS:,} rows and {MAX_CELLS:,} cells",
    )
