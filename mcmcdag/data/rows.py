"""Which rows are used, and rows that are not observations at all."""

import math
import re

import numpy as np
import pandas as pd

from mcmcdag.data.audit import listed
from mcmcdag.data.column import Column, cell_error
from mcmcdag.data.kinds import CATEGORICAL
from mcmcdag.data.levels import BLANK_LEVEL, as_number, level_key, tidy
from mcmcdag.errors import InputError

_TOTAL = re.compile(
    r"((grand|sub|column)[ -]?)?(totals?|sum|summe|gesamt|totale|合计|总计):?", re.I
)
_AVERAGE = re.compile(r"(mean|average|avg\.?):?", re.I)
_GLANCED_ROWS = 100


def check_totals(frame: pd.DataFrame) -> None:
    """Refuse a table that ends in totals or means, which would pass for an observation."""
    last = range(max(len(frame) - 3, 3), len(frame))
    numeric = np.flatnonzero([dtype.kind in "iuf" for dtype in frame.dtypes])
    # A sum exceeds every cell above it, so a glance at the first rows clears most columns.
    ends = [*range(min(last.start, len(frame), _GLANCED_ROWS)), *last]
    numbers = frame.iloc[:, numeric].iloc[ends].to_numpy(float, na_value=math.nan)
    glanced = numbers[: len(numbers) - len(last)]
    largest = np.abs(glanced).max(axis=0, initial=0, where=np.isfinite(glanced))
    for row, own in zip(last, numbers[len(glanced) :], strict=True):
        cells = frame.iloc[row]
        words = [(n, c) for n, c in [*cells.items(), ("index", cells.name)] if isinstance(c, str)]
        totals = [(name, cell) for name, cell in words if _TOTAL.fullmatch(tidy(cell))]
        averages = [(name, cell) for name, cell in words if _AVERAGE.fullmatch(tidy(cell))]
        given = numeric[~np.isnan(own)]
        sums, means = [], 0
        for name in frame.columns[given if averages else numeric[np.abs(own) > largest]]:
            above = frame[name].iloc[:row].to_numpy(float, na_value=math.nan)
            above, cell = above[np.isfinite(above)], float(cells[name])
            if np.count_nonzero(above) > 2 and abs(cell) > np.abs(above).max():
                sums += [(name, cell)] * math.isclose(cell, above.sum(), rel_tol=1e-3)
            if averages and len(above) > 2:
                means += math.isclose(cell, above.mean(), rel_tol=1e-2)
        lone = [
            (n, c) for n, c in totals + averages if n not in frame or (frame[n] == c).sum() == 1
        ]
        enough = 2 * len(sums) >= len(given) and len(sums) > (row < 20)
        if enough or (lone and (sums or 2 * means > len(given) or (totals and row > 10))):
            fault = (
                "which looks like a row of totals or means, not an observation. Delete that row."
            )
            name, shown = (lone or sums)[0]
            raise cell_error(name, row, shown, fault)


def check_headings(columns: list[Column]) -> None:
    """Refuse a row of units or a repeated header among columns of text."""
    texts = [c for c in columns if c.kind.has_levels and not c.levels_declared]
    texts = [c for c in texts if any(isinstance(level, str) for level in c.levels)]
    if len(texts) < 2 or len(texts[0].values) < 20:
        return
    first = [c for c in texts if c.values[0] >= 0]
    alone = [c for c in first if np.count_nonzero(c.values == c.values[0]) == 1]
    few_levels = all(5 * len(c.levels) <= len(c.values) for c in alone)
    only_text = all(np.isnan(c.values[0]) for c in columns if not c.kind.has_levels)
    if len(alone) == len(first) > 1 and few_levels and only_text:
        fault = (
            "and nothing in that row occurs again. Delete it if it gives units or descriptions, "
            "or use read_table(header_row=...) if it gives the names."
        )
        raise cell_error(alone[0].name, 0, alone[0].levels[alone[0].values[0]], fault)
    if all(c.name in c.levels and math.isnan(as_number(c.name)) for c in texts):
        named = [c.values == c.levels.index(c.name) for c in texts]
        if all(np.array_equal(named[0], rows) for rows in named):
            fault = "a repeat of the header, as when files are joined. Delete such rows."
            raise cell_error(texts[0].name, int(named[0].argmax()), texts[0].name, fault)


def make_blanks_a_level(column: Column) -> None:
    """Give the blank cells of a categorical column a level of their own, after the others."""
    if not column.kind.has_levels or not (blank := column.blank).any():
        return
    keys = [level_key(level) for level in column.levels]
    if BLANK_LEVEL not in keys:
        column.levels = [*column.levels, BLANK_LEVEL]
    position = [*keys, BLANK_LEVEL].index(BLANK_LEVEL)
    # A blank has no place in an order.
    column.kind, column.values = CATEGORICAL, np.where(blank, position, column.values)
    column.notes.append(f"blanks are the level {BLANK_LEVEL!r}")


def complete_rows(columns: list[Column], missing: str, counts: np.ndarray) -> np.ndarray:
    """Return the rows that `missing` keeps. Refuse to lose over half of the `counts`."""
    rows = int(counts.sum())
    complete, blanks = np.ones(len(counts), dtype=bool), {}
    if missing == "impute":
        return complete
    for column in columns:
        if (blank := column.blank).any():
            complete &= ~blank
            blanks[column.name] = int(counts[blank].sum())
    dropped = rows - int(counts[complete].sum())
    if not dropped or (missing != "error" and 2 * dropped <= rows):
        return complete
    worst = sorted(blanks, key=lambda name: -blanks[name])
    blame = listed(f"{name!r} ({blanks[name]:,})" for name in worst)
    if missing == "error":
        raise InputError(
            f"{dropped:,} of {rows:,} rows have blank cells, the first being data row "
            f"{complete.argmin() + 1}. Blanks by column: {blame}. Fill them in, or use "
            "missing='impute', 'drop' or 'level'."
        )
    as_level = (
        "use missing='level' to make blanks a level of each categorical column"
        if missing == "drop"
        else "cut them into categories, since only a categorical column can have a blank level"
    )
    raise InputError(
        f"Over half of the rows ({dropped:,} of {rows:,}) have missing values and would be "
        f"dropped. Blanks by column: {blame}. Use missing='impute', leave out the worst with "
        f"columns=, or {as_level}."
    )
