"""Scoped changes to process-wide state, so that a call from Python leaves none behind."""

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

lazy from threadpoolctl import ThreadpoolController

from emdcli.runtime.errors import EmdError

BLAS_THREADS_VARIABLE = "OPENBLAS_NUM_THREADS"
_exposed_directories: set[Path] = set()


@contextlib.contextmanager
def expose_user_modules(directory: Path) -> Iterator[None]:
    """Append `directory` to the import path. On exit, unload the modules that were first imported from it.

    A later run therefore reads an edited module again, as a new command would.
    """
    if directory in _exposed_directories:
        yield
        return
    import_path, loaded_names = list(sys.path), set(sys.modules)
    _exposed_directories.add(directory)
    sys.path.append(str(directory))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path[:] = import_path
        _exposed_directories.remove(directory)
        new_names = set(sys.modules) - loaded_names
        for package in new_names:
            if "." not in package and _is_source_in_directory(package, directory):
                for name in new_names:
                    if name.partition(".")[0] == package:
                        del sys.modules[name]


def _is_source_in_directory(package: str, directory: Path) -> bool:
    # A package with an extension module cannot safely be imported twice.
    spec = getattr(sys.modules.get(package), "__spec__", None)
    origins = (directory / f"{package}.py", directory / package / "__init__.py")
    return str(getattr(spec, "origin", "")) in map(str, origins) and not any(
        (directory / package).rglob("*.so")
    )


@contextlib.contextmanager
def preserve_environment() -> Iterator[None]:
    """Restore `os.environ` on exit: libraries such as torch set variables when they are first used."""
    original = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - original.keys():
            del os.environ[name]
        os.environ.update(original.items() - os.environ.items())


def get_blas_thread_count() -> int:
    """Return OpenBLAS's thread count for runs: 1 by default, since results depend on it."""
    value = os.environ.get(BLAS_THREADS_VARIABLE, "")
    return max(1, int(value)) if value.isdecimal() else 1


@contextlib.contextmanager
def limit_blas_threads(thread_count: int) -> Iterator[None]:
    if os.environ.get(BLAS_THREADS_VARIABLE) != str(thread_count):
        # threadpoolctl reaches only loaded libraries, and NumPy and SciPy each bundle an OpenBLAS.
        importlib.import_module("scipy.linalg")
    with ThreadpoolController().select(internal_api="openblas").limit(limits=thread_count):
        yield


@contextlib.contextmanager
def translate_system_exit() -> Iterator[None]:
    """Turn `sys.exit()` in user code into an EmdError."""
    try:
        yield
    except SystemExit as error:
        raise EmdError(f"user code called sys.exit({error.code!r})") from error
