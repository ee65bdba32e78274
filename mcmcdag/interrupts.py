"""Keeping Ctrl-C and a request to terminate from cutting short what must be finished."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
Handler = Callable[[int, Any], Any]


@contextmanager
def handling(handler: Handler, wanted: Callable[[Any], bool]) -> Iterator[None]:
    """Take over the stop signals whose present handlers are `wanted`."""
    previous = {}
    try:
        # Python handles signals on the main thread alone.
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                if wanted(present := signal.getsignal(number)):
                    previous[number] = present
                    signal.signal(number, handler)
        yield
    finally:
        for number, present in previous.items():
            signal.signal(number, present)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off any stop signal until the block has ended."""
    received: list[int] = []
    try:
        with handling(lambda number, _: received.append(number), _has_effect):
            yield
    finally:
        for number in dict.fromkeys(received):
            signal.raise_signal(number)


def _has_effect(handler: Any) -> bool:
    return callable(handler) or handler == signal.SIG_DFL


class Shield:
    """Drops interrupts while a result that took long to compute is on its way to safety.

    Attributes
    ----------
    drops : float
        How many more to drop. None are until this is raised.
    notice : callable or None
        Called for each that is dropped.
    """

    def __init__(self) -> None:
        self.drops = 0.0
        self.notice: Callable[[], Any] | None = None


_THREAD = threading.local()


@contextmanager
def shielded() -> Iterator[Shield]:
    """Yield a `Shield`. Nested blocks share one, so that no gap opens between them."""
    if outer := getattr(_THREAD, "shield", None):
        yield outer
        return
    shield = Shield()

    def handle(number: int, frame: Any) -> None:
        if not shield.drops:
            raise KeyboardInterrupt
        shield.drops -= 1
        if shield.notice:
            shield.notice()

    try:
        _THREAD.shield = shield
        # A program's own handlers may do more than interrupt, so they stay.
        with handling(handle, lambda present: present is signal.default_int_handler):
            yield shield
    finally:
        _THREAD.shield = None
