"""Each node's families, best first, as searches over node orders read them."""

from typing import NamedTuple

import numpy as np

from mcmcdag.cache.families import Families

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
        present = np.flatnonzero(self.parents >= 0)
        parents = self.parents.take(present)
        by_parent = np.argsort(parents, kind="stable")
        offsets = np.searchsorted(parents[by_parent], np.arange(len(self.offsets)))
        return offsets, present[by_parent] // self.parents.shape[1]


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
