"""The one numba decorator, with a compile cache that never goes stale."""

import contextlib
import functools
import hashlib
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.cpython.unsafe.numbers import trailing_zeros

_PACKAGE = __name__.partition(".")[0]
_IMPORT = re.compile(rf"^from ({_PACKAGE}\.[\w.]+) import", re.MULTILINE)

# For kernels. An unsigned index spares numba's test for a negative one, and lets loops vectorise.
unsigned: Any = numba.uint64
lowest_bit: Any = trailing_zeros
_PLAIN_PYTHON = numba.config.DISABLE_JIT  # type: ignore[attr-defined]
if _PLAIN_PYTHON:
    unsigned, lowest_bit = int, lambda word: (int(word) & -int(word)).bit_length() - 1


def kernel(function: Any = None, *, inline: bool = False, allocates: bool = True) -> Any:
    """Compile a function to machine code that releases the GIL and is cached on disk.

    Parameters
    ----------
    function : callable
        What to compile. Its module must import other kernels as ``from mcmcdag.x.y import name``.
    inline : bool
        Paste the function into its callers. For small helpers, which may not allocate.
    allocates : bool
        False drops reference counting, which otherwise dominates calls that pass tuples of
        arrays. Such a kernel may neither create nor return an array.
    """

    def compile_lazily(function: Callable[..., Any]) -> Any:
        if _PLAIN_PYTHON:
            # Hashes and bit sets wrap round on purpose, as machine integers do.
            return np.errstate(over="ignore")(function)
        # numba keys its cache on the function's own file, and would miss a changed callee.
        function.__qualname__ += "_" + _fingerprint(function.__module__)
        options: dict[str, Any] = {
            "nogil": True,
            "error_model": "numpy",
            "forceinline": inline,
            "no_cfunc_wrapper": True,
            "_nrt": allocates and not inline,
        }
        compiled = numba.njit(function, **options)
        # With no writable cache folder, each process compiles afresh.
        with contextlib.suppress(RuntimeError):
            compiled.enable_caching()
        return compiled

    return compile_lazily if function is None else compile_lazily(function)


@functools.cache
def _fingerprint(module: str) -> str:
    """Hash a module's source with that of everything it imports from this package."""
    path = Path(__file__).parents[1].joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_text(encoding="utf-8") if path.is_file() else ""
    imported = "".join(_fingerprint(name) for name in _IMPORT.findall(source))
    return hashlib.sha256((source + imported).encode()).hexdigest()[:12]


class _CompileWatch(event.Listener):
    """Explain the wait, once, when a kernel is not in the compile cache, and time it."""

    def __init__(self) -> None:
        self.said = False
        self.depth = 0
        self.began = self.seconds = 0.0

    def on_start(self, started: event.Event) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith(_PACKAGE):
            self.said = True
            print("mcmcdag: compiling on first use; later runs skip this.", file=sys.stderr)
        if not self.depth:
            self.began = time.monotonic()
        self.depth += 1

    def on_end(self, ended: event.Event) -> None:
        self.depth -= 1
        if not self.depth:
            self.seconds += time.monotonic() - self.began


_WATCH = _CompileWatch()
event.register("numba:compile", _WATCH)


def clock() -> float:
    """Return seconds on a clock that stands still during compilation, for time limits."""
    return time.monotonic() - _WATCH.seconds
