"""Tasks on the user's executor: sharing their data, and outliving its workers."""

import os
import socket
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    wait,
)
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from mcmcdag.deadline import check_time, seconds_left
from mcmcdag.errors import InputError
from mcmcdag.jit import NotCompiledError, clock, compiling_forbidden, set_clock_back

POLL_SECONDS = 0.05
# How long a cluster may be left without workers, while others start in their place.
_REPLACEMENT_SECONDS = 20.0
_LONGEST_COMPILATION = _LONGEST_TRANSFER = 600.0
# Workers that have not answered for this long when the time is up are taken for lost.
_SILENT_SECONDS = 6.0
_ASKING_SECONDS = 0.5

# What this process holds for remote callers, oldest first. One that was killed releases nothing.
_HELD: dict[str, Any] = {}
_MOST_HELD = 4


class WorkersLostError(InputError):
    """The executor can run no more tasks."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"The workers were lost ({self.cause}). Check their logs and memory, and run again."


class _Answer(NamedTuple):
    """A task's result, or what the worker `lacks` to run it: "data" or "code"."""

    process: tuple[str, int]
    result: Any = None
    lacks: str | None = None
    compile_seconds: float = 0.0
    dask_address: str | None = None


class RemoteTasks:
    """Runs tasks that share one value on an executor.

    A worker is sent the value when it asks, so one that replaces a lost worker gets it too. A
    worker also asks before it compiles, which tells a wait that is not counted from a dead worker.
    """

    def __init__(self, executor: Executor, shared: Any) -> None:
        self._executor, self._shared, self._token = executor, shared, uuid.uuid4().hex
        # Dask's executor has no public way to reach one worker, or to count them.
        is_dask = type(executor).__module__.startswith("distributed.")
        self._client: Any = getattr(executor, "_client", None) if is_dask else None
        self._holders: set[tuple[str, int]] = set()
        self._window = 1
        self._heard = self._staffed = self._asked = self._discounted = time.monotonic()

    def map(self, function: Callable[[Any, Any], Any], tasks: list[Any]) -> Iterator[Any]:
        """Yield ``function(shared, task)`` for each task, in order."""
        pending: dict[Future[_Answer], int] = {}
        results: dict[int, Any] = {}
        compiling: set[int] = set()

        def submit(position: int, *shared: Any) -> None:
            task = tasks[position], position in compiling
            with _losses_explained():
                future = self._executor.submit(_run, function, self._token, task, *shared)
            pending[future] = position

        # One more task is let out for each that finishes. Otherwise every task of a first batch
        # would come back empty, and be sent again with its own copy of the data.
        sent, self._heard = 0, time.monotonic()
        try:
            for wanted in range(len(tasks)):
                while wanted not in results:
                    self._check_waiting(bool(compiling))
                    while sent < len(tasks) and len(pending) < self._window:
                        submit(sent)
                        sent += 1
                    wait(pending, POLL_SECONDS, FIRST_COMPLETED)
                    for future in [each for each in pending if each.done()]:
                        position, answer = pending.pop(future), self._receive(future)
                        if answer.lacks == "data":
                            submit(position, *self._supply(answer))
                        elif answer.lacks == "code":
                            compiling.add(position)
                            submit(position)
                        else:
                            results[position] = answer.result
                            compiling.discard(position)
                            self._window += 1
                yield results.pop(wanted)
        finally:
            for future in pending:
                future.cancel()

    def release(self) -> None:
        """Have the workers let go of the shared value, as far as they still answer."""
        _release(self._token)
        holders = self._holders - {_process()}
        # Whatever has become of the executor, the results are already here.
        with suppress(Exception):
            if self._client and holders:
                self._client.run(
                    _release, self._token, on_error="ignore", callback_timeout=_ASKING_SECONDS
                )
                return
            # No task can be addressed to one worker, so they are sent until each has had one.
            end = time.monotonic() + _ASKING_SECONDS
            while holders and time.monotonic() < end:
                futures = [
                    self._executor.submit(_release, self._token, 0.01) for _ in self._holders
                ]
                holders -= {future.result(_ASKING_SECONDS) for future in futures}

    def _receive(self, future: Future[_Answer]) -> _Answer:
        with _losses_explained():
            answer = future.result()
        self._heard = self._staffed = now = time.monotonic()
        if answer.lacks != "data":
            self._holders.add(answer.process)
        if answer.compile_seconds > POLL_SECONDS and answer.process != _process():
            # Workers that compile side by side hold the run up only once.
            set_clock_back(min(answer.compile_seconds, now - self._discounted))
            self._discounted = now
        return answer

    def _supply(self, answer: _Answer) -> tuple[Any, ...]:
        """Send the shared value to the worker that asked, or else return it to go with the task."""
        if not (self._client and answer.dask_address):
            return (self._shared,)
        options = {
            "workers": [answer.dask_address],
            "callback_timeout": min(max(seconds_left(), _ASKING_SECONDS), _LONGEST_TRANSFER),
        }
        try:
            # Several tasks may have asked before the first was answered.
            if not self._client.run(_holds, self._token, **options)[answer.dask_address]:
                self._holders.add(answer.process)
                self._client.run(_hold, self._token, self._shared, **options)
        except (OSError, KeyError):
            # That worker is gone, and another will take the task.
            return (self._shared,)
        return ()

    def _check_waiting(self, compiling: bool) -> None:
        now = time.monotonic()
        silence = now - self._heard
        late = seconds_left() < 0 and not (compiling and silence < _LONGEST_COMPILATION)
        if self._client and silence > _ASKING_SECONDS and (late or now > self._asked + 1):
            self._asked = now
            # A cluster that has yet to get its first worker may be waiting in a queue.
            overdue = self._holders and now > self._staffed + _REPLACEMENT_SECONDS
            if self._has_workers():
                self._staffed = now
            elif late or overdue:
                raise WorkersLostError("the Dask cluster has no workers")
        if late and silence > _SILENT_SECONDS:
            raise WorkersLostError(f"none has answered for {silence:.0f} s")
        if late:
            check_time()

    def _has_workers(self) -> bool:
        try:
            return bool(self._client.nthreads(callback_timeout=_ASKING_SECONDS))
        except TimeoutError:
            # A busy scheduler is not a dead one.
            return self._client.status == "running"
        except (OSError, RuntimeError, AttributeError):
            return False


@contextmanager
def _losses_explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Dask's errors share no base class, and Dask need not be installed.
        from_dask = type(error).__module__.startswith("distributed.")
        if from_dask or isinstance(error, BrokenExecutor | CancelledError | ConnectionError):
            raise WorkersLostError(f"{type(error).__name__}: {error}".rstrip(": .")) from error
        raise


def _run(
    function: Callable[[Any, Any], Any], token: str, order: tuple[Any, bool], *shared: Any
) -> _Answer:
    task, may_compile = order
    if shared:
        _hold(token, *shared)
    try:
        held = shared[0] if shared else _HELD[token]
    except KeyError:
        return _Answer(_process(), lacks="data", dask_address=_dask_address())
    uncounted = time.monotonic() - clock()
    try:
        with compiling_forbidden(not may_compile):
            result = function(held, task)
    except NotCompiledError:
        return _Answer(_process(), lacks="code")
    return _Answer(_process(), result, compile_seconds=time.monotonic() - clock() - uncounted)


def _holds(token: str) -> bool:
    return token in _HELD


def _hold(token: str, shared: Any) -> None:
    _HELD.setdefault(token, shared)
    for stale in list(_HELD)[:-_MOST_HELD]:
        _HELD.pop(stale, None)


def _release(token: str, pause: float = 0.0) -> tuple[str, int]:
    _HELD.pop(token, None)
    # Long enough for another worker to take the next such task.
    time.sleep(pause)
    return _process()


def _process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


def _dask_address() -> str | None:
    with suppress(KeyError, ValueError):
        return sys.modules["distributed"].get_worker().address
    return None
