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
    score = regression_score(model, completion, scratch, spare, child)
    if scratch.layout.sizes[spare, CELLS]:
        count_family(model, completion, scratch, spare, child)
        score += table_score(model, scratch, spare, model.levels[child], scratch.occupied[spare])
    return score


@kernel(allocates=False)
def add_scores(
    model: RowModel,
    completion: Completion,
    scratch: Scratch,
    children: np.ndarray,
    parents: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the score of each of these families to `sums`."""
    for row in range(len(sums)):
        sums[row] += family_score(model, completion, scratch, children[row], parents[row])
