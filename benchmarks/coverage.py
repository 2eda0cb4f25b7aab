"""How often each kind of interval misses the true value, on generated problems with known answers."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import stats
from torch import Tensor

from benchmarks.harness import Metric, record_metrics
from emdcli.certification.batches import Columns
from emdcli.certification.fresh_measurements import compare_designs
from emdcli.certification.regret.base import RegretCertifier, RegretEvaluator
from emdcli.domains.fpa import FirstPriceAuction
from emdcli.domains.multi_item import MultiItem
from emdcli.games.design_space import DesignSpace, Parameter, Theta
from emdcli.games.equilibria.base import SolutionConcept
from emdcli.games.equilibria.correlated import CoarseCorrelatedEquilibrium, CorrelatedEquilibrium
from emdcli.games.equilibria.mixed import MixedNash
from emdcli.games.equilibria.nash import PureNash
from emdcli.games.equilibria.scc import SccConcept
from emdcli.games.equilibria.sink import SinkEquilibrium
from emdcli.games.evaluation import DesignEvaluator, EvaluationConfig
from emdcli.games.roles import RoleStructure
from emdcli.games.simulated_game import GameSpec, Samples, SimulatedGame
from emdcli.mechanisms.base import Mechanism, OutcomeRanges
from emdcli.runtime.arrays import Ints
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.random_streams import RandomStream, StreamSlice
from emdcli.search.grid.exhaustive import ExhaustiveSearch
from emdcli.search.protocols import Limits
from emdcli.statistics.intervals import Range
from emdcli.values.csv_values import CsvValues
from emdcli.values.discrete import DiscreteValues
from emdcli.values.scipy import ScipyValues

TRIAL_COUNT = 200
DELTA = 0.1
SAMPLE_COUNTS = (5, 30, 300, 3000)
MAX_MISS_COUNT = int(stats.binom.ppf(0.99, TRIAL_COUNT, DELTA))
"""An interval that misses with probability exactly δ exceeds this count once in 100 benchmarks."""

type Check = tuple[str, float, float, float]
"""The kind of interval, its lower end, its upper end and the true value."""


def check_comparison(
    name: str,
    game: SimulatedGame,
    designs: tuple[Theta, Theta],
    compute_true_value: Callable[..., float],
    trial: int,
    equilibrium: SolutionConcept | None = None,
    bound: str = "betting",
) -> Iterator[Check]:
    """The intervals that `certifier=pac` gives a design, its baseline and the gain."""
    evaluator = DesignEvaluator(game, EvaluationConfig(delta=DELTA, bound=bound), equilibrium or SccConcept())
    samples = SAMPLE_COUNTS[trial % len(SAMPLE_COUNTS)]
    result = compare_designs(
        evaluator, *designs, RandomStream(trial, held_out=True), samples, ExecutionContext()
    )
    true_value, true_baseline_value = (compute_true_value(*theta) for theta in designs)
    yield f"{name}: objective", result.design.value.low, result.design.value.high, true_value
    yield f"{name}: objective", result.baseline.value.low, result.baseline.value.high, true_baseline_value
    yield f"{name}: gain", result.gain.low, result.gain.high, true_value - true_baseline_value


def compute_pareto_objective(reserve: float, index: float, objective: str = "revenue") -> float:
    """For two bidders with P(value > t) = t^−index, and a reserve of at least 1."""
    survival = float(reserve**-index)
    revenue_tail = reserve * survival**2 / (2 * index - 1)
    tail = revenue_tail if objective == "revenue" else 2 * reserve * survival / (index - 1) - revenue_tail
    return reserve * (2 * survival - survival**2) + tail


def check_heavy_tails(trial: int) -> Iterator[Check]:
    rng = np.random.default_rng(trial)
    index, cap = rng.uniform(1.1, 4), rng.uniform(2, 10)
    designs = (rng.uniform(1, cap),), (rng.uniform(1, 3 * cap),)
    values, objective = (
        ScipyValues(name="pareto", shapes=[index], cap=cap),
        str(rng.choice(["revenue", "welfare"])),
    )
    game = FirstPriceAuction(values=values, objective=objective)
    yield from check_comparison(
        "First price, capped Pareto",
        game,
        designs,
        lambda reserve: compute_pareto_objective(reserve, index, objective),
        trial,
    )
    yield from check_comparison(
        "Item reserves, capped Pareto",
        MultiItem(items=1, values=values),
        designs,
        lambda reserve: compute_pareto_objective(reserve, index),
        trial,
    )
    with tempfile.TemporaryDirectory() as directory:
        path, row_count = Path(directory) / "values.csv", 4 * SAMPLE_COUNTS[trial % len(SAMPLE_COUNTS)]
        pd.DataFrame({"value": 1 + rng.pareto(index, row_count)}).to_csv(path, index=False)
        game = FirstPriceAuction(values=CsvValues(path=str(path)))
        yield from check_comparison(
            "File of Pareto values",
            game,
            designs,
            lambda reserve: compute_pareto_objective(reserve, index),
            trial,
        )


def check_atoms(trial: int) -> Iterator[Check]:
    probability = 10 ** np.random.default_rng(trial).uniform(-2.5, -0.3)
    game = FirstPriceAuction(
        values=DiscreteValues(support=[1, 10], probabilities=[1 - probability, probability])
    )

    def compute_revenue(reserve: float) -> float:
        sale_probability = 1.0 if reserve <= 1 else 1 - (1 - probability) ** 2
        return reserve * sale_probability + (10 - reserve) * probability**2

    for bound in ("betting", "bernstein", "hoeffding"):
        yield from check_comparison(
            f"Rare atom, {bound}", game, ((10.0,), (1.0,)), compute_revenue, trial, bound=bound
        )
    evaluator = DesignEvaluator(
        game, EvaluationConfig(delta=DELTA, samples=SAMPLE_COUNTS[trial % len(SAMPLE_COUNTS)]), SccConcept()
    )
    result = ExhaustiveSearch(grid=10).find_designs(evaluator, Limits(), ExecutionContext(seed=trial))
    shortfall = max(map(compute_revenue, range(1, 11))) - compute_revenue(
        float(result.recommendations[0].theta[0])
    )
    assert result.shortfall_bound is not None
    yield "Rare atom: shortfall of the search", 0.0, result.shortfall_bound, shortfall


class ThresholdGame:
    """Strategy 1 is strictly dominant above θ = 0.5 and strategy 0 below, so the objective jumps there."""

    spec = GameSpec(
        RoleStructure.create_asymmetric([["0", "1"]] * 2),
        DesignSpace((Parameter("x"),)),
        Range(0.0, 1.0),
        Range(0.0, 1.0),
    )

    def simulate(self, theta: Theta, profiles: Ints, draws: StreamSlice) -> Samples:
        means = np.column_stack([0.2 + 0.35 * profiles.sum(1), np.where(profiles, float(theta[0]), 0.5)])
        samples = (draws.create_rng().random((*means.shape, draws.count)) < means[..., None]).astype(
            np.float64
        )
        return Samples(samples[:, 0], samples[:, 1:])

    def count_available_samples(self, theta: Theta, held_out: bool) -> None:
        return None


def check_discontinuities(trial: int) -> Iterator[Check]:
    above, below = 10 ** np.random.default_rng(trial).uniform(-1.5, -0.35, 2)
    designs = (0.5 + above,), (0.5 - below,)
    for concept in (
        SinkEquilibrium(),
        PureNash(),
        MixedNash(),
        CoarseCorrelatedEquilibrium(),
        CorrelatedEquilibrium(),
    ):
        yield from check_comparison(
            f"Jump, {concept.name}",
            ThresholdGame(),
            designs,
            lambda x: 0.9 if x > 0.5 else 0.2,
            trial,
            concept,
        )


class QuadraticAuction(Mechanism):
    """A bid b buys b/2 of an item for b²/2. Bidding half the value v is optimal, and gains v²/8."""

    def get_outcome_ranges(self) -> OutcomeRanges:
        return OutcomeRanges.from_individual_rationality(self.shape)

    def compute_outcome(self, bids: Tensor) -> tuple[Tensor, Tensor]:
        return bids / 2, bids.square().sum(2) / 2


@dataclass(kw_only=True)
class ExactCertifier(RegretCertifier):
    """The closed-form regret of `QuadraticAuction`, so that only the sampling error is tested."""

    def create_regret_evaluator(self, mechanism: Mechanism) -> RegretEvaluator:
        def evaluate_regret(profiles: Tensor, bidder: int) -> Columns:
            values = profiles[:, bidder].numpy()
            regret = np.square(values).sum(1) / 8
            return {
                "found": regret,
                "bound": regret,
                "misreport": values / 2,
                "open": np.zeros(len(values), bool),
            }

        return evaluate_regret


def check_auctions(trial: int) -> Iterator[Check]:
    probability, samples = 10 ** np.random.default_rng(trial).uniform(-2, -0.3), SAMPLE_COUNTS[trial % 3]
    # With k = 2 of two items the bidders are additive, but VCG's revenue is sampled instead of integrated.
    setting = MultiItem(
        demand="at_most",
        k=2,
        values=DiscreteValues(support=[0, 1], probabilities=[1 - probability, probability]),
    )
    mechanism = QuadraticAuction(
        setting.shape, fairness={"categories": [[0, 1]], "distances": [[[0.0, 0.0], [0.0, 0.0]]]}
    )
    certifier = ExactCertifier(
        samples=samples, revenue_samples=samples, seed=trial, delta=DELTA, equilibrium=False
    )
    summary: dict[str, Any] = certifier.certify_mechanism(mechanism, setting, ExecutionContext()).to_summary()
    for name, interval, true_value in [
        ("revenue", summary["revenue"], 2 * probability),
        ("VCG's revenue", summary["baselines"]["VCG"], 2 * probability**2),
        ("mean regret", summary["regret"], probability / 4),
    ]:
        yield f"Auction: {name}", interval["low"], interval["high"], true_value
    yield "Auction: bound on expected regret", 0.0, summary["regret"]["expected_bound"], probability / 4
    yield "Auction: unfairness", 0.0, summary["unfairness"]["high"], 2 * probability * (1 - probability)


def main() -> None:
    torch.set_num_threads(1)
    missed_trials: defaultdict[str, set[int]] = defaultdict(set)
    widths: defaultdict[str, list[float]] = defaultdict(list)
    for generate_checks in (check_auctions, check_heavy_tails, check_atoms, check_discontinuities):
        for trial in range(TRIAL_COUNT):
            for kind, low, high, true_value in generate_checks(trial):
                widths[kind].append(high - low)
                if not low - 1e-12 <= true_value <= high + 1e-12:
                    missed_trials[kind].add(trial)
    metrics = [
        Metric(
            kind,
            len(missed_trials[kind]),
            "misses",
            maximum=MAX_MISS_COUNT,
            detail=describe_widths(kind_widths),
        )
        for kind, kind_widths in widths.items()
    ]
    method = (
        f"{TRIAL_COUNT} generated problems of each kind, with closed-form answers, at δ = {DELTA} and 5 to "
        "3,000 draws (to 300 for auctions). An objective misses if the design's or the baseline's "
        "interval does. "
        f"The target is δ × {TRIAL_COUNT} misses plus sampling error (the binomial's 99th percentile)."
    )
    record_metrics("coverage", "Coverage of the intervals", method, metrics)


def describe_widths(widths: list[float]) -> str:
    finite = [width for width in widths if math.isfinite(width)]
    if not finite:
        return "all one-sided"
    one_sided = f"; {1 - len(finite) / len(widths):.0%} one-sided" if len(finite) < len(widths) else ""
    return f"median width {np.median(finite):.2g}, first decile {np.quantile(finite, 0.1):.2g}{one_sided}"


if __name__ == "__main__":
    main()
