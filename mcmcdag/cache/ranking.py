"""Each node's families, best first, as searches over node orders read them."""

from typing import NamedTuple

import numpy as np

from mcmcdag.cache.families import Families
from mcmcdag.errors import InputError

NO_DAG = (
    "No acyclic graph can be made from these parent sets. "
    "Add the empty set for each node, or relax the constraints."
)


class Ranking(NamedTuple):
    """Families in order of node, then of falling weight.

    Attributes
    ----------
    offsets, parents : numpy.ndarray
        As in `Families`.
    children : numpy.ndarray
        The node that owns each family.
    weights : numpy.ndarray
        Score plus log prior.
    rows : numpy.ndarray
        Each family's row in the cache.
    """

    offsets: np.ndarray
    parents: np.ndarray
    children: np.ndarray
    weights: np.ndarray
    rows: np.ndarray

    def select(self, kept: np.ndarray) -> "Ranking":
        """Keep only the families at the ascending positions `kept`."""
        return Ranking(np.searchsorted(kept, self.offsets), *(each[kept] for each in self[1:]))

    def uses(self) -> tuple[np.ndarray, np.ndarray]:
        """List the families that have each node as a parent: offsets by node, and positions."""
        families, slots = np.nonzero(self.parents >= 0)
        parents = self.parents[families, slots]
        by_parent = np.argsort(parents, kind="stable")
        offsets = np.searchsorted(parents[by_parent], np.arange(len(self.offsets)))
        return offsets, families[by_parent]


def rank_families(families: Families, weights: np.ndarray, rows: np.ndarray) -> Ranking:
    """Sort the families at `rows`, which must ascend."""
    kept = families.select(rows)
    children = kept.children
    rows = rows[np.lexsort((-weights[rows], children))]
    return Ranking(kept.offsets, families.parents[rows], children, weights[rows], rows)


def best_inside(ranking: Ranking, node: int, allowed: np.ndarray) -> int:
    """Return the first family of `node` with all its parents marked in `allowed`, or -1."""
    first, end = ranking.offsets[node : node + 2]
    fits = np.append(allowed, True)[ranking.parents[first:end]].all(axis=1)
    return int(first + fits.argmax()) if fits.any() else -1


def follow_order(ranking: Ranking, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each node its best family among the nodes before it.

    A node that has no such family waits until it has. Returns the order that came of this, and
    the family of each node.
    """
    chosen = np.full(len(order), -1)
    placed: list[int] = []
    waiting = order.tolist()
    while waiting:
        for node in waiting:
            chosen[node] = best_inside(ranking, node, chosen >= 0)
            if chosen[node] >= 0:
                placed.append(node)
        if (chosen[waiting] < 0).all():
            raise InputError(NO_DAG)
        waiting = [node for node in waiting if chosen[node] < 0]
    return np.array(placed), chosen
