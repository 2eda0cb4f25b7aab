"""Constrained searches on problems with a known optimum, and the rate of false feasibility certificates."""

from dataclasses import dataclass

import numpy as np

from benchmarks.harness import Metric, record_metrics
from emdcli.certification.pac import PacCertifier
from emdcli.domains.external.custom import adapt_simulator
from emdcli.domains.multi_item import MultiItem
from emdcli.games.constraints import Constraint, ConstraintSet
from emdcli.games.design_space import Recommendation, Theta
from emdcli.games.equilibria.correlated import CoarseCorrelatedEquilibrium
from emdcli.games.evaluation import DesignEvaluator, EvaluationConfig
from emdcli.games.simulated_game import SimulatedGame
from emdcli.runtime.arrays import Floats
from emdcli.runtime.context import ExecutionContext
from emdcli.search.baseline import count_baseline_samples, measure_baseline
from emdcli.search.bayesian.adaptive import AdaptiveSearch
from emdcli.search.bayesian.gp_search import GaussianProcessSearch
from emdcli.search.protocols import Limits, ParameterSearch
from emdcli.search.random_search import RandomSearch
from emdcli.values.uniform import UniformValues
from reference.constrained_auctions import (
    SecondPriceGame,
    compute_fill_rate,
    compute_optimal_revenue,
    compute_revenue,
)

SEED_COUNT, BUDGET, DELTA = 20, 60, 0.1
BOUNDARY_SEED_COUNT = 200
METHOD = (
    f"Second-price auctions of two uniform bidders, with default accuracy, δ = {DELTA} and {BUDGET} "
    f"measurements, on {SEED_COUNT} seeds of the search and the certifier. Two items: values up to 1 and 2, "
    "a reserve for each, and a fill rate of at least 0.9. One item: bidders may halve their bids, and the "
    "fill rate at every coarse correlated equilibrium is at least 0.9 times that at a reserve of 0.1. Both "
    "constraints bind. Shortfalls and true feasibility come from closed forms. `random` has no target."
)


@dataclass(frozen=True)
class Problem:
    name: str
    game: SimulatedGame
    constraints: ConstraintSet
    highs: Floats
    min_fill_rate: float

    def create_evaluator(self) -> DesignEvaluator:
        settings = EvaluationConfig(delta=DELTA)
        return DesignEvaluator(self.game, settings, CoarseCorrelatedEquilibrium(), self.constraints)

    def is_certified(self, theta: Theta, seed: int) -> bool:
        certificate = PacCertifier(seed=seed).certify_designs(
            self.create_evaluator(),
            [Recommendation(0, theta, 0.0)],
            self.constraints.baseline,
            ExecutionContext(),
        )
        return bool(certificate.to_summary()["feasibility"] == "feasible")


def measure_search(problem: Problem, name: str, search: ParameterSearch) -> list[Metric]:
    optimum = compute_optimal_revenue(problem.highs, problem.min_fill_rate)
    shortfalls, certified_count, false_count = [], 0, 0
    for seed in range(SEED_COUNT):
        context, evaluator = ExecutionContext(seed), problem.create_evaluator()
        evaluator, _ = measure_baseline(evaluator, count_baseline_samples(evaluator, None), context)
        theta = search.find_designs(evaluator, Limits(), context).best_recommendation.theta
        quantiles, is_certified = np.array(theta) / problem.highs, problem.is_certified(theta, seed)
        shortfalls.append(100 * (1 - compute_revenue(quantiles, problem.highs) / optimum))
        certified_count += is_certified
        false_count += is_certified and compute_fill_rate(quantiles) < problem.min_fill_rate
    label, has_target = f"{problem.name}, {name}", name != "random"
    return [
        Metric(
            f"{label}: median shortfall",
            float(np.median(shortfalls)),
            "%",
            maximum=2 if has_target else None,
            detail=f"maximum {max(shortfalls):.2f}%",
        ),
        Metric(f"{label}: certified feasible", certified_count, "runs", 16 if has_target else None),
        Metric(f"{label}: infeasible but certified", false_count, "runs", maximum=DELTA * SEED_COUNT),
    ]


def measure_boundary(problem: Problem) -> Metric:
    """The searches keep a margin, so only a design just beyond the limit tests the certifier."""
    theta = tuple((problem.highs * np.sqrt(1 - problem.min_fill_rate + 1e-6)).tolist())
    return Metric(
        f"{problem.name}, a design infeasible by 0.000001: certified",
        sum(problem.is_certified(theta, seed) for seed in range(BOUNDARY_SEED_COUNT)),
        "runs",
        maximum=DELTA * BOUNDARY_SEED_COUNT,
        detail=f"of {BOUNDARY_SEED_COUNT}",
    )


def main() -> None:
    problems = [
        Problem(
            "Two items",
            MultiItem(values=UniformValues(high=[1.0, 2.0])),
            ConstraintSet((Constraint("fill_rate", "min", 0.9),)),
            np.array([1.0, 2.0]),
            0.9,
        ),
        Problem(
            "One item",
            adapt_simulator(SecondPriceGame()),
            ConstraintSet((Constraint("fill_rate", "min_baseline_ratio", 0.9),), baseline=(0.1,)),
            np.array([1.0]),
            0.9 * compute_fill_rate(np.array([0.1])),
        ),
    ]
    metrics = [
        *measure_search(problems[0], "adaptive", AdaptiveSearch(budget=BUDGET)),
        *measure_search(problems[0], "gp", GaussianProcessSearch(budget=BUDGET)),
        *measure_search(problems[0], "random", RandomSearch(budget=BUDGET)),
        *measure_search(problems[1], "adaptive", AdaptiveSearch(budget=BUDGET)),
        measure_boundary(problems[0]),
    ]
    record_metrics("constraints", "Constrained search", METHOD, metrics)


if __name__ == "__main__":
    main()
