"""Graphs to start from, as a family row for each node."""

import numpy as np

from mcmcdag.cache.families import Families
from mcmcdag.cache.ranking import NO_DAG
from mcmcdag.errors import InputError


def random_graph(families: Families, generator: np.random.Generator) -> np.ndarray:
    """Place the nodes in a random order, each with a random set of those already placed."""
    return _place(families, generator, smallest=False)


def sparsest_graph(families: Families, generator: np.random.Generator) -> np.ndarray:
    """Give each node its smallest set: no parents, or just those that are retained."""
    return _place(families, generator, smallest=True)


def _place(families: Families, generator: np.random.Generator, smallest: bool) -> np.ndarray:
    offsets, parents = families
    graph = np.empty(len(offsets) - 1, np.int64)
    # The extra place answers for the padding of a row.
    placed = np.append(np.zeros(len(graph), bool), True)
    while not placed.all():
        # A node that must wait for a retained parent gets another turn.
        waiting = generator.permutation(np.flatnonzero(~placed))
        for node in waiting:
            sets = parents[offsets[node] : offsets[node + 1]]
            rows = np.flatnonzero(placed.take(sets.T).all(axis=0))
            if len(rows):
                if smallest:
                    row = rows[(sets[rows] >= 0).sum(axis=1).argmin()]
                else:
                    row = rows[generator.integers(len(rows))]
                graph[node], placed[node] = offsets[node] + row, True
        if not placed[waiting].any():
            raise InputError(NO_DAG)
    return graph
