"""The equivalence class of every draw, by Chickering's (1995) labelling of compelled edges.

An experiment on a node compels the edges at that node (Hauser and Bühlmann 2012). It acts as
a further, compelled parent that no other node shares.

`DAG.cpdag` labels one graph in plain Python, which needs no compiling. This is its fast twin for
tens of thousands of draws, and a test holds the two together.
"""

from typing import NamedTuple

import numpy as np

from mcmcdag.jit import kernel
from mcmcdag.posterior.graphs import family_rows, flat_choices
from mcmcdag.posterior.record import Draws

_FAMILIES_A_CHUNK = 200_000


class Classes(NamedTuple):
    """A label a draw, shared by equivalent draws; and how often each edge is compelled."""

    labels: np.ndarray
    compelled: np.ndarray


def classify(draws: Draws, intervened: np.ndarray) -> Classes:
    """Find the class of each draw. `intervened` marks the nodes that were set by experiment."""
    choices = flat_choices(draws)
    count, nodes = choices.shape
    # A label is the sum of a random 64-bit key for each arrow and each line of the class.
    arrow_keys = np.random.PCG64(0).random_raw((nodes, nodes))
    line_keys = np.random.PCG64(1).random_raw((nodes, nodes))
    line_keys = line_keys + line_keys.T
    labels, tally = np.zeros(count, np.uint64), np.zeros(nodes * nodes)
    step = max(_FAMILIES_A_CHUNK // nodes, 1)
    for start in range(0, count, step):
        draw, edge, compelled = _edges(draws, choices[start : start + step], intervened)
        keys = np.where(compelled, arrow_keys.ravel()[edge], line_keys.ravel()[edge])
        np.add.at(labels, start + draw, keys)
        np.add.at(tally, edge[compelled], 1.0)
    return Classes(labels, tally.reshape(nodes, nodes) / count)


def _edges(draws: Draws, choices: np.ndarray, intervened: np.ndarray) -> tuple[np.ndarray, ...]:
    """List the edges of some graphs: graph, place in a flat matrix, and whether compelled."""
    nodes = len(draws.nodes)
    parents = draws.families.parents[family_rows(draws, choices)].astype(np.int64, order="C")
    compelled = np.zeros(parents.shape, bool)
    _mark_compelled(parents, intervened, compelled, np.zeros((3, nodes), np.int64))
    present = parents >= 0
    graph, child, _ = np.nonzero(present)
    return graph, parents[present] * nodes + child, compelled[present]


@kernel(allocates=False)
def _mark_compelled(
    parents: np.ndarray, intervened: np.ndarray, compelled: np.ndarray, scratch: np.ndarray
) -> None:
    graphs, nodes, width = parents.shape
    children_left, order, rank = scratch[0], scratch[1], scratch[2]
    for graph in range(graphs):
        sets, marks = parents[graph], compelled[graph]
        _order_from_sinks(sets, children_left, order, rank)
        for place in range(nodes - 1, -1, -1):
            child = order[place]
            last = sets[child, 0]
            if last < 0:
                continue
            for parent in sets[child]:
                if parent >= 0 and rank[parent] < rank[last]:
                    last = parent
            # Every edge into the child is compelled if a parent is not joined to the last one,
            # or if the last one has a compelled parent that the child lacks.
            every = intervened[child] or intervened[last]
            unshared = 0
            for slot in range(width):
                unshared += sets[last, slot] >= 0 and marks[last, slot]
                joined = sets[child, slot] < 0 or sets[child, slot] == last
                for other in range(width):
                    if sets[child, slot] >= 0 and sets[last, other] == sets[child, slot]:
                        joined = True
                        marks[child, slot] = marks[last, other]
                        unshared -= marks[last, other]
                every = every or not joined
            if every or unshared > 0:
                for slot in range(width):
                    marks[child, slot] = True


@kernel(allocates=False)
def _order_from_sinks(
    sets: np.ndarray, children_left: np.ndarray, order: np.ndarray, rank: np.ndarray
) -> None:
    """Order the nodes with children before parents. `children_left` starts and ends at zero."""
    for node in range(len(sets)):
        for parent in sets[node]:
            if parent >= 0:
                children_left[parent] += 1
    placed = 0
    for node in range(len(sets)):
        if children_left[node] == 0:
            order[placed] = node
            placed += 1
    for place in range(len(sets)):
        rank[order[place]] = place
        for parent in sets[order[place]]:
            if parent >= 0:
                children_left[parent] -= 1
                if children_left[parent] == 0:
                    order[placed] = parent
                    placed += 1
