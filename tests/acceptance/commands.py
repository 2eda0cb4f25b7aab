"""Running the command in a subprocess, and reading its results."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).parents[2]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}


def start_command(line, directory, **options):
    command = [sys.executable, "-m", "emdcli", *shlex.split(line)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        command, cwd=directory, env=ENVIRONMENT, start_new_session=True, **pipes, **options
    )


def run_command(line, directory, status=0, **options):
    process = start_command(line, directory, **options)
    out, err = process.communicate(timeout=900)
    assert process.returncode == status, out + err
    return out + err


def read_results(directory):
    """Return every result below `directory`, without durations."""
    results = {}
    for file in sorted(directory.rglob("*")):
        name = str(file.relative_to(directory))
        if file.suffix == ".csv":
            table = pd.read_csv(file, dtype=str)
            results[name] = table.drop(columns=[c for c in table if "seconds" in c]).to_csv()
        elif file.name == "summary.json":
            results[name] = json.loads(file.read_text(), object_hook=_drop_durations)
        elif file.name == "mechanism.npz":
            results[name] = {key: array.tobytes() for key, array in np.load(file).items()}
    assert results
    return results


def _drop_durations(node):
    return {key: value for key, value in node.items() if "seconds" not in key}
