"""The interface through which a subject adds facts, tables and figures to reports."""

from collections.abc import Sequence

from emdcli.reporting.markup import ReportTable
from emdcli.reporting.run_groups import RunGroup
from emdcli.reporting.run_record import RunRecord
lazy from emdcli.reporting.figures.figure_writer import FigureWriter


class ReportSection:
    """One subject's part of the reports. Every method adds nothing unless overridden.

    A section receives only the kinds of run that `registry.SECTIONS` lists for it. It reads the run directory
    alone, and must accept runs that lack its keys and files, such as those of earlier releases. It imports
    figure modules lazily, so that printing a summary does not load Matplotlib.
    """

    result_keys: tuple[str, ...] = ()
    """Keys of `summary.json` that a sweep's `results.csv` includes, flattened to columns."""

    def build_facts(self, record: RunRecord) -> dict[str, str]:
        """Return lines of the terminal summary by label. Empty values are omitted."""
        return {}

    def build_tables(self, record: RunRecord) -> list[ReportTable]:
        """Return the tables of one run."""
        return []

    def draw_figures(self, writer: FigureWriter, record: RunRecord) -> None:
        """Draw the figures of one run."""

    def build_comparison_cells(self, group: RunGroup) -> dict[str, str]:
        """Return cells of `group`'s row in the comparison table by heading. Empty columns are omitted."""
        return {}

    def build_comparison_tables(self, groups: Sequence[RunGroup]) -> list[ReportTable]:
        """Return the tables that follow the comparison table. `groups` is not empty."""
        return []

    def draw_comparison_figures(self, writer: FigureWriter, groups: Sequence[RunGroup]) -> None:
        """Draw the figures of a comparison. `groups` is not empty."""
