"""The Metropolis-Hastings loop. A plain chain is a ladder with one rung.

A chain's path depends only on its state and the step count, never on where a run is cut into
segments, so segments can be sized by the clock and run anywhere.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mcmcdag.jit import kernel
from mcmcdag.linking import NO_LINK, call_linked, link
from mcmcdag.mcmc.moves.block import Links, plan_block
from mcmcdag.mcmc.moves.covered import reverse_covered
from mcmcdag.mcmc.moves.lattice import UNCOVERED, GraphLaw, Paths, has_cover, new_paths, try_lattice
from mcmcdag.mcmc.moves.mbr import plan_mbr
from mcmcdag.mcmc.moves.mc3 import MEMO_SLOTS, Memo, try_mc3
from mcmcdag.mcmc.moves.redraw import FORWARD, reaches, redraw
from mcmcdag.mcmc.moves.reorder import LANES, Tables, try_reorder
from mcmcdag.mcmc.moves.rev import log_edge_ratio, plan_rev
from mcmcdag.mcmc.state import Graph, Proposal, Reach, set_family, toggle_family
from mcmcdag.mcmc.sums import Scan
from mcmcdag.mcmc.target import Target
from mcmcdag.mcmc.tempering import Tarjan, swap_components
from mcmcdag.streams import uniform

MOVES = ("mc3", "rev", "mbr", "block", "reorder", "covered", "lattice")
MC3, REV, MBR, BLOCK, REORDER, COVERED, LATTICE = range(len(MOVES))


class Chain(NamedTuple):
    """All that a chain carries from one segment to the next.

    Attributes
    ----------
    families : numpy.ndarray
        Rung by node.
    stream : numpy.ndarray
        The random state.
    moves : numpy.ndarray
        The first rung's proposed and accepted steps, by move.
    jump : numpy.ndarray
        The move that last changed the first rung's graph since it was noted, or -1.
    swaps : numpy.ndarray
        For each pair of neighbouring rungs, the nodes offered and those expected to be swapped.
    """

    families: np.ndarray
    stream: np.ndarray
    moves: np.ndarray
    jump: np.ndarray
    swaps: np.ndarray


class Segment(NamedTuple):
    """A stretch of a run, counted in steps of the first rung.

    Attributes
    ----------
    start, stop, thin : int
        The first rung's graph is noted at each multiple of `thin` in (start, stop].
    swap_interval, hot_steps : int
        The steps between rounds of swaps: of the first rung, and of each of the others.
    cooling, initial_power : int, float
        Over the first `cooling` steps, each rung's power rises exponentially from `initial_power`
        to its own, and there are no swaps.
    ladder : numpy.ndarray
        The rungs' powers.
    shares : numpy.ndarray
        The cumulative probabilities of `MOVES`: a row for the first rung, and one for the rest.
        Lattice moves take their share at even intervals, since random ones would leave long gaps.
    links : Links
        What blocks grow along.
    max_reorder : int
        The most nodes in a reorder move, from `USUAL_MAX_REORDER` to `LANES`.
    law, tries : GraphLaw, float
        What lattice moves draw from, and the graphs that each proposes on average.
    confined_steps : int
        The REV steps that such a move makes instead, among the graphs that it cannot propose.
    """

    start: int
    stop: int
    thin: int
    swap_interval: int
    hot_steps: int
    cooling: int
    initial_power: float
    ladder: np.ndarray
    shares: np.ndarray
    links: Links
    max_reorder: int
    law: GraphLaw
    tries: float
    confined_steps: int


class SegmentResult(NamedTuple):
    """A chain after a segment, with the graphs noted on the way and the jump before each."""

    chain: Chain
    graphs: np.ndarray
    jumps: np.ndarray


class Linked(NamedTuple):
    """Links to the kernels that are compiled only for a segment that can call them.

    The other moves and the swaps are quick. A call by address would slow them, and spare little.
    """

    try_reorder: Any = NO_LINK
    reverse_covered: Any = NO_LINK
    try_lattice: Any = NO_LINK
    has_cover: Any = NO_LINK


class Workspace(NamedTuple):
    """The arrays that the moves work in, since kernels allocate none, and the links."""

    children: np.ndarray
    edges: np.ndarray
    proposal: Proposal
    reach: Reach
    scan: Scan
    tarjan: Tarjan
    tables: Tables
    memo: Memo
    paths: Paths
    linked: Linked


def new_chain(families: np.ndarray, stream: np.ndarray) -> Chain:
    """Start a chain, with nothing counted yet, from a graph for each rung."""
    moves, swaps = np.zeros((2, len(MOVES)), np.int64), np.zeros((len(families) - 1, 2))
    return Chain(families.astype(np.int32), stream, moves, np.full(1, -1, np.int8), swaps)


def run_segment(target: Target, chain: Chain, segment: Segment) -> SegmentResult:
    """Advance a copy of `chain`."""
    workspace, result = open_segment(target, chain, segment)
    advance(target, segment, workspace, result)
    return result


def open_segment(target: Target, chain: Chain, segment: Segment) -> tuple[Workspace, SegmentResult]:
    """Allocate room to work in, and a result that holds a copy of `chain`."""
    chain = Chain(*(_unshared(array.shape, array.dtype, array) for array in chain))
    rungs, nodes = chain.families.shape
    words, longest = (nodes + 63) // 64, np.diff(target.lists.starts[:: nodes + 1]).max()
    workspace = Workspace(
        _unshared((rungs, nodes, words)),
        _unshared((rungs, 1)),
        Proposal(_unshared((2, nodes)), _unshared((2, nodes)), _unshared((nodes,), np.int32)),
        Reach(_unshared((words,)), _unshared((nodes,))),
        Scan(np.empty(longest + 32, np.int64), np.empty(longest + 32)),
        Tarjan(*_unshared((len(Tarjan._fields), nodes))),
        Tables(
            _unshared((LANES,)),
            _unshared((nodes,)),
            _unshared((LANES << segment.max_reorder,), np.float32),
            np.empty(1 << segment.max_reorder, np.float32),
            _unshared((LANES,), float),
            _unshared((LANES,)),
        ),
        Memo(np.full(MEMO_SLOTS, -1), np.empty(MEMO_SLOTS, np.int32), np.empty((MEMO_SLOTS, 2))),
        new_paths(segment.law),
        Linked(),
    )
    workspace = workspace._replace(linked=_link_needed(target, segment, workspace, chain))
    noted = segment.stop // segment.thin - segment.start // segment.thin
    result = SegmentResult(chain, np.empty((noted, nodes), np.int32), np.empty(noted, np.int8))
    return workspace, result


def _link_needed(target: Target, segment: Segment, workspace: Workspace, chain: Chain) -> Linked:
    """Link the kernels that this segment can call, with arguments like those that they will get."""
    graph = Graph(chain.families[0], workspace.children[0], workspace.edges[0])
    proposal, reach, paths = workspace.proposal, workspace.reach, workspace.paths
    law, stream, power, linked = segment.law, chain.stream, 1.0, {}
    shares = np.diff(segment.shares, prepend=0).max(axis=0)
    if shares[REORDER]:
        room = proposal, workspace.tables, reach, workspace.scan
        reorder = target, graph, segment.links, segment.max_reorder, power, *room, stream
        linked["try_reorder"] = link(try_reorder, *reorder)
    if shares[COVERED]:
        linked["reverse_covered"] = link(reverse_covered, target, graph, power, stream)
    if segment.tries:
        jump = law, segment.tries, graph, target.parents, proposal, paths, reach, stream
        linked["try_lattice"] = link(try_lattice, *jump)
    if segment.tries and segment.confined_steps:
        linked["has_cover"] = link(has_cover, law, graph.families, paths)
    return Linked(**linked)


def _unshared(
    shape: tuple[int, ...], dtype: type | np.dtype = np.int64, fill: object = 0
) -> np.ndarray:
    """Allocate an array on cache lines of its own, lest threads slow each other down.

    It begins where a line does, so that no vector of a table lies across two.
    """
    room = np.empty(math.prod(shape) + 256, dtype)
    first = 128 - room.ctypes.data % 64 // room.itemsize
    array = room[first : first - 256].reshape(shape)
    array[...] = fill
    return array


@kernel(inline=True)
def power_at(step: int, interval: int, cooling: int, initial_power: float, final: float) -> float:
    """Return the power in force for the step after `step`. It changes once an `interval`."""
    if step >= cooling or initial_power >= final:
        return final
    return initial_power * (final / initial_power) ** ((step - step % interval) / cooling)


@kernel(inline=True)
def _choose_move(shares: np.ndarray, step: int, stream: np.ndarray) -> int:
    """Choose a lattice move at even intervals, and otherwise a move at random."""
    local = shares[COVERED]
    if int((step + 1) * (1 - local)) > int(step * (1 - local)):
        return LATTICE
    chance, move = uniform(stream) * local, 0
    for passed in range(COVERED):
        move += chance >= shares[passed]
    return move


@kernel(inline=True)
def _exchange_families(graph: Graph, parents: np.ndarray, proposal: Proposal, size: int) -> None:
    """Give `graph` the first `size` families of `proposal`, which gets the old ones."""
    for turn in range(size):
        node = proposal.order[FORWARD, turn]
        old = graph.families[node]
        set_family(graph, parents, node, proposal.families[node])
        proposal.families[node] = old


@kernel(merged=True)
def _try_redraw(
    target: Target,
    segment: Segment,
    workspace: Workspace,
    graph: Graph,
    move: int,
    power: float,
    stream: np.ndarray,
) -> int:
    """Propose and decide a REV, MBR or block move. Return how many nodes are to change."""
    proposal, hub = workspace.proposal, -1
    if move == REV:
        size = plan_rev(target.parents, graph, proposal, stream)
    elif move == MBR:
        size = plan_mbr(graph, proposal, stream)
        hub = proposal.order[FORWARD, 0]
    else:
        size = plan_block(segment.links, proposal, stream)
    reach, scan, ordered = workspace.reach, workspace.scan, np.bool_(0)
    level = 1 - uniform(stream)
    # Of the terms that follow the redraw, only REV's can be positive, and it is under log(edges).
    most_added = math.log(1 + graph.edges[0]) if move == REV else 0.0
    log_ratio = redraw(
        target, graph, proposal, size, hub, ordered, power, level, most_added, reach, scan, stream
    )
    if move == REV and log_ratio > -math.inf:
        log_ratio += log_edge_ratio(target.parents, graph, proposal)
    return size if reaches(log_ratio, level) else 0


@kernel(merged=True)
def _take_steps(
    target: Target,
    segment: Segment,
    workspace: Workspace,
    chain: Chain,
    rung: int,
    start: int,
    steps: int,
    power: float,
) -> None:
    """Take steps on one rung. The confined steps of a lattice move all count as that one."""
    graph = Graph(chain.families[rung], workspace.children[rung], workspace.edges[rung])
    proposal, stream, shares = workspace.proposal, chain.stream, segment.shares[min(rung, 1)]
    reach, scan, tables, paths = workspace.reach, workspace.scan, workspace.tables, workspace.paths
    linked, law = workspace.linked, segment.law
    step, confined, changed = start, 0, False
    while step < start + steps:
        move, size = REV if confined else _choose_move(shares, step, stream), 0
        if move == MC3:
            size = try_mc3(target, graph, proposal, power, reach, workspace.memo, stream)
        elif move == COVERED:
            changed = call_linked(linked.reverse_covered, (target, graph, power, stream)) > 0
        elif move == REORDER:
            links, most = segment.links, segment.max_reorder
            reorder = target, graph, links, most, power, proposal, tables, reach, scan, stream
            size = call_linked(linked.try_reorder, reorder)
        elif move != LATTICE:
            size = _try_redraw(target, segment, workspace, graph, move, power, stream)
        elif segment.tries:
            jump = law, segment.tries, graph, target.parents, proposal, paths, reach, stream
            size = call_linked(linked.try_lattice, jump)
        _exchange_families(graph, target.parents, proposal, size)
        if confined:
            move, confined = LATTICE, confined - 1
            if size and call_linked(linked.has_cover, (law, graph.families, paths)):
                _exchange_families(graph, target.parents, proposal, size)
                size = 0
        elif size == UNCOVERED:
            confined = segment.confined_steps
        changed |= size > 0
        if confined:
            continue
        if rung == 0:
            chain.moves[0, move] += 1
            if changed:
                chain.moves[1, move] += 1
                chain.jump[0] = move
        step, changed = step + 1, False


@kernel(allocates=False)
def advance(target: Target, segment: Segment, workspace: Workspace, result: SegmentResult) -> int:
    """Take the steps of `segment` in ``result.chain``, and return how many graphs were noted.

    The workspace must hold no edges.
    """
    chain = result.chain
    rungs, nodes = chain.families.shape
    for rung in range(rungs):
        graph = Graph(chain.families[rung], workspace.children[rung], workspace.edges[rung])
        for node in range(nodes):
            graph.edges[0] += toggle_family(graph, target.parents, node, graph.families[node], -1)
    step, noted = segment.start, 0
    while step < segment.stop:
        steps = min(
            segment.stop - step,
            segment.thin - step % segment.thin,
            segment.swap_interval - step % segment.swap_interval,
        )
        swaps_due = (step + steps) % segment.swap_interval == 0
        for rung in range(rungs if swaps_due else 1):
            power = power_at(
                step,
                segment.swap_interval,
                segment.cooling,
                segment.initial_power,
                segment.ladder[rung],
            )
            _take_steps(
                target,
                segment,
                workspace,
                chain,
                rung,
                step,
                segment.hot_steps if rung else steps,
                power,
            )
        step += steps
        if swaps_due and step > segment.cooling:
            # Alternating even and odd pairs keeps a component travelling in one direction.
            for rung in range(step // segment.swap_interval % 2, rungs - 1, 2):
                cold = Graph(chain.families[rung], workspace.children[rung], workspace.edges[rung])
                hot = Graph(
                    chain.families[rung + 1],
                    workspace.children[rung + 1],
                    workspace.edges[rung + 1],
                )
                gap = segment.ladder[rung] - segment.ladder[rung + 1]
                swap_components(
                    target, cold, hot, gap, workspace.tarjan, chain.swaps[rung], chain.stream
                )
        if step % segment.thin == 0:
            for node in range(nodes):
                result.graphs[noted, node] = chain.families[0, node]
            result.jumps[noted], chain.jump[0] = chain.jump[0], -1
            noted += 1
    return noted
