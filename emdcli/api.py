"""The public functions, which `emdcli` exports, and then those that only the command line calls."""

import contextlib
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

lazy import pandas as pd
lazy import polars as pl
lazy import torch

from emdcli.config import catalog
from emdcli.runtime.errors import EmdError as EmdError
from emdcli.runtime.errors import InputError as InputError
from emdcli.runtime.errors import require_input
from emdcli.storage.component_ids import get_builtin_directories
from emdcli.storage.run_config import flatten_config, get_swept_settings
lazy from emdcli.config.amendment import OverrideAmendment
lazy from emdcli.config.composer import Composer, convert_to_dict, translate_config_errors
lazy from emdcli.config.hydra_adapter import isolate_hydra_state
lazy from emdcli.config.launcher_plugin import run_launcher_plugin
lazy from emdcli.config.overrides import parse_override
lazy from emdcli.config.planning import LaunchPlan, plan_launch
lazy from emdcli.experiment.cost_estimate import CostEstimate, JobCost
lazy from emdcli.experiment.factory import open_pipeline
lazy from emdcli.experiment.process_state import (
    expose_user_modules,
    get_blas_thread_count,
    limit_blas_threads,
    preserve_environment,
    translate_system_exit,
)
lazy from emdcli.experiment.relocation import locate_working_directory
lazy from emdcli.experiment.report_process import ReportProcess
lazy from emdcli.experiment.resume import apply_amendment, read_job_configs
lazy from emdcli.experiment.runner import count_workers, finish_run, start_run
lazy from emdcli.experiment.sweep import create_sweep, finish_sweep
lazy from emdcli.experiment.user_objects import UserObjects
lazy from emdcli.mechanisms.base import Mechanism
lazy from emdcli.mechanisms.serialization import read_mechanism
lazy from emdcli.reporting.regenerate import regenerate_report
lazy from emdcli.results import ComparisonResult, RunResult
lazy from emdcli.storage.run_directory import OutputDirectory, RunDirectory, SweepDirectory

CONFIG_GROUPS = catalog.GROUPS

type StrPath = str | PathLike[str]
type DataFrame = pd.DataFrame | pl.DataFrame


def run_experiment(
    overrides: Sequence[str] = (),
    *,
    output_directory: StrPath | None = None,
    simulator: object | None = None,
    model: type | None = None,
    data: DataFrame | None = None,
    rule: Callable[..., Any] | None = None,
    config_directories: Sequence[StrPath] = (),
    config_name: str = "config",
    show_progress: bool = True,
) -> RunResult:
    """Search for a design, certify it on held-out data and write the report, as `emd run` does.

    Args:
        overrides: the command's `KEY=VALUE` arguments, without shell quoting.
        output_directory: a new or empty directory. The default is `out=`, or a new one under `outputs/`.
        simulator: an object with `parameters`, `strategies` and `simulate`. It implies `domain=custom`.
        model: a `torch.nn.Module` subclass, built as `model(bidders, items)` with any `search.model.*`
            keys as keyword arguments. The default search is then `regretnet`.
        data: a pandas or Polars DataFrame in place of `values.path`, which implies `values=csv`; with
            `domain=table`, in place of `domain.path`.
        rule: a sealed-bid rule `(bids, theta) -> (allocation, payments)`. It implies `domain=sealed_bid`.
        config_directories: directories of your own configs, as `--config-dir`.
        config_name: the primary config, as `--config-name`.
        show_progress: whether to show progress bars on stderr.

    Raises:
        InputError: an argument, a setting or an input file is invalid, or the overrides describe a sweep.
        EmdError: the run started and failed. Its directory keeps the finished work and `traceback.txt`.
    """
    objects = UserObjects(simulator, model, data, rule)
    with _open_plan(overrides, False, objects, config_directories, config_name) as plan:
        require_input(not plan.is_sweep, "these overrides describe a sweep; call run_sweep")
        return _execute_run(plan, output_directory, objects, show_progress)


def run_sweep(
    overrides: Sequence[str] = (),
    *,
    output_directory: StrPath | None = None,
    simulator: object | None = None,
    model: type | None = None,
    data: DataFrame | None = None,
    rule: Callable[..., Any] | None = None,
    config_directories: Sequence[StrPath] = (),
    config_name: str = "config",
    show_progress: bool = True,
) -> ComparisonResult:
    """Run every combination of comma-separated values and compare the jobs, as `emd run -m` does.

    The arguments are those of `run_experiment`. Each job runs in a worker process, on its own copy of
    each object. A job's failure is recorded in the result, and the others finish.

    Raises:
        InputError: a job is invalid, or an object cannot be copied to the workers. No job has started.
    """
    objects = UserObjects(simulator, model, data, rule)
    with _open_plan(overrides, True, objects, config_directories, config_name) as plan:
        return _execute_sweep(plan, output_directory, objects, show_progress)


def resume_run(
    directory: StrPath,
    overrides: Sequence[str] = (),
    *,
    simulator: object | None = None,
    model: type | None = None,
    data: DataFrame | None = None,
    rule: Callable[..., Any] | None = None,
    show_progress: bool = True,
) -> RunResult | ComparisonResult:
    """Finish or extend a run or a sweep, as `emd resume` does. A sweep gives a `ComparisonResult`.

    Args:
        directory: the directory of the run or sweep.
        overrides: the settings that may change, such as `search.budget=200`.
        simulator: required if the run began with one.
        model: required if the run began with one.
        data: required if the run began with it, and must be equal.
        rule: required if the run began with one.
        show_progress: whether to show progress bars on stderr.

    Raises:
        ReplayMismatch: the simulator, the network or the rule no longer reproduces the stored results.
        InputError: a setting may not change, or an input is missing or has changed.
        EmdError: the run failed.
    """
    path, objects = Path(directory).expanduser(), UserObjects(simulator, model, data, rule)
    run, sweep = RunDirectory(path), SweepDirectory(path)
    with preserve_environment(), isolate_hydra_state(), limit_blas_threads(get_blas_thread_count()):
        amendment = OverrideAmendment(_validate_overrides(overrides))
        require_input(run.exists or sweep.exists, f"{path} holds no run or sweep to resume")
        with OutputDirectory(path).acquire_lock():
            apply_amendment(path, amendment, objects)
            if not run.exists:
                return _complete_sweep(sweep, objects, show_progress)
            finish_run(run, objects, count_workers(run.read_config()), show_progress)
            return RunResult.from_directory(run)


def load_run(directory: StrPath) -> RunResult | ComparisonResult:
    """Read a run or a sweep, finished or not. It writes nothing and executes no user code.

    Args:
        directory: the directory of a run, or of a sweep, which gives a `ComparisonResult`.

    Raises:
        InputError: `directory` holds no run or sweep, or is damaged.
    """
    path = Path(directory).expanduser()
    runs, table_path = _list_runs(path), path / "table.md"
    if not SweepDirectory(path).exists:
        return RunResult.from_directory(runs[0])
    text = f"{sum(run.is_finished for run in runs)} of {len(runs)} jobs have finished."
    if table_path.exists():
        text += f"\n\n{table_path.read_text('utf-8')}"
    return ComparisonResult.from_runs(path, runs, text)


def estimate_cost(
    overrides: Sequence[str] = (),
    *,
    simulator: object | None = None,
    data: DataFrame | None = None,
    rule: Callable[..., Any] | None = None,
    config_directories: Sequence[StrPath] = (),
    config_name: str = "config",
) -> CostEstimate:
    """Count the simulations of a parameter search without running any, as `emd plan` does.

    The arguments are those of `run_experiment`. Comma-separated values are swept.

    Raises:
        InputError: a setting is invalid, or the search runs no simulations.
    """
    objects = UserObjects(simulator, data=data, rule=rule)
    jobs: dict[str, JobCost] = {}
    with _open_plan(overrides, True, objects, config_directories, config_name) as plan:
        for config, settings in zip(plan.jobs, get_swept_settings(plan.jobs), strict=True):
            name = " ".join(f"{key}={value}" for key, value in settings.items() if value is not None)
            with open_pipeline(config, objects) as (pipeline, context):
                jobs[f"{name} (job {len(jobs)})" if name in jobs else name] = pipeline.estimate_cost(context)
    return CostEstimate(jobs)


def compare_runs(
    directories: Sequence[StrPath], *, output_directory: StrPath | None = None
) -> ComparisonResult:
    """Write the tables, figures and report that compare finished runs and sweeps, as `emd report` does.

    Args:
        directories: runs and sweeps. A single one without `output_directory` has its own report rewritten.
        output_directory: a new or empty directory. The default is a new one under `outputs/`.

    Raises:
        InputError: a directory holds no finished run, or `output_directory` is not empty.
    """
    require_input(not isinstance(directories, str | PathLike), "directories must be a list of paths")
    paths = [Path(directory).expanduser() for directory in directories]
    require_input(paths, "name at least one directory of results")
    runs = {run.path.resolve(): run for path in paths for run in _list_runs(path)}
    summary, directory = regenerate_report(paths, _convert_path(output_directory))
    return ComparisonResult.from_runs(directory.path, list(runs.values()), summary.format_text())


def load_mechanism(path: StrPath, model: type | Mapping[str, Any] | None = None) -> Mechanism:
    """Read a `mechanism.npz` as a `torch.nn.Module` in evaluation mode.

    The module maps bids (batch, bidders, items) to an allocation of that shape and payments (batch, bidders).

    Args:
        path: the file.
        model: for your own network, its class or `{"_target_": "my_module.Net"}`, since code that a file
            names is never imported.

    Raises:
        InputError: the file is damaged, or `model` is missing or does not match it.
    """
    with torch.random.fork_rng(devices=[]):  # Building a network draws its initial weights.
        return read_mechanism(Path(path), {"_target_": model} if isinstance(model, type) else model)


def run_command(
    overrides: Sequence[str],
    is_multirun: bool,
    config_directories: Sequence[StrPath],
    config_name: str,
    command: str,
    owns_process: bool,
) -> RunResult | ComparisonResult:
    """Execute `emd run`: a sweep if `is_multirun` or the experiment lists jobs, else one run.

    With `owns_process`, the process ends with this run, so a child process writes the report if cores allow.
    """
    with ReportProcess() as reporter:
        # Planning is a third of a short run, so the child starts first, and the plan may stop it.
        is_serial = "workers=1" in overrides or os.process_cpu_count() == 1
        if owns_process and not is_multirun and not is_serial:
            reporter.start_child()
        objects = UserObjects()
        with _open_plan(overrides, is_multirun, objects, config_directories, config_name, command) as plan:
            if plan.is_sweep or count_workers(plan.jobs[0]) == 1:
                reporter.stop_child()
            if plan.is_sweep:
                return _execute_sweep(plan, None, objects, show_progress=True)
            directory = start_run(plan.jobs[0], plan.output_directory, objects, True, reporter)
            return RunResult.from_directory(directory)


def find_working_directory(directory: Path) -> Path:
    """Return the directory in which the run or sweep in `directory` began, or its new location."""
    path, config = next(iter(read_job_configs(directory).items()))
    return locate_working_directory(config, path)


def format_catalog(groups: Sequence[str], config_directories: Sequence[Path]) -> str:
    """Return the text of `emd list`."""
    return catalog.format_choices(groups, [*get_builtin_directories(), *config_directories])


def list_choice_names(group: str) -> list[str]:
    """Return the built-in choices of a config group."""
    return list(catalog.list_choices(group, get_builtin_directories()))


def list_config_keys(choices: Sequence[str]) -> list[str]:
    """Return the dotted keys of the config that the `GROUP=NAME` overrides `choices` select."""
    with isolate_hydra_state():
        composer = Composer()
        return list(
            flatten_config(convert_to_dict(composer.compose_config(composer.add_default_domain(choices))))
        )


def print_config(parser: ArgumentParser, options: Namespace) -> None:
    """Print Hydra's `--cfg`, `--info` or `--hydra-help` for the parsed arguments of `emd run`."""
    with isolate_hydra_state(), translate_config_errors():
        composer = Composer(options.config_dir, options.config_name)
        lines = [
            str(parse_override(argument, composer.parser, False).input_line) for argument in options.overrides
        ]
        composer.hydra.print_inspection(composer.add_default_domain(lines), parser, options)


@contextlib.contextmanager
def _open_plan(
    overrides: Sequence[str],
    is_multirun: bool,
    objects: UserObjects,
    config_directories: Sequence[StrPath],
    config_name: str,
    command: str | None = None,
) -> Iterator[LaunchPlan]:
    """Yield the planned jobs, with the process state that they need in effect."""
    arguments = _validate_overrides(overrides)
    require_input(
        not isinstance(config_directories, str | PathLike), "config_directories must be a list of paths"
    )
    if command is None:
        keywords = "".join(f", {placeholder[1:-1]}=..." for placeholder in objects.by_placeholder)
        command = f"emdcli.{'run_sweep' if is_multirun else 'run_experiment'}({arguments}{keywords})"
    with preserve_environment(), isolate_hydra_state(), expose_user_modules(Path.cwd()):
        with translate_system_exit():
            composer = Composer([Path(directory) for directory in config_directories], config_name)
            plan = plan_launch(composer, arguments, is_multirun, command, objects)
        with limit_blas_threads(get_blas_thread_count()):
            yield plan


def _execute_run(
    plan: LaunchPlan, output_directory: StrPath | None, objects: UserObjects, show_progress: bool
) -> RunResult:
    path = _convert_path(output_directory) or plan.output_directory
    return RunResult.from_directory(start_run(plan.jobs[0], path, objects, show_progress))


def _execute_sweep(
    plan: LaunchPlan, output_directory: StrPath | None, objects: UserObjects, show_progress: bool
) -> ComparisonResult:
    path = _convert_path(output_directory) or plan.output_directory
    with create_sweep(plan.jobs, plan.launcher, path, objects) as directory:
        return _complete_sweep(directory, objects, show_progress)


def _complete_sweep(directory: SweepDirectory, objects: UserObjects, show_progress: bool) -> ComparisonResult:
    summary = finish_sweep(directory, objects, run_launcher_plugin, show_progress)
    return ComparisonResult.from_runs(directory.path, directory.list_jobs(), summary.format_text())


def _list_runs(path: Path) -> list[RunDirectory]:
    run, sweep = RunDirectory(path), SweepDirectory(path)
    require_input(run.exists or sweep.exists, f"{path} holds no run or sweep")
    return sweep.list_jobs() if sweep.exists else [run]


def _convert_path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path).expanduser()


def _validate_overrides(overrides: Sequence[str]) -> list[str]:
    arguments = list(overrides)
    require_input(
        not isinstance(overrides, str | Mapping) and all(isinstance(argument, str) for argument in arguments),
        f'overrides must be a list of strings, such as ["domain=adx", "search=gp"]; got {overrides!r}',
    )
    return arguments
