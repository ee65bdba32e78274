"""Equivalence classes: the graphs that data cannot tell apart."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mcmcdag.graph.names import Edge
from mcmcdag.graph.text import write_dot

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
    own = [set(each) for each in parents]
    # An experiment acts as one more parent of its target, with a known direction.
    compelled: list[set[int]] = [set() for _ in own]
    for node in fixed:
        own[node].add(count + node)
        compelled[node].add(count + node)
    order = topological_order(parents)
    rank = dict(zip(order, range(count), strict=True))
    # Chickering (1995): the latest parent of a node decides all the edges into it.
    for node in order:
        latest = max(own[node], key=lambda parent: rank.get(parent, -1), default=count)
        if latest >= count:
            continue
        inherited = compelled[latest]
        settled = not inherited <= own[node] or len(own[node] - own[latest]) > 1
        compelled[node] = own[node] if settled else inherited
    directed = [(u, v) for v in range(count) for u in compelled[v] if u < count]
    undirected = [(min(u, v), max(u, v)) for v in range(count) for u in own[v] - compelled[v]]
    return tuple(sorted(directed)), tuple(sorted(undirected))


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
