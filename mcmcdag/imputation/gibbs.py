"""Drawing every blank given its row's Markov blanket: its own family, and those of its children.

The parameters of tables are summed out, so a level is drawn from the counts of the other rows.
Those of regressions are drawn once for the whole pass.
"""

import math

import numpy as np

from mcmcdag.imputation.model import (
    BDS,
    CELLS,
    COLUMNS,
    LEVEL,
    OBSERVED_VALUE,
    TABLE_PARENTS,
    Completion,
    RowModel,
    Scratch,
    arrange_family,
    has_blanks,
)
from mcmcdag.imputation.regressions import WHOLE_FAMILY, draw_regressions, regression_parts
from mcmcdag.imputation.tables import EMPTY, count_family, growth, pseudo_counts, table_score
from mcmcdag.imputation.variates import normal
from mcmcdag.jit import kernel, unsigned
from mcmcdag.streams import accepts, below, uniform

# A row of `Scratch.terms` is a regression that bears on the node being drawn. It names the
# family, the set of regressions, the response, and where the node's columns begin in the family.
_CHILD, _PART, _RESPONSE, _PLACE = range(4)
_VALUE_PROPOSALS = 16
# What a pass over the blanks is for: a Gibbs step, a proposal, or the density of the way back.
DRAW, PROPOSE, RETRACE = range(3)


@kernel(allocates=False)
def draw_blanks(
    model: RowModel, completion: Completion, scratch: Scratch, graph: np.ndarray, stream: np.ndarray
) -> None:
    """Redraw each blank in place, under a `graph` that has a padded row of parents a node."""
    for node in range(len(graph)):
        scratch.chosen[node] = has_blanks(model, node)
    draw_chosen(model, completion, scratch, graph, np.int64(DRAW), np.bool_(0), completion, stream)


@kernel(allocates=False)
def draw_chosen(
    model: RowModel,
    completion: Completion,
    scratch: Scratch,
    graph: np.ndarray,
    purpose: int,
    backwards: bool,
    goal: Completion,
    stream: np.ndarray,
) -> float:
    """Redraw the blanks of the nodes in ``scratch.chosen``, in their order or `backwards`.

    To `RETRACE` is to give each its value in `goal`. Unless the purpose is just to `DRAW`,
    regressions stay at their centre, and the log density of the values taken is returned.
    """
    nodes, log_density = len(graph), 0.0
    for child in range(nodes):
        arrange_family(model, scratch.layout, child, child, graph[child])
        if bears_on_chosen(model, scratch, graph, child):
            draw_regressions(model, completion, scratch, child, purpose != DRAW, stream)
            if scratch.layout.sizes[child, CELLS]:
                count_family(model, completion, scratch, child, child)
                _set_prior(model, scratch, child)
    for turn in range(nodes):
        node = nodes - 1 - turn if backwards else turn
        if scratch.chosen[node] and has_blanks(model, node):
            log_density += _draw_column(
                model, completion, scratch, node, purpose, backwards, goal, stream
            )
    scratch.version[0] += 1
    return log_density


@kernel(inline=True)
def choose_family(scratch: Scratch, graph: np.ndarray, child: int) -> None:
    """Add a node and its parents to ``scratch.chosen``."""
    scratch.chosen[child] = True
    for parent in graph[child]:
        if parent >= 0:
            scratch.chosen[parent] = True


@kernel(inline=True)
def bears_on_chosen(model: RowModel, scratch: Scratch, graph: np.ndarray, child: int) -> bool:
    """Say whether `child` is chosen, or has a chosen parent with blanks."""
    bears = scratch.chosen[child]
    for parent in graph[child]:
        bears |= has_blanks(model, np.int64(parent)) and scratch.chosen[parent]
    return bears


@kernel(inline=True)
def _draw_column(
    model: RowModel,
    completion: Completion,
    scratch: Scratch,
    node: int,
    purpose: int,
    backwards: bool,
    goal: Completion,
    stream: np.ndarray,
) -> float:
    rows = model.blank_rows[model.blank_starts[node] : model.blank_starts[node + 1]]
    terms, tables = _list_terms(model, scratch, node), _list_tables(model, scratch, node)
    log_density = 0.0
    for turn in range(len(rows)):
        row = rows[unsigned(len(rows) - 1 - turn if backwards else turn)]
        _find_residuals(model, completion, scratch, terms, row)
        own = 0.0
        if model.drawn_as[node] == LEVEL:
            own = _draw_level(
                model, completion, scratch, terms, tables, node, row, purpose, goal, stream
            )
        elif model.drawn_as[node] == OBSERVED_VALUE:
            _draw_observed_value(model, completion, scratch, terms, node, row, stream)
        else:
            own = _draw_reals(
                model, completion, scratch, terms, node, row, purpose, backwards, goal, stream
            )
        # A score counts a row as often as its weight says, so its density must count alike.
        log_density += model.row_weights[0, unsigned(row)] * own
    return log_density


@kernel(inline=True)
def _set_prior(model: RowModel, scratch: Scratch, child: int) -> None:
    scratch.priors[child, 0], scratch.priors[child, 1] = pseudo_counts(
        model, model.levels[child], scratch.layout.sizes[child, CELLS], scratch.occupied[child]
    )


@kernel(inline=True)
def _list_terms(model: RowModel, scratch: Scratch, node: int) -> int:
    """List the regressions in which `node` takes part, and return how many there are."""
    count, layout, starts = 0, scratch.layout, model.column_starts
    for child in range(len(model.levels) if starts[node] < starts[node + 1] else 0):
        for place in range(layout.sizes[child, COLUMNS]):
            if layout.columns[child, place] != starts[node]:
                continue
            for part in range(regression_parts(scratch, child)):
                for response in range(model.responses[child]):
                    term = scratch.terms[count]
                    term[_CHILD], term[_PART], term[_PLACE] = child, part, place
                    term[_RESPONSE] = starts[child] + response
                    count += 1
    return count


@kernel(inline=True)
def _list_tables(model: RowModel, scratch: Scratch, node: int) -> int:
    """List the tables that hold `node`, with its stride in each, and return how many there are."""
    count, layout = 0, scratch.layout
    for child in range(len(model.levels)):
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
def _find_residuals(
    model: RowModel, completion: Completion, scratch: Scratch, terms: int, row: int
) -> None:
    """Find each regression's residual in `row`, and the power that its density has there."""
    for term in range(terms):
        child = unsigned(scratch.terms[term, _CHILD])
        residual = 0.0
        for place in range(scratch.layout.sizes[child, COLUMNS]):
            value = completion.values[unsigned(scratch.layout.columns[child, place]), unsigned(row)]
            residual += _coefficient(scratch, term, place) * value
        power = 1.0 if scratch.terms[term, _PART] == WHOLE_FAMILY else -1.0
        scratch.residuals[term] = residual
        scratch.powers[term] = power if _weight(model, child, row) else 0.0


@kernel(inline=True)
def _weight(model: RowModel, child: int, row: int) -> float:
    return model.row_weights[unsigned(model.regimes[unsigned(child)]), unsigned(row)]


@kernel(inline=True)
def _coefficient(scratch: Scratch, term: int, place: int) -> float:
    part, response = scratch.terms[term, _PART], scratch.terms[term, _RESPONSE]
    return scratch.regressions[unsigned(part), unsigned(response), unsigned(place)]


@kernel(inline=True)
def _slope(scratch: Scratch, term: int, column: int) -> float:
    """Return a regression's coefficient of one of the columns of the node being drawn."""
    return _coefficient(scratch, term, scratch.terms[term, _PLACE] + column)


@kernel(inline=True)
def _draw_reals(
    model: RowModel,
    completion: Completion,
    scratch: Scratch,
    terms: int,
    node: int,
    row: int,
    purpose: int,
    backwards: bool,
    goal: Completion,
    stream: np.ndarray,
) -> float:
    log_density, count = 0.0, model.responses[node]
    for turn in range(count):
        column = count - 1 - turn if backwards else turn
        own = model.column_starts[node] + column
        if not model.units[own]:
            continue
        precision = gradient = 0.0
        if not _weight(model, node, row):
            # A value that was set by experiment, and then lost, has no family to speak for it.
            precision = 1 / model.units[own] ** 2
            gradient = precision * completion.values[own, row]
        for term in range(terms):
            slope = _slope(scratch, term, column)
            precision += scratch.powers[term] * slope * slope
            gradient += scratch.powers[term] * slope * scratch.residuals[term]
        if purpose == RETRACE:
            change = goal.values[own, row] - completion.values[own, row]
        else:
            change = (normal(stream) * math.sqrt(precision) - gradient) / precision
        completion.values[own, row] += change
        for term in range(terms):
            scratch.residuals[term] += _slope(scratch, term, column) * change
        if purpose != DRAW:
            log_density += (
                math.log(precision) - (change * precision + gradient) ** 2 / precision
            ) / 2
            if not _weight(model, node, row):
                # No score holds that value's own density, so this one is taken relative to it.
                log_density += (completion.values[own, row] / model.units[own]) ** 2 / 2
    return log_density


@kernel(inline=True)
def _draw_observed_value(
    model: RowModel,
    completion: Completion,
    scratch: Scratch,
    terms: int,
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
        found = table[first + offered, 0] ** 2 / 2 if _weight(model, node, row) else 0.0
        for term in range(terms):
            residual = scratch.residuals[term]
            for column in range(_width(model, node) if scratch.terms[term, _CHILD] != node else 1):
                change = table[first + offered, column] - table[first + before, column]
                residual += _slope(scratch, term, column) * change
            found -= scratch.powers[term] * residual * residual / 2
        if turn == -2:
            usual = found
            continue
        found = _odds(model, node, offered, found - usual)
        found += model.value_log_weights[first + offered]
        if accepts(stream, found - log_density):
            code, log_density = offered, found
    completion.codes[node, row] = code
    for column in range(_width(model, node)):
        change = table[first + code, column] - table[first + before, column]
        completion.values[model.column_starts[node] + column, row] += change


@kernel(inline=True)
def _width(model: RowModel, node: int) -> int:
    return model.column_starts[node + 1] - model.column_starts[node]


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
def _draw_level(
    model: RowModel,
    completion: Completion,
    scratch: Scratch,
    terms: int,
    tables: int,
    node: int,
    row: int,
    purpose: int,
    goal: Completion,
    stream: np.ndarray,
) -> float:
    levels, before, chances = model.levels[node], completion.codes[node, row], scratch.chances
    for level in range(levels):
        chances[level] = 1.0
    if terms:
        _weigh_by_regressions(model, scratch, terms, node, before)
    for table in range(tables):
        child, stride = scratch.tables[table, 0], scratch.tables[table, 1]
        cell, weight = scratch.cells[unsigned(child), unsigned(row)], _weight(model, child, row)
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
        cell, weight = scratch.cells[unsigned(child), unsigned(row)], _weight(model, child, row)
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
def _weigh_by_regressions(
    model: RowModel, scratch: Scratch, terms: int, node: int, before: int
) -> None:
    chances, start, highest = scratch.chances, model.column_starts[node] - 1, -math.inf
    for level in range(model.levels[node]):
        chances[level] = 0.0
        for term in range(terms):
            residual = scratch.residuals[term]
            if before:
                residual -= _slope(scratch, term, before - 1) * model.units[start + before]
            if level:
                residual += _slope(scratch, term, level - 1) * model.units[start + level]
            chances[level] -= scratch.powers[term] * residual * residual / 2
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


@kernel(allocates=False)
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
    _set_prior(model, scratch, child)
    _weigh_by_table(model, scratch, child, cell, stride, levels, before, 0.0)
    own, occupied = model.levels[child], scratch.occupied[child]
    for level in range(levels if stride >= own else 0):
        if scratch.totals[child, (cell + (level - before) * stride) // own] <= EMPTY:
            thinned = table_score(model, scratch, child, own, occupied + 1)
            whole = table_score(model, scratch, child, own, occupied)
            scratch.chances[level] *= math.exp(thinned - whole)
    _add_row(model, scratch, child, cell, weight)
