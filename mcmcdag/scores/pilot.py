"""A rough graph, to tell each node's search which variables are probably its descendants.

A node with many descendants is predicted far better by them than by its parents, which a search
finds only once the descendants are set aside.
"""

import math
from typing import NamedTuple

import numpy as np

from mcmcdag.jit import kernel
from mcmcdag.scores.families import Families

# What a node weighs in an order that leaves it no family.
_STRANDED = -1e12


class _Ranked(NamedTuple):
    """Families by node and falling weight; those with parent v are ``uses[starts[v]:...]``."""

    offsets: np.ndarray
    parents: np.ndarray
    children: np.ndarray
    weights: np.ndarray
    starts: np.ndarray
    uses: np.ndarray


def pilot_graph(
    families: Families, weights: np.ndarray, places: np.ndarray, heats: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Anneal an order of the nodes, with one sweep at each of `heats`.

    `places`, the place of each node, is updated. Returns the edges and the directed paths of the
    best graph that the last order allows, as boolean matrices with the earlier node as row.
    """
    count, children = len(places), families.children
    rows = np.lexsort((-weights, children))
    parents = families.parents[rows]
    by_parent = np.argsort(parents.ravel(), kind="stable")
    starts = np.searchsorted(parents.ravel()[by_parent], np.arange(count + 1))
    uses = by_parent // parents.shape[1]
    ranked = _Ranked(families.offsets, parents, children, weights[rows], starts, uses)
    chosen, rng = np.empty(count, np.int64), np.random.default_rng(seed)
    for heat in heats:
        _sweep(ranked, places, chosen, heat, rng.random(count))
    own_parents, ancestors = np.zeros((2, count, count), bool)
    for node in np.argsort(places):
        own = parents[chosen[node]] if chosen[node] >= 0 else parents[:0, 0]
        own_parents[node, own[own >= 0]] = True
        ancestors[node] = own_parents[node] | ancestors[own_parents[node]].any(axis=0)
    return own_parents.T, ancestors.T


@kernel(inline=True)
def _latest(ranked: _Ranked, places: np.ndarray, family: int) -> int:
    latest = -1
    for slot in range(ranked.parents.shape[1]):
        if ranked.parents[family, slot] >= 0:
            latest = max(latest, places[ranked.parents[family, slot]])
    return latest


@kernel(allocates=False)
def _best(ranked: _Ranked, places: np.ndarray, node: int, first: int) -> int:
    for family in range(first, ranked.offsets[node + 1]):
        if _latest(ranked, places, family) < places[node]:
            return family
    return -1


@kernel(inline=True)
def _weight(ranked: _Ranked, family: int) -> float:
    return ranked.weights[family] if family >= 0 else _STRANDED


@kernel
def _sweep(
    ranked: _Ranked,
    places: np.ndarray,
    chosen: np.ndarray,
    heat: float,
    uniforms: np.ndarray,
) -> None:
    """Take each node out of the order in turn, and draw its place anew."""
    count, totals, better = len(places), np.empty(len(places)), np.empty_like(chosen)
    for node in range(count):
        chosen[node] = _best(ranked, places, node, ranked.offsets[node])
    for node in range(count):
        old = places[node]
        for other in range(count):
            places[other] -= places[other] > old
        # Find the others' best families without the node, and then with it.
        places[node] = count
        for other in range(count):
            if (
                other != node
                and chosen[other] >= 0
                and _latest(ranked, places, chosen[other]) == count
            ):
                chosen[other] = _best(ranked, places, other, chosen[other])
            better[other] = chosen[other]
        places[node] = -1
        for use in range(ranked.starts[node], ranked.starts[node + 1]):
            family = ranked.uses[use]
            other = ranked.children[family]
            if (family < better[other] or better[other] < 0) and _latest(
                ranked, places, family
            ) < places[other]:
                better[other] = family
        # At each place, those that follow gain from the node, and it from those before.
        totals[:] = 0.0
        for other in range(count):
            if other != node:
                totals[places[other]] = _weight(ranked, better[other]) - _weight(
                    ranked, chosen[other]
                )
        for place in range(count - 2, -1, -1):
            totals[place] += totals[place + 1]
        place = count
        for family in range(ranked.offsets[node], ranked.offsets[node + 1]):
            while place > _latest(ranked, places, family) + 1:
                place -= 1
                totals[place] += ranked.weights[family]
        top = -math.inf
        for each in range(place, count):
            top = max(top, totals[each])
        mass = 0.0
        for each in range(place, count):
            mass += math.exp((totals[each] - top) / heat)
            totals[each] = mass
        while place < count - 1 and totals[place] < uniforms[node] * mass:
            place += 1
        for other in range(count):
            if places[other] >= place:
                places[other] += 1
                chosen[other] = better[other]
        places[node] = place
        chosen[node] = _best(ranked, places, node, ranked.offsets[node])
