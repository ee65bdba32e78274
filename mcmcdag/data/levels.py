"""When two cells are the same level, and when a cell is blank."""

import math
import re
import unicodedata
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.errors import InputError

# Not matched in every case, since "Na" is sodium and "Nan" is a name.
MISSING = ("NA", "na", "NaN", "nan", "NAN", "N/A", "n/a", "N/a", "#N/A", "#n/a", "<NA>")
BLANK_LEVEL = "(blank)"

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
# A dash is not among them: in accounts it means zero.
_MISSING_MARK = re.compile(
    r"\?+|\*|\.{1,3}|\.[a-z]|\\N|(?i:null|missing|n\.a\.?)|#(DIV/0!|VALUE!|NUM!|NULL!|REF!|NAME\?)"
)
_MAYBE_GARBLED = re.compile(r"([^\x00-\x7f]+.?)")
_INVISIBLE = {0xA0: " ", 0x2009: " ", 0x202F: " ", 0x3000: " ", 0x200B: "", 0xFEFF: ""}
_PLAIN = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {0x2212: ord("-")}


def tidy(text: str) -> str:
    """Return `text` with plain spaces, none at its ends, and composed accents."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE)).strip()


def plain_characters(text: str) -> str:
    """Return `text` with ASCII in place of full-width forms and the typeset minus sign."""
    return text if text.isascii() else text.translate(_PLAIN)


def cell_text(value: Any) -> str:
    """Return a cell as tidy text, and a date without its midnight."""
    return tidy(value) if isinstance(value, str) else tidy(str(value)).removesuffix(" 00:00:00")


def as_number(value: Any) -> float:
    """Return the number that a cell holds or spells, or NaN."""
    if isinstance(value, str):
        text = plain_characters(tidy(value))
        return float(text) if _NUMBER.fullmatch(text) else math.nan
    return float(value) if isinstance(value, Real | Decimal) else math.nan


def level_key(value: Any) -> Any:
    """Return what is left of a cell once case, spaces and number format are set aside."""
    if isinstance(value, bool | np.bool_):
        return str(value).casefold()
    if isinstance(value, Real):
        return value
    text = " ".join(plain_characters(cell_text(value)).casefold().split())
    if _NUMBER.fullmatch(text):
        return Decimal(text) if text.lstrip("+-").isdigit() else float(text)
    return text[:-1] if text.endswith(".") and text[-2:-1].isalpha() else text


def garbled_key(value: Any) -> Any:
    """Do as `level_key`, for text whose encoding was guessed.

    A character outside ASCII and the one after it may be the two bytes of another letter, which
    a change of case would turn into a third.
    """
    if not isinstance(value, str) or value.isascii():
        return level_key(value)
    parts = _MAYBE_GARBLED.split(" ".join(tidy(value).split()))
    return "".join(part if at % 2 else part.lower() for at, part in enumerate(parts))


def is_blank(value: Any) -> bool:
    """Tell whether a cell holds nothing, or one of the usual words for a missing value."""
    return tidy(value) in ("", *MISSING) if isinstance(value, str) else pd.isna(value) is True


def is_missing_mark(value: Any) -> bool:
    """Tell whether a cell is a mark such as ``?`` or ``NULL``, which among numbers is a blank."""
    return isinstance(value, str) and bool(_MISSING_MARK.fullmatch(value.strip()))


def distinct_cells(values: Any, name: str) -> tuple[np.ndarray, list[Any]]:
    """Return each cell's position among the distinct values, or -1 for NaN, and those values."""
    try:
        series = as_series(values)
        # pandas' own text type checks every cell before it counts them.
        boxed = getattr(series.dtype, "storage", None) == "python"
        # The array spares the index that a series would make of the distinct values.
        cells = series.array if isinstance(series.dtype, pd.StringDtype) else series
        codes, distinct = pd.factorize(np.asarray(series) if boxed else cells)
    except TypeError as error:
        raise InputError(
            f"Column {name!r} holds lists or other containers. Give each cell one plain value."
        ) from error
    return codes, [
        v.item() if isinstance(v, np.number | np.bool_) else v for v in distinct.tolist()
    ]


def as_series(values: Any) -> pd.Series:
    """Return any cells as a series, without changing their types."""
    return values if isinstance(values, pd.Series) else pd.Series(list(values), dtype=object)
