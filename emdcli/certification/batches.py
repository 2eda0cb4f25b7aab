"""A parallel map over batches, with a checkpoint per batch so that a resumed run skips completed ones."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.parallel import map_ordered
from emdcli.runtime.threads import create_torch_pool

type Columns = dict[str, NDArray[Any]]


def map_checkpointed(
    name: str, batch_sizes: list[int], process_batch: Callable[[int], Columns], context: ExecutionContext
) -> Columns:
    """Return the columns of `process_batch(index)` for every batch index, concatenated in order.

    `name` names the checkpoint log and the progress bar; `batch_sizes` counts each batch's profiles.
    """
    completed = {record["batch"]: record["columns"] for record in context.store.read_records(name)}
    pending = [index for index in range(len(batch_sizes)) if index not in completed]
    completed_count = sum(batch_sizes[index] for index in completed)
    map_batches = partial(
        map_ordered, create_pool=create_torch_pool, wait_on_exit=True, max_pending=len(pending)
    )
    with context.create_progress_bar(name, sum(batch_sizes), "profile", completed_count) as progress_bar:
        # Only the loop references the generator, so an exception closes it and cancels the pending batches.
        for index, columns in zip(
            pending, map_batches(process_batch, pending, context.worker_count), strict=True
        ):
            completed[index] = {key: column.tolist() for key, column in columns.items()}
            context.store.append_record(name, {"batch": index, "columns": completed[index]})
            progress_bar.update(batch_sizes[index])
    return {
        key: np.concatenate([completed[index][key] for index in range(len(batch_sizes))])
        for key in completed[0]
    }
