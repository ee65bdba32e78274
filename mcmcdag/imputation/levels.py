"""Drawing a node's blanks among its levels, or among the values that it shows elsewhere.

The parameters of tables are summed out, so a level is drawn from the counts of the other rows.
"""

import math

import numpy as np

from mcmcdag.imputation.conditional import log_density_change
from mcmcdag.imputation.model import (
    BDS,
    DRAW,
    RETRACE,
    TABLE_PARENTS,
    Completion,
    RowModel,
    Scratch,
    row_weight,
)
from mcmcdag.imputation.tables import EMPTY, growth, set_prior, table_score
from mcmcdag.jit import kernel, unsigned
from mcmcdag.streams import accepts, below, uniform

_VALUE_PROPOSALS = 16


@kernel(inline=True)
def list_tables(model: RowModel, scratch: Scratch, node: int) -> int:
    """List the tables that hold `node`, with its stride in each, and return how many there are."""
    count, layout = 0, scratch.layout
    for child in scratch.holders[node, : scratch.holder_counts[node]]:
        stride, found = model.levels[child], int(child == node)
        for place in range(layout.sizes[child, TABLE_PARENTS]):
            if layout.parents[child, place] == node:
                found = stride
            stride *= model.levels[layout.parents[child, place]]
        if found:
            scratch.tables[count, 0], scratch.tables[count, 1] = child, found
            count += 1
    return count


@kernel(inline=True)
def draw_observed_value(
    model: RowModel,
    completion: Completion,
    scratch: Scratch,
    own: int,
    node: int,
    row: int,
    stream: np.ndarray,
) -> None:
    """Take Metropolis steps of many lengths among the node's observed values, in their order."""
    first, count = model.value_starts[node], model.levels[node]
    table, before = model.value_columns, completion.codes[node, row]
    code, log_density, usual = before, -math.inf, 0.0
    # The first two turns weigh the commonest value and the present one.
    for turn in range(-2, _VALUE_PROPOSALS):
        reach = 1 + int((count - 1) * uniform(stream) ** 3)
        offered = code + (2 * below(stream, 2) - 1) * reach
        if turn < 0:
            offered = model.commonest[node] if turn == -2 else before
        if not 0 <= offered < count:
            continue
        # The normal density of the first column stands for the frequency, unless the node was set.
        found = table[first + offered, 0] ** 2 / 2 if row_weight(model, node, row) else 0.0
        found += log_density_change(scratch, table[first + before], table[first + offered], own)
        if turn == -2:
            usual = found
            continue
        found = _odds(model, node, offered, found - usual)
        found += model.value_log_weights[first + offered]
        if accepts(stream, found - log_density):
            code, log_density = offered, found
    completion.codes[node, row] = code
    for column in range(own):
        change = table[first + code, column] - table[first + before, column]
        completion.values[model.column_starts[node] + column, row] += change


@kernel(inline=True)
def _odds(model: RowModel, node: int, code: int, log_ratio: float) -> float:
    """Return the log of the factor by which regressions favour a value over the commonest.

    A rare value lies so far out that normal densities would turn one coincidence into a certainty.
    Its factor grows linearly instead, which keeps the covariances as they are.
    """
    if log_ratio > 0 and model.is_rare[model.value_starts[node] + code]:
        return math.log1p(log_ratio)
    return log_ratio


@kernel(inline=True)
def draw_level(
    model: RowModel,
    completion: Completion,
    scratch: Scratch,
    own: int,
    tables: int,
    node: int,
    row: int,
    purpose: int,
    goal: Completion,
    stream: np.ndarray,
) -> float:
    """Draw a level given the other rows. Return its log chance, unless the purpose is to `DRAW`."""
    levels, before, chances = model.levels[node], completion.codes[node, row], scratch.chances
    for level in range(levels):
        chances[level] = 1.0
    if own:
        _weigh_by_regressions(model, scratch, node, before)
    for table in range(tables):
        child, stride = scratch.tables[table, 0], scratch.tables[table, 1]
        cell, weight = scratch.cells[unsigned(child), unsigned(row)], row_weight(model, child, row)
        if weight and model.table_score == BDS:
            _weigh_by_sparse_table(model, scratch, child, cell, stride, levels, before, weight)
        elif weight:
            _weigh_by_table(model, scratch, child, cell, stride, levels, before, weight)
    total = 0.0
    for level in range(levels):
        total += chances[level]
    code = int(goal.codes[node, row])
    if purpose != RETRACE:
        left, code = uniform(stream) * total - chances[0], 0
        while left >= 0 and code < levels - 1:
            code += 1
            left -= chances[unsigned(code)]
    if code != before:
        _set_level(model, completion, scratch, tables, node, row, code)
    return 0.0 if purpose == DRAW else math.log(chances[unsigned(code)] / total)


@kernel(inline=True)
def _set_level(
    model: RowModel,
    completion: Completion,
    scratch: Scratch,
    tables: int,
    node: int,
    row: int,
    code: int,
) -> None:
    before, completion.codes[node, row] = completion.codes[node, row], code
    for table in range(tables):
        child, stride = scratch.tables[table, 0], scratch.tables[table, 1]
        cell, weight = scratch.cells[unsigned(child), unsigned(row)], row_weight(model, child, row)
        scratch.cells[unsigned(child), unsigned(row)] = cell + (code - before) * stride
        _add_row(model, scratch, child, cell, -weight)
        _add_row(model, scratch, child, cell + (code - before) * stride, weight)
    # The first level has no indicator.
    start = model.column_starts[node] - 1
    if model.responses[node] and before:
        completion.values[start + before, row] -= model.units[start + before]
    if model.responses[node] and code:
        completion.values[start + code, row] += model.units[start + code]


@kernel(inline=True)
def _weigh_by_regressions(model: RowModel, scratch: Scratch, node: int, before: int) -> None:
    chances, precision, highest = scratch.chances, scratch.precision, -math.inf
    # The first level has no indicator, and the others are weighed against it.
    units, chances[0] = model.units[model.column_starts[node] :], 0.0
    for j in range(model.levels[node] - 1):
        slope = scratch.gradient[j] + precision[j, j] * units[j] / 2
        if before:
            slope -= precision[before - 1, j] * units[before - 1]
        chances[j + 1] = -slope * units[j]
    usual = chances[model.commonest[node]]
    for level in range(model.levels[node]):
        chances[level] = _odds(model, node, level, chances[level] - usual)
        highest = max(highest, chances[level])
    for level in range(model.levels[node]):
        chances[level] = math.exp(chances[level] - highest)


@kernel(inline=True)
def _configuration(cell: int, levels: int) -> np.uint32:
    # A narrow division takes a fraction of the time.
    return np.uint32(cell) // np.uint32(levels)


@kernel(inline=True)
def _add_row(model: RowModel, scratch: Scratch, child: int, cell: int, weight: float) -> None:
    at = unsigned(child), _configuration(cell, model.levels[unsigned(child)])
    before = scratch.totals[at]
    scratch.counts[unsigned(child), unsigned(cell)] += weight
    scratch.totals[at] = before + weight
    if (before > EMPTY) != (before + weight > EMPTY):
        scratch.occupied[child] += 1 if weight > 0 else -1


@kernel(inline=True)
def _weigh_by_table(
    model: RowModel,
    scratch: Scratch,
    child: int,
    cell: int,
    stride: int,
    levels: int,
    before: int,
    weight: float,
) -> None:
    """Multiply each level's chance by what the row would add to the child's table.

    The row lies in `cell` with the level `before`, and is counted there `weight` times.
    """
    own, slot = model.levels[unsigned(child)], unsigned(child)
    alpha, beta = scratch.priors[slot, 0], scratch.priors[slot, 1]
    configuration = np.int64(_configuration(cell, own))
    step, highest = np.int64(_configuration(stride, own)), 0.0
    for level in range(levels):
        shift = level - before
        count = scratch.counts[slot, unsigned(cell + shift * stride)] - weight * (shift == 0)
        share = growth(count, alpha)
        # The child's own level has no say in the total.
        if step:
            total = scratch.totals[slot, unsigned(configuration + shift * step)]
            share /= growth(total - weight * (shift == 0), beta)
        scratch.chances[level] *= share
        highest = max(highest, scratch.chances[level])
    if highest < 1e-100:
        for level in range(levels):
            scratch.chances[level] /= highest


@kernel(inner=True)
def _weigh_by_sparse_table(
    model: RowModel,
    scratch: Scratch,
    child: int,
    cell: int,
    stride: int,
    levels: int,
    before: int,
    weight: float,
) -> None:
    """Do the same under BDs, whose prior is shared among the configurations that occur."""
    _add_row(model, scratch, child, cell, -weight)
    set_prior(model, scratch, child)
    _weigh_by_table(model, scratch, child, cell, stride, levels, before, 0.0)
    own, occupied = model.levels[child], scratch.occupied[child]
    for level in range(levels if stride >= own else 0):
        if scratch.totals[child, (cell + (level - before) * stride) // own] <= EMPTY:
            thinned = table_score(model, scratch, child, child, occupied + 1)
            whole = table_score(model, scratch, child, child, occupied)
            scratch.chances[level] *= math.exp(thinned - whole)
    _add_row(model, scratch, child, cell, weight)
