import os
import random
import resource
import signal
import time

import pandas as pd
import pytest

from tests.acceptance.commands import read_results, run_command, start_command

HILL = "domain=custom domain._target_=tests.experiment.example_simulators.Hill"
AUDIT = "certifier.samples=16 certifier.revenue_samples=2000"
WORKLOADS = {
    "search": "domain=adx search=gp_m search.budget=60 trials=2",
    "one measurement": "domain=adx search=fixed search.theta=[1,1,1,1,1,1,1,1] measure.samples=4000000 "
    "certifier.samples=1000",
    "training": f"setting=2x2 search=regretnet search.steps=1500 {AUDIT}",
    "certification": "setting=2x2 search=regretnet search.steps=50 certifier=bnb certifier.samples=300",
    "sweep": f"-m {HILL} domain.delay_seconds=0.02 search=random,gp "
    "search.budget=20 measure.samples=50 seed=0,1",
}


def restore_sigint_handler():
    """A shell starts its background jobs, and so perhaps these tests, with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def send_signal(process, signal_number, directory, delay):
    """Signal a run `delay` seconds after it has locked its directory. Return False if it finished first."""
    while process.poll() is None and not any(
        (directory / name).exists() for name in ("config.yaml", "sweep.json")
    ):
        time.sleep(0.02)
    time.sleep(delay)
    if process.poll() is None:
        # A terminal interrupts the whole group; a kill reaches only the parent, and leaves its workers.
        (os.killpg if signal_number == signal.SIGINT else os.kill)(process.pid, signal_number)
    process.communicate(timeout=120)
    return process.returncode != 0


@pytest.mark.parametrize("workload", WORKLOADS)
def test_a_run_stopped_at_random_times_resumes_to_the_same_numbers(tmp_path, workload):
    run_command(f"run {WORKLOADS[workload]} out=uninterrupted", tmp_path)
    seconds = (tmp_path / "uninterrupted/report.html").stat().st_mtime - (
        tmp_path / "uninterrupted/.lock"
    ).stat().st_mtime
    rng, line, stop_count = random.Random(workload), f"run {WORKLOADS[workload]} out=interrupted", 0
    for signal_number in (signal.SIGINT, signal.SIGKILL, signal.SIGKILL, signal.SIGINT):
        process = start_command(line, tmp_path, preexec_fn=restore_sigint_handler)
        was_stopped = send_signal(
            process, signal_number, tmp_path / "interrupted", rng.uniform(0.1, 0.6) * seconds
        )
        if was_stopped and not stop_count:
            assert process.returncode == 130
        line, stop_count = "resume interrupted", stop_count + was_stopped
    assert stop_count
    run_command("resume interrupted", tmp_path)
    assert read_results(tmp_path / "interrupted") == read_results(tmp_path / "uninterrupted")


def test_finished_measurements_are_not_repeated_after_a_kill(tmp_path):
    log = tmp_path / "calls"
    domain = f"{HILL} domain.delay_seconds=0.05 domain.log_path={log}"
    line = f"run {domain} search=gp search.budget=20 measure.samples=50"
    process = start_command(f"{line} certifier=none out=run", tmp_path)
    while process.poll() is None and (not log.exists() or log.read_text().split().count("50") < 30):
        time.sleep(0.02)
    assert send_signal(process, signal.SIGKILL, tmp_path / "run", 0)
    run_command("resume run", tmp_path)
    profiles, replayed_batches = 3, 3
    assert 20 * profiles <= log.read_text().split().count("50") <= 21 * profiles + replayed_batches


def test_a_job_whose_process_exits_does_not_stop_the_others(tmp_path):
    sweep = (
        f"-m {HILL} search=random search.budget=3 measure.samples=50 domain.failure_mode=exit,null seed=0,1"
    )
    assert "its process was lost" in run_command(f"run {sweep} workers=2 out=sweep", tmp_path, status=1)
    assert list(pd.read_csv(tmp_path / "sweep/results.csv")["status"]) == ["failed"] * 2 + ["finished"] * 2


def test_a_full_disk_gives_a_clear_error_and_leaves_results_intact(tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    run_command("run search=random search.budget=5 out=run", tmp_path)
    before = {file: file.read_bytes() for file in (tmp_path / "run").glob("*.*") if file.suffix != ".lock"}
    output = run_command("report run", tmp_path, status=1, preexec_fn=limit_file_size)
    assert "cannot write" in output and "Traceback" not in output
    assert {file: file.read_bytes() for file in before} == before
    assert "cannot write" in run_command(
        "resume run search.budget=99", tmp_path, status=1, preexec_fn=limit_file_size
    )
    run_command("resume run", tmp_path)
    assert len(pd.read_csv(tmp_path / "run/measurements.csv")) == 99


def test_every_launcher_gives_the_serial_numbers(tmp_path):
    sweep = "run -m search=gp,random search.budget=12 trials=2"
    run_command(f"{sweep} workers=1 out=serial", tmp_path)
    run_command(f"{sweep} workers=2 out=joblib", tmp_path)
    run_command(f"{sweep} hydra/launcher=submitit_local out=submitit", tmp_path)
    assert (tmp_path / "submitit/.submitit").is_dir()
    assert (
        read_results(tmp_path / "serial")
        == read_results(tmp_path / "joblib")
        == read_results(tmp_path / "submitit")
    )
