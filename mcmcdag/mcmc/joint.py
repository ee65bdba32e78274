"""Chains for a table with blanks, which draw a graph G and a completed table X together.

The cache's weight R(G) is pooled over a few imputations, and is near the posterior. The target is
``R(G) exp(D(G, X))``, where the *excess* D of each family is its score on X less its pooled score.
Beside its ladder, which samples R, a chain holds one pair (G, X), whose graphs are the draws.

- A move that R accepts is then accepted with ``exp(D(G', X) - D(G, X))`` (delayed acceptance).
- Once a sweep, G swaps components with the ladder's first rung H, as rungs do. R cancels, which
  leaves ``exp(D(H, X) - D(G, X))`` over the component.
- Every few sweeps, the blanks are drawn given G.
"""

from typing import NamedTuple

import numpy as np

from mcmcdag.imputation.coded_table import CodedTable
from mcmcdag.imputation.gibbs import draw_blanks
from mcmcdag.imputation.model import Completion, RowModel, Scratch, new_scratch
from mcmcdag.imputation.scores import family_score
from mcmcdag.jit import kernel
from mcmcdag.mcmc.chain import (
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


class JointTarget(NamedTuple):
    """What turns the cache's target into the joint one.

    Attributes
    ----------
    table : CodedTable
    baselines, powers : numpy.ndarray
        The excess of a family is its node's power times its score less its baseline.
    interval : int
        The steps between draws of the blanks.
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
    """The excess of each family, and the version of the completion that it was found for."""

    model: RowModel
    completion: Completion
    scratch: Scratch
    baselines: np.ndarray
    powers: np.ndarray
    values: np.ndarray
    versions: np.ndarray


class _Walk(NamedTuple):
    """The joint graph, its parents, a plain chain that proposes for it, and the ladder."""

    families: np.ndarray
    parents: np.ndarray
    proposer: SegmentResult
    ladder: SegmentResult
    interval: int


def run_joint_segment(
    target: Target, blanks: JointTarget, chain: Chain, state: JointState, segment: Segment
) -> tuple[SegmentResult, JointState]:
    """Advance copies of `chain` and `state`. The graphs noted and moves counted are the state's."""
    # Swaps need room for two graphs, even beside a plain chain.
    workspace, result = open_segment(target, chain, segment, max(len(chain.families), 2))
    model, completion = blanks.table.model, blanks.table.completion(state.fills)
    count, width = target.parents.shape
    excess = _Excess(
        model,
        completion,
        new_scratch(model, width),
        blanks.baselines,
        blanks.powers,
        np.zeros(count),
        np.zeros(count, np.int64),
    )
    proposer = new_chain(state.families[None], state.stream.copy())
    ladder = result.chain._replace(moves=chain.moves.copy(), jump=chain.jump.copy())
    walk = _Walk(
        state.families.copy(),
        np.empty((len(state.families), width), np.int16),
        result._replace(chain=proposer._replace(moves=result.chain.moves)),
        result._replace(chain=ladder),
        blanks.interval,
    )
    _advance_jointly(target, segment, workspace, excess, walk, result, np.zeros(2))
    return result, JointState(walk.families, blanks.table.fills(completion), proposer.stream)


@kernel(inline=True)
def _excess_over(
    target: Target, excess: _Excess, families: np.ndarray, others: np.ndarray
) -> float:
    """Return the excess of one graph less that of another, scoring only where they differ."""
    difference, version = 0.0, excess.scratch.version[0]
    for node in range(len(families)):
        for side in range(2 if families[node] != others[node] else 0):
            family = others[node] if side else families[node]
            if excess.versions[family] != version:
                score = family_score(
                    excess.model, excess.completion, excess.scratch, node, target.parents[family]
                )
                excess.values[family] = excess.powers[node] * (score - excess.baselines[family])
                excess.versions[family] = version
            difference += (1 - 2 * side) * excess.values[family]
    return difference


@kernel(inline=True)
def _advance_unnoted(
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
        segment.cooling,
        segment.initial_power,
        segment.ladder,
        segment.shares,
        segment.links,
        segment.max_reorder,
    )
    advance(target, part, workspace, result)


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
    proposed, stream, nodes = proposer.families[0], proposer.stream, len(walk.families)
    first_rung, laddered = walk.ladder.chain.families[0], segment.start
    for step in range(segment.start + 1, segment.stop + 1):
        for node in range(nodes):
            proposed[node] = families[node]
        proposer.jump[0] = -1
        _advance_unnoted(target, segment, workspace, walk.proposer, step - 1, step)
        move = proposer.jump[0]
        if move >= 0 and accepts(stream, _excess_over(target, excess, proposed, families)):
            result.chain.jump[0] = move
            for node in range(nodes):
                families[node] = proposed[node]
        elif move >= 0:
            proposer.moves[1, move] -= 1

        if step % segment.swap_interval == 0 or step == segment.stop:
            _advance_unnoted(target, segment, workspace, walk.ladder, laddered, step)
            laddered = step
        if step % segment.swap_interval == 0:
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
        if step % walk.interval == 0:
            for node in range(nodes):
                for place in range(walk.parents.shape[1]):
                    walk.parents[node, place] = target.parents[families[node], place]
            draw_blanks(excess.model, excess.completion, excess.scratch, walk.parents, stream)
        if step % segment.thin == 0:
            for node in range(nodes):
                result.graphs[noted, node] = families[node]
            result.jumps[noted], result.chain.jump[0] = result.chain.jump[0], -1
            noted += 1
