"""Reorder: jump straight to another good arrangement of a large block, over any barrier.

Strip a block's parents. Any parent set then rests on some of the block's nodes: those in it, or
above one of its members. Dynamic programming over subsets (Silander and Myllymäki 2006) finds
the best gain of every part of the block. Draw an order s', last node first, favouring each node
by the best gain that putting it last allows: call that law p. Redraw the parents to fit that
order. The way back takes an order s from q, which picks evenly among the old graph's sinks. The
ratio is ``redraw``'s times ``p(s) q(s' | new) / (p(s') q(s | old))``.
"""

import math
from typing import NamedTuple

import numpy as np

from mcmcdag.jit import kernel, lowest_bit, unsigned
from mcmcdag.mcmc.moves.block import Links, grow_block
from mcmcdag.mcmc.moves.redraw import BACKWARD, FORWARD, toggle_families
from mcmcdag.mcmc.state import Graph, Proposal, Reach, reach_descendants
from mcmcdag.mcmc.sums import blocked_mask, next_unmasked
from mcmcdag.mcmc.target import Target
from mcmcdag.streams import below, uniform

# The most nodes in a block: one row of a table, and a whole number of vector registers.
LANES = 16
USUAL_MAX_REORDER = 11
# Many small blocks mix better than a few large ones, so most have up to so many nodes.
_COMMON_SIZE = 9
# Subsets that differ in these first nodes lie too close together for vector instructions.
_NEAR = 3
_IMPOSSIBLE = -1e30
# The best gain ignores how many graphs come near it, so lesser orders get more than their share.
_ORDER_POWER = 0.8


class Tables(NamedTuple):
    """The tables of a reorder move. A subset of the block is a bit mask of places in `block`.

    Attributes
    ----------
    block : numpy.ndarray
        The block's nodes.
    rests_on : numpy.ndarray
        For each node of the graph, the subset that it is in or below.
    best_family : numpy.ndarray
        At ``subset * LANES + place``: the best gain of that node, resting on that subset alone.
    best_part : numpy.ndarray
        For each subset, the best gain of its nodes, resting on each other alone.
    weights : numpy.ndarray
        For each place, its weight in the choice at hand.
    """

    block: np.ndarray
    rests_on: np.ndarray
    best_family: np.ndarray
    best_part: np.ndarray
    weights: np.ndarray


@kernel(inline=True)
def _base(tables: Tables, parents: np.ndarray, family: int) -> int:
    """Return the subset that a parent set rests on."""
    subset = 0
    for place in range(parents.shape[1]):
        parent = parents[unsigned(family), place]
        if parent < 0:
            break
        subset |= tables.rests_on[unsigned(parent)]
    return subset


@kernel(inline=True)
def _find_best_families(
    target: Target, graph: Graph, reach: Reach, tables: Tables, size: int
) -> None:
    lists, best, nodes = target.lists, tables.best_family, len(tables.rests_on)
    for cell in range(LANES << size):
        best[unsigned(cell)] = _IMPOSSIBLE
    near = (1 << min(size, _NEAR)) - 1
    for place in range(size):
        node = tables.block[place]
        reach_descendants(graph, node, reach, False)
        mask = blocked_mask(lists, node, reach.reached)
        first, stop = lists.starts[node * (nodes + 1)], lists.starts[node * (nodes + 1) + 1]
        entry = next_unmasked(lists, first, stop, mask)
        while entry < stop:
            # A lighter entry has needless parents, and its core came before it.
            if lists.masses[unsigned(entry)] >= 1:
                base = _base(tables, lists.heads, entry)
                gain = lists.gains[entry] - lists.gains[first]
                if best[base * LANES + place] < gain:
                    for extra in range(near + 1):
                        cell = unsigned((base | extra) * LANES + place)
                        best[cell] = max(best[cell], np.float32(gain))
                if base == 0:
                    break
            entry = next_unmasked(lists, entry + 1, stop, mask)
    for place in range(_NEAR, size):
        stride = LANES << place
        for start in range(0, LANES << size, 2 * stride):
            without, within = best[start:], best[start + stride :]
            for cell in range(stride):
                within[cell] = without[cell] if without[cell] > within[cell] else within[cell]


@kernel(inline=True)
def _best_with_last(tables: Tables, subset: int, place: int) -> float:
    rest = subset ^ (1 << place)
    return tables.best_part[unsigned(rest)] + tables.best_family[unsigned(rest * LANES + place)]


@kernel(inline=True)
def _find_best_parts(tables: Tables, size: int) -> None:
    tables.best_part[0] = 0
    for subset in range(1, 1 << size):
        best, members = np.float32(_IMPOSSIBLE), subset
        while members:
            gain = _best_with_last(tables, subset, lowest_bit(members))
            best = gain if gain > best else best
            members &= members - 1
        tables.best_part[unsigned(subset)] = best


@kernel(inline=True)
def _follow_order(
    tables: Tables,
    parents: np.ndarray,
    families: np.ndarray,
    order: np.ndarray,
    size: int,
    order_power: float,
    draw: bool,
    stream: np.ndarray,
) -> float:
    """Return the log chance of `order`, drawing it if asked: under p, or q at `order_power` 0."""
    left, log_chance = (1 << size) - 1, 0.0
    for turn in range(size):
        held = 0
        for place in range(0 if order_power else size):
            if left >> place & 1:
                held |= _base(tables, parents, families[tables.block[place]])
        total, chosen = 0.0, 0
        for place in range(size):
            tables.weights[place] = weight = float((left & ~held) >> place & 1)
            if weight and order_power:
                loss = _best_with_last(tables, left, place) - tables.best_part[left]
                tables.weights[place] = weight = math.exp(max(order_power * loss, -600.0))
            total += weight
        if draw:
            level = uniform(stream) * total
            for place in range(size):
                if level >= 0 and tables.weights[place]:
                    chosen = place
                    level -= tables.weights[place]
            order[turn] = tables.block[chosen]
        chosen = lowest_bit(tables.rests_on[order[turn]])
        log_chance += math.log(tables.weights[chosen] / total)
        left ^= 1 << chosen
    return log_chance


@kernel(inline=True)
def plan_reorder(
    target: Target,
    graph: Graph,
    links: Links,
    max_reorder: int,
    reach: Reach,
    tables: Tables,
    stream: np.ndarray,
) -> int:
    """Choose a block of up to `max_reorder` nodes, fill the tables, and return its size."""
    nodes = len(graph.families)
    wanted = _COMMON_SIZE - below(stream, 5)
    # Each further node doubles the cost, so it comes half as often.
    while _COMMON_SIZE <= wanted < max_reorder and uniform(stream) < 0.5:
        wanted += 1
    size = grow_block(links, tables.block, min(wanted, nodes), stream)
    toggle_families(graph, target.parents, tables.block, size, graph.families, -1)
    for node in range(nodes):
        tables.rests_on[node] = 0
    for place in range(size):
        reach_descendants(graph, tables.block[place], reach, False)
        for word in range(len(reach.reached)):
            reached = reach.reached[word]
            while reached:
                tables.rests_on[64 * word + lowest_bit(reached)] |= 1 << place
                reached &= reached - 1
    _find_best_families(target, graph, reach, tables, size)
    toggle_families(graph, target.parents, tables.block, size, graph.families, -1)
    _find_best_parts(tables, size)
    return size


@kernel(inline=True)
def draw_orders(
    parents: np.ndarray,
    graph: Graph,
    proposal: Proposal,
    size: int,
    power: float,
    tables: Tables,
    stream: np.ndarray,
) -> float:
    """Draw s' and s, and return ``log(p(s) / (p(s') q(s | old)))``."""
    log_ratio = 0.0
    # One call in a loop, since every call is pasted in and must be compiled.
    for term in range(3):
        order = proposal.order[FORWARD if term == 0 else BACKWARD]
        order_power, draw = 0.0 if term == 1 else _ORDER_POWER * power, term < 2
        chance = _follow_order(
            tables, parents, graph.families, order, size, order_power, draw, stream
        )
        log_ratio += -chance if draw else chance
    for turn in range(size):
        proposal.required[FORWARD, turn] = proposal.required[BACKWARD, turn] = -1
    return log_ratio


@kernel(inline=True)
def log_order_fit(
    parents: np.ndarray, proposal: Proposal, size: int, tables: Tables, stream: np.ndarray
) -> float:
    """Return ``log q(s' | new)``."""
    order = proposal.order[FORWARD]
    return _follow_order(tables, parents, proposal.families, order, size, 0.0, False, stream)
