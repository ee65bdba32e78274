"""From the cells of a file to columns of numbers, truth values or text, with their blanks."""

import math
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.data.audit import listed
from mcmcdag.data.delimited import Grid
from mcmcdag.data.levels import distinct_cells, is_missing_mark, level_key, tidy
from mcmcdag.data.missing import NaValues, matching_words, missing_marks, numbers_among
from mcmcdag.data.notation import decimal_mark, spelt_number
from mcmcdag.data.units import are_measurements, quantities


class _TextColumn:
    """A column as its distinct cells. `cells` has them tidied, with None for a blank."""

    def __init__(self, name: str, column: pd.Series) -> None:
        codes, self.raw = distinct_cells(column, name)
        self.codes = codes.astype(np.min_scalar_type(-len(self.raw) - 1))
        self.cells = [(tidy(cell) or None) if isinstance(cell, str) else cell for cell in self.raw]

    @property
    def texts(self) -> list[str]:
        return [cell for cell in self.cells if isinstance(cell, str)]

    @property
    def trimmed(self) -> bool:
        return any(isinstance(cell, str) and "" != cell.strip() != cell for cell in self.raw)

    @property
    def varied(self) -> bool:
        filled = np.array([*(cell is not None for cell in self.cells), False])
        return are_measurements(int(filled.sum()), int(filled[self.codes].sum()))

    def blank(self, words: list[str], decimal: str) -> set[str]:
        """Blank the cells that are among `words`, and return the words that were found."""
        found = matching_words(self.cells, words, decimal)
        self.cells = [None if word else cell for cell, word in zip(self.cells, found, strict=True)]
        return {word for word in found if word}

    def expanded(self, values: list[Any]) -> pd.Series:
        """Return the whole column, given a value for each distinct cell."""
        series = pd.Series([*values, None] if self.codes.min() < 0 else values, dtype=object)
        series = series.where(series.notna(), math.nan).infer_objects()
        return whole_as_int(series.take(self.codes).reset_index(drop=True))


def unsettled(cells: pd.DataFrame, na: NaValues, decimal: str | None) -> np.ndarray:
    """Say which columns `settle_types` could change. The others are plain numbers already."""
    kinds = np.array([dtype.kind for dtype in cells.dtypes])
    if numbers_among(na.everywhere, decimal or "."):
        return np.ones(len(kinds), bool)
    doubtful = ~np.isin(kinds, ["i", "f"])
    if len(decimals := np.flatnonzero(kinds == "f")):
        firsts = cells.iloc[0].to_numpy()[decimals].astype(float)
        doubtful[decimals] = firsts == np.floor(firsts)
    return doubtful


def settle_types(
    columns: dict[str, pd.Series], grid: Grid, na: NaValues, decimal: str | None, notes: list[str]
) -> None:
    """Trim text, blank what means missing, and turn what spells numbers into numbers."""
    seen, texts = set(grid.missing_seen), {}
    for name, column in columns.items():
        if column.dtype.kind in "if":
            column, found = _without_numbers(column, na.everywhere, decimal or ".")
            columns[name] = whole_as_int(column)
            seen |= found
        elif column.dtype.kind == "O":
            texts[name] = text = _TextColumn(name, column)
            seen |= text.blank(na.everywhere, decimal or ".")
    # A column's own codes go first, since one word would keep all its numbers text.
    own = {name: texts[name].blank(na.columns[name], ".") for name in texts.keys() & na.columns}
    marks: set[str] = set()
    for text in texts.values():
        if na.table is None and any(map(is_missing_mark, text.texts)):
            found = missing_marks([cell for cell in text.cells if cell is not None])
            marks |= text.blank(sorted(found), ".")
    if decimal is None:
        decimal = decimal_mark(((n, text.texts) for n, text in texts.items()), grid.semicolons)

    grouped, units = [], []
    for name, text in texts.items():
        typed = _typed(text.cells, decimal or ".")
        if typed is not text.cells and any("," in cell for cell in text.texts):
            grouped.append(name)
        if typed is text.cells and text.varied and (read := quantities(name, typed, decimal)):
            typed = read.numbers
            units.append(f"{name} ({read.unit})")
        if typed is not text.cells or typed != text.raw or columns[name].dtype == "category":
            columns[name] = text.expanded(typed)
    for name, words in na.columns.items():
        if columns[name].dtype.kind in "if":
            columns[name], found = _without_numbers(columns[name], words, decimal or ".")
            own[name] = own.get(name, set()) | found

    notes += blank_notes([w for w in na.everywhere if w in seen] + sorted(marks), na, own)
    if decimal == ",":
        notes.append("Numbers were read with a decimal comma.")
    elif grouped:
        notes.append(f"Commas were read as thousands separators in {listed(grouped)}.")
    if units:
        notes.append(f"Read as numbers, without their unit: {listed(units)}.")
    if trimmed := [name for name, text in texts.items() if text.trimmed]:
        notes.append(f"Stray spaces were trimmed from the values of {listed(trimmed)}.")


def blank_na_values(frame: pd.DataFrame, na: NaValues) -> tuple[set[str], dict[str, set[str]]]:
    """Blank what the user listed, in columns that already have types. Return what was found."""
    seen: set[str] = set()
    own = {}
    for name in frame.columns:
        if na.table:
            frame[name], found = _without_words(name, frame[name], na.table)
            seen |= found
        if name in na.columns:
            frame[name], own[name] = _without_words(name, frame[name], na.columns[name])
    return seen, own


def _without_words(name: str, column: pd.Series, words: list[str]) -> tuple[pd.Series, set[str]]:
    if column.dtype.kind in "iuf":
        return _without_numbers(column, words, ".")
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    cells = column.cat.categories.tolist() if declared else distinct_cells(column, name)[1]
    found = matching_words([tidy(c) if isinstance(c, str) else c for c in cells], words, ".")
    blanks = [cell for cell, word in zip(cells, found, strict=True) if word]
    column = column.cat.remove_categories(blanks) if declared else column.mask(column.isin(blanks))
    return column, {word for word in found if word}


def _without_numbers(
    column: pd.Series, words: list[str], decimal: str
) -> tuple[pd.Series, set[str]]:
    found = {x: word for x, word in numbers_among(words, decimal).items() if (column == x).any()}
    return column.mask(column.isin(found)) if found else column, set(found.values())


def blank_notes(seen: list[str], na: NaValues, own: dict[str, set[str]]) -> list[str]:
    """Say what was taken as missing in the whole table, and in single columns."""
    notes = [f"Taken as missing: {listed(map(repr, seen), 20)}."] if seen else []
    taken = [
        f"{name} ({listed(repr(word) for word in words if word in own[name])})"
        for name, words in na.columns.items()
        if own.get(name)
    ]
    if taken:
        notes.append(f"Taken as missing in one column: {listed(taken)}.")
    return notes


def _typed(cells: list[Any], decimal: str) -> list[Any]:
    """Return `cells` as numbers or as truth values if they all are, and otherwise untouched."""
    filled = [cell for cell in cells if cell is not None]
    if all(not math.isnan(spelt_number(cell, decimal)) for cell in filled):
        return [spelt_number(cell, decimal) for cell in cells]
    if all(level_key(cell) in ("true", "false") for cell in filled):
        return [None if cell is None else level_key(cell) == "true" for cell in cells]
    return cells


def whole_as_int(column: pd.Series) -> pd.Series:
    """Return whole numbers as integers, since many formats store 12 and 12.0 alike."""
    if column.dtype.kind != "f" or not float(column.iloc[0]).is_integer():
        return column
    values = column.to_numpy()
    whole = (values == np.floor(values)).all() and np.abs(values).max() < 2**53
    return column.astype("int64") if whole else column
