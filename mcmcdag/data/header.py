"""Finding the row of column names among the first rows of a file."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count, pairwise

from mcmcdag.data.audit import listed
from mcmcdag.data.levels import as_number, is_blank
from mcmcdag.errors import InputError

SAMPLE_ROWS = 500
_SAMPLE_COLUMNS = 300

# A comment, "Table 2. Cats", or "Exported on: Monday".
_CAPTION = re.compile(r"# |(supplementary )?table s?\d|[a-z ]+: [^:]*(:\d\d)*$", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    """A row that is not empty: its trimmed cells, and its first and last line in the file."""

    cells: list[str]
    line: int
    last_line: int

    @property
    def filled(self) -> int:
        """The number of cells that hold something."""
        return len(self.cells) - self.cells.count("")

    def __str__(self) -> str:
        return repr(listed([cell[:40] for cell in self.cells if cell], 4))


def usual_width(rows: list[Row]) -> int:
    """Return the number of cells in a row of data, judged away from any titles."""
    widths = Counter(len(row.cells) for row in rows[(len(rows) - 1) // 2 :])
    return max(widths, key=lambda width: (widths[width], width))


def find_header(rows: list[Row], header_row: int | None) -> int:
    """Return the position in `rows` of the column names.

    They are the fullest row above the first one that looks like the rows below it. Among equals
    the first wins, so that a row of units is never taken for the names.
    """
    if header_row is not None:
        for at, row in enumerate(rows):
            if row.line == header_row:
                return at
        raise InputError(f"header_row is {header_row}, but that row is empty or past the end.")
    width = usual_width(rows)
    fullest = max(row.filled for row in rows[(len(rows) - 1) // 2 :])
    best, best_size = None, 0.0
    for at, row in enumerate(rows[:100]):
        size: float = row.filled + _heads_an_index(rows, at, width)
        if 2 * size <= min(fullest, width):
            continue
        likeness = _likeness(rows, at)
        if best is None and likeness >= 0.75 and not _runs_in_order(row):
            if at and 1 < rows[at - 1].filled == len(rows[at - 1].cells) < width:
                return at - 1  # Too few names, which the caller reports.
            raise InputError(
                f"Row {row.line} ({row}) looks like data, and no column names stand above it. "
                "Use read_table(header=False) if the file has no names, or "
                f"read_table(header_row={row.line}) if these are names."
            )
        if best is not None and likeness >= 0.5:
            break
        size = min(size, width) if len(row.cells) <= width or not row.cells[-1] else width - 0.5
        if best is None or size > best_size or (size == best_size and _outranks(rows, at, best)):
            best, best_size = at, size
        if _runs_in_order(row):
            break
    return best or 0


def first_data_row(rows: list[Row]) -> int:
    """Return the position of the first row below any titles, in a file without names."""
    width = usual_width(rows)
    for at, (row, following) in enumerate(pairwise(rows)):
        lone_text = row.filled == 1 and width > min(len(row.cells), 2) and not _likeness(rows, at)
        set_apart = len(row.cells) != width and following.line > row.last_line + 1
        if not (lone_text or set_apart):
            return at
    return len(rows) - 1


def numbered_names(used: Iterable[bool]) -> list[str]:
    """Name the columns that are used 0, 1, 2 and so on, as pandas does."""
    numbers = count()
    return [str(next(numbers)) if is_used else "" for is_used in used]


def _heads_an_index(rows: list[Row], at: int, width: int) -> bool:
    """Tell whether a row leaves only the first column unnamed, as R and pandas do."""
    cells = rows[at].cells
    if len(cells) == width - 1 > 1:
        names = [row.cells[0] for row in rows[at + 1 :]]
        return len(set(names)) == len(names)
    return len(cells) == width and not cells[0]


def _likeness(rows: list[Row], at: int) -> float:
    """Return the share of a row's cells that would not stand out in the columns below them."""
    cells = rows[at].cells
    below = [row.cells for row in rows[at + 1 : at + 101] if len(row.cells) == len(cells)]
    # Joined files repeat their header, which must not make it look like data.
    below = [row for row in below if row != cells] or below
    filled = [place for place, cell in enumerate(cells) if cell]
    places = filled[:: len(filled) // _SAMPLE_COLUMNS + 1]
    alike = [_fits(cells[place], [row[place] for row in below]) for place in places]
    return sum(alike) / len(alike)


def _fits(cell: str, column: list[str]) -> bool:
    if cell in column:
        return True
    number = _number(cell)
    if math.isnan(number) or not (known := [x for x in map(_number, column) if math.isfinite(x)]):
        return False
    # Years or gene numbers can name columns of measurements.
    if number.is_integer() and not any(x.is_integer() for x in known):
        return False
    low, high = min(known), max(known)
    reach = (high - low if len(known) > 10 else max(high, -low)) * 3 + 1
    return low - reach <= number <= high + reach


def _number(cell: str) -> float:
    return as_number(cell.replace(",", "."))


def _runs_in_order(row: Row) -> bool:
    """Tell whether the cells are 0, 1, 2 or a, b, c: names, even if they recur as values."""
    cells = [cell for cell in row.cells if cell]
    places = (ord(c) if len(c) == 1 and c.isalpha() else as_number(c) for c in cells)
    steps = (after - before == 1 and after % 1 == 0 for before, after in pairwise(places))
    return len(cells) > 1 and all(steps)


def _outranks(rows: list[Row], at: int, earlier: int) -> bool:
    """Tell whether a row is the header although an earlier one is just as full."""
    row, other = rows[at], rows[earlier]
    if _likeness(rows, at) > 0:
        return False
    if _CAPTION.match(" ".join(other.cells)) and all(math.isnan(_number(c)) for c in row.cells):
        return True
    if len(row.cells) > len(other.cells) and not row.cells[0]:
        return True
    set_apart = rows[earlier + 1].line > other.last_line + 1 or at > earlier + 1
    below = rows[at + 1 : at + 101]
    if not below or not (set_apart or row.filled > other.filled):
        return False
    if len(below) >= 20 and row.filled >= 3 and _likeness(rows, at + 1) == 1:
        return True
    return any(
        not is_blank(name) and math.isnan(_number(name)) and math.isfinite(_number(cell))
        for name, cell in zip(row.cells, below[0].cells, strict=False)
    )
