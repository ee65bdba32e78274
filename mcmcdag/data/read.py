"""Reading a table from a file, as people save them."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.data.audit import listed
from mcmcdag.data.delimited import Grid, plain_text, split_text
from mcmcdag.data.levels import MISSING, distinct_cells, level_key, tidy
from mcmcdag.data.notation import decimal_mark, spelt_number
from mcmcdag.data.workbook import SIGNATURES, split_workbook
from mcmcdag.errors import InputError, check_choice, check_count
from mcmcdag.formats.files import PathLike, read_bytes
from mcmcdag.graph.names import as_names

# Keys in DataFrame.attrs: the reader's notes for the audit, and that the user said what is missing.
READER_NOTES, OWN_NA_VALUES = "mcmcdag", "mcmcdag_na_values"

# A sentence, a label or a footnote, where a lone word would be an observation.
_REMARK = re.compile(r"\S+ \S+ \S|[^\d:]+:|[*†©`]|# ")


def read_table(
    path: PathLike,
    *,
    na_values: Iterable[Any] | None = None,
    sheet: str | int | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a table from CSV, TSV, blank-separated text or a workbook.

    The separator, decimal mark, encoding and header are found from the content. Titles and empty
    rows are skipped, and an unnamed first column becomes the index. What was done travels with
    the result, and is shown in the audit of anything that is scored from it.

    Parameters
    ----------
    path : str or path
        The file.
    na_values : list, optional
        The words or numbers that mean a missing value, in place of ``NA``, ``NaN``, ``N/A`` and
        ``#N/A``. Empty cells are always missing.
    sheet : str or int, optional
        The sheet of a workbook, by name or by position from 0.
    sep : str, optional
        The character between cells. ``" "`` means any run of blanks.
    decimal : {".", ","}, optional
        The decimal mark. The other one may then separate thousands.
    header_row : int, optional
        The row of column names, counted from 1 as an editor or a spreadsheet shows it.
    encoding : str, optional
        For text that is not UTF-8, UTF-16 or Windows-1252.

    Returns
    -------
    pandas.DataFrame

    Raises
    ------
    InputError
        If the file is damaged or can be read in two ways. The message names the option to give.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A table is a pandas DataFrame or a path, not a {type(path).__name__}.")
    if sep is not None and not (isinstance(sep, str) and re.fullmatch(r"[\t !#-~]", sep)):
        raise InputError(f"sep must be one character, such as ';', or ' ' for blanks, not {sep!r}.")
    if decimal is not None:
        check_choice("decimal mark", decimal, (".", ","))
    if header_row is not None:
        header_row = check_count("header_row", header_row, 1)
    missing = _missing_words(na_values)
    raw = read_bytes(path)
    try:
        if not raw:
            raise InputError("It is empty.")
        if raw.startswith(SIGNATURES):
            grid = split_workbook(raw, sheet, header_row)
        elif sheet is not None:
            raise InputError("It is not a workbook, so it has no sheets. Leave out sheet.")
        else:
            raw = plain_text(raw, encoding)
            grid = split_text(raw, missing, sep, decimal, header_row)
        frame = _frame(grid, missing, decimal or grid.decimal)
    except InputError as error:
        raise InputError(f"Cannot read {path}. {error}") from None
    if na_values is not None:
        frame.attrs[OWN_NA_VALUES] = True
    return frame


def check_names(names: Iterable[str]) -> None:
    """Refuse two columns with one name."""
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"Duplicate column name: {count} columns are named {name!r}. "
                "Give each column its own name, in a single header row."
            )


def _missing_words(na_values: Any) -> list[str]:
    if isinstance(na_values, Mapping):
        raise InputError("na_values is one list for the whole table, such as ['NA', '?', -999].")
    if na_values is None:
        return list(MISSING)
    return [word for word in map(tidy, as_names(na_values)) if word]


def _frame(grid: Grid, missing: list[str], decimal: str | None) -> pd.DataFrame:
    """Name the columns of `grid`, give each its type, and record what was done."""
    notes = list(grid.notes)
    if grid.titles:
        notes.append(f"Skipped above the header: {listed(grid.titles, 3)}.")
    cells = _without_footer(grid.cells, notes)
    if cells.empty:
        raise InputError("It has column names but no rows of data.")
    check_names(name for name in grid.names if name)
    columns = {
        name or f"Unnamed: {at}": cells[at]
        for at, name in enumerate(grid.names)
        if name or cells[at].notna().any()
    }
    _settle_types(columns, grid, missing, decimal, notes)
    frame = pd.DataFrame(columns, copy=False)
    if (first := next(iter(columns))) not in grid.names and len(columns) > 1:
        index = pd.Index(frame.pop(first)).rename(None)
        frame.index = frame.index if index.equals(frame.index) else index
        notes.append("The first column has no name: taken as the index, not as a variable.")
    frame.attrs[READER_NOTES] = notes
    return frame


def _without_footer(cells: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop closing rows that hold nothing but one remark, such as a source."""
    remarks: list[str] = []
    while cells.shape[1] > 2 and len(cells) > 1:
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


def _settle_types(
    columns: dict[str, pd.Series],
    grid: Grid,
    missing: list[str],
    decimal: str | None,
    notes: list[str],
) -> None:
    """Trim text, blank the words for missing, and turn what spells numbers into numbers."""
    words = {"", *missing}
    numbers = {spelt_number(word, decimal or "."): word for word in missing}
    numbers = {number: word for number, word in numbers.items() if not math.isnan(number)}
    seen, trimmed, texts = set(grid.missing_seen), [], {}
    for name, column in columns.items():
        if column.dtype.kind in "if":
            seen.update(word for number, word in numbers.items() if (column == number).any())
            columns[name] = _whole_as_int(column.mask(column.isin(numbers)) if numbers else column)
        elif column.dtype.kind == "O":
            codes, raw = distinct_cells(column, name)
            clean = [tidy(cell) if isinstance(cell, str) else cell for cell in raw]
            seen.update(words.intersection(clean))
            seen.update(numbers[cell] for cell in numbers.keys() & clean)
            if any(isinstance(cell, str) and "" != cell.strip() != cell for cell in raw):
                trimmed.append(name)
            clean = [None if cell in words or cell in numbers else cell for cell in clean]
            texts[name] = codes.astype(np.min_scalar_type(-len(raw) - 1)), raw, clean
    if decimal is None:
        spelt = ((name, [c for c in t[2] if c and isinstance(c, str)]) for name, t in texts.items())
        decimal = decimal_mark(spelt, grid.semicolons)
    grouped = []
    for name, (codes, raw, clean) in texts.items():
        typed = _typed(clean, decimal or ".")
        if typed is not clean and any(isinstance(c, str) and "," in c for c in clean):
            grouped.append(name)
        if typed is not clean or clean != raw or columns[name].dtype == "category":
            values = pd.Series([*typed, *[None] * bool(codes.min() < 0)], dtype=object)
            values = values.where(values.notna(), math.nan).infer_objects()
            columns[name] = _whole_as_int(values.take(codes).reset_index(drop=True))
    if taken := [repr(word) for word in missing if word in seen]:
        notes.append(f"Taken as missing: {listed(taken, 20)}.")
    if decimal == ",":
        notes.append("Numbers were read with a decimal comma.")
    elif grouped:
        notes.append(f"Commas were read as thousands separators in {listed(grouped)}.")
    if trimmed:
        notes.append(f"Stray spaces were trimmed from the values of {listed(trimmed)}.")


def _typed(cells: list[Any], decimal: str) -> list[Any]:
    """Return `cells` as numbers or as truth values if they all are, and otherwise untouched."""
    filled = [cell for cell in cells if cell is not None]
    if all(not math.isnan(spelt_number(cell, decimal)) for cell in filled):
        return [spelt_number(cell, decimal) for cell in cells]
    if all(level_key(cell) in ("true", "false") for cell in filled):
        return [None if cell is None else level_key(cell) == "true" for cell in cells]
    return cells


def _whole_as_int(column: pd.Series) -> pd.Series:
    """Workbooks store 12 and 12.0 alike, so text files are read alike too."""
    if column.dtype.kind != "f" or not float(column.iloc[0]).is_integer():
        return column
    values = column.to_numpy()
    whole = (values == np.floor(values)).all() and np.abs(values).max() < 2**53
    return column.astype("int64") if whole else column
