"""The column that says which variable was set by experiment in each row."""

import numpy as np
import pandas as pd

from mcmcdag.data.audit import listed
from mcmcdag.data.column import Column
from mcmcdag.data.levels import distinct_cells, is_blank, level_key
from mcmcdag.errors import InputError, unknown_name


def intervened_rows(name: str, frame: pd.DataFrame, variables: list[str]) -> np.ndarray:
    """Return, for each row, the position in `variables` of the one that was set, or -1."""
    others = [other for other in frame.columns if other != name]
    positions = {variable: at for at, variable in enumerate(variables)}
    codes, cells = distinct_cells(frame[name], name)
    targets = []
    for at, cell in enumerate(cells):
        key = level_key(cell)
        found = [cell] if cell in others else [o for o in others if level_key(o) == key]
        if cell not in others and (is_blank(cell) or key == "none"):
            targets.append(-1)
        elif len(found) == 1:
            targets.append(positions.get(found[0], -1))
        else:
            raise InputError(
                f"Data row {(codes == at).argmax() + 1} of the interventions column {name!r}: "
                f"{unknown_name(cell, others, 'column')} Each cell names the one column that was "
                "set in its row, or is blank or 'none'."
            )
    return np.array([*targets, -1])[codes]


def describe_interventions(
    name: str, intervened: np.ndarray, columns: list[Column], cases: np.ndarray
) -> str:
    """Return the note that counts the rows in which each variable was set."""
    observed, *counts = np.bincount(intervened + 1, cases, len(columns) + 1).astype(int).tolist()
    for column, count in zip(columns, counts, strict=True):
        if count == cases.sum():
            column.notes.append("set in every row, so the data say nothing about its parents")
    targets = [f"{c.name} ({count:,})" for c, count in zip(columns, counts, strict=True) if count]
    return (
        f"Column {name!r} gives the interventions and is not a variable. Rows set by experiment: "
        f"{listed(targets, 12) or 'none'}. Observational rows: {observed:,}."
    )


def note_likely_interventions(columns: list[Column]) -> None:
    """Note a variable whose levels are the names of other variables."""
    names = {column.name for column in columns}
    for column in columns:
        levels = {level for level in column.levels if level_key(level) != "none"}
        # Levels A, B and C may well stand beside columns of those names.
        if levels and levels <= names - {column.name} and max(map(len, levels)) > 1:
            column.notes.append(
                "its levels name other columns: if they were set by experiment, "
                f"use interventions={column.name!r}"
            )
