"""Searching every node for parent sets, and again in the light of a rough graph."""

from typing import Any

import numpy as np

from mcmcdag.cache.candidates import Found, Search, choose_sets
from mcmcdag.cache.families import Families
from mcmcdag.cache.pilot import pilot_graph
from mcmcdag.cache.subsets import doubling_members
from mcmcdag.workers import Workers

# The first rounds repair the rough graph. The last ones also keep what is likely around it.
ROUNDS, _KEEPING_ROUNDS = 8, 3
_HEATS = np.geomspace(30, 1, 30)


def search_all(searches: list[Search], workers: Workers, bar: Any) -> tuple[Families, np.ndarray]:
    """Run each node's search. `workers` shares the scorer, and `bar` counts up to 1."""
    count = len(searches)
    found = []
    for result in workers.map(choose_sets, searches):
        found.append(result)
        bar.update(0.6 / count)
    places, done = np.arange(count), set()
    for turn in range(ROUNDS if any(search.explored for search in searches) else 0):
        families = _stack([each.parents for each in found])
        weights = np.concatenate([each.weights for each in found])
        edges, paths = pilot_graph(families, weights, places, _HEATS, turn)
        keeping, again = turn >= ROUNDS - _KEEPING_ROUNDS, []
        for search in searches:
            if search.explored and (keeping or paths[search.child].any()):
                look = _narrowed(search, edges, paths)._replace(heaviest=keeping * search.others)
                key = search.child, keeping, look.options.tobytes(), look.named.tobytes()
                if key not in done:
                    done.add(key)
                    again.append(look)
        for search, more in zip(again, workers.map(choose_sets, again), strict=True):
            found[search.child] = _union(found[search.child], more)
        bar.update(0.4 / ROUNDS)
    return _stack([each.parents for each in found]), np.concatenate([each.scores for each in found])


def second_look(search: Search) -> Search:
    """Scale a search down to what each later round spends."""
    width = max(search.width // 4, min(search.width, 4))
    grown = tuple(min(count, max(4, min(count // 8, 20))) for count in search.grown)
    return search._replace(width=width, others=max(search.others // 10, 1), grown=grown)


def _narrowed(search: Search, edges: np.ndarray, paths: np.ndarray) -> Search:
    """Explore only the node's non-descendants, and combine the best with its Markov blanket.

    Where the rough graph lacks a family, it makes up for it with edges among the same nodes.
    """
    child = search.child
    below = paths[child, search.options]
    order = np.argsort(below, kind="stable")
    options = search.options[order]
    spouses = edges[:, edges[child]].sum(axis=1)
    closeness = (len(edges) * (edges[child] | edges[:, child]) + spouses)[options]
    look = second_look(search)
    most = doubling_members(search.width, search.room) - look.width
    blanket = np.argsort(-closeness, kind="stable")[: min(np.count_nonzero(closeness), most)]
    return look._replace(
        options=options,
        explored=int(np.count_nonzero(~below)),
        named=blanket,
        edge_priors=search.edge_priors[order],
    )


def _union(first: Found, second: Found) -> Found:
    parents, scores, weights = map(np.concatenate, zip(first, second, strict=True))
    order = np.lexsort([*parents.T[::-1], (parents >= 0).sum(axis=1)])
    rows = order[np.r_[True, np.diff(parents[order], axis=0).any(axis=1)]]
    return Found(parents[rows], scores[rows], weights[rows])


def _stack(sets: list[np.ndarray]) -> Families:
    offsets = np.cumsum([0, *map(len, sets)])
    parents = np.full((offsets[-1], max(each.shape[1] for each in sets)), -1, np.int16)
    for start, each in zip(offsets, sets, strict=False):
        parents[start : start + len(each), : each.shape[1]] = each
    return Families(offsets, parents)
