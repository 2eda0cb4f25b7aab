"""Replay of stored measurements, for run directories that hold no log of simulator batches."""

import math

from emdcli.games.evaluation import DesignEvaluator
from emdcli.runtime.checkpoint_store import CheckpointStore
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.random_streams import RandomStream
from emdcli.runtime.replay_errors import ReplayMismatch
from emdcli.search.history import MeasurementHistory

FORMAT_1_CHUNK_ELEMENTS = 1_000_000
SEQUENTIAL_SUBSTREAM = 2
"""The substream on which the sequential searches of format 1 simulated."""


def verify_measurements(
    evaluator: DesignEvaluator, store: CheckpointStore, common_draws: bool | None, context: ExecutionContext
) -> None:
    """Measure the best and the last design in `store` again, and raise ReplayMismatch if they differ.

    `common_draws` is the setting of a sequential search, and None for any other search.
    """
    # The chunk size determines the simulator's seeds, so that of format 1 is restored.
    evaluator = DesignEvaluator(evaluator.game, evaluator.settings, evaluator.equilibrium)
    sampler = evaluator.sampler
    element_count = max(sampler.quantity_count, sampler.profiles.rows.size)
    sampler.chunk_size = max(1, min(evaluator.spec.chunk_size, FORMAT_1_CHUNK_ELEMENTS // element_count))
    # Only the first measurement of a design in a trial is on the stream below.
    records = list(
        {(e.trial, e.theta): e for e in reversed(MeasurementHistory(store).list_records())}.values()
    )
    # Successive elimination batches draws by the state of all designs, so only intervals are comparable.
    uses_elimination = store.directory is not None and any(store.directory.glob("race*.npz"))
    best = sorted(records, key=lambda record: record.revenue.mean)[-1:]
    for record in {record.theta: record for record in best + records[:1]}.values():
        path = (SEQUENTIAL_SUBSTREAM, record.trial, 0 if common_draws else record.step)
        stream = RandomStream(context.seed, (record.trial,) if common_draws is None else path)
        stored = record.revenue
        value = evaluator.measure_design(
            record.theta, stream, record.sample_count, ExecutionContext(), len(records)
        ).value
        overlaps = value.low <= stored.high and stored.low <= value.high
        if not math.isclose(value.mean, stored.mean, rel_tol=1e-6, abs_tol=1e-12) and not (
            uses_elimination and overlaps
        ):
            raise ReplayMismatch(
                "simulator", f"θ = {list(record.theta)} measured {stored.mean:.6g}, and now {value.mean:.6g}"
            )
