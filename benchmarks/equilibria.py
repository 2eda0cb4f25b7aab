"""CPU time of each solution concept, beside OpenSpiel where it solves the same problem."""

import json
import subprocess
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Metric, record_metrics
from benchmarks.timing import time_call
from emdcli.certification.concept_tables import CONCEPTS
from emdcli.domains.adx.domain import AdExchange
from emdcli.games.empirical import EmpiricalGame
from emdcli.games.equilibria.alpharank import AlphaRank
from emdcli.games.equilibria.correlated import CoarseCorrelatedEquilibrium
from emdcli.games.equilibria.nash import PureNash
from emdcli.games.equilibria.scc import SccConcept
from emdcli.games.equilibria.sink import SinkEquilibrium
from emdcli.games.evaluation import DesignEvaluator, EvaluationConfig
from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.games.roles import RoleStructure
from emdcli.runtime.arrays import Floats
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.random_streams import RandomStream

SEED = 1001
OPEN_SPIEL_PYTHON = Path(__file__).parents[1] / ".venv-open-spiel" / "bin" / "python"
OPEN_SPIEL_PROGRAM = """
import json, sys, time
import numpy
from open_spiel.python.egt import alpharank
payoffs = list(numpy.array(json.load(sys.stdin)))
started = time.process_time()
alpharank.compute(payoffs, m=50, alpha=0.1)
print(time.process_time() - started)
"""


def build_game(payoffs: Floats) -> EmpiricalGame:
    profiles = RoleProfileIndex(
        RoleStructure.create_asymmetric(map(str, range(count)) for count in payoffs.shape[1:])
    )
    utilities = payoffs.reshape(len(payoffs), -1).T
    return EmpiricalGame.from_means(profiles, utilities.sum(axis=1), utilities, error=0.001)


def find_sinks_and_pure_equilibria(payoffs: Floats) -> None:
    game = build_game(payoffs)
    SinkEquilibrium().find_members(game)
    PureNash().find_members(game)


def benchmark_large_games(rng: np.random.Generator) -> list[Metric]:
    metrics = []
    for player_count in (4, 5):
        shape = (10,) * player_count
        random, common, cyclic = rng.random((3, player_count, *shape))
        common[:], cyclic[1] = common[0], -cyclic[0]
        for kind, payoffs in (("random", random), ("common-interest", common), ("cycling", cyclic)):
            title = f"Sinks and pure equilibria, {10**player_count:,} profiles, {kind}"
            metrics.append(
                Metric(title, time_call(partial(find_sinks_and_pure_equilibria, payoffs)), "s", maximum=10)
            )
    return metrics


def benchmark_ad_exchange() -> list[Metric]:
    domain = AdExchange(agents=8, strategies=["we", "wf", "truthful", "shade"])
    game = (
        DesignEvaluator(domain, EvaluationConfig(), SccConcept())
        .measure_design((0.8,) * 8, RandomStream(SEED), 5_000, ExecutionContext())
        .game
    )
    return [
        Metric(
            f"{concept.name}, AdX with 8 agents and 4 strategies",
            1e3 * time_call(partial(concept().solve_game, game)),
            "ms",
        )
        for concept in CONCEPTS
    ]


def time_open_spiel(payoffs: Floats) -> float:
    """Return the CPU seconds of OpenSpiel's α-Rank, in its own environment: it has no Python 3.15 build."""
    command = [str(OPEN_SPIEL_PYTHON), "-c", OPEN_SPIEL_PROGRAM]
    return float(subprocess.check_output(command, input=json.dumps(payoffs.tolist()), text=True))


def compare_with_peers(rng: np.random.Generator) -> list[Metric]:
    def build_metric(title: str, seconds: float, peer: str, peer_seconds: float) -> Metric:
        return Metric(title, seconds, "s", detail=f"{peer}: {peer_seconds:.3g} s")

    pure, ranked = rng.random((4, 10, 10, 10, 10)), rng.random((3, 6, 6, 6))
    return [
        build_metric(
            "α-Rank, 216 profiles",
            time_call(lambda: AlphaRank(alpha=0.1).compute_distribution(build_game(ranked))),
            "OpenSpiel",
            time_open_spiel(ranked),
        ),
        Metric(
            "cce with its interval, 10,000 profiles",
            time_call(partial(CoarseCorrelatedEquilibrium().solve_game, build_game(pure))),
            "s",
        ),
    ]


def main() -> None:
    rng = np.random.default_rng(SEED)
    matching_pennies = build_game(np.array([np.eye(2), -np.eye(2)]))
    for concept in CONCEPTS:  # Imports the solvers.
        concept().solve_game(matching_pennies)
    method = "CPU time on one core. The large games have 10 strategies a player; times include set-up."
    record_metrics(
        "equilibria",
        "Equilibria",
        method,
        [*benchmark_large_games(rng), *benchmark_ad_exchange(), *compare_with_peers(rng)],
    )


if __name__ == "__main__":
    main()
