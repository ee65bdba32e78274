"""Taking the cells out of a spreadsheet."""

import io
import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import pandas as pd

from mcmcdag.data.audit import listed
from mcmcdag.data.compressed import ZIP
from mcmcdag.data.delimited import Grid
from mcmcdag.data.header import SAMPLE_ROWS, Row, find_header, first_data_row, numbered_names
from mcmcdag.data.levels import tidy
from mcmcdag.data.sheet_size import check_sheet_sizes
from mcmcdag.errors import InputError, unknown_name

_OFFICE_CONTAINER = b"\xd0\xcf\x11\xe0"
SIGNATURES = (ZIP, _OFFICE_CONTAINER)
_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")


@dataclass(frozen=True)
class _Sheet:
    """The rows that are not empty, by their number from 1, and the merged ranges from 0."""

    name: str
    rows: dict[int, list[Any]]
    merged: list[tuple[tuple[int, int], tuple[int, int]]]

    @property
    def size(self) -> float:
        """The filled cells beside the first of each row, so that lines of prose count little."""
        return sum(max(len(row) - row.count("") - 1, 0.01) for row in self.rows.values())


def split_workbook(
    raw: bytes, sheet: str | int | None, header: bool, header_row: int | None
) -> Grid:
    """Choose a sheet, find its header, and return the rows below that."""
    chosen, sheet_names = _chosen_sheet(raw, sheet)
    if not chosen.rows:
        raise InputError(f"Sheet {chosen.name!r} holds no table.")
    first = list(chosen.rows)[: SAMPLE_ROWS + (header_row or 0)]
    rows = [Row([*map(_text, chosen.rows[n])], n, n) for n in first]
    notes = []
    if len(sheet_names) > 1:
        notes.append(f"Read sheet {chosen.name!r} of {listed(map(repr, sheet_names))}.")
    if header:
        at = find_header(rows, header_row)
        names, last_line = _names(chosen, rows[at], fixed=header_row is not None)
    else:
        at = first_data_row(rows)
        data = (row for number, row in chosen.rows.items() if number >= rows[at].line)
        used = (any(map(_text, column)) for column in zip(*data, strict=True))
        names, last_line = numbered_names(used), rows[at].line - 1
    if filled := _fill_merged(chosen, names, last_line):
        notes.append(f"Merged cells fill their ranges in {listed(filled)}.")
    body = [row for number, row in chosen.rows.items() if number > last_line]
    cells = pd.DataFrame(body, columns=range(len(names)), dtype=object)
    return Grid(cells.mask(cells == "").infer_objects(), names, rows[:at], notes, [])


def _chosen_sheet(raw: bytes, sheet: str | int | None) -> tuple[_Sheet, list[str]]:
    """Return the sheet that was asked for, or else the main one, and the names of all."""
    import python_calamine as calamine

    protected = InputError(
        "It is protected by a password. Open it in a spreadsheet, and save a copy without one."
    )
    if raw.startswith(_OFFICE_CONTAINER) and _ENCRYPTED in raw:
        raise protected
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(raw))
        names = book.sheet_names
        grids = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        shown = [s for s in grids if s.visible == calamine.SheetVisibleEnum.Visible]
        wanted = [s.name for s in shown or grids] if sheet is None else [_named(sheet, names)]
        if not any(s.name in wanted for s in grids):
            raise InputError(f"{listed(map(repr, wanted or names))} is a chart, not a table.")
        if raw.startswith(ZIP):
            check_sheet_sizes(raw, wanted)
        return _main_sheet([_load(book, name) for name in wanted]), names
    except calamine.PasswordError as error:
        raise protected from error
    except (calamine.CalamineError, OSError) as error:
        raise InputError(
            f"It cannot be opened as a workbook ({error}). Save it again as XLSX or CSV."
        ) from error


def _load(book: Any, name: str) -> _Sheet:
    from python_calamine import MergedCellsNotSupported

    # The library warns unless it is told about merged cells, and fails on ODS if it is.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        sheet = book.get_sheet_by_name(name)
    try:
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        merged = []
    top, left = sheet.start or (0, 0)
    rows = {
        number: row
        for number, row in enumerate(sheet.to_python(), top + 1)
        if row.count("") < len(row) and any(map(_text, row))
    }
    return _Sheet(name, rows, [((a, b - left), (c, d - left)) for (a, b), (c, d) in merged])


def _text(cell: Any) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else tidy(str(cell))


def _named(sheet: Any, names: list[str]) -> str:
    if isinstance(sheet, Integral) and 0 <= int(sheet) < len(names):
        return names[int(sheet)]
    if str(sheet) not in names:
        raise unknown_name(sheet, names, "sheet")
    return str(sheet)


def _main_sheet(sheets: list[_Sheet]) -> _Sheet:
    """Return the sheet that dwarfs the others, as data do a codebook."""
    sizes = [sheet.size for sheet in sheets]
    rivals = [sheet for sheet, size in zip(sheets, sizes, strict=True) if 3 * size > max(sizes)]
    if len(rivals) > 1:
        raise InputError(
            f"Several sheets hold a table: {listed(repr(rival.name) for rival in rivals)}. "
            f"Choose one, as in read_table(sheet={rivals[0].name!r})."
        )
    return (rivals or sheets)[0]


def _names(sheet: _Sheet, header: Row, fixed: bool) -> tuple[list[str], int]:
    """Return the column names, and the last row of a header whose cells may be merged downwards.

    The lowest name above a column is its own, and those higher up name groups of columns.
    """
    tall = [
        (top + 1, bottom + 1, left)
        for (top, left), (bottom, _) in sheet.merged
        if top < header.line <= bottom + 1 and top < bottom and 0 <= left < len(header.cells)
    ]
    names = list(header.cells)
    for top, _, left in tall:
        if top in sheet.rows:
            names[left] = _text(sheet.rows[top][left])
    last_line = header.line if fixed else max([header.line, *(bottom for _, bottom, _ in tall)])
    for number, row in sheet.rows.items():
        if header.line < number <= last_line:
            names = [_text(cell) or name for cell, name in zip(row, names, strict=True)]
    return names, last_line


def _fill_merged(sheet: _Sheet, names: list[str], last_header_line: int) -> list[str]:
    """Copy each merged cell of the data over its range, and return the columns that changed.

    Empty rows stay empty and columns without a name stay so, since a merge that covers only
    those is there for the looks. So is a remark that spans a row of its own.
    """
    filled = set()
    for (top, left), (bottom, right) in sheet.merged:
        row = sheet.rows.get(top + 1)
        if top < last_header_line or row is None or not 0 <= left < len(row) or row[left] == "":
            continue
        if right > left and row.count("") == len(row) - 1:
            continue
        columns = [at for at in range(left, min(right + 1, len(row))) if at == left or names[at]]
        for number in range(top + 1, min(bottom + 1, next(reversed(sheet.rows))) + 1):
            for at in columns:
                if number in sheet.rows and sheet.rows[number][at] == "":
                    sheet.rows[number][at] = row[left]
                    filled.add(at)
    return [names[at] for at in sorted(filled) if names[at]]
