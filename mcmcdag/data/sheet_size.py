"""Refusing a sheet that would fill the memory, before it is read.

The workbook library makes room for every cell between the first and the last, so one stray cell
far away costs gigabytes. The size that a sheet declares cannot be trusted: formatting widens it,
and some programs always write A1.
"""

import io
import re
import zipfile
import zlib
from pathlib import PurePosixPath

from mcmcdag.errors import InputError

MAX_UNPACKED_BYTES = 1_000_000_000
MAX_EMPTY_CELLS = 10_000_000

# A table may well be this sparse, as when only the findings are entered.
_MOST_CELLS_PER_FILLED = 100
# The address of a cell that has content, and not only a format.
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,7})"[^>/]*+>(?!</)')
_PIECE = 1 << 22


def check_sheet_sizes(raw: bytes, names: list[str]) -> None:
    """Refuse a zipped workbook that is too large, or whose named sheets are mostly a void."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(raw))
        parts = [part for part in archive.infolist() if "/media/" not in part.filename]
        if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
            raise InputError(
                f"It unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes for a "
                "workbook. Save the table as CSV."
            )
        for name, part in _sheet_parts(archive).items():
            if name in names:
                _check_extent(archive, part, name)
    except (zipfile.BadZipFile, zlib.error, SyntaxError) as error:
        raise InputError(f"It is a damaged workbook ({error}). Copy or save it again.") from error


def _sheet_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """Return the file that holds each sheet of an XLSX workbook. Other kinds give none."""
    from defusedxml.ElementTree import fromstring

    index, links = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
    if not {index, links} <= set(archive.namelist()):
        return {}
    files = {PurePosixPath(f).name: f for f in archive.namelist() if "/worksheets/" in f}
    targets = {
        link.get("Id"): PurePosixPath(link.get("Target", "")).name
        for link in fromstring(archive.read(links))
    }
    return {
        sheet.get("name"): files[targets[value]]
        for sheet in fromstring(archive.read(index)).iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id") and targets.get(value) in files
    }


def _check_extent(archive: zipfile.ZipFile, part: str, name: str) -> None:
    filled, rest = 0, b""
    lowest = rightmost = (b"A", b"1")
    with archive.open(part) as stream:
        while piece := stream.read(_PIECE):
            # A tag that is cut in two waits for the next piece.
            whole, end, rest = (rest[-_PIECE:] + piece).rpartition(b"c>")
            if cells := _FILLED_CELL.findall(whole + end):
                filled += len(cells)
                lowest = max(lowest, cells[-1], key=lambda cell: int(cell[1]))
                rightmost = max(rightmost, *dict(cells).items(), key=lambda c: _column(c[0]))
    area = int(lowest[1]) * _column(rightmost[0])
    if area - filled > MAX_EMPTY_CELLS and area > _MOST_CELLS_PER_FILLED * filled:
        far = " and ".join(dict.fromkeys(b"".join(cell).decode() for cell in (rightmost, lowest)))
        raise InputError(
            f"Sheet {name!r} has only {filled:,} filled cells, but reaches as far as {far}, "
            f"past the limit of {MAX_EMPTY_CELLS:,} empty cells. Delete what stands far from the "
            "table, even if it is only a space."
        )


def _column(letters: bytes) -> int:
    """Return the number of a column, where A is 1."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number
