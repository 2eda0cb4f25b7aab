"""Detects the header row and the delimiter."""

import csv
import re
import unicodedata
from typing import NamedTuple

from emdcli.data.number_parsing import is_number

SEPARATORS = "\t;,|"
LINES_SEARCHED = 50
MAX_LINE_LENGTH = 100_000


class CsvDialect(NamedTuple):
    separator: str
    names: list[str]
    """One per column, empty where it has none."""
    first_row: int
    """The number of lines above the data."""
    has_title: bool


def normalize_column_name(cell: str) -> str:
    """The form in which headers are compared: `Auction ID`, `auction-id` and `auction_id` are one name."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", cell).strip().casefold())


def detect_dialect(lines: list[str], known: str, separators: str = SEPARATORS) -> CsvDialect:
    """The header is the line with the most names that match `known`, or else the one above the numbers."""
    lines = [line[:MAX_LINE_LENGTH] for line in lines]
    best, best_score = None, (0, 0)
    for number, line in enumerate(lines):
        for separator in separators:
            names = [normalize_column_name(cell) for cell in _split_cells(line, separator)]
            matches = sum(bool(name and re.fullmatch(known, name)) for name in names)
            score = (matches, sum(map(bool, names)))  # A title may be one of the names.
            if matches and score > best_score:
                best, best_score = CsvDialect(separator, names, number + 1, _has_text(lines[:number])), score
    return best or _detect_dialect_from_numbers(lines, separators)


def infer_decimal_mark(lines: list[str], separator: str) -> str | None:
    """Return the mark of an unambiguous number in `lines`, else this separator's usual mark, if any."""
    if separator == ",":
        return "."
    cells = [cell.strip() for line in lines for cell in _split_cells(line[:MAX_LINE_LENGTH], separator)]
    for mark in ",.":
        if any(re.fullmatch(rf"-?(0[{mark}]\d+|\d+[{mark}](?!\d{{3}}$)\d+)", cell) for cell in cells):
            return mark
    return None if separator == ";" else "."


def _detect_dialect_from_numbers(lines: list[str], separators: str) -> CsvDialect:
    filled = [number for number, line in enumerate(lines) if _has_text([line])]
    last = lines[filled[-1]] if filled else ""
    separator = next((mark for mark in separators if len(_split_cells(last, mark)) > 1), SEPARATORS[0])
    if separator == "," and is_number(last.strip('"')) and not all("," in lines[n] for n in filled):
        separator = SEPARATORS[0]  # One column, with decimal commas.
    width = len(_split_cells(last.rstrip(separator + " "), separator))
    starts = (
        index for index, n in enumerate(filled) if _is_data_row(_split_cells(lines[n], separator), width)
    )
    above = filled[: next(starts, 1)]
    if not above:
        return CsvDialect(separator, [""] * width, 0, False)
    names = [normalize_column_name(cell) for cell in _split_cells(lines[above[-1]], separator)]
    return CsvDialect(separator, names + [""] * (width - len(names)), above[-1] + 1, len(above) > 1)


def _is_data_row(cells: list[str], width: int) -> bool:
    """A numeric header, such as `,0,1` above a matrix, is identified by its empty first cell."""
    corner, *rest = (cell.strip() for cell in cells)
    numbered = not corner and all(map(str.isdigit, rest)) and len(set(rest)) == len(rest)
    return len(cells) >= width and not numbered and 2 * sum(map(is_number, cells)) >= width


def _has_text(lines: list[str]) -> bool:
    return any(line.strip(SEPARATORS + " ") for line in lines)


def _split_cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True)) or [""]
