"""Stable ids of built-in components.

In memory a component's config has `_target_`, its class's import path. Files hold `_id_` instead: the name of
the YAML file in `conf/GROUP/` that declares that `_target_`. Users' own classes keep their `_target_`.
"""

import functools
import re
from pathlib import Path

lazy import yaml

from emdcli.runtime.errors import require_input
from emdcli.storage.migrations import migrate_component
from emdcli.storage.run_config import Config

COMPONENT_GROUPS = ("domain", "values", "search", "equilibrium", "certifier")


def get_builtin_directories() -> list[Path]:
    """A wheel holds the configs inside the package; a checkout holds them beside it."""
    package = Path(__file__).parents[1]
    root = package if (package / "conf").is_dir() else package.parent
    return [root / "conf", root / "experiments"]


def encode_component(group: str, node: Config) -> Config:
    """Return `node` as it is stored, with `_id_` in place of a built-in `_target_`."""
    ids = (name for name, (target, _) in _list_components(group).items() if target == node.get("_target_"))
    if (component_id := next(ids, None)) is None:
        return node
    return {"_id_": component_id} | {key: value for key, value in node.items() if key != "_target_"}


def decode_component(group: str, node: Config) -> Config:
    """Return a stored `node` of any format with its `_target_`, and defaults for keys added since.

    Raises:
        InputError: the id is unknown to this version.
    """
    node = dict(migrate_component(node))
    if (component_id := node.pop("_id_", None)) is None:
        return node
    require_input(component_id in _list_components(group), f"{group}={component_id} is unknown; upgrade emd")
    defaults = read_component_defaults(group, component_id)
    return {"_target_": defaults["_target_"]} | node | {k: v for k, v in defaults.items() if k not in node}


def encode_config(config: Config) -> Config:
    return config | {group: encode_component(group, config[group]) for group in _list_groups(config)}


def decode_config(config: Config) -> Config:
    return config | {group: decode_component(group, config[group]) for group in _list_groups(config)}


def read_component_defaults(group: str, component_id: str) -> Config:
    return _read_yaml_with_parents(_list_components(group)[component_id][1])


def _list_groups(config: Config) -> list[str]:
    return [group for group in COMPONENT_GROUPS if isinstance(config.get(group), dict)]


@functools.cache
def _list_components(group: str) -> dict[str, tuple[str, Path]]:
    """Return the `_target_` and the YAML file of each id."""
    return {
        path.stem.removeprefix("_"): (match[1], path)
        for path in sorted((get_builtin_directories()[0] / group).glob("*.yaml"))
        if (match := re.search(r"^_target_: (emdcli\S+)", path.read_text("utf-8"), re.MULTILINE))
    }


@functools.cache
def _read_yaml_with_parents(path: Path) -> Config:
    node = yaml.safe_load(path.read_bytes())
    for parent in node.pop("defaults", []):
        if isinstance(parent, str) and parent != "_self_":
            node = _read_yaml_with_parents(path.with_stem(parent)) | node
    return dict(node)
