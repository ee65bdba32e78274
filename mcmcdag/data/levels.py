"""When two cells are the same level, and placing new data on known levels."""

import math
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.errors import InputError, unknown_name

# Not matched in every case, since "Na" is sodium and "Nan" is a name.
MISSING = ("NA", "na", "NaN", "nan", "NAN", "N/A", "n/a", "N/a", "#N/A", "#n/a", "<NA>")
BLANK_LEVEL = "(blank)"

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_INVISIBLE = {0xA0: " ", 0x2009: " ", 0x202F: " ", 0x3000: " ", 0x200B: "", 0xFEFF: ""}
# Full-width forms and the typeset minus sign.
_PLAIN = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {0x2212: ord("-")}


def tidy(text: str) -> str:
    """Return `text` with plain spaces, none at its ends, and composed accents."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE)).strip()


def cell_text(value: Any) -> str:
    """Return a cell as tidy text, and a date without its midnight."""
    return tidy(value) if isinstance(value, str) else tidy(str(value)).removesuffix(" 00:00:00")


def as_number(value: Any) -> float:
    """Return the number that a cell holds or spells, or NaN."""
    if isinstance(value, str):
        text = tidy(value).translate(_PLAIN)
        return float(text) if _NUMBER.fullmatch(text) else math.nan
    return float(value) if isinstance(value, Real | Decimal) else math.nan


def level_key(value: Any) -> Any:
    """Return what is left of a cell once case, spaces and number format are set aside."""
    if isinstance(value, bool | np.bool_):
        return str(value).casefold()
    if isinstance(value, Real):
        return value
    text = " ".join(cell_text(value).translate(_PLAIN).casefold().split())
    if _NUMBER.fullmatch(text):
        return Decimal(text) if text.lstrip("+-").isdigit() else float(text)
    return text[:-1] if text.endswith(".") and text[-2:-1].isalpha() else text


def is_blank(value: Any) -> bool:
    """Tell whether a cell holds nothing, or one of the usual words for a missing value."""
    return tidy(value) in ("", *MISSING) if isinstance(value, str) else pd.isna(value) is True


def distinct_cells(values: Any, name: str) -> tuple[np.ndarray, list[Any]]:
    """Return each cell's position among the distinct values, or -1 for NaN, and those values."""
    try:
        series = _series(values)
        # pandas' own text type checks every cell before it counts them.
        boxed = getattr(series.dtype, "storage", None) == "python"
        codes, distinct = pd.factorize(np.asarray(series) if boxed else series)
    except TypeError as error:
        raise InputError(
            f"Column {name!r} holds lists or other containers. Give each cell one plain value."
        ) from error
    return codes, [
        v.item() if isinstance(v, np.number | np.bool_) else v for v in distinct.tolist()
    ]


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
        raise InputError(f"Column {name!r}: {unknown_name(value, levels, 'state')}")

    codes, distinct = distinct_cells(values, name)
    return np.array([*map(place, distinct), blank])[codes]


def number_values(values: Any, name: str) -> np.ndarray:
    """Return the cells of column `name` as float64, with NaN for each blank."""
    series = _series(values)
    if series.dtype.kind in "iufb":
        numbers = series.to_numpy(float, na_value=math.nan)
        faults = numbers[np.isinf(numbers)].tolist()
    else:
        codes, distinct = distinct_cells(series, name)
        numbers = np.array([*map(as_number, distinct), math.nan])
        odd = [distinct[at] for at in np.flatnonzero(~np.isfinite(numbers[:-1]))]
        faults, numbers = [cell for cell in odd if not is_blank(cell)], numbers[codes]
    if faults:
        raise InputError(f"Column {name!r} needs finite numbers, but holds {faults[0]!r}.")
    return numbers


def _series(values: Any) -> pd.Series:
    return values if isinstance(values, pd.Series) else pd.Series(list(values), dtype=object)
