"""One time limit for a whole call, which every stage under it can consult.

The clock may end a call or refuse it. It never changes what is computed.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from mcmcdag.errors import InputError
from mcmcdag.jit import clock

# However short the limit, work that ends this soon is not refused: loading code takes as long.
_GRACE_SECONDS = 2.0
# Estimates can be out by about this factor, so work that might fit is tried.
_ESTIMATE_ERROR = 2.0


class OutOfTimeError(InputError):
    """Work without which there is no result does not fit in `max_time`."""


class Deadline(NamedTuple):
    """The user's `max_time`, when on `clock` work should end, and when it is given up."""

    max_time: float
    end: float
    cutoff: float


_NO_DEADLINE = Deadline(math.inf, math.inf, math.inf)
_CURRENT = ContextVar("deadline", default=_NO_DEADLINE)


@contextmanager
def time_limit(max_time: float, less: float = 0.0) -> Iterator[Deadline]:
    """Limit the block to `max_time`, and to any enclosing limit, `less` some seconds."""
    now, outer = clock(), _CURRENT.get()
    end = min(now + max_time, outer.end) - less
    cutoff = min(max(end, now + _GRACE_SECONDS), outer.cutoff)
    deadline = Deadline(max_time if outer.max_time == math.inf else outer.max_time, end, cutoff)
    with under(deadline):
        yield deadline


@contextmanager
def under(deadline: Deadline = _NO_DEADLINE) -> Iterator[None]:
    """Put `deadline`, or none at all, in the place of the present one."""
    token = _CURRENT.set(deadline)
    try:
        yield
    finally:
        _CURRENT.reset(token)


def seconds_left() -> float:
    """Return the time until work is given up."""
    return _CURRENT.get().cutoff - clock()


def check_time(work: str = "Scoring", estimate: float = 0.0) -> None:
    """Refuse to go on if the time is up, or if `work` needs an `estimate` far beyond it."""
    left, max_time = seconds_left(), _CURRENT.get().max_time
    if estimate <= _ESTIMATE_ERROR * left:
        return
    if estimate and left > 0:
        cause = f"needs an estimated {math.ceil(estimate):,} s more, which does not fit in"
    else:
        cause = "did not end within"
    raise OutOfTimeError(
        f"{work} {cause} max_time ({max_time:g} s). Raise max_time, lower max_parents, "
        "or use fewer columns."
    )
