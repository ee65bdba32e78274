"""A law over node orders that is near the posterior's, found by dynamic programming.

An order is a path through the lattice of subsets, from all nodes down to none: an *arc* takes away
the last node v of a set S. With ``A_v(U)`` the weight of v's parent sets inside U, the DAGs on S in
which v is a sink weigh ``H(S - v) A_v(S - v)``. A DAG is counted once for each of its k sinks, so
``H(S)`` is the sum over v of that weight times the arc's *share*, the mean of ``1 / k``. The mean
is estimated from the chance that each other node is a sink too. Only the sets that the posterior is
likely to pass through are kept. `mcmcdag.mcmc.moves.lattice` corrects for both.
"""

import math
from typing import NamedTuple

import numpy as np

from mcmcdag.deadline import check_time
from mcmcdag.jit import kernel
from mcmcdag.mcmc.lattice.sums import RankedSets, scan_sets

# An order is drawn through a set by this power of its probability, unless that is rare.
_FLATTENING, _RARE = 0.4, 1e-7
_ARCS_A_CALL = 20_000


class Lattice(NamedTuple):
    """Sets of nodes in ascending order, from the empty one to the whole, and the arcs between them.

    Attributes
    ----------
    sets : numpy.ndarray
        Bit sets.
    starts : numpy.ndarray
        Each set's first arc.
    nodes, rests : numpy.ndarray
        By arc: the node that comes last, and the position of the set without it.
    log_sums, floors : numpy.ndarray
        By arc: the log of ``A`` for that node and set, and the least log weight that it counts.
    shares, chances : numpy.ndarray
        By arc: its share, and its probability among the arcs of its set.
    """

    sets: np.ndarray
    starts: np.ndarray
    nodes: np.ndarray
    rests: np.ndarray
    log_sums: np.ndarray
    floors: np.ndarray
    shares: np.ndarray
    chances: np.ndarray


class WeighedLattice(NamedTuple):
    """A lattice, the chance that an order passes each of its sets, and the log of ``H`` of all."""

    lattice: Lattice
    visits: np.ndarray
    log_evidence: float


def no_lattice() -> Lattice:
    """Return the lattice of a run that has none."""
    return _connect(np.zeros(0, np.int64), 1)[0]


def build_lattice(ranked: RankedSets, sets: np.ndarray) -> WeighedLattice:
    """Join and weigh ascending `sets`, which hold a whole order that the parent sets allow."""
    lattice, by_node = _connect(sets, len(ranked.nodes))
    log_totals, visits = np.zeros((2, len(sets)))
    # Going node by node keeps its parent sets in the processor's cache.
    for arcs in np.array_split(by_node, len(by_node) // _ARCS_A_CALL + 1):
        check_time()
        _scan_arcs(ranked, lattice, arcs)
    _weigh(lattice, log_totals, np.zeros(len(by_node)), visits)
    return WeighedLattice(lattice, visits, log_totals[-1])


def draw_orders(weighed: WeighedLattice, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw orders through sets that are chosen almost evenly, so that lesser modes get theirs."""
    lattice, visits, _ = weighed
    nodes = int(lattice.sets[-1]).bit_length()
    owners = np.repeat(np.arange(len(visits)), np.diff(lattice.starts))
    flows = visits[owners] * lattice.chances
    weights = np.where(visits > _RARE, visits, 0) ** _FLATTENING
    through = rng.choice(len(visits), count, p=weights / weights.sum())
    orders = np.empty((count, nodes), np.int64)
    directions = (owners, lattice.rests, 0), (lattice.rests, owners, len(visits) - 1)
    for tails, heads, end in directions:
        arcs = np.flatnonzero(flows)
        arcs = arcs[np.argsort(tails[arcs], kind="stable")]
        # The arcs that leave a set share one unit of this scale.
        scale = np.cumsum(flows[arcs] / visits[tails[arcs]])
        bounds = np.searchsorted(tails[arcs], np.arange(len(visits) + 1))
        walking = np.flatnonzero(through != end)
        places = through[walking]
        while len(walking):
            last = bounds[places + 1] - 1
            drawn = np.searchsorted(scale, scale[last] - rng.random(len(last)))
            arc = arcs[drawn.clip(bounds[places], last)]
            orders[walking, np.bitwise_count(lattice.sets[lattice.rests[arc]])] = lattice.nodes[arc]
            walking, places = walking[heads[arc] != end], heads[arc][heads[arc] != end]
    return orders


def _connect(sets: np.ndarray, count: int) -> tuple[Lattice, np.ndarray]:
    """Find the arcs among `sets`. Also return them listed by node."""
    owners, nodes, rests = [], [], []
    for node in range(count):
        holding = np.flatnonzero(sets & (1 << node))
        wanted = sets[holding] ^ (1 << node)
        places = np.searchsorted(sets, wanted)
        found = sets[places] == wanted
        owners.append(holding[found])
        rests.append(places[found].astype(np.int32))
        nodes.append(np.full(found.sum(), node, np.int8))
    owner = np.concatenate(owners)
    by_set = np.argsort(owner, kind="stable")
    starts = np.concatenate([[0], np.cumsum(np.bincount(owner, minlength=len(sets)))])
    arcs = np.concatenate(nodes)[by_set], np.concatenate(rests)[by_set]
    by_node = np.empty_like(by_set)
    by_node[by_set] = np.arange(len(by_set))
    return Lattice(sets, starts, *arcs, *np.ones((4, len(owner)))), by_node


@kernel(allocates=False)
def _scan_arcs(ranked: RankedSets, lattice: Lattice, arcs: np.ndarray) -> None:
    for arc in arcs:
        node, allowed = np.int64(lattice.nodes[arc]), lattice.sets[lattice.rests[arc]]
        lattice.log_sums[arc], lattice.floors[arc], _ = scan_sets(ranked, node, allowed, math.inf)


@kernel(allocates=False)
def _weigh(
    lattice: Lattice, log_totals: np.ndarray, sink_chances: np.ndarray, visits: np.ndarray
) -> None:
    sets, starts, _, rests, log_sums, _, shares, chances = lattice
    for place in range(1, len(sets)):
        first, stop = starts[place], starts[place + 1]
        top, total = -math.inf, 0.0
        for arc in range(first, stop):
            top = max(top, log_totals[rests[arc]] + log_sums[arc])
        if top == -math.inf:
            log_totals[place] = top
            for arc in range(first, stop):
                chances[arc] = 0.0
            continue
        for arc in range(first, stop):
            sink_chances[arc] = math.exp(log_totals[rests[arc]] + log_sums[arc] - top)
            if sink_chances[arc] > 1e-12:
                shares[arc] = _share_of_sinks(lattice, sink_chances, place, arc)
            chances[arc] = sink_chances[arc] * shares[arc]
            total += chances[arc]
        for arc in range(first, stop):
            chances[arc] /= total
            sink_chances[arc] = min(sink_chances[arc] / total, 1.0)
        log_totals[place] = top + math.log(total)
    visits[-1] = 1.0
    for place in range(len(sets) - 1, 0, -1):
        for arc in range(starts[place], starts[place + 1]):
            visits[rests[arc]] += visits[place] * chances[arc]


@kernel(inline=True)
def _find_arc(lattice: Lattice, place: int, node: int) -> int:
    """Return the arc that takes `node` from the set at `place`, or -1."""
    for arc in range(lattice.starts[place], lattice.starts[place + 1]):
        if lattice.nodes[arc] == node:
            return arc
    return -1


@kernel(inline=True)
def _share_of_sinks(lattice: Lattice, sink_chances: np.ndarray, place: int, arc: int) -> float:
    """Estimate the mean of 1 / k, over the DAGs on a set in which the arc's node is a sink.

    Another node is a sink too if it is one without that node, which does not take it as a parent.
    """
    rest, mean, variance = lattice.rests[arc], 1.0, 0.0
    for other in range(lattice.starts[rest], lattice.starts[rest + 1]):
        if sink_chances[other] > 1e-3:
            beside = _find_arc(lattice, place, lattice.nodes[other])
            alone = (
                -1 if beside < 0 else _find_arc(lattice, lattice.rests[beside], lattice.nodes[arc])
            )
            if alone >= 0:
                spared = math.exp(min(lattice.log_sums[alone] - lattice.log_sums[arc], 0.0))
                chance = sink_chances[other] * spared
                mean += chance
                variance += chance * (1 - chance)
    return (1 + variance / mean**2) / mean
