"""Each node's families, best first, as searches over node orders read them."""

from typing import NamedTuple

import numpy as np

from mcmcdag.cache.families import Families

NO_DAG = (
    "No acyclic graph can be made from these parent sets. "
    "Add the empty set for each node, or relax the constraints."
)
# Under this many values, a stable sort is as quick as any.
_FEW = 500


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
    order = falling_order(weights[rows])
    rows = rows[order[np.argsort(children.astype(np.int16)[order], kind="stable")]]
    return Ranking(kept.offsets, families.parents.take(rows, axis=0), children, weights[rows], rows)


def falling_order(values: np.ndarray) -> np.ndarray:
    """Return the positions of `values`, largest first, and those that tie in their own order."""
    if len(values) < _FEW:
        return (-values).argsort(kind="stable")
    # Sorting without regard to ties is several times quicker, even if they are then mended.
    order = np.argsort(-values)
    falling = values.take(order)
    differs = falling[1:] != falling[:-1]
    if differs.all():
        return order
    steps = np.append(0, np.cumsum(differs)) * len(values)
    return np.sort(steps + order) - steps


def best_inside(ranking: Ranking, node: int, allowed: np.ndarray) -> int:
    """Return the first family of `node` with all its parents marked in `allowed`, or -1."""
    first, end = ranking.offsets[node : node + 2]
    fits = np.append(allowed, True)[ranking.parents[first:end]].all(axis=1)
    return int(first + fits.argmax()) if fits.any() else -1
