"""Many graphs on the same nodes, searched at once as the parts of one large graph."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np


@dataclass(frozen=True, eq=False)
class GraphStack:
    """The edges of several DAGs. A set of nodes is a boolean array, graph by node.

    Attributes
    ----------
    shape : (int, int)
        The numbers of graphs and of nodes.
    tails, heads : numpy.ndarray
        The parent and the child of each edge, as places in a flattened set.
    """

    shape: tuple[int, int]
    tails: np.ndarray
    heads: np.ndarray

    @classmethod
    def of(cls, parents: np.ndarray) -> Self:
        """Take parents as graph by node by slot, padded with -1."""
        graph, child, _ = np.nonzero(parents >= 0)
        starts = graph * parents.shape[1]
        return cls(parents.shape[:2], starts + parents[parents >= 0], starts + child)

    def marked(self, nodes: Any) -> np.ndarray:
        """Return the set that holds these positions in every graph."""
        members = np.zeros(self.shape, bool)
        members[:, nodes] = True
        return members

    def between(self, parents: np.ndarray, children: np.ndarray) -> np.ndarray:
        """Say which edges lead from one set into another."""
        return parents.ravel()[self.tails] & children.ravel()[self.heads]

    def only(self, edges: np.ndarray) -> Self:
        """Return the graphs with just these edges."""
        return replace(self, tails=self.tails[edges], heads=self.heads[edges])

    def without(self, nodes: np.ndarray) -> Self:
        """Return the graphs without the edges that touch a set."""
        return self.only(self.between(~nodes, ~nodes))

    def parents(self, nodes: np.ndarray) -> np.ndarray:
        """Return the parents of a set's members, which may be members too."""
        found = np.zeros(nodes.size, bool)
        found[self.tails[nodes.ravel()[self.heads]]] = True
        return found.reshape(self.shape)

    def ancestors(self, nodes: np.ndarray) -> np.ndarray:
        """Return a set together with its ancestors."""
        return reached(self.heads, self.tails, nodes)

    def descendants(self, nodes: np.ndarray) -> np.ndarray:
        """Return a set together with its descendants."""
        return reached(self.tails, self.heads, nodes)


def reached(tails: np.ndarray, heads: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return `starts` and all that edges lead to from them. Edges index the flattened array."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order

    # One more node, with an edge to each start, lets a single search cover them all.
    source, firsts = starts.size, np.flatnonzero(starts)
    ends = np.append(tails, np.full(len(firsts), source)), np.append(heads, firsts)
    places = tuple(each.astype(np.int32) for each in ends)
    graph = csr_array((np.ones(len(places[0])), places), shape=(source + 1, source + 1))
    found = np.zeros(source + 1, bool)
    found[breadth_first_order(graph, source, return_predecessors=False)] = True
    return found[:-1].reshape(starts.shape)
