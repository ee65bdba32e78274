"""Numbers that are unlikely to be measurements: wild cells, and spikes at an impossible value.

Only the user can know, so nothing is changed. Each note says what to check and how to mend it.
"""

import math
import re

import numpy as np

from mcmcdag.data.audit import listed
from mcmcdag.data.column import Column
from mcmcdag.data.missing import is_missing_code

_FEWEST_VALUES = 10
# A wild cell is at least this many times as far from the centre as any ordinary one.
_WILD_RATIO = 4.0
_TAIL_VALUES = 20
# The largest standard deviation of the logarithms, for values that keep well away from zero,
# and for values that at least thin out towards it.
_NARROW, _TAPERED = 0.45, 0.8
_AMOUNT_NAME = re.compile(
    r"amount|spen[dt]|cost|price|paid|pay|income|wage|salar|earn|sales|revenue|claim|loan|debt"
    r"|dos(e|age)|intake|consum|rain|precip|count|number|hours|minutes|days|duration|gain|loss",
    re.IGNORECASE,
)
_NEVER_ZERO_NAME = re.compile(
    r"insulin|glucose|chol|trigly|creatinin|pressure|bmi|height|weight|pulse", re.IGNORECASE
)


def note_suspect_numbers(columns: list[Column], data_rows: np.ndarray) -> None:
    """Note wild cells and spikes. `data_rows` has each row's position in the user's table."""
    narrow, tapered = [], []
    for column in columns:
        if len(column.levels) in (1, 2):
            continue
        values = column.numbers()
        filled = np.sort(values[~np.isnan(values)])
        if len(filled) <= _FEWEST_VALUES:
            continue
        if not column.levels and (code := _far_code(filled)) is not None:
            column.notes.append(_spike_note(column, code))
            values, filled = np.where(values == code, math.nan, values), filled[filled != code]
        rows = _wild_rows(values, filled, filled[len(filled) // 2])
        # A skewed measurement has a lighter tail when it is measured from zero.
        if not len(rows) and filled[0] > 0:
            rows = _wild_rows(values, filled, 0.0)
        # A rare level, such as a high dose, is no slip of the hand.
        if len(rows) and not (column.levels and len(rows) > 2):
            column.notes.append(_wild_note(values, rows, data_rows))
        if column.levels or column.kind.is_count or _AMOUNT_NAME.search(column.name):
            continue
        spread = _spread_above_zeros(filled)
        if spread < _NARROW or (spread < _TAPERED and _NEVER_ZERO_NAME.search(column.name)):
            narrow.append(column)
        elif spread < _TAPERED:
            tapered.append(column)
    # Skewed values with zeros could be an honest amount, unless other such columns share them.
    others = (narrow + tapered)[:50]
    shared = [c for c in tapered if any(_share_zeros(c, o) for o in others if o is not c)]
    for column in narrow + shared:
        column.notes.append(_spike_note(column, 0))


def _far_code(ordered: np.ndarray) -> float | None:
    """Return a value at either end that stands apart, and recurs or is a usual code."""
    for value in map(float, (ordered[0], ordered[-1])):
        rest = ordered[ordered != value]
        repeats = len(ordered) - len(rest)
        is_code = is_missing_code(value) and abs(value) > 9
        if value == 0 or len(rest) <= _FEWEST_VALUES or not (is_code or repeats >= 3):
            continue
        gap = max(rest[0] - value, value - rest[-1])
        only_negative = value <= -1 and value.is_integer() and rest[0] >= 0
        # A change of -1 is just the next value below 0, unless it is more common than 0.
        only_negative &= gap > 1 or repeats > 2 * np.count_nonzero(rest == rest[0])
        if gap > rest[-1] - rest[0] > 0 or only_negative:
            return value
    return None


def _wild_rows(values: np.ndarray, ordered: np.ndarray, centre: float) -> np.ndarray:
    """Return the rows of the few cells beyond a gap that the column's own tail cannot explain.

    In a heavy tail, the j-th gap between the largest log distances, times j, is roughly
    exponential. Its mean (Hill 1975) is taken from the next values, so skewed data raise the bar.
    """
    distances = np.sort(np.abs(ordered / 2 - centre / 2))[::-1]
    distances = distances[distances > 0]
    most = min(max(len(distances) // 20, 1), len(distances) - _FEWEST_VALUES + 1)
    if most < 1:
        return np.array([], int)
    tail = np.log(distances[: min(most + _TAIL_VALUES + 1, max(len(distances) // 2, most + 4))])
    gaps = -np.diff(tail)
    for at in np.flatnonzero(gaps[:most] > math.log(_WILD_RATIO))[::-1]:
        following = gaps[at + 1 : at + 1 + _TAIL_VALUES]
        heaviness = (following * (at + 2 + np.arange(len(following)))).mean()
        # The heavier the tail, the less sure that mean is, and the wider the margin.
        if (at + 1) * gaps[at] > (3.5 + 3.5 * heaviness) * heaviness:
            far = np.abs(values / 2 - centre / 2)
            rows = np.flatnonzero(far >= distances[at])
            return rows[np.argsort(-far[rows], kind="stable")]
    return np.array([], int)


def _spread_above_zeros(ordered: np.ndarray) -> float:
    """Return the spread of the logarithms if a gap parts them from a spike at 0, else infinity.

    Counts and most amounts come right down to zero, and a column that is mostly zero is an amount.
    """
    rest = ordered[ordered > 0]
    zeros = len(ordered) - len(rest)
    if ordered[0] != 0 or not 3 <= zeros <= 0.55 * len(ordered) or len(rest) < 2 * _FEWEST_VALUES:
        return math.inf
    steps = np.diff(np.unique(rest))
    if len(steps) < _FEWEST_VALUES:
        return math.inf
    # A stray value or two near zero do not close the gap.
    rest = rest[len(rest) // 200 :]
    if rest[0] < max(3 * steps.min(), rest[len(rest) // 2] / 15):
        return math.inf
    return float(np.log(rest).std())


def _share_zeros(first: Column, second: Column) -> bool:
    """Tell whether the rarer zeros nearly all lie in rows where the other column is zero."""
    a, b = first.values == 0, second.values == 0
    both, expected = np.count_nonzero(a & b), a.sum() * b.mean()
    return bool(both >= 0.8 * min(a.sum(), b.sum()) and both > expected + 3 * math.sqrt(expected))


def _shown(value: float) -> str:
    return f"{value:.12g}"


def _spike_note(column: Column, value: float) -> str:
    count = np.count_nonzero(column.values == value)
    return (
        f"{'a spike of ' if count > 2 else ''}{count:,} cell{'s' if count > 1 else ''} at "
        f"{_shown(value)}, apart from the other values: if that is impossible and means missing, "
        f"use read_table(..., na_values={{{column.name!r}: [{_shown(value)}]}})"
    )


def _wild_note(values: np.ndarray, rows: np.ndarray, data_rows: np.ndarray) -> str:
    rest = np.delete(values, rows)
    cells = listed((f"{_shown(values[row])} in data row {data_rows[row] + 1}" for row in rows), 5)
    return (
        f"{cells}: far outside the other values, which run from {np.nanmin(rest):.4g} to "
        f"{np.nanmax(rest):.4g}. Check for a slip or another unit"
    )
