"""Atomic file writes: a crash or a full disk never leaves a partial file."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from emdcli.runtime.errors import EmdError

TEMPORARY_SUFFIX = ".draft"


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Create the parent directory of `path`, and convert an OSError to an EmdError that names it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise EmdError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def open_atomic_file(path: Path) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` only once it is complete."""
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}{TEMPORARY_SUFFIX}")
    with translate_write_errors(path):
        try:
            with temporary_path.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with open_atomic_file(path) as file:
        file.write(text.encode())
