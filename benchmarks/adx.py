"""The ad exchange simulator: its speed, and its agreement with the published means."""

import csv
import itertools
import random
import time
from collections.abc import Callable

import numpy as np
import pulp

from benchmarks.harness import REFERENCE_DATA, Metric, record_metrics
from benchmarks.timing import time_call
from emdcli.domains.adx.domain import AdExchange
from emdcli.games.equilibria.scc import SccConcept
from emdcli.games.evaluation import DesignEvaluator, EvaluationConfig
from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.random_streams import RandomStream
from reference.adx_simulator import ReferenceExchange

REFERENCE_RESERVES = (0.843, 0.803, 0.818, 0.817, 0.872, 0.833, 0.845, 0.808)
SEEDS = itertools.count(1000)
"""Each timing uses new samples, so that branch prediction cannot memorize them."""


def measure_median_seconds(
    function: Callable[[], object], repeat_count: int, clock: Callable[[], float] = time.process_time
) -> float:
    """Return the median of `repeat_count` timings, after one warm-up call."""
    function()
    return float(np.median([time_call(function, clock) for _ in range(repeat_count)]))


def time_market(game: AdExchange, theta: tuple[float, ...] = REFERENCE_RESERVES) -> float:
    profiles, chunk_size = RoleProfileIndex(game.spec.players).rows, game.spec.chunk_size
    return (
        1e6
        * measure_median_seconds(
            lambda: game.simulate(theta, profiles, RandomStream(next(SEEDS)).take_slice(chunk_size)), 15
        )
        / chunk_size
    )


def compare_with_reference(market_microseconds: float) -> list[Metric]:
    game, rng = AdExchange(), random.Random(0)
    profiles = RoleProfileIndex(game.spec.players).rows.tolist()
    highs = ReferenceExchange(game, REFERENCE_RESERVES)
    timings = {}
    if (solver := pulp.COIN_CMD(msg=False)).available():
        cbc = ReferenceExchange(game, REFERENCE_RESERVES, solver)
        # CBC runs in a subprocess, whose time only the wall clock includes.
        timings["a profile at a time on CBC"] = measure_median_seconds(
            lambda: [cbc.simulate_market([profile], rng) for profile in profiles], 40, time.perf_counter
        )
    else:
        print("CBC is not installed (pip install 'pulp[cbc]'), so its timing is omitted.")
    timings["planning once per market on HiGHS"] = measure_median_seconds(
        lambda: highs.simulate_market(profiles, rng), 200
    )
    return [
        Metric(
            f"Speed-up over the reference simulator, {variant}",
            1e6 * reference_seconds / market_microseconds,
            "×",
            minimum=10_000,
            detail=f"{1e3 * reference_seconds:.1f} ms",
        )
        for variant, reference_seconds in timings.items()
    ]


def time_measurement(worker_count: int) -> tuple[float, float]:
    """Return the wall and CPU µs per market of a complete measurement."""
    evaluator, market_count = DesignEvaluator(AdExchange(), EvaluationConfig(), SccConcept()), 500_000
    wall, cpu = time.perf_counter(), time.process_time()
    evaluator.measure_design(
        REFERENCE_RESERVES,
        RandomStream(next(SEEDS)),
        market_count,
        ExecutionContext(worker_count=worker_count),
    )
    return 1e6 * (time.perf_counter() - wall) / market_count, 1e6 * (time.process_time() - cpu) / market_count


def benchmark_measurements() -> list[Metric]:
    """One and two workers alternate, because a shared machine's speed drifts."""
    one_wall, one_cpu, two_wall, two_cpu = np.array(
        [(*time_measurement(1), *time_measurement(2)) for _ in range(21)]
    ).T
    low, median, high = np.percentile(one_wall / two_wall, [10, 50, 90])
    detail = f"{low:.2f} to {high:.2f} in 80% of 21 rounds; {np.median(two_cpu / two_wall):.2f} cores busy"
    return [
        Metric("The same within a measurement", np.median(one_cpu), "µs", maximum=3),
        Metric("Two workers against one", median, "×", minimum=1.7, detail=detail),
    ]


def compare_with_published() -> list[Metric]:
    table = REFERENCE_DATA / "adx_published_means.csv"
    if not table.exists():
        print("The authors' reference data is not beside this checkout, so their means are not compared.")
        return []
    game, revenue_errors, utility_errors = AdExchange(users=1000, agents=8), [], []
    for row in csv.DictReader(table.read_text().splitlines()):
        theta, profile = (float(row["reserve"]),) * 8, np.array([[int(row["n_we"]), int(row["n_wf"])]])
        revenue, utilities, _ = game.simulate(theta, profile, RandomStream(next(SEEDS)).take_slice(100_000))
        revenue_errors.append(100 * abs(revenue.mean() / float(row["revenue"]) - 1))
        for samples, published in zip(utilities[0], (row["utility_we"], row["utility_wf"]), strict=True):
            if published:
                utility_errors.append(abs(samples.mean() - float(published)))
    detail = f"{len(revenue_errors)} rows of 100,000 markets"
    return [
        Metric(
            "Largest gap to a published mean revenue", max(revenue_errors), "%", maximum=2.5, detail=detail
        ),
        Metric("Largest gap to a published mean utility", max(utility_errors), maximum=0.6, detail=detail),
    ]


def main() -> None:
    default = time_market(AdExchange())
    variants = {
        "50 users, 2 agents, 3 profiles": AdExchange(users=50, agents=2),
        "5,000 users, 4 agents, 5 profiles": AdExchange(users=5000),
        "5,000 users, 40 agents, 41 profiles": AdExchange(users=5000, agents=40),
        "8 agents, 4 strategies, 165 profiles": AdExchange(
            agents=8, strategies=["we", "wf", "truthful", "shade"]
        ),
    }
    metrics = [
        Metric("A default market, 5 profiles", default, "µs", maximum=3),
        Metric("The same with every reserve at 0.5", time_market(AdExchange(), (0.5,) * 8), "µs", maximum=3),
        *benchmark_measurements(),
        *compare_with_reference(default),
        *(Metric(f"A market of {size}", time_market(game), "µs") for size, game in variants.items()),
        *compare_with_published(),
    ]
    method = (
        "Median time on one core to draw a market and play all its profiles, at the best known reserves "
        "unless stated. A measurement adds checks and running sums, over 500,000 markets. The reference "
        "simulator runs one auction per user, in Python and PuLP. The published means are those of "
        "Areyan Viqueira et al. 2019, for 1,000 users and 8 agents."
    )
    record_metrics("adx", "The ad exchange simulator", method, metrics)


if __name__ == "__main__":
    main()
