"""Unpacking a compressed file, up to a limit."""

import importlib
import io
import zipfile
from typing import IO

from mcmcdag.data.audit import listed
from mcmcdag.errors import InputError

MAX_BYTES = 250_000_000
ZIP = b"PK\x03\x04"

_MODULES = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "lzma"} | {
    b"BZh%d1AY&SY" % level: "bz2" for level in range(1, 10)
}
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
_PIECE = 1 << 24


def unpacked(raw: bytes) -> bytes:
    """Return the one file inside gzip, bzip2, xz or zip. Anything else is returned as it is."""
    try:
        if raw.startswith(ZIP):
            return _unzipped(raw)
        for signature, module in _MODULES.items():
            if raw.startswith(signature):
                return _limited(importlib.import_module(module).open(io.BytesIO(raw)))
    except InputError:
        raise
    # Each library has errors of its own, with no common base.
    except Exception as error:
        raise InputError(
            f"It is a damaged or protected archive or workbook ({error}). Copy or save it again."
        ) from error
    return raw


def _unzipped(raw: bytes) -> bytes:
    archive = zipfile.ZipFile(io.BytesIO(raw))
    if _WORKBOOK_PARTS.intersection(archive.namelist()):
        return raw
    # macOS adds hidden files of its own.
    names = [n for n in archive.namelist() if n.rpartition("/")[2][:1] not in ("", ".")]
    if len(names) != 1:
        raise InputError(
            f"It is an archive of {len(names)} files ({listed(map(repr, names), 5)}). "
            "Unpack it, and give the one that holds the table."
        )
    return _limited(archive.open(names[0]))


def _limited(stream: IO[bytes]) -> bytes:
    content = io.BytesIO()
    with stream:
        while piece := stream.read(_PIECE):
            if content.tell() + len(piece) > MAX_BYTES:
                raise InputError(
                    f"It unpacks to more than the limit of {MAX_BYTES:,} bytes for a compressed "
                    "file. Unpack it first: a plain file has no limit."
                )
            content.write(piece)
    return content.getvalue()
