"""Numba's decorators, set up the way all compiled code here needs them. Importing this imports Numba."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import event


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Decorate a function that only compiled code calls. It is inlined, and cannot allocate arrays."""
    options: dict[str, Any] = _build_options(allocates=False) | {"no_cpython_wrapper": True}
    return cast(Function, numba.njit(forceinline=True, **options)(function))


def jit_kernel[Function: Callable[..., Any]](
    description: str, allocates: bool = False
) -> Callable[[Function], Function]:
    """Return a decorator for a compiled entry point, which is cached on disk and releases the GIL.

    `description` names it in the message printed on compilation. With `allocates` it may create arrays. An
    edit to any module in its directory invalidates the cache.
    """

    def compile_function(function: Function) -> Function:
        # Numba names the cache after the function and watches only its file, not those of inlined functions.
        function.__qualname__ += "_" + _hash_sources(Path(inspect.getfile(function)).parent)
        dispatcher = numba.njit(cache=True, nogil=True, **_build_options(allocates))(function)
        _compile_listener.descriptions[dispatcher] = description
        return cast(Function, dispatcher)

    return compile_function


def _build_options(allocates: bool) -> dict[str, Any]:
    # Without Numba's runtime, passing an array costs no atomic reference count.
    return {"error_model": "numpy", "_nrt": allocates, "no_cfunc_wrapper": True}


def _hash_sources(directory: Path) -> str:
    sources = [Path(__file__), *sorted(directory.glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


class _CompileListener(event.Listener):
    def __init__(self) -> None:
        self.descriptions: dict[object, str] = {}
        self.announced: set[str] = set()

    def on_start(self, compilation: event.Event) -> None:
        description = self.descriptions.get(compilation.data["dispatcher"])
        if description and description not in self.announced:
            self.announced.add(description)
            print(f"Compiling {description}; later runs reuse it.", file=sys.stderr, flush=True)

    def on_end(self, compilation: event.Event) -> None:
        pass


_compile_listener = _CompileListener()
event.register("numba:compile", _compile_listener)
