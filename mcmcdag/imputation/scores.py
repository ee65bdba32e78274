"""Scores of single families on a completed table, computed when they are asked for."""

import numpy as np

from mcmcdag.imputation.model import CELLS, Completion, RowModel, Scratch, arrange_family
from mcmcdag.imputation.regressions import regression_score
from mcmcdag.imputation.tables import count_family, table_score
from mcmcdag.jit import kernel


@kernel(allocates=False)
def family_score(
    model: RowModel, completion: Completion, scratch: Scratch, child: int, parents: np.ndarray
) -> float:
    """Score `child` with a padded int16 row of parents."""
    spare = len(model.levels)
    arrange_family(model, scratch.layout, spare, child, parents)
    if scratch.layout.sizes[spare, CELLS]:
        count_family(model, completion, scratch, spare, child)
    return counted_score(model, completion, scratch, spare, child)


@kernel(allocates=False)
def counted_score(
    model: RowModel, completion: Completion, scratch: Scratch, slot: int, child: int
) -> float:
    """Score the family in `slot`, whose table has been counted."""
    score = regression_score(model, completion, scratch, slot, child)
    if scratch.layout.sizes[slot, CELLS]:
        score += table_score(model, scratch, slot, model.levels[child], scratch.occupied[slot])
    return score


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
