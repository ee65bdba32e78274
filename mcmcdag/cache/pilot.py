"""A rough graph, to tell each node's search which variables are probably its descendants.

A node with many descendants is predicted far better by them than by its parents, which a search
finds only once the descendants are set aside. The order is annealed: the greedier search behind
`hill_climb` loses true families here on wide tables.
"""

import math

import numpy as np

from mcmcdag.cache.families import Families
from mcmcdag.cache.ranking import Ranking, last_parent, rank_families
from mcmcdag.jit import kernel

# What a node weighs in an order that leaves it no family.
_STRANDED = -1e12


def pilot_graph(
    families: Families, weights: np.ndarray, places: np.ndarray, heats: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Anneal an order of the nodes, with one sweep at each of `heats`.

    `places`, the place of each node, is updated. Returns the edges and the directed paths of the
    best graph that the last order allows, as boolean matrices with the earlier node as row.
    """
    ranking = rank_families(families, weights, np.flatnonzero(weights > -np.inf))
    count, parents, uses = len(places), ranking.parents, ranking.uses()
    chosen, rng = np.empty(count, np.int64), np.random.default_rng(seed)
    for heat in heats:
        _sweep(ranking, uses, places, chosen, heat, rng.random(count))
    own_parents, ancestors = np.zeros((2, count, count), bool)
    for node in np.argsort(places):
        own = parents[chosen[node]] if chosen[node] >= 0 else parents[:0, 0]
        own_parents[node, own[own >= 0]] = True
        ancestors[node] = own_parents[node] | ancestors[own_parents[node]].any(axis=0)
    return own_parents.T, ancestors.T


@kernel(allocates=False)
def _best(ranking: Ranking, places: np.ndarray, node: int, first: int) -> int:
    for family in range(first, ranking.offsets[node + 1]):
        if last_parent(ranking, places, family, -1) < places[node]:
            return family
    return -1


@kernel(inline=True)
def _weight(ranking: Ranking, family: int) -> float:
    return ranking.weights[family] if family >= 0 else _STRANDED


@kernel
def _sweep(
    ranking: Ranking,
    uses: tuple[np.ndarray, np.ndarray],
    places: np.ndarray,
    chosen: np.ndarray,
    heat: float,
    uniforms: np.ndarray,
) -> None:
    """Take each node out of the order in turn, and draw its place anew."""
    use_offsets, families = uses
    count, totals, better = len(places), np.empty(len(places)), np.empty_like(chosen)
    for node in range(count):
        chosen[node] = _best(ranking, places, node, ranking.offsets[node])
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
                and last_parent(ranking, places, chosen[other], -1) == count
            ):
                chosen[other] = _best(ranking, places, other, chosen[other])
            better[other] = chosen[other]
        places[node] = -1
        for use in range(use_offsets[node], use_offsets[node + 1]):
            family = families[use]
            other = ranking.children[family]
            improves = family < better[other] or better[other] < 0
            if improves and last_parent(ranking, places, family, -1) < places[other]:
                better[other] = family
        # At each place, those that follow gain from the node, and it from those before.
        totals[:] = 0.0
        for other in range(count):
            if other != node:
                gain = _weight(ranking, better[other]) - _weight(ranking, chosen[other])
                totals[places[other]] = gain
        for place in range(count - 2, -1, -1):
            totals[place] += totals[place + 1]
        place = count
        for family in range(ranking.offsets[node], ranking.offsets[node + 1]):
            while place > last_parent(ranking, places, family, -1) + 1:
                place -= 1
                totals[place] += ranking.weights[family]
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
        chosen[node] = _best(ranking, places, node, ranking.offsets[node])
