"""Reading a table from a file, as people save them, or from another library."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd

from mcmcdag.data import workbook
from mcmcdag.data.audit import listed
from mcmcdag.data.cells import blank_na_values, blank_notes, settle_types, unsettled, whole_as_int
from mcmcdag.data.compressed import unpacked
from mcmcdag.data.delimited import Grid, plain_text, split_text
from mcmcdag.data.frames import as_frame
from mcmcdag.data.labels import ValueLabels, apply_labels
from mcmcdag.data.levels import tidy
from mcmcdag.data.missing import NaValues
from mcmcdag.data.typed_files import read_typed, typed_format
from mcmcdag.errors import InputError, check_choice, check_count
from mcmcdag.formats.files import PathLike, as_path, read_bytes


class _OtherFrame(Protocol):
    """A data frame of a library such as polars or Arrow."""

    @property
    def schema(self) -> Any: ...


TableLike: TypeAlias = pd.DataFrame | PathLike | np.ndarray | Mapping[Any, Any] | _OtherFrame

# Keys in DataFrame.attrs: the reader's notes for the audit, that the user said what is missing,
# and that the letters may be garbled.
READER_NOTES, OWN_NA_VALUES = "mcmcdag", "mcmcdag_na_values"
GUESSED_ENCODING = "mcmcdag_guessed_encoding"

# A sentence, a label or a footnote, where a lone word would be an observation.
_REMARK = re.compile(r"\S+ \S+ \S|[^\d:]+:|[*†©`]|# ")
_NEVER_OPENED = {
    rb"\x80[\x02-\x05]": "a pickle, which could run any code and so is never opened",
    rb"RD[AX][23]\n|X\n\x00\x00\x00[\x02\x03]": "in R's own format",
}


def read_table(
    path: TableLike,
    *,
    na_values: Iterable[Any] | Mapping[Any, Any] | None = None,
    sheet: str | int | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    header: bool = True,
    header_row: int | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a table from text, a workbook, Stata, SPSS, SAS, Parquet or Feather.

    The format, compression, separator, decimal mark, encoding and header are found from the
    content. Titles and empty rows are skipped, and an unnamed first column becomes the index.
    Labelled codes become categories, and declared missing codes become blanks. What was done
    travels with the result, and is shown in the audit of anything that is scored from it.

    Parameters
    ----------
    path : str, path or table
        The file. A data frame of pandas, polars or Arrow, a numpy array or a dict of columns is
        taken too, so that `na_values` can be applied to it. It is not changed.
    na_values : list or mapping, optional
        The words or numbers that mean a missing value. A list takes the place of ``NA``, ``?``
        and the other usual ones in the whole table. A mapping such as ``{"insulin": [0]}`` adds
        codes for single columns, and may hold the table's list under the key None. Empty cells
        are always missing.
    sheet : str or int, optional
        The sheet of a workbook, by name or by position from 0.
    sep : str, optional
        The character between cells. ``" "`` means any run of blanks.
    decimal : {".", ","}, optional
        The decimal mark. The other one may then separate thousands.
    header : bool
        False for a file without column names. They are then ``"0"``, ``"1"`` and so on.
    header_row : int, optional
        The row of column names, counted from 1 as an editor or a spreadsheet shows it.
    encoding : str, optional
        For text that is not UTF-8 or UTF-16. Without it, Windows-1252 is the guess.

    Returns
    -------
    pandas.DataFrame

    Raises
    ------
    InputError
        If the file is damaged or can be read in two ways. The message names the option to give.
    """
    if sep is not None and not (isinstance(sep, str) and re.fullmatch(r"[\t !#-~]", sep)):
        raise InputError(f"sep must be one character, such as ';', or ' ' for blanks, not {sep!r}.")
    if decimal is not None:
        check_choice("decimal mark", decimal, (".", ","))
    if not pd.api.types.is_bool(header):
        raise InputError(f"header is True or False, not {header!r}. For a row, use header_row.")
    if header_row is not None:
        header_row = check_count("header_row", header_row, 1)
        if not header:
            raise InputError("header=False means that there are no names. Leave out header_row.")
    na = NaValues.of(na_values)
    layout = {"sheet": sheet, "sep": sep, "decimal": decimal, "header_row": header_row}
    layout["header"] = None if header else False
    if isinstance(path, str | os.PathLike):
        raw = read_bytes(path)
        try:
            frame = _read_file(unpacked(raw), as_path(path), na, encoding, layout)
        except InputError as error:
            raise InputError(f"Cannot read {path}. {error}") from None
    else:
        _refuse_options("The table is not a file", layout | {"encoding": encoding})
        frame = _with_text_names(as_frame(path))
        _blank_and_label(frame, na, {}, list(frame.attrs.get(READER_NOTES, ())))
    if na.table is not None:
        frame.attrs[OWN_NA_VALUES] = True
    return frame


def check_names(names: Iterable[str]) -> None:
    """Refuse two columns with one name."""
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"Duplicate column name: {count} columns are named {name!r}. Give each column its "
                "own name, in a single header row. For a file without names, use "
                "read_table(header=False)."
            )


def _with_text_names(frame: pd.DataFrame) -> pd.DataFrame:
    if frame.columns.nlevels > 1:
        raise InputError("The table has several rows of column names. Give each column one name.")
    if not all(isinstance(name, str) for name in frame.columns):
        frame.columns = pd.Index([str(name) for name in frame.columns])
    check_names(frame.columns)
    return frame


def _refuse_options(reason: str, options: dict[str, Any]) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(f"{reason}. Leave out {listed(given)}.")


def _read_file(
    raw: bytes, path: Path, na: NaValues, encoding: str | None, layout: dict[str, Any]
) -> pd.DataFrame:
    if not raw:
        raise InputError("It is empty.")
    for signature, what in _NEVER_OPENED.items():
        if re.match(signature, raw):
            raise InputError(f"It is {what}. Save the table as CSV or Parquet.")
    if name := typed_format(raw):
        _refuse_options(f"It is a {name} file, which states its own layout", layout)
        return _typed_frame(raw, path, name, na, encoding)
    sheet, decimal, header_row = layout["sheet"], layout["decimal"], layout["header_row"]
    header = layout["header"] is None
    if raw.startswith(workbook.SIGNATURES):
        return _frame(workbook.split_workbook(raw, sheet, header, header_row), na, decimal)
    _refuse_options("It is not a workbook, so it has no sheets", {"sheet": sheet})
    text, guess = plain_text(raw, encoding)
    grid = split_text(text, na.everywhere, layout["sep"], decimal, header, header_row)
    frame = _frame(grid, na, decimal or grid.decimal)
    if guess:
        frame.attrs[GUESSED_ENCODING] = True
        frame.attrs[READER_NOTES].append(
            f"The encoding was guessed to be {guess}. If letters look wrong, name the right one, "
            "as in read_table(encoding='cp1251')."
        )
    return frame


def _typed_frame(
    raw: bytes, path: Path, name: str, na: NaValues, encoding: str | None
) -> pd.DataFrame:
    notes: list[str] = []
    stored, labels = read_typed(raw, path, name, encoding, notes)
    if stored.empty:
        raise InputError("It has no rows of data.")
    stored.attrs = {}
    frame = _with_text_names(as_frame(stored))
    _blank_and_label(frame, na, labels, notes)
    for column, dtype in frame.dtypes.items():
        if dtype == "float64":
            frame[column] = whole_as_int(frame[column])
    return frame


def _blank_and_label(
    frame: pd.DataFrame, na: NaValues, labels: dict[str, ValueLabels], notes: list[str]
) -> None:
    """Apply the user's missing codes and the file's labels to columns that already have types."""
    na.check_columns(frame.columns)
    seen, own = blank_na_values(frame, na)
    if labels:
        # The user may have listed a code or its label.
        apply_labels(frame, labels, notes)
        seen_labels, own_labels = blank_na_values(frame, na)
        seen, own = seen | seen_labels, {name: own[name] | own_labels[name] for name in own}
    if notes := notes + blank_notes([word for word in na.everywhere if word in seen], na, own):
        frame.attrs[READER_NOTES] = notes


def _frame(grid: Grid, na: NaValues, decimal: str | None) -> pd.DataFrame:
    """Name the columns of `grid`, give each its type, and record what was done."""
    notes = list(grid.notes)
    if grid.titles:
        notes.append(f"Skipped above the header: {listed(grid.titles, 3)}.")
    cells = _without_footer(grid.cells, notes)
    if cells.empty:
        raise InputError("It has column names but no rows of data.")
    check_names(name for name in grid.names if name)
    kept = [at for at, name in enumerate(grid.names) if name or cells[at].notna().any()]
    names = [grid.names[at] or f"Unnamed: {at}" for at in kept]
    frame = cells if len(kept) == cells.shape[1] else cells.iloc[:, kept]
    frame.columns = pd.Index(names)
    na.check_columns(frame.columns)
    doubtful = unsettled(frame, na, decimal) | frame.columns.isin(na.columns)
    before = {name: frame[name] for name in frame.columns[doubtful]}
    settle_types(after := dict(before), grid, na, decimal, notes)
    if changed := {name: own for name, own in after.items() if own is not before[name]}:
        others = frame.drop(columns=list(changed))
        frame = pd.concat([others, pd.DataFrame(changed, copy=False)], axis=1)[names]
    if (first := names[0]) not in grid.names and len(names) > 1:
        index = pd.Index(frame.pop(first)).rename(None)
        frame.index = frame.index if index.equals(frame.index) else index
        notes.append("The first column has no name: taken as the index, not as a variable.")
    frame.attrs[READER_NOTES] = notes
    return frame


def _without_footer(cells: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop closing rows that hold nothing but one remark, such as a source."""
    remarks: list[str] = []
    while cells.shape[1] > 2 and len(cells) > 1:
        # A whole row of a wide table is slow to gather, and its first cells mostly tell.
        first = (cells.iat[-1, at] for at in range(min(cells.shape[1], 10)))
        if sum(pd.notna(cell) and cell != "" for cell in first) > 1:
            break
        last = [(at, cell) for at, cell in cells.iloc[-1].dropna().items() if cell != ""]
        at, remark = last[0] if len(last) == 1 else (None, None)
        if (
            not isinstance(remark, str)
            or not _REMARK.match(remark)
            or cells[at].eq(remark).sum() > 1
        ):
            break
        remarks.insert(0, repr(tidy(remark)[:60]))
        cells = cells.iloc[:-1]
    if remarks:
        notes.append(f"Skipped below the table: {listed(remarks, 3)}.")
    return cells
