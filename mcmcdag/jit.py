"""The one numba decorator, with a compile cache that never goes stale or stops a run.

Numba does not promise to keep `_nrt`, `_cache`, `_get_impl`, `trailing_zeros` or what is imported
from its core, so pyproject.toml bounds its version from above.
"""

import contextlib
import functools
import hashlib
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event, types
from numba.core.caching import FunctionCache
from numba.core.compiler import Flags
from numba.core.runtime import rtsys
from numba.core.targetconfig import ConfigStack
from numba.core.typing.templates import infer_global, make_overload_template
from numba.cpython import hashing  # noqa: F401 (Cached code may need the symbols that it adds.)
from numba.cpython.unsafe.numbers import trailing_zeros

_PACKAGE = __name__.partition(".")[0]
_IMPORT = re.compile(rf"^from ({_PACKAGE}\.[\w.]+) import", re.MULTILINE)

# For kernels. An unsigned index spares numba's test for a negative one, and lets loops vectorise.
unsigned: Any = numba.uint64
lowest_bit: Any = trailing_zeros
_PLAIN_PYTHON = numba.config.DISABLE_JIT  # type: ignore[attr-defined]
if _PLAIN_PYTHON:
    unsigned, lowest_bit = int, lambda word: (int(word) & -int(word)).bit_length() - 1


def kernel(
    function: Any = None,
    *,
    inline: bool = False,
    inner: bool = False,
    merged: bool = False,
    linked: bool = False,
    allocates: bool = True,
) -> Any:
    """Compile a function to machine code that releases the GIL and is cached on disk.

    Parameters
    ----------
    function : callable
        What to compile. Its module must import other kernels as ``from mcmcdag.x.y import name``.
    inline : bool
        Paste the function into its callers. For small helpers, which may not allocate. Called from
        Python, it runs as plain Python.
    inner : bool
        The same without the pasting, for a larger helper that only kernels call.
    merged : bool
        Paste its source instead. A large function with one caller is then optimised only once.
    linked : bool
        Leave out the costly code that lets Python call it, so that such a call would crash. For a
        kernel that other kernels call through `mcmcdag.linking`. It may not allocate.
    allocates : bool
        False drops reference counting, which otherwise dominates calls that pass tuples of
        arrays. Such a kernel may neither create nor return an array.
    """

    def compile_lazily(function: Callable[..., Any]) -> Any:
        # Hashes and bit sets wrap round on purpose, as machine integers do.
        plain = np.errstate(over="ignore")(function)
        if _PLAIN_PYTHON:
            return plain
        # numba keys its cache on the function's own file, and would miss a changed callee.
        function.__qualname__ += "_" + _fingerprint(function.__module__)
        helper = inline or inner
        options: dict[str, Any] = {
            "error_model": "numpy",
            "_nrt": allocates and not (helper or linked),
            "no_cpython_wrapper": helper or linked,
            "no_cfunc_wrapper": True,
        }
        if helper:
            _register_helper(plain, function, options | {"forceinline": inline})
            return plain
        options |= {"nogil": True, "inline": "always" if merged else "never"}
        compiled: Any = numba.njit(function, **options)
        # With no writable cache folder, each process compiles afresh.
        with contextlib.suppress(RuntimeError):
            compiled._cache = _ForgivingCache(function)
        return compiled

    return compile_lazily if function is None else compile_lazily(function)


def _register_helper(plain: Any, function: Any, options: dict[str, Any]) -> None:
    """Have kernels that call `plain` get `function`, compiled once for each set of types."""
    overload: Any = make_overload_template(plain, lambda *_: function, options, False, "never")

    class Helper(overload):
        def _get_impl(self, *call: Any) -> Any:
            # Numba would compile it again for each caller whose options differ.
            with ConfigStack().enter(Flags()):
                return super()._get_impl(*call)

    infer_global(plain, types.Function(Helper))


@functools.cache
def _fingerprint(module: str) -> str:
    """Hash a module's source with that of everything it imports from this package."""
    path = Path(__file__).parents[1].joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_text(encoding="utf-8") if path.is_file() else ""
    imported = "".join(_fingerprint(name) for name in _IMPORT.findall(source))
    return hashlib.sha256((source + imported).encode()).hexdigest()[:12]


class _ForgivingCache(FunctionCache):
    """A compile cache whose damaged files are replaced, and whose full disk is no obstacle."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # numba would first import all that compiling needs. Loading needs only its runtime.
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        except Exception:  # A damaged pickle can raise anything.
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)


class NotCompiledError(Exception):
    """A kernel had to be compiled under `compiling_forbidden`."""


_FORBIDDEN = ContextVar("compiling_forbidden", default=False)


@contextlib.contextmanager
def compiling_forbidden(forbidden: bool = True) -> Iterator[None]:
    """Raise `NotCompiledError` in place of compiling, so that a worker can announce the wait."""
    token = _FORBIDDEN.set(forbidden)
    try:
        yield
    finally:
        _FORBIDDEN.reset(token)


class _CompileWatch(event.Listener):
    """Explain the wait, once, when a kernel is not in the compile cache, and time it."""

    def __init__(self) -> None:
        self.said = False
        self.depth = 0
        self.stopped_at: float | None = None
        self.seconds = 0.0

    def on_start(self, started: event.Event) -> None:
        self.depth += 1
        if self.depth > 1:
            return
        self.stopped_at = clock()
        if _FORBIDDEN.get():
            raise NotCompiledError
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith(_PACKAGE):
            self.said = True
            print("mcmcdag: compiling on first use; later runs skip this.", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        self.depth -= 1
        if not self.depth and self.stopped_at is not None:
            self.seconds = time.monotonic() - self.stopped_at
            self.stopped_at = None


_WATCH = _CompileWatch()
event.register("numba:compile", _WATCH)


def clock() -> float:
    """Return seconds on a clock that stands still during compilation, for time limits."""
    stopped_at = _WATCH.stopped_at
    return time.monotonic() - _WATCH.seconds if stopped_at is None else stopped_at


def set_clock_back(seconds: float) -> None:
    """Leave out of `clock` the time that another process spent compiling for this one."""
    _WATCH.seconds += seconds
