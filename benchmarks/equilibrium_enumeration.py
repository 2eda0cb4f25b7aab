"""CPU time of equilibrium enumeration beside Gambit."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pygambit

from benchmarks.harness import Metric, record_metrics
from emdcli.games.empirical import EmpiricalGame
from emdcli.games.equilibria.nash import PureNash
from emdcli.games.equilibria.nash_enumeration import enumerate_nash_equilibria
from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.games.roles import RoleStructure
from emdcli.runtime.arrays import Floats

SEED = 1002
GAME_COUNT = 5
MIN_SECONDS = 0.1
PURE_SHAPES = [(100, 100), (10, 10, 10, 10)]
BIMATRIX_SHAPES = [(3, 3), (4, 4), (6, 6)]
MULTIPLAYER_SHAPES = [(2, 2, 2), (3, 3, 3), (2, 2, 2, 2), (2, 2, 2, 2, 2), (4, 4, 4), (3, 3, 3, 3)]


def measure_cpu_time(function: Callable[[], object]) -> float:
    """Return the mean CPU seconds of a call, repeated because the process clock can be coarse."""
    start, call_count = time.process_time(), 0
    while (elapsed := time.process_time() - start) < MIN_SECONDS:
        function()
        call_count += 1
    return elapsed / call_count


def solve_arrays(solver: Callable[[RoleProfileIndex, Floats], object], payoffs: Floats) -> object:
    """Index the game `payoffs` (players, *strategies) and solve it."""
    structure = RoleStructure.create_asymmetric(map(str, range(size)) for size in payoffs.shape[1:])
    return solver(RoleProfileIndex(structure), np.moveaxis(payoffs, 0, -1).ravel())


def find_pure_equilibria(profiles: RoleProfileIndex, payoffs: Floats) -> object:
    """Run `equilibrium=nash`, which also finds the possible and the certain equilibria."""
    utilities = payoffs.reshape(len(profiles), -1)
    return PureNash().find_members(EmpiricalGame.from_means(profiles, np.zeros(len(profiles)), utilities))


def compare_with_gambit(
    name: str,
    games: Floats,
    solver: Callable[[RoleProfileIndex, Floats], object],
    peer: Callable[..., object],
) -> Metric:
    seconds = peer_seconds = 0.0
    for payoffs in games:
        seconds += measure_cpu_time(partial(solve_arrays, solver, payoffs))
        peer_seconds += measure_cpu_time(partial(peer, pygambit.StrategicGame.from_arrays(*payoffs)))
    detail = f"{1e3 * seconds / len(games):.3g} ms; {peer.__name__}: {1e3 * peer_seconds / len(games):.3g} ms"
    title = f"{name}, {'×'.join(map(str, games.shape[2:]))}"
    return Metric(title, peer_seconds / seconds, "× Gambit", minimum=2, detail=detail)


def main() -> None:
    rng = np.random.default_rng(SEED)
    metrics = []
    solve_arrays(enumerate_nash_equilibria, rng.random((4, 3, 3, 3, 3)))  # Compiles the kernel.
    for shape in PURE_SHAPES:
        games = rng.random((1, len(shape), *shape))
        metrics.append(compare_with_gambit("Pure", games, find_pure_equilibria, pygambit.nash.enumpure_solve))
    for shape in BIMATRIX_SHAPES + MULTIPLAYER_SHAPES:
        peer = pygambit.nash.enummixed_solve if len(shape) == 2 else pygambit.nash.enumpoly_solve
        size = (GAME_COUNT, len(shape), *shape)
        metrics.append(compare_with_gambit("Mixed", rng.random(size), enumerate_nash_equilibria, peer))
        if len(shape) == 2:
            games = rng.integers(0, 4, size).astype(np.float64)
            metrics.append(compare_with_gambit("Mixed with ties", games, enumerate_nash_equilibria, peer))
    method = (
        "CPU time on one core, on games with uniform random payoffs; with ties, integers from 0 to 3. Our "
        "time includes indexing the game and excludes compilation; Gambit's excludes building the game. For "
        "two players both use exact arithmetic."
    )
    record_metrics("equilibrium_enumeration", "Equilibrium enumeration", method, metrics)


if __name__ == "__main__":
    main()
