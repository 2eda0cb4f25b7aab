"""The only module that uses the private interfaces of Hydra and OmegaConf."""

import contextlib
import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig
from omegaconf.basecontainer import BaseContainer

APPLICATION_SINGLETONS = (GlobalHydra, HydraConfig, JobRuntime, version.VersionBase)
"""The state of one Hydra application. The other singletons are registries that imports fill."""


@contextlib.contextmanager
def isolate_hydra_state() -> Iterator[None]:
    """Hide the caller's Hydra application, and restore it, OmegaConf's resolvers and the root logger."""
    instances = Singleton._instances
    saved_instances: dict[Any, Any] = {
        cls: instances.pop(cls) for cls in APPLICATION_SINGLETONS if cls in instances
    }
    resolvers, log_level, log_handlers = (
        dict(BaseContainer._resolvers),
        logging.root.level,
        [*logging.root.handlers],
    )
    try:
        yield
    finally:
        for cls in APPLICATION_SINGLETONS:
            instances.pop(cls, None)
        instances.update(saved_instances)
        BaseContainer._resolvers = resolvers
        logging.root.setLevel(log_level)
        logging.root.handlers[:] = log_handlers


class HydraApplication:
    """A Hydra instance that searches `config_directories` in order. It replaces the global one."""

    def __init__(self, config_directories: Sequence[Path]) -> None:
        version.setbase("1.3")
        search_path = create_config_search_path(None)
        for index, directory in enumerate(config_directories, start=1):
            search_path.append("emd", f"file://{directory}")
            search_path.get_path().insert(index, search_path.get_path().pop())
        GlobalHydra.instance().clear()
        self._hydra = Hydra.create_main_hydra2("emd", search_path)

    def create_parser(self) -> OverridesParser:
        return OverridesParser.create(self._hydra.config_loader)

    def load_config(self, config_name: str, overrides: Sequence[str]) -> DictConfig:
        return self._hydra.config_loader.load_configuration(config_name, list(overrides), RunMode.RUN)

    def print_inspection(self, overrides: list[str], parser: ArgumentParser, options: Namespace) -> None:
        """Print the output of Hydra's `--cfg`, `--info` or `--hydra-help`, whichever `options` holds."""
        if options.cfg:
            self._hydra.show_cfg(
                options.config_name, overrides, options.cfg, options.package, options.resolve
            )
        elif options.info:
            self._hydra.show_info(options.info, options.config_name, overrides)
        else:
            self._hydra.hydra_help(options.config_name, parser, options)

    def create_launcher(self, config: DictConfig, task: Callable[[DictConfig], None]) -> Any:
        """Return the launcher plugin that `config.hydra.launcher` names, set up to call `task`."""
        context = HydraContext(self._hydra.config_loader, Callbacks(config))
        return Plugins.instance().instantiate_launcher(
            hydra_context=context, task_function=task, config=config
        )


def apply_override(config: DictConfig, override: Override) -> None:
    """Apply a value override to `config` in place."""
    ConfigLoaderImpl._apply_overrides_to_config([override], config)


def get_unresolved_node(config: DictConfig, key: str) -> object:
    """Return the child `key` without resolving an interpolation or raising for a missing value."""
    return cast(object, config._get_node(key))
