"""The overrides given to a resumed run or sweep."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

from hydra.core.override_parser.types import Override
from omegaconf import OmegaConf

from emdcli.config.composer import Composer, apply_overrides, escape_config
from emdcli.config.overrides import expand_sweep, parse_override
from emdcli.config.planning import describe_missing_key
from emdcli.experiment.factory import find_unused_keys
from emdcli.experiment.relocation import restore_run_environment
from emdcli.experiment.resume import FREE_KEYS, INCREASING_KEYS
from emdcli.runtime.errors import require_input
from emdcli.storage.run_config import Config


class OverrideAmendment:
    """Implements `experiment.resume.Amendment`. Raises InputError for a key that a resume cannot change."""

    def __init__(self, arguments: Sequence[str]) -> None:
        composer = Composer()
        parsed = [parse_override(argument, composer.parser, is_sweep=False) for argument in arguments]
        (overrides,) = expand_sweep(parsed, composer.parser, is_sweep=False)
        self._overrides = [override for override in overrides if not override.is_hydra_override()]
        mutable_keys = INCREASING_KEYS + FREE_KEYS
        for key in (override.key_or_group for override in self._overrides):
            require_input(
                key in mutable_keys,
                f"{key} cannot change once a run has begun; only {', '.join(mutable_keys)} can",
            )
        self.launcher: Config | None = None
        if lines := [str(override.input_line) for override in overrides if override.is_hydra_override()]:
            self.launcher = cast(
                Config, OmegaConf.to_container(composer.compose_config(lines).hydra.launcher)
            )

    def amend_configs(self, configs: Mapping[Path, Config]) -> dict[Path, Config]:
        accepted = {
            path: [override for override in self._overrides if _accepts_override(config, path, override)]
            for path, config in configs.items()
        }
        for override in self._overrides:
            is_used = any(override in overrides for overrides in accepted.values())
            require_input(is_used, f"{override.key_or_group} would not be used by this run")
        return {
            path: _amend_config(configs[path], overrides) for path, overrides in accepted.items() if overrides
        }


def _accepts_override(config: Config, run_directory: Path, override: Override) -> bool:
    with restore_run_environment(config, run_directory):
        unused_keys = find_unused_keys(config)
    group = override.key_or_group.partition(".")[0]
    return group not in unused_keys and not describe_missing_key(config, {}, override)


def _amend_config(config: Config, overrides: list[Override]) -> Config:
    settings = {key: escape_config(value) for key, value in config.items() if key != "origin"}
    keys = config["origin"]["given"] + [override.key_or_group for override in overrides]
    origin = config["origin"] | {"given": list(dict.fromkeys(keys))}
    return apply_overrides(settings, overrides) | {"origin": origin}
