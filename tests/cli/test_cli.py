import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from emdcli.cli.completion import list_completions
from emdcli.cli.main import COMMANDS

SMALL = "measure.samples=500 search.grid=5"
HILL = "domain=custom domain._target_=tests.experiment.example_simulators.Hill measure.samples=50"


def read_summary(directory):
    return json.loads(Path(directory, "summary.json").read_text())


def test_a_run_writes_its_directory_and_states_its_guarantee(emd):
    output = emd(f"run domain=fpa {SMALL} certifier.samples=20000 'out=é [a=b], c'").out
    directory = Path("é [a=b], c")
    expected = {"summary.json", "measurements.csv", "trials.csv", "profiles.csv", "curve.csv", "curve.png"}
    expected |= {"curve.pdf", "table.md", "table.tex", "game.nfg", "report.html", "config.yaml"}
    assert expected <= {file.name for file in directory.iterdir()}
    summary = read_summary(directory)
    assert (summary["format"], summary["status"], summary["theta"]) == (2, "finished", [0.5])
    assert summary["revenue"]["low"] < 5 / 12 < summary["revenue"]["high"]
    assert "With probability at least 0.9" in output
    assert str(directory) in output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("domain=adz", "did you mean adx"),
        ("search=gp search.budgte=5", "did you mean search.budget"),
        ("domian=adx", "did you mean domain"),
        ("+measure.foo=1", "no key measure.foo"),
        ("measure.epsilon=0", "measure.epsilon"),
        ("measure.delta=1", "measure.delta"),
        ("measure.samples=lots", "measure.samples must be of type int"),
        ("measure.epsilon=1e-7", "never finish"),
        ("search=gp trials=1000000000", "never finish"),
        ("domain=adx search=exhaustive search.grid=50", "never finish"),
        ("domain=adx search=fixed search.theta=[1,1]", "length 2"),
        ("search=fixed", "search.theta must be given"),
        ("baseline.theta=[1,2]", "baseline.theta has length 2"),
        ("seed=-1", "seed"),
        ("workers=0", "workers"),
        ("seed=0,1", "add -m"),
        ("-m seed=range(1000000000)", "10,000"),
        ("-m search=gp,random search.grid=3", "no key search.grid"),
        ("-m measure.delta=0.1,2", "measure.delta"),
        ("domain=adx values=uniform", "would not be used"),
        ("domain=fpa device=cpu", "would not be used"),
        ("search=regretnet measure.epsilon=0.1", "would not be used"),
        ("domain=adx search=regretnet", "domain=multi_item"),
        ("domain=fpa certifier=audit", "certifier=pac"),
        ("search=regretnet certifier=pac", "certifier=audit"),
        ("domain=custom domain._target_=nowhere.Game", "cannot import nowhere.Game"),
        (f"{HILL} domain.colour=red", "colour"),
        ("quick=true", "quick variant"),
        ("adx", "KEY=VALUE"),
        ("--nonsense", "--nonsense"),
    ],
)
def test_bad_input_prints_one_line_and_writes_nothing(emd, arguments, cause):
    output = emd(f"run {arguments}", status=2)
    assert cause in output.err
    assert output.err.count("\n") == 1
    assert not list(Path().iterdir())


def test_results_are_never_overwritten_and_runs_never_share_a_directory(emd):
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("keep")
    assert "not empty" in emd(f"run {SMALL} out=mine", status=2).err
    assert [file.name for file in Path("mine").iterdir()] == ["notes.txt"]
    assert "cannot write" in emd(f"run {SMALL} out=mine/notes.txt/run", status=1).err


def test_failure_writes_its_traceback(emd):
    output = emd(f"run {HILL} domain.failure_mode=raise out=run", status=1)
    assert "the market is closed" in output.err
    assert read_summary("run")["status"] == "failed"
    assert "RuntimeError" in Path("run/traceback.txt").read_text()
    assert "has not finished" in emd("report run", status=2).err


def test_without_a_certifier_no_revenue_is_reported(emd):
    assert "no revenue is reported" in emd(f"run {SMALL} certifier=none out=run").out
    assert read_summary("run")["revenue"] is None


def test_resume_extends_a_search(emd):
    emd(f"run {HILL} search=random search.budget=4 certifier=none out=run")
    first = pd.read_csv("run/measurements.csv")
    emd("resume run")
    assert "can only increase" in emd("resume run search.budget=3", status=2).err
    assert "cannot change" in emd("resume run seed=1", status=2).err
    emd("resume run search.budget=6")
    extended = pd.read_csv("run/measurements.csv")
    assert len(extended) == 6
    pd.testing.assert_frame_equal(extended.head(4), first)


def test_a_limit_on_simulations_covers_the_certifier_too(emd):
    line = "domain=fpa search=random measure.samples=1000 limits.simulations=5000 baseline.theta=[0]"
    assert "at most 1,2" in emd(f"plan {line}").out
    emd(f"run {line} out=run")
    assert 4000 < read_summary("run")["simulations"] + read_summary("run")["fresh_simulations"] <= 5000
    assert "certifier alone" in emd(f"run {line} certifier.samples=9000", status=2).err


def test_resume_refuses_a_file_that_has_changed(emd):
    Path("v.csv").write_text("value\n" + "\n".join(str(n / 100) for n in range(100)))
    emd("run values=csv values.path=v.csv search=random search.budget=3 out=run")
    Path("v.csv").write_text("value\n" + "\n".join(str(n / 50) for n in range(100)))
    assert "has changed" in emd("resume run search.budget=5", status=2).err
    assert read_summary("run")["status"] == "finished"


def test_a_sweep_gives_each_key_to_the_jobs_that_have_it_and_continues_after_a_failure(emd):
    sweep = "search=exhaustive,random -m search.grid=3 search.budget=2,3 domain.failure_mode=null,raise"
    output = emd(f"run {HILL} {sweep} workers=1 out=sweep", status=1)
    results = pd.read_csv("sweep/results.csv")
    assert set(results.columns[:5]) == {"folder", "search", "search.budget", "domain.failure_mode", "status"}
    assert list(results["status"]) == ["finished", "failed"] * 3
    for name in results["folder"][1::2]:
        assert name in output.out
        assert Path("sweep", name, "traceback.txt").exists()


def test_load_restores_the_setting_of_a_saved_auction(emd):
    small = "certifier.samples=8 certifier.revenue_samples=500"
    emd(f"run search=regretnet domain.bidders=1 values.high=5 search.steps=5 {small} out=trained")
    emd(f"run search=load search.path=trained/mechanism.npz {small} out=loaded")
    assert read_summary("trained")["warnings"][0].startswith("The regret budget was missed")
    assert read_summary("loaded")["revenue"] == read_summary("trained")["revenue"]
    assert read_summary("loaded")["regret"]["mean"] == read_summary("trained")["regret"]["mean"]


def test_a_users_config_is_found_and_never_silently_shadowed(emd):
    Path("mine/search").mkdir(parents=True)
    Path("mine/search/short.yaml").write_text("# Just a few\ndefaults: [gp, _self_]\nbudget: 13\n")
    assert "Just a few" in emd("list search -cd mine").out
    assert "budget: 13" in emd("run search=short -cd mine --cfg job").out
    assert "1 × 13 ×" in emd("plan search=short --config-dir mine").out
    Path("mine/search/gp.yaml").write_text("budget: 1\n")
    assert "rename it" in emd("run search=gp -cd mine", status=2).err


def test_help_and_list_load_no_heavy_library():
    code = "import sys; from emdcli.cli.main import main; main(['list']); print(sorted(sys.modules))"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "gp_m" in output
    assert not [name for name in ("numpy", "hydra", "torch", "pandas") if f"'{name}'" in output]


@pytest.mark.parametrize("line", ["list", "run --cfg job", f"run {SMALL} out=run"])
def test_closed_stdout_causes_no_traceback(tmp_path, line):
    read_end, write_end = os.pipe()
    os.close(read_end)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-m", "emdcli", *line.split()]
    process = subprocess.run(command, cwd=tmp_path, env=environment, stdout=write_end, stderr=subprocess.PIPE)
    os.close(write_end)
    assert process.returncode == 0
    assert b"BrokenPipe" not in process.stderr


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("emd re", ["resume ", "report "]),
        ("emd run dom", ["domain=", "domain.bidders="]),
        ("emd run domain=ad", ["adx "]),
        ("emd run -m search=gp,ra", ["gp,random "]),
        ("emd run search=gp search.bu", ["search.budget="]),
    ],
)
def test_completion(line, expected):
    assert list_completions(line, list(COMMANDS))[:2] == expected
