"""Run directories survive a move or a damaged checkpoint, and shared files hold no local path."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emdcli.storage.checkpoints import FileCheckpointStore

SMALL_AUDIT = "certifier.samples=4 certifier.revenue_samples=100"


def read_summary(directory):
    return json.loads(Path(directory, "summary.json").read_text())


def write_values(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame({"value": np.random.default_rng(0).random(400)}).to_csv(path, index=False)


def test_moved_project_resumes_with_its_label(emd, tmp_path, monkeypatch):
    write_values("before/data/values.csv")
    monkeypatch.chdir("before")
    emd("run values=csv values.path=data/values.csv search=random search.budget=3 'label=${a}' out=runs/1")
    measured = pd.read_csv("runs/1/measurements.csv")
    monkeypatch.chdir(tmp_path)
    shutil.move("before", "after")
    emd("resume after/runs/1 search.budget=5")
    extended = pd.read_csv("after/runs/1/measurements.csv")
    assert len(extended) == 5
    pd.testing.assert_frame_equal(extended.head(3), measured)
    assert "<h1>${a}</h1>" in Path("after/runs/1/report.html").read_text()


@pytest.mark.parametrize("fraction", [0, 0.01, 0.5, 0.99])
def test_truncated_snapshot_loads_as_missing(tmp_path, fraction):
    store = FileCheckpointStore(tmp_path)
    store.save_snapshot("sums", {"total": np.arange(100.0)})
    content = (tmp_path / "sums.npz").read_bytes()
    (tmp_path / "sums.npz").write_bytes(content[: int(fraction * len(content))])
    assert store.load_snapshot("sums") is None


def test_truncated_checkpoints_are_recomputed(emd):
    emd("run measure.samples=500 search.grid=5 out=run")
    expected = read_summary("run")["revenue"]
    snapshots = list(Path("run/checkpoints").rglob("*.npz"))
    assert snapshots
    for snapshot in snapshots:
        snapshot.write_bytes(snapshot.read_bytes()[:100])
    emd("resume run label=again")
    assert read_summary("run")["revenue"] == expected


def test_mechanism_trained_on_a_file_holds_no_path_and_loads_given_the_file(emd, tmp_path):
    data_path = tmp_path / "secret client" / "values.csv"
    write_values(data_path)
    emd(f"run search=ama search.steps=5 values=csv 'values.path={data_path}' {SMALL_AUDIT} out=trained")
    with np.load("trained/mechanism.npz") as arrays:
        shared_text = arrays["spec"].item() + Path("trained/report.html").read_text()
    assert "values.csv" in shared_text
    assert "secret" not in shared_text and "client" not in shared_text and tmp_path.name not in shared_text
    load = f"run search=load search.path=trained/mechanism.npz {SMALL_AUDIT}"
    assert "values.path=" in emd(load, status=2).err
    for index, values in enumerate(["", "values=csv"]):
        emd(f"{load} {values} 'values.path={data_path}' out={index}")
        assert read_summary(str(index))["revenue"] == read_summary("trained")["revenue"]
