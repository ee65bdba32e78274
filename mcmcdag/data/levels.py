"""When two cells are the same level, and placing new data on known levels."""

import math
import re
import unicodedata
from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.errors import InputError, unknown_name

MISSING = ("NA", "NaN", "N/A", "#N/A")
NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def tidy(text: str) -> str:
    """Return `text` with plain single spaces, none at its ends, and composed accents."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\u200b", "").split())


def level_key(value: Any) -> Hashable:
    """Return what is left of a cell once case, spaces and number format are set aside."""
    if isinstance(value, bool | np.bool_):
        return str(value).casefold()
    if isinstance(value, Real):
        return int(float(value)) if isinstance(value, float) and value.is_integer() else value
    text = tidy(str(value)).casefold()
    if NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdigit() and len(text) < 99 else float(text)
    return text


_BLANK_KEYS = {"", *map(level_key, MISSING)}


def is_blank(value: Any) -> bool:
    """Tell whether a cell holds nothing, or one of the usual words for a missing value."""
    return level_key(value) in _BLANK_KEYS if isinstance(value, str) else pd.isna(value) is True


def level_position(value: Any, levels: Sequence[Any], name: str) -> int:
    """Return the position of `value` among the `levels` of column `name`, or -1 for a blank."""
    return int(level_codes([value], levels, name)[0])


def level_codes(values: Any, levels: Sequence[Any], name: str) -> np.ndarray:
    """Return the position of each of `values` among `levels`, and -1 for each blank.

    A level spelt exactly so wins. Otherwise case, spaces and number format do not matter.
    """
    exact = {(isinstance(level, bool), level): at for at, level in enumerate(levels)}
    loose: dict[Hashable, list[int]] = {}
    for at, level in enumerate(levels):
        loose.setdefault(level_key(level), []).append(at)

    def place(value: Any) -> int:
        if (isinstance(value, bool), value) in exact:
            return exact[isinstance(value, bool), value]
        if len(found := loose.get(level_key(value), ())) == 1:
            return found[0]
        if is_blank(value):
            return -1
        if value in exact_numbers:
            return exact_numbers[value]
        raise InputError(f"Column {name!r}: {unknown_name(value, levels, 'state')}")

    exact_numbers = {level: at for at, level in enumerate(levels)}
    series = values if isinstance(values, pd.Series) else pd.Series(list(values), dtype=object)
    codes, distinct = pd.factorize(series)
    return np.array([*map(place, distinct.tolist()), -1])[codes]


def number_values(values: Any, name: str) -> np.ndarray:
    """Return the cells of column `name` as float64, with NaN for each blank."""
    series = values if isinstance(values, pd.Series) else pd.Series(list(values), dtype=object)
    numbers = pd.to_numeric(series, errors="coerce").to_numpy(float, na_value=math.nan)
    for cell in series[~np.isfinite(numbers)].unique().tolist():
        if not is_blank(cell):
            raise InputError(f"Column {name!r} needs finite numbers, but holds {cell!r}.")
    return numbers
