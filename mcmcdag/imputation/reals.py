"""Drawing the numbers of a pattern jointly, from their normal law given the rest of each row."""

import math

import numpy as np

from mcmcdag.imputation.conditional import find_gradient
from mcmcdag.imputation.model import RETRACE, Completion, RowModel, Scratch, row_weight
from mcmcdag.imputation.variates import normal
from mcmcdag.jit import kernel, unsigned


@kernel(inline=True)
def draw_reals(
    model: RowModel,
    completion: Completion,
    scratch: Scratch,
    own: int,
    count: int,
    rows: np.ndarray,
    purpose: int,
    goal: Completion,
    stream: np.ndarray,
) -> float:
    """Redraw the `own` columns of a blanket of `count`, and return their weighted log density."""
    values, blanket, factor = completion.values, scratch.blanket, scratch.precision
    solved, log_density = scratch.gradient, 0.0
    # A value that was set by experiment, and then lost, has no family to speak for it.
    first_set = last_set = 0
    for j in range(own):
        if not row_weight(model, scratch.owners[blanket[j]], rows[0]):
            factor[j, j] += 1 / model.units[blanket[j]] ** 2
            first_set, last_set = first_set if last_set else j, j + 1
    log_root = _factorise(factor, own)
    for row in rows:
        find_gradient(completion, scratch, own, own, count, row)
        for i in range(own):
            for j in range(i):
                solved[i] -= factor[i, j] * solved[j]
            solved[i] *= factor[i, i]
        squares = 0.0
        for j in range(own - 1, -1, -1):
            at, shift = (unsigned(blanket[j]), unsigned(row)), solved[j]
            for i in range(j + 1, own):
                shift += factor[i, j] * values[unsigned(blanket[i]), unsigned(row)]
            if purpose == RETRACE:
                values[at] = goal.values[at]
                deviate = values[at] / factor[j, j] + shift
            else:
                deviate = normal(stream)
                values[at] = (deviate - shift) * factor[j, j]
            squares += deviate * deviate
        # No score holds the density of a value that was set, so this one is taken relative to it.
        for j in range(first_set, last_set):
            squares -= (values[blanket[j], row] / model.units[blanket[j]]) ** 2
        log_density += model.row_weights[0, unsigned(row)] * (log_root - squares / 2)
    return log_density


@kernel(inline=True)
def _factorise(matrix: np.ndarray, size: int) -> float:
    """Leave a Cholesky factor, with its diagonal inverted. Return the log of its determinant."""
    log_root = 0.0
    for i in range(size):
        for j in range(i + 1):
            entry = matrix[i, j]
            for k in range(j):
                entry -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = entry * matrix[j, j] if j < i else 1 / math.sqrt(entry)
        log_root -= math.log(matrix[i, i])
    return log_root
