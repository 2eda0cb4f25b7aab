"""A child process that imports Matplotlib while the command searches, and then writes the run's report.

Only the command uses it: a Python session pays for those imports once, however many runs it makes.
"""

import contextlib
import gc
import json
import os
import queue
import subprocess
import sys
import threading
from pathlib import Path
from typing import NoReturn, Self

lazy from emdcli.reporting import run_report
lazy from emdcli.storage.run_directory import RunDirectory


class ReportProcess:
    """Writes one report: in the child process after `start_child`, and otherwise in this process."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_child()

    def start_child(self) -> None:
        with contextlib.suppress(OSError):
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,  # The parent handles SIGINT.
            )

    def stop_child(self) -> None:
        if self._child is not None:
            with self._child as child:
                child.kill()
            self._child = None

    def write_report(self, directory: RunDirectory) -> None:
        """Write the report of `directory`. If the child fails, repeat it here, which raises the error."""
        if self._child is not None and self._child.stdin is not None:
            with contextlib.suppress(BrokenPipeError):
                self._child.stdin.write(json.dumps(str(directory.path.absolute())).encode() + b"\n")
            if self._child.wait() == 0:
                return
        run_report.write_report(directory)


def serve_request() -> NoReturn:
    """Write the report of the directory named on stdin. Exit at end of file, which means the parent died."""
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read_requests() -> None:
        for line in sys.stdin.buffer:
            requests.put(line)
        os._exit(1)

    threading.Thread(target=read_requests, daemon=True).start()
    gc.disable()  # The process is short-lived, and collections would slow its imports.
    exit_status = 1
    try:
        run_report.preload_libraries(lambda: not requests.empty())
        run_report.write_report(RunDirectory(Path(json.loads(requests.get()))))
        exit_status = 0
    finally:
        os._exit(exit_status)  # Every file is closed, and the parent reports any error.


if __name__ == "__main__":
    serve_request()
