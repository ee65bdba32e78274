"""Running tasks on local threads or on the user's executor, and showing progress."""

import os
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from typing import Any, Self

from mcmcdag.errors import InputError, check_count

# What this process holds for remote callers, oldest first.
_HELD: dict[str, Any] = {}
_MOST_HELD = 2


class _Missing:
    """A worker's answer when it does not hold the shared data yet."""


class Workers:
    """A context in which tasks share one large value.

    An executor's workers are sent the value only when they ask for it, so each gets it once,
    and one that replaces a lost worker gets it too. Tasks must not change their arguments.

    Parameters
    ----------
    shared : object
        The first argument of every task.
    threads : int, optional
        Local threads. The default is every core that this process may use.
    executor : concurrent.futures.Executor, optional
        Where to run the tasks instead. It is left open.
    """

    def __init__(
        self, shared: Any, threads: int | None = None, executor: Executor | None = None
    ) -> None:
        check_workers(threads, executor)
        self.threads = int(threads or _cores())
        self.remote = executor is not None
        self._shared = shared
        self._window = 1
        self._token = uuid.uuid4().hex
        self._executor = executor or ThreadPoolExecutor(self.threads)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        _HELD.pop(self._token, None)
        if not self.remote:
            self._executor.shutdown(cancel_futures=True)

    def map(self, function: Callable[[Any, Any], Any], tasks: Iterable[Any]) -> Iterator[Any]:
        """Yield ``function(shared, task)`` for each task, in order."""
        if self.remote:
            return self._map_remotely(function, list(tasks))
        return self._executor.map(lambda task: function(self._shared, task), tasks)

    def _map_remotely(self, function: Callable[[Any, Any], Any], tasks: list[Any]) -> Iterator[Any]:
        def submit(task: Any, *shared: Any) -> Future[Any]:
            return self._executor.submit(_run_held, function, self._token, task, *shared)

        # One more task is let out for each that finishes. Otherwise every task of a first batch
        # would come back empty, and be sent again with its own copy of the data.
        pending: dict[Future[Any], int] = {}
        results: dict[int, Any] = {}
        sent = 0
        try:
            for wanted in range(len(tasks)):
                while wanted not in results:
                    while sent < len(tasks) and len(pending) < self._window:
                        pending[submit(tasks[sent])] = sent
                        sent += 1
                    for future in wait(pending, return_when=FIRST_COMPLETED).done:
                        position, result = pending.pop(future), future.result()
                        if isinstance(result, _Missing):
                            pending[submit(tasks[position], self._shared)] = position
                        else:
                            results[position] = result
                            self._window += 1
                yield results.pop(wanted)
        finally:
            for future in pending:
                future.cancel()


def check_workers(threads: Any = None, executor: Any = None, progress: Any = None) -> None:
    """Check the options that say where work runs, and how it is shown."""
    if threads is not None:
        check_count("threads", threads, 1)
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}. "
            "For Dask, pass client.get_executor(pure=False)."
        )
    if progress not in (None, True, False):
        raise InputError(f"progress must be True, False or None, not {progress!r}.")


def _run_held(function: Callable[[Any, Any], Any], token: str, task: Any, *shared: Any) -> Any:
    if shared:
        _HELD.setdefault(token, shared[0])
        for stale in list(_HELD)[:-_MOST_HELD]:
            _HELD.pop(stale, None)
    held = shared[0] if shared else _HELD.get(token, _Missing)
    return _Missing() if held is _Missing else function(held, task)


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def progress_bar(progress: bool | None, label: str, total: float | None, **options: Any) -> Any:
    """Open a tqdm bar. With `progress` None it shows only in a terminal or a notebook."""
    from tqdm import tqdm

    check_workers(progress=progress)
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        desc=label,
        total=total,
        disable=not (watched if progress is None else progress),
        delay=0 if progress else 0.5,
        leave=False,
        **options,
    )
