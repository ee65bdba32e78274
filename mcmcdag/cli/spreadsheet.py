"""CSV text that is safe to open in a spreadsheet."""

import re
from typing import Any

import pandas as pd

# A spreadsheet that is set to another separator starts a cell after that one too.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=['\"\s]*[=+\-@＝＋－＠])")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_BYTE_ORDER_MARK = "\ufeff"


def spreadsheet_text(table: pd.DataFrame) -> str:
    """Write a table, with an apostrophe before any text that would be taken for a formula."""
    safe = table.map(guarded).rename(columns=guarded)
    text = safe.to_csv(index=False, lineterminator="\r\n")
    # Excel reads UTF-8 only after the mark, which some other programs take for part of a name.
    return text if text.isascii() else _BYTE_ORDER_MARK + text


def guarded(cell: Any) -> Any:
    """Return a cell or a heading as it is written."""
    if not isinstance(cell, str) or _NUMBER.fullmatch(cell):
        return cell
    return _FORMULA.sub("'", cell)
