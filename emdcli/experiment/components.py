"""Instantiation of a run's components from its config, with type checks."""

import dataclasses
import inspect
from typing import Any, cast, get_args, get_type_hints

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from emdcli.experiment.config_text import format_suggestion
from emdcli.experiment.user_objects import SIMULATOR_PLACEHOLDER, UserObjects, find_placeholders
from emdcli.runtime.errors import EmdError, InputError, require_input
from emdcli.runtime.imports import import_object
from emdcli.storage.run_config import Config


def instantiate_dataclass(group: str, cls: type, settings: dict[str, Any], **objects: Any) -> Any:
    """Return `cls(**settings, **objects)`. Raises InputError if a setting does not match its field's type."""
    hints = get_type_hints(cls)
    fields = {f.name: hints[f.name] for f in dataclasses.fields(cls) if f.init and f.name not in objects}
    prefix = f"{group}." if group else ""
    for key, value in settings.items():
        require_input(key in fields, f"there is no key {prefix}{key}{format_suggestion(key, fields)}")
        require_input(value != "???", f"{prefix}{key} must be given")
    # OmegaConf would parse "${" in a string as an interpolation.
    strings = {
        key: value
        for key, value in settings.items()
        if isinstance(value, str) and fields[key] in (str, str | None, Any)
    }
    schema = OmegaConf.structured(
        dataclasses.make_dataclass("Schema", [(key, fields[key]) for key in settings])
    )
    for key, value in settings.items():
        if key in strings:
            continue
        try:
            schema[key] = _convert_integral_floats(value, fields[key])
        except (OmegaConfBaseException, TypeError) as error:
            type_name = getattr(fields[key], "__name__", "") if isinstance(fields[key], type) else fields[key]
            raise InputError(f"{prefix}{key} must be of type {type_name}; got {value!r}") from error
    return cls(**cast(dict[str, Any], OmegaConf.to_container(schema)) | strings, **objects)


def _convert_integral_floats(value: Any, hint: Any) -> Any:
    """YAML and Hydra parse 1e4 as a float; where `hint` expects an integer, it is 10000."""
    if isinstance(value, list):
        element_hints = [inner for outer in get_args(hint) for inner in get_args(outer) or [outer]]
        return [_convert_integral_floats(item, int) for item in value] if int in element_hints else value
    expects_integer = int in (hint, *get_args(hint)) and float not in get_args(hint)
    return int(value) if expects_integer and isinstance(value, float) and value.is_integer() else value


def import_component_class(config: Config, group: str) -> Any:
    target = config[group].get("_target_", "???")
    require_input(target != "???", f"{group}._target_ must name a class, such as my_module.MyClass")
    return import_object(str(target))


def accepts_values(config: Config) -> bool:
    """Return whether the run has a value distribution, and the domain's constructor takes one."""
    return (
        "values" in config
        and config["domain"].get("_target_") != SIMULATOR_PLACEHOLDER
        and "values" in inspect.signature(import_component_class(config, "domain")).parameters
    )


def build_component(config: Config, group: str, user_objects: UserObjects, **objects: Any) -> Any:
    """Return the component of `group`, or None if the run has none. `objects` are further arguments."""
    if not config.get(group):
        return None
    settings = {key: value for key, value in config[group].items() if key not in ("_target_", "_domain_")}
    for key, placeholder in find_placeholders({group: config[group]}).items():
        value = user_objects.get_object(placeholder)
        match key.split(".")[1:]:
            case ["_target_"]:
                return value
            case [name, "_target_"]:
                objects[name] = settings.pop(name) | {"_target_": value}
            case [name]:
                del settings[name]
                objects[name] = value
    cls = import_component_class(config, group)
    if cls.__module__.startswith("emdcli.") and dataclasses.is_dataclass(cls):
        return instantiate_dataclass(group, cast(type, cls), settings, **objects)
    try:
        return cls(**settings, **objects)
    except EmdError:
        raise
    except Exception as error:
        raise InputError(
            f"cannot build {config[group]['_target_']}: {type(error).__name__}: {error}"
        ) from error


def build_domain(config: Config, user_objects: UserObjects) -> Any:
    objects = {"values": build_component(config, "values", user_objects)} if accepts_values(config) else {}
    domain = build_component(config, "domain", user_objects, **objects)
    return getattr(domain, "delegate", domain) if type(domain).__module__.startswith("emdcli.") else domain


def require_protocol(config: Config, group: str, component: object, protocol: type, alternative: str) -> None:
    """Raise InputError, suggesting the choice `alternative`, if `component` does not implement `protocol`."""
    choices = config["origin"]["choices"]
    require_input(
        component is None or isinstance(component, protocol),
        f"{group}={choices[group]} does not work with search={choices['search']}; use {group}={alternative}",
    )
