"""Refusing a table that is too wide, or too large for the time limit, before it is studied."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from mcmcdag.data.unfit import named_like_an_id
from mcmcdag.deadline import check_time
from mcmcdag.errors import InputError

MOST_VARIABLES = 5000
_GLANCED_ROWS = 200
# No score takes much less for each pair of columns and each cell, up to the first draw.
_SECONDS_A_PAIR, _SECONDS_A_CELL = 2e-6, 3e-8


def check_table(frame: pd.DataFrame, columns: list[str], others: list[Any]) -> None:
    """Judge the chosen `columns` at a glance. The columns `others` are no variables."""
    count = len(columns)
    if count > MOST_VARIABLES:
        count = count_plain_variables(frame, set(columns) - set(map(str, others)))
        check_variables(count)
    seconds = count**2 * _SECONDS_A_PAIR + count * len(frame) * _SECONDS_A_CELL
    if seconds > 1:
        check_time(estimate=seconds)


def check_variables(count: int) -> None:
    """Refuse more variables than a cache can be built for."""
    if count > MOST_VARIABLES:
        raise InputError(
            f"The table has {count:,} variables, and the limit is {MOST_VARIABLES:,}. "
            "Pick some with columns=, and check that each row is one observation."
        )


def count_plain_variables(frame: pd.DataFrame, names: Iterable[str]) -> int:
    """Count the columns that a glance at some rows shows to be variables."""
    glance = frame.iloc[:: len(frame) // _GLANCED_ROWS + 1]
    return sum(_is_variable(name, glance[name]) for name in names)


def _is_variable(name: str, cells: pd.Series) -> bool:
    """Say whether a column is plainly neither constant nor a label of its rows."""
    values = cells.to_numpy()
    values = values[pd.notna(values)]
    distinct = len(pd.unique(values if values.dtype.kind != "O" else values.astype(str)))
    repeats = values.dtype.kind == "f" or distinct < len(values)
    return distinct > 1 and repeats and not named_like_an_id(name)
