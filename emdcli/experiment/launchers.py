"""Execution of a sweep's jobs in worker processes or on a cluster, and the attribution of lost processes."""

import contextlib
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any, cast

from joblib.externals.loky import get_reusable_executor
from omegaconf import OmegaConf
lazy import cloudpickle
lazy import submitit

from emdcli.experiment import runner
from emdcli.experiment.config_text import escape_interpolation
from emdcli.experiment.execution import describe_error
from emdcli.experiment.process_state import get_blas_thread_count, limit_blas_threads
from emdcli.experiment.user_objects import NO_OBJECTS, UserObjects
from emdcli.runtime.errors import InputError, require_input
from emdcli.storage.files import write_text
from emdcli.storage.run_config import Config
from emdcli.storage.run_directory import RunDirectory

JOB_LOCK_TIMEOUT_SECONDS = 60.0
SUBMITIT_CLUSTERS = {"SlurmLauncher": "slurm", "LocalLauncher": "local"}
SUBMITIT_SHARED_KEYS = (
    "timeout_min", "cpus_per_task", "gpus_per_node", "tasks_per_node", "mem_gb", "nodes", "name",
    "stderr_to_stdout",
)  # fmt: skip

type PluginRunner = Callable[[Config, Path, Sequence[str], Callable[[str], None]], None]
"""Takes a Hydra launcher's config, the sweep directory, job names and a task; calls the task on each name."""


class Preemption(KeyboardInterrupt):
    """submitit's exit after it requeued the job; the run records it as an interrupt."""


@dataclass(frozen=True)
class JobTask:
    """The picklable function that runs one job of the sweep in `sweep_directory`."""

    sweep_directory: Path
    worker_count: int | None
    """None is the job's own `workers` setting, evaluated on the node that runs it."""
    objects: UserObjects = NO_OBJECTS
    blas_thread_count: int = field(default_factory=get_blas_thread_count)
    """From the parent process, since joblib sets its own count in the workers' environment."""

    def __call__(self, job_name: str) -> None:
        job = RunDirectory(self.sweep_directory / job_name)
        try:
            with job.acquire_lock(JOB_LOCK_TIMEOUT_SECONDS), limit_blas_threads(self.blas_thread_count):
                worker_count = self.worker_count or runner.count_workers(job.read_config())
                runner.finish_run(job, self.objects, worker_count, show_progress=False)
        except (Exception, SystemExit) as error:
            # The run directory records a failure if it can. A returned exception might not be picklable.
            if job.read_summary()["status"] != "failed":
                print(f"emd: job {job_name}: {describe_error(error)}", file=sys.stderr)


class RequeueableJobTask(JobTask):
    """submitit requeues a timed-out job only if its function has a `checkpoint` method."""

    def __call__(self, job_name: str) -> None:
        with translate_preemption():
            super().__call__(job_name)

    def checkpoint(self, job_name: str) -> submitit.helpers.DelayedSubmission:
        return submitit.helpers.DelayedSubmission(self, job_name)


@contextlib.contextmanager
def translate_preemption() -> Iterator[None]:
    """Keep the `SystemExit` of submitit's signal handler apart from one in user code, which is a failure."""
    signal_number = getattr(signal, f"SIG{submitit.JobEnvironment.USR_SIG}")
    requeue = cast(Any, signal.getsignal(signal_number))

    def handle_signal(number: int, frame: FrameType | None) -> None:
        try:
            requeue(number, frame)
        except SystemExit as error:
            raise Preemption(error.code) from None

    signal.signal(signal_number, handle_signal)
    try:
        yield
    except Preemption as preemption:
        raise SystemExit(*preemption.args) from None
    finally:
        signal.signal(signal_number, requeue)


def count_processes(n_jobs: int | None, core_count: int) -> int:
    """Interpret joblib's `n_jobs`: -1 is all `core_count` cores, -2 all but one, and None is 1."""
    require_input(
        n_jobs != 0, "hydra.launcher.n_jobs cannot be 0; give a number of processes, or -1 for every core"
    )
    return 1 if n_jobs is None else n_jobs if n_jobs > 0 else max(1, core_count + 1 + n_jobs)


def validate_launcher(launcher: Config, objects: UserObjects) -> None:
    """Raise InputError if `launcher` is invalid, or cannot send `objects` to its workers."""
    count_processes(launcher.get("n_jobs"), 1)
    for placeholder, value in objects.by_placeholder.items():
        name = placeholder[1:-1]
        require_input(
            _get_submitit_cluster(launcher) is None,
            f"submitit would write {name}= to disk as a pickle; use hydra/launcher=joblib",
        )
        try:
            cloudpickle.dumps(value)
        except Exception as error:
            raise InputError(
                f"cannot copy {name}= to the sweep's processes: {describe_error(error)}"
            ) from error


def launch_jobs(
    sweep_directory: Path,
    launcher: Config,
    jobs: list[RunDirectory],
    objects: UserObjects,
    run_plugin: PluginRunner,
) -> None:
    """Run `jobs` with the Hydra launcher config `launcher`. A job whose process is lost is marked failed."""
    sweep_directory = sweep_directory.absolute()
    if cluster := _get_submitit_cluster(launcher):
        _launch_submitit(sweep_directory, launcher, cluster, jobs)
        return
    while jobs and _launch_plugin(sweep_directory, launcher, jobs, objects, run_plugin) is not None:
        # A lost process stops the whole pool, so each job that was running is retried alone.
        jobs = [job for job in jobs if not _has_ended(job)]
        retried_jobs = [job for job in jobs if job.read_summary()["status"] == "running"] or jobs[:1]
        for job in retried_jobs:
            _record_lost_process(job, _launch_plugin(sweep_directory, launcher, [job], objects, run_plugin))
        jobs = [job for job in jobs if job not in retried_jobs]


def _get_submitit_cluster(launcher: Config) -> str | None:
    module, _, class_name = launcher["_target_"].rpartition(".")
    return SUBMITIT_CLUSTERS[class_name] if module.endswith("submitit_launcher") else None


def _launch_submitit(sweep_directory: Path, launcher: Config, cluster: str, jobs: list[RunDirectory]) -> None:
    """Hydra's plugin raises at the first lost job while the others still run, so submit directly."""
    node = OmegaConf.create({"hydra": {"launcher": launcher, "job": {"name": "emd"}}})
    node.hydra.sweep = {"dir": escape_interpolation(str(sweep_directory))}
    options = cast(Config, OmegaConf.to_container(node.hydra.launcher, resolve=True))
    del options["_target_"]
    log_directory = options.pop("submitit_folder")
    options = {key if key in SUBMITIT_SHARED_KEYS else f"{cluster}_{key}": v for key, v in options.items()}
    limits = {key: options.pop(key) for key in options.keys() & {"slurm_max_num_timeout"}}
    executor = submitit.AutoExecutor(log_directory, cluster, **limits)
    executor.update_parameters(**options)
    worker_count = (
        None if cluster == "slurm" else max(1, runner.count_workers(jobs[0].read_config()) // len(jobs))
    )
    task = RequeueableJobTask(sweep_directory, worker_count)
    for job, submitted in zip(jobs, executor.map_array(task, [job.path.name for job in jobs]), strict=True):
        _record_lost_process(job, submitted.exception())


def _launch_plugin(
    sweep_directory: Path,
    launcher: Config,
    jobs: list[RunDirectory],
    objects: UserObjects,
    run_plugin: PluginRunner,
) -> Exception | None:
    """Return the error that stopped Hydra's launcher plugin, if any."""
    core_count, concurrency = runner.count_workers(jobs[0].read_config()), len(jobs)
    if is_joblib := "n_jobs" in launcher:
        concurrency = min(count_processes(launcher["n_jobs"], core_count), concurrency)
        # With n_jobs=1 joblib would run jobs in this process, which a killed job would terminate.
        launcher = launcher | {"n_jobs": max(2, concurrency), "pre_dispatch": str(concurrency)}
        launcher["batch_size"] = 1
    task = JobTask(sweep_directory, max(1, core_count // concurrency), objects)
    try:
        run_plugin(launcher, sweep_directory, [job.path.name for job in jobs], task)
    except Exception as error:
        return error
    finally:
        if is_joblib:  # A later sweep would reuse the workers, with their imported modules and directory.
            get_reusable_executor(reuse=True).shutdown()
    return None


def _has_ended(job: RunDirectory) -> bool:
    return job.read_summary()["status"] in ("finished", "failed")


def _record_lost_process(job: RunDirectory, error: BaseException | None) -> None:
    if error is not None and not _has_ended(job):
        write_text(job.path / "traceback.txt", describe_error(error) + "\n")
        job.update_summary(
            status="failed", error=f"its process was lost: {describe_error(error).splitlines()[0]}"
        )
