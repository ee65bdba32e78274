"""A law over node orders that is near the posterior's, found by dynamic programming.

An order is a path through the lattice of subsets, from all nodes down to none: an *arc* takes away
the last node v of a set S. A sum over orders would count a DAG once for each order that it fits,
and those vary in number by thousands of times. But two neighbours in an order can change places
only if no edge joins them. So an order counts for `UNLINKED` to the power of such neighbours, and
the orders of any likely DAG then add up to much the same.

Let ``H(S)`` be the weight of the orders of S with their DAGs. Those that end in v weigh
``H(S - v) A``, where A sums v's parent sets inside ``S - v``, each times its mean factor over the
nodes that may end ``S - v``. Only the sets that the posterior is likely to pass through are kept.
`mcmcdag.mcmc.moves.lattice` corrects for that, and for the counts that still differ.
"""

import math
from typing import NamedTuple

import numpy as np

from mcmcdag.deadline import check_time
from mcmcdag.jit import kernel
from mcmcdag.mcmc.lattice.sums import RankedSets, scan_sets

# An order is drawn through a set by this power of its probability, unless that is rare.
_FLATTENING, _RARE = 0.4, 1e-7
_SETS_A_CALL = 4000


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
    chances : numpy.ndarray
        By arc: its share of ``H`` of its set.
    """

    sets: np.ndarray
    starts: np.ndarray
    nodes: np.ndarray
    rests: np.ndarray
    log_sums: np.ndarray
    floors: np.ndarray
    chances: np.ndarray


class WeighedLattice(NamedTuple):
    """A lattice, about how often an order passes each of its sets, and the log of ``H`` of all."""

    lattice: Lattice
    visits: np.ndarray
    log_total: float


def no_lattice() -> Lattice:
    """Return the lattice of a run that has none."""
    return _connect(np.zeros(0, np.int64), 1)


def build_lattice(ranked: RankedSets, sets: np.ndarray) -> WeighedLattice:
    """Join and weigh ascending `sets`, which hold a whole order that the parent sets allow."""
    lattice = _connect(sets, len(ranked.nodes))
    log_totals, visits = np.zeros((2, len(sets)))
    for first in range(1, len(sets), _SETS_A_CALL):
        check_time()
        _weigh(ranked, lattice, log_totals, first, min(first + _SETS_A_CALL, len(sets)))
    _count_visits(lattice, visits)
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


def _connect(sets: np.ndarray, count: int) -> Lattice:
    """Find the arcs among `sets`."""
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
    return Lattice(sets, starts, *arcs, *np.ones((3, len(owner))))


@kernel(inline=True)
def scan_arc(
    ranked: RankedSets, lattice: Lattice, arc: int, level: float
) -> tuple[float, float, int]:
    """Do as `scan_sets` for the node that an arc takes away, after any order of the rest."""
    node, rest = np.int64(lattice.nodes[arc]), lattice.rests[arc]
    before = slice(lattice.starts[rest], lattice.starts[rest + 1])
    return scan_sets(
        ranked, node, lattice.sets[rest], lattice.nodes[before], lattice.chances[before], level
    )


@kernel(allocates=False)
def _weigh(
    ranked: RankedSets, lattice: Lattice, log_totals: np.ndarray, first: int, stop: int
) -> None:
    _, starts, _, rests, log_sums, floors, chances = lattice
    for place in range(first, stop):
        arcs, top, total = range(starts[place], starts[place + 1]), -math.inf, 0.0
        for arc in arcs:
            log_sums[arc], floors[arc] = -math.inf, math.inf
            if log_totals[rests[arc]] > -math.inf:
                log_sums[arc], floors[arc], _ = scan_arc(ranked, lattice, arc, math.inf)
            top = max(top, log_totals[rests[arc]] + log_sums[arc])
        for arc in arcs:
            weight = log_totals[rests[arc]] + log_sums[arc]
            chances[arc] = math.exp(weight - top) if weight > -math.inf else 0.0
            total += chances[arc]
        log_totals[place] = top + math.log(total) if total else -math.inf
        for arc in arcs:
            chances[arc] /= total or 1.0


@kernel(allocates=False)
def _count_visits(lattice: Lattice, visits: np.ndarray) -> None:
    """Follow the arcs by their chances alone, as if no node favoured a parent just before it."""
    visits[-1] = 1.0
    for place in range(len(visits) - 1, 0, -1):
        for arc in range(lattice.starts[place], lattice.starts[place + 1]):
            visits[lattice.rests[arc]] += visits[place] * lattice.chances[arc]
