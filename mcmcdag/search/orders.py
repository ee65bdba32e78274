"""Iterated local search over node orders.

A step moves one node to its best place in the order. A kick throws a few related nodes to random
places, lets those that it disturbed settle, and is undone if the graph ends up worse.
"""

from typing import NamedTuple

import numpy as np

from mcmcdag.cache.orders import Order, move_node, new_order, score_places
from mcmcdag.cache.ranking import Ranking
from mcmcdag.jit import clock, kernel

# Weights this close differ only by rounding.
TIE = 1e-7
# Families read between two looks at the clock.
_CHUNK = 2_000_000


class _Search(NamedTuple):
    """What the search keeps beside its order."""

    before_kick: np.ndarray  # the order's nodes, places and chosen families
    unsettled: np.ndarray  # nodes that may have a better place
    random: np.ndarray


def search_orders(
    ranking: Ranking,
    rng: np.random.Generator,
    start: np.ndarray | None = None,
    effort: float = 1.0,
    deadline: float = np.inf,
) -> np.ndarray:
    """Return each node's family in the best DAG found, from the order `start` or a random one.

    The work is counted in families read, so that a seed gives one answer on every machine.
    """
    count = len(ranking.offsets) - 1
    order = new_order(ranking, rng.permutation(count) if start is None else start)
    random = rng.integers(1 << 32, size=1) | 1
    search = _Search(np.empty((3, count), np.int64), np.ones(count, bool), random)
    work = int(effort * np.clip(3000 * count**2, 600_000 * min(count, 16), 1_000_000_000))
    while work > 0:
        work -= _iterate(ranking, order, search, min(work, _CHUNK))
        if clock() > deadline:
            break
    return order.chosen


@kernel(inline=True)
def _below(search: _Search, bound: int) -> int:
    """Draw a whole number below `bound`, from the top bits of a multiplicative generator."""
    search.random[0] = (search.random[0] * 0x5851F42D) & 0xFFFFFFFF
    return (search.random[0] * bound) >> 32


@kernel(allocates=False)
def _iterate(ranking: Ranking, order: Order, search: _Search, budget: int) -> int:
    """Kick and settle until `budget` is spent, and return the work done."""
    count, work = len(order.nodes), 0
    while work < budget:
        gain = 0.0
        for node in range(count):
            search.before_kick[0, node] = order.nodes[node]
            search.before_kick[1, node] = order.places[node]
            search.before_kick[2, node] = order.chosen[node]
        node = _below(search, count)
        # The first round only settles the start.
        kicks = 0 if search.unsettled[node] else 1 + _below(search, 6)
        settled = 0
        while settled < count:
            if kicks or search.unsettled[node]:
                change, read = _move(ranking, order, search, node, kicks > 0)
                gain, work, settled = gain + change, work + read, 0
            settled += 1
            if kicks:
                node, kicks = _relative(ranking, search, node), kicks - 1
            else:
                node = node + 1 if node + 1 < count else 0
        if gain < -TIE:
            for node in range(count):
                order.nodes[node] = search.before_kick[0, node]
                order.places[node] = search.before_kick[1, node]
                order.chosen[node] = search.before_kick[2, node]
    return work


@kernel(inline=True)
def _relative(ranking: Ranking, search: _Search, node: int) -> int:
    """Pick a parent in one of the node's better families, or else any node."""
    first, end = ranking.offsets[node], ranking.offsets[node + 1]
    family = first + _below(search, 1 + _below(search, end - first))
    for slot in range(_below(search, ranking.parents.shape[1]), -1, -1):
        if ranking.parents[family, slot] >= 0:
            return int(ranking.parents[family, slot])
    return _below(search, len(search.unsettled))


@kernel(allocates=False)
def _move(
    ranking: Ranking, order: Order, search: _Search, node: int, kick: bool
) -> tuple[float, int]:
    """Move `node` to its best place, or for a `kick` to any. Return the gain and the work."""
    first, last, work = score_places(ranking, order, node)
    here = destination = order.places[node]
    best, ties = 0.0, 1
    for step, end in ((-1, first), (1, last)):
        for place in range(here + step, end + step, step):
            gain = order.gains[place]
            if gain > best + TIE and not kick:
                best, destination, ties = gain, place, 1
            elif kick or gain > best - TIE:
                # Drifting among equal places is what carries the search across plateaus.
                ties += 1
                if _below(search, ties) == 0:
                    best, destination = gain, place
    if kick or best > TIE:
        for place in range(min(here, destination), max(here, destination) + 1):
            other = order.nodes[place]
            family = order.own[destination] if other == node else order.switch[other]
            if family != order.chosen[other]:
                search.unsettled[other] = True
                for slot in range(ranking.parents.shape[1]):
                    for each in (family, order.chosen[other]):
                        if ranking.parents[each, slot] >= 0:
                            search.unsettled[ranking.parents[each, slot]] = True
    move_node(order, node, destination)
    search.unsettled[node] = kick
    return best, work
