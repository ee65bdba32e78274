"""Rough chains over node orders, which say in what contexts each node's parents are chosen.

An order stands for the best graph that it allows, so these chains only approximate the posterior.
They decide which sets are scored, and nothing else.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcmcdag.cache.orders import Order, move_node, new_order, score_places
from mcmcdag.cache.ranking import Ranking
from mcmcdag.jit import kernel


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

    def edges(self) -> np.ndarray:
        """Return a boolean array, graph by child by parent."""
        graphs, count = self.places.shape
        edges = np.zeros((graphs, count, count + 1), bool)
        np.put_along_axis(edges, self.parents.astype(np.int64), True, axis=2)
        return edges[:, :, :count]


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
    visited = np.empty((2, len(temperatures), len(places), count), np.int64)
    for chain, start in enumerate(places):
        order = new_order(ranking, np.argsort(start))
        for sweep, temperature in enumerate(temperatures):
            _redraw_places(ranking, order, float(temperature), rng.random(count))
            visited[:, sweep, chain] = order.places, order.chosen
    drawn, chosen = visited[:, -draws:].reshape(2, -1, count)
    return Graphs(drawn, ranking.parents[chosen], ranking.weights[chosen].sum(axis=1))


def non_descendants(graphs: Graphs) -> np.ndarray:
    """Pack each node's non-descendants in each graph as contexts: node by variable by word."""
    count = graphs.places.shape[1]
    contexts = np.zeros((count, count + 1, -(-len(graphs.places) // 64)), np.int64)
    ancestors = np.empty((count, count), bool)
    for number, (places, parents) in enumerate(zip(graphs.places, graphs.parents, strict=True)):
        _mark_non_descendants(np.argsort(places), parents, number, ancestors, contexts)
    return contexts


def moved_contexts(graphs: Graphs, edges: np.ndarray, node: int) -> np.ndarray:
    """Pack the node's predecessors in each order, and as they are when one of its edges turns.

    An edge turns if either of its ends is moved past the other.
    """
    places, own = graphs.places, graphs.places[:, node, None]
    graph, other = np.nonzero(edges[:, node] | edges[:, :, node])
    before = places < own
    other_moved = before[graph]
    other_moved[np.arange(len(graph)), other] ^= True
    node_moved = places[graph] < (places[graph, other] + ~before[graph, other])[:, None]
    allowed = np.vstack([before, other_moved, node_moved])
    bits = np.zeros((allowed.shape[1] + 1, -(-len(allowed) // 64) * 64), bool)
    bits[:-1, : len(allowed)], bits[-1, : len(allowed)] = allowed.T, True
    return np.packbits(bits, axis=1).view(np.int64)


@kernel(allocates=False)
def _mark_non_descendants(
    nodes: np.ndarray, parents: np.ndarray, number: int, ancestors: np.ndarray, contexts: np.ndarray
) -> None:
    word, bit, count = number >> 6, 1 << (number & 63), len(nodes)
    for node in nodes:
        for other in range(count):
            ancestors[node, other] = other == node
        for parent in parents[node]:
            if parent >= 0:
                for other in range(count):
                    ancestors[node, other] |= ancestors[parent, other]
    for node in range(count):
        contexts[node, count, word] |= bit
        for other in range(count):
            contexts[node, other, word] |= 0 if ancestors[other, node] else bit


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
            if order.gains[place] > top - 40 * temperature:
                total += math.exp((order.gains[place] - top) / temperature)
            order.gains[place] = total
        place = first
        while place < last and order.gains[place] <= uniforms[node] * total:
            place += 1
        move_node(order, node, place)
