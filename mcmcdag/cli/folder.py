"""The output folder, which is checked before a run and holds one run's results at any time."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mcmcdag.errors import InputError
from mcmcdag.formats.files import FileSet, explained, read_bytes, replacing_together
from mcmcdag.interrupts import shielded, uninterrupted
from mcmcdag.posterior.posterior import Posterior

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mcmcdag.checks.firmness import Stability
    from mcmcdag.network.averaged import AveragedNetwork

DRAWS, NETWORK, REPORT = "posterior.nc", "network.nc", "report.html"
_PICTURES = ".png", ".pdf", ".svg"
# The report ends with a comment that says who wrote the folder's files, and their digests.
_RECEIPT = b"\n<!-- mcmcdag checksums "


@dataclass(frozen=True)
class Folder:
    """The files that a command is going to write.

    Attributes
    ----------
    path : Path
        The folder.
    names : tuple of str
        The files.
    writer : str or None
        Identifies a command that may replace its own earlier results, such as a resumed run,
        as far as nobody has changed them since.
    """

    path: Path
    names: tuple[str, ...]
    writer: str | None = None

    def clashes(self, repeating: bool) -> list[str]:
        """List the files in the way. When `repeating`, the writer's own are not."""
        present = [name for name in self.names if os.path.lexists(self.path / name)]
        own = self.unchanged(present, by_writer=True) if repeating and self.writer else []
        return [name for name in present if name not in own]

    def unchanged(self, names: Iterable[str], by_writer: bool = False) -> list[str]:
        """List those of `names` that are as the last run, or only this writer, left them."""
        report = read_bytes(self.path / REPORT) if (self.path / REPORT).is_file() else b""
        page, found, receipt = report.rpartition(_RECEIPT)
        if not found or not receipt.endswith(b"-->\n"):
            return []
        if by_writer and _stamp("writer", ascii(self.writer).encode()) not in receipt:
            return []
        return [
            name
            for name in names
            if (self.path / name).is_file()
            and _stamp(name, page if name == REPORT else read_bytes(self.path / name)) in receipt
        ]

    @contextlib.contextmanager
    def opened(
        self, overwrite: bool, repeating: bool = False, inputs: Iterable[Path | str | None] = ()
    ) -> Iterator[Results]:
        """Claim the folder before the work that fills it, and put in all its files afterwards."""
        check_targets([self.path / name for name in self.names], inputs)
        with (
            # One shield reaches from the end of the run to the saving of its draws.
            shielded() if DRAWS in self.names else contextlib.nullcontext(),
            created(self.path),
            replacing_together(self.path, "results", f"in {self.path}") as files,
        ):
            if not overwrite and (clashes := self.clashes(repeating)):
                raise already_there(self.path, clashes)
            results = Results(self, files)
            try:
                yield results
                results.commit()
            except BaseException:
                results.rescue_draws()
                raise


class Results:
    """The files of one run, which nobody sees until all of them are written."""

    def __init__(self, folder: Folder, files: FileSet) -> None:
        self._folder, self._files = folder, files
        self._written: list[str] = []
        self._spare_draws = contextlib.ExitStack()

    def write(self, name: str, content: str | bytes | Figure | Posterior) -> None:
        """Write text, bytes, a figure or a posterior."""
        with explained("write", self._folder.path / name):
            staged = self._files.path(name)
            if isinstance(content, str):
                staged.write_bytes(content.encode(errors="backslashreplace"))
            elif isinstance(content, bytes):
                staged.write_bytes(content)
            elif isinstance(content, Posterior):
                self._write_draws(content, staged)
            else:
                content.savefig(staged)
        self._written.append(name)

    def save(self, name: str, result: AveragedNetwork | Stability) -> None:
        """Write a result that has a `save`."""
        with explained("write", self._folder.path / name):
            _save(result, self._files.path(name))
        self._written.append(name)

    def commit(self) -> None:
        """Replace the earlier results, along with their pictures in other formats."""
        self._spare_draws.close()
        folder = self._folder
        pictures = [Path(name) for name in folder.names if name.endswith(_PICTURES)]
        others = {each.with_suffix(suffix).name for each in pictures for suffix in _PICTURES}
        others = {name for name in others - set(folder.names) if (folder.path / name).exists()}
        outdated = folder.unchanged(others)
        if REPORT in self._written:
            stamps = [_stamp(name, read_bytes(self._files.path(name))) for name in self._written]
            stamps.append(_stamp("writer", ascii(folder.writer).encode()))
            with explained("write", folder.path / REPORT), self._files.path(REPORT).open("ab") as f:
                f.write(_RECEIPT + b" ".join(stamps) + b" -->\n")
        with shielded() as shield:
            shield.drops, shield.notice = math.inf, None
            self._files.commit([*folder.names, *outdated])
        self._written.clear()
        if kept := sorted(others - set(outdated)):
            _say(f"note: Not from this run, and left as they were: {', '.join(kept)}.")

    def rescue_draws(self) -> None:
        """Keep the draws of a run whose other files failed, but never among earlier results."""
        self._spare_draws.close()
        if DRAWS not in self._written:
            return
        for target in self._places_for_draws():
            with uninterrupted(), contextlib.suppress(OSError):
                self._files.path(DRAWS).rename(target)
                _say(f"note: The results were not completed, but the draws are in {target}.")
                return

    def _places_for_draws(self) -> Iterator[Path]:
        """Yield free paths that are not among earlier results. One outside makes them private."""
        folder = self._folder.path.resolve()
        if not any(os.path.lexists(folder / name) for name in self._folder.names):
            yield folder / DRAWS
            return
        # The folder may be private, and the one above it not.
        with contextlib.suppress(OSError):
            self._files.path(DRAWS).chmod(0o600)
        yield _free_path(folder.parent / f"{folder.name}-{DRAWS}")
        yield _free_path(folder / f"rescued-{DRAWS}")

    def _link_spare_draws(self, staged: Path) -> None:
        """Give the draws a second name until the end, so that even a kill leaves them."""
        with contextlib.suppress(OSError):
            self._spare_draws.callback(_quietly, staged.chmod, staged.stat().st_mode)
            target = next(self._places_for_draws())
            target.hardlink_to(staged)
            self._spare_draws.callback(_quietly, target.unlink)

    def _write_draws(self, post: Posterior, staged: Path) -> None:
        with shielded() as shield:
            shield.drops = math.inf
            _save(post, staged)
            # A resumed run has its checkpoint, and would find these in its way.
            if not self._folder.writer:
                self._link_spare_draws(staged)
            shield.drops = 2
            shield.notice = lambda: _say("Finishing. Keep pressing Ctrl-C to save only the draws.")


def check_targets(targets: Iterable[Path], inputs: Iterable[Path | str | None]) -> None:
    """Refuse to put a result in the place of an input or of a folder."""
    protected = {os.path.realpath(path) for path in inputs if path}
    for target in targets:
        if os.path.realpath(target) in protected or target.is_dir():
            raise InputError(f"A result would replace {target}. Choose another --out.")


def already_there(folder: Path, names: list[str]) -> InputError:
    """Build the error for files that only --overwrite may replace."""
    return InputError(
        f"{folder} already holds {', '.join(names[:3])}. Choose another --out, or add --overwrite."
    )


@contextlib.contextmanager
def created(folder: Path) -> Iterator[None]:
    """Make a folder, and take it away again if the block fails and leaves it empty."""
    made = [each for each in (folder, *folder.parents) if not os.path.lexists(each)]
    try:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            reason = "It is a file" if isinstance(error, FileExistsError) else error.strerror
            raise InputError(f"Cannot write in {folder}: {reason}. Choose another --out.") from None
        yield
    except BaseException:
        with contextlib.suppress(OSError):
            for each in made:
                each.rmdir()
        raise


def _save(result: Posterior | AveragedNetwork | Stability, staged: Path) -> None:
    try:
        result.save(staged)
    except InputError as error:
        # Its message would name the hidden file.
        raise error.__cause__ or error from None


def _stamp(name: str, content: bytes) -> bytes:
    return f"{name}={hashlib.sha256(content).hexdigest()}".encode()


def _free_path(path: Path) -> Path:
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(each for each in itertools.chain([path], numbered) if not os.path.lexists(each))


def _quietly(action: Callable[..., object], *arguments: object) -> None:
    with contextlib.suppress(OSError):
        action(*arguments)


def _say(text: str) -> None:
    # A signal may have come in the middle of a write, and the terminal may have gone.
    with contextlib.suppress(OSError, RuntimeError):
        print(f"mcmcdag: {text}", file=sys.stderr)
