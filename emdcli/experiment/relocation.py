"""Location of a run's working directory and input files, which may have moved since the run began."""

import contextlib
import copy
import hashlib
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from emdcli.experiment.process_state import expose_user_modules
from emdcli.experiment.user_objects import DATA_PLACEHOLDER, find_placeholders
from emdcli.runtime.errors import require_input
from emdcli.storage.run_config import PATH_KEY, Config, flatten_config, iterate_path_settings


def iterate_file_settings(config: Config) -> Iterator[tuple[Config, str]]:
    """Yield the node and the key of each path setting, except the placeholder of a DataFrame."""
    return ((node, key) for node, key in iterate_path_settings(config) if node[key] != DATA_PLACEHOLDER)


def compute_input_digests(config: Config) -> Iterator[tuple[str, str]]:
    """Yield the key and the SHA-256 of each input file, so that a resumed run cannot mix two versions."""
    for key, value in flatten_config(config).items():
        if PATH_KEY.search(key) and isinstance(value, str) and Path(value).is_file():
            with Path(value).open("rb") as file:
                yield key, hashlib.file_digest(file, "sha256").hexdigest()


def locate_working_directory(config: Config, run_directory: Path) -> Path:
    """Return the directory in which the run began.

    If it has moved, this is the current directory or the ancestor of `run_directory` that holds most of
    the files which the run uses.
    """
    original = Path(config["origin"]["working_folder"]).absolute()
    candidates = [path for path in (original, Path.cwd(), *run_directory.resolve().parents) if path.is_dir()]
    return max(candidates, key=lambda candidate: _count_present_files(config, candidate))


@contextlib.contextmanager
def restore_run_environment(config: Config, run_directory: Path) -> Iterator[Config]:
    """Make the modules in the run's working directory importable, and yield `config` with valid paths.

    Raises:
        InputError: an input file is missing, or differs from the one with which the run began.
    """
    directory = locate_working_directory(config, run_directory)
    relocated = _relocate_paths(config, directory)
    digests, placeholders = dict(compute_input_digests(relocated)), find_placeholders(config)
    for key, digest in config["origin"]["inputs"].items():
        require_input(
            key in placeholders or digests.get(key) == digest,
            f"{key}={flatten_config(relocated)[key]} has changed or been removed since the run began",
        )
    with expose_user_modules(directory):
        yield relocated


def _relocate_paths(config: Config, directory: Path) -> Config:
    """Return a copy in which each missing path keeps its position relative to the working directory."""
    config = copy.deepcopy(config)
    for node, key in iterate_file_settings(config):
        relative_path = os.path.relpath(node[key], config["origin"]["working_folder"])
        if not Path(node[key]).exists() and (directory / relative_path).exists():
            node[key] = os.path.normpath(directory / relative_path)
    return config


def _count_present_files(config: Config, directory: Path) -> int:
    relocated = _relocate_paths(config, directory)
    paths = [Path(node[key]) for node, key in iterate_file_settings(relocated)]
    for key, value in flatten_config(relocated).items():
        if key.endswith("_target_") and isinstance(value, str) and not value.startswith("emdcli."):
            package = value.partition(".")[0]
            paths += [directory / package, directory / f"{package}.py"]
        elif key == "domain.command":
            arguments = shlex.split(value) if isinstance(value, str) else value
            paths += [Path(relocated["domain"]["folder_path"], str(argument)) for argument in arguments]
    return sum(map(os.path.exists, paths))
