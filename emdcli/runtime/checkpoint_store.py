"""The interface through which a stage keeps its progress."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike, NDArray


class CheckpointStore:
    """Named snapshots of arrays and append-only journals. This base class stores nothing."""

    directory: Path | None = None

    def create_substore(self, name: str) -> CheckpointStore:
        return self

    def resolve_name(self, name: str, format_1_name: str) -> str:
        """Return `format_1_name` if a snapshot or substore exists only under that name, else `name`."""
        return name

    def is_snapshot_due(self) -> bool:
        """Return whether enough time has passed since the last snapshot to justify another."""
        return False

    def save_snapshot(self, name: str, arrays: Mapping[str, ArrayLike]) -> None:
        """Replace the snapshot `name` atomically."""

    def load_snapshot(self, name: str) -> dict[str, NDArray[Any]] | None:
        """Return a snapshot, or None if it is missing or damaged, so that its work is recomputed."""
        return None

    def delete_snapshot(self, name: str) -> None:
        """Delete the snapshot `name` if it exists."""

    def append_record(self, name: str, record: Mapping[str, Any]) -> None:
        """Append one JSON record to a journal. Only one process may write to a given journal."""

    def read_records(self, name: str) -> list[dict[str, Any]]:
        """Return a journal's complete records, oldest first."""
        return []
