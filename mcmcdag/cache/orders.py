"""Moving one node within an order, which stands for the best DAG that it allows.

Such a move can turn round many edges at once. `mcmcdag.search.orders` chooses the node's new place
greedily, and `mcmcdag.cache.pilot` by annealing.
"""

from typing import NamedTuple

import numpy as np

from mcmcdag.cache.ranking import Ranking, follow_order
from mcmcdag.jit import kernel


class Order(NamedTuple):
    """An order of the nodes, and what `score_places` last found for a node that is to move."""

    nodes: np.ndarray  # the node at each place
    places: np.ndarray  # the place of each node
    chosen: np.ndarray  # each node's best family
    use_offsets: np.ndarray  # with `uses`, the result of `Ranking.uses`
    uses: np.ndarray
    own: np.ndarray  # the moving node's family at each place, or -1
    switch: np.ndarray  # each other node's family if the moving node passed it, or -1
    gains: np.ndarray  # the change in log weight, by the moving node's new place


def new_order(ranking: Ranking, start: np.ndarray) -> Order:
    """Begin at the order `start`, but with each node after any parents that it must have."""
    nodes, chosen = follow_order(ranking, start)
    own, switch = np.empty((2, len(nodes)), np.int64)
    return Order(nodes, np.argsort(nodes), chosen, *ranking.uses(), own, switch, np.empty(len(own)))


@kernel(inline=True)
def _last_parent(ranking: Ranking, places: np.ndarray, family: int, skipped: int) -> int:
    """Return the latest place of a parent other than `skipped`, or -1."""
    last = -1
    for slot in range(ranking.parents.shape[1]):
        parent = ranking.parents[family, slot]
        if parent >= 0 and parent != skipped:
            last = max(last, places[parent])
    return last


@kernel(allocates=False)
def _find_families(ranking: Ranking, order: Order, node: int) -> int:
    """Fill `own` and `switch` for a move of `node`, and return the work done."""
    places, chosen, count = order.places, order.chosen, len(order.nodes)
    here, unfilled, work = places[node], count, 3 * count
    for other in range(count):
        order.own[other], order.switch[other] = -1, chosen[other]
    for family in range(ranking.offsets[node], ranking.offsets[node + 1]):
        last = _last_parent(ranking, places, family, node)
        work += 1
        while unfilled > last + (last < here):
            unfilled -= 1
            order.own[unfilled] = family
    for use in range(order.use_offsets[node], order.use_offsets[node + 1]):
        family = order.uses[use]
        child = ranking.children[family]
        work += 1
        if family == chosen[child]:
            # With the node sent to the end, the child takes the next family that fits.
            places[node], order.switch[child] = count, -1
            for fallback in range(family + 1, ranking.offsets[child + 1]):
                work += 1
                if _last_parent(ranking, places, fallback, -1) < places[child]:
                    order.switch[child] = fallback
                    break
            places[node] = here
        elif (
            places[child] < here
            and family < order.switch[child]
            and _last_parent(ranking, places, family, node) < places[child]
        ):
            order.switch[child] = family
    return work


@kernel(allocates=False)
def score_places(ranking: Ranking, order: Order, node: int) -> tuple[int, int, int]:
    """Fill `gains` for `node`. Return the first and last place open to it, and the work done."""
    work = _find_families(ranking, order, node)
    weights, nodes, chosen = ranking.weights, order.nodes, order.chosen
    here = first = last = order.places[node]
    order.gains[here] = 0.0
    for step in (-1, 1):
        place, gain = here + step, 0.0
        while 0 <= place < len(nodes) and min(order.own[place], order.switch[nodes[place]]) >= 0:
            gain += weights[order.switch[nodes[place]]] - weights[chosen[nodes[place]]]
            order.gains[place] = gain + (weights[order.own[place]] - weights[chosen[node]])
            first, last = min(first, place), max(last, place)
            place += step
    return first, last, work


@kernel(inline=True)
def move_node(order: Order, node: int, destination: int) -> None:
    """Move the node whose places were last scored."""
    step = 1 if destination > order.places[node] else -1
    for place in range(order.places[node], destination, step):
        other = order.nodes[place + step]
        order.nodes[place], order.places[other] = other, place
        order.chosen[other] = order.switch[other]
    order.nodes[destination], order.places[node] = node, destination
    order.chosen[node] = order.own[destination]
