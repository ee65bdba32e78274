"""Locks that end with their process and leave no file, and clearing up after a killed holder.

All hidden files are named ``.mcmcdag-KEY.*``, and belong to whoever holds ``.mcmcdag-KEY.lock``.
Filelock's own lock files are never removed, so only its call to the system is used.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = ".mcmcdag-"
# Someone who is only clearing up holds a lock for a moment.
_TRIES, _PAUSE_SECONDS = 5, 0.05
_HELD: dict[Path, int] = {}


class LockedError(Exception):
    """Another run holds the lock."""


@contextmanager
def locked(folder: Path, key: str) -> Iterator[Path]:
    """Hold a lock in `folder`, and yield the stem for the holder's hidden files."""
    path = folder.resolve() / f"{_PREFIX}{key}.lock"
    for _ in range(_TRIES):
        if _acquire(path, if_unsupported=True):
            break
        time.sleep(_PAUSE_SECONDS)
    else:
        raise LockedError
    try:
        yield path.with_suffix("")
    finally:
        _release(path)


def clear_abandoned(folder: Path, clear: Callable[[Path], None]) -> None:
    """Call `clear` on the stem of each lock in `folder` whose holder has died."""
    for path in folder.resolve().glob(f"{_PREFIX}*.lock"):
        with suppress(OSError):
            if _acquire(path, if_unsupported=False):
                try:
                    clear(path.with_suffix(""))
                except BaseException:
                    # The lock's file stays, for the next run to try again.
                    os.close(_HELD.pop(path))
                    raise
                _release(path)


def _acquire(path: Path, if_unsupported: bool) -> bool:
    """Try to lock. Some network folders cannot, and `if_unsupported` is then the answer."""
    from filelock import lock_descriptor

    # On some network folders a process never conflicts with itself.
    if path in _HELD:
        return False
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), 0o666)
    won = False
    try:
        # The last holder may have removed the file since it was opened.
        won = lock_descriptor(descriptor, blocking=False) and os.path.samestat(
            os.fstat(descriptor), path.stat()
        )
    except FileNotFoundError:
        pass
    except OSError:
        won = if_unsupported
    finally:
        if won:
            _HELD[path] = descriptor
        else:
            os.close(descriptor)
    return won


def _release(path: Path) -> None:
    descriptor = _HELD.pop(path)
    # Windows removes no open file, so it spares a new holder's. Elsewhere the lock must outlast it.
    if os.name == "nt":
        os.close(descriptor)
    with suppress(OSError):
        path.unlink()
    if os.name != "nt":
        os.close(descriptor)


def _forget_in_child() -> None:
    """Keep a forked worker that outlives a killed run from holding the run's locks."""
    while _HELD:
        os.close(_HELD.popitem()[1])


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
