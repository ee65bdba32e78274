"""MC3 (Madigan and York 1995): add, delete or reverse one edge.

Pick an ordered pair (i, j). Delete i -> j if it is present, reverse j -> i if that is, and
otherwise add i -> j. The proposal is symmetric, so the ratio is that of the graphs' weights.
"""

import math
from typing import NamedTuple

import numpy as np

from mcmcdag.cache.families import toggle_parent
from mcmcdag.jit import kernel, unsigned
from mcmcdag.mcmc.state import (
    Graph,
    Proposal,
    Reach,
    contains,
    has_edge,
    reach_descendants,
    toggle_edge,
)
from mcmcdag.mcmc.target import Target
from mcmcdag.streams import accepts, below

MEMO_SLOTS = 1 << 13


class Memo(NamedTuple):
    """The outcome of recent lookups. Nearly every step is rejected, so the same ones recur.

    A slot's tag names a family and the parent toggled. It holds the row that this leads to, and
    the change in gain and in penalty: minus infinity if there is no such row.
    """

    tags: np.ndarray
    rows: np.ndarray
    changes: np.ndarray


@kernel(inline=True)
def _toggled(
    target: Target, graph: Graph, memo: Memo, parent: int, child: int, power: float
) -> tuple[int, float]:
    """Return the child's family with `parent` toggled, and the log ratio of their weights."""
    nodes, old = len(graph.families), graph.families[unsigned(child)]
    slot = unsigned((child * nodes + parent) & (MEMO_SLOTS - 1))
    tag = np.int64(old) * nodes + parent
    if memo.tags[slot] != tag:
        new = toggle_parent(target.lookup, child, old, parent)
        memo.tags[slot], memo.rows[slot] = tag, new
        memo.changes[slot, 0] = target.gains[new] - target.gains[old] if new >= 0 else -math.inf
        memo.changes[slot, 1] = target.penalties[new] - target.penalties[old]
    return memo.rows[slot], power * memo.changes[slot, 0] + memo.changes[slot, 1]


@kernel(inline=True)
def try_mc3(
    target: Target,
    graph: Graph,
    proposal: Proposal,
    power: float,
    reach: Reach,
    memo: Memo,
    stream: np.ndarray,
) -> int:
    """Propose and decide. Return how many nodes of `proposal` are to change: none if rejected."""
    nodes = len(graph.families)
    child = below(stream, nodes)
    parent = below(stream, nodes - 1)
    parent += parent >= child
    family, log_ratio = _toggled(target, graph, memo, parent, child, power)
    reverses = has_edge(graph, child, parent)
    if reverses:
        released, release_ratio = _toggled(target, graph, memo, child, parent, power)
        log_ratio += release_ratio
        proposal.order[0, 1], proposal.families[parent] = parent, released
    # The search for a cycle costs more than the ratio, so it comes second.
    if not accepts(stream, log_ratio):
        return 0
    if reverses:
        toggle_edge(graph, child, parent)
    reach_descendants(graph, child, reach, False)
    if reverses:
        toggle_edge(graph, child, parent)
    if contains(reach.reached, parent):
        return 0
    proposal.order[0, 0], proposal.families[child] = child, family
    return 2 if reverses else 1
