"""The families that an optimum may need, best first."""

from typing import NamedTuple

import numpy as np

from mcmcdag.errors import InputError
from mcmcdag.jit import kernel
from mcmcdag.scores.cache import ScoreCache
from mcmcdag.scores.families import Families, FamilyIndex, toggle_parent
from mcmcdag.search.common import NO_DAG


class Candidates(NamedTuple):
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

    def select(self, kept: np.ndarray) -> "Candidates":
        """Keep only the families at the ascending positions `kept`."""
        return Candidates(np.searchsorted(kept, self.offsets), *(each[kept] for each in self[1:]))

    def uses(self) -> tuple[np.ndarray, np.ndarray]:
        """List the families that have each node as a parent: offsets by node, and positions."""
        families, slots = np.nonzero(self.parents >= 0)
        parents = self.parents[families, slots]
        by_parent = np.argsort(parents, kind="stable")
        offsets = np.searchsorted(parents[by_parent], np.arange(len(self.offsets)))
        return offsets, families[by_parent]


def ranked(families: Families, weights: np.ndarray, rows: np.ndarray) -> Candidates:
    """Sort the families at `rows`, which must ascend."""
    kept = families.select(rows)
    children = kept.children
    rows = rows[np.lexsort((-weights[rows], children))]
    return Candidates(kept.offsets, families.parents[rows], children, weights[rows], rows)


def undominated(cache: ScoreCache) -> Candidates:
    """Drop each family that does no better than a subset of itself."""
    weights = cache.log_weights
    below = np.full(len(weights), -np.inf)
    for size in range(1, cache.families.parents.shape[1] + 1):
        _best_subsets(cache.families, cache.index, weights, size, below)
    return ranked(cache.families, weights, np.flatnonzero(weights > below))


@kernel(allocates=False)
def _best_subsets(
    families: Families, index: FamilyIndex, weights: np.ndarray, size: int, below: np.ndarray
) -> None:
    """Give each family of `size` parents the best weight among its proper subsets."""
    parents = families.parents
    for node in range(len(families.offsets) - 1):
        for row in range(families.offsets[node], families.offsets[node + 1]):
            if parents[row, size - 1] < 0 or (size < parents.shape[1] and parents[row, size] >= 0):
                continue
            for slot in range(size):
                subset = toggle_parent(index, node, row, parents[row, slot])
                if subset >= 0:
                    below[row] = max(below[row], weights[subset], below[subset])


def best_inside(candidates: Candidates, node: int, allowed: np.ndarray) -> int:
    """Return the first family of `node` with all its parents marked in `allowed`, or -1."""
    first, end = candidates.offsets[node : node + 2]
    fits = np.append(allowed, True)[candidates.parents[first:end]].all(axis=1)
    return int(first + fits.argmax()) if fits.any() else -1


def follow_order(candidates: Candidates, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each node its best family among the nodes before it.

    A node that has no such family waits until it has. Returns the order that came of this, and
    the family of each node.
    """
    chosen = np.full(len(order), -1)
    placed: list[int] = []
    waiting = order.tolist()
    while waiting:
        for node in waiting:
            chosen[node] = best_inside(candidates, node, chosen >= 0)
            if chosen[node] >= 0:
                placed.append(node)
        if (chosen[waiting] < 0).all():
            raise InputError(NO_DAG)
        waiting = [node for node in waiting if chosen[node] < 0]
    return np.array(placed), chosen
