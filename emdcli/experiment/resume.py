"""Validation and storage of the changes with which a run or a sweep is resumed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from emdcli.experiment.execution import verify_checkpoints
from emdcli.experiment.factory import open_pipeline
from emdcli.experiment.relocation import restore_run_environment
from emdcli.experiment.user_objects import UserObjects
from emdcli.runtime.errors import require_input
from emdcli.storage.run_config import Config, flatten_config
from emdcli.storage.run_directory import RunDirectory, SweepDirectory
lazy from emdcli.experiment.launchers import validate_launcher

INCREASING_KEYS = ("search.budget", "search.steps", "trials", "certifier.samples")
FREE_KEYS = ("limits.simulations", "limits.seconds", "workers", "device", "label")


class Amendment(Protocol):
    launcher: Config | None
    """A sweep's new Hydra launcher config, if it changes."""

    def amend_configs(self, configs: Mapping[Path, Config]) -> dict[Path, Config]:
        """Return the new config of each run directory that a change applies to."""


def read_job_configs(path: Path) -> dict[Path, Config]:
    """Return the config of the run in `path`, or of each job of the sweep there, by run directory."""
    run, sweep = RunDirectory(path), SweepDirectory(path)
    require_input(run.exists or sweep.exists, f"{path} holds no run or sweep to resume")
    if run.exists:
        return {path: run.read_config()}
    planned = sweep.read_manifest()["jobs"]
    return {
        job.path: job.read_config() if job.exists else planned[job.path.name] for job in sweep.list_jobs()
    }


def apply_amendment(path: Path, amendment: Amendment, objects: UserObjects) -> None:
    """Validate every new config of the locked run or sweep in `path`, and only then write any."""
    configs, sweep = read_job_configs(path), SweepDirectory(path)
    objects.verify_objects(list(configs.values()))
    if sweep.exists:
        validate_launcher(amendment.launcher or sweep.read_manifest()["launcher"], objects)
    else:
        require_input(not amendment.launcher, f"{path} is a single run, so it uses no launcher")
    amended = amendment.amend_configs(configs)
    for job_path, config in amended.items():
        _validate_amended_config(configs[job_path], config, RunDirectory(job_path), objects)
    if amendment.launcher:
        sweep.write_manifest(amendment.launcher, sweep.read_manifest()["jobs"])
    for job_path, config in amended.items():
        directory = RunDirectory(job_path)
        if flatten_config(config) | {"workers": None} != flatten_config(configs[job_path]) | {
            "workers": None
        }:
            directory.update_summary(status="waiting")
        directory.write_config(config)


def _validate_amended_config(
    original: Config, amended: Config, directory: RunDirectory, objects: UserObjects
) -> None:
    with (
        restore_run_environment(amended, directory.path) as config,
        open_pipeline(config, objects) as (pipeline, context),
    ):
        verify_checkpoints(pipeline, context, directory)
    before, after = flatten_config(original), flatten_config(amended)
    for key in INCREASING_KEYS:
        require_input(
            before.get(key) is None or (after[key] is not None and float(after[key]) >= float(before[key])),
            f"{key} can only increase; it was {before.get(key)}",
        )
