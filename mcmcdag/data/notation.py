"""Decimal commas and thousands separators."""

import math
import re
from collections.abc import Iterable
from typing import Any

from mcmcdag.data.levels import as_number, is_blank, is_missing_mark, plain_characters
from mcmcdag.errors import InputError

# Once one mark leads by so many columns, the rest of a wide table need not vote.
_DECISIVE_LEAD = 100
_GROUPING = {".": "[, '’]", ",": "[. '’]"}
_SPELLING = {
    mark: re.compile(
        rf"[+−-]?(?=\{mark}?\d)(\d*|[1-9]\d{{0,2}}({group}\d{{3}})+)(\{mark}\d*)?([eE][+-]?\d+)?"
    )
    for mark, group in _GROUPING.items()
}


def spelt_number(cell: Any, mark: str) -> float:
    """Return the number in a tidy cell whose decimal mark is `mark`, or NaN."""
    if not isinstance(cell, str):
        return math.nan if isinstance(cell, bool) else as_number(cell)
    cell = plain_characters(cell)
    if not _SPELLING[mark].fullmatch(cell):
        return math.nan
    return as_number(re.sub(_GROUPING[mark], "", cell).replace(",", "."))


def decimal_mark(columns: Iterable[tuple[str, list[str]]], semicolons: bool) -> str | None:
    """Return the decimal mark that columns show, if any. Each is a name and its distinct cells."""
    votes = {".": 0, ",": 0}
    doubtful = []
    for name, column in columns:
        marked = [cell for cell in column if ("," in cell or "." in cell)]
        if not (marked := [cell for cell in marked if not is_missing_mark(cell)]):
            continue
        cells = [cell for cell in column if not (is_blank(cell) or is_missing_mark(cell))]
        fits = {mark: sum(bool(_SPELLING[mark].fullmatch(c)) for c in cells) for mark in votes}
        mark = max(fits, key=fits.__getitem__)
        if fits["."] != fits[","] and 2 * fits[mark] > len(cells):
            votes[mark] += 1
            if abs(votes["."] - votes[","]) >= _DECISIVE_LEAD:
                break
        elif fits[mark] == len(cells):
            doubtful.append((name, marked[0], len(marked) == len(cells)))
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    for name, cell, all_marked in doubtful:
        # Where every cell has the mark, a wrong guess would change only the units.
        if (not all_marked) if semicolons else "," in cell:
            raise InputError(
                f"{cell!r} in column {name!r} may have a decimal mark or a thousands separator. "
                "Name the decimal mark with read_table(decimal=',') or read_table(decimal='.')."
            )
    return ("," if "," in doubtful[0][1] else ".") if doubtful else None
