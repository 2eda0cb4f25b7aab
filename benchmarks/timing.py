"""Timing of function calls and of the `emd` command."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    """The peak resident memory of the command's largest process."""
    cpu_seconds: float
    """Of the command and the child processes that it waited for."""


def time_call(function: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    """Return the seconds that one call of `function` takes on `clock`."""
    start = clock()
    function()
    return clock() - start


def time_command(line: str, directory: Path, interpreter: str = sys.executable, **environment: str) -> Timing:
    """Run `emd` with the arguments in `line`, in `directory`. Raises RuntimeError if it fails."""
    command = [interpreter, "-m", "emdcli", *shlex.split(line)]
    start_time = time.perf_counter()
    process = subprocess.Popen(
        command, cwd=directory, env=os.environ | environment, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"emd {line} failed with exit status {os.waitstatus_to_exitcode(status)}")
    return Timing(time.perf_counter() - start_time, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)
