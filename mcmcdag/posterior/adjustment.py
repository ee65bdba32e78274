"""Adjustment sets, judged in every draw."""

from collections.abc import Iterable, Sequence

import numpy as np

from mcmcdag.graph.adjustment import Adjustment
from mcmcdag.graph.stack import GraphStack
from mcmcdag.posterior.graphs import family_rows, flat_choices, graph_labels
from mcmcdag.posterior.record import Draws

_FAMILIES_A_CHUNK = 200_000
# Sets are proposed and compared on so many draws, and the best are then judged on all.
_SCREENED_DRAWS = 1000
_COMMON_SETS, _MOST_TRIED_NODES = 15, 30


def validity(draws: Draws, cause: int, outcome: int, sets: Sequence[Iterable[int]]) -> np.ndarray:
    """Say where each set is valid: set by chain by draw."""
    _, firsts, labels = np.unique(graph_labels(draws), return_index=True, return_inverse=True)
    step, parts = max(_FAMILIES_A_CHUNK // len(draws.nodes), 1), []
    for start in range(0, len(firsts), step):
        graphs = _stack(draws, firsts[start : start + step])
        # Only the ancestors of the nodes in question bear on it.
        kept = graphs.ancestors(graphs.marked(list({cause, outcome}.union(*sets))))
        criterion = Adjustment(graphs.only(graphs.between(kept, kept)), cause, outcome)
        parts.append([criterion.holds(graphs.marked(list(each))) for each in sets])
    return np.hstack(parts)[:, labels].reshape(len(sets), *draws.choices.shape[:2])


def promising_sets(draws: Draws, cause: int, outcome: int, count: int) -> list[tuple[int, ...]]:
    """Return up to `count` sets that are valid in many draws.

    The search starts from the graphs' most precise sets and the cause's parent sets. The best of
    those then gains or loses one node at a time, while that makes it valid more often, or smaller.
    """
    total = len(flat_choices(draws))
    graphs = _stack(draws, np.linspace(0, total - 1, min(total, _SCREENED_DRAWS)).astype(int))
    criterion, shares = Adjustment(graphs, cause, outcome), {}

    def rank(members: frozenset[int]) -> tuple[float, int, list[int]]:
        if members not in shares:
            shares[members] = criterion.holds(graphs.marked(list(members))).mean()
        return -shares[members], len(members), sorted(members)

    parents = graphs.parents(graphs.marked(cause)) & ~criterion.forbidden
    starts, uses = [frozenset[int]()], np.zeros(len(draws.nodes))
    for sets in (criterion.most_precise(), parents):
        distinct, counts = np.unique(sets, axis=0, return_counts=True)
        common = distinct[np.argsort(-counts, kind="stable")[: max(_COMMON_SETS, count)]]
        starts += [frozenset(np.flatnonzero(each).tolist()) for each in common]
        uses += sets.sum(axis=0)
    tried = np.argsort(-uses, kind="stable")[: min(np.count_nonzero(uses), _MOST_TRIED_NODES)]
    best, before = min(starts, key=rank), None
    while best != before:
        before = best
        for node in tried.tolist():
            best = min(best, best ^ {node}, key=rank)
    return [tuple(sorted(each)) for each in sorted(shares, key=rank)[:count]]


def _stack(draws: Draws, places: np.ndarray) -> GraphStack:
    return GraphStack.of(draws.families.parents[family_rows(draws, flat_choices(draws)[places])])
