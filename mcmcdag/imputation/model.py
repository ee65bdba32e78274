"""The model under which blanks are drawn, as the arrays that kernels read.

A family's likelihood has two parts. A node with levels has a *table* given its parents with
levels. Everything else is a Gaussian regression among *columns*: a number is one column, or three
if it acts through a curve, and levels are indicators. Column 0 holds ones.
"""

from typing import Any, NamedTuple

import numpy as np

from mcmcdag.imputation.patterns import JOINT_COLUMNS, Patterns, find_patterns
from mcmcdag.jit import kernel, unsigned

# How a node's blanks are drawn: as a level of its table, as one of the values that were observed,
# or as real numbers in each of its columns.
LEVEL, OBSERVED_VALUE, REAL = range(3)
# How a table is scored.
BDEU, K2, BDS, BIC, AIC, QUOTIENT = range(6)
MOST_CELLS = 2**16
# What a pass over the blanks is for: a Gibbs step, a proposal, or the density of the way back.
DRAW, PROPOSE, RETRACE = range(3)
_KEPT_TABLES = 4093


class RowModel(NamedTuple):
    """All that stays fixed while blanks are drawn.

    Attributes
    ----------
    drawn_as, levels : numpy.ndarray
        For each node, how it is drawn, and the number of levels or observed values that it has.
    column_starts, responses : numpy.ndarray
        Node ``v`` owns the columns from ``column_starts[v]`` to the next start. The first
        ``responses[v]`` of them depend on its parents, and the rest are functions of those.
    units : numpy.ndarray
        For each column, the value of an indicator that is on, or the spread of a number.
    blank_starts, blank_rows : numpy.ndarray
        The rows in which each node is blank.
    value_starts, value_columns, value_log_weights, is_rare : numpy.ndarray
        For each level or observed value of each node: what the columns of a number then hold; its
        log frequency; and whether it is rare.
    commonest : numpy.ndarray
        The commonest of those for each node.
    regimes, row_weights : numpy.ndarray
        Node ``v``'s family counts each row ``row_weights[regimes[v]]`` times: never, if ``v`` was
        set by experiment. Nodes that were never set share regime 0.
    table_score, ess, ess_power, prior_cells : int, float, float, float
        How tables are scored. A quotient score's pseudo-count is that of BDeu to `ess_power`, and
        the prior's total stops growing at `prior_cells`.
    most_cells : int
        The size past which a table takes no further parent.
    prior_scatter : float
        The prior of the regressions, as in BGe.
    patterns : Patterns
        The blanks as they are drawn, which follows from the other fields.
    """

    drawn_as: np.ndarray
    levels: np.ndarray
    column_starts: np.ndarray
    responses: np.ndarray
    units: np.ndarray
    blank_starts: np.ndarray
    blank_rows: np.ndarray
    value_starts: np.ndarray
    value_columns: np.ndarray
    value_log_weights: np.ndarray
    is_rare: np.ndarray
    commonest: np.ndarray
    regimes: np.ndarray
    row_weights: np.ndarray
    table_score: int
    ess: float
    ess_power: float
    prior_cells: float
    most_cells: int
    prior_scatter: float
    patterns: Patterns


def row_model(**fields: Any) -> RowModel:
    """Complete a `RowModel` from all its fields but the patterns."""
    weights = fields["row_weights"]
    blank = _blank_cells(fields["blank_starts"], fields["blank_rows"], weights.shape[1])
    real, widths = fields["drawn_as"] == REAL, np.diff(fields["column_starts"])
    return RowModel(**fields, patterns=find_patterns(blank, real, widths, weights))


def _blank_cells(starts: np.ndarray, blank_rows: np.ndarray, rows: int) -> np.ndarray:
    blank = np.zeros((len(starts) - 1, rows), np.bool_)
    blank[np.repeat(np.arange(len(blank)), np.diff(starts)), blank_rows] = True
    return blank


class Completion(NamedTuple):
    """A table with every blank filled: int32 `codes`, node by row, and `values`, column by row."""

    codes: np.ndarray
    values: np.ndarray


class Layout(NamedTuple):
    """One family a node, and a spare one to score, arranged by `arrange_family`.

    Attributes
    ----------
    parents, columns : numpy.ndarray
        The parents, those in the table first. The ones, their columns, and the child's responses.
    sizes : numpy.ndarray
        The figures that `TABLE_PARENTS` and the names beside it pick.
    """

    parents: np.ndarray
    columns: np.ndarray
    sizes: np.ndarray


TABLE_PARENTS, PARENTS, CELLS, TABLE_COLUMNS, PARENT_COLUMNS, COLUMNS = range(6)


class Scratch(NamedTuple):
    """The arrays that scoring and drawing work in. Tables have a place a family of `layout`.

    Attributes
    ----------
    layout : Layout
    chosen : numpy.ndarray
        Marks the nodes whose blanks are to be drawn.
    counts, totals, occupied : numpy.ndarray
        The rows in each cell and each configuration of parents, and how many of those occur.
    priors, cells : numpy.ndarray
        The prior's count in a cell and in a configuration, and the cell of each row.
    version : numpy.ndarray
        The number of the present completion, and the highest so far. See `next_version`.
    scatter, scatter_tags : numpy.ndarray
        Products of columns, for regime 0 and for another, in an even and in an odd version. The
        tags say for which version and regime they were found.
    fixed_scatter, fixed_tags : numpy.ndarray
        Their part from the rows without a blank, which holds for one `row_weights` only, and its
        regime counted from 1.
    owners, shown : numpy.ndarray
        Each column's node, and node by row, whether the cell was observed. The ones are node -1.
    factor : numpy.ndarray
        Room for a Cholesky factor and its inverse.
    regressions : numpy.ndarray
        For each response, the coefficients that give its standardised residual: under the whole
        family, and under the parents in the table alone.
    table_keys, table_scores : numpy.ndarray
        The scores of some tables that no blank can change, with a hash of their members.
    holders, holder_counts : numpy.ndarray
        For each node, the children of the families that hold it.
    blanket, precision, gradient : numpy.ndarray
        The conditional law of a pattern, as `find_precision` and `find_gradient` leave it.
    places, added : numpy.ndarray
        While that is found: each column's place in the blanket or -1, and the families met.
    tables, chances : numpy.ndarray
        Room for the tables that bear on one node, and for each level's weight.
    """

    layout: Layout
    chosen: np.ndarray
    counts: np.ndarray
    totals: np.ndarray
    occupied: np.ndarray
    priors: np.ndarray
    cells: np.ndarray
    version: np.ndarray
    scatter: np.ndarray
    scatter_tags: np.ndarray
    fixed_scatter: np.ndarray
    fixed_tags: np.ndarray
    owners: np.ndarray
    shown: np.ndarray
    factor: np.ndarray
    regressions: np.ndarray
    table_keys: np.ndarray
    table_scores: np.ndarray
    holders: np.ndarray
    holder_counts: np.ndarray
    blanket: np.ndarray
    precision: np.ndarray
    gradient: np.ndarray
    places: np.ndarray
    added: np.ndarray
    tables: np.ndarray
    chances: np.ndarray


def new_scratch(model: RowModel, most_parents: int) -> Scratch:
    """Allocate room for families of up to `most_parents` parents."""
    nodes, rows, columns = len(model.levels), model.row_weights.shape[1], len(model.units)
    widest = 1 + int(np.sort(np.diff(model.column_starts))[-most_parents - 1 :].sum())
    levels = int(model.levels[model.drawn_as == LEVEL].max(initial=0))
    cells = max(model.most_cells, levels) if levels else 0
    layout = Layout(
        np.empty((nodes + 1, most_parents), np.int64),
        np.empty((nodes + 1, widest), np.int64),
        np.empty((nodes + 1, COLUMNS + 1), np.int64),
    )
    blank = _blank_cells(model.blank_starts, model.blank_rows, rows)
    drawn = JOINT_COLUMNS + int(np.diff(model.column_starts).max())
    return Scratch(
        layout=layout,
        chosen=np.zeros(nodes, np.bool_),
        counts=np.empty((nodes + 1, cells)),
        totals=np.empty((nodes + 1, cells)),
        occupied=np.empty(nodes + 1, np.int64),
        priors=np.empty((nodes, 2)),
        cells=np.empty((nodes + 1, rows if levels else 0), np.int32),
        version=np.ones(2, np.int64),
        scatter=np.empty((4, columns, columns)),
        scatter_tags=np.zeros((4, columns, columns), np.int64),
        fixed_scatter=np.empty((2, columns, columns)),
        fixed_tags=np.zeros((2, columns, columns), np.int16),
        owners=np.repeat(np.arange(-1, nodes), np.diff(model.column_starts, prepend=0)),
        shown=np.vstack([~blank, np.ones(rows, np.bool_)]),
        factor=np.empty((2, widest, widest)),
        regressions=np.empty((2, columns, widest)),
        table_keys=np.zeros(_KEPT_TABLES, np.int64),
        table_scores=np.empty(_KEPT_TABLES),
        holders=np.empty((nodes, nodes), np.int16),
        holder_counts=np.zeros(nodes, np.int64),
        blanket=np.empty(columns, np.int64),
        precision=np.empty((columns, drawn)),
        gradient=np.empty(drawn),
        places=np.full(columns, -1),
        added=np.zeros(nodes, np.bool_),
        tables=np.empty((nodes, 2), np.int64),
        chances=np.empty(levels),
    )


@kernel(inline=True)
def next_version(scratch: Scratch) -> None:
    """Note that the blanks have changed.

    Even and odd versions take turns, so the scatter of the last is still there to go back to.
    """
    version = scratch.version
    version[0] = version[1] = version[1] + 1 + (version[1] - version[0]) % 2


@kernel(inline=True)
def has_blanks(model: RowModel, node: int) -> bool:
    """Say whether `node` is blank in any row. The -1 that pads a row of parents is not."""
    return node >= 0 and model.blank_starts[node] < model.blank_starts[node + 1]


@kernel(inline=True)
def row_weight(model: RowModel, child: int, row: int) -> float:
    """Return how often the family of `child` counts `row`."""
    return model.row_weights[unsigned(model.regimes[unsigned(child)]), unsigned(row)]


@kernel(inner=True)
def arrange_family(
    model: RowModel, layout: Layout, slot: int, child: int, parents: np.ndarray
) -> None:
    """Lay out in `slot` the family of `child` with this padded row of parents."""
    sizes, starts = layout.sizes[slot], model.column_starts
    layout.columns[slot, 0] = 0
    count, width = 0, 1
    for in_table in (True, False):
        cells = model.levels[child] if model.drawn_as[child] == LEVEL else 0
        for parent in parents:
            if parent < 0:
                break
            larger = cells * model.levels[parent]
            fits = model.drawn_as[parent] == LEVEL and 0 < larger <= model.most_cells
            if fits:
                cells = larger
            if fits == in_table:
                layout.parents[slot, count] = parent
                count += 1
                for column in range(starts[parent], starts[parent + 1]):
                    layout.columns[slot, width] = column
                    width += 1
        if in_table:
            sizes[TABLE_PARENTS], sizes[TABLE_COLUMNS], sizes[CELLS] = count, width, cells
    sizes[PARENTS], sizes[PARENT_COLUMNS] = count, width
    # Where the table holds every parent, the regressions would cancel.
    if sizes[CELLS] == 0 or width > sizes[TABLE_COLUMNS]:
        for response in range(model.responses[child]):
            layout.columns[slot, width] = starts[child] + response
            width += 1
    sizes[COLUMNS] = width
