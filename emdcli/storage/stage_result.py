"""The base class of what a pipeline stage returns, and its serialization into a run directory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from emdcli.storage.files import write_text
from emdcli.storage.run_directory import RunDirectory

if TYPE_CHECKING:  # A dataclass evaluates its annotations, which would resolve a lazy import.
    import pandas as pd


@dataclass(frozen=True, kw_only=True)
class StageResult:
    """Output of one stage. A subclass adds typed fields, and `to_summary` gives them literal keys."""

    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """CSV files, by name without the extension."""
    documents: Mapping[str, str] = field(default_factory=dict)
    """Other text files, by name."""
    guarantees: Sequence[str] = ()
    """Sentences that state what has been proved, and what has not."""
    warnings: Sequence[str] = ()
    """Sentences that the user must read before the result."""

    def to_summary(self) -> dict[str, Any]:
        """Return this stage's keys of `summary.json`."""
        return {}


def write_stage_files(directory: RunDirectory, result: StageResult) -> None:
    """Write the tables and documents of `result`."""
    for name, table in result.tables.items():
        directory.write_table(name, table)
    for name, text in result.documents.items():
        write_text(directory.path / name, text)


def serialize_results(results: Sequence[StageResult]) -> dict[str, Any]:
    """Return the keys of `summary.json` for a run's stages; a later stage's key replaces an earlier one's."""
    summary = {key: value for result in results for key, value in result.to_summary().items()}
    summary["guarantees"] = [sentence for result in results for sentence in result.guarantees]
    summary["warnings"] = [sentence for result in results for sentence in result.warnings]
    return summary
