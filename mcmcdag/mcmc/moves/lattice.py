"""Lattice moves: a whole new graph, proposed without regard to the present one.

Draw an order from `mcmcdag.mcmc.lattice.orders`, and give each node parents among those before it.
Along an order, the normalisers of these draws cancel against the chances of the arcs. That leaves
the graph's weight, times its edges' tilts, times the arcs' shares. So a graph is proposed in
proportion to its weight times its *cover*: the rest of that product, summed over the orders that
could have led to it. The ratio is the old graph's cover over the new one's. A graph without cover
stays as it is.

A lattice may span only some of the nodes. The others then keep their parents, and the outcome of a
step is refused if it closes a cycle through them.
"""

import math
from typing import NamedTuple

import numpy as np

from mcmcdag.cache.families import Families
from mcmcdag.jit import kernel, lowest_bit, unsigned
from mcmcdag.mcmc.lattice.orders import Lattice, no_lattice
from mcmcdag.mcmc.lattice.sums import RankedSets, rank_sets, scan_sets
from mcmcdag.mcmc.moves.redraw import toggle_families
from mcmcdag.mcmc.state import Graph, Proposal, Reach, reach_descendants, toggle_family
from mcmcdag.mcmc.sums import avoids
from mcmcdag.streams import accepts, uniform


class GraphLaw(NamedTuple):
    """The law that graphs are proposed from.

    A graph with few edges fits many orders, and would be proposed too often. `tilts`, child by
    parent, makes up for that: it is added to the log weights that `ranked` and `lattice` hold.
    """

    tilts: np.ndarray
    ranked: RankedSets
    lattice: Lattice


class Paths(NamedTuple):
    """Room for a graph that is proposed, and for summing over its orders.

    Attributes
    ----------
    families, children : numpy.ndarray
        By node of the lattice: the family in question, and the children as a bit set.
    covers : numpy.ndarray
        By set of the lattice: the sum over the paths that lead down to it. Zero between sums.
    queue : numpy.ndarray
        The sets reached, larger ones first.
    """

    families: np.ndarray
    children: np.ndarray
    covers: np.ndarray
    queue: np.ndarray


def no_law() -> GraphLaw:
    """Return the law of a run that makes no lattice moves."""
    one_node = Families(np.arange(2), np.full((1, 1), -1, np.int16))
    return GraphLaw(np.zeros((1, 1)), rank_sets(one_node, np.zeros(1), np.arange(1)), no_lattice())


def new_paths(law: GraphLaw) -> Paths:
    """Allocate what a move works in."""
    nodes, sets = len(law.tilts), len(law.lattice.sets)
    by_node = np.empty(nodes, np.int32), np.empty(nodes, np.int64)
    return Paths(*by_node, np.zeros(sets), np.empty(sets, np.int32))


@kernel(allocates=False)
def propose_graph(law: GraphLaw, families: np.ndarray, stream: np.ndarray) -> None:
    """Draw a graph into `families`."""
    lattice = law.lattice
    place = len(lattice.sets) - 1
    while place:
        level, drawn = uniform(stream), -1
        for arc in range(lattice.starts[place], lattice.starts[place + 1]):
            if level >= 0 and lattice.chances[arc] > 0:
                drawn, level = arc, level - lattice.chances[arc]
        node, place = np.int64(lattice.nodes[drawn]), int(lattice.rests[drawn])
        level = lattice.log_sums[drawn] + math.log(uniform(stream))
        families[node] = scan_sets(law.ranked, node, lattice.sets[place], level)[2]


@kernel(allocates=False)
def find_cover(law: GraphLaw, families: np.ndarray, paths: Paths) -> tuple[float, int]:
    """Return the log of a graph's cover, and the number of arcs that were tried for it."""
    (tilts, ranked, lattice), (_, children, covers, queue) = law, paths
    tilt, arcs = 0.0, 0
    for node in range(len(families)):
        children[node] = 0
    for node in range(len(families)):
        parents = ranked.masks[families[node]]
        while parents:
            children[lowest_bit(parents)] |= 1 << node
            tilt += tilts[node, lowest_bit(parents)]
            parents &= parents - 1
    queue[0], covers[-1], done, reached = len(covers) - 1, 1.0, 0, 1
    while done < reached:
        place = unsigned(queue[done])
        members, cover = lattice.sets[place], covers[place]
        first, stop = lattice.starts[place], lattice.starts[queue[done] + 1]
        arcs += stop - first
        for each in range(first, stop):
            arc = unsigned(each)
            node = unsigned(lattice.nodes[arc])
            if children[node] & members or ranked.own_weights[families[node]] < lattice.floors[arc]:
                continue
            rest = unsigned(lattice.rests[arc])
            if covers[rest] == 0:
                queue[unsigned(reached)] = rest
                reached += 1
            covers[rest] += cover * lattice.shares[arc]
        done += 1
    log_cover = tilt + math.log(covers[0]) if covers[0] else -math.inf
    for done in range(reached):
        covers[unsigned(queue[done])] = 0.0
    return log_cover, arcs


@kernel(allocates=False)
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
    """Propose and decide, again and again. Return how many nodes of `proposal` are to change."""
    nodes, tries, size = law.ranked.nodes, int(mean_tries + uniform(stream)), 0
    families = graph.families
    for place in range(len(nodes)):
        paths.families[place] = families[nodes[place]]
    log_cover = find_cover(law, paths.families, paths)[0] if tries else -math.inf
    for _ in range(tries if log_cover > -math.inf else 0):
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
