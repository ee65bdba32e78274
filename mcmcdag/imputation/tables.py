"""The table of one family in a completed table: its counts, its score, and one more row's share."""

import math

import numpy as np

from mcmcdag.imputation.model import (
    AIC,
    BDEU,
    BDS,
    CELLS,
    K2,
    QUOTIENT,
    TABLE_PARENTS,
    Completion,
    RowModel,
    Scratch,
    has_blanks,
)
from mcmcdag.jit import kernel, unsigned

# Taking weighted rows away again leaves rounding errors.
EMPTY = 1e-9
_COPIES = 4


@kernel(inline=True)
def table_has_blanks(model: RowModel, scratch: Scratch, slot: int, child: int) -> bool:
    """Say whether the family laid out in `slot` has a table, and blanks can change it."""
    varies = scratch.layout.sizes[slot, CELLS] > 0 and has_blanks(model, child)
    for place in range(scratch.layout.sizes[slot, TABLE_PARENTS]):
        varies |= has_blanks(model, scratch.layout.parents[slot, place])
    return varies


@kernel(inner=True)
def count_family(
    model: RowModel, completion: Completion, scratch: Scratch, slot: int, child: int
) -> None:
    """Count the family laid out in `slot`. The child's level changes fastest along the cells."""
    cells, counts, levels = scratch.cells[slot], scratch.counts[slot], model.levels[child]
    rows, size = len(cells), scratch.layout.sizes[slot, CELLS]
    codes, stride = completion.codes[child], np.int32(levels)
    for row in range(rows):
        cells[row] = codes[row]
    for place in range(scratch.layout.sizes[slot, TABLE_PARENTS]):
        parent = scratch.layout.parents[slot, place]
        codes = completion.codes[parent]
        for row in range(rows):
            cells[row] += stride * codes[row]
        stride = np.int32(stride * model.levels[parent])

    # Rows take turns among copies of a small table, so that each need not wait for the last.
    weights = model.row_weights[model.regimes[child]]
    step = size if _COPIES * size <= min(rows, len(counts)) else 0
    for cell in range(max(size, _COPIES * step)):
        counts[cell] = 0.0
    for block in range(rows // _COPIES):
        for copy in range(_COPIES):
            at = unsigned(_COPIES * block + copy)
            counts[unsigned(cells[at] + copy * step)] += weights[at]
    for row in range(rows - rows % _COPIES, rows):
        counts[cells[row]] += weights[row]
    for cell in range(step):
        for copy in range(1, _COPIES):
            counts[cell] += counts[cell + copy * step]

    scratch.occupied[slot] = 0
    for configuration in range(size // levels):
        total = 0.0
        for level in range(levels):
            total += counts[configuration * levels + level]
        scratch.totals[slot, configuration] = total
        scratch.occupied[slot] += total > EMPTY


@kernel(inline=True)
def _quotient_count(model: RowModel, cells: int) -> float:
    filled = min(cells, model.prior_cells)
    return (model.ess / filled) ** model.ess_power * filled / cells


@kernel(inline=True)
def pseudo_counts(model: RowModel, levels: int, cells: int, occupied: int) -> tuple[float, float]:
    """Return the prior's count in each cell, and in each configuration. Without a prior, zeros."""
    if model.table_score == QUOTIENT:
        return _quotient_count(model, cells), _quotient_count(model, cells // levels)
    alpha = 0.0
    if model.table_score == K2:
        alpha = 1.0
    elif model.table_score == BDEU:
        alpha = model.ess / cells
    elif model.table_score == BDS:
        alpha = model.ess / (levels * max(occupied, 1))
    return alpha, levels * alpha


@kernel(inline=True)
def set_prior(model: RowModel, scratch: Scratch, child: int) -> None:
    """Note the prior's counts in the table of `child`, as it is now occupied."""
    scratch.priors[child, 0], scratch.priors[child, 1] = pseudo_counts(
        model, model.levels[child], scratch.layout.sizes[child, CELLS], scratch.occupied[child]
    )


@kernel(inner=True)
def table_score(model: RowModel, scratch: Scratch, slot: int, child: int, occupied: int) -> float:
    """Score the counts in `slot`, under the prior for so many occupied configurations."""
    size, levels = scratch.layout.sizes[slot, CELLS], model.levels[child]
    alpha, beta = pseudo_counts(model, levels, size, occupied)
    empty_cell = math.lgamma(alpha) if alpha else 0.0
    empty_configuration = math.lgamma(beta) if alpha else 0.0
    score = rows = 0.0
    for configuration in range(size // levels):
        total = scratch.totals[slot, configuration]
        if total <= EMPTY:
            continue
        rows += total
        if alpha:
            score -= math.lgamma(total + beta) - empty_configuration
        for level in range(levels):
            count = scratch.counts[slot, configuration * levels + level]
            if count > EMPTY and alpha:
                score += math.lgamma(count + alpha) - empty_cell
            elif count > EMPTY:
                score += count * math.log(count / total)
    if model.table_score == QUOTIENT:
        joint, margin = alpha * size, beta * size / levels
        score += math.lgamma(joint) - math.lgamma(joint + rows)
        score -= math.lgamma(margin) - math.lgamma(margin + rows)
    if alpha or not rows:
        return score
    return score - (size - size // levels) * (
        1.0 if model.table_score == AIC else math.log(rows) / 2
    )


@kernel(inline=True)
def growth(count: float, alpha: float) -> float:
    """Return the factor by which one more row raises a cell's part of the likelihood."""
    if alpha:
        return count + alpha
    return (count + 1) * (1 + 1 / count) ** count if count > EMPTY else 1.0
