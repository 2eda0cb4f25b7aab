"""Run each experiment that has no directory under outputs/experiments, then rewrite docs/results.md."""

import shutil
from pathlib import Path

from benchmarks.timing import time_command
from emdcli.config import catalog
from emdcli.reporting.run_record import RunRecord
from emdcli.storage.component_ids import get_builtin_directories
from emdcli.storage.run_directory import RunDirectory, SweepDirectory

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "results.md"
START, END = "<!-- make results: start -->", "<!-- make results: end -->"
FIGURES = {
    "uai19_fig1": ["graph"],
    "uai19_fig2": ["density"],
    "uai19_fig3": ["curve"],
    "uai19_fig4": ["curve"],
    "talk_single_bidder": ["allocation"],
    "talk_fairness": ["allocation", "fairness"],
    "talk_certification": ["misreports"],
    "talk_sinkhorn": ["allocation"],
    "regret_budget": ["budget"],
}


def format_section(name: str) -> str:
    directory = ROOT / "outputs" / "experiments" / name
    sweep = SweepDirectory(directory)

    def list_runs() -> list[RunDirectory]:
        return sweep.list_jobs() if sweep.exists else [RunDirectory(directory)]

    # Each of the three commands also writes the report.
    if not directory.exists():
        time_command(f"run experiment={name} out=outputs/experiments/{name}", ROOT)
    elif not all(run.is_finished for run in list_runs()):
        time_command(f"resume outputs/experiments/{name}", ROOT)
    else:
        time_command(f"report outputs/experiments/{name}", ROOT)
    records = [RunRecord(run) for run in list_runs()]
    seconds = sum(sum(record.summary["cpu_seconds"].values()) for record in records)
    parts = [
        f"### {records[0].config['origin']['title']}",
        f"`emd run experiment={name}` ({seconds:,.1f} CPU-seconds of search and certification)",
    ]
    for figure in FIGURES.get(name, []):
        shutil.copy(directory / f"{figure}.png", PAGE.parent / "images" / f"{name}_{figure}.png")
        parts.append(f"![{figure}](images/{name}_{figure}.png)")
    return "\n\n".join([*parts, (directory / "table.md").read_text("utf-8").strip()])


def main() -> None:
    names = sorted(
        catalog.list_choices("experiment", get_builtin_directories()),
        key=lambda name: (name[:3] != "uai", name[:4] != "talk"),
    )
    (PAGE.parent / "images").mkdir(exist_ok=True)
    generated = "\n\n".join([START, *map(format_section, names), END])
    page = PAGE.read_text("utf-8")
    PAGE.write_text(page.partition(START)[0] + generated + page.partition(END)[2], "utf-8")


if __name__ == "__main__":
    main()
