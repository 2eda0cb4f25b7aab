"""Run every benchmark, or those named, and then rewrite docs/benchmarks.md."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.harness import RESULTS_DIRECTORY, Metric
from emdcli.reporting.markup import ReportTable
from emdcli.statistics.formatting import format_number

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
INTRODUCTION = """\
# Benchmarks

`make bench` reruns everything and rewrites this page; that takes over two hours.
`make bench ONLY="adx commands"` reruns some, and `ONLY=page` none. Run them on an idle machine. Those that
compare with the authors' reference data need it in `../shared/data`, beside the checkout; it has no licence,
so it is not in this repository.

Hardware: two cores of an AMD EPYC (Zen 5, 2.6 GHz), 24 GB, Linux. The machine is virtual, and its speed
drifts by about a quarter. Each section names the software versions that it was measured with; those on
Python 3.11 have not been rerun with the present version. Nothing has been run on a GPU.
"""
MAX_EXPANDED_ROW_COUNT = 45


@dataclass(frozen=True)
class Topic:
    """A chapter of the page: its heading, its opening sentence, and its benchmarks in page order."""

    title: str
    introduction: str
    benchmark_names: tuple[str, ...]


TOPICS = (
    Topic(
        "Auction revenue",
        "Unless a row says that it is in equilibrium, a network's revenue assumes truthful bids, and "
        "can overstate what a seller would collect.",
        ("tariff", "equilibrium_revenue", "truthful", "training", "bundle_term"),
    ),
    Topic(
        "Reserves from data",
        "Reserves from [bid logs](bid-logs.md) and from samples of values, against known optima and pandas.",
        ("bid_log_quality", "bid_logs", "reserves"),
    ),
    Topic(
        "Parameter search",
        "The [searches](search.md) against Optuna, scikit-optimize, known optima and Hoeffding's bound.",
        ("search_quality", "gp_step", "constraints", "sampling"),
    ),
    Topic(
        "Equilibrium solvers",
        "The solvers against closed forms, CA-BNE, Gambit and OpenSpiel.",
        ("bayes_nash", "equilibrium_enumeration", "equilibria", "large_games"),
    ),
    Topic(
        "Audits and proofs",
        "The [audit](audits.md) and the [proofs](certifiers.md) against the published Gurobi certificates.",
        ("audit", "proofs", "proofs_global", "proofs_trained"),
    ),
    Topic(
        "Running time",
        "Whole commands, training, the simulator and the file reader.",
        ("commands", "release_speedup", "networks", "gpu", "adx", "files", "scaling"),
    ),
    Topic("Validity", "How often an interval misses the true value.", ("coverage",)),
)


def list_benchmarks() -> list[str]:
    files = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    return [
        file.stem for file in files if "record_metrics(" in file.read_text("utf-8") and file.stem != "harness"
    ]


def format_page() -> str:
    """Return the page: a table of contents, then each topic's recorded benchmarks.

    Raises:
        ValueError: a file in `RESULTS_DIRECTORY` belongs to no topic.
    """
    records = {file.stem: json.loads(file.read_bytes()) for file in RESULTS_DIRECTORY.glob("*.json")}
    if unlisted_names := records.keys() - {name for topic in TOPICS for name in topic.benchmark_names}:
        raise ValueError(f"TOPICS does not list the benchmarks {sorted(unlisted_names)}")
    contents, chapters = ["| Topic | Benchmarks |", "|---|---|"], []
    for topic in TOPICS:
        names = [name for name in topic.benchmark_names if name in records]
        links = " · ".join(format_heading_link(records[name]["title"]) for name in names)
        contents.append(f"| {format_heading_link(topic.title)} | {links} |")
        chapters.append(f"## {topic.title}\n\n{topic.introduction}\n")
        chapters += [format_section(name, records[name]) for name in names]
    return "\n".join([INTRODUCTION, *contents, "", *chapters])


def format_heading_link(title: str) -> str:
    anchor = re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
    return f"[{title}](#{anchor})"


def format_section(name: str, record: dict[str, Any]) -> str:
    metrics = [Metric(**metric) for metric in record["metrics"]]
    table = ReportTable(record["title"], [format_row(metric) for metric in metrics]).format_markdown()
    if len(metrics) > MAX_EXPANDED_ROW_COUNT:
        missed_count = sum(not metric.is_target_met for metric in metrics)
        summary = f"{len(metrics)} rows; targets missed: {missed_count}"
        table = f"<details><summary>{summary}</summary>\n\n{table}\n</details>\n"
    method = f"{record['method']} (`make bench ONLY={name}`)"
    return "\n\n".join([f"### {record['title']}", method, f"Measured on {record['software']}.", table])


def format_row(metric: Metric) -> dict[str, str]:
    limits = {"≥": metric.minimum, "≤": metric.maximum}
    target = ", ".join(f"{sign} {limit:g}" for sign, limit in limits.items() if limit is not None)
    value = (
        f"{metric.value:,.0f}"
        if abs(metric.value) >= 1000 or metric.value % 1 == 0
        else format_number(metric.value)
    )
    return {
        "measure": metric.name,
        "value": f"{value} {metric.unit}".strip(),
        "target": target + ("" if metric.is_target_met else " (missed)"),
        "detail": metric.detail,
    }


def main(names: list[str]) -> None:
    for name in names or list_benchmarks():
        if name != "page":
            subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
    PAGE.write_text(format_page(), "utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
