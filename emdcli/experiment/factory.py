"""Construction of a validated pipeline from a config. Invalid input is rejected here, before any work."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import cast

from emdcli.experiment.components import accepts_values, import_component_class, instantiate_dataclass
from emdcli.experiment.pipelines.base import Pipeline
from emdcli.experiment.process_state import translate_system_exit
from emdcli.experiment.user_objects import UserObjects
from emdcli.runtime.errors import require_at_least, require_input
from emdcli.runtime.imports import import_object
from emdcli.storage.run_config import Config
lazy from emdcli.games.constraints import parse_constraints
lazy from emdcli.runtime.context import ExecutionContext


@dataclasses.dataclass(kw_only=True)
class RunConfig:
    """The config's top-level keys."""

    seed: int
    trials: int
    workers: int | None
    threads: int
    device: str
    label: str | None

    def __post_init__(self) -> None:
        require_at_least("seed", self.seed, 0)
        for key in ("trials", "workers", "threads"):
            require_at_least(key, 1 if getattr(self, key) is None else getattr(self, key), 1)


def parse_run_config(config: Config) -> RunConfig:
    settings = {field.name: config[field.name] for field in dataclasses.fields(RunConfig)}
    return cast(RunConfig, instantiate_dataclass("", RunConfig, settings))


def get_pipeline_class(config: Config) -> type[Pipeline]:
    """Return `PIPELINE_CLASS` from the module in `pipelines/` that the search's `pipeline_id` names."""
    pipeline_id = getattr(import_component_class(config, "search"), "pipeline_id", None)
    require_input(
        pipeline_id,
        f'{config["search"]["_target_"]} must declare a class attribute pipeline_id, such as "parameters"',
    )
    return cast(type[Pipeline], import_object(f"emdcli.experiment.pipelines.{pipeline_id}.PIPELINE_CLASS"))


def find_unused_keys(config: Config) -> dict[str, str]:
    """Return the top-level keys that this run would never read, each with the reason."""
    choices, pipeline_class = config["origin"]["choices"], get_pipeline_class(config)
    reasons = dict.fromkeys(
        pipeline_class.unused_keys, f"search={choices['search']} {pipeline_class.unused_reason}"
    )
    if not accepts_values(config):
        reasons["values"] = (
            f"domain={choices['domain']} draws its own values; use domain=fpa, sealed_bid or multi_item"
        )
    constraints = parse_constraints(config["constraints"]) if config.get("constraints") else ()
    if not pipeline_class.supports_constraints:
        reasons["constraints"] = f"search={choices['search']} takes no constraints; use search=gp"
    has_ratio = any(constraint.is_relative for constraint in constraints)
    if "_target_" not in (config.get("certifier") or {}) and not has_ratio:
        reasons["baseline"] = "certifier=none compares nothing; use certifier=pac"
    return reasons


@contextlib.contextmanager
def open_pipeline(
    config: Config, objects: UserObjects, worker_count: int = 1, show_progress: bool = False
) -> Iterator[tuple[Pipeline, ExecutionContext]]:
    """Yield the validated pipeline and its context, and release its resources on exit.

    Raises:
        InputError: a setting is invalid, or the components do not work together.
    """
    settings = parse_run_config(config)
    context = ExecutionContext(
        settings.seed, settings.trials, worker_count, settings.device, show_progress=show_progress
    )
    with translate_system_exit(), contextlib.ExitStack() as resources:
        pipeline_class = get_pipeline_class(config)
        yield pipeline_class(config | dataclasses.asdict(settings), objects, context, resources), context
