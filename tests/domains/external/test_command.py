import os
import select
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from emdcli.domains.external.command import SubprocessSimulator
from emdcli.runtime.errors import EmdError, InputError
from emdcli.runtime.random_streams import RandomStream

EXAMPLES = Path(__file__).parents[3] / "examples"
PROFILE, DRAWS = np.array([[0, 1]]), RandomStream(0).take_slice(4)
PROGRAM = """
import json, os, subprocess, sys, time
def answer(objective=0):
    print(json.dumps(dict(utilities=[[0, 1]] * 4, objective=[objective] * 4)), flush=True)
for line in sys.stdin:
    {}
"""
WAIT_FOR_THREE = """open(str(os.getpid()), "w")
    while len(os.listdir()) < 3: time.sleep(0.01)
    answer(os.getpid())"""


def domain(body, **keys):
    command = [sys.executable, "-S", "-c", PROGRAM.format(body)]
    return closing(
        SubprocessSimulator(
            command=command, parameters={"fee": [0, 1]}, strategies=["a", "b"], players=2, **keys
        )
    )


def test_the_example_program_earns_the_closed_form():
    keys = {"parameters": {"reserve": [0, 1]}, "strategies": ["timid", "bold"], "players": 2}
    command = [sys.executable, "shading_program.py"]
    with closing(SubprocessSimulator(command=command, folder_path=str(EXAMPLES), **keys)) as game:
        samples = game.simulate((0.0,), np.array([[0, 0], [1, 1]]), RandomStream(0).take_slice(10_000))
    assert samples.objective.mean(axis=1) == pytest.approx([0.5 * 2 / 3, 0.8 * 2 / 3], abs=0.01)


def test_one_copy_serves_many_requests_and_may_fill_stderr():
    with domain("sys.stderr.write('x' * 200_000); answer(os.getpid())") as game:
        assert len({game.simulate((0,), PROFILE, DRAWS).objective[0, 0] for _ in range(3)}) == 1


def test_processes_run_concurrently(tmp_path):
    with domain(WAIT_FOR_THREE, folder_path=str(tmp_path)) as game, ThreadPoolExecutor(3) as pool:
        assert (
            len(set(pool.map(lambda _: game.simulate((0,), PROFILE, DRAWS).objective[0, 0], range(3)))) == 3
        )


def test_profiles_of_one_call_are_distributed_over_processes(tmp_path):
    with domain(WAIT_FOR_THREE, folder_path=str(tmp_path), copies=3) as game:
        assert len(set(game.simulate((0,), PROFILE.repeat(9, axis=0), DRAWS).objective[:, 0])) == 3


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1 / 0", "exited with status 1 .*ZeroDivisionError"),
        ("os.kill(os.getpid(), 9)", "ended by signal 9"),
        ("print('loading', flush=True)", "not a JSON object.*loading"),
        ("print('[1]', flush=True)", "not a JSON object"),
        ("os.write(1, b'{}\\n{}\\n')", "not asked for"),
        ("while True: os.write(1, b'.' * 65536)", "not asked for"),
        ("print(json.dumps(dict(utilities=[0, 1], objective=[0] * 4)), flush=True)", r"shape \(2,\)"),
    ],
)
def test_a_fault_names_the_design_and_profile(body, message):
    with domain(body) as game, pytest.raises(EmdError, match=rf"fee=0.5.*\(a b\).*{message}"):
        game.simulate((0.5,), PROFILE, DRAWS)


def test_unresponsive_program_times_out():
    with domain("time.sleep(60)", timeout=0.2) as game, pytest.raises(EmdError, match=r"\(a b\).*no answer"):
        game.simulate((0.5,), PROFILE, DRAWS)


@pytest.mark.parametrize("ending", ["game.close(); input()", "os.kill(os.getpid(), 9)"])
def test_no_descendant_outlives_the_run(tmp_path, ending):
    """The pipe's reader sees its end only once the program's sleeping child is gone."""
    os.mkfifo(tmp_path / "alive")
    body = "subprocess.Popen(['sleep', '60'], stdout=open('alive', 'w')); answer()"
    run = (
        "import os, sys; from emdcli.domains.external.command import SubprocessSimulator\n"
        f"game = SubprocessSimulator(command=[sys.executable, '-c', {PROGRAM.format(body)!r}], "
        f"parameters={{'fee': [0, 1]}}, strategies=[['a']], folder_path={str(tmp_path)!r})\n"
        f"game.call_simulator({{}}, ['a'], 0, 4, 'search'); {ending}"
    )
    with (
        os.fdopen(os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK), "rb") as alive,
        subprocess.Popen([sys.executable, "-c", run], stdin=subprocess.PIPE) as process,
    ):
        ended = select.select([alive], [], [], 30)[0]
        process.kill()
    assert ended


def test_no_shell_is_involved():
    with pytest.raises(InputError, match="not a program"):
        SubprocessSimulator(command="true;true", parameters={"fee": [0, 1]}, strategies=[["a"]])
