"""Reading new rows for a fitted network, as the rows that it was fitted to were read."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmcdag.data.levels import (
    BLANK_LEVEL,
    as_number,
    as_series,
    cell_text,
    distinct_cells,
    is_blank,
    is_missing_mark,
    level_key,
    tidy,
)
from mcmcdag.data.missing import missing_codes
from mcmcdag.data.read import OWN_NA_VALUES
from mcmcdag.data.units import quantities
from mcmcdag.errors import InputError, unknown_name

# In fewer rows, a 99 beside small numbers may be an ordinary value of a wide column.
_ROWS_TO_TELL_A_CODE = 30


def level_codes(values: Any, levels: Sequence[Any], name: str) -> np.ndarray:
    """Return the position of each of `values` among the `levels` of column `name`.

    A level spelt exactly so wins. Otherwise case, spaces and number format do not matter. A blank
    gives -1, unless blanks are a level. Any other value is an `InputError`.
    """
    exact = {level: at for at, level in enumerate(levels)}
    blank = exact.get(BLANK_LEVEL, -1)

    def place(value: Any) -> int:
        if value in exact:
            return exact[value]
        if isinstance(value, str) and tidy(value) in exact:
            return exact[tidy(value)]
        if is_blank(value):
            return blank
        key = level_key(value)
        if len(found := [at for at, level in enumerate(levels) if level_key(level) == key]) == 1:
            return found[0]
        if is_missing_mark(value) or _is_code(as_number(value), levels):
            return blank
        raise InputError(f"Column {name!r}: {unknown_name(value, levels, 'state')}")

    codes, distinct = distinct_cells(values, name)
    return np.array([*map(place, distinct), blank])[codes]


def _is_code(number: float, levels: Sequence[Any]) -> bool:
    """Tell whether a number that is no level would have been a blank in the training rows."""
    known = np.array([as_number(level) for level in levels])
    return not np.isnan(known).any() and number in missing_codes(np.append(known, number))


def number_values(values: Any, name: str) -> np.ndarray:
    """Return the cells of column `name` as float64, with NaN for each blank."""
    series = as_series(values)
    if series.dtype.kind in "iufb":
        numbers = series.to_numpy(float, na_value=math.nan)
        faults = numbers[np.isinf(numbers)].tolist()
    else:
        codes, distinct = distinct_cells(series, name)
        cells = [None if is_blank(c) or is_missing_mark(c) else c for c in distinct]
        numbers = np.array([*map(as_number, cells), math.nan])
        faults = [
            c
            for c, x in zip(cells, numbers, strict=False)
            if c is not None and not math.isfinite(x)
        ]
        if faults and (read := quantities(name, [c and cell_text(c) for c in cells])):
            faults, numbers = [], np.append(read.numbers, math.nan)
        numbers = numbers[codes]
    if faults:
        raise InputError(f"Column {name!r} needs finite numbers, but holds {faults[0]!r}.")
    if len(numbers) >= _ROWS_TO_TELL_A_CODE and OWN_NA_VALUES not in series.attrs:
        numbers = np.where(np.isin(numbers, missing_codes(numbers)), math.nan, numbers)
    return numbers
