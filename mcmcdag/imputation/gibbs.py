"""Drawing every blank given its row's Markov blanket: its own family, and those of its children.

The parameters of regressions are drawn once for the whole pass, which then goes pattern by pattern.
"""

import numpy as np

from mcmcdag.imputation.conditional import find_gradient, find_precision
from mcmcdag.imputation.levels import draw_level, draw_observed_value, list_tables
from mcmcdag.imputation.model import (
    DRAW,
    LEVEL,
    PARENTS,
    REAL,
    Completion,
    RowModel,
    Scratch,
    arrange_family,
    has_blanks,
    next_version,
)
from mcmcdag.imputation.reals import draw_reals
from mcmcdag.imputation.regressions import draw_regressions
from mcmcdag.imputation.tables import count_family, set_prior, table_has_blanks
from mcmcdag.jit import kernel, unsigned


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
    patterns, log_density = model.patterns, 0.0
    for node in range(len(graph)):
        scratch.holder_counts[node] = 0
    for child in range(len(graph)):
        if bears_on_chosen(model, scratch, graph, child):
            arrange_family(model, scratch.layout, child, child, graph[child])
            _list_as_holder(scratch, child)
            draw_regressions(model, completion, scratch, child, purpose != DRAW, stream)
            if table_has_blanks(model, scratch, child, child):
                count_family(model, completion, scratch, child, child)
                set_prior(model, scratch, child)
    count = len(patterns.node_starts) - 1
    for turn in range(count):
        pattern, chosen = count - 1 - turn if backwards else turn, False
        for place in range(patterns.node_starts[pattern], patterns.node_starts[pattern + 1]):
            chosen |= scratch.chosen[patterns.nodes[place]]
        if chosen:
            log_density += _draw_pattern(
                model, completion, scratch, pattern, purpose, backwards, goal, stream
            )
    next_version(scratch)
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
def _list_as_holder(scratch: Scratch, child: int) -> None:
    """Add the family of `child` to the list of each of its members."""
    for place in range(-1, scratch.layout.sizes[child, PARENTS]):
        member = child if place < 0 else scratch.layout.parents[child, place]
        scratch.holders[member, scratch.holder_counts[member]] = child
        scratch.holder_counts[member] += 1


@kernel(merged=True)
def _draw_pattern(
    model: RowModel,
    completion: Completion,
    scratch: Scratch,
    pattern: int,
    purpose: int,
    backwards: bool,
    goal: Completion,
    stream: np.ndarray,
) -> float:
    patterns, log_density = model.patterns, 0.0
    rows = patterns.rows[patterns.row_starts[pattern] : patterns.row_starts[pattern + 1]]
    node = patterns.nodes[patterns.node_starts[pattern]]
    own, count = find_precision(model, scratch, pattern)
    if model.drawn_as[node] == REAL:
        return draw_reals(model, completion, scratch, own, count, rows, purpose, goal, stream)
    tables = list_tables(model, scratch, node)
    for turn in range(len(rows)):
        row = rows[unsigned(len(rows) - 1 - turn if backwards else turn)]
        find_gradient(completion, scratch, own, np.int64(0), count, row)
        if model.drawn_as[node] == LEVEL:
            # A score counts a row as often as its weight says, so its density must count alike.
            log_density += model.row_weights[0, unsigned(row)] * draw_level(
                model, completion, scratch, own, tables, node, row, purpose, goal, stream
            )
        else:
            draw_observed_value(model, completion, scratch, own, node, row, stream)
    return log_density
