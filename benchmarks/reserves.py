"""Quality of the reserve that `values=csv` recommends, on data from a known distribution."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr

from benchmarks.harness import Metric, record_metrics
from emdcli.certification.pac import PacCertifier
from emdcli.domains.fpa import FirstPriceAuction
from emdcli.games.equilibria.scc import SccConcept
from emdcli.games.evaluation import DesignEvaluator, EvaluationConfig
from emdcli.runtime.arrays import Floats
from emdcli.runtime.context import ExecutionContext
from emdcli.search.grid.exhaustive import ExhaustiveSearch
from emdcli.search.protocols import Limits
from emdcli.statistics.intervals import Interval
from emdcli.values.csv_values import CsvValues

SEEDS = range(1000, 1030)
ROW_COUNT = 20_000
SIGMA = 1.5


def recommend_reserve(path: Path) -> tuple[float, Interval]:
    """Return the default run's reserve and its revenue interval."""
    domain = FirstPriceAuction(values=CsvValues(path=str(path), kind="values"))
    evaluator = DesignEvaluator(domain, EvaluationConfig(), SccConcept())
    recommendations = ExhaustiveSearch().find_designs(evaluator, Limits(), ExecutionContext()).recommendations
    certificate = PacCertifier().certify_designs(evaluator, recommendations, None, ExecutionContext())
    return float(certificate.theta[0]), certificate.revenue


def compute_lognormal_revenue(reserve: float) -> float:
    """r · P(a value reaches r) + ∫ P(both exceed t) dt, from r upwards."""

    def compute_survival(value: Floats | float) -> Floats:
        return ndtr(-np.log(value) / SIGMA)

    grid = np.geomspace(reserve, 1e4, 4001)
    return float(
        reserve * (1 - (1 - compute_survival(reserve)) ** 2) + np.trapezoid(compute_survival(grid) ** 2, grid)
    )


def benchmark_lognormal_values(path: Path) -> list[Metric]:
    optimal_revenue = max(map(compute_lognormal_revenue, np.linspace(1, 20, 191).tolist()))
    radii, shares, covered_count = [], [], 0
    for seed in SEEDS:
        pd.DataFrame({"value": np.random.default_rng(seed).lognormal(0, SIGMA, ROW_COUNT)}).to_csv(
            path, index=False
        )
        reserve, interval = recommend_reserve(path)
        radii.append((interval.mean - interval.low) / interval.mean)
        shares.append(compute_lognormal_revenue(reserve) / optimal_revenue)
        covered_count += interval.low <= compute_lognormal_revenue(reserve) <= interval.high
    detail = f"it held the true revenue in {covered_count} of {len(SEEDS)} files"
    return [
        Metric(
            "Lognormal values: distance to the lower bound",
            100 * np.mean(radii),
            "% of revenue",
            maximum=12,
            detail=detail,
        ),
        Metric(
            "Lognormal values: the reserve's share of the best revenue",
            100 * np.mean(shares),
            "%",
            minimum=98,
        ),
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "data.csv"
        metrics = benchmark_lognormal_values(path)
    record_metrics(
        "reserves",
        "Reserve prices from data",
        f"Default settings and two bidders, on {len(SEEDS)} simulated files of {ROW_COUNT:,} rows each: "
        f"lognormal values with σ = {SIGMA}. "
        "Shares of the best revenue are computed from the true distribution.",
        metrics,
    )


if __name__ == "__main__":
    main()
