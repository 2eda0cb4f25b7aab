"""Simulation counts that the guarantees need, and the overhead of a measurement."""

import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import Metric, record_metrics
from emdcli.certification.pac import PacCertifier
from emdcli.domains.adx.domain import AdExchange
from emdcli.domains.fpa import FirstPriceAuction
from emdcli.games.design_space import Recommendation
from emdcli.games.equilibria.nash import PureNash
from emdcli.games.equilibria.scc import SccConcept
from emdcli.games.evaluation import DesignEvaluator, EvaluationConfig
from emdcli.games.simulated_game import SimulatedGame
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.random_streams import RandomStream
from emdcli.search.grid.exhaustive import ExhaustiveSearch
from emdcli.search.protocols import Limits
from emdcli.statistics.confidence_intervals import BOUNDS
from emdcli.values.csv_values import CsvValues

SEED = 1001
RESERVES = (0.8,) * 8


def measure_simulation_savings(
    name: str, game: SimulatedGame, search: ExhaustiveSearch, epsilon: float, target: float | None
) -> Metric:
    evaluator, context = (
        DesignEvaluator(game, EvaluationConfig(epsilon=epsilon), SccConcept()),
        ExecutionContext(seed=SEED, trial_count=3),
    )
    hoeffding_count = evaluator.plan_sampling(search.count_designs(evaluator)).simulation_count
    simulation_count = (
        search.find_designs(evaluator, Limits(), context).simulation_count / context.trial_count
    )
    mode = ", stop_early" if search.stop_early else ""
    title = f"Simulations saved, {name}, ε = {epsilon}{mode}"
    return Metric(
        title,
        hoeffding_count / simulation_count,
        "× fewer",
        target,
        detail=f"{simulation_count:,.0f} against {hoeffding_count:,}",
    )


def measure_failure_rate(search: ExhaustiveSearch) -> Metric:
    """Return the fraction of first-price trials in which Algorithm 1's guarantee or any interval fails."""
    evaluator, context = (
        DesignEvaluator(FirstPriceAuction(), EvaluationConfig(epsilon=0.03), SccConcept()),
        ExecutionContext(seed=SEED, trial_count=100),
    )
    result = search.find_designs(evaluator, Limits(), context)
    recommendations, table = result.recommendations, result.tables["measurements"]
    true_revenue = 1 / 3 + table["theta_0"] ** 2 - 4 * table["theta_0"] ** 3 / 3
    is_uncovered = (true_revenue < table["low"] - 1e-9) | (true_revenue > table["high"] + 1e-9)
    is_suboptimal = (table["theta_0"] == [recommendations[trial].theta[0] for trial in table["trial"]]) & (
        true_revenue < 5 / 12 - 0.06
    )
    is_inaccurate = np.array(
        [abs(recommendation.measured_objective - 5 / 12) > 0.03 for recommendation in recommendations]
    )
    has_failed = (is_uncovered | is_suboptimal).groupby(table["trial"]).any() | is_inaccurate
    title = "Trials in which a claim fails" + (", stop_early" if search.stop_early else "")
    return Metric(title, float(has_failed.mean()), maximum=0.1, detail="of 100, on fpa with 11 reserves")


def time_uniqueness_proof() -> Metric:
    evaluator, start_time = DesignEvaluator(AdExchange(), EvaluationConfig(), PureNash()), time.perf_counter()
    certificate = PacCertifier(seed=SEED).certify_designs(
        evaluator, [Recommendation(0, RESERVES, 0.0)], None, ExecutionContext()
    )
    seconds = time.perf_counter() - start_time
    if certificate.tables["profiles"]["nash_proved"].tolist() != ["no", "no", "no", "no", "yes"]:
        raise RuntimeError("the equilibrium was not proved to be the only one")
    detail = f"{certificate.sample_count:,} markets"
    return Metric("Proving that all wf is the only pure equilibrium", seconds, "s", maximum=5, detail=detail)


def measure_overhead() -> list[Metric]:
    game, sample_count, stream = AdExchange(), 9_000, RandomStream(SEED)
    evaluator = DesignEvaluator(game, EvaluationConfig(), SccConcept())
    chunk_size, simulation_times, measurement_times = evaluator.sampler.chunk_size, [], []
    for _ in range(30):
        start_time = time.process_time()
        for start in range(0, sample_count, chunk_size):
            game.simulate(
                RESERVES,
                evaluator.profiles.rows,
                stream.take_slice(min(chunk_size, sample_count - start), start),
            )
        simulation_end = time.process_time()
        evaluator.measure_design(RESERVES, stream, sample_count, ExecutionContext())
        simulation_times.append(simulation_end - start_time)
        measurement_times.append(time.process_time() - simulation_end)

    detail = f"{1e3 * min(measurement_times):.1f} ms for 9,000 markets"
    return [
        Metric(
            "A measurement against its simulations alone",
            min(measurement_times) / min(simulation_times),
            "×",
            detail=detail,
        ),
    ]


def benchmark_heavy_tail() -> list[Metric]:
    metrics = []
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "values.csv"
        np.savetxt(path, np.random.default_rng(SEED).lognormal(0, 1.5, 20_000), header="value", comments="")
        game = FirstPriceAuction(values=CsvValues(path=str(path)))
        for bound in BOUNDS:
            evaluator = DesignEvaluator(game, EvaluationConfig(bound=bound), SccConcept())
            context = ExecutionContext(seed=SEED)
            recommendations = ExhaustiveSearch().find_designs(evaluator, Limits(), context).recommendations
            revenue = (
                PacCertifier().certify_designs(evaluator, recommendations, None, ExecutionContext()).revenue
            )
            baseline = (
                PacCertifier()
                .certify_designs(evaluator, recommendations, (0.0,), ExecutionContext())
                .baseline
            )
            assert baseline is not None
            detail = (
                f"reserve {recommendations[0].theta[0]:.2f} earns {revenue.low:.2f} to {revenue.high:.2f}, "
                f"and gains {baseline.gain.low:.2f} to {baseline.gain.high:.2f} over none"
            )
            half_width = 50 * (revenue.high - revenue.low) / revenue.mean
            metrics.append(
                Metric(f"Half-width on lognormal values, {bound}", half_width, "% of revenue", detail=detail)
            )
    return metrics


def main() -> None:
    adx, fpa = AdExchange(), FirstPriceAuction()
    metrics = [
        measure_simulation_savings("AdX, 256 designs", adx, ExhaustiveSearch(grid=2), 0.005, 10),
        measure_simulation_savings("fpa, 101 reserves", fpa, ExhaustiveSearch(grid=101), 0.005, 5),
        measure_simulation_savings(
            "fpa, 101 reserves", fpa, ExhaustiveSearch(grid=101, stop_early=True), 0.005, 5
        ),
        measure_simulation_savings("fpa, 101 reserves", fpa, ExhaustiveSearch(grid=101), 0.02, None),
        measure_simulation_savings(
            "fpa, 10 bidders, 1,001 reserves",
            FirstPriceAuction(bidders=10),
            ExhaustiveSearch(grid=1001),
            0.02,
            None,
        ),
        measure_failure_rate(ExhaustiveSearch(grid=11)),
        measure_failure_rate(ExhaustiveSearch(grid=11, stop_early=True)),
        time_uniqueness_proof(),
        *measure_overhead(),
        *benchmark_heavy_tail(),
    ]
    method = (
        "δ = 0.1 and `equilibrium=scc`. Savings are means of three trials, against Hoeffding's sample "
        "count for the same guarantee. Times leave out imports and compilation. The lognormal values are "
        "20,000 rows with σ = 1.5, half of them held out, for two bidders."
    )
    record_metrics("sampling", "Sampling", method, metrics)


if __name__ == "__main__":
    main()
