"""Read access to a run directory."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from emdcli.storage.checkpoints import hash_content
from emdcli.storage.run_config import Config, flatten_config
from emdcli.storage.run_directory import RunDirectory


class RunRecord:
    """A run's summary, config and CSV tables. `read_table(name)` is cached, and returns None if absent."""

    def __init__(self, directory: RunDirectory) -> None:
        self.directory = directory
        self.summary: dict[str, Any] = directory.read_summary()
        self.config: Config = directory.read_config()
        self.choices: dict[str, str] = self.config["origin"]["choices"]
        self.read_table = cache(directory.read_table)

    @property
    def kind(self) -> str:
        """The kind of run that the pipeline declared, which selects the report's sections."""
        return str(self.summary["kind"])

    @property
    def is_estimate_only(self) -> bool:
        """Whether the run's intervals carry no guarantee."""
        return any(self.summary.get(key) is False for key in ("guaranteed", "ranges_derived"))

    @property
    def objective(self) -> str:
        return str(self.summary.get("objective", "revenue"))

    @property
    def name(self) -> str:
        group = "setting" if "setting" in self.choices else "domain"
        return self.config["label"] or f"{group}={self.choices[group]} search={self.choices['search']}"

    @property
    def problem_hash(self) -> str:
        """Equal for runs whose objectives are comparable."""
        return self.hash_settings(("domain", "values", "equilibrium"))

    def hash_settings(self, groups: Iterable[str]) -> str:
        """Hash the config `groups`. A missing key counts as null, and an input file as its digest."""
        settings = flatten_config({group: self.config.get(group) for group in groups})
        settings |= {
            key: digest for key, digest in self.config["origin"]["inputs"].items() if key in settings
        }
        return hash_content({key: value for key, value in settings.items() if value is not None})

    def get_value(self, key: str) -> Any:
        """Return the summary's value at the dotted `key`, or None."""
        node: Any = self.summary
        for name in key.split("."):
            node = node.get(name) if isinstance(node, dict) else None
        return node
