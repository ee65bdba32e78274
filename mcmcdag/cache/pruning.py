"""Dropping parent sets that carry almost no posterior mass.

A set's core is its heaviest subset, which may be the set itself. Putting the core in its place
leaves any graph acyclic. So if the sets dropped around each core weigh under ``epsilon`` times
that core in all, the graphs in which one node has a dropped set hold under ``epsilon`` of the
posterior, and ``n * epsilon`` bounds the mass lost.
"""

import numpy as np

from mcmcdag.cache.families import Families, FamilyIndex, toggle_parent
from mcmcdag.jit import kernel


def find_cores(families: Families, index: FamilyIndex, log_weights: np.ndarray) -> np.ndarray:
    """Return the row of each family's core: the smallest, of subsets that tie.

    Only subsets reached by removing one parent at a time through listed sets are seen.
    """
    cores = np.arange(len(log_weights))
    _inherit_cores(families, index, log_weights, cores)
    return cores


def prune(
    families: Families, log_weights: np.ndarray, cores: np.ndarray, most_lost: float
) -> np.ndarray:
    """Return the rows to keep so that at most `most_lost` of the posterior is dropped.

    Every core stays, and so does every single parent.
    """
    epsilon = most_lost / (len(families.offsets) - 1)
    rivals = np.bincount(cores, minlength=len(cores))[cores]
    heavy = np.exp(log_weights - log_weights[cores]) * rivals >= epsilon
    single = (families.parents[:, 1:2] < 0).all(axis=1)
    return np.flatnonzero(heavy | single)


@kernel(allocates=False)
def _inherit_cores(
    families: Families, index: FamilyIndex, log_weights: np.ndarray, cores: np.ndarray
) -> None:
    parents = families.parents
    width = parents.shape[1]
    for node in range(len(families.offsets) - 1):
        for size in range(1, width + 1):
            for family in range(families.offsets[node], families.offsets[node + 1]):
                if parents[family, size - 1] < 0 or (size < width and parents[family, size] >= 0):
                    continue
                for place in range(size):
                    subset = toggle_parent(index, node, family, parents[family, place])
                    if subset >= 0 and log_weights[cores[subset]] >= log_weights[cores[family]]:
                        cores[family] = cores[subset]
