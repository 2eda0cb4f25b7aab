"""The checks of `tests/test_format1.py` on every stored run of format 1."""

import numpy as np
import pandas as pd
import pytest

from tests import test_format1 as format1
from tests.test_format1 import RUNS, read_summary, resume_run

copy_run = format1.copy_run

CASES = sorted(path.name for path in RUNS.iterdir())
SEQUENTIAL_CASES = ["random", "gp", "gp_m", "gp_n", "adaptive", "skopt"]


def list_cases(stage, checkpoint):
    return [case for case in CASES if any((RUNS / case / stage / "checkpoints").glob(checkpoint))]


@pytest.mark.parametrize("case", CASES)
def test_finished_run_is_reported_without_changing_its_results(emd, copy_run, case):
    directory = copy_run(case, "finished")
    expected = {path: read_summary(path.parent)["revenue"] for path in directory.rglob("summary.json")}
    emd("report finished")
    assert (directory / "report.html").exists()
    assert {path: read_summary(path.parent)["revenue"] for path in expected} == expected


@pytest.mark.parametrize("stage", ["interrupted_search", "interrupted_certification", "finished"])
@pytest.mark.parametrize("case", [*SEQUENTIAL_CASES, "table"])
def test_parameter_search_reuses_measurements(emd, copy_run, case, stage):
    format1.check_measurements_are_reused(emd, copy_run, case, stage)


@pytest.mark.parametrize("case", ["exhaustive", "fixed", "table", "lp"])
def test_resumed_search_matches_the_uninterrupted_run(emd, copy_run, case):
    directory = copy_run(case, "interrupted_search")
    resume_run(emd, directory)
    key = "program_value" if case == "lp" else "revenue"
    actual, expected = read_summary(directory)[key], read_summary(RUNS / case / "finished")[key]
    if case == "exhaustive":
        # Intervals of `fpa` now include the error of its bid table, which widens both ends alike.
        table_error = actual["high"] - expected["high"]
        assert 0 < table_error < 1e-3
        expected |= {"low": expected["low"] - table_error, "high": expected["high"] + table_error}
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("case", list_cases("interrupted_search", "search/training.npz"))
def test_interrupted_training_continues_from_its_checkpoint(emd, copy_run, case):
    format1.check_training_is_reused(emd, copy_run, case)


@pytest.mark.parametrize(
    ("case", "stage"),
    [
        (case, stage)
        for stage in ("interrupted_certification", "finished")
        for case in list_cases(stage, "certify-*/regret.jsonl")
    ],
)
def test_auction_certification_reuses_its_batches(emd, copy_run, case, stage):
    format1.check_auction_certification_is_reused(emd, copy_run, case, stage)


def test_proof_reuses_its_gradient_ascent_batches(emd, copy_run):
    directory = copy_run("load_milp", "finished")
    with format1.edit_journal(format1.find_checkpoint(directory, "certify-*/ascent.jsonl")) as records:
        records[0]["columns"]["empirical"][0] = format1.MARKER
    resume_run(emd, directory)
    assert np.isclose(pd.read_csv(directory / "regret.csv")["empirical"], format1.MARKER).sum() == 1


def test_interrupted_global_certification_reuses_its_cells(emd, copy_run):
    directory = copy_run("load_global", "interrupted_certification")
    with format1.edit_arrays(format1.find_checkpoint(directory, "certify-*/worst.npz")) as arrays:
        arrays["boxes"] += 10**8
    resume_run(emd, directory)
    actual, expected = (
        read_summary(path)["regret"]["worst"] for path in (directory, RUNS / "load_global/finished")
    )
    assert actual["boxes"] > 10**8
    assert actual["found"] <= expected["bound"] and expected["found"] <= actual["bound"]
    assert not actual["open"]


# With certifier=none, `regretnet_paper` has no revenue to pool.
@pytest.mark.parametrize("case", [case for case in CASES if case not in ("sweep", "regretnet_paper")])
def test_old_and_new_runs_of_one_config_are_pooled(emd, copy_run, case):
    format1.check_old_and_new_runs_are_pooled(emd, copy_run, case)
