"""Hydra's composition, with one-line errors and a cache for large sweeps."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from emdcli.config import catalog
from emdcli.config.hydra_adapter import HydraApplication, apply_override, get_unresolved_node
from emdcli.experiment.config_text import escape_interpolation, format_suggestion
from emdcli.runtime.errors import InputError, require_input
from emdcli.storage.component_ids import get_builtin_directories


class Composer:
    """Composes `config_name` from the built-in config directories and `user_directories`."""

    def __init__(self, user_directories: Sequence[Path] = (), config_name: str = "config") -> None:
        self.config_name = config_name
        self.directories = [
            *get_builtin_directories(),
            *(directory.resolve() for directory in user_directories),
        ]
        for directory in user_directories:
            _require_no_name_conflict(directory)
        self.hydra = HydraApplication(self.directories)
        self.parser = self.hydra.create_parser()
        self._config_cache: dict[tuple[str, ...], DictConfig] = {}

    def is_composition_override(self, override: Override) -> bool:
        """Return whether `override` selects a config file or sets a `hydra.*` key."""
        key = override.key_or_group
        is_group = "." not in key and any((directory / key).is_dir() for directory in self.directories)
        require_input(
            not is_group
            or override.is_sweep_override()
            or override.is_delete()
            or isinstance(override.value(), str | dict),
            f"{override.input_line} names no choice; emd list {key} shows them",
        )
        return override.is_hydra_override() or (is_group and not isinstance(override.value(), dict))

    def compose_config(self, lines: Sequence[str]) -> DictConfig:
        """Return the config for the overrides `lines`, with Hydra's node. It is cached: do not mutate it."""
        key = tuple(lines)
        if key not in self._config_cache:
            for line in lines:
                self._require_known_choice(*line.partition("=")[::2])
            with translate_config_errors():
                self._config_cache[key] = self.hydra.load_config(self.config_name, lines)
        return self._config_cache[key]

    def add_default_domain(self, lines: Sequence[str]) -> list[str]:
        """Return `lines`, with `domain=multi_item` if they name a search over auctions but no domain.

        The search's `_domain_` holds any settings that it needs there.
        """
        line_by_key = {line.partition("=")[0]: line for line in lines}
        if "search" not in line_by_key or line_by_key.keys() & {"domain", "setting", "experiment"}:
            return list(lines)
        search_config = self.compose_config([line_by_key["search"]])
        if search_config.hydra.runtime.choices.certifier == "pac":
            return list(lines)
        domain_overrides = [
            f"domain.{key}={value}" for key, value in search_config.search.get("_domain_", {}).items()
        ]
        return ["domain=multi_item", *domain_overrides, *lines]

    def _require_known_choice(self, group: str, name: str) -> None:
        if group in catalog.GROUPS:
            known = catalog.list_choices(group, self.directories)
            hint = format_suggestion(name, known) or f"; the choices are {', '.join(known)}"
            require_input(name.strip("'\"") in known or "/" in name, f"there is no {group}={name}{hint}")


def convert_to_dict(node: DictConfig, resolve: bool = False) -> dict[str, Any]:
    """Return a config as plain dicts, without Hydra's node."""
    settings = OmegaConf.masked_copy(node, [str(key) for key in node if key != "hydra"])
    with translate_config_errors():
        return cast(dict[str, Any], OmegaConf.to_container(settings, resolve=resolve))


def apply_overrides(config: dict[str, Any], overrides: Sequence[Override]) -> dict[str, Any]:
    """Return `config` with `overrides` applied and its interpolations resolved."""
    with translate_config_errors():
        node = OmegaConf.create(copy.deepcopy(config))
        for override in overrides:
            _check_structure(node, override)
            apply_override(node, override)
    return convert_to_dict(node, resolve=True)


def _check_structure(config: DictConfig, override: Override) -> None:
    """Reject deleting a top-level key, or replacing a section by a value that is not a dictionary."""
    key = override.key_or_group
    if override.is_delete():
        require_input("." in key, f"{key} cannot be deleted; omit the override to use its default")
    else:
        node = OmegaConf.select(config, key, throw_on_resolution_failure=False)
        _check_sections(key, node, override.value())


def _check_sections(key: str, node: Any, value: Any) -> None:
    if isinstance(node, DictConfig) and ("." not in key or "_target_" in node):
        example = next((name for name in node if not str(name).startswith("_")), "KEY")
        require_input(
            isinstance(value, dict),
            f"{key} is a section, so it cannot be {value!r}; set one of its keys, such as {key}.{example!s}",
        )
        for name in value.keys() & set(node.keys()):
            _check_sections(f"{key}.{name}", get_unresolved_node(node, name), value[name])


def escape_config(value: Any) -> Any:
    """Return a resolved config in the form that resolves to it again: `${` in its text is escaped."""
    if isinstance(value, dict):
        return {key: escape_config(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escape_config(item) for item in value]
    return escape_interpolation(value) if isinstance(value, str) else value


@contextmanager
def translate_config_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        cause = str(error).split("Config search path:")[0].split("full_key:")[0]
        raise InputError(" ".join(cause.split())) from error


def _require_no_name_conflict(directory: Path) -> None:
    """Hydra would silently prefer a built-in file to the user's file of the same name."""
    require_input(directory.is_dir(), f"the config directory {directory} does not exist")
    for builtin in get_builtin_directories():
        for file in [] if directory.resolve() == builtin.resolve() else builtin.rglob("*.yaml"):
            user_file = directory / file.relative_to(builtin)
            require_input(not user_file.exists(), f"{user_file} has the name of a built-in config; rename it")
