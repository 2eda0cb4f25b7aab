"""`domain=command`: a game simulated by a program that reads and writes JSON lines."""

import json
import shlex
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from emdcli.domains.external.process_pool import SimulatorProcessPool, make_protocol_error
from emdcli.domains.external.simulator import Phase, Simulator, SimulatorError
from emdcli.games.design_space import Coordinate
from emdcli.runtime.errors import InputError, require_at_least, require_input

BYTES_PER_NUMBER = 64
RESPONSE_OVERHEAD_BYTES = 1 << 20


@dataclass(kw_only=True)
class SubprocessSimulator(Simulator):
    command: Any
    """The program and its arguments, as a list or as one string. They are not passed to a shell."""
    folder_path: str = "."
    copies: int | None = None
    """The number of concurrent processes. None starts one per calling thread."""

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments = self._parse_arguments()
        require_input(
            Path(self.folder_path).is_dir(), f"domain.folder_path: there is no directory {self.folder_path}"
        )
        program = Path(self.folder_path, arguments[0]).absolute() if "/" in arguments[0] else arguments[0]
        require_input(
            shutil.which(program), f"domain.command: {arguments[0]} is not a program that can be run"
        )
        self._processes = SimulatorProcessPool(arguments, self.folder_path)
        self._pool = None
        if self.copies is not None:
            require_at_least("domain.copies", self.copies, 1)
            self._pool = ThreadPoolExecutor(self.copies)

    def map_rows(self, function: Callable[[int], None], rows: range) -> None:
        list(self._pool.map(function, rows) if self._pool else map(function, rows))

    def call_simulator(
        self, theta: dict[str, Coordinate], profile: list[str], seed: int, count: int, phase: Phase
    ) -> tuple[Any, Any]:
        request = json.dumps(
            {"theta": theta, "profile": profile, "seed": seed, "count": count, "phase": phase}
        )
        max_bytes = RESPONSE_OVERHEAD_BYTES + BYTES_PER_NUMBER * count * (
            len(profile) + 1 + len(self.metrics)
        )
        try:
            line = self._processes.send_request(f"{request}\n".encode(), self.timeout, max_bytes)
        except TimeoutError:
            raise SimulatorError(
                f"{self.describe_timeout(count)}, and check that it flushes each line"
            ) from None
        try:
            response = json.loads(line)
            return response["utilities"], response["objective"]
        except ValueError, TypeError, KeyError:
            raise make_protocol_error(
                line, 'a line that is not a JSON object with "utilities" and "objective"'
            ) from None

    def close(self) -> None:
        self._processes.close()

    def _parse_arguments(self) -> list[str]:
        try:
            arguments = shlex.split(self.command) if isinstance(self.command, str) else self.command
        except ValueError as error:
            raise InputError(f"domain.command cannot be split into words: {error}") from None
        require_input(
            isinstance(arguments, list) and arguments, "domain.command must be a program and its arguments"
        )
        return list(map(str, arguments))
