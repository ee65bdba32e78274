"""Single-edge steps of a graph on a completed table, for imputing before there is any cache."""

import numpy as np

from mcmcdag.imputation.model import LEVEL, Completion, RowModel, Scratch
from mcmcdag.imputation.scores import family_score
from mcmcdag.jit import kernel
from mcmcdag.streams import accepts, below


@kernel
def step_graph(
    model: RowModel,
    completion: Completion,
    scratch: Scratch,
    graph: np.ndarray,
    pairs: np.ndarray,
    edge_cost: float,
    power: float,
    most_cells: float,
    stream: np.ndarray,
) -> None:
    """For each of `pairs` in turn, offer to add its edge, or else to delete or reverse it.

    `graph` has a padded row of parents a node, whose last place stays empty. The steps seek graphs
    of high score, less `edge_cost` an edge, and wander further under a lower `power`. No table
    grows past `most_cells`.
    """
    nodes = len(graph)
    scores, pending = np.empty(nodes), np.empty(nodes, np.int64)
    for node in range(nodes):
        scores[node] = family_score(model, completion, scratch, node, graph[node])
    for pair in range(len(pairs)):
        parent, child = pairs[pair, 0], pairs[pair, 1]
        added = _toggle(graph[child], parent)
        reverses = not added and below(stream, 3) > 0
        if reverses:
            _toggle(graph[parent], child)
        source, sink = (child, parent) if reverses else (parent, child)
        if not (added or reverses) or (
            graph[sink, -1] < 0
            and (model.drawn_as[source] != LEVEL or _cells(model, sink, graph[sink]) <= most_cells)
            and not _leads(graph, sink, source, pending)
        ):
            own = family_score(model, completion, scratch, child, graph[child])
            other, cost = scores[parent], edge_cost if added else -edge_cost
            if reverses:
                other, cost = family_score(model, completion, scratch, parent, graph[parent]), 0.0
            if accepts(stream, power * (own + other - scores[child] - scores[parent] - cost)):
                scores[child], scores[parent] = own, other
                continue
        _toggle(graph[child], parent)
        if reverses:
            _toggle(graph[parent], child)


@kernel(inline=True)
def _cells(model: RowModel, child: int, parents: np.ndarray) -> float:
    """Return the size of the table that would hold all the parents with levels, or 0 for none."""
    cells = float(model.levels[child]) if model.drawn_as[child] == LEVEL else 0.0
    for parent in parents:
        if parent >= 0 and model.drawn_as[parent] == LEVEL:
            cells *= model.levels[parent]
    return cells


@kernel(inline=True)
def _toggle(parents: np.ndarray, parent: int) -> bool:
    """Add `parent` to an ascending row or take it out, and say whether it was added."""
    place = 0
    while 0 <= parents[place] < parent:
        place += 1
    if parents[place] == parent:
        for later in range(place, len(parents) - 1):
            parents[later] = parents[later + 1]
        parents[-1] = -1
        return False
    for later in range(len(parents) - 1, place, -1):
        parents[later] = parents[later - 1]
    parents[place] = parent
    return True


@kernel
def _leads(graph: np.ndarray, start: int, end: int, pending: np.ndarray) -> bool:
    """Say whether a directed path runs from `start` to `end`."""
    seen = np.zeros(len(graph), np.bool_)
    pending[0], count = end, 1
    while count:
        count -= 1
        for parent in graph[pending[count]]:
            if parent >= 0 and not seen[parent]:
                seen[parent], pending[count] = True, parent
                count += 1
    return seen[start]
