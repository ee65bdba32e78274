"""Making --max-time hold for a whole command, from its start to its last file."""

import _thread
import importlib
import math
import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import click

from mcmcdag.deadline import Deadline, seconds_left, time_limit
from mcmcdag.jit import clock

PICTURE_SECONDS = 1.0
# On the machine where the report's time was measured, importing the plots took this long.
_IMPORT_SECONDS = 0.5
_POLL_SECONDS = 0.05
# Under a limit too short for both, the work is worth more than ending on time.
_MOST_FOR_WRITING = 0.7


def command_limit(max_time: float | None) -> AbstractContextManager[Deadline]:
    """Limit the command if the user asked, counting the time that Python took to start."""
    return time_limit(max_time or math.inf, less=click.get_current_context().obj or 0.0)


def leaving_time(seconds: float) -> AbstractContextManager[Deadline]:
    """End the block so that `seconds` of the command's limit are left for writing."""
    return time_limit(math.inf, less=max(min(seconds, _MOST_FOR_WRITING * seconds_left()), 0))


def report_seconds(nodes: int) -> float:
    """Guess how long the files of a run take to write, on this machine and under its load.

    The gauge is the import of the plots, which is then out of the way.
    """
    began = clock()
    importlib.import_module("mcmcdag.plots")
    slowness = min(max((clock() - began) / _IMPORT_SECONDS, 0.7), 3)
    return slowness * (2 + nodes / 100)


@contextmanager
def interrupted_when_late() -> Iterator[None]:
    """Act as Ctrl-C when the time is up, for work that does not look at the clock."""
    cutoff, done = clock() + seconds_left(), threading.Event()

    def watch() -> None:
        while not done.wait(_POLL_SECONDS):
            if clock() >= cutoff:
                # A command in the background ignores SIGINT.
                _thread.interrupt_main(signal.SIGTERM)
                return

    if cutoff < math.inf and threading.current_thread() is threading.main_thread():
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()
