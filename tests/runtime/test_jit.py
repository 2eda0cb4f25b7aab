import subprocess
import sys

STEPS = """
from emdcli.runtime.jit import jit_inline

@jit_inline
def answer():
    return {}
"""
MAIN = """
from emdcli.runtime.jit import jit_kernel
from steps import answer

@jit_kernel("the answer")
def ask():
    return answer()

print(ask())
"""


def test_a_kernel_is_announced_once_and_compiled_again_when_a_step_changes(tmp_path):
    def run(answer):
        (tmp_path / "steps.py").write_text(STEPS.format(answer))
        done = subprocess.run(
            [sys.executable, tmp_path / "main.py"], capture_output=True, text=True, check=True
        )
        return int(done.stdout), "Compiling the answer" in done.stderr

    (tmp_path / "main.py").write_text(MAIN)
    assert [run(1), run(1), run(22)] == [(1, True), (1, False), (22, True)]
