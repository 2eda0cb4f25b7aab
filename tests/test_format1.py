"""Run directories and mechanism files of format 1 open in every later version, and their work is reused.

The files in `format1/` come from the released commit and are never rewritten. These tests use only the
command line and `load_mechanism`. Recomputing a seeded run would reproduce its numbers, so they detect reuse
by writing a marker value into a copied checkpoint and finding it in the resumed result.
`acceptance/test_format1_runs.py` applies the `check_*` functions to the remaining cases.
"""

import json
import shlex
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

from emdcli import load_mechanism

FIXTURES = Path(__file__).parent / "format1"
RUNS = FIXTURES / "runs"
PLACEHOLDER = "/WORKING_DIRECTORY"
USER_MODULES = ("my_net", "shading_game")
USER_SIMULATOR_CASES = ("gp_m", "gp_n")
MARKER = 0.0123456789
OFFSET = 0.001


@pytest.fixture
def copy_run(emd, tmp_path, monkeypatch):
    """Return a function that copies a stored run into the working directory, beside the input files."""
    shutil.copytree(FIXTURES / "inputs", tmp_path, dirs_exist_ok=True)
    monkeypatch.syspath_prepend(tmp_path)  # `load_mechanism` imports from `sys.path` alone.

    def copy_stage(case, stage):
        directory = shutil.copytree(RUNS / case / stage, tmp_path / stage)
        for path in (*directory.rglob("config.yaml"), *directory.glob("sweep.json")):
            path.write_text(path.read_text().replace(PLACEHOLDER, str(tmp_path)))
        return directory

    unload_user_modules()
    yield copy_stage
    unload_user_modules()


def unload_user_modules():
    """Other tests import different modules under the same names."""
    for name in USER_MODULES:
        sys.modules.pop(name, None)


def read_summary(directory):
    return json.loads((directory / "summary.json").read_text())


def read_journal(path):
    return [json.loads(line) for line in path.read_text().splitlines() if line]


@contextmanager
def edit_journal(path):
    records = read_journal(path)
    yield records
    path.write_text("".join("\n" + json.dumps(record) for record in records))


@contextmanager
def edit_arrays(path):
    with np.load(path) as archive:
        arrays = dict(archive)
    yield arrays
    np.savez(path, **arrays)


def find_checkpoint(directory, pattern):
    (path,) = (directory / "checkpoints").glob(pattern)
    return path


def list_certification_directories(directory):
    return sorted(directory.glob("checkpoints/certify-*"))


def resume_run(emd, directory):
    """Resume the run, and assert that it finishes and only appends to its journals."""
    journals = {path: path.read_bytes() for path in directory.rglob("*.jsonl")}
    # A changed label makes a finished run execute again, from its checkpoints.
    emd(f"resume {directory.name}" + (" label=again" if directory.name == "finished" else ""))
    for path, content in journals.items():
        assert path.read_bytes().startswith(content), path
    summaries = [read_summary(path.parent) for path in directory.rglob("summary.json")]
    assert {summary["status"] for summary in summaries} == {"finished"}
    assert (directory / "report.html").exists()


def assert_outcomes_match(mechanism_path, outcomes_path, tolerance, key_prefix=""):
    is_custom = outcomes_path.parent.name == "custom_network"
    mechanism = load_mechanism(mechanism_path, {"_target_": "my_net.Net"} if is_custom else None)
    with np.load(outcomes_path) as expected:
        outcome = mechanism(torch.tensor(expected[f"{key_prefix}bids"]))
        for name, tensor in zip(("allocation", "payments"), outcome, strict=True):
            assert tensor.numpy() == pytest.approx(expected[key_prefix + name], abs=tolerance)


def mark_lowest_measurement(directory):
    """Lower the worst stored measurement by OFFSET, which leaves the ranking of designs unchanged."""
    with edit_journal(find_checkpoint(directory, "search/measurements.jsonl")) as records:
        lowest = min(records, key=lambda record: record["revenue"][0])
        lowest["revenue"] = [value - OFFSET for value in lowest["revenue"]]
    return records


def assert_measurements_kept(directory, records):
    table = pd.read_csv(directory / "measurements.csv").set_index(["trial", "step"])
    for record in records:
        row = table.loc[record["trial"], record["step"]]
        assert row.filter(like="theta_").tolist() == pytest.approx(record["theta"], rel=1e-12)
        assert row[["revenue", "low", "high"]].tolist() == pytest.approx(record["revenue"], rel=1e-12)


def check_measurements_are_reused(emd, copy_run, case, stage):
    directory = copy_run(case, stage)
    if case in USER_SIMULATOR_CASES:  # A marker would be indistinguishable from a changed simulator.
        records = read_journal(find_checkpoint(directory, "search/measurements.jsonl"))
    else:
        records = mark_lowest_measurement(directory)
    resume_run(emd, directory)
    assert_measurements_kept(directory, records)
    expected_row_count = len(pd.read_csv(RUNS / case / "finished/measurements.csv"))
    assert len(pd.read_csv(directory / "measurements.csv")) >= expected_row_count


def check_training_is_reused(emd, copy_run, case):
    directory = copy_run(case, "interrupted_search")
    with edit_arrays(find_checkpoint(directory, "search/training.npz")) as arrays:
        curve = json.loads(arrays["curve"].item())
        curve["totals"][0]["revenue"] = MARKER * curve["window"]
        arrays["curve"] = np.bytes_(json.dumps(curve))
    resume_run(emd, directory)
    actual, expected = (pd.read_csv(path / "curve.csv") for path in (directory, RUNS / case / "finished"))
    assert actual["step"].tolist() == expected["step"].tolist()
    assert actual["revenue"][0] == pytest.approx(MARKER)
    assert_outcomes_match(directory / "mechanism.npz", RUNS / case / "outcomes.npz", tolerance=0.01)


def check_auction_certification_is_reused(emd, copy_run, case, stage):
    """Fails if the hash in `certify-<hash>` changes, or if the weights are not restored exactly."""
    directory = copy_run(case, stage)
    certification_directories = list_certification_directories(directory)
    with edit_journal(find_checkpoint(directory, "certify-*/regret.jsonl")) as records:
        records[0]["columns"]["seconds"][0] = MARKER
    with edit_journal(find_checkpoint(directory, "certify-*/revenue.jsonl")) as records:
        records[0]["columns"]["revenue"][0] *= 1 - OFFSET
    resume_run(emd, directory)
    assert list_certification_directories(directory) == certification_directories
    finished = RUNS / case / "finished"
    expected_revenue = read_summary(finished)["revenue"]["mean"] * (1 - OFFSET)
    assert read_summary(directory)["revenue"]["mean"] == pytest.approx(expected_revenue)
    actual, expected = (pd.read_csv(path / "regret.csv") for path in (directory, finished))
    assert actual["seconds"][0] == pytest.approx(MARKER)
    assert actual["found"].to_numpy() == pytest.approx(expected["found"].to_numpy(), abs=0.01)


def check_old_and_new_runs_are_pooled(emd, copy_run, case):
    """Fails if a format-1 config and today's config for the same command have different identities."""
    directory = copy_run(case, "finished")
    config = yaml.safe_load((directory / "config.yaml").read_text())
    arguments = [word for word in shlex.split(config["origin"]["command"])[1:] if not word.startswith("out=")]
    emd(shlex.join([*arguments, "seed=1", "out=new"]))
    emd("report finished new out=comparison")
    text = Path("comparison/table.md").read_text()
    assert "differ in" not in text
    table = next(block for block in text.split("\n\n") if block.startswith("|"))
    header, _, *rows = ([cell.strip() for cell in line.split("|")] for line in table.splitlines())
    assert len(rows) == 1
    assert rows[0][header.index("repeats")] == str(2 * config["trials"])


@pytest.mark.parametrize("path", sorted((FIXTURES / "mechanisms").iterdir()), ids=lambda path: path.stem)
def test_mechanism_file_reproduces_recorded_outcomes(path):
    assert_outcomes_match(path, FIXTURES / "outcomes.npz", tolerance=1e-4, key_prefix=f"{path.stem}.")


@pytest.mark.parametrize("case", sorted(path.parent.name for path in RUNS.glob("*/outcomes.npz")))
def test_mechanism_file_of_run_reproduces_recorded_outcomes(copy_run, monkeypatch, case):
    mechanism_path = copy_run(case, "finished") / "mechanism.npz"
    monkeypatch.syspath_prepend(Path.cwd())  # For the user's my_net.py.
    assert_outcomes_match(mechanism_path, RUNS / case / "outcomes.npz", tolerance=1e-4)


@pytest.mark.parametrize(
    ("case", "arguments"),
    [("lp", ""), ("ama", ""), ("custom_network", "search.model._target_=my_net.Net")],
    ids=["uniform", "discrete", "scipy"],
)
def test_search_load_restores_the_stored_value_distribution(emd, copy_run, case, arguments):
    directory = copy_run(case, "finished")
    emd(
        f"run search=load search.path=finished/mechanism.npz {arguments} certifier=audit certifier.steps=2 "
        "certifier.samples=1 certifier.revenue_samples=200 workers=1 out=loaded"
    )
    expected_revenue = read_summary(directory)["revenue"]["mean"]
    assert read_summary(Path("loaded"))["revenue"]["mean"] == pytest.approx(expected_revenue, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "overrides", "table"),
    [
        ("parameters", "search.budget=6", "measurements.csv"),
        ("sweep", "search.budget=3 workers=1", "0_0/measurements.csv"),
        ("auction", "certifier.samples=5", "curve.csv"),
    ],
)
def test_finished_directory_is_reported_and_extended(emd, tmp_path, name, overrides, table):
    directory = shutil.copytree(FIXTURES / name, tmp_path / name)
    expected = pd.read_csv(directory / table)["revenue"]
    emd(f"report {name}")
    assert (directory / "report.html").exists()
    emd(f"resume {name} {overrides}")
    assert pd.read_csv(directory / table)["revenue"][: len(expected)].equals(expected)


@pytest.mark.parametrize("case", ["gp", "gp_m", "gp_n", "adaptive", "table"])
def test_interrupted_search_reuses_measurements(emd, copy_run, case):
    check_measurements_are_reused(emd, copy_run, case, "interrupted_search")


def test_interrupted_measurement_reuses_its_sampling_snapshot(emd, copy_run):
    """Fails if the hash in `search/sampling/<hash>.npz` changes."""
    directory = copy_run("fixed", "interrupted_search")
    with edit_arrays(find_checkpoint(directory, "search/sampling/*.npz")) as arrays:
        arrays["mean"][0] += OFFSET
    resume_run(emd, directory)
    actual, expected = (
        pd.read_csv(path / "measurements.csv") for path in (directory, RUNS / "fixed/finished")
    )
    assert (actual["revenue"] - expected["revenue"]).tolist() == pytest.approx([0, OFFSET], abs=1e-9)


def test_interrupted_exhaustive_search_reuses_its_moments(emd, copy_run):
    directory = copy_run("exhaustive", "interrupted_search")
    with edit_arrays(find_checkpoint(directory, "search/race_0.npz")) as arrays:
        arrays["sums"][:, 1, 0] += OFFSET  # The mean of each design's objective.
    resume_run(emd, directory)
    actual, expected = (
        pd.read_csv(path / "measurements.csv") for path in (directory, RUNS / "exhaustive/finished")
    )
    best = expected["revenue"].idxmax()
    expected_revenue = expected["revenue"][best] + OFFSET * arrays["drawn"][best] / expected["samples"][best]
    assert 0 < arrays["drawn"][best] < expected["samples"][best]
    assert actual["revenue"][best] == pytest.approx(expected_revenue, abs=1e-9)


@pytest.mark.parametrize("stage", ["interrupted_certification", "finished"])
@pytest.mark.parametrize("case", ["exhaustive", "fixed"])
def test_pac_certification_reuses_its_sampling_snapshot(emd, copy_run, case, stage):
    """Fails if either hash in `certify-<hash>/sampling/<hash>.npz` changes."""
    directory = copy_run(case, stage)
    certification_directories = list_certification_directories(directory)
    with edit_arrays(find_checkpoint(directory, "certify-*/sampling/*.npz")) as arrays:
        arrays["mean"][0] += OFFSET
    resume_run(emd, directory)
    assert list_certification_directories(directory) == certification_directories
    expected = read_summary(RUNS / case / "finished")
    expected_revenue = expected["revenue"]["mean"] + OFFSET * arrays["samples"][0] / expected["fresh_samples"]
    assert read_summary(directory)["revenue"]["mean"] == pytest.approx(expected_revenue, abs=1e-9)


@pytest.mark.parametrize("case", ["regretnet", "regretnet_paper", "ama"])
def test_interrupted_training_continues_from_its_checkpoint(emd, copy_run, case):
    check_training_is_reused(emd, copy_run, case)


def test_interrupted_training_restores_its_weights(emd, copy_run):
    directory = copy_run("regretnet_paper", "interrupted_search")
    with edit_arrays(find_checkpoint(directory, "search/training.npz")) as arrays:
        arrays["weights.fractions.2.bias"][:] = -50  # Each bidder then pays a fraction 0 of its bid.
    resume_run(emd, directory)
    _, payments = load_mechanism(directory / "mechanism.npz")(torch.ones(1, 2, 3))
    assert payments.max() < 1e-9


def test_linear_program_reuses_its_solution(emd, copy_run):
    directory = copy_run("lp", "interrupted_certification")
    with edit_arrays(find_checkpoint(directory, "search/program.npz")) as arrays:
        arrays["z"] /= 2  # Halving allocations and utilities keeps the solution feasible and halves revenue.
        arrays["u"] /= 2
    resume_run(emd, directory)
    expected_value = read_summary(RUNS / "lp/finished")["program_value"] / 2
    assert read_summary(directory)["program_value"] == pytest.approx(expected_value)


@pytest.mark.parametrize("case", ["custom_network", "lp", "load_milp"])
def test_interrupted_auction_certification_reuses_its_batches(emd, copy_run, case):
    check_auction_certification_is_reused(emd, copy_run, case, "interrupted_certification")


def test_interrupted_sweep_runs_only_the_remaining_work(emd, copy_run):
    directory = copy_run("sweep", "interrupted_search")
    finished_summary = (directory / "0_random_0/summary.json").read_bytes()
    records = mark_lowest_measurement(directory / "1_random_1")
    resume_run(emd, directory)
    assert (directory / "0_random_0/summary.json").read_bytes() == finished_summary
    assert_measurements_kept(directory / "1_random_1", records)
    assert pd.read_csv(directory / "results.csv")["status"].tolist() == ["finished"] * 4
    # The finished job is pooled with the resumed one, and the two new jobs with each other.
    text = (directory / "table.md").read_text()
    assert "differ in" not in text
    assert text.count("| random | 2 |") == text.count("| gp | 2 |") == 1


@pytest.mark.parametrize("case", ["gp", "ama"])
def test_old_and_new_runs_of_one_config_are_pooled(emd, copy_run, case):
    check_old_and_new_runs_are_pooled(emd, copy_run, case)
