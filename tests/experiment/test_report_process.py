import os
import subprocess
import sys
from pathlib import Path

import pytest

from emdcli import InputError, api
from emdcli.experiment.report_process import ReportProcess
from emdcli.reporting import run_report
from emdcli.storage.run_directory import RunDirectory

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
SMALL_RUN = ["search=random", "search.budget=3", "measure.samples=50"]


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


@pytest.fixture
def finished_run(emd, tmp_path):
    emd(f"run {' '.join(SMALL_RUN)} 'out=é run'")
    return tmp_path / "é run"


def test_child_writes_the_same_files(finished_run, monkeypatch):
    expected = read_files(finished_run)
    for name in ("curve.png", "curve.pdf", "curve.csv", "report.html", "table.md", "table.tex"):
        (finished_run / name).unlink()
    monkeypatch.delattr(run_report, "write_report")
    with ReportProcess() as reporter:
        reporter.start_child()
        reporter.write_report(RunDirectory(finished_run))
    assert read_files(finished_run) == expected


def test_report_is_written_after_the_child_is_killed(finished_run):
    (finished_run / "report.html").unlink()
    with ReportProcess() as reporter:
        reporter.start_child()
        reporter._child.kill()
        reporter._child.wait()
        reporter.write_report(RunDirectory(finished_run))
    assert (finished_run / "report.html").exists()


def test_child_exits_when_its_parent_closes_the_pipe():
    with ReportProcess() as reporter:
        reporter.start_child()
        reporter._child.stdin.close()
        assert reporter._child.wait(timeout=60) == 1


@pytest.mark.parametrize(("workers", "is_child_expected"), [("1", False), ("${trials}", False), ("2", True)])
def test_workers_decides_whether_a_child_writes_the_report(tmp_path, monkeypatch, workers, is_child_expected):
    has_child = []
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    monkeypatch.setattr(ReportProcess, "write_report", lambda self, _: has_child.append(bool(self._child)))
    api.run_command([*SMALL_RUN, f"workers={workers}", f"out={tmp_path}"], False, [], "config", "emd", True)
    assert has_child == [is_child_expected]


def test_child_is_stopped_after_an_input_error(monkeypatch):
    children, start_child = [], ReportProcess.start_child
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    monkeypatch.setattr(
        ReportProcess, "start_child", lambda self: (start_child(self), children.append(self._child))
    )
    with pytest.raises(InputError):
        api.run_command(["serch=random"], False, [], "config", "emd", True)
    assert children[0].returncode is not None


def test_exit_flushes_a_file_held_by_a_reference_cycle(tmp_path):
    script = """
from emdcli.cli.main import main
class Logger:
    def __init__(self):
        self.file, self.cycle = open("log.txt", "w"), self
        self.file.write("kept")
    def __del__(self):
        self.file.close()
Logger()
main()
"""
    subprocess.run([sys.executable, "-c", script, "list"], cwd=tmp_path, env=ENVIRONMENT, check=True)
    assert (tmp_path / "log.txt").read_text() == "kept"
