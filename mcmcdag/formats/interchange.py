"""The text formats of networks: which there are, and telling them apart by content."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mcmcdag.errors import InputError
from mcmcdag.formats import bif
from mcmcdag.formats.files import PathLike, read_bytes, replacing
from mcmcdag.formats.labels import restored
from mcmcdag.formats.tables import MAX_ENTRIES, MAX_PARENTS, MAX_STATES, Table, fault, quoted

MAX_BYTES = 250_000_000

_DECLARED = re.compile(rb"""\s*<\?xml[^>]{0,80}?encoding\s*=\s*["']([\w.:-]+)""")


class Format(NamedTuple):
    """A text format."""

    title: str
    suffixes: tuple[str, ...]
    write: Callable[[Sequence[Table]], str]


FORMATS = {
    "bif": Format("BIF", (".bif",), bif.write_bif),
}


def write_tables(path: PathLike, tables: Sequence[Table], format: Format) -> None:
    """Write a network atomically, unless it is past a limit on what `read_tables` reads."""

    def check(size: int, limit: int, what: str) -> None:
        if size > limit:
            raise InputError(
                f"This network has {size:,} {what}, and the limit for {format.title} is "
                f"{limit:,}. Save it as a .nc file."
            )

    check(sum(table.values.size for table in tables), MAX_ENTRIES, "probabilities")
    check(sum(len(table.states) for table in tables), MAX_STATES, "states")
    check(max(len(table.parents) for table in tables), MAX_PARENTS, "parents of one node")
    content = format.write(tables).encode()
    check(len(content), MAX_BYTES, "bytes")
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def read_tables(path: PathLike) -> tuple[list[Table], list[str]]:
    """Return the network in a file of any format, and notices of what else the file holds."""
    raw = read_bytes(path, MAX_BYTES + 1)
    try:
        if len(raw) > MAX_BYTES:
            raise InputError(f"It is past the limit of {MAX_BYTES:,} bytes for a network as text.")
        text = _decoded(raw)
        if bif.START.match(text):
            draft = bif.read_bif(text)
        else:
            raise fault(1, f"{quoted(text)} starts no file that mcmcdag saved")
        return restored(draft.finish(), text), draft.notices
    except InputError as error:
        raise InputError(f"Cannot read {path}. {error}") from error


def _decoded(raw: bytes) -> str:
    import chardet

    usual = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
    if declared := _DECLARED.match(raw):
        encoding = declared[1].decode()
    else:
        encoding = chardet.detect(raw, include_encodings=usual, max_bytes=len(raw) + 1)["encoding"]
    return raw.decode(encoding or "utf-8", errors="replace")
