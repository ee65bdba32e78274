"""Proposing new blanks to go with a new graph.

Blanks that were drawn under G hold a copy of what G has learnt, and G' is judged on that copy too.
So ``p(X | G') / p(X | G)`` is tiny wherever each graph explains what the other does not, however
close they are on the observed cells. Here G' brings a completion X' of its own.

Let U be the nodes whose parents differ, with their parents in both graphs. Only their blanks have
another conditional law under G'. U is the same for the way back.

- The proposal ``q(X' | X, G')`` is one Gibbs pass over the blanks of U, under G'. Regressions stay
  at their centre given X, so the density is the product of the pass's conditionals.
- The way back, ``q(X | X', G)``, is such a pass under G, in the opposite order. It goes through the
  same completions as the way there, so a table that both graphs have adds no noise to the ratio.
- A fair coin says which of the two orders is the way there, so its chance cancels.

The Metropolis-Hastings ratio, but for the graphs' priors and proposals, is then

    ``w = p(X' | G') q(X | X', G) / (p(X | G) q(X' | X, G'))``,

in which only the families that hold a member of U are left. Were each pass an exact draw given the
other cells, w would be the ratio of the graphs' likelihoods with those blanks summed out.
"""

from typing import NamedTuple

import numpy as np

from mcmcdag.imputation.gibbs import (
    bears_on_chosen,
    choose_family,
    draw_blanks,
    draw_chosen,
)
from mcmcdag.imputation.model import PROPOSE, RETRACE, Completion, RowModel, Scratch, new_scratch
from mcmcdag.imputation.scores import counted_score
from mcmcdag.jit import kernel, unsigned
from mcmcdag.streams import below


class Redraw(NamedTuple):
    """Room for a proposal.

    Attributes
    ----------
    offered, retraced : Completion
        X', and a copy that is led from there back to X. Only the nodes in `read` are up to date.
    scratch : Scratch
        Its chosen nodes are U. It also serves for the chain's other work on the blanks.
    versions : numpy.ndarray
        Those of X and of X'.
    read : numpy.ndarray
        Marks the members of the families in the ratio.
    """

    offered: Completion
    retraced: Completion
    scratch: Scratch
    versions: np.ndarray
    read: np.ndarray


def new_redraw(model: RowModel, completion: Completion, most_parents: int) -> Redraw:
    """Allocate room for proposals from tables that differ from `completion` in their blanks."""
    offered, retraced = (Completion(*map(np.copy, completion)) for _ in range(2))
    scratch = new_scratch(model, most_parents)
    return Redraw(offered, retraced, scratch, np.zeros(2, np.int64), np.empty_like(scratch.chosen))


@kernel(allocates=False)
def propose_blanks(
    model: RowModel,
    completion: Completion,
    redraw: Redraw,
    old: np.ndarray,
    new: np.ndarray,
    stream: np.ndarray,
) -> float:
    """Fill ``redraw.offered``, and return log w. Each graph has a padded row of parents a node.

    The scratch is left for scoring the offer, until `take_blanks` or `refuse_blanks`.
    """
    _choose_nodes(model, redraw, old, new)
    scratch, log_ratio, backwards = redraw.scratch, 0.0, below(stream, 2) == 1
    redraw.versions[0] = scratch.version[0]
    for purpose in range(PROPOSE, RETRACE + 1):
        there = purpose == PROPOSE
        table, graph = (redraw.offered, new) if there else (redraw.retraced, old)
        _copy_blanks(model, completion if there else redraw.offered, table, redraw.read)
        own = -draw_chosen(
            model, table, scratch, graph, purpose, backwards == there, completion, stream
        )
        if there:
            redraw.versions[1] = scratch.version[0]
        else:
            scratch.version[0] = redraw.versions[0]
        for child in range(len(graph)):
            if bears_on_chosen(model, scratch, graph, child):
                own += counted_score(model, table, scratch, child, child)
        log_ratio += own if there else -own
    scratch.version[0] = redraw.versions[1]
    return log_ratio


@kernel(inline=True)
def take_blanks(model: RowModel, completion: Completion, redraw: Redraw) -> None:
    """Give `completion` the blanks that were last proposed."""
    _copy_blanks(model, redraw.offered, completion, redraw.scratch.chosen)


@kernel(inline=True)
def refuse_blanks(redraw: Redraw) -> None:
    """Go back to the blanks from before the last proposal."""
    redraw.scratch.version[0] = redraw.versions[0]


@kernel(allocates=False)
def measure_change(
    model: RowModel,
    completion: Completion,
    redraw: Redraw,
    old: np.ndarray,
    new: np.ndarray,
    ratios: np.ndarray,
    stream: np.ndarray,
) -> None:
    """Go to and fro between two graphs, and fill a row of `ratios` with each round trip's log w."""
    draw_blanks(model, completion, redraw.scratch, old, stream)
    for trip in range(len(ratios)):
        for way in range(2):
            ratios[trip, way] = propose_blanks(model, completion, redraw, old, new, stream)
            take_blanks(model, completion, redraw)
            old, new = new, old


@kernel(inline=True)
def _choose_nodes(model: RowModel, redraw: Redraw, old: np.ndarray, new: np.ndarray) -> None:
    scratch, (nodes, width) = redraw.scratch, old.shape
    for node in range(nodes):
        scratch.chosen[node] = redraw.read[node] = False
    for node in range(nodes):
        for place in range(width):
            if old[node, place] != new[node, place]:
                choose_family(scratch, old, node)
                choose_family(scratch, new, node)
                break
    for node in range(nodes):
        if bears_on_chosen(model, scratch, old, node):
            redraw.read[node] = True
            for parent in old[node]:
                if parent >= 0:
                    redraw.read[parent] = True


@kernel(allocates=False)
def _copy_blanks(model: RowModel, source: Completion, copy: Completion, nodes: np.ndarray) -> None:
    for node in range(len(nodes)):
        if not nodes[node]:
            continue
        rows = model.blank_rows[model.blank_starts[node] : model.blank_starts[node + 1]]
        for row in rows:
            copy.codes[node, unsigned(row)] = source.codes[node, unsigned(row)]
        for column in range(model.column_starts[node], model.column_starts[node + 1]):
            for row in rows:
                copy.values[column, unsigned(row)] = source.values[column, unsigned(row)]
