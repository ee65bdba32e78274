"""The words, marks and codes that stand for a missing value."""

import functools
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcmcdag.data.levels import MISSING, as_number, is_missing_mark, tidy
from mcmcdag.data.notation import spelt_number
from mcmcdag.errors import unknown_name
from mcmcdag.graph.names import as_names

# As statistical programs and databases export a blank.
_MARKS_AMONG_WORDS = ("?", ".", "*", "NULL", r"\N")
_WORD = re.compile(r"\w")

_RATING_RANGE = (-10, 12)
# Such as 77, 88, 97, 98, 99, 888 and 9997, of either sign, and -7 to -9.
_CODE = re.compile(r"-?(77+|88+|9+[789])|-[789]")
_NEGATIVE_NINES = (-99, -999, -9999, -99999)


@dataclass(frozen=True)
class NaValues:
    """What the user said means missing.

    `table` takes the place of the usual words, unless it is None. `columns` adds to either.
    """

    table: list[str] | None
    columns: dict[str, list[str]]

    @classmethod
    def of(cls, na_values: Any) -> "NaValues":
        """Read a list, or a mapping from columns to lists in which None is the whole table."""
        given = dict(na_values) if isinstance(na_values, Mapping) else {None: na_values}
        table = given.pop(None, None)
        columns = {str(name): _words(values) for name, values in given.items()}
        return cls(None if table is None else _words(table), columns)

    @property
    def everywhere(self) -> list[str]:
        """The words that are missing in every column."""
        return list(MISSING) if self.table is None else self.table

    def check_columns(self, names: Collection[str]) -> None:
        """Refuse codes for a column that the table lacks."""
        for name in self.columns:
            if name not in names:
                raise unknown_name(name, names, "column in na_values:")


def _words(values: Any) -> list[str]:
    return [word for word in map(tidy, as_names(values)) if word]


def matching_words(cells: Iterable[Any], words: Sequence[str], decimal: str) -> list[str | None]:
    """Return for each tidy cell the one of `words` that it is, as text or as a number."""
    numbers = numbers_among(words, decimal)
    found: list[str | None] = []
    for cell in cells:
        if isinstance(cell, str) and cell in words:
            found.append(cell)
        else:
            found.append(numbers.get(spelt_number(cell, decimal)) if numbers else None)
    return found


def numbers_among(words: Iterable[str], decimal: str) -> Mapping[float, str]:
    """Return the words that spell numbers, by number. Python's own spelling always counts."""
    return _numbers_among(tuple(words), decimal)


@functools.lru_cache(16)
def _numbers_among(words: tuple[str, ...], decimal: str) -> Mapping[float, str]:
    """Remember the answer, since every column of a table asks."""
    numbers = {}
    for word in words:
        number = spelt_number(word, decimal) if "," in word else as_number(word)
        if not math.isnan(number):
            numbers[number] = word
    return numbers


def usual_blanks(cells: Sequence[Any]) -> tuple[list[str], list[int]]:
    """Return the words and the codes that mean missing among a column's distinct, tidy cells."""
    words = {cell for cell in cells if isinstance(cell, str) and cell in MISSING}
    words |= missing_marks([cell for cell in cells if cell != "" and cell not in words])
    numbers = []
    for cell in cells:
        if cell != "" and cell not in words:
            if math.isnan(number := as_number(cell)):
                return sorted(words), []
            numbers.append(number)
    return sorted(words), missing_codes(np.array(numbers))


def missing_marks(cells: Sequence[Any]) -> set[str]:
    """Return those of a column's distinct, tidy, filled cells that only mark a missing value.

    Among numbers every such mark does. Among words most could be a level: a null allele beside
    a present one, or one star beside two.
    """
    marks = {cell for cell in cells if is_missing_mark(cell)}
    if not marks:
        return marks
    rest = [cell for cell in cells if cell not in marks]
    if rest and all(_starts_like_a_number(cell) for cell in rest):
        return marks
    if len(rest) > 1 and all(_WORD.search(str(cell)) for cell in rest):
        return marks.intersection(_MARKS_AMONG_WORDS)
    return marks & {"?"}


def _starts_like_a_number(cell: Any) -> bool:
    if not isinstance(cell, str):
        return not isinstance(cell, bool)
    return cell.lstrip("+-−(.,$€£¥ ")[:1].isdigit()


def is_missing_code(number: float) -> bool:
    """Tell whether a number is one of those that codebooks keep for a missing answer."""
    return float(number).is_integer() and bool(_CODE.fullmatch(str(int(number))))


def missing_codes(numbers: np.ndarray) -> list[int]:
    """Return the values of a column that can only be codes for a missing answer.

    They are codes such as -99 or 98 beside a short run of small whole numbers, and -99 or -999
    where nothing else is negative.
    """
    filled = numbers[np.isfinite(numbers)]
    if not len(filled) or not (is_missing_code(filled.min()) or is_missing_code(filled.max())):
        return []
    values = np.unique(filled)
    low, high = _RATING_RANGE
    # Beside a scale that has no negative values, -7 to -9 are codes too.
    if values[values > -7].min(initial=0) == 0:
        low = 0
    inside = (values >= low) & (values <= high)
    ratings, outside = values[inside], values[~inside]
    steps = np.diff(ratings)
    # Doses such as 0, 5, 20 and 99 leave wide gaps, where a scale leaves hardly any.
    is_scale = len(steps) and (ratings == np.floor(ratings)).all() and steps.mean() < 2
    if is_scale and all(map(is_missing_code, outside)):
        return [int(code) for code in outside]
    negative = values[values < 0]
    if np.isin(negative, _NEGATIVE_NINES).all() and len(values) - len(negative) > 1:
        return [int(code) for code in negative]
    return []
