"""The wall time and quality of parameter searches, beside those of the release, commit cee515c.

The environment variable `EMD_RELEASE_PYTHON` names an interpreter in which that commit is installed.
Arguments select rows of `CASES`; the recorded metrics of the other rows are kept.
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks.harness import Metric, read_metrics, record_metrics
from benchmarks.timing import Timing, time_command

NAME = "release_speedup"
MIN_REVENUE_PERCENT = 98
WARM_UP_OVERRIDES = "domain=adx search=gp_m search.budget=12 measure.samples=100"


class Case(NamedTuple):
    overrides: str
    min_speedup: float
    seed_count: int = 1
    includes_compilation: bool = False

    @property
    def title(self) -> str:
        return f"emd run {self.overrides}" + (", with compilation" if self.includes_compilation else "")


CASES = {
    "adx": Case("domain=adx search=gp_m", 2, seed_count=5),
    "compilation": Case("domain=adx search=gp_m", 1.5, includes_compilation=True),
    "fpa": Case("domain=fpa", 2, seed_count=5),
    "fig4": Case("experiment=uai19_fig4", 2),
    "adaptive": Case("domain=adx domain.users=700 measure.samples=500 search=adaptive search.budget=1000", 3),
}
METHOD = (
    "Wall time from start to exit on two cores, alternating with commit cee515c in the same run: the median "
    "over seeds 0 to 4 for the two short commands, and seed 0 for the others. Revenue is that of each "
    "recommended design on held-out draws; it and the ends of its 90% interval are averaged over designs."
)


def time_run(interpreter: str, case: Case, seed: int, directory: Path) -> tuple[Timing, pd.DataFrame]:
    """Return the timing of `case`, and the rows of every `trials.csv` that it wrote."""
    run_directory = Path(tempfile.mkdtemp(dir=directory))
    environment = {"PYTHONDONTWRITEBYTECODE": ""}  # An installed package has its bytecode.
    if interpreter != sys.executable:
        environment["PYTHONPATH"] = ""
    if case.includes_compilation:
        environment["NUMBA_CACHE_DIR"] = str(run_directory / "cache")
    line = f"run {case.overrides} seed={seed} out=run"
    timing = time_command(line, run_directory, interpreter, **environment)
    return timing, pd.concat(map(pd.read_csv, sorted(run_directory.rglob("trials.csv"))))


class Summary(NamedTuple):
    seconds: float
    revenue: float
    time_text: str
    revenue_text: str


def summarize_runs(runs: list[tuple[Timing, pd.DataFrame]]) -> Summary:
    seconds = statistics.median(timing.seconds for timing, _ in runs)
    cpu_seconds = statistics.median(timing.cpu_seconds for timing, _ in runs)
    trials = pd.concat(table for _, table in runs)
    mean, low, high = trials[["fresh_revenue", "fresh_low", "fresh_high"]].mean()
    return Summary(
        seconds, mean, f"{seconds:.2f} s ({cpu_seconds:.1f} CPU-s)", f"{mean:.4g} [{low:.4g}, {high:.4g}]"
    )


def benchmark_case(case: Case, interpreters: list[str], directory: Path) -> list[Metric]:
    pairs = [
        [time_run(interpreter, case, seed, directory) for interpreter in interpreters]
        for seed in range(case.seed_count)
    ]
    release, current = (summarize_runs(list(runs)) for runs in zip(*pairs, strict=True))
    speedup = Metric(
        f"{case.title}: speed-up",
        release.seconds / current.seconds,
        "×",
        case.min_speedup,
        detail=f"{current.time_text}; the release: {release.time_text}",
    )
    quality = Metric(
        f"{case.title}: revenue over the release's",
        100 * current.revenue / release.revenue,
        "%",
        MIN_REVENUE_PERCENT,
        detail=f"{current.revenue_text}; the release: {release.revenue_text}",
    )
    return [speedup] if case.includes_compilation else [speedup, quality]


def main(names: list[str]) -> None:
    if set(names) - CASES.keys():
        sys.exit(f"the rows are {', '.join(CASES)}; got {', '.join(names)}")
    if "EMD_RELEASE_PYTHON" not in os.environ:
        print("skipped: set EMD_RELEASE_PYTHON to an interpreter with commit cee515c installed")
        return
    interpreters = [os.environ["EMD_RELEASE_PYTHON"], sys.executable]
    metrics: list[Metric] = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        for interpreter in interpreters:  # Fills the caches of bytecode, kernels and fonts.
            time_run(interpreter, Case(WARM_UP_OVERRIDES, 0), 0, directory)
        for name, case in CASES.items():
            if name in names or not names:
                metrics += benchmark_case(case, interpreters, directory)
            else:
                metrics += [
                    metric for metric in read_metrics(NAME) if metric.name.startswith(f"{case.title}:")
                ]
    record_metrics(NAME, "Parameter searches against the release", METHOD, metrics)


if __name__ == "__main__":
    main(sys.argv[1:])
