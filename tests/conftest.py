import os
import shlex
from pathlib import Path

import pytest
from hypothesis import settings

from emdcli.cli.main import main

# As in the command. Spinning OpenMP threads would make parallel test processes many times slower.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """The authors' reference data, which has no licence and so lives outside the repository."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the authors' reference data is not beside this checkout")
    return directory


@pytest.fixture
def emd(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command line in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(line, status=0):
        actual = main(shlex.split(line))
        output = capsys.readouterr()
        assert actual == status, output.err
        return output

    return run_command
