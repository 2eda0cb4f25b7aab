import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emdcli.data.number_parsing import AmbiguousNumberError, NumberFormatError, is_number, parse_numbers

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)
TEMPLATES = ["{}", "${}", "{} €", "{}\u00a0kr.", "USD {}", "R$ {}", "£{}", "{} CHF"]
TOKENS = [*"0159.,-+e$€%() '−_x٣", "000", "234", "USD", "inf", "nan"]
fuzzed_cells = st.lists(st.sampled_from(TOKENS), min_size=1, max_size=7).map("".join).map(str.strip)


def parse_cells(cells, decimal_mark=None, default_mark="."):
    return parse_numbers(pl.Series(cells, dtype=pl.String), decimal_mark, default_mark).tolist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.820", "881", "2.424"], [1820, 881, 2424]),
        (["1,820", "881"], [1820, 881]),
        (["4", "2.079"], [4, 2.079]),
        (["1.820", "2.079"], [1.82, 2.079]),
        (["1.820", "1881"], [1.82, 1881]),
        (["1.820", "881", "0.125"], [1.82, 881, 0.125]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["12,34,567.5"], [1234567.5]),
        (["$1,821", "$2,424"], [1821, 2424]),
        (["$0.125", "$2.424"], [0.125, 2.424]),
        (["($5.50)", "$ (5.50)", "-$5.50", "$-5.50", "$ -"], [-5.5, -5.5, -5.5, -5.5, 0]),
        (["0.09-", "１８．３６"], [-0.09, 18.36]),
        (["5%", "14.3 %"], [0.05, 0.143]),
        (["١٢", "１２"], [12, 12]),
    ],
)
def test_formatted_columns_parse_exactly(cells, expected):
    assert parse_cells(cells) == expected


@pytest.mark.parametrize(
    "cells", [["1.821", "881"], ["1.500", "0"], ["1,821"], ["1.821 €"], ["1.234", "1,234"]]
)
def test_ambiguous_columns_need_a_decimal_mark(cells):
    with pytest.raises(AmbiguousNumberError):
        parse_cells(cells)
    assert parse_cells(cells, ".") != parse_cells(cells, ",")


@pytest.mark.parametrize(
    "cells", [["$1", "€2"], ["5%", "5"], ["1", "1,23,4"], ["1", "1_000"], ["1", "5k"], ["1", "$"], ["1", "-"]]
)
def test_malformed_cells_and_mixed_units_are_located(cells):
    with pytest.raises(NumberFormatError) as error:
        parse_cells(cells)
    assert error.value.index == 1


@seeded
@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1),
    st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]),
    st.sampled_from(TEMPLATES),
    st.integers(0, 4),
)
def test_formatted_numbers_round_trip(integers, marks, template, decimals):
    expected = [integer / 10**decimals for integer in integers]
    cells = [template.format(f"{x:,.{decimals}f}".translate(str.maketrans(",.", marks))) for x in expected]
    assert parse_cells(cells, marks[1]) == expected
    if decimals not in (0, 3):
        assert parse_cells(cells) == expected


@seeded
@given(st.lists(st.floats(allow_nan=False), min_size=1))
def test_repr_round_trips(values):
    assert parse_cells([repr(value) for value in values], ".") == values


@seeded
@given(fuzzed_cells)
def test_fuzzed_cells_parse_consistently(cell):
    readings = []
    for decimal_mark in ".,":
        try:
            readings += parse_cells([cell], decimal_mark)
        except NumberFormatError as error:
            assert error.index == 0
    assert readings or not is_number(cell)
    assert "nan" in cell or not np.isnan(readings).any()
    if readings and not is_number(cell):
        # `$ -`, `(1)` and `1-` are numbers only in a numeric column.
        assert readings[0] == 0 or cell.startswith("(") or cell.endswith(("-", "−"))
