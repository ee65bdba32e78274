"""Iterated local search over node orders.

An order stands for the best DAG that it allows. A step moves one node to its best place in the
order, which can turn round many edges at once. A kick throws a few related nodes to random
places, lets those that it disturbed settle, and is undone if the graph ends up worse.
"""

import time
from typing import NamedTuple

import numpy as np

from mcmcdag.cache.ranking import Ranking, follow_order, last_parent
from mcmcdag.jit import kernel

# Weights this close differ only by rounding.
TIE = 1e-7
# Families read between two looks at the clock.
_CHUNK = 2_000_000


class _Search(NamedTuple):
    """The state of a search. The families with parent ``v`` are ``uses[use_offsets[v]:...]``."""

    use_offsets: np.ndarray
    uses: np.ndarray
    order: np.ndarray
    places: np.ndarray
    chosen: np.ndarray
    kept: np.ndarray  # order, places and chosen as they were before the kick
    restless: np.ndarray  # nodes that may have a better place
    own: np.ndarray  # the moving node's family at each place
    switch: np.ndarray  # each other node's family if the moving node passed it, or -1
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
    order, chosen = follow_order(ranking, rng.permutation(count) if start is None else start)
    search = _Search(
        *ranking.uses(),
        order,
        np.argsort(order),
        chosen,
        np.empty((3, count), np.int64),
        np.ones(count, bool),
        np.empty(count, np.int64),
        np.empty(count, np.int64),
        rng.integers(1 << 32, size=1) | 1,
    )
    work = int(effort * np.clip(3000 * count**2, 600_000 * min(count, 16), 1_000_000_000))
    while work > 0:
        work -= _iterate(ranking, search, min(work, _CHUNK))
        if time.monotonic() > deadline:
            break
    return chosen


@kernel(inline=True)
def _below(search: _Search, bound: int) -> int:
    """Draw a whole number below `bound`, from the top bits of a multiplicative generator."""
    search.random[0] = (search.random[0] * 0x5851F42D) & 0xFFFFFFFF
    return (search.random[0] * bound) >> 32


@kernel(allocates=False)
def _iterate(ranking: Ranking, search: _Search, budget: int) -> int:
    """Kick and settle until `budget` is spent, and return the work done."""
    count, work = len(search.order), 0
    while work < budget:
        gain = 0.0
        for node in range(count):
            search.kept[0, node] = search.order[node]
            search.kept[1, node] = search.places[node]
            search.kept[2, node] = search.chosen[node]
        node = _below(search, count)
        # The first round only settles the start.
        kicks = 0 if search.restless[node] else 1 + _below(search, 6)
        calm = 0
        while calm < count:
            if kicks or search.restless[node]:
                change, read = _move(ranking, search, node, kicks > 0)
                gain, work, calm = gain + change, work + read, 0
            calm += 1
            if kicks:
                node, kicks = _relative(ranking, search, node), kicks - 1
            else:
                node = node + 1 if node + 1 < count else 0
        if gain < -TIE:
            for node in range(count):
                search.order[node] = search.kept[0, node]
                search.places[node] = search.kept[1, node]
                search.chosen[node] = search.kept[2, node]
    return work


@kernel(inline=True)
def _relative(ranking: Ranking, search: _Search, node: int) -> int:
    """Pick a parent in one of the node's better families, or else any node."""
    first, end = ranking.offsets[node], ranking.offsets[node + 1]
    family = first + _below(search, 1 + _below(search, end - first))
    for slot in range(_below(search, ranking.parents.shape[1]), -1, -1):
        if ranking.parents[family, slot] >= 0:
            return int(ranking.parents[family, slot])
    return _below(search, len(search.order))


@kernel(allocates=False)
def _look(ranking: Ranking, search: _Search, node: int) -> int:
    """Fill `own` and `switch` for a move of `node`, and return the work done."""
    places, chosen, count = search.places, search.chosen, len(search.order)
    here, unfilled, work = places[node], count, 3 * count
    for other in range(count):
        search.own[other], search.switch[other] = -1, chosen[other]
    for family in range(ranking.offsets[node], ranking.offsets[node + 1]):
        last = last_parent(ranking, places, family, node)
        work += 1
        while unfilled > last + (last < here):
            unfilled -= 1
            search.own[unfilled] = family
    for use in range(search.use_offsets[node], search.use_offsets[node + 1]):
        family = search.uses[use]
        child = ranking.children[family]
        work += 1
        if family == chosen[child]:
            # With the node sent to the end, the child takes the next family that fits.
            places[node], search.switch[child] = count, -1
            for fallback in range(family + 1, ranking.offsets[child + 1]):
                work += 1
                if last_parent(ranking, places, fallback, -1) < places[child]:
                    search.switch[child] = fallback
                    break
            places[node] = here
        elif (
            places[child] < here
            and family < search.switch[child]
            and last_parent(ranking, places, family, node) < places[child]
        ):
            search.switch[child] = family
    return work


@kernel(allocates=False)
def _move(ranking: Ranking, search: _Search, node: int, kick: bool) -> tuple[float, int]:
    """Move `node` to its best place, or for a `kick` to any. Return the gain and the work."""
    work = _look(ranking, search, node)
    weights, order, chosen = ranking.weights, search.order, search.chosen
    here = target = search.places[node]
    best, ties = 0.0, 1
    for step in (-1, 1):
        place, gain = here + step, 0.0
        while 0 <= place < len(order) and min(search.own[place], search.switch[order[place]]) >= 0:
            gain += weights[search.switch[order[place]]] - weights[chosen[order[place]]]
            total = gain + weights[search.own[place]] - weights[chosen[node]]
            if total > best + TIE and not kick:
                best, target, ties = total, place, 1
            elif kick or total > best - TIE:
                # Drifting among equal places is what carries the search across plateaus.
                ties += 1
                if _below(search, ties) == 0:
                    best, target = total, place
            place += step
    step, stir = 1 if target > here else -1, kick or best > TIE
    for place in range(here, target, step):
        other = order[place + step]
        order[place], search.places[other] = other, place
        _choose(ranking, search, other, search.switch[other], stir)
    order[target], search.places[node] = node, target
    _choose(ranking, search, node, search.own[target], stir)
    search.restless[node] = kick
    return best, work


@kernel(inline=True)
def _choose(ranking: Ranking, search: _Search, node: int, family: int, stir: bool) -> None:
    if stir and family != search.chosen[node]:
        search.restless[node] = True
        for each in (family, search.chosen[node]):
            for slot in range(ranking.parents.shape[1]):
                if ranking.parents[each, slot] >= 0:
                    search.restless[ranking.parents[each, slot]] = True
    search.chosen[node] = family
