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
from mcmcdag.mcmc.masks import STRETCH, disjoint_masks
from mcmcdag.mcmc.moves.block import Links, grow_block
from mcmcdag.mcmc.moves.redraw import BACKWARD, FORWARD, reaches, redraw, toggle_families
from mcmcdag.mcmc.state import Graph, Proposal, Reach, reach_descendants
from mcmcdag.mcmc.sums import Scan, blocked_mask, next_unmasked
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
    bases : numpy.ndarray
        For each place, the subset that its parents rest on.
    """

    block: np.ndarray
    rests_on: np.ndarray
    best_family: np.ndarray
    best_part: np.ndarray
    weights: np.ndarray
    bases: np.ndarray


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
    for cell in range(LANES << max(size, _NEAR)):
        best[unsigned(cell)] = _IMPOSSIBLE
    for place in range(size):
        node = tables.block[place]
        reach_descendants(graph, node, reach, False)
        mask = blocked_mask(lists, node, reach.reached)
        first, stop = lists.starts[node * (nodes + 1)], lists.starts[node * (nodes + 1) + 1]
        entry = next_unmasked(lists, first, stop, mask)
        while entry < stop:
            fits, ruled_out = disjoint_masks(lists.masks, entry, mask), 0
            while fits and entry + lowest_bit(fits) < stop:
                at, fits = unsigned(entry + lowest_bit(fits)), fits & (fits - 1)
                # A lighter entry has needless parents, and its core came before it.
                if lists.masses[at] < 1:
                    continue
                base = _base(tables, lists.heads, at)
                gain = np.float32(lists.gains[at] - lists.gains[first])
                for extra in range(1 << _NEAR):
                    cell = unsigned((base | extra) * LANES + place)
                    best[cell] = best[cell] if best[cell] > gain else gain
                stop = stop if base else entry
                # No later set that rests on this one node can do better.
                ruled_out |= 0 if base & (base - 1) else base
            while ruled_out and entry < stop:
                reach_descendants(graph, tables.block[lowest_bit(ruled_out)], reach, True)
                mask = blocked_mask(lists, node, reach.reached)
                ruled_out &= ruled_out - 1
            entry = next_unmasked(lists, entry + STRETCH, stop, mask)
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
def _draw_member(members: int, weights: np.ndarray, level: float) -> int:
    """Return the member of a subset at which the running sum of `weights` passes `level`."""
    chosen = 0
    while members:
        place = lowest_bit(members)
        chosen = place if level >= 0 else chosen
        level -= weights[unsigned(place)]
        members &= members - 1
    return chosen


@kernel(inline=True)
def _favoured_order(
    tables: Tables, order: np.ndarray, size: int, power: float, draw: bool, stream: np.ndarray
) -> float:
    """Return the log chance of `order` under p, drawing it if asked."""
    left, log_weight, totals = (1 << size) - 1, 0.0, 1.0
    for turn in range(size):
        total, members = 0.0, left
        while members:
            place = lowest_bit(members)
            tables.weights[unsigned(place)] = weight = math.exp(_loss(tables, left, place, power))
            total += weight
            members &= members - 1
        if draw:
            order[turn] = tables.block[_draw_member(left, tables.weights, uniform(stream) * total)]
        chosen = lowest_bit(tables.rests_on[order[turn]])
        log_weight += _loss(tables, left, chosen, power)
        totals *= total
        left ^= 1 << chosen
    return log_weight - math.log(totals)


@kernel(inline=True)
def _loss(tables: Tables, subset: int, place: int, power: float) -> float:
    """Return the log weight, under p, of putting a node last in a subset."""
    loss = _best_with_last(tables, subset, place) - tables.best_part[unsigned(subset)]
    return max(_ORDER_POWER * power * loss, -600.0)


@kernel(inline=True)
def _order_of_sinks(
    tables: Tables,
    parents: np.ndarray,
    families: np.ndarray,
    order: np.ndarray,
    size: int,
    draw: bool,
    stream: np.ndarray,
) -> float:
    """Return the log chance of `order` under q, drawing it if asked."""
    for place in range(size):
        tables.bases[place] = _base(tables, parents, families[tables.block[place]])
    left, choices = (1 << size) - 1, 1.0
    for turn in range(size):
        sinks, count = left, 0
        for place in range(size):
            sinks &= ~tables.bases[place]
        for place in range(size):
            count += sinks >> place & 1
        if draw:
            for _ in range(below(stream, count)):
                sinks &= sinks - 1
            order[turn] = tables.block[lowest_bit(sinks)]
        chosen = lowest_bit(tables.rests_on[order[turn]])
        choices *= count
        left, tables.bases[chosen] = left ^ (1 << chosen), 0
    return -math.log(choices)


@kernel(inline=True)
def _plan_reorder(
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


@kernel(linked=True)
def try_reorder(
    target: Target,
    graph: Graph,
    links: Links,
    max_reorder: int,
    power: float,
    proposal: Proposal,
    tables: Tables,
    reach: Reach,
    scan: Scan,
    stream: np.ndarray,
) -> int:
    """Propose and decide. Return how many nodes of `proposal` are to change: none if rejected."""
    size = _plan_reorder(target, graph, links, max_reorder, reach, tables, stream)
    there, back, parents = proposal.order[FORWARD], proposal.order[BACKWARD], target.parents
    for turn in range(size):
        proposal.required[FORWARD, turn] = proposal.required[BACKWARD, turn] = -1
    log_ratio = -_favoured_order(tables, there, size, power, np.bool_(1), stream)
    log_ratio -= _order_of_sinks(tables, parents, graph.families, back, size, np.bool_(1), stream)
    level, hub, ordered = 1 - uniform(stream), np.int64(-1), np.bool_(1)
    log_ratio += redraw(
        target, graph, proposal, size, hub, ordered, power, level, log_ratio, reach, scan, stream
    )
    if log_ratio > -math.inf:
        log_back = _favoured_order(tables, back, size, power, np.bool_(0), stream)
        new = proposal.families
        log_back += _order_of_sinks(tables, parents, new, there, size, np.bool_(0), stream)
        log_ratio += log_back
    return size if reaches(log_ratio, level) else 0
