"""The report of one run, built from its directory alone."""

import importlib
from collections.abc import Callable

from emdcli.reporting.figures.figure_writer import FigureWriter, preload_backends
from emdcli.reporting.markup import ReportTable
from emdcli.reporting.page import write_page, write_tables
from emdcli.reporting.run_record import RunRecord
from emdcli.reporting.sections.registry import select_sections
from emdcli.reporting.terminal_summary import build_terminal_summary
from emdcli.storage.run_directory import RunDirectory


def preload_libraries(is_cancelled: Callable[[], bool]) -> None:
    """Load what `write_report` would otherwise load on first use, most needed first, until `is_cancelled`."""
    importlib.import_module("pandas")
    if not is_cancelled():
        preload_backends()
    if not is_cancelled():
        importlib.import_module("networkx")


def write_report(directory: RunDirectory) -> None:
    """Write the figures, `table.md`, `table.tex` and `report.html` of the run in `directory`."""
    record, writer = RunRecord(directory), FigureWriter(directory.path)
    for section in select_sections(record):
        section.draw_figures(writer, record)
    title = record.config["origin"]["title"] or record.name
    tables = build_run_tables(record)
    write_tables(directory.path, tables)
    write_page(writer, title, build_terminal_summary(record), tables, {"config.yaml": record.config})


def build_run_tables(record: RunRecord) -> list[ReportTable]:
    """Return the tables of every section that applies to `record`, in display order."""
    return [table for section in select_sections(record) for table in section.build_tables(record)]
