"""Equivalence classes: the graphs that data cannot tell apart."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mcmcdag.graph.names import Edge
from mcmcdag.graph.text import write_dot
from mcmcdag.jit import kernel

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class CPDAG:
    """An equivalence class of DAGs. Equality ignores the order of the nodes.

    Attributes
    ----------
    nodes : tuple of str
        Every variable.
    directed : tuple of (str, str)
        The edges (parent, child) that point the same way in every member.
    undirected : tuple of (str, str)
        The links whose direction is open, each once, in the order of `nodes`.
    """

    nodes: tuple[str, ...]
    directed: tuple[Edge, ...]
    undirected: tuple[Edge, ...]

    def _key(self) -> tuple[frozenset[object], ...]:
        links = map(frozenset, self.undirected)
        return frozenset(self.nodes), frozenset(self.directed), frozenset(links)

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, CPDAG) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        linked = {node for edge in self.edges for node in edge}
        parts = [f"{a} -> {b}" for a, b in self.directed]
        parts += [f"{a} -- {b}" for a, b in self.undirected]
        parts += [node for node in self.nodes if node not in linked]
        return f"CPDAG({', '.join(parts)})"

    @property
    def edges(self) -> tuple[Edge, ...]:
        """The directed edges, then the undirected ones."""
        return self.directed + self.undirected

    def to_matrix(self) -> pd.DataFrame:
        """Return the 0/1 matrix with parents as rows. An undirected edge has a 1 both ways."""
        return edge_matrix(self.nodes, [*self.edges, *((b, a) for a, b in self.undirected)])

    def to_dot(self) -> str:
        """Return the class in Graphviz's DOT language."""
        return write_dot(self.nodes, self.directed, self.undirected)


def edge_matrix(nodes: Sequence[str], edges: Iterable[Edge]) -> pd.DataFrame:
    """Return the labelled 0/1 matrix of `edges`, with parents as rows."""
    import pandas as pd

    position = {node: place for place, node in enumerate(nodes)}
    matrix = np.zeros((len(nodes), len(nodes)), int)
    for parent, child in edges:
        matrix[position[parent], position[child]] = 1
    return pd.DataFrame(matrix, index=list(nodes), columns=list(nodes))


def classify_edges(
    parents: Sequence[Sequence[int]], fixed: Collection[int] = ()
) -> tuple[tuple[tuple[int, int], ...], tuple[tuple[int, int], ...]]:
    """Split a DAG's edges by whether its equivalence class settles their direction.

    Parameters
    ----------
    parents : sequence of sequences of int
        The parents of each node, by position.
    fixed : collection of int
        Nodes set by experiment, one at a time. Every edge that touches one keeps its direction.

    Returns
    -------
    directed, undirected : tuple of (int, int)
        Sorted, with the lower position first in an undirected edge, so that the pair is equal
        for two DAGs exactly when they share a class.
    """
    count = len(parents)
    padded = np.full((1, count, max([1, *map(len, parents)])), -1)
    for node, own in enumerate(parents):
        padded[0, node, : len(own)] = own
    _, parent, child, compelled = label_edges(padded, np.isin(np.arange(count), list(fixed)))
    edges = np.column_stack([parent, child])
    directed, undirected = edges[compelled].tolist(), np.sort(edges[~compelled]).tolist()
    return tuple(sorted(map(tuple, directed))), tuple(sorted(map(tuple, undirected)))


def label_edges(parents: np.ndarray, intervened: np.ndarray) -> tuple[np.ndarray, ...]:
    """List the edges of many graphs: graph, parent, child, and whether the edge is compelled.

    `parents` is graph by node by slot, padded with -1. The labelling is Chickering's (1995). An
    experiment on a node, as marked in `intervened`, acts as a further, compelled parent that no
    other node shares (Hauser and Bühlmann 2012).
    """
    parents, compelled = parents.astype(np.int64, order="C"), np.zeros(parents.shape, bool)
    _mark_compelled(parents, intervened, compelled, np.zeros((3, len(intervened)), np.int64))
    present = parents >= 0
    graph, child, _ = np.nonzero(present)
    return graph, parents[present], child, compelled[present]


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


def topological_order(parents: Sequence[Sequence[int]]) -> list[int]:
    """List positions with parents before children. Those on or below a cycle are left out."""
    children: list[list[int]] = [[] for _ in parents]
    for node, own in enumerate(parents):
        for parent in own:
            children[parent].append(node)
    waiting = [len(own) for own in parents]
    order = [node for node, count in enumerate(waiting) if not count]
    for node in order:
        for child in children[node]:
            waiting[child] -= 1
            if not waiting[child]:
                order.append(child)
    return order
