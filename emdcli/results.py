"""The result types of the Python API, read back from output directories."""

import base64
import functools
import html
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

import pandas as pd

from emdcli.reporting.run_record import RunRecord
from emdcli.reporting.terminal_summary import build_terminal_summary
from emdcli.storage.run_directory import OutputDirectory, RunDirectory


@dataclass(frozen=True)
class Estimate:
    """A mean and its interval. The result's `guarantees` state whether the interval is proved.

    Attributes:
        mean: the sample mean on held-out data.
        low: the interval's lower end; `-inf` if there is none.
        high: the interval's upper end; `inf` if there is none.
    """

    mean: float
    low: float
    high: float


class TableMapping(Mapping[str, pd.DataFrame]):
    """The CSV files of a directory by name. Each access reads the file."""

    def __init__(self, directory: Path) -> None:
        self._directory = OutputDirectory(directory)

    def __getitem__(self, name: str) -> pd.DataFrame:
        if (table := self._directory.read_table(name)) is None:
            raise KeyError(f"there is no table {name!r}; the tables are {', '.join(self)}")
        return table

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(path.stem for path in self._directory.path.glob("*.csv")))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"TableMapping({', '.join(self)})"


@dataclass(frozen=True, kw_only=True)
class DirectoryResult:
    """What the results of runs and comparisons share."""

    directory: Path
    text: str = field(repr=False)
    is_complete: bool

    @property
    def tables(self) -> Mapping[str, pd.DataFrame]:
        """The directory's CSV files as pandas DataFrames, by name without `.csv`, read on access."""
        return TableMapping(self.directory)

    def __str__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        markup, curve_path = f"<pre>{html.escape(self.text)}</pre>", self.directory / "curve.png"
        if curve_path.is_file():
            image = base64.b64encode(curve_path.read_bytes()).decode()
            markup += f'<img alt="curve" style="max-width:100%" src="data:image/png;base64,{image}">'
        return markup


@dataclass(frozen=True, kw_only=True)
class RunResult(DirectoryResult):
    """One run. `str()` gives its terminal summary, and a notebook shows that summary and the curve.

    Attributes:
        directory: the run directory's absolute path.
        text: the terminal summary.
        is_complete: whether the run has finished. If not, the figures below are None.
        status: `waiting`, `running`, `interrupted`, `failed` or `finished`.
        theta: the recommended design of a parameter search, else None.
        design: `theta` by parameter name.
        revenue: the certified objective; None with `certifier=none`.
        equilibrium_revenue: for an auction, the estimated revenue in equilibrium; None if it was not
            measured, or the solve did not converge. An auction's `revenue` is under truthful bids.
        welfare: for an auction, the bidders' total value for their allocations under truthful bids.
        gain: the objective's gain over `baseline.theta`, if one was given.
        metrics: each of the game's metrics at its worst equilibrium, by name; empty if it has none.
        feasibility: `feasible`, `infeasible` or `not_proved`; None without constraints or a certifier.
        regret: for an auction, the mean regret that the certifier found. The true regret may be higher;
            proved bounds are in `summary["regret"]`.
        guarantees: sentences that state what has been proved.
        warnings: sentences to read before the figures.
        summary: the contents of `summary.json`.
        config: the run's config.
    """

    status: str
    theta: tuple[float | int | str, ...] | None
    design: Mapping[str, float | int | str] | None = field(repr=False)
    revenue: Estimate | None
    equilibrium_revenue: Estimate | None
    welfare: Estimate | None
    gain: Estimate | None
    metrics: Mapping[str, Estimate] = field(repr=False)
    feasibility: str | None
    regret: Estimate | None
    guarantees: tuple[str, ...] = field(repr=False)
    warnings: tuple[str, ...]
    summary: Mapping[str, Any] = field(repr=False)
    config: Mapping[str, Any] = field(repr=False)

    @classmethod
    def from_directory(cls, directory: RunDirectory) -> Self:
        record = RunRecord(directory)
        status = record.summary["status"]
        is_complete = status == "finished"
        # An interrupted extension leaves the figures of the earlier, smaller run in the file.
        summary = record.summary if is_complete else {}
        theta, equilibrium = summary.get("theta"), summary.get("equilibrium_revenue") or {}
        if is_complete:
            text = build_terminal_summary(record).format_text()
        else:
            text = f"The run has not finished (status: {status}). {record.summary.get('error') or ''}".strip()
        return cls(
            directory=directory.path.absolute(),
            text=text,
            is_complete=is_complete,
            status=status,
            theta=None if theta is None else tuple(theta),
            design=None
            if theta is None
            else MappingProxyType(dict(zip(summary["parameters"], theta, strict=True))),
            revenue=_parse_estimate(summary.get("revenue")),
            equilibrium_revenue=_parse_estimate(equilibrium if equilibrium.get("converged") else None),
            welfare=_parse_estimate(summary.get("welfare")),
            gain=_parse_estimate(summary.get("gain")),
            metrics=MappingProxyType(
                {
                    name: estimate
                    for name, value in summary.get("metrics", {}).items()
                    if (estimate := _parse_estimate(value))
                }
            ),
            feasibility=summary.get("feasibility"),
            regret=_parse_estimate(summary.get("regret")),
            guarantees=tuple(summary.get("guarantees", ())),
            warnings=tuple(summary.get("warnings", ())),
            summary=MappingProxyType(record.summary),
            config=MappingProxyType(record.config),
        )


@dataclass(frozen=True, kw_only=True)
class ComparisonResult(DirectoryResult):
    """A sweep, or a comparison of runs. `tables["results"]` has a row per run. It displays as a run does.

    Attributes:
        directory: the absolute path of the directory that holds the comparison.
        text: the comparison table, after any warnings.
        is_complete: whether every run has finished. A failed job does not raise an exception.
        run_directories: the absolute path of each run.
    """

    run_directories: tuple[Path, ...] = field(repr=False)

    @functools.cached_property
    def runs(self) -> tuple[RunResult, ...]:
        """The result of each run that has been created, in order."""
        directories = map(RunDirectory, self.run_directories)
        return tuple(RunResult.from_directory(directory) for directory in directories if directory.exists)

    @classmethod
    def from_runs(cls, path: Path, runs: Sequence[RunDirectory], text: str) -> Self:
        return cls(
            directory=path.absolute(),
            text=text,
            is_complete=all(run.is_finished for run in runs),
            run_directories=tuple(run.path.absolute() for run in runs),
        )


def _parse_estimate(record: Mapping[str, Any] | None) -> Estimate | None:
    if record is None:
        return None
    defaults = {"mean": math.nan, "low": -math.inf, "high": math.inf}
    return Estimate(
        **{key: value if record.get(key) is None else record[key] for key, value in defaults.items()}
    )
