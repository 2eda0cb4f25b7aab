import errno
import fcntl
import json
import os
import signal
import sys
from pathlib import Path

import pandas as pd
import pytest
import submitit

from emdcli.experiment import launchers
from emdcli.storage.run_directory import RunDirectory

POSTED_PRICE = """
import os, signal

class PostedPrice:
    players, strategies, parameters = 1, ["buy"], {"price": (0.0, 1.0)}
    objective_range = utility_range = (0, 1)

    def __init__(self, signal_name=None):
        self.signal_name = signal_name

    def simulate(self, theta, profile, rng, count):
        if self.signal_name:
            os.kill(os.getpid(), getattr(signal, self.signal_name))
        surplus = rng.random(count) - theta["price"]
        return surplus.clip(0)[:, None], (surplus > 0) * theta["price"]
"""
SWEEP = (
    "run -m domain=custom domain._target_=posted_price.PostedPrice search=fixed search.theta=[0.5] "
    "measure.samples=50 certifier=none out=sweep"
)


@pytest.fixture
def emd(emd):
    Path("posted_price.py").write_text(POSTED_PRICE)
    return emd


def get_statuses():
    return list(pd.read_csv("sweep/results.csv")["status"])


@pytest.mark.parametrize(("n_jobs", "expected"), [(-1, 8), (-2, 7), (-20, 1), (3, 3), (None, 1)])
def test_n_jobs_follows_joblib(n_jobs, expected):
    assert launchers.count_processes(n_jobs, 8) == expected


def test_killed_job_does_not_stop_serial_sweep(emd):
    output = emd(f"{SWEEP} +domain.signal_name=SIGKILL,null workers=1", status=1)
    assert "its process was lost" in output.out
    assert get_statuses() == ["failed", "finished"]


class FakeSubmittedJob:
    def __init__(self, task, job_name):
        self.task, self.job_name = task, job_name

    def exception(self):
        if self.job_name.startswith("0"):
            return submitit.core.utils.UncompletedJobError("NODE_FAIL")
        return self.task(self.job_name)


@pytest.fixture
def slurm_submissions(monkeypatch):
    """Replace Slurm by an in-process executor that loses the first job; return the submitted arrays."""
    submissions = []

    def map_array(executor, task, job_names):
        submissions.append((task, job_names))
        return [FakeSubmittedJob(task, name) for name in job_names]

    monkeypatch.setattr(submitit.SlurmExecutor, "affinity", classmethod(lambda cls: 2))
    monkeypatch.setattr(submitit.AutoExecutor, "map_array", map_array)
    return submissions


def test_lost_slurm_job_does_not_resubmit_other_jobs(emd, slurm_submissions):
    output = emd(f"{SWEEP} seed=0,1 hydra/launcher=submitit_slurm hydra.launcher.partition=cpu", status=1)
    assert [job_names for _, job_names in slurm_submissions] == [["0_0", "1_1"]]
    assert "NODE_FAIL" in output.out
    assert get_statuses() == ["failed", "finished"]


def test_preempted_job_is_recorded_as_interrupted_and_exits_with_submitits_code(emd, slurm_submissions):
    previous = signal.signal(signal.SIGUSR2, lambda number, frame: sys.exit(144))
    try:
        with pytest.raises(SystemExit) as raised:
            emd(f"{SWEEP} +domain.signal_name=SIGUSR2 seed=0,1 hydra/launcher=submitit_slurm")
    finally:
        signal.signal(signal.SIGUSR2, previous)
    assert raised.value.code == 144
    assert json.loads(Path("sweep/1_1/summary.json").read_text())["status"] == "interrupted"
    task = slurm_submissions[0][0]
    assert task.checkpoint("1_1").function is task


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_job_times_out_on_soft_lock_left_by_another_host(tmp_path, monkeypatch, capsys):
    def raise_unsupported(descriptor, operation):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "flock", raise_unsupported)
    monkeypatch.setattr(launchers, "JOB_LOCK_TIMEOUT_SECONDS", 0.1)
    with RunDirectory(tmp_path / "job").acquire_lock():
        marker = (tmp_path / "job/.lock").read_text()
    (tmp_path / "job/.lock").write_text(marker.replace(os.uname().nodename, "another-host"))
    launchers.JobTask(tmp_path, 1)("job")
    assert f"if none is running, delete {tmp_path / 'job/.lock'}" in capsys.readouterr().err
