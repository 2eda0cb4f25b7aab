"""Parsing formatted numbers: 1234.5, 1,234.5, 1.234,5, 1 234,5, $1,234.50, (12.50) or 5%."""

import re

import numpy as np
lazy import polars as pl

from emdcli.runtime.arrays import Bools, Floats

# These patterns are valid both in `re` and in Polars.
_CURRENCY = (
    r"(?:US|CA|AU|NZ|HK|MX|NT|[ACRS])?\$|(?:CN|JP)?[¥￥]|[¢£€₹₩₽₺₪₫₱₦₴฿円元]|kr\.?|zł|Kč|Ft|Fr\.|Rs\.?|"
    "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|HKD|SGD|INR|KRW|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|ZAR"
)
_PREFIX = rf"^([-+(]?)\s*(?:{_CURRENCY})\s*"
_SUFFIX = rf"\s*(?:{_CURRENCY}|%)(\)?)$"
_ACCOUNTING_NEGATIVE = r"^(?:\(\s*([\d.,].*?)\s*\)|([\d.,]+)-)$"
_ASCII_FORMS = dict(zip("−－＋．，＄％０１２３４５６７８９", "--+.,$%0123456789", strict=True))
_GROUP_SEPARATORS = {".": "[, '’\u00a0\u202f\u2009]", ",": "[. '’\u00a0\u202f\u2009]"}
_NUMBER = {
    mark: rf"(?i)^[+-]?(?:(?:(?:\d+|[1-9]\d{{0,2}}(?:{separator}\d{{3}})+{lakh})(?:[{mark}]\d*)?|[{mark}]\d+)"
    r"(?:e[+-]?\d+)?|nan|inf|infinity)$"
    for (mark, separator), lakh in zip(
        _GROUP_SEPARATORS.items(), (r"|[1-9]\d?(?:,\d\d)+,\d{3}", ""), strict=True
    )
}
_SAMPLE_SIZE = 100


class NumberFormatError(ValueError):
    """The cell at `index` of a column cannot be parsed."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(problem)
        self.index = index


class AmbiguousNumberError(NumberFormatError):
    """Both decimal marks fit the whole column, and give different values."""


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number under either decimal mark. The labels `(1)` and `1-` are not."""
    cell = cell.strip().translate(str.maketrans(_ASCII_FORMS))
    if re.fullmatch(r"\(\d+\)|\d+-", cell):
        return False
    bare, prefix_count = re.subn(_PREFIX, r"\1", cell)
    bare = re.sub(_ACCOUNTING_NEGATIVE, r"-\1\2", bare if prefix_count else re.sub(_SUFFIX, r"\1", cell))
    return any(re.match(pattern, bare) for pattern in _NUMBER.values())


def parse_numbers(
    cells: pl.Series, decimal_mark: str | None = None, default_mark: str | None = None
) -> Floats:
    """Parse a column of strings with the one decimal mark that fits all of it.

    Args:
        cells: strings without nulls or surrounding whitespace.
        decimal_mark: "." or ","; None infers it from the column.
        default_mark: the file's decimal mark, for a column such as 2.079 that does not determine its own.

    Raises:
        NumberFormatError: a cell is not a number, or the column mixes decimal marks or units.
        AmbiguousNumberError: the column is ambiguous, and `default_mark` does not resolve it.
    """
    for candidate in decimal_mark or ".,":
        plain = _parse_plain_numbers(cells, candidate, is_inferred=decimal_mark is None)
        if plain is not None:
            return plain

    bare, unit = _strip_units(cells)
    valid = {mark: bare.str.contains(_NUMBER[mark]).to_numpy() for mark in decimal_mark or ".,"}
    marks = [mark for mark in valid if valid[mark].all()]
    if not marks:
        index = int(max(valid.values(), key=np.count_nonzero).argmin())
        problem = "is not a number"
        if is_number(cells[index]):
            expected = f"the decimal mark {decimal_mark!r}" if decimal_mark else "the rest of its column"
            problem = f"has another decimal mark than {expected}"
        raise NumberFormatError(index, f"{cells[index]!r} {problem}")
    readings = {mark: _convert_to_floats(bare, mark, unit) for mark in marks}
    first, last = readings[marks[0]], readings[marks[-1]]
    differs = (first != last) & ~np.isnan(first)
    if not differs.any():
        return first
    mark = _resolve_decimal_mark(bare, differs, readings, unit, default_mark)
    if mark is None:
        index = int(differs.argmax())
        raise AmbiguousNumberError(index, f"{cells[index]!r} could be {first[index]:g} or {last[index]:g}")
    return readings[mark]


def _parse_plain_numbers(cells: pl.Series, decimal_mark: str, is_inferred: bool) -> Floats | None:
    """Fast path for an unambiguous column without thousands separators or units; else return None."""
    other_mark = "," if decimal_mark == "." else "."
    if cells.str.contains(other_mark, literal=True).any():
        return None
    fits_other_mark = is_inferred and cells.head(_SAMPLE_SIZE).str.contains(_NUMBER[other_mark]).all()
    if fits_other_mark and cells.str.contains(decimal_mark, literal=True).any():
        return None
    text = cells if decimal_mark == "." else cells.str.replace(",", ".", literal=True)
    values = text.cast(pl.Float64, strict=False)
    return None if values.has_nulls() else values.to_numpy(writable=True)


def _strip_units(cells: pl.Series) -> tuple[pl.Series, str]:
    """Return the cells without their currency or percent sign, and that unit ("" if there is none)."""
    if not cells.str.contains(r"[^0-9.,+-]|-$").any():
        return cells, ""
    bare = cells.str.replace_many(_ASCII_FORMS)
    if bare.str.contains(r"[\d&&[^0-9]]").any():
        bare = pl.Series([re.sub(r"\d", lambda digit: str(int(digit[0])), cell) for cell in bare])
    has_prefix = bare.str.contains(_PREFIX)
    has_unit = has_prefix | bare.str.contains(_SUFFIX)
    unit = ""
    if has_unit.any():
        units = bare.str.extract(f"{_CURRENCY}|%", 0).set(~has_unit, None)
        unit = units.drop_nulls()[0]
        # A missing currency sign changes no value; a missing percent sign does.
        mismatch = (units != unit).fill_null(unit == "%")
        if mismatch.any():
            index = mismatch.arg_true()[0]
            problem = f"is not in {unit}, as other rows are; convert the column to one unit"
            raise NumberFormatError(index, f"{cells[index]!r} {problem}")
        bare = bare.str.replace(_PREFIX, "${1}").zip_with(has_prefix, bare.str.replace(_SUFFIX, "${1}"))
        if unit != "%":
            bare = bare.set(has_unit & (bare == "-"), "0")  # The accounting format of zero.
    return bare.str.replace(_ACCOUNTING_NEGATIVE, "-${1}${2}"), unit


def _convert_to_floats(bare: pl.Series, decimal_mark: str, unit: str) -> Floats:
    text = bare.str.replace_all(_GROUP_SEPARATORS[decimal_mark], "").str.replace(",", ".", literal=True)
    values = text.cast(pl.Float64, strict=False)
    if unit == "%":  # Shifting the exponent rounds once; dividing by 100 would round twice.
        values = (text + "e-2").cast(pl.Float64, strict=False).fill_null(values / 100)
    return values.to_numpy(writable=True)


def _resolve_decimal_mark(
    bare: pl.Series, differs: Bools, readings: dict[str, Floats], unit: str, default_mark: str | None
) -> str | None:
    """Choose the decimal mark of a column of integers and of cells like 1.234; None if it is ambiguous."""
    marked = bare.filter(differs)
    has_point, has_comma = (marked.str.contains(mark, literal=True).any() for mark in ".,")
    if has_point and has_comma:
        return None
    mark, other_mark = ".," if has_point else ",."
    if has_comma and unit in ("$", "US$", "£", "¥", "￥"):
        return "."
    integers = np.abs(readings[mark][~differs])
    if len(integers) and integers.max() < 1000:
        # A format that keeps the zero of 1.820 would write 881 as 881.000, so the mark groups thousands.
        if marked.str.ends_with("0").any():
            return other_mark if integers.max() >= 10 else None
        if integers.max() >= 100 and np.median(integers) > np.abs(readings[mark][differs]).max():
            return None
    # Amounts in a currency rarely have three decimals.
    return mark if mark == default_mark and unit in ("", "%", "$", "US$", "£", "USD", "GBP") else None
