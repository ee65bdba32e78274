"""The greedy search for a known node order (Cooper and Herskovits 1992)."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mcmcdag.cache.cache import ScoreCache
from mcmcdag.errors import InputError, unknown_name
from mcmcdag.graph.names import as_names, is_collection
from mcmcdag.search.common import CacheOrTable, ScoredDAG, as_cache


def k2_search(cache: CacheOrTable, order: Iterable[Any]) -> ScoredDAG:
    """Give each node, one at a time, the earlier node that helps it most, until none helps.

    Parameters
    ----------
    cache : ScoreCache, DataFrame or path
        The target, with any score. A table is scored with the defaults.
    order : sequence of str
        Every node once, causes first. Columns that the audit left out are skipped.

    Returns
    -------
    DAG
        With `score`, the score plus log prior.
    """
    if isinstance(order, set | frozenset) or not is_collection(order):
        raise InputError(f"order must be a list of the nodes, causes first, not {order!r}.")
    cache = as_cache(cache)
    left_out = cache.audit.left_out if cache.audit else {}
    names = [name for name in as_names(order) if name not in left_out]
    for name in [*names, *cache.nodes]:
        if name not in cache.nodes:
            raise unknown_name(name, cache.nodes, "node")
        if (times := names.count(name)) != 1:
            raise InputError(f"order names {name!r} {times} times. List every node once.")
    # The last cell answers for the padding.
    places = np.array([*map(names.index, cache.nodes), -1])
    while True:
        paths = _greedy_paths(cache, places)
        # A grown cache may lack steps that this order calls for.
        wider = cache.with_neighbours(np.concatenate(paths))
        if len(wider) == len(cache):
            return ScoredDAG(cache, np.array([path[-1] for path in paths]))
        cache = wider


def _greedy_paths(cache: ScoreCache, places: np.ndarray) -> list[np.ndarray]:
    """Return the rows of the sets that each node passes through."""
    offsets, paths = cache.families.offsets, []
    for node, name in enumerate(cache.nodes):
        rows = np.arange(offsets[node], offsets[node + 1])
        rows = rows[(places[cache.families.parents[rows]] < places[node]).all(axis=1)]
        if not len(rows):
            raise InputError(
                f"Every allowed parent set of {name!r} has a node that comes after it in order. "
                "Put its retained parents first."
            )
        paths.append(rows[_grow(cache.families.parents[rows], cache.log_weights[rows])])
    return paths


def _grow(parents: np.ndarray, weights: np.ndarray) -> list[int]:
    """Start from the best of the smallest sets, and add parents while that raises the weight."""
    sizes = (parents >= 0).sum(axis=1)
    size, current, path = sizes.min(), -1, []
    options = np.flatnonzero(sizes == size)
    while len(options) and (current < 0 or weights[options].max() > weights[current]):
        current = int(options[weights[options].argmax()])
        shared = np.isin(parents, parents[current, :size]).sum(axis=1)
        options = np.flatnonzero((shared == size) & (sizes == size + 1))
        size += 1
        path.append(current)
    return path
