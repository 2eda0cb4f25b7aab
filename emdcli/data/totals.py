"""Separating a spreadsheet's data rows from its blank rows and summary rows."""

import re
from pathlib import Path

import numpy as np
lazy import polars as pl

from emdcli.data.number_parsing import NumberFormatError, parse_numbers
from emdcli.runtime.arrays import Bools, Floats, Ints
from emdcli.runtime.errors import InputError

_SUMMARY_LABEL = (
    r"(?i)^\s*(?:(?:grand |sub[ -]?)?(?:totals?|sum|average|mean)|totale|totaal|summe|somme"
    r"|gesamt(?:summe|ergebnis)?|suma|total g[eé]n[eé]ral|合計|合计)\s*:?\s*$"
)
_SUBTOTAL_LABEL = r"(?i)^\s*(?:(?:grand |sub[ -]?)totals?|.+ total|total .+)\s*:?\s*$"
_RELATIVE_TOLERANCE = 1e-4
"""A displayed total is rounded, and so are its terms."""
_MIN_TERM_COUNT = 8


def find_data_rows(path: Path, frame: pl.DataFrame, first_row_number: int) -> Ints:
    """Return the indices of the rows of `frame` that are neither blank nor verified summaries.

    A trailing row is verified if it has a label such as `Total` and the sum or mean of a column.

    Raises:
        InputError: a row is labelled as a summary, but cannot be verified.
    """
    blank = np.flatnonzero(_find_empty_cells(frame[:, 0]))
    for column in frame[:, 1:]:
        blank = blank[_find_empty_cells(column.gather(blank))]
    indices = np.delete(np.arange(len(frame)), blank)
    frame = frame[indices] if len(blank) else frame

    labels = _find_summary_labels(frame)
    data_count = len(frame)
    while data_count - 1 in labels:
        data_count -= 1
    if not labels:
        return indices
    unlabelled = frame[np.delete(np.arange(len(frame)), list(labels))]
    filled_columns = [frame[column.name] for column in unlabelled if not _find_empty_cells(column).any()]
    for row, (index, label) in sorted(labels.items()):
        is_trailing = row >= data_count
        has_gap = any(_find_empty_cells(column[row : row + 1])[0] for column in filled_columns)
        is_explicit = re.match(r"(?i)\s*(grand|sub)", label) and re.match(_SUMMARY_LABEL, label)
        # Any other row may be data, such as a bid by a company named Total.
        is_summary = has_gap or is_explicit or (index == 0 and is_trailing)
        has_evidence = is_summary or data_count >= _MIN_TERM_COUNT
        if is_trailing and has_evidence and _is_verified(frame, row, data_count, label):
            continue
        if is_summary:
            raise InputError(
                f"{path}, row {indices[row] + first_row_number}, column {index + 1}: "
                f"{label!r} looks like a row of totals; delete that row"
            )
        if is_trailing:
            return indices
    return indices[:data_count]


def find_unlabelled_total(values: Floats) -> int | None:
    """Return the index of a first or last entry that is the sum of all other nonnegative `values`."""
    if np.count_nonzero(values) > _MIN_TERM_COUNT:
        for index in (len(values) - 1, 0):
            if np.isclose(values.sum() - values[index], values[index], rtol=_RELATIVE_TOLERANCE, atol=0):
                return index
    return None


def _find_empty_cells(column: pl.Series) -> Bools:
    if column.dtype != pl.String:
        return column.is_null().to_numpy()
    return (column.str.strip_chars() == "").fill_null(True).to_numpy()


def _find_summary_labels(frame: pl.DataFrame) -> dict[int, tuple[int, str]]:
    """Map each row that has a summary label to the label's column index and text."""
    labels: dict[int, tuple[int, str]] = {}
    for index, column in enumerate(frame):
        if column.dtype != pl.String:
            continue
        rows = column.str.contains(f"{_SUMMARY_LABEL}|{_SUBTOTAL_LABEL}").arg_true()
        candidates = column.gather(rows)
        # A repeated label, such as a strategy named `mean`, is data.
        selected = candidates.is_unique() | candidates.str.contains(r"(?i)^\s*sub[ -]?totals?\s*:?\s*$")
        for row, label in zip(rows.filter(selected), candidates.filter(selected), strict=True):
            group = re.sub(r"(?i)^total | total$", "", label.strip())
            # `North Total` is a subtotal only below a row of `North`.
            if re.match(_SUMMARY_LABEL, label) or (row and column[row - 1] == group):
                labels.setdefault(row, (index, label))
    return labels


def _is_verified(frame: pl.DataFrame, row: int, data_count: int, label: str) -> bool:
    aggregate = np.mean if re.search("(?i)average|mean", label) else np.sum
    for column in frame:
        if _find_empty_cells(column[row : row + 1])[0]:
            continue
        cells = column.gather(np.append(np.arange(data_count), row)).drop_nulls()
        for decimal_mark in ".,":
            try:
                is_text = cells.dtype == pl.String
                values = parse_numbers(cells.str.strip_chars(), decimal_mark) if is_text else cells.to_numpy()
            except NumberFormatError:
                continue
            terms, summary = values[:-1], values[-1]
            if len(terms) and summary and np.isclose(aggregate(terms), summary, _RELATIVE_TOLERANCE, 0):
                return True
    return False
