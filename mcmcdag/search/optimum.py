"""The best DAG that a cache allows."""

from typing import Any

import numpy as np

from mcmcdag.scores.cache import ScoreCache
from mcmcdag.search.candidates import undominated
from mcmcdag.search.common import ScoredDAG, as_cache
from mcmcdag.search.dynamic import MOST_NODES, solve_by_subsets
from mcmcdag.search.orders import search_orders

# Up to here the dynamic programme takes a fraction of a second.
_QUICK_NODES = 22


def best_dag(cache: Any) -> ScoredDAG:
    """Find the DAG with the highest score plus log prior."""
    cache = as_cache(cache, MOST_NODES, "Use hill_climb().")
    candidates = undominated(cache)
    return ScoredDAG(cache, candidates.rows[solve_by_subsets(candidates)], 0)


def best_known(cache: ScoreCache, seed: Any) -> tuple[np.ndarray, bool]:
    """Return the family rows of the best graph that is quick to find, and whether it is proven."""
    candidates = undominated(cache)
    if len(cache.nodes) <= _QUICK_NODES:
        return candidates.rows[solve_by_subsets(candidates)], True
    return candidates.rows[search_orders(candidates, np.random.default_rng(seed))], False
