"""Writing a file so that a failure never damages the one it replaces."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mcmcdag.errors import InputError

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    """Return a user's path, with any ``~`` expanded."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file, not {type(path).__name__}.")
    return Path(path).expanduser()


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path to write, which takes the place of `path` once it is complete."""
    target = as_path(path).resolve()
    scratch = target.with_name(f".{uuid.uuid4().hex[:12]}.part{target.suffix}")
    try:
        scratch.touch()
        try:
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def read_bytes(path: PathLike, size: int = -1) -> bytes:
    """Return a file's first `size` bytes, or all of them."""
    try:
        with as_path(path).open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
