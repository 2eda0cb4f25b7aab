"""Reading the auction and bidder ids of a log as integer codes."""

import unicodedata
from itertools import pairwise

import numpy as np
lazy import polars as pl

from emdcli.data.sources import FILE_COLUMN
from emdcli.data.table import MISSING_MARKERS, CategoricalColumn, DataTable, factorize_cells, format_cells
from emdcli.runtime.arrays import Bools, Ints
from emdcli.runtime.errors import require_input
from emdcli.values.csv_values import CsvValues, build_column_pattern

_SCIENTIFIC_NOTATION = r"^\d[.,]\d+[eE]\+?\d\d$|^\d[eE]\+\d\d$"


def read_auction_codes(table: DataTable, config: CsvValues) -> Ints:
    """Number each row's auction from 0, in order of first appearance.

    Raises:
        InputError: an id is missing or rounded, or the files of a directory repeat ids.
    """
    codes = None
    for name in config.get_auction_columns():
        column = _find_identifier_column(table, name, "values.auction_column")
        component, distinct = table.factorize_column(column)
        _reject_ids(table, column, component, _find_missing(distinct), "stands for a missing value")
        _reject_rounded_ids(table, config, column, component, distinct)
        codes = (
            component if codes is None else factorize_cells(pl.Series(codes * len(distinct) + component))[0]
        )
    assert codes is not None
    if isinstance(config.auction_column, str):
        for start, stop in pairwise(table.partition_offsets[1:].tolist()):
            require_input(
                np.mean(codes[start:stop] <= codes[:start].max()) <= 0.5,
                f"the files of {table.path} repeat auction ids; set values.auction_column="
                f"[{FILE_COLUMN},{config.auction_column}] if ids restart in each file, or "
                f"values.auction_column=[{config.auction_column}] if auctions span files",
            )
    return codes.astype(np.int32)


def read_bidder_codes(
    table: DataTable, config: CsvValues, auction_codes: Ints, has_bid: Bools
) -> tuple[Ints | None, list[str]]:
    """Return each row's bidder code and the names; (None, []) without `values.bidder_column`.

    Raises:
        InputError: a bid has no bidder, or one auction has two spellings of a name, which would inflate the
            second price.
    """
    if config.bidder_column is None:
        return None, []
    key = "values.bidder_column (null if no one bids twice in an auction)"
    column = _find_identifier_column(table, config.bidder_column, key)
    codes, distinct = table.factorize_column(column, missing="")
    if (is_missing := _find_missing(distinct)).any():
        problem = "stands for a missing value, and the row has a bid"
        table.raise_for_rows(is_missing[codes] & has_bid, column, problem)
    _reject_rounded_ids(table, config, column, codes, distinct)
    names = format_cells(distinct).to_list()
    if distinct.dtype == pl.String:
        normalized, normalized_names = CategoricalColumn(codes, names).normalize_labels(
            lambda text: unicodedata.normalize("NFKC", text).casefold().replace(".\0", "\0")
        )
        if len(normalized_names) < len(names):
            pairs = auction_codes.astype(np.int64) * len(normalized_names) + normalized
            _, first_rows, pair_indices = np.unique(pairs, return_index=True, return_inverse=True)
            problem = (
                "is spelt almost like another bidder in its auction; make the two the same, or more different"
            )
            table.raise_for_rows(codes != codes[first_rows[pair_indices]], column, problem)
    return codes.astype(np.int16 if len(names) < 2**15 else np.int32), names


def _find_identifier_column(table: DataTable, name: str, key: str) -> int:
    spellings = [] if name in table else table.find_columns(build_column_pattern(name))
    return table.get_column_index(spellings[0] if spellings else name, key)


def _find_missing(distinct: pl.Series) -> Bools:
    if distinct.dtype.is_integer():
        return np.zeros(len(distinct), np.bool_)
    return distinct.cast(pl.String).is_in(["", *MISSING_MARKERS]).to_numpy()


def _reject_ids(table: DataTable, column: int, codes: Ints, is_invalid: Bools, problem: str) -> None:
    if is_invalid.any():
        table.raise_for_rows(is_invalid[codes], column, problem)


def _reject_rounded_ids(
    table: DataTable, config: CsvValues, column: int, codes: Ints, distinct: pl.Series
) -> None:
    if "rounded_ids" in config.skip_checks or not (distinct.dtype.is_float() or distinct.dtype == pl.String):
        return
    is_rounded = (
        distinct.abs() >= 2**53 if distinct.dtype.is_float() else distinct.str.contains(_SCIENTIFIC_NOTATION)
    )
    problem = (
        "looks like a long id that a spreadsheet or a float type has rounded, which merges different ids; "
        "export the column as text, or set values.skip_checks=[rounded_ids] if the ids are exact"
    )
    _reject_ids(table, column, codes, is_rounded.to_numpy(), problem)
