"""Readying columns whose blanks are to be imputed, and saying so."""

import numpy as np

from mcmcdag.data.audit import BY_GROUP
from mcmcdag.data.cases import RowCases
from mcmcdag.data.column import Column
from mcmcdag.errors import InputError

# With fewer of its cells filled, a column would be mostly the model's own invention.
_LEAST_FILLED = 0.1
_MOST_COUNTED_CASES = 1_000_000
MOSTLY_BLANK = (
    "over half blank, so its links rest on the assumption of missing at random; "
    "if a blank means 'does not apply', give it a value or leave the column out"
)


def nearly_blank(column: Column, counts: np.ndarray) -> str | None:
    """Return the reason to leave out a column that has too few values to impute the rest."""
    filled, rows = int(counts[~column.blank].sum()), int(counts.sum())
    if filled >= _LEAST_FILLED * rows:
        return None
    return f"nearly all blank ({filled:,} of {rows:,} cells are filled)"


def one_case_a_row(columns: list[Column], rows: RowCases) -> None:
    """Repeat each counted row that has a blank, since each of its cases has a value of its own."""
    split = np.any([column.blank for column in columns], axis=0) & (rows.counts > 1)
    if not split.any():
        return
    if (cases := int(rows.counts[split].sum())) > _MOST_COUNTED_CASES:
        raise InputError(
            f"The counted rows with blanks stand for {cases:,} cases, and at most "
            f"{_MOST_COUNTED_CASES:,} can be imputed. Use missing='level' or missing='drop'."
        )
    kept = np.repeat(np.arange(len(split)), np.where(split, rows.counts, 1).astype(int))
    rows.counts = np.where(split, 1, rows.counts)
    rows.keep(kept)
    for column in columns:
        column.values = column.values[kept]


def fill_provisionally(
    columns: list[Column], groups: np.ndarray | None, traits: set[str]
) -> tuple[np.ndarray, str]:
    """Put observed values in the blanks, at random. Return where they are, and the audit's note."""
    blank, generator = np.array([column.blank for column in columns]), np.random.default_rng(0)
    for column, own in zip(columns, blank, strict=True):
        if 2 * own.sum() > len(own):
            column.notes.append(MOSTLY_BLANK)
        if not own.any():
            continue
        column.values, observed = column.values.copy(), column.values[~own]
        if groups is not None and column.name in traits:
            column.notes.append(BY_GROUP)
            column.values[own] = generator.choice(observed, groups.max() + 1)[groups[own]]
        else:
            column.values[own] = generator.choice(observed, own.sum())
    return blank, imputed_note(blank)


def imputed_note(blank: np.ndarray) -> str:
    """Say how many cells are imputed."""
    return (
        f"Blank cells: {blank.sum():,}, in {blank.any(axis=0).sum():,} rows. They are imputed, on "
        "the assumption that they are missing at random."
    )
