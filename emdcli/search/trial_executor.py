"""Concurrent execution of trials.

A simulator may not be picklable, so it stays in this process and trials call it from threads. Model fitting
would hold the GIL, so it runs in worker processes.
"""

import signal
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, CancelledError, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Self

from joblib.externals.loky import ProcessPoolExecutor

from emdcli.games.design_space import Theta
from emdcli.games.simulated_game import GameSpec, Samples, SimulatedGame
from emdcli.runtime.arrays import Ints
from emdcli.runtime.processes import exit_on_parent_death
from emdcli.runtime.random_streams import StreamSlice

SINGLE_THREAD_ENVIRONMENT = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}


class TrialExecutor:
    """Runs up to `worker_count` trials concurrently. With 1, everything runs on the calling thread."""

    def __init__(self, worker_count: int) -> None:
        self.worker_count = worker_count
        self._stop_event = threading.Event()
        self._processes: ProcessPoolExecutor | None = None

    def __enter__(self) -> Self:
        if self.worker_count > 1:
            self._processes = ProcessPoolExecutor(
                self.worker_count, env=SINGLE_THREAD_ENVIRONMENT, initializer=_initialize_worker
            )
        return self

    def __exit__(self, *_: object) -> None:
        if self._processes:
            self._processes.shutdown()

    def make_cancellable(self, game: SimulatedGame) -> SimulatedGame:
        """Wrap `game` so that it raises CancelledError after an interrupt or another trial's failure."""
        return _CancellableGame(game, self._stop_event)

    def call_in_worker[Result](self, function: Callable[..., Result], *arguments: object) -> Result:
        """Return `function(*arguments)`, computed in a worker process if there is a pool."""
        if self._processes:
            return self._processes.submit(function, *arguments).result()
        return function(*arguments)

    def run_round_robin(self, tasks: list[Callable[[], bool]], on_step: Callable[[], object]) -> None:
        """Call each of `tasks` until it returns False, and `on_step` after each call that returns True.

        Round-robin scheduling keeps the trials' progress equal when a time limit is reached.
        """
        if self.worker_count == 1:
            queue = deque(tasks)
            while queue:
                if (task := queue.popleft())():
                    queue.append(task)
                    on_step()
            return
        # Unlike `map_ordered`, this resubmits a task and raises its error without waiting for earlier tasks.
        threads = ThreadPoolExecutor(self.worker_count)
        try:
            running = {threads.submit(task): task for task in tasks}
            while running:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    task = running.pop(future)
                    if future.result():
                        running[threads.submit(task)] = task
                        on_step()
        finally:
            self._stop_event.set()
            threads.shutdown(cancel_futures=True)


def _initialize_worker() -> None:
    """The parent process handles SIGINT and shuts the pool down."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    exit_on_parent_death()


@dataclass(frozen=True)
class _CancellableGame:
    game: SimulatedGame
    stop_event: threading.Event

    @property
    def spec(self) -> GameSpec:
        return self.game.spec

    def simulate(self, theta: Theta, profiles: Ints, draws: StreamSlice) -> Samples:
        if self.stop_event.is_set():
            raise CancelledError
        return self.game.simulate(theta, profiles, draws)

    def count_available_samples(self, theta: Theta, held_out: bool) -> int | None:
        return self.game.count_available_samples(theta, held_out)
