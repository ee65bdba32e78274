"""Deciding what one column is, from its distinct values."""

import math
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.data import unfit
from mcmcdag.data.audit import listed
from mcmcdag.data.forms import Origin
from mcmcdag.data.kinds import CATEGORICAL, CONTINUOUS, ORDINAL, POISSON, Kind
from mcmcdag.data.levels import as_number, cell_text, distinct_cells, garbled_key, level_key, tidy
from mcmcdag.data.missing import missing_codes, usual_blanks
from mcmcdag.data.units import are_measurements, odd_unit, quantities
from mcmcdag.errors import InputError

GUESSED_CATEGORICAL = "numbers with at most ten whole values, taken as categorical"
_MANY_LEVELS = 30
_TRUTHS = {"false": 0.0, "true": 1.0, "no": 0.0, "yes": 1.0}
_GENOTYPE = re.compile(r"(([a-z])\2)+")


@dataclass
class Column:
    """One column on its way to being a variable.

    `values` holds positions in `levels`, with -1 for a blank, or else numbers, with NaN.
    """

    name: str
    kind: Kind
    values: np.ndarray
    levels: list[Any] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    levels_declared: bool = False
    # Why it should not be a variable, unless the user says what kind it is.
    unfit: str | None = None

    @property
    def blank(self) -> np.ndarray:
        """Which rows have no value."""
        return self.values < 0 if self.kind.has_levels else np.isnan(self.values)

    @property
    def origin(self) -> Origin:
        """Whether the cells came with a declared order, with a numeric one, or with none."""
        if self.kind.is_ordered:
            return "declared"
        words = bool(self.levels) and self.level_numbers is None
        return "labels" if words or self.levels_declared else "numbers"

    @property
    def level_numbers(self) -> np.ndarray | None:
        """The levels as numbers, with no and yes as 0 and 1. None unless they all are numbers."""
        numbers = []
        for level in self.levels:
            numbers.append(_TRUTHS.get(level_key(level), as_number(level)))
            if math.isnan(numbers[-1]):
                return None
        return np.array(numbers, float) if numbers else None

    def numbers(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return some rows as numbers, with NaN for a blank or a word."""
        if not self.kind.has_levels:
            return self.values[rows]
        numbers = self.level_numbers
        if numbers is None:
            return np.full(len(self.values[rows]), math.nan)
        return np.append(numbers, math.nan)[self.values[rows]]


def cell_error(name: str, row: int, cell: Any, fault: str) -> InputError:
    """Build the error that names one cell, given its position from 0."""
    return InputError(f"Column {name!r} holds {cell!r} in data row {row + 1}, {fault}")


def settle_column(
    name: str,
    cells: pd.Series,
    kind: Kind | None,
    find_missing: bool,
    guessed_encoding: bool = False,
) -> Column:
    """Give a column its `kind`, or the one that its values suggest.

    With `find_missing`, words such as NA and codes such as -99 are blanks. Otherwise the user has
    listed their own. With `guessed_encoding`, letters that may be garbled keep their case.
    """
    if cells.dtype.kind == "c":
        raise InputError(f"Column {name!r} holds complex numbers. Keep their real part or size.")
    if cells.dtype.kind == "f" or (cells.dtype.kind in "iu" and not (kind and kind.has_levels)):
        numbers = cells.to_numpy(float, na_value=math.nan)
        if absent := missing_codes(numbers) if find_missing else []:
            numbers = np.where(np.isin(numbers, absent), math.nan, numbers)
        column = _from_numbers(name, numbers, kind)
        column.notes[:0] = _missing_notes([], absent)
        return column
    declared = isinstance(cells.dtype, pd.CategoricalDtype)
    if declared:
        codes, distinct = cells.cat.codes.to_numpy(), cells.cat.categories.tolist()
    else:
        codes, distinct = distinct_cells(cells, name)
    clean = [tidy(cell) if isinstance(cell, str) else cell for cell in distinct]
    words, absent = usual_blanks(clean) if find_missing and not declared else ([], [])
    notes = _missing_notes(words, absent)
    blanks = [c == "" or c in words or (bool(absent) and as_number(c) in absent) for c in clean]
    if any(blanks):
        codes = _recoded(codes, np.where(blanks, -1, np.cumsum(np.logical_not(blanks)) - 1))
        distinct = [cell for cell, blank in zip(distinct, blanks, strict=True) if not blank]
        clean = [cell for cell, blank in zip(clean, blanks, strict=True) if not blank]
    varied = not declared and are_measurements(len(distinct), int((codes >= 0).sum()))
    if (not kind.has_levels if kind else varied) and (read := quantities(name, clean)):
        column = _from_numbers(name, np.append(read.numbers, math.nan)[codes], kind)
        notes.append(f"read as numbers, without the unit {read.unit}")
    else:
        key = garbled_key if guessed_encoding else level_key
        column = _from_labels(name, codes, distinct, kind, declared, key)
    column.notes[:0] = notes
    if declared and cells.cat.ordered and kind is None and column.kind == CATEGORICAL:
        column.kind = ORDINAL
    if kind == ORDINAL and not declared and len(column.levels) > 2 and column.level_numbers is None:
        raise InputError(
            f"Column {name!r} is declared ordinal, but its labels ({listed(column.levels, 4)}) "
            "have no order. Number them, or make the column an ordered pandas Categorical."
        )
    return column


def _missing_notes(words: list[str], codes: list[int]) -> list[str]:
    notes = [f"taken as missing: {listed(map(repr, words))}"] if words else []
    if codes:
        notes.append(
            f"taken as missing, since no value is near: {listed(codes)}. "
            "To keep such codes, list only what is missing in read_table(na_values=[...])"
        )
    return notes


def _recoded(codes: np.ndarray, new: Any) -> np.ndarray:
    """Replace each code by its entry in `new`, in the smallest type. Blanks stay -1."""
    return np.append(new, -1).astype(np.min_scalar_type(-len(new) - 2))[codes]


def _from_numbers(name: str, numbers: np.ndarray, kind: Kind | None) -> Column:
    if (infinite := np.isinf(numbers)).any():
        row = int(infinite.argmax())
        fault = "an infinite value. Replace it with a finite number or a blank."
        raise cell_error(name, row, float(numbers[row]), fault)
    filled = numbers[~np.isnan(numbers)]
    whole = bool((filled == np.floor(filled)).all())
    if kind and kind.is_count and not (whole and (filled >= 0).all()):
        row = int(((numbers < 0) | (numbers > np.floor(numbers))).argmax())
        fault = (
            f"but {kind.name} counts are whole numbers from 0 up. Correct it, or use 'continuous'."
        )
        raise cell_error(name, row, float(numbers[row]), fault)
    most = unfit.MOST_WHOLE_LEVELS if whole else 2
    plainly_continuous = kind is None and not whole and len(np.unique(filled[:100])) > most
    if plainly_continuous or (kind and not kind.has_levels):
        return Column(name, kind or CONTINUOUS, numbers, notes=_number_notes(filled, kind))

    distinct = np.sort(pd.unique(filled))
    if kind is None and whole and unfit.is_running_number(name, distinct, len(filled)):
        return Column(name, CONTINUOUS, numbers, unfit="a running number or identifier")
    if kind is None and len(distinct) > most:
        notes = _number_notes(filled, kind)
        if whole and unfit.looks_like_group_codes(name, distinct, filled):
            notes.append(
                "whole numbers that may be group codes, taken as continuous: "
                "if they only label groups, name it in groups=, or as 'categorical' in kinds"
            )
        return Column(name, CONTINUOUS, numbers, notes=notes)
    codes = _recoded(pd.Index(distinct).get_indexer(numbers), np.arange(len(distinct)))
    levels = [int(x) if whole else x for x in distinct.tolist()]
    note = "numbers with two values, taken as categorical"
    notes = [] if kind else [note if len(levels) == 2 else GUESSED_CATEGORICAL]
    return Column(name, kind or CATEGORICAL, codes, levels, notes)


def _number_notes(filled: np.ndarray, kind: Kind | None) -> list[str]:
    if len(filled) < 2:
        return []
    low, high = filled.min(), filled.max()
    if kind == POISSON and high > 0:
        ratio = filled.var(ddof=1) / filled.mean()
        if ratio > 1 + max(0.5, 3 * math.sqrt(2 / len(filled))):
            return [f"overdispersed (variance {ratio:.1f} times the mean): consider negbinomial"]
    if low >= 19000101 and high <= 21001231 and (filled % 10000 <= 1231).all():
        return ["looks like dates written as yyyymmdd, but is taken as plain numbers"]
    return []


def _from_labels(
    name: str,
    codes: np.ndarray,
    cells: list[Any],
    kind: Kind | None,
    declared: bool,
    key_of: Callable[[Any], Any],
) -> Column:
    counts = np.bincount(codes[codes >= 0], minlength=len(cells))
    seen, filled = int(np.count_nonzero(counts)), int(counts.sum())
    numbers = np.array([as_number(cell) for cell in cells], dtype=float)
    is_word = np.isnan(numbers) & (counts > 0)
    truths = all(isinstance(cell, bool) for cell in cells)
    notes: list[str] = []

    if kind and not kind.has_levels:
        if is_word.any():
            row = int(np.append(is_word, False)[codes].argmax())
            fault = f"but a {kind.name} column needs numbers. Convert or correct it."
            raise cell_error(name, row, cells[codes[row]], fault)
        return _from_numbers(name, np.append(numbers, math.nan)[codes], kind)
    if kind is None and not truths and not is_word.any():
        column = _from_numbers(name, np.append(numbers, math.nan)[codes], None)
        if column.unfit or not (declared or column.kind.has_levels):
            return column
        if not declared:
            if not all(isinstance(cell, str) for cell in cells):
                return column
            notes = column.notes
    elif unfit.holds_dates(cells):
        if kind is None and seen > unfit.MOST_WHOLE_LEVELS:
            reason = "dates or times; turn them into a number, such as days, or into a few periods"
            return Column(name, CATEGORICAL, codes, unfit=reason)
        notes = ["dates or times, each taken as a level"]
    elif kind is None and not truths and not (declared and seen <= unfit.MOST_WHOLE_LEVELS):
        if (stray := unfit.stray_cell(cells, counts, numbers)) is not None:
            if odd := odd_unit(cells, counts):
                stray, unit = odd
                fault = (
                    f"but most of its cells are numbers in {unit}. Give them all that unit, or "
                    "list this one in read_table(na_values=...) if it means a missing value."
                )
                raise cell_error(name, int((codes == stray).argmax()), cells[stray], fault)
            fault = (
                "among numbers. Make it a plain finite number, or delete the row if it gives "
                "units or totals. If it means a missing value, list it in "
                "read_table(na_values=...); if it is a level, use "
                f"kinds={{{name!r}: 'categorical'}}."
            )
            raise cell_error(name, int((codes == stray).argmax()), cells[stray], fault)
        if not np.isnan(numbers).all():
            notes = ["numbers and words, all taken as levels"]

    # Merging spellings is slow, and cannot rescue a thousand values that hardly repeat.
    if kind is None and seen > 1000 and 2 * seen > filled:
        return Column(name, CATEGORICAL, codes, unfit=_nearly_unique(seen, filled))
    column = _merged(name, codes, cells, counts, declared, key_of)
    column.kind = kind or column.kind
    column.notes[:0] = notes
    seen = int(np.count_nonzero(np.bincount(column.values[column.values >= 0])))
    identifier = seen == filled > 2 and unfit.named_like_an_id(name)
    if kind is None and (identifier or (seen > unfit.MOST_WHOLE_LEVELS and 2 * seen > filled)):
        column.unfit = _nearly_unique(seen, filled)
    elif kind is None and seen > _MANY_LEVELS:
        column.notes.append(
            "many levels, each with few rows: consider merging them, or naming it in groups="
        )
    return column


def _nearly_unique(seen: int, filled: int) -> str:
    return f"nearly unique text ({seen:,} different values in {filled:,} cells)"


def _merged(
    name: str,
    codes: np.ndarray,
    cells: list[Any],
    counts: np.ndarray,
    declared: bool,
    key_of: Callable[[Any], Any],
) -> Column:
    """Make one level of the cells that differ only in spelling, and put the levels in order."""
    labels = [_label(cell) for cell in cells]
    keys = [key_of(cell) for cell in cells]
    notes = []
    # AA, Aa and aa are three genotypes, and A and a are two alleles.
    letters = all(isinstance(key, str) and key.isalpha() for key in keys)
    alleles = letters and len(set(keys)) == 1 and len(str(keys[0])) == 1
    genotypes = letters and all(_GENOTYPE.fullmatch(str(key)) for key in keys)
    if (alleles or genotypes) and len(set(labels)) > len(set(keys)):
        keys = list(labels)
        notes.append("letter case kept, as in genotypes")

    groups: dict[Hashable, list[int]] = {}
    for at, key in enumerate(keys):
        groups.setdefault(key, []).append(at)
    order = list(groups) if declared else sorted(groups, key=lambda k: (isinstance(k, str), k))
    levels, merged, new = [], [], np.empty(len(cells), dtype=np.intp)
    for position, key in enumerate(order):
        votes: dict[Any, int] = {}
        for at in groups[key]:
            votes[labels[at]] = votes.get(labels[at], 0) + counts[at]
        levels.append(min(votes, key=lambda label: (-votes[label], repr(label))))
        new[groups[key]] = position
        if len(groups[key]) > 1:
            spellings = sorted(repr(cells[at]) for at in groups[key] if cells[at] != levels[-1])
            merged.append(f"{listed(spellings, 4)} into {levels[-1]!r}")
    if merged:
        notes.append("merged " + "; ".join([*merged[:5], "..."] if len(merged) > 5 else merged))
    return Column(name, CATEGORICAL, _recoded(codes, new), levels, notes, declared)


def _label(cell: Any) -> Any:
    """Return the plain Python value that stands for a cell: one that JSON can hold."""
    if isinstance(cell, float) and math.isfinite(cell):
        return int(cell) if cell.is_integer() else cell
    return cell if isinstance(cell, int) else cell_text(cell)
