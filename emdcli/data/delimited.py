"""Splitting delimited text into columns of strings."""

import csv
import io
from contextlib import suppress
from pathlib import Path

lazy import polars as pl

from emdcli.data.dialect import CsvDialect
from emdcli.runtime.errors import InputError, require_input


def parse_delimited(path: Path, body: str, dialect: CsvDialect) -> pl.DataFrame:
    """Return one row per record of `body`, blank ones included, with a String column per `dialect.names`.

    Raises:
        InputError: a record has too many cells, or a quotation mark is not closed.
    """
    width = len(dialect.names)
    if _has_standard_quotes(body, dialect):
        # A spare column takes a trailing separator. The header row fixes that width.
        header = dialect.separator.join(map(str, range(width + 1)))
        with suppress(pl.exceptions.ComputeError, pl.exceptions.SchemaError):
            frame = pl.read_csv(
                f"{header}\n{body}".encode(),
                separator=dialect.separator,
                infer_schema=False,
                truncate_ragged_lines=False,
            )
            if not (frame[str(width)].drop_nulls().str.strip_chars() != "").any():
                return frame.drop(str(width))
    return _parse_records(path, body, dialect)


def _has_standard_quotes(body: str, dialect: CsvDialect) -> bool:
    """Polars requires RFC 4180, which excludes `5" disk` and a space before an opening quote."""
    if '"' not in body:
        return True
    quoted = '"(?:[^"]|"")*"' if len(dialect.names) > 1 else '"(?:[^"]|"")+"'
    field = f'(?:{quoted}|[^"{dialect.separator}\n]*)'
    return bool(pl.Series([body]).str.contains(rf"\A{field}(?:[{dialect.separator}\n]{field})*\z")[0])


def _parse_records(path: Path, body: str, dialect: CsvDialect) -> pl.DataFrame:
    """Parse record by record, which accepts nonstandard quotes and locates a malformed row."""
    row, width = dialect.first_row, len(dialect.names)
    # A stray quote can merge lines only where some line has an odd number of quotes.
    strict = any(line.count('"') % 2 for line in io.StringIO(body))
    reader = csv.reader(io.StringIO(body), delimiter=dialect.separator, skipinitialspace=True, strict=strict)
    has_empty_quotes = width == 1 and '""' in body
    records = []
    try:
        for row, cells in enumerate(reader, dialect.first_row + 1):
            require_input(not has_empty_quotes or cells != [""], f"{path}, row {row}: the cell is empty")
            if len(cells) > width + 1 or "".join(cells[width:]).strip():
                raise InputError(
                    f"{path}, row {row} has {len(cells)} cells under {width} columns; "
                    f"a cell that contains {dialect.separator!r} must be in quotes"
                )
            records.append(cells[:width] + [""] * (width - len(cells)))
    except csv.Error:
        raise InputError(f"{path}, row {row + 1}: a quotation mark is not closed properly") from None
    return pl.DataFrame(records, schema=dict.fromkeys(map(str, range(width)), pl.String), orient="row")
