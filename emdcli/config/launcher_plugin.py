"""Execution of a sweep's jobs through a Hydra launcher plugin."""

from collections.abc import Callable, Sequence
from pathlib import Path

from omegaconf import open_dict

from emdcli.config.composer import Composer
from emdcli.config.overrides import quote_text
from emdcli.experiment.config_text import escape_interpolation
from emdcli.runtime.processes import exit_on_parent_death
from emdcli.storage.run_config import Config


def run_launcher_plugin(
    launcher: Config, sweep_directory: Path, job_names: Sequence[str], task: Callable[[str], None]
) -> None:
    """Call `task` on each of `job_names` through the plugin that the Hydra config `launcher` describes."""
    composer = Composer()
    directory = quote_text(escape_interpolation(str(sweep_directory)))
    config = composer.compose_config([f"hydra.sweep.dir={directory}", "hydra.sweep.subdir=."]).copy()
    with open_dict(config):
        config.hydra.launcher = None
        config.hydra.launcher = launcher
    plugin = composer.hydra.create_launcher(config, lambda job_config: task(job_config.out))
    if "n_jobs" in launcher:
        plugin.joblib["initializer"] = exit_on_parent_death
    plugin.launch([[f"out={quote_text(name)}"] for name in job_names], initial_job_idx=0)
