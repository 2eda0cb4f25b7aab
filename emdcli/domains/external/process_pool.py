"""Simulator subprocesses with a line-based request protocol. They end when this process does."""

import os
import selectors
import subprocess
import sys
import threading
import time
from contextlib import suppress

from emdcli.domains.external.simulator import SimulatorError

# Leads the simulators' process group, and kills it once this process's pipe closes, even on SIGKILL.
WATCHDOG_PROGRAM = "import os; os.read(0, 1); os.killpg(0, 9)"
EXIT_TIMEOUT_SECONDS = 1.0
STDERR_TAIL_BYTES = 400


class SimulatorProcess:
    def __init__(self, command: list[str], directory: str, group: int) -> None:
        pipe = subprocess.PIPE
        try:
            self.process = subprocess.Popen(
                command, cwd=directory, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, process_group=group
            )
        except OSError as error:
            raise SimulatorError(f"could not be started: {command[0]}: {error.strerror}") from None
        assert self.process.stdin and self.process.stdout and self.process.stderr
        self.stdin, self.stdout, self.stderr = self.process.stdin, self.process.stdout, self.process.stderr
        for end in (self.stdin, self.stderr):
            os.set_blocking(end.fileno(), False)
        self._stderr_tail = b""

    def send_request(self, request: bytes, timeout: float, max_bytes: int) -> bytes:
        """Return the one-line response to `request`. Raises TimeoutError after `timeout` seconds."""
        deadline, response = time.monotonic() + timeout, bytearray()
        with selectors.PollSelector() as selector:
            selector.register(self.stdin, selectors.EVENT_WRITE)
            selector.register(self.stdout, selectors.EVENT_READ)
            selector.register(self.stderr, selectors.EVENT_READ)
            while True:
                if (remaining_seconds := deadline - time.monotonic()) <= 0:
                    raise TimeoutError
                ready = [key.fileobj for key, _ in selector.select(min(remaining_seconds, 3600))]
                if self.stderr in ready and not self._read_stderr():
                    selector.unregister(self.stderr)
                if self.stdout in ready:
                    if not (chunk := self.stdout.read(1 << 16)):
                        raise self._make_exit_error()
                    response += chunk
                    if request or len(response) > max_bytes or b"\n" in chunk[:-1]:
                        raise make_protocol_error(bytes(response), "something that was not asked for")
                    if chunk.endswith(b"\n"):
                        return bytes(response)
                if self.stdin in ready and not (request := self._write_request(request)):
                    selector.unregister(self.stdin)

    def stop_process(self, deadline: float) -> None:
        """Wait until `deadline` for the process to exit, then kill it."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(max(deadline - time.monotonic(), 0))
        self.process.kill()
        self.process.wait()

    def _write_request(self, request: bytes) -> bytes:
        try:
            return request[self.stdin.write(request) or 0 :]
        except BrokenPipeError:
            raise self._make_exit_error() from None

    def _read_stderr(self) -> bytes:
        chunk = self.stderr.read(1 << 16) or b""
        self._stderr_tail = (self._stderr_tail + chunk)[-STDERR_TAIL_BYTES:]
        return chunk

    def _make_exit_error(self) -> SimulatorError:
        self.stop_process(time.monotonic() + EXIT_TIMEOUT_SECONDS)
        self._read_stderr()
        status = self.process.returncode
        cause = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        stderr_text = self._stderr_tail.decode(errors="replace").strip()
        return SimulatorError(
            f"{cause} before it answered" + (f"; its stderr ends {stderr_text!r}" if stderr_text else "")
        )


class SimulatorProcessPool:
    """One process per concurrently calling thread, each started on demand."""

    def __init__(self, command: list[str], directory: str) -> None:
        self.command, self.directory = command, directory
        self._lock = threading.Lock()
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._started: list[SimulatorProcess] = []
        self._idle: list[SimulatorProcess] = []
        self._closed = False

    def send_request(self, request: bytes, timeout: float, max_bytes: int) -> bytes:
        with self._lock:
            if self._closed:
                raise SimulatorError("has been closed")
            simulator_process = self._idle.pop() if self._idle else self._start_process()
        try:
            response = simulator_process.send_request(request, timeout, max_bytes)
        except BaseException:
            simulator_process.process.kill()
            raise
        with self._lock:
            self._idle.append(simulator_process)
        return response

    def close(self) -> None:
        with self._lock:
            for simulator_process in self._idle:
                simulator_process.stdin.close()
            deadline = time.monotonic() + EXIT_TIMEOUT_SECONDS
            for simulator_process in self._started:
                simulator_process.stop_process(deadline if simulator_process in self._idle else 0)
            if self._watchdog and not self._closed:
                self._watchdog.communicate()
            self._closed = True

    def _start_process(self) -> SimulatorProcess:
        if self._watchdog is None:
            watchdog_command = [sys.executable, "-I", "-S", "-c", WATCHDOG_PROGRAM]
            self._watchdog = subprocess.Popen(watchdog_command, stdin=subprocess.PIPE, process_group=0)
        self._started.append(SimulatorProcess(self.command, self.directory, self._watchdog.pid))
        return self._started[-1]


def make_protocol_error(output: bytes, problem: str) -> SimulatorError:
    start = output[:120].decode(errors="replace")
    return SimulatorError(f"printed {problem}: {start!r}; anything but answers belongs on stderr")
