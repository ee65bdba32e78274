"""Splitting a text file into cells."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Any

import pandas as pd

from mcmcdag.data.header import (
    SAMPLE_ROWS,
    Row,
    find_header,
    first_data_row,
    numbered_names,
    usual_width,
)
from mcmcdag.data.levels import tidy
from mcmcdag.data.notation import decimal_mark
from mcmcdag.errors import InputError

_SEPARATORS = ("\t", ";", ",", "|", " ")
_MANY_COLUMNS = 100
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


@dataclass(frozen=True)
class Grid:
    """The cells of a file, and what was learnt while splitting them."""

    cells: pd.DataFrame
    names: list[str]
    titles: list[Row]
    notes: list[str]
    missing_seen: list[str]
    decimal: str | None = None
    semicolons: bool = False


def plain_text(raw: bytes, encoding: str | None) -> tuple[bytes, str | None]:
    """Return the text of a file as UTF-8 with Unix line ends, and its encoding if that is a guess.

    Unicode shows in the bytes themselves, whereas almost any bytes pass for Windows-1252.
    """
    guess = None
    # ASCII needs no search, which would take a third of the time. UTF-16 has zeros between it.
    if encoding is None and (b"\0" in raw or not raw.isascii()):
        import chardet

        encoding = chardet.detect(raw, include_encodings=_ENCODINGS, max_bytes=len(raw))["encoding"]
        if encoding and not encoding.lower().startswith("utf") and not raw.isascii():
            guess = encoding
    try:
        text = raw.decode(encoding or "utf-8")
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"It is not text in a known encoding ({error}). Save it as CSV in UTF-8 or as XLSX, "
            "or use read_table(encoding=...)."
        ) from error
    text = text.removeprefix("\ufeff").replace("\0", "").rstrip("\x1a")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return (text if text.endswith("\n") else text + "\n").encode(), guess


def split_text(
    text: bytes,
    missing: list[str],
    sep: str | None,
    decimal: str | None,
    has_header: bool,
    header_row: int | None,
) -> Grid:
    """Find the separator and the header of `text`, and split the rows below it."""
    if told := re.match(rb'"?sep=([!-~\t])"?\n', text):
        sep, text = sep or told[1].decode(), text[told.end() - 1 :]
    sep, rows, at = _layout(text, sep, has_header, header_row)
    if has_header:
        header, sample = rows[at], rows[at + 1 :]
        names = _names(header, sample)
    else:
        # The first row sets the width, and an empty last cell may be only a closing separator.
        header, sample = replace(rows[at], last_line=rows[at].line - 1), rows[at:]
        last = len(header.cells) - 1
        last_used = any(any(row.cells[last:]) for row in sample)
        names = numbered_names([True] * last + [last_used])
    full = (row.cells for row in sample if len(row.cells) >= len(names))
    distinct = [list(dict.fromkeys(column)) for column in zip(*full, strict=False)]
    decimal = decimal or decimal_mark(zip(names, distinct, strict=False), sep == ";")
    # Words that repeat are quickest to read, and to tidy later, as categories. But in a table that
    # is wider than long, what pandas does for each column costs more than the cells.
    wide = len(names) > _MANY_COLUMNS and len(names) > text.count(b"\n")
    worded = {
        at
        for at, cells in enumerate([] if wide else distinct)
        if 2 * len(cells) < len(sample) and any(c[:1].isalpha() and c not in missing for c in cells)
    }

    start = sum(map(len, islice(io.BytesIO(text), header.last_line)))
    mark = re.escape(sep).encode()
    body = text[start - 1 :] if start else b"\n" + text
    body = re.sub(rb'\n(?:[ \t%b]|""|\xc2\xa0)*+(?=\n)' % mark, b"", body)
    width = max([len(names), *(len(row.cells) for row in sample)])
    blanks: Any = ["", *missing]
    if worded:
        blanks = {at: [] if at in worded else blanks for at in range(width)}
    try:
        # A column of mixed types is settled later, from its distinct values.
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            cells = pd.read_csv(
                io.BytesIO(body),
                sep=r"\s+" if sep == " " else sep,
                header=None,
                names=range(width),
                dtype=dict.fromkeys(worded, "category") or None,
                na_values=blanks,
                low_memory=not wide,
                keep_default_na=False,
                decimal="," if decimal == "," else ".",
                skipinitialspace=b'"' in body and f'{sep} "'.encode() in body,
            )
    except pd.errors.ParserError as error:
        _check_widths(text, sep, header, names)
        raise InputError(f"Its rows cannot be split into cells: {str(error).strip()}.") from error
    if width > len(names) or not _plainly_even(body, sep, cells):
        _check_widths(text, sep, header, names)
    seen = [word for word in missing if _stands_alone(word.encode(), mark, body)]
    if seen and not any(cells[at].hasnans for at in range(width) if at not in worded):
        seen = []
    cells = cells.iloc[:, : len(names)] if width > len(names) else cells
    return Grid(cells, names, rows[:at], [], seen, decimal, sep == ";")


def _plainly_even(body: bytes, sep: str, cells: pd.DataFrame) -> bool:
    """Tell cheaply that each line was one whole row. pandas pads short ones without a word."""
    quoted, last = b'"' in body, cells.iloc[:, -1]
    if quoted and len(cells) != body.count(b"\n") - 1:
        return False
    if not (last.hasnans or (last.dtype.kind == "O" and (last == "").any())):
        return True
    return not quoted and sep != " " and body.count(sep.encode()) == cells.size - len(cells)


def _stands_alone(word: bytes, mark: bytes, body: bytes) -> bool:
    """Tell whether `word` is a cell of `body`. Looking for single letters first is far quicker."""
    edge, pattern = rb'[\n" %b]' % mark, re.escape(word)
    alone = rb"%b(?<=%b%b)%b" % (pattern, edge, pattern, edge)
    return all(letter in body for letter in word) and bool(re.search(alone, body))


def _rows(text: bytes, sep: str) -> Iterator[tuple[list[str], int, int]]:
    """Yield the cells, first line and last line of each row that is not empty."""
    lines: Iterator[str] = map(bytes.decode, io.BytesIO(text))
    if sep == " ":
        lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield cells, line, reader.line_num
            line = reader.line_num + 1
    except csv.Error as error:
        raise _open_quote(line) from error


def _layout(
    text: bytes, sep: str | None, has_header: bool, header_row: int | None
) -> tuple[str, list[Row], int]:
    """Return the separator that splits the first rows most evenly, those rows and the header."""
    trials, faults = [], []
    for mark in _SEPARATORS if sep is None else (sep,):
        try:
            first = list(islice(_rows(text, mark), _sample_rows(text) + (header_row or 0)))
        except InputError as fault:
            faults.append(fault)
            continue
        rows = [Row(*row) for row in first if header_row is None or row[1] >= header_row]
        if not rows:
            raise InputError(f"It holds no table from line {header_row or 1} on.")
        trials.append((_evenness(rows, mark), mark, first))
    trials.sort(key=lambda trial: -trial[0])
    if faults and not (trials and trials[0][0]):
        raise faults[0]
    faults = []
    for share, mark, first in trials:
        if share < 0.65 * trials[0][0]:
            break
        rows = [Row(_tidied(cells), *lines) for cells, *lines in first]
        rows = [row for row in rows if row.filled]
        if not has_header:
            return mark, rows, first_data_row(rows)
        try:
            at = find_header(rows, header_row)
            _names(rows[at], rows[at + 1 :])
            return mark, rows, at
        except InputError as fault:
            faults.append(fault)
    raise faults[0]


def _tidied(cells: list[str]) -> list[str]:
    return list(map(str.strip if "".join(cells).isascii() else tidy, cells))


def _sample_rows(text: bytes) -> int:
    """Return how many rows to study. A very wide table shows its layout in few."""
    width = max(map(io.BytesIO(text).readline().count, b",;\t|"))
    return min(max(100_000 // (width + 1), 20), SAMPLE_ROWS)


def _evenness(rows: list[Row], sep: str) -> float:
    """Return the share of rows that `sep` splits alike, less if it may be part of the cells."""
    width = usual_width(rows)
    # What stands above an early row that is not split at all is a title, and proves nothing.
    early = rows[: min(10, len(rows) - 1)]
    start = max((at for at, row in enumerate(early) if len(row.cells) == 1), default=0)
    even = [row.cells for row in rows[start:] if len(row.cells) == width > 1]
    pairs = (pair for cells in even for pair in pairwise(cells))
    decimals = sep == "," and all(a[-1:].isdigit() and b[:1].isdigit() for a, b in pairs)
    # A tab or half a pair of quotation marks inside a cell is the trace of a wrong split.
    marked = (cells for cells in even if "\t" in (line := "".join(cells)) or '"' in line)
    torn = sum(any("\t" in c.strip() or c.count('"') % 2 for c in cells) for cells in marked)
    weight = 0.4 if decimals else 0.7 if sep == " " else 1
    return weight * (len(even) - 0.6 * torn) / len(rows)


def _names(header: Row, sample: list[Row]) -> list[str]:
    """Return one name a column, with an empty one for the row names that R leaves unheaded."""
    names = header.cells
    wide = [row for row in sample if any(row.cells[len(names) :])]
    if not wide:
        return names
    one_more = sum(len(row.cells) == len(names) + 1 > 2 for row in sample)
    if 2 * one_more > len(sample) == len({row.cells[0] for row in sample}):
        return ["", *names]
    raise _uneven(wide[0].line, len(wide[0].cells), header, names)


def _check_widths(text: bytes, sep: str, header: Row, names: list[str]) -> None:
    """Refuse rows whose cells cannot be matched with the names."""
    needed = max(at + 1 for at, name in enumerate(names) if name)
    footer = None
    for cells, line, last_line in _rows(text, sep):
        if line <= header.last_line:
            continue
        # Two stray quotation marks would make one cell of all the rows between them.
        if last_line > line and any(c.count(sep) >= max(needed - 1, 2) for c in cells if "\n" in c):
            raise _open_quote(line)
        if len(cells) == 1 < needed:
            footer = footer or _uneven(line, 1, header, names)
        elif footer or len(cells) < needed or any(map(str.strip, cells[len(names) :])):
            raise footer or _uneven(line, len(cells), header, names)


def _uneven(line: int, cells: int, header: Row, names: list[str]) -> InputError:
    model = "row" if header.last_line < header.line else "header"
    noun = "cell" if cells == 1 else "cells"
    return InputError(
        f"Line {line} has {cells} {noun}, but the {model} on line {header.line} "
        f"({header}) is for {len(names)}. Give each row one cell a column, with quotes around any "
        "that holds the separator, or use read_table(sep=..., header_row=...) or header=False."
    )


def _open_quote(line: int) -> InputError:
    return InputError(f'A quotation mark (") on line {line} is not closed. Close or remove it.')
