"""Hill climbing over single-edge changes, with a tabu list and restarts."""

from collections import deque
from collections.abc import Iterator
from typing import Literal

import numpy as np

from mcmcdag.cache.cache import ScoreCache
from mcmcdag.cache.families import FamilyIndex, toggle_parent
from mcmcdag.errors import check_choice, check_count
from mcmcdag.graph.dag import DAG
from mcmcdag.graph.equivalence import topological_order
from mcmcdag.jit import kernel
from mcmcdag.search.common import CacheOrTable, ScoredDAG, as_cache, undominated
from mcmcdag.search.orders import TIE, search_orders
from mcmcdag.search.starts import sparsest_graph


def hill_climb(
    cache: CacheOrTable,
    *,
    start: DAG | Literal["order", "empty"] = "order",
    tabu: int = 10,
    restarts: int = 0,
    seed: int = 0,
) -> ScoredDAG:
    """Search for a good DAG by adding, removing and reversing one edge at a time.

    Parameters
    ----------
    cache : ScoreCache, DataFrame or path
        The target. A table is scored with the defaults.
    start : {"order", "empty"} or DAG
        Where to climb from: the outcome of a search over node orders, which is far less easily
        trapped; the graph with the fewest edges that the cache allows; or a given graph.
    tabu : int
        How many recent graphs may not be revisited, and how many steps to take without a new
        best before giving up. With 0 the climb stops at the first local optimum.
    restarts : int
        Further climbs, each from a new search over orders. The best result is kept.
    seed : int
        Seeds the searches over orders.

    Returns
    -------
    DAG
        With `score`, the score plus log prior. It is not proven optimal: see `best_dag`.
    """
    tabu, restarts = check_count("tabu", tabu), check_count("restarts", restarts)
    rng = np.random.default_rng(None if seed is None else check_count("seed", seed))
    if not isinstance(start, DAG):
        check_choice("start", start, ("order", "empty"))
    cache = as_cache(cache)
    starts = []
    if isinstance(start, DAG):
        cache = cache.including(start)
        starts.append(cache.rows_of(start))
    elif start == "empty":
        # A generator of its own leaves the restarts as they are for any start.
        starts.append(sparsest_graph(cache.families, np.random.default_rng(0)))
    if searches := restarts + 1 - len(starts):
        ranking = undominated(cache)
        starts += [ranking.rows[search_orders(ranking, rng)] for _ in range(searches)]
    found = [_climb(cache, rows, tabu) for rows in starts]
    best = found[np.argmax([cache.log_weights[rows].sum() for rows in found])]
    # Far from the posterior's mass, a grown cache may lack the steps that lead on.
    while start != "order" and len(wider := cache.with_neighbours(best)) > len(cache):
        cache, best = wider, _climb(wider, wider.rows_of(cache.dag_of(best)), tabu)
    return ScoredDAG(cache, best)


def _climb(cache: ScoreCache, rows: np.ndarray, tabu: int) -> np.ndarray:
    weights, count = cache.log_weights, len(rows)
    # Child by parent: the family that toggling the edge leads to, and what that gains.
    toggled, gains = np.empty((count, count), np.int64), np.empty((count, count))
    recent: deque[bytes] = deque(maxlen=tabu)
    best, changed, stalled = rows, np.arange(count), 0
    while True:
        for node in changed:
            _toggle_each(cache.index, node, rows[node], toggled[node])
            gains[node] = weights[toggled[node]] - weights[rows[node]]
            gains[node, toggled[node] < 0] = -np.inf
        options = _neighbours(cache.families.parents[rows], rows, toggled, gains)
        step = next((each for each in options if each.tobytes() not in recent), None)
        if step is None:
            return best
        if (weights[step] - weights[best]).sum() > TIE:
            best, stalled = step, 0
        elif (stalled := stalled + 1) > tabu:
            return best
        recent.append(rows.tobytes())
        changed, rows = np.flatnonzero(step != rows), step


@kernel(allocates=False)
def _toggle_each(index: FamilyIndex, node: int, row: int, toggled: np.ndarray) -> None:
    for parent in range(len(toggled)):
        toggled[parent] = toggle_parent(index, node, row, parent)


def _neighbours(
    parents: np.ndarray, rows: np.ndarray, toggled: np.ndarray, gains: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the rows of each acyclic graph one change away, best first."""
    count = len(rows)
    own = [[parent for parent in each if parent >= 0] for each in parents.tolist()]
    # Child by ancestor: joined by an edge, and by a longer path.
    near, far = np.zeros((2, count, count), bool)
    for node in topological_order(own):
        for parent in own[node]:
            near[node, parent] = True
            far[node] |= far[parent] | near[parent]
    # The cell of an edge removes it. That of its opposite reverses it.
    moves = gains.copy()
    moves.T[near] += gains[near]
    moves[far.T] = -np.inf
    while moves.flat[cell := int(moves.argmax())] > -np.inf:
        moves.flat[cell] = -np.inf
        child, parent = divmod(cell, count)
        step = rows.copy()
        step[child] = toggled[child, parent]
        if near[parent, child]:
            step[parent] = toggled[parent, child]
        yield step
