"""`domain=custom`: a game that the user wrote as a Python class."""

import inspect
import threading
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from emdcli.domains.external.simulator import Phase, Simulator, SimulatorError
from emdcli.games.design_space import Coordinate, Theta
from emdcli.games.simulated_game import Samples, SimulatedGame
from emdcli.runtime.arrays import Ints
from emdcli.runtime.errors import EmdError, require_input
from emdcli.runtime.random_streams import StreamSlice

PHASE_CAVEAT = (
    "The simulator chose its own held-out data. If it resamples a finite log, the intervals cover the mean "
    "of the held-out rows, and leave out those rows' own sampling error."
)


def adapt_simulator(game: Any) -> SimulatedGame:
    """Wrap `game`, which has `Simulator`'s settings as attributes and a `simulate` method.

    Raises InputError if a required attribute is missing or malformed.
    """
    settings = {
        field.name: getattr(game, field.name) for field in fields(Simulator) if hasattr(game, field.name)
    }
    if "strategies" in settings and not _is_role_declaration(settings.get("roles")):
        settings.pop("roles", None)  # It is one of the class's own attributes.
    required = ("parameters", "roles" if "roles" in settings else "strategies", "simulate")
    missing = [name for name in required if not hasattr(game, name)]
    require_input(
        not missing, f"{type(game).__name__} needs {' and '.join(missing)} to serve as domain=custom"
    )
    return PythonSimulator(game=game, **settings)


def _is_role_declaration(roles: Any) -> bool:
    return isinstance(roles, Mapping) and any(
        isinstance(role, Mapping) and "players" in role for role in roles.values()
    )


@dataclass(kw_only=True)
class PythonSimulator(Simulator):
    """Runs the user's `simulate` serially on a daemon thread, which can be abandoned after a timeout."""

    game: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        require_input(callable(self.game.simulate), f"{self.format_key('simulate')} must be a method")
        try:
            self._accepts_phase = "phase" in inspect.signature(self.game.simulate).parameters
        except ValueError:  # A compiled method may have no signature.
            self._accepts_phase = False
        if self._accepts_phase:
            self.spec = replace(self.spec, caveats=(PHASE_CAVEAT,))
        self._lock = threading.Lock()
        self._failure: EmdError | None = None
        self._calls: SimpleQueue[tuple[Any, ...] | None] = SimpleQueue()
        self._responses: SimpleQueue[Any] = SimpleQueue()
        threading.Thread(target=self._serve_calls, daemon=True).start()

    def format_key(self, name: str) -> str:
        return f"{type(self.game).__name__}.{name}"

    def simulate(self, theta: Theta, profiles: Ints, draws: StreamSlice) -> Samples:
        # The lock is held until the results are copied, since the user's code may reuse its arrays.
        with self._lock:
            if self._failure:
                raise self._failure
            try:
                return super().simulate(theta, profiles, draws)
            except EmdError as error:
                self._failure = error
                raise

    def call_simulator(
        self, theta: dict[str, Coordinate], profile: list[str], seed: int, count: int, phase: Phase
    ) -> tuple[Any, Any]:
        keywords = {"phase": phase} if self._accepts_phase else {}
        self._calls.put(((theta, profile, np.random.default_rng(seed), count), keywords))
        try:
            response = self._responses.get(timeout=self.timeout)
        except Empty:
            raise SimulatorError(self.describe_timeout(count)) from None
        if isinstance(response, BaseException):
            frame = traceback.extract_tb(response.__traceback__)[-1]
            raise SimulatorError(
                f"raised {response!r} at {frame.filename}, line {frame.lineno}"
            ) from response
        if not isinstance(response, tuple | list) or len(response) != 2:
            raise SimulatorError(
                f"returned a {type(response).__name__}; expected the pair (utilities, objective)"
            )
        return response[0], response[1]

    def close(self) -> None:
        self._failure = self._failure or EmdError("the simulator has been closed")
        self._calls.put(None)

    def _serve_calls(self) -> None:
        while call := self._calls.get():
            arguments, keywords = call
            try:
                self._responses.put(self.game.simulate(*arguments, **keywords))
            except BaseException as error:  # Also sys.exit(), which would end this thread silently.
                self._responses.put(error)
