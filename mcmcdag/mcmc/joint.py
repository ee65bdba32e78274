"""Chains for a table with blanks, which draw a graph G and a completed table X together.

The cache's weight R(G) is pooled over a few imputations, and is near the posterior. The target is
``R(G) exp(D(G, X))``, where the *excess* D of each family is its score on X less its pooled score.
Beside its ladder, which samples R, a chain holds one pair (G, X), whose graphs are the draws.

- A move that R accepts is then accepted with ``exp(d)``, where ``d = D(G', X) - D(G, X)`` (delayed
  acceptance).
- Once a sweep, G swaps components with the ladder's first rung H, as rungs do. R cancels, which
  leaves ``exp(d)`` over the component. A ladder of one rung has nothing to add, and just follows G.
- Every few sweeps, the blanks are drawn given G. Around nodes that mix slowly, they are more often.

X favours the graph that it was drawn under, so d can be far below zero both ways. Such a G' is
offered again with blanks X' of its own, for which `mcmcdag.imputation.redraw` gives the ratio w.
That is dear, so it happens with chance ``a(d) = (1 - exp(d)) ** k``, and never if d is positive.
The way back would be offered with chance ``a(d')``, where ``d' = D(G, X') - D(G', X')``. So the
pair (G', X') is accepted with ``w a(d') / a(d)``, with w taken less the pooled scores, as D is.

- The power k is lower if a slow node differs between the graphs, which is so both ways or neither.
  It is 1 for reorder and lattice moves, which are themselves dear and change much.
- For a move, one factor of a(d) is the chance that it was refused with X (delayed rejection).
- Before each draw of the blanks, every component is offered for a swap in this way. The components
  are those of the union of G and H, which no swap changes.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mcmcdag.imputation.coded_table import CodedTable
from mcmcdag.imputation.gibbs import choose_family, draw_chosen
from mcmcdag.imputation.model import DRAW, Completion, RowModel, has_blanks
from mcmcdag.imputation.redraw import Redraw, new_redraw, propose_blanks, refuse_blanks, take_blanks
from mcmcdag.imputation.scores import family_score
from mcmcdag.jit import kernel
from mcmcdag.linking import call_linked, link
from mcmcdag.mcmc.chain import (
    LATTICE,
    REORDER,
    Chain,
    Segment,
    SegmentResult,
    Workspace,
    advance,
    new_chain,
    open_segment,
)
from mcmcdag.mcmc.state import Graph
from mcmcdag.mcmc.target import Target
from mcmcdag.mcmc.tempering import swap_components
from mcmcdag.streams import accepts

_NEVER = 1 << 62
# The power k, at usual nodes and at slow ones.
_RELUCTANCE, _SLOW_RELUCTANCE = 50, 12
# A node is slow if so many times its share of blocks begin there, and is drawn so much more often.
_SLOW_SHARE, _SLOW_DRAWS = 2, 2


class JointTarget(NamedTuple):
    """What turns the cache's target into the joint one.

    Attributes
    ----------
    table : CodedTable
    baselines, powers : numpy.ndarray
        The excess of a family is its node's power times its score less its baseline.
    interval : int
        The steps between draws of the blanks, which are a whole number of sweeps.
    """

    table: CodedTable
    baselines: np.ndarray
    powers: np.ndarray
    interval: int


class JointState(NamedTuple):
    """A chain's graph, what its blanks hold, and the random state that draws them both."""

    families: np.ndarray
    fills: np.ndarray
    stream: np.ndarray


class _Excess(NamedTuple):
    """The excess of each family, and the last version of the completion that it holds for."""

    model: RowModel
    completion: Completion
    baselines: np.ndarray
    powers: np.ndarray
    values: np.ndarray
    versions: np.ndarray
    redraw: Redraw


class _Walk(NamedTuple):
    """The joint graph, a graph that a plain chain proposes, the parents of both, and the ladder."""

    families: np.ndarray
    proposed: np.ndarray
    parents: np.ndarray
    proposer: SegmentResult
    ladder: SegmentResult
    interval: int
    slow: np.ndarray
    slow_interval: int
    reluctances: np.ndarray
    advance: Any


def run_joint_segment(
    target: Target, blanks: JointTarget, chain: Chain, state: JointState, segment: Segment
) -> tuple[SegmentResult, JointState]:
    """Advance copies of `chain` and `state`. The graphs noted and moves counted are the state's."""
    workspace, result = open_segment(target, chain, segment)
    model, completion = blanks.table.model, blanks.table.completion(state.fills)
    count, width = target.parents.shape
    excess = _Excess(
        model,
        completion,
        blanks.baselines,
        blanks.powers,
        np.zeros(count),
        np.zeros(count, np.int64),
        new_redraw(model, completion, width),
    )
    proposer = new_chain(state.families[None], state.stream.copy())
    ladder = result.chain._replace(moves=chain.moves.copy(), jump=chain.jump.copy())
    sweep, seeds = segment.swap_interval, np.bincount(segment.links.seeds % len(state.families))
    slow = seeds > _SLOW_SHARE * seeds.mean()
    walk = _Walk(
        state.families.copy(),
        proposer.families[0],
        np.empty((2, len(state.families), width), np.int16),
        result._replace(chain=proposer._replace(moves=result.chain.moves)),
        result._replace(chain=ladder),
        blanks.interval,
        slow,
        sweep * max(blanks.interval // (_SLOW_DRAWS * sweep), 1) if slow.any() else blanks.interval,
        np.where(slow, _SLOW_RELUCTANCE, _RELUCTANCE),
        link(advance, target, segment, workspace, result),
    )
    _advance_jointly(target, segment, workspace, excess, walk, result, np.zeros(2))
    if len(chain.families) == 1:
        result.chain.families[0] = walk.families
    return result, JointState(walk.families, blanks.table.fills(completion), proposer.stream)


@kernel(inline=True)
def _excess_over(
    target: Target, excess: _Excess, families: np.ndarray, others: np.ndarray
) -> float:
    """Return the excess of one graph less that of another, scoring only where they differ."""
    difference, version = 0.0, excess.redraw.scratch.version[0]
    for node in range(len(families)):
        for side in range(2 if families[node] != others[node] else 0):
            family = others[node] if side else families[node]
            if excess.versions[family] < version:
                score = family_score(
                    excess.model,
                    excess.completion,
                    excess.redraw.scratch,
                    node,
                    target.parents[family],
                )
                excess.values[family] = excess.powers[node] * (score - excess.baselines[family])
                varies = has_blanks(excess.model, node)
                for parent in target.parents[family]:
                    varies |= has_blanks(excess.model, np.int64(parent))
                excess.versions[family] = version if varies else _NEVER
            difference += (1 - 2 * side) * excess.values[family]
    return difference


@kernel(inline=True)
def _list_parents(target: Target, families: np.ndarray, parents: np.ndarray) -> None:
    for node in range(len(families)):
        for place in range(parents.shape[1]):
            parents[node, place] = target.parents[families[node], place]


@kernel(inline=True)
def _log_refusal(difference: float) -> float:
    """Return the log of the chance that a graph with this gain in excess is refused."""
    return math.log(-math.expm1(difference)) if difference < 0 else -math.inf


@kernel(inner=True)
def _accepts_with_blanks(
    target: Target, excess: _Excess, walk: _Walk, there: float, move: int
) -> bool:
    """Maybe offer the proposer's graph with new blanks, and take those if it is accepted.

    With the present blanks it gains `there` in excess. It comes from a `move` that has just been
    refused with those, or else, for -1, from a swap.
    """
    families, proposed, stream = walk.families, walk.proposed, walk.proposer.chain.stream
    reluctance, refusals = 1 if move in (REORDER, LATTICE) else _NEVER, int(move >= 0)
    for node in range(len(families)):
        if families[node] != proposed[node]:
            reluctance = min(reluctance, walk.reluctances[node])
    if not accepts(stream, (reluctance - refusals) * _log_refusal(there)):
        return False
    model, redraw, parents = excess.model, excess.redraw, walk.parents
    _list_parents(target, families, parents[0])
    _list_parents(target, proposed, parents[1])
    gain = propose_blanks(model, excess.completion, redraw, parents[0], parents[1], stream)
    back, power = 0.0, 1.0
    for node in range(len(families)):
        for side in range(2 if families[node] != proposed[node] else 0):
            baseline = excess.baselines[proposed[node] if side else families[node]]
            score = family_score(model, redraw.offered, redraw.scratch, node, parents[side, node])
            back += (1 - 2 * side) * excess.powers[node] * (score - baseline)
            gain += (1 - 2 * side) * baseline
            power = min(power, excess.powers[node])
    if not accepts(stream, power * gain + reluctance * (_log_refusal(back) - _log_refusal(there))):
        refuse_blanks(redraw)
        return False
    take_blanks(model, excess.completion, redraw)
    return True


@kernel(merged=True)
def _swap_with_blanks(
    target: Target, excess: _Excess, walk: _Walk, labels: np.ndarray, everywhere: bool
) -> None:
    """Offer a swap with new blanks to each labelled component, or to those of the slow nodes."""
    families, proposed, rung = walk.families, walk.proposed, walk.ladder.chain.families[0]
    nodes = len(families)
    for first in range(nodes):
        label = labels[first]
        if label < 0 or families[first] == rung[first] or not (everywhere or walk.slow[first]):
            continue
        for node in range(nodes):
            proposed[node] = rung[node] if labels[node] == label else families[node]
        there = _excess_over(target, excess, proposed, families)
        accepted = _accepts_with_blanks(target, excess, walk, there, np.int64(-1))
        for node in range(nodes):
            if labels[node] == label:
                labels[node] = -1
                if accepted:
                    families[node], rung[node] = rung[node], families[node]


@kernel(merged=True)
def _draw_around(target: Target, excess: _Excess, walk: _Walk, everywhere: bool) -> None:
    """Draw the blanks of every node, or else those of the slow nodes' families."""
    scratch, table, graph = excess.redraw.scratch, excess.completion, walk.parents[0]
    _list_parents(target, walk.families, graph)
    for node in range(len(graph)):
        scratch.chosen[node] = everywhere and has_blanks(excess.model, node)
    for node in range(len(graph)):
        if walk.slow[node]:
            choose_family(scratch, graph, node)
    stream = walk.proposer.chain.stream
    draw_chosen(excess.model, table, scratch, graph, np.int64(DRAW), np.bool_(0), table, stream)


@kernel(inline=True)
def _advance_unnoted(
    linked: Any,
    target: Target,
    segment: Segment,
    workspace: Workspace,
    result: SegmentResult,
    start: int,
    stop: int,
) -> None:
    for rung in range(len(result.chain.families)):
        workspace.edges[rung, 0] = 0
        for node in range(workspace.children.shape[1]):
            for word in range(workspace.children.shape[2]):
                workspace.children[rung, node, word] = 0
    part = Segment(
        start,
        stop,
        max(segment.thin, _NEVER),
        segment.swap_interval,
        segment.hot_steps,
        segment.cooling,
        segment.initial_power,
        segment.ladder,
        segment.shares,
        segment.links,
        segment.max_reorder,
        segment.law,
        segment.tries,
        segment.confined_steps,
    )
    call_linked(linked, (target, part, workspace, result))


@kernel(allocates=False)
def _advance_jointly(
    target: Target,
    segment: Segment,
    workspace: Workspace,
    excess: _Excess,
    walk: _Walk,
    result: SegmentResult,
    tally: np.ndarray,
) -> None:
    families, proposer, noted = walk.families, walk.proposer.chain, 0
    proposed, stream, nodes = walk.proposed, proposer.stream, len(walk.families)
    first_rung, laddered = walk.ladder.chain.families[0], segment.start
    tempered = len(segment.ladder) > 1
    for step in range(segment.start + 1, segment.stop + 1):
        for node in range(nodes):
            proposed[node] = families[node]
        proposer.jump[0] = -1
        _advance_unnoted(walk.advance, target, segment, workspace, walk.proposer, step - 1, step)
        move = proposer.jump[0]
        there = _excess_over(target, excess, proposed, families) if move >= 0 else 0.0
        if move >= 0 and (
            accepts(stream, there)
            or _accepts_with_blanks(target, excess, walk, there, np.int64(move))
        ):
            result.chain.jump[0] = move
            for node in range(nodes):
                families[node] = proposed[node]
        elif move >= 0:
            proposer.moves[1, move] -= 1

        swapping = tempered and step % segment.swap_interval == 0
        if swapping or (tempered and step == segment.stop):
            _advance_unnoted(walk.advance, target, segment, workspace, walk.ladder, laddered, step)
            laddered = step
        if swapping:
            _excess_over(target, excess, first_rung, families)
            # The bit sets of these graphs go unread, and are built afresh before the next step.
            swap_components(
                Target(
                    target.parents, excess.values, target.penalties, target.lookup, target.lists
                ),
                Graph(families, workspace.children[0], workspace.edges[0]),
                Graph(first_rung, workspace.children[1], workspace.edges[1]),
                1.0,
                workspace.tarjan,
                tally,
                stream,
            )
        everywhere = step % walk.interval == 0
        if everywhere or step % walk.slow_interval == 0:
            if tempered:
                _swap_with_blanks(target, excess, walk, workspace.tarjan.lowest, everywhere)
            _draw_around(target, excess, walk, everywhere)
        if step % segment.thin == 0:
            for node in range(nodes):
                result.graphs[noted, node] = families[node]
            result.jumps[noted], result.chain.jump[0] = result.chain.jump[0], -1
            noted += 1
