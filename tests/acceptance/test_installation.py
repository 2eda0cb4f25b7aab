"""Each way to install gives a working command in a new environment, away from the checkout."""

import json
import subprocess
import sys

import pytest

from tests.acceptance.commands import ROOT


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_command_runs_the_main_job(tmp_path, source):
    def run_checked(*command):
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    package = f"git+file://{ROOT}"
    if source == "wheel":
        run_checked(
            sys.executable, "-m", "build", "--outdir", "dist", ROOT
        )  # Builds the wheel from the sdist.
        (package,) = (tmp_path / "dist").glob("*.whl")
    run_checked(sys.executable, "-m", "venv", "env")
    run_checked("env/bin/pip", "install", "--no-compile", "--constraint", ROOT / "constraints.txt", package)
    assert "uai19_fig4" in run_checked("env/bin/emd", "list")
    run_checked("env/bin/emd", "run", "domain=adx", "search=gp_m", "out=run")
    assert json.loads((tmp_path / "run/summary.json").read_text())["revenue"]["mean"] > 75
    assert (tmp_path / "run/report.html").exists()
