"""The cost of choosing one design, beside scikit-optimize's stock optimiser on the same measurements."""

import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import Metric, record_metrics
from emdcli.domains.adx.domain import AdExchange
from emdcli.games.equilibria.scc import SccConcept
from emdcli.games.evaluation import DesignEvaluator, EvaluationConfig
from emdcli.runtime.context import ExecutionContext
from emdcli.search.bayesian.adaptive import AdaptiveSearch
from emdcli.search.bayesian.gp_search import GaussianProcessSearch
from emdcli.search.bayesian.skopt_search import SkoptSearch
from emdcli.search.history import MeasurementHistory
from emdcli.search.proposals import Observations
from emdcli.search.protocols import Limits
from emdcli.search.random_search import ModelSearch
from emdcli.search.trials import Trial
from emdcli.search.unit_cube import UnitCubeTransform
from emdcli.storage.checkpoints import FileCheckpointStore

HISTORY_SIZES = range(15, 100, 10)
LONG_HISTORY_SIZE = 1000


def record_observations(sizes: list[int]) -> list[Observations]:
    """Return the observations of a `gp_m` run on the ad exchange after each of `sizes` measurements."""
    evaluator = DesignEvaluator(AdExchange(), EvaluationConfig(samples=2000), SccConcept())
    with TemporaryDirectory() as directory:
        context = ExecutionContext(seed=1000, store=FileCheckpointStore(Path(directory)))
        GaussianProcessSearch(reading="mean", budget=max(sizes)).find_designs(evaluator, Limits(), context)
        entries = MeasurementHistory(context.store).list_records()
    return [
        Trial(0, UnitCubeTransform(evaluator.spec.space), evaluator, entries[:size]).build_observations()
        for size in sizes
    ]


def time_proposal(search: ModelSearch, cases: list[Observations]) -> float:
    """Return the mean milliseconds of one proposal over `cases`, each warm-started by the previous step."""
    rng, total = np.random.default_rng(0), 0.0
    for case in cases:
        previous = replace(case, points=case.points[:-1], intervals=case.intervals[:-1], notes={})
        observations = replace(case, notes=search.propose_candidates(previous, rng).notes)
        start_time = time.process_time()
        search.propose_candidates(observations, rng)
        total += time.process_time() - start_time
    return 1000 * total / len(cases)


def main() -> None:
    *histories, long_history = record_observations([*HISTORY_SIZES, LONG_HISTORY_SIZE])
    gp_m = GaussianProcessSearch(reading="mean")
    with threadpool_limits(1):
        skopt_milliseconds, gp_milliseconds = (
            time_proposal(SkoptSearch(), histories),
            time_proposal(gp_m, 10 * histories),
        )
        metrics = [
            Metric("skopt step", skopt_milliseconds, "ms"),
            Metric("gp_m step", gp_milliseconds, "ms"),
            Metric(
                "gp_m step, times faster than skopt's", skopt_milliseconds / gp_milliseconds, "×", minimum=20
            ),
            Metric("adaptive step", time_proposal(AdaptiveSearch(), 2 * histories), "ms"),
            Metric(
                f"gp_m step after {LONG_HISTORY_SIZE:,} measurements",
                time_proposal(gp_m, 5 * [long_history]),
                "ms",
            ),
        ]
    record_metrics(
        "gp_step",
        "Choosing the next design",
        "CPU time on one thread to refit the model and pick a design, on the ad exchange's 8 reserves. Every "
        "search is given the same measurements, those of one `gp_m` run; the figure is the mean after 15, "
        "25, …, 95 of them. The revenue that each search reaches is under search quality.",
        metrics,
    )


if __name__ == "__main__":
    main()
