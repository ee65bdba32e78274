"""Running tasks on local threads or on the user's executor, and showing progress."""

import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, Self

from mcmcdag.deadline import check_time
from mcmcdag.errors import InputError, check_count
from mcmcdag.jit import clock
from mcmcdag.remote import POLL_SECONDS, RemoteTasks

# Tasks differ in length, so the time that the rest need is judged only after this long.
_TRIAL_SECONDS = 1.0


class Workers:
    """A context in which tasks share one large value, under any `time_limit`.

    Tasks must not change their arguments.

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
        self._shared, self._executor = shared, executor
        self._pool = ThreadPoolExecutor(self.threads)
        self._remote_tasks = None if executor is None else RemoteTasks(executor, shared)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        if self._remote_tasks:
            self._remote_tasks.release()

    def share(self, shared: Any) -> None:
        """Give later tasks another first argument."""
        self._shared = shared
        if self._remote_tasks and self._executor:
            self._remote_tasks.release()
            self._remote_tasks = RemoteTasks(self._executor, shared)

    def expect(self, cpu_seconds: float) -> None:
        """Refuse scoring that clearly cannot end in time. An executor's size is not known."""
        check_time(estimate=0 if self.remote else cpu_seconds / min(self.threads, _cores()))

    def map(self, function: Callable[[Any, Any], Any], tasks: Iterable[Any]) -> Iterator[Any]:
        """Yield ``function(shared, task)`` for each task, in order.

        Raises `OutOfTimeError` if they cannot end in time, and `WorkersLostError`.
        """
        if self._remote_tasks:
            return self._remote_tasks.map(function, list(tasks))
        return self._collect([self._pool.submit(function, self._shared, task) for task in tasks])

    @staticmethod
    def _collect(futures: list[Any]) -> Iterator[Any]:
        began, count = clock(), len(futures)
        futures.reverse()
        try:
            for done in range(count):
                while not futures[-1].done():
                    spent = clock() - began
                    judged = spent > _TRIAL_SECONDS and done > count // 50
                    check_time(estimate=spent * (count - done - 1) / (done + 1) if judged else 0)
                    wait(futures[-1:], POLL_SECONDS)
                yield futures.pop().result()
        finally:
            for future in futures:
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


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep numpy to one thread, for work that is many small matrix products.

    More would gain nothing there, and on a busy machine they wait for each other.
    """
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@functools.cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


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
