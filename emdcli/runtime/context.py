"""The execution context: the seed, the worker count, the device and the checkpoint store."""

import sys
from dataclasses import dataclass, field, replace
from typing import NoReturn

from tqdm import tqdm

from emdcli.runtime.checkpoint_store import CheckpointStore


@dataclass(frozen=True)
class ExecutionContext:
    seed: int = 0
    trial_count: int = 1
    worker_count: int = 1
    """Threads or processes to use. No result may depend on it."""
    device: str = "auto"
    store: CheckpointStore = field(default_factory=CheckpointStore)
    show_progress: bool = False

    def create_subcontext(self, name: str) -> ExecutionContext:
        """Return this context with its checkpoints in the substore `name`."""
        return replace(self, store=self.store.create_substore(name))

    def create_progress_bar(
        self, description: str, total: int | None, unit: str, done: int = 0
    ) -> tqdm[NoReturn]:
        """Return a progress bar on stderr, which appears after half a second."""
        return tqdm(
            desc=description,
            total=total,
            initial=done,
            unit=unit,
            delay=0.5,
            mininterval=0.5 if sys.stderr.isatty() else 10.0,  # A log file keeps every update.
            leave=False,
            disable=not self.show_progress,
        )
