"""CPU time of games with many profiles: the solvers alone, and the whole command."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Metric, record_metrics
from benchmarks.timing import time_call
from emdcli.games.empirical import EmpiricalGame
from emdcli.games.equilibria.correlated import CoarseCorrelatedEquilibrium
from emdcli.games.equilibria.nash import PureNash
from emdcli.games.equilibria.sink import SinkEquilibrium
from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.games.roles import Role, RoleStructure
from emdcli.runtime.arrays import Floats

SEED = 1003
STRATEGY_COUNTS = (50, 100, 200)


class ManyStrategies:
    """A symmetric two-player game, with k (k + 1) / 2 profiles for k strategies."""

    symmetric, players = True, 2
    objective_range = utility_range = (0, 1)

    def __init__(self, strategy_count: int) -> None:
        self.parameters, self.strategies = {"unused": (0.0, 1.0)}, list(map(str, range(strategy_count)))

    def simulate(
        self, theta: Any, profile: list[str], rng: np.random.Generator, count: int
    ) -> tuple[Floats, Floats]:
        indices = np.array(profile, float)
        utilities = 0.45 * (1 + np.cos(5 * indices - 2 * indices[::-1])) + 0.1 * rng.random((count, 1))
        return utilities, utilities.mean(axis=1)


class TwoRoleCongestion:
    """Two roles of 10 players choose among 4 shared resources: 81,796 profiles."""

    objective_range = utility_range = (0, 1)

    def __init__(self) -> None:
        self.parameters = {"unused": (0.0, 1.0)}
        self.roles = {name: {"players": 10, "strategies": list("0123")} for name in ("light", "heavy")}
        self.weights = np.repeat([1 / 30, 2 / 30], 10)

    def simulate(
        self, theta: Any, profile: list[str], rng: np.random.Generator, count: int
    ) -> tuple[Floats, Floats]:
        choices = np.array(profile, int)
        utilities = 0.9 * (1 - np.bincount(choices, self.weights)[choices] ** 2) + 0.1 * rng.random(
            (count, 1)
        )
        return np.clip(utilities, 0, 1), np.clip(utilities.mean(axis=1), 0, 1)


def solve_role_game(rng: np.random.Generator) -> None:
    profiles = RoleProfileIndex(RoleStructure(tuple(Role(name, 10, tuple("abcd")) for name in "xy")))
    game = EmpiricalGame.from_means(
        profiles, rng.random(len(profiles)), rng.random(profiles.rows.shape), 0.001
    )
    for concept in (PureNash, SinkEquilibrium, CoarseCorrelatedEquilibrium):
        concept().solve_game(game)


def measure_command(simulator: type, *overrides: str) -> float:
    """Return the CPU seconds of `emd run` on one design of `simulator`, with its certificate and report."""
    with tempfile.TemporaryDirectory() as directory:
        target = f"domain._target_=benchmarks.large_games.{simulator.__name__}"
        arguments = ["domain=custom", target, "search=fixed", "search.theta=[0]", "workers=1", *overrides]
        command = [sys.executable, "-m", "emdcli", "run", *arguments, f"out={directory}/run"]
        start = os.times()
        subprocess.run(command, cwd=Path(__file__).parents[1], check=True, stdout=subprocess.DEVNULL)
        end = os.times()
    return end.children_user + end.children_system - start.children_user - start.children_system


def main() -> None:
    title = "2 roles of 10 players, 81,796 profiles"
    seconds = time_call(partial(solve_role_game, np.random.default_rng(SEED)))
    metrics = [Metric(f"{title}: nash, sink and cce with intervals", seconds, "s", maximum=10)]
    for count in STRATEGY_COUNTS:
        seconds = measure_command(ManyStrategies, f"+domain.strategy_count={count}", "measure.samples=100")
        profile_count = count * (count + 1) // 2
        name = f"2 players, {count} strategies, {profile_count:,} profiles: the command, 100 draws"
        metrics.append(
            Metric(name, seconds, "s", detail=f"{1e3 * seconds / profile_count:.2f} ms per profile")
        )
    seconds = measure_command(TwoRoleCongestion, "measure.samples=50")
    metrics.append(Metric(f"{title}: the command, 50 draws", seconds, "s", detail="163,592 simulator calls"))
    method = (
        "CPU time on a loaded machine. The solvers' row has uniform random payoffs, and includes indexing. "
        "A command simulates a Python class in the search and again in the certifier, solves cce, nash "
        "and sink, and writes the tables and the report."
    )
    record_metrics("large_games", "Games with many profiles", method, metrics)


if __name__ == "__main__":
    main()
