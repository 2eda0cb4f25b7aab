"""The revenue, regret and training time of the learned auctions, with default settings."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness import Metric, record_metrics
from benchmarks.timing import time_command
from emdcli.storage.run_directory import RunDirectory

COMMON_OVERRIDES = "seed=1 workers=1 certifier.seed=1"
HEAVY_AUDIT = "certifier.candidates=8192 certifier.starts=20 certifier.steps=160"
RELATIVE_TO_OPTIMUM = None
"""As a revenue target: 99% of the known optimum."""


class Case(NamedTuple):
    setting: str
    search: str
    revenue: float | None
    regret: float
    minutes: float
    has_budget: bool = False
    """Whether `regret` is set as the budget, where it is not the default."""

    @property
    def has_ten_items(self) -> bool:
        return self.setting.endswith("x10")


CASES = [
    Case("5x10", "regretnet", 6.778, 0.005, 30, has_budget=True),
    Case("3x10", "regretnet", 5.60, 0.002, 30, has_budget=True),
    Case("1x10", "regretnet", 3.461, 0.003, 10, has_budget=True),
    Case("2x3", "regretnet", 1.35, 0.001, 5),
    Case("2x2", "regretnet", 0.900, 0.001, 1),
    Case("2x2", "regretnet", 0.878, 0.00015, 4, has_budget=True),
    Case("vii", "regretnet", 2.871, 0.001, 5, has_budget=True),
    Case("viii", "regretnet", 4.270, 0.001, 5, has_budget=True),
    Case("1x2", "regretnet", RELATIVE_TO_OPTIMUM, 0.001, 1),
    Case("1x2_asymmetric", "regretnet", RELATIVE_TO_OPTIMUM, 0.012, 1),
    Case("1x2_unit", "regretnet", RELATIVE_TO_OPTIMUM, 0.001, 1),
    Case("1x2_unit_shifted", "regretnet", RELATIVE_TO_OPTIMUM, 0.001, 1),
    Case("1x2_unit", "sinkhorn", RELATIVE_TO_OPTIMUM, 0.001, 1),
    Case("1x2_exactly", "sinkhorn", RELATIVE_TO_OPTIMUM, 0.001, 1),
    Case("2x3_unit", "sinkhorn", 0.86, 0.001, 5),
    Case("2x3_exactly", "sinkhorn", 0.19, 0.002, 5, has_budget=True),
    Case("1x2", "proportionnet", RELATIVE_TO_OPTIMUM, 0.001, 1),
    Case("1x2_unit_shifted", "proportionnet", RELATIVE_TO_OPTIMUM, 0.001, 1),
]


def run_and_summarize(line: str, directory: Path, output_name: str) -> Any:
    time_command(f"run {line} {COMMON_OVERRIDES} out={output_name}", directory)
    return RunDirectory(directory / output_name).read_summary()


def compare_with_heavy_audit(name: str, directory: Path) -> Metric:
    """No prover scales to ten items, so a much longer misreport search is the only check on the audit."""
    load = "search=load search.path=run/mechanism.npz certifier.samples=40 certifier.revenue_samples=1000"
    default_regret, heavy_regret = (
        run_and_summarize(f"{load} {overrides}", directory, output_name)["regret"]["mean"]
        for overrides, output_name in (("", "usual"), (HEAVY_AUDIT, "heavy"))
    )
    return Metric(f"{name}: the audit's mean over a heavy audit's", 100 * default_regret / heavy_regret, "%")


def benchmark_case(case: Case) -> list[Metric]:
    name = f"{case.search} {case.setting}" + (f" at {case.regret:g}" if case.has_budget else "")
    budget = f"search.regret_budget={case.regret}" if case.has_budget else ""
    line = f"setting={case.setting} search={case.search} {budget}"
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        summary = run_and_summarize(
            f"{line} certifier.samples={1000 if case.has_ten_items else 4000}", directory, "run"
        )
        checks = [compare_with_heavy_audit(name, directory)] if case.has_ten_items else []
    revenue, regret = summary["revenue"], summary["regret"]
    target = case.revenue or round(0.99 * summary["optimum"]["revenue"], 4)
    interval = f"[{revenue['low']:.4f}, {revenue['high']:.4f}]"
    if case.search == "proportionnet":
        checks.append(Metric(f"{name}: unfairness", summary["unfairness"]["mean"], maximum=0.005))
    return [
        Metric(f"{name}: revenue", revenue["mean"], minimum=target, detail=interval),
        Metric(f"{name}: regret", regret["mean"], maximum=case.regret, detail=f"largest {regret['max']:.2g}"),
        Metric(f"{name}: training", summary["seconds"]["search"], "s", maximum=60 * case.minutes),
        *checks,
    ]


def main() -> None:
    with ThreadPoolExecutor(2) as executor:
        metrics = [metric for group in executor.map(benchmark_case, CASES) for metric in group]
    method = (
        "Default settings on one thread, two runs at a time, with a seed that was not used for tuning. "
        '"at x" sets `search.regret_budget`. Revenue is measured on 500,000 fresh profiles (95% interval). '
        "Regret is the audit's mean on 4,000 fresh profiles, or 1,000 with ten items: an estimate, and no "
        "bound. Where the optimum is known the target is 99% of it; regret buys revenue, so a network may "
        f"pass it. The heavy audit (`{HEAVY_AUDIT}`) sees the same 40 profiles as the usual one."
    )
    record_metrics("training", "Learned auctions", method, metrics)


if __name__ == "__main__":
    main()
