"""Scores of single families on a completed table, computed when they are asked for."""

import numpy as np

from mcmcdag.imputation.model import (
    CELLS,
    TABLE_PARENTS,
    Completion,
    RowModel,
    Scratch,
    arrange_family,
)
from mcmcdag.imputation.regressions import regression_score
from mcmcdag.imputation.tables import count_family, table_has_blanks, table_score
from mcmcdag.jit import kernel

_MIXER = np.int64(0x5851F42D4C957F2D)


@kernel(allocates=False)
def family_score(
    model: RowModel, completion: Completion, scratch: Scratch, child: int, parents: np.ndarray
) -> float:
    """Score `child` with a padded int16 row of parents."""
    spare = len(model.levels)
    arrange_family(model, scratch.layout, spare, child, parents)
    if table_has_blanks(model, scratch, spare, child):
        count_family(model, completion, scratch, spare, child)
    return counted_score(model, completion, scratch, spare, child)


@kernel(inner=True)
def counted_score(
    model: RowModel, completion: Completion, scratch: Scratch, slot: int, child: int
) -> float:
    """Score the family in `slot`, whose table has been counted if blanks can change it."""
    score, sizes = regression_score(model, completion, scratch, slot, child), scratch.layout.sizes
    if not sizes[slot, CELLS]:
        return score
    if table_has_blanks(model, scratch, slot, child):
        return score + table_score(model, scratch, slot, child, scratch.occupied[slot])
    key = (child + 1) * _MIXER
    for parent in scratch.layout.parents[slot, : sizes[slot, TABLE_PARENTS]]:
        key = (key ^ (key >> 32) ^ (parent + 1)) * _MIXER
    place = (key >> 32) % len(scratch.table_keys)
    if scratch.table_keys[place] != key:
        count_family(model, completion, scratch, slot, child)
        found = table_score(model, scratch, slot, child, scratch.occupied[slot])
        scratch.table_keys[place], scratch.table_scores[place] = key, found
    return score + scratch.table_scores[place]


@kernel(allocates=False)
def fill_scores(
    model: RowModel,
    completion: Completion,
    scratch: Scratch,
    children: np.ndarray,
    parents: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill `scores` with those of these families."""
    for row in range(len(scores)):
        scores[row] = family_score(model, completion, scratch, children[row], parents[row])
