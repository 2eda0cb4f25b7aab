"""Expansion of a command's overrides into the complete config of each job."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from hydra.core.override_parser.types import Override, OverrideType
from hydra.types import RunMode
from omegaconf import OmegaConf

from emdcli.config import catalog
from emdcli.config.composer import Composer, apply_overrides, convert_to_dict, escape_config
from emdcli.config.default_search import choose_truthful_search
from emdcli.config.overrides import expand_sweep, parse_override
from emdcli.experiment.bid_log_config import is_reserve_search_default
from emdcli.experiment.config_text import format_suggestion
from emdcli.experiment.relocation import compute_input_digests, iterate_file_settings
from emdcli.experiment.user_objects import NO_OBJECTS, UserObjects
from emdcli.runtime.errors import InputError, require_input
from emdcli.storage.component_ids import decode_config
from emdcli.storage.run_config import Config, flatten_config
lazy from emdcli.experiment.factory import find_unused_keys
lazy from emdcli.mechanisms.serialization import read_saved_setting

REQUIRED_GROUPS = ("domain", "search", "certifier", "equilibrium")
COMMAND_KEYS = ("out", "quick", "study")


@dataclass(frozen=True)
class LaunchPlan:
    jobs: list[Config]
    is_sweep: bool
    output_directory: Path | None
    launcher: Config


def plan_launch(
    composer: Composer,
    arguments: Sequence[str],
    is_multirun: bool,
    command: str,
    objects: UserObjects = NO_OBJECTS,
) -> LaunchPlan:
    """Return the jobs that `arguments` describe. Raises InputError for an invalid or unused override.

    Args:
        is_multirun: whether comma-separated values are swept.
        command: the command line, recorded in each config's `origin`.
        objects: in-memory inputs, which the configs name by placeholder and digest.
    """
    arguments = objects.add_overrides(arguments)
    parsed_overrides = [parse_override(argument, composer.parser, is_multirun) for argument in arguments]
    fixed_overrides = [override for override in parsed_overrides if not override.is_sweep_override()]
    choices = [
        str(override.input_line) for override in fixed_overrides if composer.is_composition_override(override)
    ]
    base = composer.compose_config(choices)
    command_overrides = [override for override in fixed_overrides if override.key_or_group in COMMAND_KEYS]
    command_settings = apply_overrides(
        {key: convert_to_dict(base)[key] for key in COMMAND_KEYS}, command_overrides
    )
    require_input(
        isinstance(command_settings["quick"], bool),
        f"quick must be true or false; got {command_settings['quick']!r}",
    )
    study, swept = command_settings["study"], dict(base.hydra.sweeper.params or {})
    is_multirun = is_multirun or base.hydra.mode == RunMode.MULTIRUN
    require_input(
        not command_settings["quick"] or study["quick"],
        "quick=true needs an experiment that has a quick variant",
    )
    require_input(
        not any(
            override.key_or_group == "experiment"
            for override in parsed_overrides
            if override not in fixed_overrides
        ),
        "run one experiment at a time",
    )
    job_overrides = [override for override in parsed_overrides if override not in command_overrides]
    expand_sweep(job_overrides, composer.parser, is_multirun)

    origin = {"command": command, "title": study["title"], "pictures": study["pictures"]}
    builders = []
    for row in study["jobs"] or [{"overrides": ""}]:
        lines = [f"{key}={values}" for key, values in swept.items() if is_multirun]
        lines += shlex.split(row["overrides"]) + shlex.split(
            study["quick"] if command_settings["quick"] else ""
        )
        overrides = [parse_override(line, composer.parser, is_sweep=True) for line in lines] + job_overrides
        for job in expand_sweep(overrides, composer.parser, is_sweep=True):
            builders.append(JobConfigBuilder(composer, job, origin | {"published": row.get("published", {})}))

    _require_used_overrides(job_overrides, builders)  # Misspelt keys first, before any slow import.
    jobs = [builder.build_config(objects) for builder in builders]
    _require_used_overrides(job_overrides, builders)
    # Jobs that differed only in a key that they do not use are now duplicates.
    jobs = list({json.dumps(job | {"origin": None}, sort_keys=True): job for job in jobs}.values())
    output_directory = (
        None if command_settings["out"] is None else Path(str(command_settings["out"])).expanduser()
    )
    launcher = cast(Config, OmegaConf.to_container(base.hydra.launcher))
    return LaunchPlan(jobs, is_multirun or bool(study["jobs"]), output_directory, launcher)


class JobConfigBuilder:
    """One job's overrides, partitioned into accepted and rejected ones."""

    def __init__(self, composer: Composer, overrides: list[Override], origin: Config) -> None:
        self.overrides, self.origin = overrides, origin
        choices = [
            str(override.input_line) for override in overrides if composer.is_composition_override(override)
        ]
        self.assignments = [
            override for override in overrides if not composer.is_composition_override(override)
        ]
        self._compose_base(composer, choices)
        if composer.config_name == "config" and self._has_default_reserve_search():
            self._compose_base(composer, [*choices, "search=reserves"])
        if self.choices["search"] == "truthful":
            self._resolve_truthful_search(composer, choices)
        if (
            self.choices.get("search") == "load"
            and (path := self._apply_assignments()["search"].get("path")) != "???"
        ):
            self.base |= self._read_mechanism_setting(str(path))
            self.rejections = self._find_unknown_keys()

    def _compose_base(self, composer: Composer, choices: list[str]) -> None:
        composed = composer.compose_config(composer.add_default_domain(choices))
        self.choices = {g: c for g, c in composed.hydra.runtime.choices.items() if g in catalog.GROUPS and c}
        self.base = {
            key: value for key, value in convert_to_dict(composed).items() if key not in COMMAND_KEYS
        }
        for group in REQUIRED_GROUPS:
            require_input(group in self.choices, f"a run needs a {group}; emd list {group} shows the choices")
        self.rejections = self._find_unknown_keys()

    def _resolve_truthful_search(self, composer: Composer, choices: list[str]) -> None:
        search = choose_truthful_search(self._apply_assignments()["domain"])
        other_choices = [line for line in choices if line.partition("=")[0] != "search"]
        self._compose_base(composer, [*other_choices, f"search={search}"])
        for key in self.rejections:
            if key.startswith("search."):
                self.rejections[key] += ". To train a network, add search=regretnet"

    def _has_default_reserve_search(self) -> bool:
        keys = [override.key_or_group for override in self.overrides]
        if "kind" not in (self.base.get("values") or {}) or {"search", "experiment"} & set(keys):
            return False
        return is_reserve_search_default(
            self._apply_assignments() | {"origin": {"choices": self.choices}}, keys
        )

    def _find_unknown_keys(self) -> dict[str, str]:
        return {
            override.key_or_group: reason
            for override in self.assignments
            if (reason := describe_missing_key(self.base, self.choices, override))
        }

    def build_config(self, objects: UserObjects) -> Config:
        """Return the resolved config without the keys that the run does not read, and with its `origin`."""
        config = self._apply_assignments()
        config["origin"] = self.origin | {"choices": self.choices}
        unused = find_unused_keys(config)
        for override in self.overrides:
            if reason := unused.get(override.key_or_group.partition(".")[0]):
                self.rejections[override.key_or_group] = (
                    f"{override.key_or_group} would not be used: {reason}"
                )
        for key in unused:
            config.pop(key, None)
            self.choices.pop(key, None)
            if key in self.base and not isinstance(self.base[key], dict):
                config[key] = self.base[key]
        if not config.get("constraints"):  # Without the key, the config equals that of earlier releases.
            config.pop("constraints", None)
        accepted = [o.key_or_group for o in self.overrides if not o.is_hydra_override()]
        config["origin"] |= {
            "given": [key for key in accepted if key not in self.rejections and key != "experiment"],
            "working_folder": str(Path.cwd()),
            "inputs": dict(compute_input_digests(config)) | objects.get_digests(config),
        }
        return config

    def _apply_assignments(self) -> Config:
        accepted = [override for override in self.assignments if override.key_or_group not in self.rejections]
        config = decode_config(apply_overrides(self.base, accepted))
        for node, key in iterate_file_settings(config):
            node[key] = str(Path(node[key]).expanduser().absolute())
        return config

    def _read_mechanism_setting(self, path: str) -> Config:
        """Return the domain and values stored in a mechanism file, except those that overrides name."""
        overridden_keys = {override.key_or_group for override in self.overrides}
        if "setting" in overridden_keys:
            return {}
        domain, values = read_saved_setting(Path(path).expanduser())
        setting = {"domain": self.base["domain"] | domain}
        if "values" in overridden_keys:
            return setting
        require_input(
            values, f"{path} was trained on values from a class of your own; name them with values="
        )
        require_input(
            "path" not in (values or {}) or "values.path" in overridden_keys,
            f"{path} was trained on a file of values, which it does not contain; name it with values.path=",
        )
        return setting | {"values": escape_config(values)}


def describe_missing_key(config: Config, choices: dict[str, str], override: Override) -> str | None:
    """Return an error message if the key of `override` is not in `config`, else None."""
    key = override.key_or_group
    group = key.partition(".")[0]
    node: Any = config
    if override.type in (OverrideType.ADD, OverrideType.FORCE_ADD) and group in config:
        return None
    for name in key.split("."):
        if isinstance(node, list) or (node is not config and _is_user_class(node)):
            return None
        if not isinstance(node, dict) or name not in node:
            if group == "constraints":
                return f"{key} is a new key, so it needs a plus sign: +{override.input_line}"
            suggestion = format_suggestion(key, [*flatten_config(config), *catalog.GROUPS])
            location = f" in {group}={choices[group]}" if group in choices else ""
            return f"there is no key {key}{location}{suggestion}"
        node = node[name]
    return None


def _is_user_class(node: Any) -> bool:
    """The arguments of a user's class are checked when it is built."""
    return isinstance(node, dict) and not str(node.get("_target_", "emdcli.")).startswith("emdcli.")


def _require_used_overrides(job_overrides: Sequence[Override], builders: Sequence[JobConfigBuilder]) -> None:
    for key in (override.key_or_group for override in job_overrides):
        if all(key in builder.rejections for builder in builders):
            raise InputError(builders[0].rejections[key])
