"""Starting or finishing one run."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

lazy from joblib import cpu_count

from emdcli.experiment.execution import execute_pipeline, record_failure
from emdcli.experiment.factory import open_pipeline, parse_run_config
from emdcli.experiment.relocation import restore_run_environment
from emdcli.experiment.report_process import ReportProcess
from emdcli.experiment.user_objects import UserObjects
from emdcli.storage.run_config import Config
from emdcli.storage.run_directory import OutputDirectory, RunDirectory, create_output_directory


def count_workers(config: Config) -> int:
    return parse_run_config(config).workers or int(cpu_count())


def start_run(
    config: Config,
    output_directory: Path | None,
    objects: UserObjects,
    show_progress: bool,
    reporter: ReportProcess | None = None,
) -> RunDirectory:
    """Validate `config`, then run it in `output_directory`, or in a new directory under `outputs/`."""
    with open_pipeline(config, objects, count_workers(config), show_progress) as (pipeline, context):
        choices = config["origin"]["choices"]
        name = f"{choices.get('setting', choices['domain'])}_{choices['search']}"
        directory = RunDirectory(output_directory or create_output_directory(name))
        with directory.lock_empty_directory():
            directory.write_config(config)
            with add_resume_hint(directory), record_failure(directory):
                execute_pipeline(pipeline, context, directory, reporter)
    return directory


def finish_run(directory: RunDirectory, objects: UserObjects, worker_count: int, show_progress: bool) -> None:
    """Continue the run in `directory`, which the caller has locked, unless it has finished."""
    if not directory.is_finished:
        with (
            restore_run_environment(directory.read_config(), directory.path) as config,
            add_resume_hint(directory),
            record_failure(directory),
            open_pipeline(config, objects, worker_count, show_progress) as (pipeline, context),
        ):
            execute_pipeline(pipeline, context, directory)


@contextlib.contextmanager
def add_resume_hint(directory: OutputDirectory) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        error.add_note(f"Finished work is kept in {directory.path}; emd resume continues it.")
        raise
