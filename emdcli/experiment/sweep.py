"""Starting or finishing a sweep."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

from emdcli.experiment.factory import open_pipeline
from emdcli.experiment.launchers import PluginRunner, launch_jobs, validate_launcher
from emdcli.experiment.runner import add_resume_hint
from emdcli.experiment.user_objects import UserObjects
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import InputError
from emdcli.storage.run_config import Config, get_swept_settings
from emdcli.storage.run_directory import RunDirectory, SweepDirectory, create_output_directory, make_slug
lazy from emdcli.reporting.comparison import write_comparison
lazy from emdcli.reporting.terminal_summary import TerminalSummary

POLL_INTERVAL_SECONDS = 1.0


@contextlib.contextmanager
def create_sweep(
    configs: list[Config], launcher: Config, output_directory: Path | None, objects: UserObjects
) -> Iterator[SweepDirectory]:
    """Validate every job, write the manifest, and yield the locked directory. Raises InputError."""
    jobs = dict(zip(_create_job_names(configs), configs, strict=True))
    validate_launcher(launcher, objects)
    for name, config in jobs.items():
        try:
            with open_pipeline(config, objects):
                pass
        except InputError as error:
            raise InputError(f"job {name}: {error}") from error
    name = configs[0]["origin"]["choices"].get("experiment", "sweep")
    directory = SweepDirectory(output_directory or create_output_directory(name))
    with directory.lock_empty_directory():
        directory.write_manifest(launcher, jobs)
        yield directory


def finish_sweep(
    directory: SweepDirectory, objects: UserObjects, run_plugin: PluginRunner, show_progress: bool
) -> TerminalSummary:
    """Run the unfinished jobs in `directory`, which the caller has locked, then compare all jobs."""
    manifest = directory.read_manifest()
    pending_jobs = [job for job in directory.list_jobs() if not job.is_finished]
    for job in pending_jobs:
        if not job.exists:
            job.write_config(manifest["jobs"][job.path.name])
        if job.read_summary()["status"] == "failed":
            job.update_summary(status="waiting")
    if pending_jobs:
        with add_resume_hint(directory), _track_progress(pending_jobs, show_progress):
            launch_jobs(directory.path, manifest["launcher"], pending_jobs, objects, run_plugin)
    return write_comparison(directory, directory.list_jobs())


@contextlib.contextmanager
def _track_progress(jobs: list[RunDirectory], show_progress: bool) -> Iterator[None]:
    """Launchers report nothing until they return, so the progress bar polls the run directories."""
    stop_event, context = threading.Event(), ExecutionContext(show_progress=show_progress)

    def poll_statuses() -> None:
        remaining = jobs
        with context.create_progress_bar("sweep", len(jobs), "job") as bar:
            while not stop_event.wait(POLL_INTERVAL_SECONDS):
                remaining = [
                    job for job in remaining if job.read_summary()["status"] not in ("finished", "failed")
                ]
                bar.update(len(jobs) - len(remaining) - bar.n)

    thread = threading.Thread(target=poll_statuses, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def _create_job_names(configs: list[Config]) -> list[str]:
    digit_count, names = len(str(len(configs) - 1)), []
    for index, settings in enumerate(get_swept_settings(configs)):
        values = [str(value) for value in settings.values() if value is not None]
        names.append(make_slug("_".join([f"{index:0{digit_count}}", *values])))
    return names
