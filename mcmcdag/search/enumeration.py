"""Every DAG on a few nodes, ranked."""

import numpy as np

from mcmcdag.cache.families import parent_bits
from mcmcdag.graph.dag import DAG
from mcmcdag.search.common import CacheOrTable, as_small_cache

MOST_NODES = 5


def all_dags(cache: CacheOrTable) -> list[tuple[float, DAG]]:
    """List every DAG that the cache allows, best first, for up to 5 nodes.

    Parameters
    ----------
    cache : ScoreCache, DataFrame or path
        The target. A table is scored with the defaults. Five nodes have 29,281 DAGs, of which
        some need ``max_parents=4``.

    Returns
    -------
    list of (float, DAG)
        Score plus log prior, and the graph.
    """
    cache = as_small_cache(cache, MOST_NODES, "Use best_dag(), exact_posterior() or sample().")
    offsets, sets = cache.families.offsets, parent_bits(cache.families.parents)
    ranges = map(np.arange, offsets[:-1], offsets[1:])
    choices = np.meshgrid(*ranges, indexing="ij", sparse=True)
    # Peel off the nodes whose parents are gone. That leaves nothing only if there is no cycle.
    everything = (1 << len(choices)) - 1
    left = np.full(np.diff(offsets), everything, np.uint8)
    for _ in choices:
        for node, rows in enumerate(choices):
            left[left & sets[rows].astype(np.uint8) == 0] &= everything - (1 << node)
    graphs = np.argwhere(left == 0) + offsets[:-1]
    scores = cache.log_weights[graphs].sum(axis=1)
    order = np.argsort(-scores, kind="stable")
    return list(zip(scores[order].tolist(), map(cache.dag_of, graphs[order]), strict=True))
