"""The checkpoint log of a parameter search's measurements, and the budget that stops the search early."""

import itertools
import math
import threading
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

lazy import pandas as pd

from emdcli.games.constraints import ConstraintCheck, classify_feasibility
from emdcli.games.design_space import Recommendation
from emdcli.runtime.checkpoint_store import CheckpointStore
from emdcli.search.feasibility import describe_exclusions
from emdcli.search.measurement_record import MeasurementRecord
from emdcli.search.protocols import Limits
from emdcli.search.results import SearchResult
from emdcli.statistics.intervals import Interval

LOG_NAME = "measurements"
UNDEFINED_VALUE = Interval(math.nan, math.nan, math.nan)


class MeasurementHistory:
    """The measurements of all trials, initialised from `store`. Thread-safe."""

    def __init__(self, store: CheckpointStore) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._trials: dict[int, dict[int, MeasurementRecord]] = {}
        for stored in store.read_records(LOG_NAME):
            self._index_record(MeasurementRecord.from_record(stored))

    def _index_record(self, record: MeasurementRecord) -> None:
        self._trials.setdefault(record.trial, {})[record.step] = record

    def add_record(self, record: MeasurementRecord) -> None:
        """Append `record` to the log. It replaces an earlier record of the same trial and step."""
        with self._lock:
            self._store.append_record(LOG_NAME, record.to_record())
            self._index_record(record)

    def truncate_at_gaps(self) -> None:
        """Drop each trial's records from its first missing step on, so that a lost record is recomputed."""
        for trial, records in self._trials.items():
            first_missing = next(step for step in itertools.count(1) if step not in records)
            self._trials[trial] = {step: records[step] for step in range(1, first_missing)}

    def list_trial_records(self, trial: int) -> list[MeasurementRecord]:
        """Return the records of `trial`, ordered by step."""
        with self._lock:
            return [record for _, record in sorted(self._trials.get(trial, {}).items())]

    def list_records(self) -> list[MeasurementRecord]:
        """Return all records, ordered by trial and step."""
        return [record for trial in sorted(self._trials) for record in self.list_trial_records(trial)]

    def build_tables(self) -> dict[str, pd.DataFrame]:
        """Return the `measurements` table, or no table if no measurement has finished."""
        records = self.list_records()
        return {"measurements": _build_measurement_table(records)} if records else {}

    def build_result(
        self, recommendations: list[Recommendation], warnings: Sequence[str] = ()
    ) -> SearchResult:
        """Return the search's result, with this history's table and simulation count."""
        return SearchResult(
            recommendations=recommendations,
            simulation_count=sum(record.simulation_count for record in self.list_records()),
            tables=self.build_tables(),
            warnings=[*warnings, *describe_exclusions(self.list_records())],
        )


def _build_measurement_table(records: list[MeasurementRecord]) -> pd.DataFrame:
    has_exclusions = any(record.exclusion is not None for record in records)
    return pd.DataFrame(
        {"trial": record.trial, "step": record.step}
        | {f"theta_{axis}": value for axis, value in enumerate(record.theta)}
        | dict(
            zip(
                ("revenue", "low", "high"),
                UNDEFINED_VALUE if record.exclusion else record.revenue,
                strict=True,
            )
        )
        | {"samples": record.sample_count}
        | _build_constraint_columns(record.constraints)
        | ({"admissible": record.exclusion is None} if has_exclusions else {})
        for record in records
    )


def _build_constraint_columns(checks: Mapping[str, ConstraintCheck]) -> dict[str, float | str]:
    columns: dict[str, float | str] = {}
    for key, check in checks.items():
        columns |= zip((key, f"low_{key}", f"high_{key}"), check.value, strict=True)
        columns[f"slack_{key}"] = check.slack.mean
    return columns | ({"feasibility": classify_feasibility(checks.values())} if checks else {})


class SimulationBudget:
    """Tracks the use of `limits`.

    Each trial has an equal share of the simulations, so that results do not depend on scheduling.
    The simulations of records `completed` before a resume count; the timer restarts.
    """

    def __init__(
        self, limits: Limits, trial_count: int = 1, completed: Iterable[MeasurementRecord] = ()
    ) -> None:
        self._limits = limits
        self._trial_count = trial_count
        self._start_time = time.monotonic()
        self._spent: Counter[int] = Counter()
        self._reached_limits: set[str] = set()
        for record in completed:
            self._spent[record.trial] += record.simulation_count

    def try_charge(self, simulation_count: int, trial: int = 0) -> bool:
        """Charge `simulation_count` to `trial` and return True, or return False if a limit forbids it."""
        limits = self._limits
        total = (self._spent[trial] + simulation_count) * self._trial_count + limits.reserved
        if limits.simulations and total > limits.simulations:
            self._reached_limits.add(f"limits.simulations={limits.simulations}")
            return False
        # A trial's first request is exempt from the time limit, so that it has a design to recommend.
        if limits.seconds and self._spent[trial] and time.monotonic() - self._start_time >= limits.seconds:
            self._reached_limits.add(f"limits.seconds={limits.seconds:g}")
            return False
        self._spent[trial] += simulation_count
        return True

    def list_warnings(self) -> list[str]:
        """Return a warning for each limit that was reached."""
        return [
            f"The search stopped early at {limit}; it recommends among the designs that it had measured."
            for limit in sorted(self._reached_limits)
        ]
