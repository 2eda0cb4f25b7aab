"""Inputs that are Python objects. A config holds a placeholder and a digest in place of each."""

import functools
import hashlib
import inspect
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

lazy import joblib
lazy import pandas as pd
lazy import polars as pl

from emdcli.runtime.errors import InputError, require_input
from emdcli.storage.run_config import Config, flatten_config

SIMULATOR_PLACEHOLDER, MODEL_PLACEHOLDER, DATA_PLACEHOLDER = "<simulator>", "<model>", "<data>"
RULE_PLACEHOLDER = "<rule>"
PLACEHOLDER_BY_KEY = {
    "domain._target_": SIMULATOR_PLACEHOLDER,
    "search.model._target_": MODEL_PLACEHOLDER,
    "domain.rule._target_": RULE_PLACEHOLDER,
    "values.path": DATA_PLACEHOLDER,
    "domain.path": DATA_PLACEHOLDER,
}


@dataclass(frozen=True, eq=False)
class UserObjects:
    """The API's arguments `simulator`, `model`, `data` and `rule`; None where absent."""

    simulator: Any = None
    model: Any = None
    data: Any = None
    rule: Any = None

    def __post_init__(self) -> None:
        require_input(
            not isinstance(self.simulator, type),
            "simulator= must be an instance, such as MyGame(); got a class",
        )
        require_input(
            self.model is None or isinstance(self.model, type),
            f"model= must be a class, built as Net(bidders, items); got a {type(self.model).__name__} object",
        )
        require_input(
            self.data is None or isinstance(self.data, pd.DataFrame | pl.DataFrame),
            f"data= must be a pandas or Polars DataFrame; got a {type(self.data).__name__} object",
        )
        require_input(
            self.rule is None or callable(self.rule),
            f"rule= must be a function of bids and theta; got a {type(self.rule).__name__} object",
        )

    @property
    def by_placeholder(self) -> dict[str, Any]:
        objects = {
            SIMULATOR_PLACEHOLDER: self.simulator,
            MODEL_PLACEHOLDER: self.model,
            DATA_PLACEHOLDER: self.data,
            RULE_PLACEHOLDER: self.rule,
        }
        return {placeholder: value for placeholder, value in objects.items() if value is not None}

    def add_overrides(self, arguments: Sequence[str]) -> list[str]:
        """Return `arguments` with the default choices and the placeholders that the objects imply."""
        value_by_key = dict(argument.lstrip("+").partition("=")[::2] for argument in arguments)
        choices, keys = {}, []
        if self.simulator is not None:
            conflicts = [key for key in value_by_key if key.partition(".")[0] in ("domain", "setting")]
            if value_by_key.get("domain") == "custom":
                conflicts.remove("domain")
            require_input(
                not conflicts, f"simulator= is the domain; remove the override of {', '.join(conflicts)}"
            )
            choices["domain"] = "custom"
            keys.append("domain._target_")
        if self.rule is not None:
            require_input(
                self.simulator is None and value_by_key.get("domain", "sealed_bid") == "sealed_bid",
                "rule= requires domain=sealed_bid",
            )
            choices["domain"] = "sealed_bid"
            keys.append("domain.rule._target_")
        if self.model is not None:
            choices["search"] = "regretnet"
            keys.append("search.model._target_")
        if self.data is not None and value_by_key.get("domain") == "table":
            keys.append("domain.path")
        elif self.data is not None:
            choices["values"] = "csv"
            keys.append("values.path")
        for key in keys:
            require_input(
                key not in value_by_key, f"give {key} or {PLACEHOLDER_BY_KEY[key][1:-1]}=, not both"
            )
        defaults = [f"{group}={name}" for group, name in choices.items() if group not in value_by_key]
        return [*defaults, *arguments, *(f"{key}='{PLACEHOLDER_BY_KEY[key]}'" for key in keys)]

    def get_object(self, placeholder: str) -> Any:
        """Return the object for `placeholder`, or raise InputError if it was not given."""
        if placeholder not in self.by_placeholder:
            name = placeholder[1:-1]
            raise InputError(
                f"this run's {name} is a Python object; pass it as emdcli.resume_run(DIR, {name}=...)"
            )
        return self.by_placeholder[placeholder]

    def get_digests(self, config: Config) -> dict[str, str]:
        """Return the digest of each object that `config` names, by config key."""
        placeholders = find_placeholders(config)
        for placeholder in placeholders.values():
            self.get_object(placeholder)
        return {key: self._digests[placeholder] for key, placeholder in placeholders.items()}

    def verify_objects(self, configs: Sequence[Config]) -> None:
        """Raise InputError unless these are the objects that the stored `configs` name.

        Only the data is compared by digest. A simulator's attributes may change as it runs, so code is
        verified by replaying its checkpoints.
        """
        unused = set(self.by_placeholder)
        for config in configs:
            digests = self.get_digests(config)
            for key, placeholder in find_placeholders(config).items():
                unused.discard(placeholder)
                require_input(
                    placeholder != DATA_PLACEHOLDER or digests[key] == config["origin"]["inputs"][key],
                    "data= has changed since the run began",
                )
        names = ", ".join(f"{placeholder[1:-1]}=" for placeholder in sorted(unused))
        require_input(not unused, f"{names} would not be used by this run")

    @functools.cached_property
    def _digests(self) -> dict[str, str]:
        contents = {}
        if self.simulator is not None:
            attributes = getattr(self.simulator, "__dict__", {})
            state = {name: _describe_value(value) for name, value in attributes.items()}
            contents[SIMULATOR_PLACEHOLDER] = repr([_describe_class(type(self.simulator)), state]).encode()
        if self.model is not None:
            contents[MODEL_PLACEHOLDER] = repr(_describe_class(self.model)).encode()
        if self.rule is not None:
            # Closures of one function differ only in their captured values and defaults.
            captured = inspect.getclosurevars(self.rule).nonlocals if inspect.isfunction(self.rule) else {}
            parts = [self.rule, getattr(self.rule, "__defaults__", None), *captured.values()]
            contents[RULE_PLACEHOLDER] = repr([_describe_value(part) for part in parts]).encode()
        if self.data is not None:
            contents[DATA_PLACEHOLDER] = _encode_dataframe(self.data)
        return {placeholder: hashlib.sha256(content).hexdigest() for placeholder, content in contents.items()}


NO_OBJECTS = UserObjects()


def find_placeholders(config: Config) -> dict[str, str]:
    """Return the placeholders in `config`, by dotted key."""
    settings = flatten_config(config)
    return {
        key: placeholder
        for key, placeholder in PLACEHOLDER_BY_KEY.items()
        if settings.get(key) == placeholder
    }


def _encode_dataframe(frame: Any) -> bytes:
    if not isinstance(frame, pd.DataFrame):
        return str(frame.write_csv()).encode()
    names = [str(name) for name in (*frame.index.names, *frame.columns)]
    # The reader uses the index only if it is named.
    row_hashes = pd.util.hash_pandas_object(frame, index=any(frame.index.names))
    return repr(names).encode() + row_hashes.to_numpy().tobytes()


def _describe_class(cls: type) -> list[object]:
    members = [
        item for base in cls.__mro__ if base.__module__ == cls.__module__ for item in vars(base).items()
    ]
    return [cls.__qualname__] + [
        (name, _describe_value(value))
        for name, value in members
        if inspect.isfunction(value) or not name.startswith("_")
    ]


def _describe_value(value: object) -> object:
    if isinstance(value, staticmethod | classmethod):
        return _describe_value(value.__func__)
    if isinstance(value, property):
        return _describe_value(value.fget)
    if inspect.isfunction(value):
        return _describe_value(value.__code__)
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [_describe_value(constant) for constant in value.co_consts]
    try:
        return joblib.hash(value)
    except pickle.PickleError, TypeError, AttributeError:  # Such as a lock or a connection.
        return type(value).__qualname__
