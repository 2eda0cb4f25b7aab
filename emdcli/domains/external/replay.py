"""A journal of a simulator's batches, which a resumed run replays to detect an edited simulator."""

import json
import threading
from typing import Any

import numpy as np

from emdcli.domains.external.simulator import Phase, Simulator
from emdcli.games.design_space import Theta
from emdcli.runtime.arrays import Floats
from emdcli.runtime.checkpoint_store import CheckpointStore
from emdcli.runtime.replay_errors import ReplayMismatch

BATCH_JOURNAL, DECLARATION_JOURNAL = "batches", "declaration"
MAX_RECORD_COUNT = 4096
"""Of the search. As many again are allowed for the certifier, which comes last."""
MAX_REPLAY_COUNT = 64


class BatchJournal:
    """Records a checksum of the first batch of each design, profile and phase. Thread-safe."""

    def __init__(self, simulator: Simulator, store: CheckpointStore) -> None:
        self._simulator, self._store = simulator, store
        self._lock = threading.Lock()
        self._records = {
            _get_key(r["theta"], r["profile"], r["phase"]): r for r in store.read_records(BATCH_JOURNAL)
        }

    def __len__(self) -> int:
        return len(self._records)

    def start_recording(self) -> None:
        if not self._store.read_records(DECLARATION_JOURNAL):
            self._store.append_record(DECLARATION_JOURNAL, _serialize_declaration(self._simulator))
        self._simulator.on_batch = self._record_batch

    def verify_batches(self, simulation_budget: int) -> None:
        """Replay as many batches as `simulation_budget` allows, and at least one.

        Raises ReplayMismatch if a declaration has changed or a batch does not reproduce.
        """
        simulator, current = self._simulator, _serialize_declaration(self._simulator)
        for stored in self._store.read_records(DECLARATION_JOURNAL):
            for name, value in stored.items():
                if current[name] != value:
                    raise ReplayMismatch(
                        "simulator", f"{simulator.format_key(name)} was {value}, not {current[name]}"
                    )
        for record in self._select_records(simulation_budget):
            theta, profile = tuple(record["theta"]), record["profile"]
            batch = simulator.simulate_batch(theta, profile, record["seed"], record["count"], record["phase"])
            tolerances = simulator.compute_tolerances(batch)
            errors = np.abs(_compute_checksum(batch, simulator.utility_columns) - record["checksum"])
            if (errors > [*tolerances[:2], *tolerances[simulator.utility_columns.stop :]]).any():
                location = f"{simulator.describe_call(theta, profile)}, with seed {record['seed']}"
                raise ReplayMismatch("simulator", f"{location}, it does not reproduce the stored batch")

    def _select_records(self, simulation_budget: int) -> list[dict[str, Any]]:
        """A random sample that covers every profile once in each phase before it covers any twice."""
        records, ranks, ranked = list(self._records.values()), dict[tuple[str, ...], int](), []
        for index in np.random.default_rng(0).permutation(len(records)).tolist():
            profile = (records[index]["phase"], *records[index]["profile"])
            ranks[profile] = ranks.get(profile, -1) + 1
            ranked.append((ranks[profile], records[index]))
        selected: list[dict[str, Any]] = []
        for _, record in sorted(ranked, key=lambda pair: pair[0]):
            if record["count"] <= simulation_budget and len(selected) < MAX_REPLAY_COUNT:
                selected.append(record)
                simulation_budget -= record["count"]
        return selected or sorted(records, key=lambda record: record["count"])[:1]

    def _record_batch(self, theta: Theta, profile: list[str], seed: int, phase: Phase, batch: Floats) -> None:
        key = _get_key(theta, profile, phase)
        with self._lock:
            if key not in self._records and len(self._records) < MAX_RECORD_COUNT * (
                1 + (phase == "certify")
            ):
                request = {"theta": theta, "profile": profile, "seed": seed, "count": len(batch)}
                checksum = _compute_checksum(batch, self._simulator.utility_columns)
                self._records[key] = request | {"phase": phase, "checksum": checksum.tolist()}
                self._store.append_record(BATCH_JOURNAL, self._records[key])


def _get_key(theta: Theta, profile: list[str], phase: Phase) -> tuple[Theta, tuple[str, ...], Phase]:
    return tuple(theta), tuple(profile), phase


def _compute_checksum(batch: Floats, utilities: slice) -> Floats:
    """(2, 2 + metrics): the plain and a weighted mean, of the objective, the utilities and each metric.

    Unlike a hash, means tolerate the floating-point differences between machines.
    """
    weighted = batch * np.cos(np.arange(batch.size)).reshape(batch.shape)
    groups: list[int | slice] = [0, utilities, *range(utilities.stop, batch.shape[1])]
    return np.array([[values[:, group].mean() for group in groups] for values in (batch, weighted)])


def _serialize_declaration(simulator: Simulator) -> dict[str, Any]:
    """The declarations on which stored measurements depend, as JSON values."""
    spec = simulator.spec
    declaration = {
        "parameters": [[p.name, p.kind, *(p.choices or (p.low, p.high))] for p in spec.space.parameters],
        "strategies": spec.players.player_strategies,
        "symmetric": simulator.symmetric,
        "roles": [[role.name, role.player_count] for role in spec.players.roles],
        "objective_range": spec.objective_range,
        "utility_range": spec.utility_range,
        "noise_scale": spec.noise_scale,
        "metric_ranges": {metric.name: metric.bounds for metric in spec.metrics},
    }
    return dict(json.loads(json.dumps(declaration)))
