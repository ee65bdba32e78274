"""The best DAG that a cache allows."""

import warnings

import numpy as np

from mcmcdag.cache.ranking import Ranking
from mcmcdag.deadline import time_limit
from mcmcdag.errors import ConvergenceWarning, check_positive
from mcmcdag.search.common import CacheOrTable, ScoredDAG, as_cache, undominated
from mcmcdag.search.dynamic import MOST_NODES, solve_by_subsets
from mcmcdag.search.integer import Programme
from mcmcdag.search.orders import search_orders

# Up to here the dynamic programme takes a fraction of a second.
_QUICK_NODES = 22
# With more parent sets a node than this, steps are dearer and modes many, so the search is longer.
_USUAL_SETS, _MOST_EFFORT = 60, 16


def best_dag(cache: CacheOrTable, *, max_time: float = 600) -> ScoredDAG:
    """Find the DAG with the highest score plus log prior, and prove that none is better.

    Up to 27 nodes this uses dynamic programming, in at most about 1 GB. Past that it uses
    integer programming, whose time depends on the data.

    Parameters
    ----------
    cache : ScoreCache, DataFrame or path
        The target. A table is scored with the defaults.
    max_time : float
        Seconds, scoring included, after which the best graph so far is returned with a warning.

    Returns
    -------
    DAG
        With `score` (score plus log prior), `proven`, and `gap`: the most by which another DAG
        could score higher, which is 0 once proven.
    """
    max_time = check_positive("max_time", max_time, np.inf)
    with time_limit(max_time) as limit:
        cache = as_cache(cache)
    deadline = limit.end
    best = ScoredDAG(cache, *_solve(undominated(cache), deadline))
    if not best.proven:
        warnings.warn(
            f"best_dag could not prove its graph optimal in {max_time:g} s: it scores "
            f"{best.score:.2f}, and another may score up to {best.gap:.3g} more. "
            "Raise max_time, or lower max_parents.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return best


def _solve(ranking: Ranking, deadline: float) -> tuple[np.ndarray, float]:
    """Return the cache rows of the best graph found, and the gap."""
    count = len(ranking.offsets) - 1
    if count <= _QUICK_NODES:
        return ranking.rows[solve_by_subsets(ranking)], 0
    programme = Programme(ranking, deadline)
    if count > MOST_NODES:
        programme.solve()
        return programme.rows, programme.gap
    # A short list is often settled by a few rounds of cuts, well before a table this large fills.
    if count >= MOST_NODES - 1 and len(programme.ranking.rows) < 4000:
        programme.solve(rounds=25)
    if programme.gap and (chosen := solve_by_subsets(programme.ranking, deadline)) is not None:
        return programme.ranking.rows[chosen], 0
    return programme.rows, programme.gap


def best_known(ranking: Ranking, seed: int | None) -> tuple[np.ndarray, bool]:
    """Return the family rows of the best graph that is quick to find, and whether it is proven."""
    if len(ranking.offsets) - 1 <= _QUICK_NODES:
        return ranking.rows[solve_by_subsets(ranking)], True
    effort = np.clip(len(ranking.rows) / (len(ranking.offsets) - 1) / _USUAL_SETS, 1, _MOST_EFFORT)
    return ranking.rows[search_orders(ranking, np.random.default_rng(seed), effort=effort)], False
