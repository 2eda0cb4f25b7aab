import time

from emdcli.runtime.checkpoint_store import CheckpointStore
from emdcli.search.history import MeasurementHistory, SimulationBudget
from emdcli.search.measurement_record import MeasurementRecord
from emdcli.search.protocols import Limits
from emdcli.statistics.intervals import Interval
from emdcli.storage.checkpoints import FileCheckpointStore


def make_record(trial, step, value=1.0):
    revenue = Interval(value, value - 1, value + 1)
    return MeasurementRecord(
        trial=trial, step=step, theta=(0.1, 2, "a"), revenue=revenue, sample_count=5, simulation_count=10
    )


def test_table_is_restored_from_store_after_truncated_write(tmp_path):
    history = MeasurementHistory(FileCheckpointStore(tmp_path))
    history.add_record(make_record(1, 1))
    with (tmp_path / "measurements.jsonl").open("a") as log:
        log.write('\n{"trial": 0, "st')
    history.add_record(make_record(0, 1, value=3))
    history.add_record(make_record(0, 1, value=7))
    result = MeasurementHistory(FileCheckpointStore(tmp_path)).build_result([])
    table = result.tables["measurements"]
    assert " ".join(table) == "trial step theta_0 theta_1 theta_2 revenue low high samples"
    assert table.to_numpy().tolist() == [[0, 1, 0.1, 2, "a", 7, 6, 8, 5], [1, 1, 0.1, 2, "a", 1, 0, 2, 5]]
    assert result.simulation_count == 20


def test_record_keys_match_file_format():
    stored = {
        "trial": 1,
        "step": 2,
        "theta": [0.1, "a"],
        "revenue": [1.0, 0.5, 1.5],
        "samples": 5,
        "simulations": 10,
        "notes": {"scores": [0.25]},
    }
    record = MeasurementRecord.from_record(stored)
    assert (record.theta, record.sample_count, record.simulation_count) == ((0.1, "a"), 5, 10)
    assert record.to_record() == stored | {"pessimistic_value": None}


def test_empty_history_has_no_table():
    assert MeasurementHistory(CheckpointStore()).build_tables() == {}


def test_budget_is_split_equally_and_counts_completed_records():
    budget = SimulationBudget(Limits(simulations=40), trial_count=2, completed=[make_record(0, 1)])
    assert budget.list_warnings() == []
    assert [budget.try_charge(10, trial) for trial in (0, 0, 1, 1, 1)] == [True, False, True, True, False]
    assert "limits.simulations=40" in budget.list_warnings()[0]


def test_time_limit_allows_one_measurement_per_trial():
    budget = SimulationBudget(Limits(seconds=0.001), trial_count=2)
    time.sleep(0.002)
    assert [budget.try_charge(1, trial) for trial in (0, 0, 1, 1)] == [True, False, True, False]
    assert "limits.seconds=0.001" in budget.list_warnings()[0]
