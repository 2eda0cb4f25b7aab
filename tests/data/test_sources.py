import gzip
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from emdcli.data import sources
from emdcli.data.matrix import read_matrix
from emdcli.data.table import DataTable
from emdcli.data.value_profiles import read_profiles
from emdcli.domains.external.table import TabularGame
from emdcli.runtime.errors import InputError


def write_workbook(path, **worksheets):
    with xlsxwriter.Workbook(path) as workbook:
        for name, rows in worksheets.items():
            worksheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                worksheet.write_row(index, 0, row)
    return path


@pytest.fixture(params=["cp1252", "utf-16", "gzip", "xlsx", "parquet", "directory", "pandas", "polars"])
def create_source(request, tmp_path):
    def create(columns):
        frame, path = pl.DataFrame(columns), tmp_path / "data [1]"
        match request.param:
            case "pandas":
                return pd.DataFrame(columns)
            case "polars":
                return frame
            case "gzip":
                path.write_bytes(gzip.compress(frame.write_csv().encode()))
            case "xlsx":
                write_workbook(path, data=[frame.columns, *frame.rows()])
            case "parquet":
                frame.write_parquet(path)
            case "directory":
                path.mkdir()
                frame[:1].write_csv(path / "1.csv")
                frame[1:, ::-1].write_parquet(path / "2.parquet")
                (path / "_SUCCESS").touch()
            case encoding:
                path.write_bytes(frame.write_csv().encode(encoding))
        return str(path)

    return create


def test_every_source_gives_the_same_columns(create_source):
    columns = {"Name": ["Müller €", "007", "Müller €"], "id": [7, 8, 7], "value": [149.99, 1.82, 881.0]}
    sheet = DataTable(create_source(columns), known="value", text="id|name")
    assert sheet.read_numbers("value").tolist() == columns["value"]
    assert (sheet.read_labels("name").names, sheet.read_labels("id").names) == (
        ["Müller €", "007"],
        ["7", "8"],
    )
    assert sheet.read_labels("name").codes.tolist() == sheet.read_labels("id").codes.tolist() == [0, 1, 0]


def test_every_source_locates_an_empty_cell(create_source):
    sheet = DataTable(create_source({"name": ["a", "b"], "value": [1.0, None]}), known="value")
    with pytest.raises(InputError, match=r"row \d, column 'value': the cell is empty"):
        sheet.read_numbers("value")


def test_every_reader_accepts_every_source(create_source):
    source = create_source({"v_0_0": [0.0, 0.25], "v_1_0": [0.5, 0.0]})
    profiles = read_profiles(source, np.zeros((2, 1)), np.ones((2, 1)))
    assert profiles.values[:, :, 0].tolist() == read_matrix(source, 2).tolist() == [[0, 0.5], [0.25, 0]]


def test_a_design_with_a_currency_sign_is_numeric(create_source):
    columns = {
        "theta_fee": ["$0.1", "$0.2"],
        "strategy_1": ["a", "a"],
        "utility_1": [1, 2],
        "revenue": [1, 2],
    }
    assert TabularGame(path=create_source(columns)).spec.space.designs == ((0.1,), (0.2,))


def test_stored_numbers_are_exact_and_ignore_the_decimal_mark(tmp_path):
    frame = pl.DataFrame({"a": pl.Series([149.99], dtype=pl.Float32), "b": [Decimal("149.99")], "c": [[1]]})
    frame.write_parquet(tmp_path / "data.parquet")
    sheet = DataTable(tmp_path / "data.parquet", decimal_mark="comma")
    assert sheet.read_numbers("a").tolist() == sheet.read_numbers("b").tolist() == [149.99]
    with pytest.raises(InputError, match="expected numbers or text"):
        sheet.read_numbers("c")


def test_a_workbook_is_searched_for_its_table(tmp_path):
    rows = [[], [None, "Survey"], [None, "id", "value"], [None, "a", 1.82], [], [None, "b", 881]]
    path = write_workbook(tmp_path / "a.xlsx", notes=[["Notes"]], data=[*rows, [None, "Total", 882.82]])
    assert DataTable(path, known="value").read_numbers("value").tolist() == [1.82, 881]
    with pytest.raises(InputError, match="row 6, column 'value': '881' is above 2"):
        DataTable(path, known="value").read_numbers("value", high=2)
    with pytest.raises(InputError, match="hide or delete all but one"):
        DataTable(write_workbook(path, march=rows, april=rows), known="value")


def test_a_directory_has_partition_columns_and_names_the_faulty_file(tmp_path):
    for day, content in enumerate(["value,floor\n1,0\n", "value\n\n-2\n"]):
        (tmp_path / f"day={day}").mkdir()
        (tmp_path / f"day={day}" / "a.csv").write_text(content)
    sheet = DataTable(tmp_path, known="value")
    assert (sheet.read_cells("day"), sheet.read_cells("file")) == (["0", "1"], ["day=0/a.csv", "day=1/a.csv"])
    with pytest.raises(InputError, match=r"day=1.a\.csv, row 3, column 'value'"):
        sheet.read_numbers("value", low=0)
    with pytest.raises(InputError, match=r"day=1.a\.csv needs one column 'floor'"):
        sheet.read_numbers("floor")


def test_a_truncated_file_is_an_input_error(tmp_path):
    pl.DataFrame({"value": range(99)}).write_parquet(tmp_path / "a.parquet")
    write_workbook(tmp_path / "a.xlsx", data=[["value"], [1]])
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"value\n1\n" * 99))
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:-30])
        with pytest.raises(InputError, match="cannot"):
            DataTable(path)


def test_the_size_limit_applies_after_decompression(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_FILE_BYTES", 1000)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"1\n" * 1000))
    with pytest.raises(InputError, match="exceeds the limit"):
        DataTable(tmp_path / "a.gz")


@pytest.mark.parametrize("summary", [",Total,9", "Grand Total,,9.00", ",,\nSum:,,9\nAverage,,3", "Summe,x,9"])
def test_verified_totals_are_skipped(tmp_path, summary):
    (tmp_path / "a.csv").write_text(f"id,name,value\n1,a,2\n2,a,3\n3,b,4\n{summary}\n")
    assert DataTable(tmp_path / "a.csv", known="value").read_numbers("value").tolist() == [2, 3, 4]


@pytest.mark.parametrize(
    "rows", [",Total,7", "4,Subtotal,9\n5,c,1", ",b Total,4\n5,c,1", ",Total,9\n5,c,1", "4,Grand Total,8"]
)
def test_unverified_totals_are_rejected(tmp_path, rows):
    (tmp_path / "a.csv").write_text(f"id,name,value\n1,a,2\n2,a,3\n3,b,4\n{rows}\n")
    with pytest.raises(InputError, match=r"row 5, .* row of totals"):
        DataTable(tmp_path / "a.csv", known="value")


def test_a_bidder_named_total_is_data(tmp_path):
    (tmp_path / "a.csv").write_text("auction,bidder,bid\n1,BP,2\n2,Shell,4\n3,Total,3\n")
    assert DataTable(tmp_path / "a.csv", known="bid").read_numbers("bid").tolist() == [2, 4, 3]


def test_a_stored_number_beside_text_is_never_read_as_thousands(tmp_path):
    pl.DataFrame({"value": [1.821]}).write_parquet(tmp_path / "1.parquet")
    (tmp_path / "2.csv").write_text("value\n1.820\n881\n")
    assert DataTable(tmp_path, known="value").read_numbers("value").tolist() == [1.821, 1820, 881]
    with pytest.raises(InputError, match="another decimal mark"):
        DataTable(pd.DataFrame({"value": [1.821, "2,5"]}), decimal_mark="comma").read_numbers("value")
