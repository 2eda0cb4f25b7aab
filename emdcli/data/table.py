"""Validated columns of a user's table. Errors name the file, the row number and the column."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy import pandas as pd
lazy import polars as pl

from emdcli.data.dialect import normalize_column_name
from emdcli.data.number_parsing import AmbiguousNumberError, NumberFormatError, parse_numbers
from emdcli.data.sources import DATAFRAME_NAME, MAX_ROWS, Partition, Source, open_partitions
from emdcli.runtime.arrays import Bools, Floats, Ints
from emdcli.runtime.errors import InputError, require_choice, require_input

DECIMAL_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}
BLOCK_SIZE = 2**20
NULL_MARKERS = ["NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "\\N", "#N/A"]
MISSING_MARKERS = {*NULL_MARKERS, "#REF!", "#VALUE!", "#DIV/0!"}


class CategoricalColumn(NamedTuple):
    codes: Ints
    """Per row, an index into `names`."""
    names: list[str]
    """In order of first appearance."""

    def normalize_labels(self, change: Callable[[str], str]) -> CategoricalColumn:
        """Names that are the same after `change`, but for the spaces around them, become one.

        For speed, `change` gets them all at once, each followed by NUL.
        """
        changed = list(map(str.strip, change("\0".join([*self.names, ""])).split("\0")[:-1]))
        if changed == self.names:
            return self
        names = list(dict.fromkeys(changed))
        return CategoricalColumn(CategoricalColumn(self.codes, changed).encode_against(names), names)

    def encode_against(self, names: Sequence[str]) -> Ints:
        """Per row, an index into another list that holds all these names."""
        index_by_name = {name: index for index, name in enumerate(names)}
        return np.array([index_by_name[name] for name in self.names], np.int64)[self.codes]


class DataTable:
    """The data rows of a file, a directory of files or a DataFrame. Columns go by name or index.

    Args:
        source: a path, or a pandas or Polars DataFrame.
        known: a pattern over `column_name`s that locates the header under any title.
        text: a pattern of the columns whose labels are compared as text, so that `007` and `7` differ.
        decimal_mark: a key of `DECIMAL_MARKS`; None infers it per column.
        decimal_mark_key: the config key that sets `decimal_mark`, for error messages.

    Raises:
        InputError: `source` is unreadable, malformed, empty or too large.
    """

    def __init__(
        self,
        source: Source,
        known: str = "",
        text: str = "",
        decimal_mark: str | None = None,
        decimal_mark_key: str = "",
    ) -> None:
        if decimal_mark is not None:
            require_choice(decimal_mark_key or "decimal_mark", decimal_mark, DECIMAL_MARKS)
        self.path = str(source) if isinstance(source, str | Path) else DATAFRAME_NAME
        self._text_pattern, self._decimal_mark_key = text, decimal_mark_key
        self._decimal_mark = DECIMAL_MARKS.get(decimal_mark or "")
        self._partitions = [part for part in open_partitions(source, known) if len(part.row_numbers)]
        require_input(self._partitions, f"{self.path} has no rows of data")
        self.partition_offsets = np.cumsum([0, *(len(part.row_numbers) for part in self._partitions)])
        """The index of each file's first row, followed by the row count."""
        require_input(len(self) <= MAX_ROWS, f"{self.path} has {len(self):,} rows; the limit is {MAX_ROWS:,}")
        first, *others = self._partitions
        added = dict.fromkeys(name for part in others for name in part.columns if name not in first.columns)
        self.columns, self.has_title = [*first.columns, *added], first.has_title

    def __len__(self) -> int:
        return int(self.partition_offsets[-1])

    def __contains__(self, name: str) -> bool:
        return normalize_column_name(name) in self.columns

    def find_columns(self, pattern: str) -> list[str]:
        return [name for name in self.columns if re.fullmatch(pattern, name)]

    def get_column_index(self, column: str | int, key: str = "") -> int:
        """`key` is the setting by which the user can name another column."""
        if isinstance(column, int):
            return column
        found = self.columns.count(normalize_column_name(column))
        require_input(found < 2, f"{self.path} has {found} columns named {column!r}")
        if not found:
            names = ", ".join([repr(name[:40]) for name in self.columns if name][:20])
            require_input(
                names,
                f"{self.path} has no column {column!r}; it has no header. Add a first row that names its "
                "columns",
            )
            remedy_text = f". Set {key} to the column's name" if key else ""
            raise InputError(f"{self.path} has no column {column!r}; its columns are {names}{remedy_text}")
        return self.columns.index(normalize_column_name(column))

    def read_column(self, column: str | int) -> pl.Series:
        """Load a column in its stored type. Strings are stripped, and empty cells are null."""
        return self._concatenate_chunks(self._read_chunks(column))

    def _read_chunks(self, column: str | int) -> list[pl.Series]:
        return [_strip_cells(chunk) for chunk in self._read_raw_chunks(column)]

    def _read_raw_chunks(self, column: str | int) -> list[pl.Series]:
        return [self._read_chunk(partition, self.get_column_index(column)) for partition in self._partitions]

    @staticmethod
    def _concatenate_chunks(chunks: list[pl.Series]) -> pl.Series:
        if len({chunk.dtype for chunk in chunks}) > 1:
            if not all(chunk.dtype.is_numeric() for chunk in chunks):
                chunks = [format_cells(chunk) for chunk in chunks]
            return pl.concat([chunk.to_frame() for chunk in chunks], how="vertical_relaxed").to_series()
        return pl.concat(chunks, rechunk=False)

    def read_numbers(
        self, column: str | int, low: float = -math.inf, high: float = math.inf, missing: float | None = None
    ) -> Floats:
        """Return a column of finite numbers from `low` to `high`.

        `missing` replaces empty cells, NaN and markers such as `NULL`; with None they are errors.
        """
        chunks = self._read_chunks(column)
        if missing is None:
            self._require_filled(self._concatenate_chunks(chunks), column)
        if all(chunk.dtype.is_numeric() for chunk in chunks):
            numbers = self._concatenate_chunks(chunks).cast(pl.Float64).to_numpy(writable=True)
        else:
            # Files that store numbers have no decimal mark, so only the other files are parsed.
            is_text = [not chunk.dtype.is_numeric() for chunk in chunks]
            rows = np.flatnonzero(np.repeat(is_text, np.diff(self.partition_offsets)))
            text = pl.concat([chunk.cast(pl.String) for chunk in compress(chunks, is_text)])
            numbers = np.concatenate(
                [np.full(len(c), np.nan) if t else c.to_numpy() for c, t in zip(chunks, is_text, strict=True)]
            )
            if missing is not None:
                is_present = ~text.is_in(NULL_MARKERS).fill_null(True)
                rows, text = rows[is_present.to_numpy()], text.filter(is_present)
            numbers[rows] = self._parse_column(text, rows, column)
        if missing is not None:
            numbers[np.isnan(numbers)] = missing
        self.raise_for_rows(~np.isfinite(numbers), column, "is not a finite number")
        self.raise_for_rows(numbers < low, column, "is negative" if low == 0 else f"is below {low:g}")
        self.raise_for_rows(numbers > high, column, f"is above {high:g}")
        return numbers

    def factorize_column(self, column: str | int, missing: str | None = None) -> tuple[Ints, pl.Series]:
        """Return a code per row, and the distinct labels in order of first appearance, as a Series.

        `missing` is the label of empty cells; with None they are errors.
        """
        codes, distinct = factorize_cells(self._concatenate_chunks(self._read_raw_chunks(column)))
        normalized = _strip_cells(distinct)  # Cleaning the distinct labels is much cheaper than every cell.
        if normalized.has_nulls():
            if missing is None:
                row = int(normalized.is_null().to_numpy()[codes].argmax())
                raise self.make_cell_error(row, column, "the cell is empty")
            normalized = format_cells(normalized).fill_null(missing)
        if normalized.dtype != pl.String:
            return codes, distinct
        if not normalized.str.len_bytes().equals(normalized.str.len_chars()):
            normalized = normalized.str.normalize("NFC")
        name = self.columns[self.get_column_index(column)]
        if not (name and re.fullmatch(self._text_pattern, name)):
            normalized = _infer_label_type(normalized)
        if normalized.equals(distinct, check_dtypes=True):
            return codes, distinct
        merged_codes, distinct = factorize_cells(normalized)
        return merged_codes[codes], distinct

    def read_labels(self, column: str | int, missing: str | None = None) -> CategoricalColumn:
        """Return a column of names, without the whitespace around them. `missing` labels empty cells."""
        codes, distinct = self.factorize_column(column, missing)
        return CategoricalColumn(codes, format_cells(distinct).to_list())

    def read_cells(self, column: str | int) -> list[str]:
        """Return the cells of a column that are not empty."""
        return format_cells(self.read_column(column).drop_nulls()).to_list()

    def raise_for_rows(self, is_invalid: Bools, column: str | int, problem: str) -> None:
        """Raise InputError for the first row that is `is_invalid`, with its cell and the `problem`."""
        if is_invalid.any():
            row = int(is_invalid.argmax())
            cell = format_cells(self.read_column(column)[row : row + 1])[0]
            raise self.make_cell_error(row, column, f"{cell!r} {problem}")

    def make_cell_error(self, row: int, column: str | int, problem: str) -> InputError:
        index = self.get_column_index(column)
        name = repr(self.columns[index]) if any(self.columns[index : index + 1]) else index + 1
        partition_index = int(np.searchsorted(self.partition_offsets, row % len(self), side="right")) - 1
        partition = self._partitions[partition_index]
        row_number = partition.row_numbers[row % len(self) - self.partition_offsets[partition_index]]
        return InputError(f"{partition.name}, row {row_number}, column {name}: {problem}")

    def _read_chunk(self, partition: Partition, index: int) -> pl.Series:
        name = self.columns[index]
        if partition.columns[index : index + 1] != [name]:
            require_input(
                partition.columns.count(name) == 1,
                f"{partition.name} needs one column {name!r}, as the other files of {self.path} have",
            )
            index = partition.columns.index(name)
        cells = partition.read_column(index).alias("cell")
        require_input(
            not (cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary)),
            f"{partition.name}, column {name!r}: expected numbers or text; got {cells.dtype}",
        )
        if cells.dtype == pl.Float32 or (isinstance(cells.dtype, pl.Decimal) and cells.dtype.scale):
            # Through decimal digits: widening the float32 149.99 directly gives 149.99000549.
            return cells.cast(pl.String).cast(pl.Float64)
        return cells.cast(pl.String) if cells.dtype in (pl.Categorical, pl.Enum) else cells

    def _require_filled(self, cells: pl.Series, column: str | int) -> pl.Series:
        if cells.has_nulls():
            raise self.make_cell_error(cells.is_null().arg_true()[0], column, "the cell is empty")
        return cells

    def _parse_column(self, cells: pl.Series, rows: Ints, column: str | int) -> Floats:
        defaults = {part.default_decimal_mark for part in self._partitions} - {None}
        try:
            return parse_numbers(cells, self._decimal_mark, defaults.pop() if len(defaults) == 1 else None)
        except AmbiguousNumberError as error:
            remedy = "save the file without thousands separators, or with other than three decimals"
            if self._decimal_mark_key:
                remedy = f"set {self._decimal_mark_key} to point or comma"
            raise self.make_cell_error(rows[error.index], column, f"{error}; {remedy}") from None
        except NumberFormatError as error:
            raise self.make_cell_error(rows[error.index], column, str(error)) from None


def factorize_cells(cells: pl.Series) -> tuple[Ints, pl.Series]:
    """Return a code per cell and the distinct cells, in order of first appearance."""
    if cells.dtype.is_integer() and not cells.has_nulls():
        codes, integers = pd.factorize(cells.to_numpy(), size_hint=1024)
        return codes, pl.Series(integers)
    # Factorizing hashes takes a fraction of the time and memory. A collision changes the seed.
    starts, seed = range(0, len(cells), BLOCK_SIZE), 0
    while True:
        codes, hashes = pd.factorize(cells.hash(seed).to_numpy(), size_hint=1024)
        rows = np.empty(len(hashes), np.int64)
        for start in starts:
            rows[codes[start : start + BLOCK_SIZE]] = np.arange(start, min(start + BLOCK_SIZE, len(cells)))
        distinct = cells.gather(rows)
        blocks = (slice(start, start + BLOCK_SIZE) for start in starts)
        if all(cells[block].equals(distinct.gather(codes[block])) for block in blocks):
            return codes, distinct
        seed += 1


def _strip_cells(cells: pl.Series) -> pl.Series:
    """Strip strings, and make empty ones null."""
    if cells.dtype == pl.String and cells.str.contains(r"^\s|\s$|^$").any():
        return cells.str.strip_chars().replace("", None)
    return cells


def _infer_label_type(labels: pl.Series) -> pl.Series:
    """Make `1` and `1.0` one label, and likewise `true` and `TRUE`."""
    for dtype in (pl.Int64, pl.Float64):
        numbers = labels.cast(dtype, strict=False)
        if not numbers.has_nulls():
            return numbers
    is_boolean = labels.str.to_lowercase().is_in(["true", "false"]).all()
    return labels.str.to_titlecase() if is_boolean else labels


def format_cells(cells: pl.Series) -> pl.Series:
    """Return `cells` as the text of labels: the float 1.0 is `1`."""
    text = cells.cast(pl.String)
    if cells.dtype == pl.Boolean:
        return text.str.to_titlecase()
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text
