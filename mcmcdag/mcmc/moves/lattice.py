"""Lattice moves: a whole new graph, proposed without regard to the present one.

Go down through `mcmcdag.mcmc.lattice.orders`, and draw in turn the last node left and its parents.
Along an order, the normalisers of these draws cancel against the chances of the arcs. That leaves
the graph's weight, times `UNLINKED` for each node that lacks the one just before it as a parent. So
a graph is proposed in proportion to its weight times its *cover*: that factor, summed over the
orders that could have led to it. The ratio is the old graph's cover over the new one's.

A graph without cover cannot jump, and may lie in a lesser mode that takes thousands of sweeps to
leave. So the move then makes many REV steps instead, and refuses any that leads to a graph with
cover. Those keep the posterior among the graphs without cover, and carry a chain from deep modes
to the rim of the lattice, where an ordinary step takes it in. Only a stranded chain pays for them.

A lattice may span only some of the nodes. The others then keep their parents, and the outcome of a
step is refused if it closes a cycle through them.
"""

import math
from typing import NamedTuple

import numpy as np

from mcmcdag.cache.families import Families
from mcmcdag.jit import kernel, lowest_bit, unsigned
from mcmcdag.mcmc.lattice.orders import Lattice, no_lattice, scan_arc
from mcmcdag.mcmc.lattice.sums import UNLINKED, RankedSets, rank_sets
from mcmcdag.mcmc.moves.redraw import toggle_families
from mcmcdag.mcmc.state import Graph, Proposal, Reach, reach_descendants, toggle_family
from mcmcdag.mcmc.sums import avoids
from mcmcdag.streams import accepts, uniform

UNCOVERED = -1
# The last node is followed by none, so it is never discounted.
_EVERY_NODE = np.int64(-1)


class GraphLaw(NamedTuple):
    """The law that graphs are proposed from."""

    ranked: RankedSets
    lattice: Lattice


class Paths(NamedTuple):
    """Room for a graph that is proposed, and for summing over its orders.

    Attributes
    ----------
    families, children : numpy.ndarray
        By node of the lattice: the family in question, and the children as a bit set.
    queue : numpy.ndarray
        The sets reached, larger ones first.
    latest : numpy.ndarray
        By set: the last arrival at it, counted from 1. Zero between sums.
    earlier, parents, covers : numpy.ndarray
        By arrival along an arc: the one before it at the same set, the parents of the arc's node,
        and the sum over the paths that lead down through the arc.
    """

    families: np.ndarray
    children: np.ndarray
    queue: np.ndarray
    latest: np.ndarray
    earlier: np.ndarray
    parents: np.ndarray
    covers: np.ndarray


def no_law() -> GraphLaw:
    """Return the law of a run that makes no lattice moves."""
    one_node = Families(np.arange(2), np.full((1, 1), -1, np.int16))
    return GraphLaw(rank_sets(one_node, np.zeros(1), np.arange(1)), no_lattice())


def new_paths(law: GraphLaw) -> Paths:
    """Allocate what a move works in."""
    nodes, sets, arrivals = len(law.ranked.nodes), len(law.lattice.sets), len(law.lattice.nodes) + 2
    by_node = np.empty(nodes, np.int32), np.empty(nodes, np.int64)
    by_arrival = np.empty(arrivals, np.int32), np.empty(arrivals, np.int64), np.empty(arrivals)
    return Paths(*by_node, np.empty(sets, np.int32), np.zeros(sets, np.int32), *by_arrival)


@kernel(inline=True)
def _factor(parents: int, before: int) -> float:
    """Return what a node with these `parents` counts for, if it comes just after `before`."""
    return UNLINKED + (1 - UNLINKED) * (parents >> before & 1)


@kernel(allocates=False)
def propose_graph(law: GraphLaw, families: np.ndarray, stream: np.ndarray) -> None:
    """Draw a graph into `families`."""
    ranked, lattice = law
    place, parents = len(lattice.sets) - 1, _EVERY_NODE
    while place:
        arcs, total = range(lattice.starts[place], lattice.starts[place + 1]), 0.0
        for arc in arcs:
            total += lattice.chances[arc] * _factor(parents, lattice.nodes[arc])
        level, drawn = uniform(stream) * total, -1
        for arc in arcs:
            if level >= 0 and lattice.chances[arc] > 0:
                drawn = arc
                level -= lattice.chances[arc] * _factor(parents, lattice.nodes[arc])
        level = lattice.log_sums[drawn] + math.log(uniform(stream))
        families[lattice.nodes[drawn]] = family = scan_arc(ranked, lattice, drawn, level)[2]
        place, parents = int(lattice.rests[drawn]), ranked.masks[family]


@kernel(inline=True)
def _cover_above(paths: Paths, place: int, node: int) -> float:
    """Sum over the paths that lead down to a set, for the `node` that would be taken from it."""
    cover, arrival = 0.0, unsigned(paths.latest[unsigned(place)])
    while arrival:
        cover += paths.covers[arrival] * _factor(paths.parents[arrival], node)
        arrival = unsigned(paths.earlier[arrival])
    return cover


@kernel(allocates=False)
def find_cover(law: GraphLaw, families: np.ndarray, paths: Paths) -> tuple[float, int]:
    """Return the log of a graph's cover, and the number of arcs that were tried for it."""
    (ranked, lattice), (_, children, queue, latest, earlier, parents, covers) = law, paths
    for node in range(len(families)):
        children[node] = 0
    for node in range(len(families)):
        members = ranked.masks[families[node]]
        while members:
            children[lowest_bit(members)] |= 1 << node
            members &= members - 1
    queue[0], latest[-1], earlier[1], parents[1], covers[1] = (
        len(latest) - 1,
        1,
        0,
        _EVERY_NODE,
        1.0,
    )
    done, reached, arrivals, arcs = 0, 1, 1, 0
    while done < reached:
        place = queue[done]
        members, first, stop = lattice.sets[place], lattice.starts[place], lattice.starts[place + 1]
        arcs += stop - first
        for each in range(first, stop):
            arc = unsigned(each)
            node = int(lattice.nodes[arc])
            family = unsigned(families[unsigned(node)])
            if (
                children[unsigned(node)] & members
                or ranked.own_weights[family] < lattice.floors[arc]
            ):
                continue
            rest, arrivals = unsigned(lattice.rests[arc]), arrivals + 1
            if latest[rest] == 0:
                queue[unsigned(reached)] = rest
                reached += 1
            covers[arrivals], parents[arrivals] = (
                _cover_above(paths, place, node),
                ranked.masks[family],
            )
            earlier[arrivals], latest[rest] = latest[rest], arrivals
        done += 1
    # The first node has no parents, so it counts as unlinked whichever node is named.
    cover = _cover_above(paths, np.int64(0), np.int64(0))
    for done in range(reached):
        latest[unsigned(queue[done])] = 0
    return math.log(cover) if cover else -math.inf, arcs


@kernel(inline=True)
def _take_spanned(nodes: np.ndarray, families: np.ndarray, paths: Paths) -> None:
    """Copy the families of the lattice's `nodes` into `paths`."""
    for place in range(len(nodes)):
        paths.families[place] = families[nodes[place]]


@kernel(linked=True)
def has_cover(law: GraphLaw, families: np.ndarray, paths: Paths) -> int:
    """Return 1 if the graph with these `families` has cover, and else 0."""
    _take_spanned(law.ranked.nodes, families, paths)
    return int(find_cover(law, paths.families, paths)[0] > -math.inf)


@kernel(linked=True)
def try_lattice(
    law: GraphLaw,
    mean_tries: float,
    graph: Graph,
    parents: np.ndarray,
    proposal: Proposal,
    paths: Paths,
    reach: Reach,
    stream: np.ndarray,
) -> int:
    """Propose and decide, again and again. Return how many nodes of `proposal` are to change.

    Returns `UNCOVERED` if `graph` has no cover.
    """
    nodes, tries, size = law.ranked.nodes, int(mean_tries + uniform(stream)), 0
    if not tries:
        return 0
    families = graph.families
    _take_spanned(nodes, families, paths)
    log_cover = find_cover(law, paths.families, paths)[0]
    if log_cover == -math.inf:
        return UNCOVERED
    for _ in range(tries):
        propose_graph(law, paths.families, stream)
        offered = find_cover(law, paths.families, paths)[0]
        if accepts(stream, log_cover - offered):
            log_cover, size = offered, 0
            for place in range(len(nodes)):
                node = proposal.order[0, size] = nodes[place]
                proposal.families[node] = paths.families[place]
                size += paths.families[place] != families[node]
    return 0 if _closes_cycle(graph, parents, proposal, size, reach) else size


@kernel(inline=True)
def _closes_cycle(
    graph: Graph, parents: np.ndarray, proposal: Proposal, size: int, reach: Reach
) -> bool:
    """Say whether `graph` would have a cycle with the first `size` families of `proposal`."""
    nodes, cyclic = proposal.order[0], False
    toggle_families(graph, parents, nodes, size, graph.families, -1)
    for turn in range(size):
        family = proposal.families[nodes[turn]]
        reach_descendants(graph, nodes[turn], reach, False)
        cyclic |= not avoids(parents, family, reach.reached)
        toggle_family(graph, parents, nodes[turn], family, -1)
    toggle_families(graph, parents, nodes, size, proposal.families, -1)
    toggle_families(graph, parents, nodes, size, graph.families, -1)
    return cyclic
