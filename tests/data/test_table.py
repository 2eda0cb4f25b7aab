import numpy as np
import pytest

from emdcli.data import sources
from emdcli.data.matrix import read_matrix
from emdcli.data.table import DataTable
from emdcli.data.value_profiles import read_profiles
from emdcli.runtime.errors import InputError


@pytest.fixture
def write_csv(tmp_path):
    def save(content):
        path = tmp_path / "données (1).csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(
    "content",
    [
        "id,value\na,1.5\nb,1234.25\n",
        "\ufeffvalue,id\r\n1.5,a\r\n1234.25,b",
        "id,value\ra,1.5\rb,1234.25\r",
        "id;value\na;1,5\nb;1.234,25\n",
        "id;value\na;1.5\nb;1234.25\n",
        "id\tvalue\na\t1,5\nb\t1\u202f234,25\n",
        'id,value\na,"1,5"\nb,"1234,25"\n',
        'id,value\na,1.5\nb,"1,234.25"\n',
        "ID , Value \na, 1.5 \nb, 1234.25\n",
        "Values, March\n\nsep=,\nid,value\n\na,1.5\n,\n  \nb,1234.25\n\n\n",
        'id,note,value\na,"two\nlines, and ""quotes""",1.5\nb,5" disk,1234.25\n',
        "id,value\na,1.5,\nb,1234.25,\n",
        "Value,\nid,value\na,1.5\nb,1234.25\n",
        "value\n1,5\n\n1234,25\n",
    ],
)
def test_every_way_of_saving_gives_the_same_numbers(write_csv, content):
    assert DataTable(write_csv(content), known="value").read_numbers("value").tolist() == [1.5, 1234.25]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\nid,value\na,1\n\nb,\n", "row 6, column 'value': the cell is empty"),
        ("id,value\na,1\nb\n", "row 3, column 'value': the cell is empty"),
        ('value\n1\n""\n2\n', "row 3: the cell is empty"),
        ("id,value\na,1\nb,2 kg\n", "row 3, column 'value': '2 kg' is not a number"),
        ("id,value\na,1\nb,NA\n", "row 3, column 'value': 'NA' is not a number"),
        ("id,value\na,true\nb,false\n", "row 2, column 'value': .* is not a number"),
        ("id,value\na,1\nb,NaN\n", "row 3, column 'value': 'NaN' is not a finite"),
        ("id,value\na,inf\nb,1\n", "row 2, column 'value': 'inf' is not a finite"),
        ("id,value\na,1\nb,−2\n", "row 3, column 'value': '−2' is negative"),
        ("id;value\na;999\nb;1.234\n", "row 3, .* could be 1.234 or 1234"),
        ("id;value\na;999\nb;1,234\n", "row 3, .* could be 1234 or 1.234"),
        ('id,value\na,"1,234"\n', "row 2, .* could be 1234 or 1.234"),
        ("id;value\na;1,5\nb;2,5\nc;3.5\n", "row 4, .* another decimal mark"),
        ("id,value\na,1,5\nb,2,5\n", "row 2 has 3 cells under 2 columns"),
        ("id,value\na,1\nb,2,5,6\n", "row 3 has 4 cells under 2 columns"),
        ('id,value\n"a,1\nb,2\n"c,3\n', "row 2: a quotation mark"),
        ("id,value\na,1\nb,2\nTotal,4\n", "row 4, .* row of totals"),
        ("value,Value\n1,2\n", "2 columns named"),
        ("id,price\na,1\n", "no column 'value'; its columns are 'id', 'price'"),
        ("id,value\n", "no rows"),
        ("", "no rows"),
        (b"id,value\n\x81\xff,1\n", "not text in UTF-8"),
        ("id,value\na,1\x002\n", "NUL"),
    ],
)
def test_error_names_row_and_column(write_csv, content, message):
    with pytest.raises(InputError, match=message):
        DataTable(write_csv(content), known="value").read_numbers("value", low=0)


def test_labels_keep_their_spelling(write_csv):
    labels = DataTable(
        write_csv("id,value\n007,1\n7,1\n007 ,1\nNA,1\n"), known="value", text="id"
    ).read_labels("id")
    assert (labels.names, labels.codes.tolist()) == (["007", "7", "NA"], [0, 1, 0, 2])


def test_a_missing_or_oversized_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="there is no file"):
        DataTable(tmp_path / "large.csv")
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(sources.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="the limit of 1,000 MB"):
        DataTable(tmp_path / "large.csv")


def test_too_many_cells_are_refused_unparsed(write_csv):
    with pytest.raises(InputError, match="100,001 rows of 1,000 cells"):
        DataTable(write_csv("value" + ",x" * 999 + "\n1" * 100_001), known="value")


@pytest.mark.parametrize(
    "content",
    [
        "0,0.5\n0.25,0\n",
        "0,0.5,\n0.25,0,\n",
        "a,b\n0,0.5\n0.25,0\n",
        ",0,1\n0,0,0.5\n1,0.25,0\n",
        ",b,a\na,0.5,0\nb,0,0.25\n",
        "b,a,item\n0.5,0,a\n0,0.25,b\n",
        "Distances\n\n;a;b\na;0;0,5\nb;0,25;0\n",
    ],
)
def test_a_matrix_may_have_names(write_csv, content):
    assert read_matrix(write_csv(content), 2).tolist() == [[0, 0.5], [0.25, 0]]


def test_an_empty_corner_of_a_matrix_is_named(write_csv):
    with pytest.raises(InputError, match="row 1, column 1: the cell is empty"):
        read_matrix(write_csv(",0.5\n0.5,0\n"), 2)


def test_a_larger_matrix_is_not_taken_for_one_with_names(write_csv):
    with pytest.raises(InputError, match="3 rows of 3"):
        read_matrix(write_csv("0,1,2\n1,0,2\n2,2,0\n"), 2)


@pytest.mark.parametrize("content", ["v_1_0,bidder,v_0_0\n0.5,1,0.25\n", "V 2 1,Bidder,V 1 1\n0.5,2,0.25\n"])
def test_profiles_count_from_zero_or_one(write_csv, content):
    profiles = read_profiles(write_csv(content), np.zeros((2, 1)), np.ones((2, 1)))
    assert (profiles.values.tolist(), profiles.bidder.tolist()) == ([[[0.25], [0.5]]], [1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("v_0_0,v_1_0\n0.5,1.5\n", "column 'v_1_0': '1.5' is above 1"),
        ("v_0_0,v_1_0,v_2_0\n0,0,0\n", "has columns v_2_0"),
        ("v_0_0\n0\n", "no column 'v_1_0'"),
        ("v_0_0,v_1_0,bidder\n0,0,2\n", "column 'bidder': '2' is above 1"),
    ],
)
def test_profiles_must_fit_the_setting(write_csv, content, message):
    with pytest.raises(InputError, match=message):
        read_profiles(write_csv(content), np.zeros((2, 1)), np.ones((2, 1)))
