import subprocess
import sys

import nbformat
import pytest

from tests.acceptance.commands import ENVIRONMENT, ROOT


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.ipynb")), ids=lambda path: path.name)
def test_notebook_runs_in_ipython(tmp_path, path):
    nbformat.validate(nbformat.read(path, as_version=4))
    command = [sys.executable, "-m", "IPython", "--ipython-dir", tmp_path, path]
    process = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    assert len(list(tmp_path.glob("outputs/*/report.html"))) == 4
