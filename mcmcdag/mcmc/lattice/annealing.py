"""Chains over node orders, which find the sets of nodes that are worth a place in a lattice.

An order stands for the best graph that it allows, and each step redraws the place of one node. This
is the step of `mcmcdag.cache.pilot`, made three times as fast by holding sets of nodes in a word.
"""

import math

import numpy as np

from mcmcdag.deadline import check_time
from mcmcdag.jit import kernel, lowest_bit, unsigned
from mcmcdag.mcmc.lattice.sums import RankedSets, banned_parents, sets_without
from mcmcdag.mcmc.masks import WORDS, unfilled_words
from mcmcdag.streams import uniform

# Rows of the table of parent sets that a chain keeps.
_CHOSEN, _SWITCHED, _OWN = range(3)
_CHAINS_A_CALL = 32


def anneal(
    ranked: RankedSets, orders: np.ndarray, temperatures: np.ndarray, noted: int, stream: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From each of `orders`, move every node once at each of that row's `temperatures`.

    Returns the orders after the last `noted` sweeps, as chain by sweep by place, and the log weight
    of the graph that each chain ends at.
    """
    nodes = orders.shape[1]
    visited, weights = np.empty((len(orders), noted, nodes), np.int64), np.zeros(len(orders))
    work = np.empty((3, nodes), np.int64), np.empty(nodes)
    orders = orders.astype(np.int64)
    for first in range(0, len(orders), _CHAINS_A_CALL):
        check_time()
        part = slice(first, first + _CHAINS_A_CALL)
        _anneal(
            ranked, orders[part], temperatures[part], visited[part], weights[part], *work, stream
        )
    return visited, weights


@kernel(inline=True)
def _best_set(ranked: RankedSets, node: int, allowed: int, first: int, stop: int) -> int:
    """Return the node's first set within `allowed`, from `first` up to `stop`, or else -1."""
    banned = banned_parents(ranked, node, allowed)
    for start in range(first >> 6, (stop + 63) >> 6, WORDS):
        words = unfilled_words(ranked.holders, start, banned)
        if words:
            word = start + lowest_bit(words)
            found = 64 * word + lowest_bit(sets_without(ranked, word, banned))
            return found if found < stop else -1
    return -1


@kernel(inline=True)
def _weight(ranked: RankedSets, entry: int) -> float:
    return (
        ranked.log_weights[unsigned(entry >> 6), unsigned(entry & 63)] if entry >= 0 else -math.inf
    )


@kernel(inline=True)
def _holds(ranked: RankedSets, entry: int, parent: int) -> bool:
    return ranked.holders[unsigned(parent), unsigned(entry >> 6)] >> (entry & 63) & 1 != 0


@kernel(inline=True)
def _score_places(
    ranked: RankedSets, order: np.ndarray, here: int, sets: np.ndarray, gains: np.ndarray
) -> None:
    """Find the log weight, but for a constant, with the node at `here` moved to each place."""
    node, allowed, gain = order[here], (1 << len(order)) - 1, 0.0
    own = _best_set(ranked, node, allowed, 64 * ranked.starts[node], 64 * ranked.starts[node + 1])
    # The node begins at the end of the order, and passes the others one by one.
    for place in range(len(order) - 1, -1, -1):
        sets[_OWN, place], gains[place] = own, gain + _weight(ranked, own)
        if place == 0:
            break
        other = order[place if place > here else place - 1]
        allowed ^= 1 << other
        if own >= 0 and _holds(ranked, own, other):
            own = _best_set(ranked, node, allowed, own, 64 * ranked.starts[node + 1])
        chosen = switched = sets[_CHOSEN, other]
        if place <= here:
            better = _best_set(ranked, other, allowed, 64 * ranked.starts[other], chosen)
            switched = chosen if better < 0 else better
            gain += _weight(ranked, switched) - _weight(ranked, chosen)
        elif _holds(ranked, chosen, node):
            stop = 64 * ranked.starts[other + 1]
            switched = _best_set(ranked, other, allowed ^ (1 << node), chosen, stop)
            if _weight(ranked, switched) > -math.inf:
                gain += _weight(ranked, chosen) - _weight(ranked, switched)
            else:
                # The other must have the node as a parent, so the later places are closed.
                for later in range(place, len(order)):
                    gains[later] = -math.inf
        sets[_SWITCHED, other] = switched


@kernel(inline=True)
def _draw_place(gains: np.ndarray, temperature: float, stream: np.ndarray) -> int:
    top, total = -math.inf, 0.0
    for gain in gains:
        top = max(top, gain)
    # The gains give way to the running sum of their weights.
    for place in range(len(gains)):
        if gains[place] - top > -12 * temperature:
            total += math.exp((gains[place] - top) / temperature)
        gains[place] = total
    level, place = uniform(stream) * total, 0
    while place < len(gains) - 1 and gains[place] <= level:
        place += 1
    return place


@kernel(allocates=False)
def _anneal(
    ranked: RankedSets,
    orders: np.ndarray,
    temperatures: np.ndarray,
    visited: np.ndarray,
    weights: np.ndarray,
    sets: np.ndarray,
    gains: np.ndarray,
    stream: np.ndarray,
) -> None:
    nodes, sweeps = orders.shape[1], temperatures.shape[1]
    for chain in range(len(orders)):
        order, allowed = orders[chain], 0
        for node in order:
            first, stop = 64 * ranked.starts[node], 64 * ranked.starts[node + 1]
            sets[_CHOSEN, node] = _best_set(ranked, node, allowed, first, stop)
            allowed |= 1 << node
        for sweep in range(sweeps):
            for node in range(nodes):
                here = 0
                while order[here] != node:
                    here += 1
                _score_places(ranked, order, here, sets, gains)
                there = _draw_place(gains, temperatures[chain, sweep], stream)
                step = 1 if there > here else -1
                for place in range(here, there, step):
                    other = order[place] = order[place + step]
                    sets[_CHOSEN, other] = sets[_SWITCHED, other]
                order[there], sets[_CHOSEN, node] = node, sets[_OWN, there]
            if sweep >= sweeps - visited.shape[1]:
                for place in range(nodes):
                    visited[chain, sweep - sweeps + visited.shape[1], place] = order[place]
        for node in range(nodes):
            weights[chain] += _weight(ranked, sets[_CHOSEN, node])
