"""Rough chains over node orders, which say in what contexts each node's parents are chosen.

An order stands for the best graph that it allows, so these chains only approximate the posterior.
They decide which sets are scored, and nothing else.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcmcdag.cache.orders import Order, move_node, new_order, restart, score_places
from mcmcdag.cache.ranking import Ranking
from mcmcdag.jit import kernel, unsigned

# A kernel returns after weighing about this many places, so that Ctrl-C is prompt.
_PLACES_AT_ONCE = 4_000_000


class Graphs(NamedTuple):
    """Orders with their best graphs, one a row.

    Attributes
    ----------
    places : numpy.ndarray
        Graph by node: the node's place in the order.
    parents : numpy.ndarray
        Graph by node by slot, padded with -1.
    weights : numpy.ndarray
        The log weight of each graph.
    """

    places: np.ndarray
    parents: np.ndarray
    weights: np.ndarray

    def select(self, rows: np.ndarray | slice) -> "Graphs":
        """Keep only the graphs at `rows`."""
        return Graphs(self.places[rows], self.parents[rows], self.weights[rows])

    def links(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """List every edge from both of its ends: the graph, the one end and the other."""
        graph, child, slot = np.nonzero(self.parents >= 0)
        parent = self.parents[graph, child, slot]
        return np.r_[graph, graph], np.r_[child, parent], np.r_[parent, child]


def run_chains(
    ranking: Ranking,
    places: np.ndarray,
    temperatures: Sequence[float] | np.ndarray,
    draws: int,
    rng: np.random.Generator,
) -> Graphs:
    """Move every node once at each temperature, in a chain from each row of `places`.

    Returns the states after the last `draws` temperatures, by time and then by chain.
    """
    count = places.shape[1]
    temperatures, step = np.array(temperatures, float), _PLACES_AT_ONCE // count**2 + 1
    visited = np.empty((len(places), len(temperatures), 2, count), np.int64)
    order = new_order(ranking, np.argsort(places[0]))
    for start, states in zip(places, visited, strict=True):
        restart(ranking, order, np.argsort(start))
        uniforms = rng.random((len(temperatures), count))
        for first in range(0, len(temperatures), step):
            part = slice(first, first + step)
            _sweep(ranking, order, temperatures[part], uniforms[part], states[part])
    drawn, chosen = visited[:, -draws:].transpose(2, 1, 0, 3).copy().reshape(2, -1, count)
    return Graphs(drawn, ranking.parents[chosen], ranking.weights[chosen].sum(axis=1))


@kernel(allocates=False)
def _sweep(
    ranking: Ranking,
    order: Order,
    temperatures: np.ndarray,
    uniforms: np.ndarray,
    states: np.ndarray,
) -> None:
    """Redraw every node's place at each temperature, and note the places and families."""
    for sweep in range(len(temperatures)):
        for node in range(len(order.nodes)):
            first, last, _ = score_places(ranking, order, node)
            place = _draw_place(
                order.gains[first : last + 1], temperatures[sweep], uniforms[sweep, node]
            )
            move_node(order, node, first + place)
        for node in range(len(order.nodes)):
            states[sweep, 0, node], states[sweep, 1, node] = order.places[node], order.chosen[node]


@kernel(inline=True)
def _draw_place(gains: np.ndarray, temperature: float, uniform: float) -> int:
    """Draw in proportion to ``exp(gain / temperature)``. The gains give way to running sums."""
    top, total, gain, chance = 0.0, 0.0, math.inf, 0.0
    for place in range(len(gains)):
        if gains[place] > top:
            top = gains[place]
    for place in range(len(gains)):
        # In a large graph, most places have the same gain as the one before.
        if gains[place] != gain:
            gain = gains[place]
            chance = math.exp((gain - top) / temperature) if gain > top - 40 * temperature else 0.0
        total += chance
        gains[place] = total
    place = 0
    while place < len(gains) - 1 and gains[unsigned(place)] <= uniform * total:
        place += 1
    return place
