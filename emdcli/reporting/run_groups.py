"""Grouping runs that differ only in their seed."""

from collections.abc import Sequence
from dataclasses import dataclass

lazy import numpy as np
lazy import pandas as pd

from emdcli.reporting.run_record import RunRecord
from emdcli.storage.checkpoints import hash_content
from emdcli.storage.run_config import Config, get_swept_settings

INCIDENTAL_KEYS = ("seed", "workers", "origin")


@dataclass
class RunGroup:
    """Runs whose configs differ only in the seed."""

    settings: Config
    """The swept keys, apart from the seed."""
    records: list[RunRecord]

    @property
    def first(self) -> RunRecord:
        return self.records[0]

    def format_name(self, without: Sequence[str] = ()) -> str:
        """Return the label, or else the swept settings except the keys in `without`."""
        if self.settings.get("label") and "label" not in without:
            return str(self.settings["label"])
        settings = {
            key: value for key, value in self.settings.items() if key not in without and value is not None
        }
        return " ".join(f"{key}={value}" for key, value in settings.items())

    def collect_revenues(self) -> pd.Series[float]:
        """Return the held-out objective of each repeat, indexed by (seed, trial)."""
        return pd.Series(
            {repeat: interval[0] for repeat, interval in self._collect_intervals().items()}, dtype=float
        )

    def compute_margin(self) -> float:
        """Return the maximum distance from a repeat's mean to a finite end of its interval."""
        mean, low, high = np.array(list(self._collect_intervals().values()), dtype=float).T
        return float(np.maximum(mean - low, np.where(np.isfinite(high), high - mean, 0.0)).max())

    @property
    def has_open_interval(self) -> bool:
        return any(high is None or np.isinf(high) for _, _, high in self._collect_intervals().values())

    def _collect_intervals(self) -> dict[tuple[int, int], Sequence[float]]:
        repeats: dict[tuple[int, int], Sequence[float]] = {}
        for record in self.records:
            seed, trials = record.config["seed"], record.read_table("trials")
            if trials is not None:
                rows = trials[["trial", "fresh_revenue", "fresh_low", "fresh_high"]].itertuples(index=False)
                repeats |= {(seed, trial): interval for trial, *interval in rows}
            elif record.get_value("revenue"):
                repeats[seed, 0] = [record.get_value(f"revenue.{key}") for key in ("mean", "low", "high")]
        return repeats

    def collect_values(self, key: str) -> pd.Series[float]:
        """Return the values of the dotted summary `key`, from the runs that have it."""
        return pd.Series([record.get_value(key) for record in self.records], dtype=float).dropna()


def group_runs(records: Sequence[RunRecord]) -> list[RunGroup]:
    """Group finished runs by config and input files, ignoring `INCIDENTAL_KEYS`. Group names are unique."""
    groups: dict[str, RunGroup] = {}
    for record, settings in zip(
        records, get_swept_settings([record.config for record in records]), strict=True
    ):
        identity = record.hash_settings(record.config.keys() - INCIDENTAL_KEYS)
        identity += hash_content(record.config["origin"]["inputs"])
        group = groups.setdefault(
            identity, RunGroup({key: value for key, value in settings.items() if key != "seed"}, [])
        )
        # The same seed gives identical results, which are not independent repeats.
        if all(record.config["seed"] != other.config["seed"] for other in group.records):
            group.records.append(record)
    names = [group.format_name() for group in groups.values()]
    for group, name in zip(groups.values(), names, strict=True):
        if not name or names.count(name) > 1:
            group.settings = group.settings | {
                "label": f"{name or group.first.name} ({group.first.directory.path.name})"
            }
    return list(groups.values())
