"""Columns in which every number carries one unit or currency."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mcmcdag.data.levels import cell_text
from mcmcdag.data.notation import decimal_mark, spelt_number
from mcmcdag.data.unfit import MOST_WHOLE_LEVELS, holds_dates

_QUANTITY = re.compile(
    r"(?P<sign>[+−-]?)(?P<currency>[A-Z]{0,2}[$€£¥₹₩]|USD|EUR|GBP|CHF)? ?"
    r"(?P<number>[+−-]?[.,]?\d(?:[\d.,'’ ]*\d)?)"
    r" ?(?P<unit>(?:[%‰$€£¥₹₩°℃/]|[^\W\d_])(?:[^\W\d_]|[/°^·.]|(?<=m|\^)[23]){0,11})?"
)


class Quantities(NamedTuple):
    """The numbers in some cells, with NaN for each None, and the unit that they share."""

    numbers: list[float]
    unit: str


def are_measurements(distinct: int, filled: int) -> bool:
    """Tell whether cells with a unit vary as measurements do. A few doses stay levels."""
    return distinct > MOST_WHOLE_LEVELS or (distinct > 2 and 4 * distinct > 3 * filled)


def quantities(name: str, cells: Sequence[Any], decimal: str | None = None) -> Quantities | None:
    """Read tidy cells such as ``51%``, ``67.2 kg`` or ``$1,135.12``, if all have one unit."""
    spelt, units = {}, {}
    for cell in cells:
        if cell is None:
            continue
        if (parts := _split(cell)) is None:
            return None
        spelt[cell], unit = parts
        # Zero is the same in any unit, and is often written without one.
        if unit or spelt[cell].strip("0.,"):
            units[_unit_key(unit)] = unit
        if len(units) > 1:
            return None
    if not (unit := "".join(units.values())) or holds_dates(list(spelt)):
        return None
    if decimal is None and unit in ("$", "£"):
        decimal = "."
    decimal = decimal or decimal_mark([(name, list(spelt.values()))], False) or "."
    numbers = {cell: spelt_number(text, decimal) for cell, text in spelt.items()}
    if any(map(math.isnan, numbers.values())):
        return None
    return Quantities([numbers.get(cell, math.nan) for cell in cells], unit)


def odd_unit(cells: Sequence[Any], counts: Sequence[int] | np.ndarray) -> tuple[int, str] | None:
    """Return the position of a cell that lacks the unit which most have, and that unit."""
    units = [parts[1] if (parts := _split(cell_text(cell))) else "" for cell in cells]
    rows: Counter[str] = Counter()
    for unit, count in zip(units, counts, strict=True):
        rows[unit] += count
    usual, most = rows.most_common(1)[0]
    odd = [at for at, unit in enumerate(units) if _unit_key(unit) != _unit_key(usual)]
    return (odd[0], usual) if usual and odd and 2 * most > rows.total() else None


def _split(cell: Any) -> tuple[str, str] | None:
    """Return the text of a cell's number, and its unit."""
    text = str(cell)
    # Accountants put a loss in brackets.
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    if not (found := _QUANTITY.fullmatch(text)):
        return None
    return found["sign"] + found["number"], (found["currency"] or "") + (found["unit"] or "")


def _unit_key(unit: str) -> str:
    """Set aside a plural, and case too, except where it tells milli from mega."""
    key = unit.removesuffix(".")
    key = key[:1] + key[1:].casefold() if key[:1] in ("m", "M") else key.casefold()
    return key.removesuffix("s") if len(key) > 2 else key
