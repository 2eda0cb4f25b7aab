"""Output directories: locking, and reading and writing their files."""

import itertools
import json
import math
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import yaml
lazy import pandas as pd

from emdcli.runtime.errors import InputError, require_input
from emdcli.storage.component_ids import decode_config, encode_config
from emdcli.storage.files import TEMPORARY_SUFFIX, translate_write_errors, write_text

FORMAT = 2
READABLE_FORMATS = (1, 2)
LOCK_FILE = ".lock"
# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
FORMULA_START = re.compile(r"^(?=['=+\-@\t\r])")
NAME_COLUMNS = dict.fromkeys(("profile", "source", "target", "segment"), str)


class OutputDirectory:
    """A directory of results that one process at a time writes to."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def acquire_lock(self, timeout_seconds: float = 3.0) -> Iterator[None]:
        """Lock the directory and delete stale temporary files. Raises InputError after `timeout_seconds`."""
        lock = filelock.FileLock(self.path / LOCK_FILE)
        with translate_write_errors(self.path / LOCK_FILE):
            try:
                lock.acquire(timeout_seconds)
            except filelock.Timeout:
                # Without flock, filelock uses a marker file, which a process killed on another host leaves.
                raise InputError(
                    f"{self.path} is in use by another emd process; "
                    f"if none is running, delete {self.path / LOCK_FILE}"
                ) from None
        try:
            for pattern in (f".*{TEMPORARY_SUFFIX}", f"checkpoints/**/.*{TEMPORARY_SUFFIX}"):
                for temporary_file in self.path.glob(pattern):
                    temporary_file.unlink()
            yield
        finally:
            lock.release()

    @contextmanager
    def lock_empty_directory(self) -> Iterator[None]:
        """Lock a directory that has no results. Raises InputError if it has any."""
        self._require_empty()
        with self.acquire_lock(timeout_seconds=0):
            self._require_empty()
            yield

    def _require_empty(self) -> None:
        require_input(not self.path.is_file(), f"{self.path} is a file, not a directory")
        require_input(
            all(file.name == LOCK_FILE or file.suffix == TEMPORARY_SUFFIX for file in self.path.glob("*")),
            f"{self.path} is not empty; name a new directory with out=, or continue its run with emd resume",
        )

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        text = json.dumps(_convert_to_json(content | {"format": FORMAT}), indent=1, ensure_ascii=False)
        write_text(self.path / name, text + "\n")

    def read_json(self, name: str) -> dict[str, Any]:
        try:
            content = json.loads((self.path / name).read_bytes())
            version = content["format"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.path / name} is missing or damaged: {error}") from error
        require_input(
            version in READABLE_FORMATS, f"{self.path} has format {version}; upgrade emd to open it"
        )
        return dict(content)

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        table = _map_text_cells(table, lambda text: FORMULA_START.sub("'", text))
        for column in table.select_dtypes(bool):
            table[column] = table[column].map({True: "true", False: "false"})
        write_text(self.path / f"{name}.csv", table.to_csv(index=False, lineterminator="\n"))

    def read_table(self, name: str) -> pd.DataFrame | None:
        path = self.path / f"{name}.csv"
        if not path.exists():
            return None
        try:
            table = pd.read_csv(path, dtype=NAME_COLUMNS, keep_default_na=False, na_values=[""])
        except ValueError as error:
            raise InputError(f"{path} is damaged: {error}") from error
        return _map_text_cells(table, lambda text: text.removeprefix("'"))


class RunDirectory(OutputDirectory):
    @property
    def exists(self) -> bool:
        return (self.path / "config.yaml").is_file()

    def read_config(self) -> dict[str, Any]:
        try:
            return decode_config(dict(yaml.safe_load((self.path / "config.yaml").read_bytes())))
        except (OSError, yaml.YAMLError, TypeError, ValueError) as error:
            raise InputError(f"{self.path / 'config.yaml'} is missing or damaged: {error}") from error

    def write_config(self, config: dict[str, Any]) -> None:
        write_text(self.path / "config.yaml", format_config(config))

    def read_summary(self) -> dict[str, Any]:
        started = (self.path / "summary.json").exists()
        return self.read_json("summary.json") if started else {"status": "waiting"}

    def update_summary(self, **changes: Any) -> None:
        self.write_json("summary.json", self.read_summary() | changes)

    @property
    def is_finished(self) -> bool:
        return bool(self.read_summary()["status"] == "finished")


class SweepDirectory(OutputDirectory):
    """`sweep.json` lists every job's config, so a sweep can be resumed from the moment it exists."""

    @property
    def exists(self) -> bool:
        return (self.path / "sweep.json").is_file()

    def read_manifest(self) -> dict[str, Any]:
        manifest = self.read_json("sweep.json")
        return manifest | {"jobs": {name: decode_config(config) for name, config in manifest["jobs"].items()}}

    def write_manifest(self, launcher: Any, jobs: dict[str, dict[str, Any]]) -> None:
        stored_jobs = {name: encode_config(config) for name, config in jobs.items()}
        self.write_json("sweep.json", {"launcher": launcher, "jobs": stored_jobs})

    def list_jobs(self) -> list[RunDirectory]:
        return [RunDirectory(self.path / name) for name in self.read_manifest()["jobs"]]


def format_config(config: dict[str, Any]) -> str:
    return str(yaml.safe_dump(encode_config(config), sort_keys=False, allow_unicode=True, width=110))


def create_output_directory(name: str, parent: Path = Path("outputs")) -> Path:
    """Create a directory under `parent` whose name no concurrent run shares."""
    stem = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{make_slug(name)}"
    with translate_write_errors(parent / stem):
        for attempt in itertools.count(1):
            path = parent / (stem if attempt == 1 else f"{stem}_{attempt}")
            try:
                path.mkdir()
            except FileExistsError:
                continue
            break
    return path


def make_slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]+", "-", text)[:60].strip("-.")


def _map_text_cells(table: pd.DataFrame, function: Any) -> pd.DataFrame:
    """A copy with `function` applied to every header and text cell."""
    table = table.rename(columns=function)
    for column in table.select_dtypes(exclude=["number", bool]):
        table[column] = table[column].map(lambda cell: function(cell) if isinstance(cell, str) else cell)
    return table


def _convert_to_json(content: Any) -> Any:
    """`content` in strict JSON, which has neither NumPy's types nor NaN."""
    if isinstance(content, dict):
        return {key: _convert_to_json(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [_convert_to_json(value) for value in content]
    if hasattr(content, "tolist"):
        return _convert_to_json(content.tolist())
    return None if isinstance(content, float) and not math.isfinite(content) else content
