"""A run's config as plain data, which is all that the lower layers see of it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

type Config = dict[str, Any]


PATH_KEY = re.compile(r"(^|[._])path$|^certifier\.profiles$")
TARGET_SUFFIX = "._target_"


def iterate_path_settings(config: Config) -> Iterator[tuple[Config, str]]:
    """Yield the group's node and the key of each setting that names a file or directory."""
    for group, node in config.items():
        for key, value in node.items() if isinstance(node, dict) else ():
            if PATH_KEY.search(f"{group}.{key}") and isinstance(value, str) and value != "???":
                yield node, key


def flatten_config(config: Config, prefix: str = "") -> Config:
    """The settings by dotted key, without the record of where the config came from."""
    flat: Config = {}
    for key, value in config.items():
        if isinstance(value, dict) and value:
            flat |= {} if (prefix, key) == ("", "origin") else flatten_config(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def get_swept_settings(configs: list[Config]) -> list[Config]:
    """Return each run's values of the overridden keys in which `configs` differ, for labels and columns.

    `GROUP._target_` appears as `GROUP.class`, with the class name. A key that a run lacks is None.
    """
    settings = [flatten_config(config) | config["origin"]["choices"] for config in configs]
    given = dict.fromkeys(key for config in configs for key in config["origin"]["given"])
    swept = []
    for key in given:
        # A key that some runs lack is swept only if the others differ, or if it is a config group.
        values = {repr(run[key]) for run in settings if key in run}
        is_choice = any(key in config["origin"]["choices"] for config in configs)
        if key != "workers" and (len(values) > 1 or (is_choice and any(key not in run for run in settings))):
            swept.append(key)
    for key in filter(PATH_KEY.search, swept):
        _shorten_paths([run for run in settings if isinstance(run.get(key), str)], key)
    for key in swept:
        if key.endswith(TARGET_SUFFIX):
            _shorten_class_names(settings, configs, key)
    return [{key.replace(TARGET_SUFFIX, ".class"): run.get(key) for key in swept} for run in settings]


def _shorten_class_names(settings: list[Config], configs: list[Config], key: str) -> None:
    """Reduce the import paths at `key` to class names where unambiguous, and omit built-in components."""
    for run, config in zip(settings, configs, strict=True):
        # The config group's choice already names a built-in component.
        if key not in config["origin"]["given"] and str(run.get(key)).startswith("emdcli."):
            del run[key]
    names = {run[key]: run[key].rpartition(".")[2] for run in settings if isinstance(run.get(key), str)}
    for run in settings:
        if (name := names.get(run.get(key))) and list(names.values()).count(name) == 1:
            run[key] = name


def _shorten_paths(settings: list[Config], key: str) -> None:
    """Drop the directory that the paths share: they name runs in tables and legends, which are shared."""
    paths = [Path(run[key]).absolute() for run in settings]
    common_directory = os.path.commonpath([path.parent for path in paths] or [Path()])
    for run, path in zip(settings, paths, strict=True):
        run[key] = os.path.relpath(path, common_directory)
