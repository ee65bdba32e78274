"""The output folder, which is checked before a run and never loses earlier results unasked."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mcmcdag.errors import InputError
from mcmcdag.formats.files import read_bytes, replacing
from mcmcdag.posterior.posterior import Posterior

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RECEIPT = ".mcmcdag-checksums"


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
        Identifies a command that may replace its own earlier results, such as a resumed run.
        It leaves a receipt, by which it knows the files that nobody has changed since.
    """

    path: Path
    names: tuple[str, ...]
    writer: str | None = None

    def clashes(self, repeating: bool) -> list[str]:
        """List the files in the way. When `repeating`, the writer's own are not."""
        present = [name for name in self.names if os.path.lexists(self.path / name)]
        own = self._receipt() if repeating else b""
        return [name for name in present if not (own and self._stamp(name) in own)]

    @contextlib.contextmanager
    def opened(
        self, overwrite: bool, repeating: bool = False, inputs: Iterable[Path | str | None] = ()
    ) -> Iterator[None]:
        """Make sure that the files can be written, before the work that fills them."""
        protected = {os.path.realpath(path) for path in inputs if path}
        for target in (self.path / name for name in self.names):
            if os.path.realpath(target) in protected or target.is_dir():
                raise InputError(f"A result would replace {target}. Choose another --out.")
        if not overwrite and (clashes := self.clashes(repeating)):
            raise InputError(
                f"{self.path} already holds {', '.join(clashes[:3])}. "
                "Choose another --out, or add --overwrite."
            )
        made = [each for each in (self.path, *self.path.parents) if not os.path.lexists(each)]
        try:
            self._probe()
            yield
        except BaseException:
            with contextlib.suppress(OSError):
                for each in made:
                    each.rmdir()
            raise

    def write(self, name: str, content: str | Figure | Posterior) -> None:
        """Write text, a figure or a posterior."""
        with replacing(self.path / name) as scratch:
            if isinstance(content, str):
                scratch.write_bytes(content.encode(errors="backslashreplace"))
            elif hasattr(content, "savefig"):
                content.savefig(scratch)
            else:
                content.save(scratch)
        if self.writer:
            with (self.path / _RECEIPT).open("ab") as receipt:
                receipt.write(self._stamp(name) + b"\n")

    def _probe(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
        except OSError as error:
            reason = "It is a file" if isinstance(error, FileExistsError) else error.strerror
            raise InputError(
                f"Cannot write in {self.path}: {reason}. Choose another --out."
            ) from None

    def _receipt(self) -> bytes:
        return read_bytes(self.path / _RECEIPT) if (self.path / _RECEIPT).is_file() else b""

    def _stamp(self, name: str) -> bytes:
        signed = ascii(self.writer).encode() + read_bytes(self.path / name)
        return hashlib.sha256(signed).hexdigest().encode()
