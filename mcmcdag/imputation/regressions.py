"""The Gaussian part of one family in a completed table, under the prior of BGe.

Each response is regressed on the columns before it. A node with levels already has a table, so its
regressions count only for what they gain over regressions on the parents in that table.
"""

import math

import numpy as np

from mcmcdag.imputation.model import (
    CELLS,
    COLUMNS,
    PARENT_COLUMNS,
    TABLE_COLUMNS,
    Completion,
    RowModel,
    Scratch,
)
from mcmcdag.imputation.variates import chi_squared, normal
from mcmcdag.jit import kernel, unsigned

WHOLE_FAMILY, TABLE_ONLY = range(2)


@kernel(inner=True)
def _find_scatter(
    model: RowModel, completion: Completion, scratch: Scratch, regime: int, one: int, other: int
) -> float:
    """Find the product of two columns. Its part from the rows that show both is found once."""
    weights, left, right = (
        model.row_weights[regime],
        completion.values[one],
        completion.values[other],
    )
    first, second = scratch.owners[one], scratch.owners[other]
    slot, shown = min(regime, 1), scratch.shown[first]
    if scratch.fixed_tags[slot, one, other] != regime + 1:
        scratch.fixed_tags[slot, one, other] = regime + 1
        also, fixed = scratch.shown[second], 0.0
        for row in range(len(weights)):
            fixed += weights[row] * (shown[row] & also[row]) * left[row] * right[row]
        scratch.fixed_scatter[slot, one, other] = fixed
    total = scratch.fixed_scatter[slot, one, other]
    for node in (first, second):
        # The ones have no blanks, and a row that lacks both columns counts once.
        for at in range(model.blank_starts[node] if node >= 0 else 0, model.blank_starts[node + 1]):
            row = unsigned(model.blank_rows[unsigned(at)])
            total += weights[row] * (node == first or shown[row]) * left[row] * right[row]
        if first == second:
            break
    return total


@kernel(inline=True)
def _scatter(
    model: RowModel, completion: Completion, scratch: Scratch, regime: int, one: int, other: int
) -> float:
    """Return the product of two columns, which is computed once for each completion."""
    at = 2 * (scratch.version[0] & 1) + min(regime, 1), min(one, other), max(one, other)
    tag = scratch.version[0] * len(model.row_weights) + regime
    if scratch.scatter_tags[at] != tag:
        scratch.scatter[at] = _find_scatter(model, completion, scratch, regime, at[1], at[2])
        scratch.scatter_tags[at] = tag
    return scratch.scatter[at]


@kernel(inline=True)
def _regressors(scratch: Scratch, slot: int, part: int) -> int:
    return scratch.layout.sizes[slot, PARENT_COLUMNS if part == WHOLE_FAMILY else TABLE_COLUMNS]


@kernel(inner=True)
def _factorise(
    model: RowModel, completion: Completion, scratch: Scratch, slot: int, child: int, part: int
) -> float:
    """Factor the posterior scatter of the regressors and the responses. Return the rows counted."""
    columns, factor = scratch.layout.columns[slot], scratch.factor[0]
    regressors = _regressors(scratch, slot, part)
    skipped = scratch.layout.sizes[slot, PARENT_COLUMNS] - regressors
    rows = 0.0
    for i in range(regressors + model.responses[child]):
        one = columns[i if i < regressors else i + skipped]
        for j in range(i + 1):
            other = columns[j if j < regressors else j + skipped]
            entry = _scatter(model, completion, scratch, model.regimes[child], one, other)
            if i == 0:
                rows = entry
            for k in range(j):
                entry -= factor[i, k] * factor[j, k]
            if j < i:
                factor[i, j] = entry / factor[j, j]
            else:
                # Rounding on collinear columns can take more away than there is.
                factor[i, i] = math.sqrt(max(entry, 0.0) + (model.prior_scatter if i else 1.0))
    return rows


@kernel(inline=True)
def regression_parts(scratch: Scratch, slot: int) -> int:
    """Return how many sets of regressions the family in `slot` has: none, one, or both."""
    sizes = scratch.layout.sizes[slot]
    if sizes[COLUMNS] == sizes[PARENT_COLUMNS]:
        return 0
    return 2 if sizes[CELLS] else 1


@kernel(inline=True)
def regression_score(
    model: RowModel, completion: Completion, scratch: Scratch, slot: int, child: int
) -> float:
    """Return the log marginal likelihood of the Gaussian part of the family in `slot`."""
    score = 0.0
    for part in range(regression_parts(scratch, slot)):
        rows = _factorise(model, completion, scratch, slot, child, part)
        regressors, log_root = _regressors(scratch, slot, part), 0.0
        for i in range(1, regressors + model.responses[child]):
            log_pivot = math.log(scratch.factor[0, i, i])
            if i >= regressors:
                term = (
                    math.lgamma((rows + i + 2) / 2)
                    - math.lgamma((i + 2) / 2)
                    - (rows * math.log(math.pi) + math.log(rows + 1)) / 2
                    + (2 * i + 1) / 2 * math.log(model.prior_scatter)
                    - (rows + i + 2) * log_pivot
                    - log_root
                )
                score += term if part == WHOLE_FAMILY else -term
            log_root += log_pivot
    return score


@kernel(inner=True)
def draw_regressions(
    model: RowModel,
    completion: Completion,
    scratch: Scratch,
    child: int,
    centred: bool,
    stream: np.ndarray,
) -> None:
    """Draw the parameters of a node's regressions from their posterior, by Bartlett's method.

    They are left at their centre if `centred`, and always for a node with levels: its likelihood
    is a ratio of two regressions, which separate draws would swamp with noise.
    """
    factor, inverse = scratch.factor[0], scratch.factor[1]
    parts = regression_parts(scratch, child)
    for part in range(parts):
        rows = _factorise(model, completion, scratch, child, child, part)
        regressors = _regressors(scratch, child, part)
        skipped = scratch.layout.sizes[child, PARENT_COLUMNS] - regressors
        for i in range(regressors + model.responses[child]):
            for j in range(i + 1):
                entry = 1.0 if i == j else 0.0
                for k in range(j, i):
                    entry -= factor[i, k] * inverse[k, j]
                inverse[i, j] = entry / factor[i, i]
            if i < regressors:
                continue
            drawn = scratch.regressions[part, model.column_starts[child] + i - regressors]
            for j in range(len(drawn)):
                drawn[j] = 0.0
            for k in range(i + 1):
                if centred or parts == 2:
                    weight = math.sqrt(max(rows, 1.0)) if k == i else 0.0
                else:
                    weight = (
                        math.sqrt(chi_squared(stream, rows + i + 2)) if k == i else normal(stream)
                    )
                for j in range(k + 1):
                    drawn[j if j < regressors else j + skipped] += weight * inverse[k, j]
