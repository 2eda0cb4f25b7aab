"""Checkpoints on disk, from which `emd resume` continues. Nothing is pickled."""

import contextlib
import hashlib
import json
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from emdcli.runtime.checkpoint_store import CheckpointStore
from emdcli.storage.files import open_atomic_file, translate_write_errors

SNAPSHOT_SECONDS = 2.0


class FileCheckpointStore(CheckpointStore):
    """Snapshots as `.npz` files and journals as `.jsonl` files in `directory`."""

    directory: Path

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._last_snapshot_time = time.monotonic()

    def create_substore(self, name: str) -> FileCheckpointStore:
        return FileCheckpointStore(self.directory / name)

    def resolve_name(self, name: str, format_1_name: str) -> str:
        for candidate in (name, format_1_name):
            if any((self.directory / f"{candidate}{suffix}").exists() for suffix in ("", ".npz")):
                return candidate
        return name

    def is_snapshot_due(self) -> bool:
        return time.monotonic() - self._last_snapshot_time >= SNAPSHOT_SECONDS

    def save_snapshot(self, name: str, arrays: Mapping[str, ArrayLike]) -> None:
        with open_atomic_file(self.directory / f"{name}.npz") as file:
            np.savez(file, allow_pickle=False, **arrays)
        self._last_snapshot_time = time.monotonic()

    def load_snapshot(self, name: str) -> dict[str, NDArray[Any]] | None:
        try:
            with (self.directory / f"{name}.npz").open("rb") as file:
                return dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        except FileNotFoundError, zipfile.BadZipFile, EOFError, ValueError:
            return None

    def delete_snapshot(self, name: str) -> None:
        (self.directory / f"{name}.npz").unlink(missing_ok=True)

    def append_record(self, name: str, record: Mapping[str, Any]) -> None:
        path = self.directory / f"{name}.jsonl"
        with translate_write_errors(path), path.open("ab") as file:
            # The leading newline separates this record from one that a crash truncated.
            file.write(b"\n" + json.dumps(record).encode())

    def read_records(self, name: str) -> list[dict[str, Any]]:
        path, records = self.directory / f"{name}.jsonl", []
        for line in path.read_bytes().splitlines() if path.exists() else []:
            with contextlib.suppress(json.JSONDecodeError, UnicodeDecodeError):
                records.append(json.loads(line))
        return records


def hash_content(content: object) -> str:
    """Return a checkpoint name that depends only on the JSON value of `content`."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:20]
