"""The text formats of networks: which there are, and telling them apart by content."""

import codecs
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from mcmcdag.errors import InputError, check_choice
from mcmcdag.formats import bif, pomdpx, probmodelxml, xbn, xmlbif
from mcmcdag.formats.files import PathLike, read_bytes, replacing
from mcmcdag.formats.labels import restored
from mcmcdag.formats.markup import parse
from mcmcdag.formats.tables import (
    MAX_ENTRIES,
    MAX_PARENTS,
    MAX_STATES,
    Draft,
    NodeTable,
    fault,
    quoted,
)

MAX_BYTES = 250_000_000

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
# Python's codecs for other jobs, which take quadratic time or yield what is not Unicode.
_NOT_ENCODINGS = {"idna", "punycode", "raw-unicode-escape", "unicode-escape", "utf-7"}
_DECLARED = re.compile(rb"""\s*<\?xml[^>]{0,80}?encoding\s*=\s*["']([\w.:-]+)""", re.IGNORECASE)


class Format(NamedTuple):
    """A text format."""

    title: str
    suffixes: tuple[str, ...]
    write: Callable[[Sequence[NodeTable]], str]


FORMATS = {
    "bif": Format("BIF", (".bif",), bif.write_bif),
    "xmlbif": Format("XMLBIF", (".xmlbif", ".bifxml", ".xml"), xmlbif.write_xmlbif),
    "xbn": Format("XBN", (".xbn",), xbn.write_xbn),
    "probmodelxml": Format("ProbModelXML", (".pgmx",), probmodelxml.write_probmodelxml),
    "pomdpx": Format("PomdpX", (".pomdpx",), pomdpx.write_pomdpx),
}
_SUFFIXES = {".nc": "netcdf"} | {
    suffix: name for name, known in FORMATS.items() for suffix in known.suffixes
}
_XML_READERS = {
    "bif": xmlbif.read_xmlbif,
    "analysisnotebook": xbn.read_xbn,
    "probmodelxml": probmodelxml.read_probmodelxml,
    "pomdpx": pomdpx.read_pomdpx,
}


def text_format(path: PathLike, format: str | None) -> Format | None:
    """Return the format with this name or suffix, by default that of `path`. None is netCDF."""
    if format is None and (format := Path(path).suffix.lower() or ".nc") not in _SUFFIXES:
        raise InputError(
            f"The suffix of {path} names no format for a network. End it in one of "
            f"{', '.join(_SUFFIXES)}, or give format."
        )
    word = str(format).lower()
    name = _SUFFIXES.get("." + word.lstrip("."), word)
    return FORMATS.get(check_choice("format", name, ["netcdf", *FORMATS]))


def write_tables(path: PathLike, tables: Sequence[NodeTable], format: Format) -> None:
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


def read_tables(path: PathLike) -> tuple[list[NodeTable], list[str]]:
    """Return the network in a file of any format, and notices of what else the file holds."""
    raw = read_bytes(path, MAX_BYTES + 1)
    try:
        if len(raw) > MAX_BYTES:
            raise InputError(f"It is past the limit of {MAX_BYTES:,} bytes for a network as text.")
        text = _decoded(raw)
        draft = _draft(text)
        return restored(draft.finish(), text), draft.notices
    except InputError as error:
        raise InputError(f"Cannot read {path}. {error}") from error


def _draft(text: str) -> Draft:
    if re.match(r"\s*<", text):
        root = parse(text)
        if (tag := root.tag.lower()) in _XML_READERS:
            return _XML_READERS[tag](root)
        found = "a GeNIe .xdsl model" if tag == "smile" else f"the element {quoted(root.tag)}"
        raise _foreign(root.line, f"it holds {found}")
    if bif.START.search(text):
        return bif.read_bif(text)
    start = text[:200].strip().partition("\n")[0]
    raise _foreign(1, f"it starts with {quoted(start)}" if start else "it is empty")


def _foreign(line: int, cause: str) -> InputError:
    titles = ", ".join(each.title for each in FORMATS.values())
    return fault(
        line,
        f"{cause}, so it is not a file that mcmcdag saved, scores in .jkl, or a network in one of "
        f"{titles}. For a table of data, use read_table",
    )


def _decoded(raw: bytes) -> str:
    """Return a file's text with Unix line ends. Only XML can declare its encoding."""
    import chardet

    if declared := _DECLARED.match(raw):
        encoding = declared[1].decode()
    else:
        found = chardet.detect(raw, include_encodings=_ENCODINGS, max_bytes=len(raw) + 1)
        encoding = found["encoding"] or "utf-8"
    try:
        if codecs.lookup(encoding).name in _NOT_ENCODINGS:
            raise LookupError(encoding)
        text = raw.decode(encoding)
    except (LookupError, ValueError) as error:
        line = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
        if declared:
            cause = f"it cannot be read in the declared encoding {quoted(encoding)}"
            raise fault(line, f"{cause}. Correct the declaration") from error
        raise _foreign(line, "it is not text in UTF-8, UTF-16 or Windows-1252") from error
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
