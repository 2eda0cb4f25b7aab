"""`emd report`: regenerate the report of one run or sweep, or compare several in a new directory."""

from collections.abc import Sequence
from pathlib import Path

from emdcli.reporting.comparison import write_comparison
from emdcli.reporting.run_record import RunRecord
from emdcli.reporting.run_report import write_report
from emdcli.reporting.terminal_summary import TerminalSummary, build_terminal_summary
from emdcli.runtime.errors import require_input
from emdcli.storage.run_directory import (
    OutputDirectory,
    RunDirectory,
    SweepDirectory,
    create_output_directory,
)


def regenerate_report(paths: Sequence[Path], out: Path | None) -> tuple[TerminalSummary, OutputDirectory]:
    """Report on the runs and sweeps in `paths`; return the summary and the directory written.

    A single path is rewritten in place unless `out` is set. Raises InputError if a path has no finished run.
    """
    runs = list({run.path.resolve(): run for path in paths for run in _list_runs(path)}.values())
    if len(paths) > 1 or out is not None:
        directory = OutputDirectory(out or create_output_directory("comparison"))
        with directory.lock_empty_directory():
            return write_comparison(directory, runs), directory
    directory = OutputDirectory(paths[0])
    with directory.acquire_lock():
        if SweepDirectory(directory.path).exists:
            return write_comparison(directory, runs), directory
        write_report(runs[0])
        return build_terminal_summary(RunRecord(runs[0])), directory


def _list_runs(path: Path) -> list[RunDirectory]:
    if (sweep := SweepDirectory(path)).exists:
        require_input(
            any(job.is_finished for job in sweep.list_jobs()),
            f"no job of {path} has finished; emd resume continues it",
        )
        return sweep.list_jobs()
    run = RunDirectory(path)
    require_input(run.exists, f"{path} holds no run or sweep")
    require_input(run.is_finished, f"the run in {path} has not finished; emd resume continues it")
    return [run]
