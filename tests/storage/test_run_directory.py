import math

import numpy as np
import pandas as pd
import pytest

from emdcli.runtime.errors import EmdError, InputError
from emdcli.storage.checkpoints import FileCheckpointStore
from emdcli.storage.files import open_atomic_file
from emdcli.storage.run_directory import OutputDirectory, create_output_directory


def test_formula_like_names_are_escaped_and_round_trip(tmp_path):
    names = ["=SUM(A1)", "-1", "NA", "007", "'quoted", "a,b"]
    table = pd.DataFrame({"profile": names, "@x": [-1.5, 0.1 + 0.2, math.nan, 1, 2, 3], "sink": True})
    directory = OutputDirectory(tmp_path)
    directory.write_table("t", table)
    assert (tmp_path / "t.csv").read_text().splitlines()[:2] == ["profile,'@x,sink", "'=SUM(A1),-1.5,true"]
    pd.testing.assert_frame_equal(directory.read_table("t"), table, check_exact=True)


def test_json_is_strict_and_a_later_format_is_refused(tmp_path):
    directory = OutputDirectory(tmp_path)
    directory.write_json("s.json", {"a": (np.float32(0.5), math.nan)})
    assert directory.read_json("s.json") == {"format": 2, "a": [0.5, None]}
    (tmp_path / "s.json").write_text('{"format": 3}')
    with pytest.raises(InputError, match="upgrade"):
        directory.read_json("s.json")


def test_two_runs_never_share_a_directory(tmp_path):
    assert len({create_output_directory("same", tmp_path) for _ in range(5)}) == 5
    with OutputDirectory(tmp_path / "a").lock_empty_directory(), pytest.raises(InputError, match="in use"):
        OutputDirectory(tmp_path / "a").lock_empty_directory().__enter__()


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "result"
    path.write_text("old")
    with pytest.raises(EmdError, match="No space left"), open_atomic_file(path) as file:
        file.write(b"half")
        raise OSError(28, "No space left on device")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_journal_skips_truncated_record(tmp_path):
    store = FileCheckpointStore(tmp_path)
    store.append_record("j", {"n": 1})
    with (tmp_path / "j.jsonl").open("ab") as file:
        file.write(b'\n{"n": 2')
    store.append_record("j", {"n": 3})
    assert store.read_records("j") == [{"n": 1}, {"n": 3}]
