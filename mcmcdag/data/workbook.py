"""Taking the cells out of a spreadsheet."""

import io
import warnings
from numbers import Integral
from typing import Any

import pandas as pd

from mcmcdag.data.audit import listed
from mcmcdag.data.delimited import Grid
from mcmcdag.data.header import SAMPLE_ROWS, Row, find_header
from mcmcdag.data.levels import tidy
from mcmcdag.errors import InputError, unknown_name

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def split_workbook(raw: bytes, sheet: str | int | None, header_row: int | None) -> Grid:
    """Choose a sheet, find its header, and return the rows below that."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        names = book.sheet_names
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        wanted = (shown or names) if sheet is None else [_sheet_name(sheet, names)]
        # Recent versions warn about an option for merged cells that earlier ones do not take.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            chosen = _main_sheet({name: book.get_sheet_by_name(name) for name in wanted})
        lines = chosen.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(
            f"It cannot be opened as a workbook ({error}). Save it again as XLSX or CSV."
        ) from error

    numbered = [(n, row) for n, row in enumerate(lines, 1) if any(map(_text, row))]
    if not numbered:
        raise InputError(f"Sheet {chosen.name!r} holds no table.")
    first = numbered[: SAMPLE_ROWS + (header_row or 0)]
    rows = [Row([*map(_text, row)], n, n) for n, row in first]
    at = find_header(rows, header_row)
    header = rows[at].cells
    cells = pd.DataFrame(
        [row for _, row in numbered[at + 1 :]], columns=range(len(header)), dtype=object
    )
    notes = [f"Read sheet {chosen.name!r} of {listed(map(repr, names))}."] * (len(names) > 1)
    return Grid(cells.mask(cells == "").infer_objects(), header, rows[:at], notes, [])


def _text(cell: Any) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else tidy(str(cell))


def _sheet_name(sheet: Any, names: list[str]) -> str:
    if isinstance(sheet, Integral) and 0 <= int(sheet) < len(names):
        return names[int(sheet)]
    if str(sheet) not in names:
        raise unknown_name(sheet, names, "sheet")
    return str(sheet)


def _main_sheet(sheets: dict[str, Any]) -> Any:
    """Return the sheet that dwarfs the others, as data do a codebook."""
    sizes = {name: sheet.height * max(sheet.width - 1, 0.01) for name, sheet in sheets.items()}
    rivals = [name for name, size in sizes.items() if 3 * size > max(sizes.values())]
    if len(rivals) > 1:
        raise InputError(
            f"Several sheets hold a table: {listed(map(repr, rivals))}. "
            f"Choose one, as in read_table(sheet={rivals[0]!r})."
        )
    return sheets[rivals[0] if rivals else next(iter(sheets))]
