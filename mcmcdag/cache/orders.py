"""Moving one node within an order, which stands for the best DAG that it allows.

Such a move can turn round many edges at once. `mcmcdag.search.orders` chooses the node's new place
greedily, and `mcmcdag.cache.pilot` by annealing.
"""

from typing import NamedTuple

import numpy as np

from mcmcdag.cache.families import parent_bits
from mcmcdag.cache.ranking import NO_DAG, Ranking
from mcmcdag.errors import InputError
from mcmcdag.jit import kernel, unsigned

# The first nodes have a bit each, by which most families are ruled out without reading their rows.
_BIT_NODES = 63


class Uses(NamedTuple):
    """The families that have each node as a parent, in the order of the ranking."""

    offsets: np.ndarray  # by parent
    families: np.ndarray
    bits: np.ndarray  # the parents of each of `families`
    ends: np.ndarray  # where the uses with the same parent and child end


class Order(NamedTuple):
    """An order of the nodes, and what `score_places` last found for a node that is to move."""

    nodes: np.ndarray  # the node at each place
    places: np.ndarray  # the place of each node
    chosen: np.ndarray  # each node's best family
    bits: np.ndarray  # the parents of each family
    uses: Uses
    later: np.ndarray  # the nodes from each place on, but for the moving one
    own: np.ndarray  # the moving node's family at each place, or -1
    switch: np.ndarray  # each other node's family if the moving node passed it, or -1
    gains: np.ndarray  # the change in log weight, by the moving node's new place


def new_order(ranking: Ranking, start: np.ndarray) -> Order:
    """Begin at the order `start`, but with each node after any parents that it must have."""
    bits = parent_bits(np.where(ranking.parents < _BIT_NODES, ranking.parents, -1))
    nodes, places, chosen, later, own, switch = np.empty((6, len(start)), np.int64)
    uses, gains = _list_uses(ranking, bits), np.empty(len(start))
    order = Order(nodes, places, chosen, bits, uses, later, own, switch, gains)
    restart(ranking, order, start)
    return order


def restart(ranking: Ranking, order: Order, start: np.ndarray) -> None:
    """Change `order` to what `new_order` would make of `start`."""
    if not _follow(ranking, order, np.ascontiguousarray(start, np.int64)):
        raise InputError(NO_DAG)


def _list_uses(ranking: Ranking, bits: np.ndarray) -> Uses:
    offsets, families = ranking.uses()
    bounds = np.union1d(offsets, np.flatnonzero(np.diff(ranking.children[families])) + 1)
    return Uses(offsets, families, bits[families], np.repeat(bounds[1:], np.diff(bounds)))


@kernel(inline=True)
def _last_parent(ranking: Ranking, places: np.ndarray, family: int, skipped: int, end: int) -> int:
    """Return the latest place of a parent other than `skipped`, or -1; or any from `end` on."""
    last = -1
    for slot in range(ranking.parents.shape[1]):
        parent = ranking.parents[unsigned(family), slot]
        if parent < 0 or last >= end:
            break
        last = max(last, places[unsigned(parent)] if parent != skipped else -1)
    return last


@kernel(inline=True)
def _first_without(bits: np.ndarray, first: int, end: int, barred: int) -> int:
    """Return the first position before `end` that has none of the `barred` bits, or else `end`."""
    while first < end and bits[unsigned(first)] & barred:
        first += 1
    return first


@kernel(allocates=False)
def _follow(ranking: Ranking, order: Order, start: np.ndarray) -> bool:
    """Give each node its best family among those before it. One that has none waits its turn."""
    count, placed = len(start), 0
    for node in range(count):
        order.places[node] = count
    while placed < count:
        before = placed
        for node in start:
            family, end = ranking.offsets[node], ranking.offsets[node + 1]
            while family < end and order.places[node] == count:
                if _last_parent(ranking, order.places, family, -1, count) < count:
                    order.nodes[placed], order.places[node] = node, placed
                    order.chosen[node] = family
                    placed += 1
                family += 1
        if placed == before:
            return False
    return True


@kernel(inline=True)
def _find_own_families(ranking: Ranking, order: Order, node: int) -> int:
    """Fill `own` and `later` for a move of `node`, and return the work done."""
    count, here, barred = len(order.nodes), order.places[node], 0
    for place in range(count - 1, -1, -1):
        other = order.nodes[unsigned(place)]
        barred |= 1 << other if other < _BIT_NODES and other != node else 0
        order.later[unsigned(place)] = barred
    family, end, unfilled = ranking.offsets[node], ranking.offsets[node + 1], count
    while family < end and unfilled:
        last = _last_parent(ranking, order.places, family, -1, unfilled)
        while unfilled > last + (last < here):
            unfilled -= 1
            order.own[unsigned(unfilled)] = family
        barred = order.later[max(unfilled - (unfilled <= here), 0)]
        family = _first_without(order.bits, family + 1, end, barred)
    for place in range(unfilled):
        order.own[place] = -1
    return 3 * count + end - ranking.offsets[node]


@kernel(inline=True)
def _find_switches(ranking: Ranking, order: Order, node: int) -> int:
    """Fill `switch` for a move of `node`, and return the work done."""
    places, chosen, uses, here = order.places, order.chosen, order.uses, order.places[node]
    for other in range(len(places)):
        order.switch[other] = chosen[other]
    use, work = uses.offsets[node], uses.offsets[node + 1] - uses.offsets[node]
    while use < uses.offsets[node + 1]:
        child, end = ranking.children[uses.families[use]], uses.ends[use]
        place, family = places[child], chosen[child]
        barred = order.later[place]
        if place < here:
            while use < end and uses.families[unsigned(use)] < family:
                if not uses.bits[unsigned(use)] & barred and (
                    _last_parent(ranking, places, uses.families[use], node, place) < place
                ):
                    order.switch[child] = uses.families[use]
                    break
                use += 1
        else:
            # With the node sent to the end, the child takes the first family that still fits.
            places[node], last = len(places), ranking.offsets[child + 1]
            barred |= 1 << node if node < _BIT_NODES else 0
            while family < last and _last_parent(ranking, places, family, -1, place) >= place:
                family = _first_without(order.bits, family + 1, last, barred)
            places[node], order.switch[child] = here, family if family < last else -1
            work += min(family, last - 1) - chosen[child]
        use = end
    return work


@kernel(allocates=False)
def score_places(ranking: Ranking, order: Order, node: int) -> tuple[int, int, int]:
    """Fill `gains` for `node`. Return the first and last place open to it, and the work done."""
    work = _find_own_families(ranking, order, node) + _find_switches(ranking, order, node)
    weights, nodes, chosen = ranking.weights, order.nodes, order.chosen
    here = first = last = order.places[node]
    order.gains[here], present = 0.0, weights[chosen[node]]
    for step in (-1, 1):
        place, gain = here + step, 0.0
        while 0 <= place < len(nodes):
            other, own = unsigned(nodes[unsigned(place)]), order.own[unsigned(place)]
            if min(own, order.switch[other]) < 0:
                break
            if order.switch[other] != chosen[other]:
                gain += weights[order.switch[other]] - weights[chosen[other]]
            order.gains[unsigned(place)] = gain + (weights[unsigned(own)] - present)
            place += step
        first, last = min(first, place - step), max(last, place - step)
    return first, last, work


@kernel(inline=True)
def move_node(order: Order, node: int, destination: int) -> None:
    """Move the node whose places were last scored."""
    step = 1 if destination > order.places[node] else -1
    for place in range(order.places[node], destination, step):
        other = order.nodes[unsigned(place + step)]
        order.nodes[unsigned(place)], order.places[unsigned(other)] = other, place
        order.chosen[unsigned(other)] = order.switch[unsigned(other)]
    order.nodes[destination], order.places[node] = node, destination
    order.chosen[node] = order.own[destination]
