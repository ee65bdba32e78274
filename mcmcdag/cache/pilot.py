"""A rough graph, to tell each node's search which variables are probably its descendants.

A node with many descendants is predicted far better by them than by its parents, which a search
finds only once the descendants are set aside. The order is annealed: the greedier search behind
`hill_climb` loses true families here on wide tables.
"""

import math

import numpy as np

from mcmcdag.cache.families import Families
from mcmcdag.cache.orders import Order, move_node, new_order, score_places
from mcmcdag.cache.ranking import Ranking, rank_families
from mcmcdag.jit import kernel

# The log weight of a family that could not be fitted, which a node takes only if it has no other.
_UNFITTED = -1e12


def pilot_graph(
    families: Families, weights: np.ndarray, places: np.ndarray, heats: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Anneal an order of the nodes, moving each once at each temperature in `heats`.

    `places`, the place of each node, is updated. Returns the edges and the directed paths of the
    best graph that the last order allows, as boolean matrices with the earlier node as row.
    """
    ranking = rank_families(families, np.fmax(weights, _UNFITTED), np.arange(len(weights)))
    order, rng = new_order(ranking, np.argsort(places)), np.random.default_rng(seed)
    for temperature in heats:
        _redraw_places(ranking, order, temperature, rng.random(len(places)))
    places[:] = order.places
    parents, ancestors = np.zeros((2, len(places), len(places)), bool)
    for node in order.nodes:
        own = ranking.parents[order.chosen[node]]
        parents[node, own[own >= 0]] = True
        ancestors[node] = parents[node] | ancestors[parents[node]].any(axis=0)
    return parents.T, ancestors.T


@kernel(allocates=False)
def _redraw_places(
    ranking: Ranking, order: Order, temperature: float, uniforms: np.ndarray
) -> None:
    """Draw each node's place in turn, in proportion to ``exp(gain / temperature)``."""
    for node in range(len(uniforms)):
        first, last, _ = score_places(ranking, order, node)
        top, total = 0.0, 0.0
        for place in range(first, last + 1):
            top = max(top, order.gains[place])
        # The gains give way to the running sum of their weights.
        for place in range(first, last + 1):
            total += math.exp((order.gains[place] - top) / temperature)
            order.gains[place] = total
        place = first
        while place < last and order.gains[place] < uniforms[node] * total:
            place += 1
        move_node(order, node, place)
