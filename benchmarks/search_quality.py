"""How close each search gets to a reference design, beside Optuna and stock scikit-optimize.

Without checkpoints this takes about 40 minutes on one core, mostly in the peers. Every measurement is
checkpointed under outputs/search_quality, and a second run resumes: delete a search's directories
after changing it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Metric, record_metrics
from benchmarks.search_problems import HARTMANN_MAXIMIZER, NoisyHartmann, OptunaSearch, evaluate_hartmann
from emdcli.domains.adx.domain import AdExchange
from emdcli.games.design_space import Theta
from emdcli.games.equilibria.scc import SccConcept
from emdcli.games.evaluation import DesignEvaluator, EvaluationConfig
from emdcli.runtime.arrays import Floats
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.random_streams import RandomStream
from emdcli.search.bayesian.adaptive import AdaptiveSearch
from emdcli.search.bayesian.gp_search import GaussianProcessSearch
from emdcli.search.bayesian.skopt_search import SkoptSearch
from emdcli.search.history import MeasurementHistory
from emdcli.search.protocols import Limits
from emdcli.search.random_search import RandomSearch
from emdcli.search.trials import Trial
from emdcli.search.unit_cube import UnitCubeTransform
from emdcli.storage.checkpoints import FileCheckpointStore

CHECKPOINTS = FileCheckpointStore(Path(__file__).parents[1] / "outputs" / "search_quality")
FIRST_SEED = 1000
"""Tuning used seeds under 100."""
TRIAL_COUNT = 20
BUDGETS = (50, 100)
HELD_OUT_SAMPLE_COUNT = 40_000
REFERENCE_RESERVES = (0.843, 0.803, 0.818, 0.817, 0.872, 0.833, 0.845, 0.808)
"""Fixed before this benchmark, by an unrecorded method. `check_reference` compares it with a long search."""
CHECK_BATCH_COUNT = 25
SEARCHES: dict[str, Callable[[], RandomSearch]] = {
    "adaptive": AdaptiveSearch,
    "gp_m": partial(GaussianProcessSearch, reading="mean"),
    "optuna": OptunaSearch,
    "skopt": SkoptSearch,
    "random": RandomSearch,
}
PEERS = ("optuna", "skopt")
METHOD = (
    "Mean shortfall after 50 and 100 measurements, beside Optuna's GPSampler and scikit-optimize, both "
    "with default settings. A few bad trials dominate the peers' means, so medians are given and compared "
    "too. Within a trial all searches start from the same 10 random designs and measure every design on "
    "the same draws: the default number on AdX (500 users, 4 agents), 4,000 at its other sizes. "
    "Hartmann-6 has independent noise of deviation 0.1 on each measurement. A peer recommends by "
    "whichever rule gives it the lower mean: its best measured design, or the best under `adaptive`'s "
    f"model. AdX designs are judged beside a reference design on {HELD_OUT_SAMPLE_COUNT:,} fresh markets "
    "per trial. "
    "At the other sizes that is the end of one 250-step `adaptive` run on 30,000 markets. At the default "
    f"size it is {REFERENCE_RESERVES}, which was fixed beforehand by a method that is not recorded; a row "
    "gives the shortfall of such a run, and a negative one means that the run did better. None is a "
    "proved optimum, so the true shortfalls may be larger, by the same amount for every search, and the "
    "ratios closer to 1. Hartmann-6 is judged exactly. The peers are slow, and ran fewer than 20 trials "
    "where the table says so. `adaptive` was tuned on other seeds, on AdX of other sizes and on test "
    "functions that include Hartmann-6."
)


@dataclass(frozen=True, eq=False)
class Problem:
    name: str
    title: str
    evaluator: DesignEvaluator
    peer_trial_counts: dict[str, int]
    """For a peer that is too slow for all the trials."""
    reference_design: Theta | None = None
    targets: tuple[float | None, ...] = (None, None)


def build_problems() -> list[Problem]:
    def create_adx_evaluator(sample_count: int | None, user_count: int, agent_count: int) -> DesignEvaluator:
        return DesignEvaluator(
            AdExchange(users=user_count, agents=agent_count),
            EvaluationConfig(samples=sample_count),
            SccConcept(),
        )

    noisy = DesignEvaluator(NoisyHartmann(), EvaluationConfig(samples=100), SccConcept())
    return [
        Problem(
            "adx", "AdX", create_adx_evaluator(None, 500, 4), {}, REFERENCE_RESERVES, targets=(0.8, 0.15)
        ),
        Problem(
            "adx_small",
            "AdX, 200 users, 3 agents",
            create_adx_evaluator(4000, 200, 3),
            {"optuna": 6, "skopt": 3},
        ),
        Problem(
            "adx_large",
            "AdX, 1,000 users, 6 agents",
            create_adx_evaluator(4000, 1000, 6),
            {"optuna": 6, "skopt": 3},
        ),
        Problem("hartmann", "Noisy Hartmann-6", noisy, {"skopt": 3}, HARTMANN_MAXIMIZER),
    ]


@cache
def get_reference(problem: Problem) -> Theta:
    """Return the given reference design, or else the result of a long search with a separate seed."""
    return problem.reference_design or run_long_search(problem)


def run_long_search(problem: Problem) -> Theta:
    precise = DesignEvaluator(problem.evaluator.game, EvaluationConfig(samples=30_000), SccConcept())
    context = ExecutionContext(seed=FIRST_SEED - 1, store=CHECKPOINTS.create_substore(f"{problem.name}/best"))
    return AdaptiveSearch(budget=250).find_designs(precise, Limits(), context).recommendations[0].theta


@cache
def evaluate_held_out(problem: Problem, trial: int, theta: Theta) -> float:
    if isinstance(problem.evaluator.game, NoisyHartmann):
        return evaluate_hartmann(theta)
    stream = RandomStream(FIRST_SEED + trial, held_out=True)
    return problem.evaluator.measure_design(
        theta, stream, HELD_OUT_SAMPLE_COUNT, ExecutionContext()
    ).value.mean


def compute_trial_shortfalls(problem: Problem, search: str, trial: int) -> Floats:
    """Return shape (budgets, 2): for the best measured design, and the best under `adaptive`'s model."""
    context = ExecutionContext(
        seed=FIRST_SEED + trial, store=CHECKPOINTS.create_substore(f"{problem.name}/{search}/{trial}")
    )
    SEARCHES[search]().find_designs(problem.evaluator, Limits(), context)
    entries, cube = (
        MeasurementHistory(context.store).list_records(),
        UnitCubeTransform(problem.evaluator.spec.space),
    )
    values = []
    for budget in BUDGETS:
        observations = Trial(0, cube, problem.evaluator, entries[:budget]).build_observations()
        observations = observations if search == "adaptive" else replace(observations, notes={})
        rows = RandomSearch().select_best_row(observations), AdaptiveSearch().select_best_row(observations)
        values.append([evaluate_held_out(problem, trial, entries[row].theta) for row in rows])
    return evaluate_held_out(problem, trial, get_reference(problem)) - np.array(values)


def compute_shortfalls(problem: Problem, search: str) -> Floats:
    """Return shape (budgets, trials). A peer gets the recommendation rule with the lower mean shortfall."""
    trials = range(problem.peer_trial_counts.get(search, TRIAL_COUNT))
    by_rule = np.array([compute_trial_shortfalls(problem, search, trial) for trial in trials]).transpose(
        1, 2, 0
    )
    if search in PEERS:
        return np.array([min(rules, key=np.mean) for rules in by_rule])
    return by_rule[:, int(search == "adaptive")]


def describe_shortfalls(shortfalls: Floats) -> str:
    error = shortfalls.std(ddof=1) / np.sqrt(len(shortfalls))
    return f"standard error {error:.2g}, median {np.median(shortfalls):.3g}, {len(shortfalls)} trials"


def check_reference(problem: Problem) -> Metric:
    """Return the paired shortfall of a long search's design from the reference, on fresh draws."""
    design = run_long_search(problem)
    shortfalls = np.array(
        [
            evaluate_held_out(problem, batch, get_reference(problem))
            - evaluate_held_out(problem, batch, design)
            for batch in range(CHECK_BATCH_COUNT)
        ]
    )
    error = shortfalls.std(ddof=1) / np.sqrt(len(shortfalls))
    detail = f"standard error {error:.2g}, {CHECK_BATCH_COUNT * HELD_OUT_SAMPLE_COUNT:,} fresh markets"
    return Metric(f"{problem.title}: one 250-step adaptive run", float(shortfalls.mean()), detail=detail)


def compare_with_peers(name: str, shortfalls_by_search: dict[str, float]) -> Metric:
    peer = min(PEERS, key=shortfalls_by_search.__getitem__)
    ratio = shortfalls_by_search["adaptive"] / shortfalls_by_search[peer]
    return Metric(name, ratio, "×", maximum=0.5, detail=peer)


def benchmark_problem(problem: Problem) -> list[Metric]:
    searches = SEARCHES if problem.name == "adx" else ("adaptive", *PEERS)
    by_search = {search: compute_shortfalls(problem, search) for search in searches}
    metrics = []
    for index, budget in enumerate(BUDGETS):
        label = f"{problem.title}, after {budget}"
        shortfalls = {search: by_budget[index] for search, by_budget in by_search.items()}
        means = {search: float(values.mean()) for search, values in shortfalls.items()}
        maxima = {"adaptive": problem.targets[index], "gp_m": means["skopt"]}
        metrics += [
            Metric(
                f"{label}: {search}",
                means[search],
                maximum=maxima.get(search),
                detail=describe_shortfalls(values),
            )
            for search, values in shortfalls.items()
        ]
        medians = {search: float(np.median(values)) for search, values in shortfalls.items()}
        metrics += [
            compare_with_peers(f"{label}: adaptive over the better peer, {statistic}", values)
            for statistic, values in (("means", means), ("medians", medians))
        ]
    if problem.name == "adx":
        metrics.append(check_reference(problem))
    return metrics


def main() -> None:
    record_metrics(
        "search_quality",
        "Search quality: shortfall from a reference design",
        METHOD,
        [metric for problem in build_problems() for metric in benchmark_problem(problem)],
    )


if __name__ == "__main__":
    main()
