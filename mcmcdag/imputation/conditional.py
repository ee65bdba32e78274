"""What the regressions say of a pattern's columns, given the rest of a row.

Their log density is ``-x'Ωx / 2`` in the row's values x. Only the rows of Ω that belong to the
pattern's own columns matter, and those are zero outside its Markov blanket.
"""

import numpy as np

from mcmcdag.imputation.model import COLUMNS, REAL, Completion, RowModel, Scratch, row_weight
from mcmcdag.imputation.regressions import WHOLE_FAMILY, regression_parts
from mcmcdag.jit import kernel, unsigned


@kernel(inner=True)
def find_precision(model: RowModel, scratch: Scratch, pattern: int) -> tuple[int, int]:
    """Fill ``scratch.blanket`` with the chosen nodes' own columns, and then with the others.

    Ω goes to ``scratch.precision``, column of the blanket by own column. Returns both counts.
    """
    patterns, places = model.patterns, scratch.places
    nodes = patterns.nodes[patterns.node_starts[pattern] : patterns.node_starts[pattern + 1]]
    row, own = patterns.rows[patterns.row_starts[pattern]], 0
    for node in nodes:
        for column in range(model.column_starts[node], model.column_starts[node + 1]):
            if scratch.chosen[node] and (model.units[column] or model.drawn_as[node] != REAL):
                scratch.blanket[own], places[column] = column, own
                own += 1
    for i in range(own):
        for j in range(own):
            scratch.precision[i, j] = 0.0
    count = own
    for node in nodes:
        for child in scratch.holders[node, : scratch.holder_counts[node] if own else 0]:
            if not scratch.added[child] and row_weight(model, child, row):
                scratch.added[child] = True
                count = _add_family(model, scratch, np.int64(child), own, count)
    for node in nodes:
        for child in scratch.holders[node, : scratch.holder_counts[node]]:
            scratch.added[child] = False
    for place in range(count):
        places[scratch.blanket[place]] = -1
    return own, count


@kernel(inline=True)
def _add_family(model: RowModel, scratch: Scratch, child: int, own: int, count: int) -> int:
    """Add the regressions of `child` to a blanket of `count` columns, and return its new size."""
    parts, places, precision = regression_parts(scratch, child), scratch.places, scratch.precision
    columns = scratch.layout.columns[child, : scratch.layout.sizes[child, COLUMNS] if parts else 0]
    for column in columns:
        if places[unsigned(column)] < 0:
            scratch.blanket[count], places[column] = column, count
            for j in range(own):
                precision[count, j] = 0.0
            count += 1
    first = model.column_starts[child]
    for at in range(len(columns)):
        j = places[unsigned(columns[at])]
        for part in range(parts if j < own else 0):
            for response in range(first, first + model.responses[child]):
                coefficients = scratch.regressions[part, response]
                slope = coefficients[at] if part == WHOLE_FAMILY else -coefficients[at]
                for other in range(len(columns) if slope else 0):
                    i = places[unsigned(columns[other])]
                    precision[unsigned(i), unsigned(j)] += slope * coefficients[other]
    return count


@kernel(inline=True)
def find_gradient(
    completion: Completion, scratch: Scratch, own: int, first: int, count: int, row: int
) -> None:
    """Put Ωx in ``scratch.gradient``, counting the blanket's columns from the `first`."""
    values, blanket = completion.values, scratch.blanket
    for j in range(own):
        total = 0.0
        for place in range(first, count):
            at = unsigned(place)
            total += scratch.precision[at, j] * values[unsigned(blanket[at]), unsigned(row)]
        scratch.gradient[j] = total


@kernel(inline=True)
def log_density_change(scratch: Scratch, before: np.ndarray, after: np.ndarray, own: int) -> float:
    """Return what the log density gains as the own columns go from `before` to `after`."""
    gain = 0.0
    for i in range(own):
        slope = scratch.gradient[i]
        for j in range(own):
            slope += scratch.precision[i, j] * (after[j] - before[j]) / 2
        gain -= slope * (after[i] - before[i])
    return gain
