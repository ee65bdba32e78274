"""Writing a file, or a set of files, so that a failure never damages what it replaces."""

import hashlib
import os
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from mcmcdag.errors import InputError
from mcmcdag.formats.locks import LockedError, clear_abandoned, locked
from mcmcdag.interrupts import uninterrupted

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    """Return a user's path, with any ``~`` expanded."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file, not {type(path).__name__}.")
    return Path(path).expanduser()


def read_bytes(path: PathLike, size: int = -1) -> bytes:
    """Return a file's first `size` bytes, or all of them."""
    with explained("read", path), as_path(path).open("rb") as file:
        return file.read(size)


@contextmanager
def explained(verb: str, path: object) -> Iterator[None]:
    """Turn the system's errors into ones that name the user's path."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot {verb} {path}: {error.strerror or error}.") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path to write, which takes the place of `path` once it is complete."""
    target = as_path(path)
    with explained("write", path):
        if target.exists() and not target.is_file():
            # A pipe or a device is written to, never replaced.
            yield target
            return
        target = target.resolve()
        with _hidden_files(target.parent, uuid.uuid4().hex[:12]) as stem:
            scratch = Path(f"{stem}.part{target.suffix}")
            # Until it has the permissions of the file it replaces, nobody else may read it.
            scratch.touch(0o600 if target.exists() else 0o666)
            yield scratch
            _flush(scratch)
            _copy_permissions(target, scratch)
            scratch.replace(target)


@contextmanager
def reserved(path: PathLike) -> Iterator[None]:
    """Make sure that a file can be written, and refuse it to any other run meanwhile."""
    target = as_path(path).resolve()
    key = hashlib.sha256(os.fsencode(target.name.casefold())).hexdigest()[:12]
    with _claim(target.parent, key, path):
        yield


class FileSet:
    """Files of one folder that replace their forerunners together, or not at all.

    They are written in a hidden folder. On `commit`, all the old files leave before any new one
    comes in, so that old and new are never seen together. If the process is killed between those
    renames, whoever writes in the folder next completes them.
    """

    def __init__(self, folder: Path, stem: Path) -> None:
        self._folder, self._stem = folder, stem
        self._staged = stem.with_suffix(".staged")

    def path(self, name: str) -> Path:
        """Return where to write the file that is to be called `name`."""
        self._staged.mkdir(0o700, exist_ok=True)
        return self._staged / name

    def commit(self, names: Iterable[str]) -> None:
        """Replace the files `names` by those written. One that was not written is removed."""
        old, ready = self._stem.with_suffix(".old"), self._stem.with_suffix(".ready")
        moves = [(self._folder / name, old / name) for name in names]
        moves = [(source, target) for source, target in moves if os.path.lexists(source)]
        with uninterrupted(), explained("replace the files in", self._folder):
            for file in self._staged.iterdir():
                _flush(file)
            for source, _ in moves:
                _copy_permissions(source, self.path(source.name))
            old.mkdir(0o700)
            moves.append((self._staged, ready))
            moves += [(ready / new.name, self._folder / new.name) for new in self._staged.iterdir()]
            done = []
            try:
                for source, target in moves:
                    source.replace(target)
                    done.append((source, target))
            except OSError:
                # Windows will not move a file that is open, as in a spreadsheet.
                for source, target in reversed(done):
                    target.replace(source)
                raise
            _clear(self._stem)


@contextmanager
def replacing_together(folder: Path, key: str, shown: object) -> Iterator[FileSet]:
    """Yield a `FileSet`. Meanwhile another run with the same `key` is refused, naming `shown`."""
    with _claim(folder, key, shown) as stem:
        yield FileSet(folder, stem)


@contextmanager
def _claim(folder: Path, key: str, shown: object) -> Iterator[Path]:
    with ExitStack() as stack:
        try:
            with explained("write", shown):
                stem = stack.enter_context(_hidden_files(folder, key))
        except LockedError:
            raise InputError(
                f"Another run is writing {shown}. Wait for it to end, or choose another path."
            ) from None
        yield stem


@contextmanager
def _hidden_files(folder: Path, key: str) -> Iterator[Path]:
    """Yield a stem for files that are removed afterwards, or by the next run after a kill."""
    stack = ExitStack()
    try:
        with uninterrupted():
            clear_abandoned(folder, _clear)
            stem = stack.enter_context(locked(folder, key))
            _clear(stem)
            stack.callback(_clear, stem)
        yield stem
    finally:
        with uninterrupted():
            stack.close()


def _clear(stem: Path) -> None:
    """Remove the hidden files of `stem`, after completing or undoing a commit that was cut off."""
    ready, old = stem.with_suffix(".ready"), stem.with_suffix(".old")
    wanted = ready if ready.is_dir() else old
    for file in list(wanted.iterdir()) if wanted.is_dir() and not wanted.is_symlink() else ():
        if not os.path.lexists(stem.parent / file.name):
            file.replace(stem.parent / file.name)
    # The old files go first: without the mark that the new ones are in, they would be put back.
    for folder in (old, ready, stem.with_suffix(".staged")):
        shutil.rmtree(folder, ignore_errors=True)
    for file in stem.parent.glob(f"{stem.name}.part*"):
        file.unlink(missing_ok=True)


def _flush(file: Path) -> None:
    """Wait for the disk. A network folder may report only now that it is full."""
    with file.open("rb+") as written:
        os.fsync(written.fileno())


def _copy_permissions(old: Path, new: Path) -> None:
    # There may be no old file, and some network folders have no permissions to set.
    with suppress(OSError):
        status = old.stat()
        if hasattr(os, "chown"):
            with suppress(OSError):
                os.chown(new, -1, status.st_gid)
                os.chown(new, status.st_uid, -1)
        new.chmod(stat.S_IMODE(status.st_mode))
