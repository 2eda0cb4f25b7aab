"""The report of several runs."""

from collections.abc import Sequence

from emdcli.reporting.comparison_tables import build_comparison_tables, build_results_table
from emdcli.reporting.figures.figure_writer import FigureWriter
from emdcli.reporting.page import write_page, write_tables
from emdcli.reporting.run_groups import group_runs
from emdcli.reporting.run_record import RunRecord
from emdcli.reporting.sections.registry import assign_groups
from emdcli.reporting.terminal_summary import TerminalSummary
from emdcli.storage.run_directory import OutputDirectory, RunDirectory


def write_comparison(directory: OutputDirectory, runs: Sequence[RunDirectory]) -> TerminalSummary:
    """Write `results.csv`, tables, figures and `report.html` for `runs` into `directory`.

    Return the terminal summary. Unfinished runs appear only in `results.csv` and in the warnings.
    """
    records = [RunRecord(run) for run in runs if run.exists]
    directory.write_table("results", build_results_table(records))
    finished = [record for record in records if record.summary["status"] == "finished"]
    groups, writer = group_runs(finished), FigureWriter(directory.path)
    for section, members in assign_groups(groups):
        section.draw_comparison_figures(writer, members)

    tables = build_comparison_tables(groups) if groups else []
    summary = TerminalSummary(
        _collect_warnings(runs, finished),
        table=tables[0] if tables else None,
        is_complete=len(finished) == len(runs),
        detail_tables=[table for table in tables if table.is_printed],
    )
    titles = {record.config["origin"]["title"] for record in records}
    title = (titles.pop() if len(titles) == 1 else None) or f"A comparison of {len(runs)} runs"
    write_tables(directory.path, tables)
    write_page(
        writer, title, summary, tables, {str(record.directory.path.name): record.config for record in records}
    )
    return summary


def _collect_warnings(runs: Sequence[RunDirectory], finished: Sequence[RunRecord]) -> list[str]:
    warnings = []
    for run in runs:
        summary = run.read_summary()
        if summary["status"] == "failed":
            warnings.append(
                f"Job {run.path.name} failed: {summary['error']} (see {run.path / 'traceback.txt'})"
            )
        elif summary["status"] != "finished":
            warnings.append(f"Job {run.path.name} did not finish; emd resume continues it.")
    jobs_by_warning: dict[str, list[str]] = {}
    for record in finished:
        for warning in record.summary["warnings"]:
            jobs_by_warning.setdefault(warning, []).append(record.directory.path.name)
    return warnings + [f"{', '.join(names)}: {warning}" for warning, names in jobs_by_warning.items()]
