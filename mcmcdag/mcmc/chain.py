"""The Metropolis-Hastings loop. A plain chain is a ladder with one rung.

A chain's course depends only on its state and the step count, never on where a run is cut into
legs, so legs can be sized by the clock and run anywhere.
"""

import math
from typing import NamedTuple

import numpy as np

from mcmcdag.jit import kernel
from mcmcdag.mcmc.moves.block import Links, plan_block
from mcmcdag.mcmc.moves.mbr import plan_mbr
from mcmcdag.mcmc.moves.mc3 import MEMO_SLOTS, Memo, try_mc3
from mcmcdag.mcmc.moves.redraw import FORWARD, redraw
from mcmcdag.mcmc.moves.reorder import LANES, Tables, draw_orders, log_order_fit, plan_reorder
from mcmcdag.mcmc.moves.rev import log_edge_ratio, plan_rev
from mcmcdag.mcmc.random import accepts, uniform
from mcmcdag.mcmc.state import Graph, Proposal, Reach, set_family, toggle_family
from mcmcdag.mcmc.sums import Scan
from mcmcdag.mcmc.target import Target
from mcmcdag.mcmc.tempering import Walk, swap_pieces

MOVES = ("mc3", "rev", "mbr", "block", "reorder")
_MC3, _REV, _MBR, _BLOCK, _REORDER = range(len(MOVES))


class Chain(NamedTuple):
    """All that a chain carries from one leg to the next.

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
        For each pair of neighbouring rungs, the nodes offered and those expected to be traded.
    """

    families: np.ndarray
    stream: np.ndarray
    moves: np.ndarray
    jump: np.ndarray
    swaps: np.ndarray


class Leg(NamedTuple):
    """A stretch of a run, counted in steps of each rung.

    Attributes
    ----------
    start, stop, thin : int
        The first rung's graph is noted at each multiple of `thin` in (start, stop].
    sweep : int
        The steps between rounds of swaps.
    cooling, hottest : int, float
        Over the first `cooling` steps, each rung's power rises exponentially from `hottest` to
        its own, and there are no swaps.
    ladder : numpy.ndarray
        The rungs' powers.
    shares : numpy.ndarray
        The cumulative probabilities of `MOVES`: a row for the first rung, and one for the rest.
    links : Links
        What blocks grow along.
    largest : int
        The most nodes in a reorder move, from `USUAL_LARGEST` to `LANES`.
    """

    start: int
    stop: int
    thin: int
    sweep: int
    cooling: int
    hottest: float
    ladder: np.ndarray
    shares: np.ndarray
    links: Links
    largest: int


class Stride(NamedTuple):
    """A chain after a leg, with the graphs noted on the way and the jump before each."""

    chain: Chain
    graphs: np.ndarray
    jumps: np.ndarray


class _Room(NamedTuple):
    children: np.ndarray
    edges: np.ndarray
    proposal: Proposal
    reach: Reach
    scan: Scan
    walk: Walk
    tables: Tables
    memo: Memo


def new_chain(families: np.ndarray, stream: np.ndarray) -> Chain:
    """Start a chain, with nothing counted yet, from a graph for each rung."""
    moves, swaps = np.zeros((2, len(MOVES)), np.int64), np.zeros((len(families) - 1, 2))
    return Chain(families.astype(np.int32), stream, moves, np.full(1, -1, np.int8), swaps)


def run_leg(target: Target, chain: Chain, leg: Leg) -> Stride:
    """Advance a copy of `chain`."""
    chain = Chain(*(_unshared(array.shape, array.dtype, array) for array in chain))
    rungs, nodes = chain.families.shape
    words, longest = (nodes + 63) // 64, np.diff(target.lists.starts[:: nodes + 1]).max()
    room = _Room(
        _unshared((rungs, nodes, words)),
        _unshared((rungs, 1)),
        Proposal(_unshared((2, nodes)), _unshared((2, nodes)), _unshared((nodes,), np.int32)),
        Reach(*_unshared((2, words))),
        Scan(np.empty(longest + 32, np.int64), np.empty(longest + 32)),
        Walk(*_unshared((len(Walk._fields), nodes))),
        Tables(
            _unshared((LANES,)),
            _unshared((nodes + 1,)),
            np.empty(LANES << leg.largest, np.float32),
            np.empty(1 << leg.largest, np.float32),
            _unshared((LANES,), float),
        ),
        Memo(np.full(MEMO_SLOTS, -1), np.empty(MEMO_SLOTS, np.int32), np.empty((MEMO_SLOTS, 2))),
    )
    noted = leg.stop // leg.thin - leg.start // leg.thin
    stride = Stride(chain, np.empty((noted, nodes), np.int32), np.empty(noted, np.int8))
    _advance(target, leg, room, stride)
    return stride


def _unshared(
    shape: tuple[int, ...], dtype: type | np.dtype = np.int64, fill: object = 0
) -> np.ndarray:
    """Allocate an array on cache lines of its own, lest threads slow each other down."""
    array = np.empty(math.prod(shape) + 256, dtype)[128:-128].reshape(shape)
    array[...] = fill
    return array


@kernel(inline=True)
def power_at(step: int, sweep: int, cooling: int, hottest: float, final: float) -> float:
    """Return the power in force for the step after `step`. It changes once a sweep."""
    if step >= cooling or hottest >= final:
        return final
    return hottest * (final / hottest) ** ((step - step % sweep) / cooling)


@kernel(inline=True)
def _take_steps(
    target: Target,
    leg: Leg,
    room: _Room,
    chain: Chain,
    rung: int,
    steps: int,
    power: float,
) -> None:
    graph = Graph(chain.families[rung], room.children[rung], room.edges[rung])
    proposal, stream, shares = room.proposal, chain.stream, leg.shares[min(rung, 1)]
    for _ in range(steps):
        chance = uniform(stream)
        if chance < shares[_MC3]:
            move = _MC3
            size = try_mc3(target, graph, proposal, power, room.reach, room.memo, stream)
        else:
            hub, log_ratio = -1, 0.0
            if chance < shares[_REV]:
                move, size = _REV, plan_rev(target.parents, graph, proposal, stream)
            elif chance < shares[_MBR]:
                move, size = _MBR, plan_mbr(graph, proposal, stream)
                hub = proposal.order[FORWARD, 0]
            elif chance < shares[_BLOCK]:
                move, size = _BLOCK, plan_block(leg.links, proposal, stream)
            else:
                move = _REORDER
                size = plan_reorder(
                    target, graph, leg.links, leg.largest, room.reach, room.tables, stream
                )
                log_ratio = draw_orders(
                    target.parents, graph, proposal, size, power, room.tables, stream
                )
            log_ratio += redraw(
                target,
                graph,
                proposal,
                size,
                hub,
                move == _REORDER,
                power,
                room.reach,
                room.scan,
                stream,
            )
            if move == _REV and log_ratio > -math.inf:
                log_ratio += log_edge_ratio(target.parents, graph, proposal)
            if move == _REORDER and log_ratio > -math.inf:
                log_ratio += log_order_fit(target.parents, proposal, size, room.tables, stream)
            if not accepts(stream, log_ratio):
                size = 0
        for turn in range(size):
            node = proposal.order[FORWARD, turn]
            set_family(graph, target.parents, node, proposal.families[node])
        if rung == 0:
            chain.moves[0, move] += 1
            if size:
                chain.moves[1, move] += 1
                chain.jump[0] = move


@kernel(allocates=False)
def _advance(target: Target, leg: Leg, room: _Room, stride: Stride) -> None:
    chain = stride.chain
    rungs, nodes = chain.families.shape
    for rung in range(rungs):
        graph = Graph(chain.families[rung], room.children[rung], room.edges[rung])
        for node in range(nodes):
            graph.edges[0] += toggle_family(graph, target.parents, node, graph.families[node], -1)
    step, noted = leg.start, 0
    while step < leg.stop:
        steps = min(leg.stop - step, leg.thin - step % leg.thin, leg.sweep - step % leg.sweep)
        swept = (step + steps) % leg.sweep == 0
        for rung in range(rungs if swept else 1):
            power = power_at(step, leg.sweep, leg.cooling, leg.hottest, leg.ladder[rung])
            _take_steps(target, leg, room, chain, rung, leg.sweep if rung else steps, power)
        step += steps
        if swept and step > leg.cooling:
            # Alternating even and odd pairs keeps a piece travelling in one direction.
            for rung in range(step // leg.sweep % 2, rungs - 1, 2):
                cold = Graph(chain.families[rung], room.children[rung], room.edges[rung])
                hot = Graph(chain.families[rung + 1], room.children[rung + 1], room.edges[rung + 1])
                gap = leg.ladder[rung] - leg.ladder[rung + 1]
                swap_pieces(target, cold, hot, gap, room.walk, chain.swaps[rung], chain.stream)
        if step % leg.thin == 0:
            for node in range(nodes):
                stride.graphs[noted, node] = chain.families[0, node]
            stride.jumps[noted], chain.jump[0] = chain.jump[0], -1
            noted += 1
