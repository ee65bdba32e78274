"""The weight of a node's parent sets that lie within a set of predecessors, among up to 63 nodes.

Each node's sets are ranked by weight, 64 to a word. For every variable, a word marks the sets that
hold it, so one pass over the variables that are not allowed rules on 64 sets at once. Vector
instructions make that pass over several words, to skip those in which no set is allowed.
The nodes may be part of a larger graph, whose other nodes are always allowed as parents.
"""

import math
from typing import NamedTuple

import numpy as np

from mcmcdag.cache.families import Families, bits_among
from mcmcdag.jit import kernel, lowest_bit, unsigned
from mcmcdag.mcmc.masks import WORDS, unfilled_words

MOST_NODES = 63
# A dense table has so many light sets that a depth of 10 leaves one graph in 60 without cover.
_DEPTH = 15.0
# What an order counts for, each time that a node lacks the one just before it as a parent.
UNLINKED = 0.25


class RankedSets(NamedTuple):
    """Every node's parent sets, heaviest first, in whole words. Padding has no weight.

    Attributes
    ----------
    nodes, starts : numpy.ndarray
        Each node's number in the whole graph, and its first word.
    rows, members, log_weights : numpy.ndarray
        Word by bit: the family's row, its parents as a bit set, and its log weight.
    shares : numpy.ndarray
        Word by bit: its weight, as a share of the first in the word.
    holders : numpy.ndarray
        Variable by word: the sets that hold the variable. `WORDS` of padding follow.
    leaders : numpy.ndarray
        By word: the log weight of its first set.
    masks, own_weights : numpy.ndarray
        By family row: the parents as a bit set, and the log weight.
    depth : float
        Sets that lie this far below the heaviest one allowed, in log weight, are not counted.
    """

    nodes: np.ndarray
    starts: np.ndarray
    rows: np.ndarray
    members: np.ndarray
    log_weights: np.ndarray
    shares: np.ndarray
    holders: np.ndarray
    leaders: np.ndarray
    masks: np.ndarray
    own_weights: np.ndarray
    depth: float = _DEPTH


def rank_sets(families: Families, log_weights: np.ndarray, nodes: np.ndarray) -> RankedSets:
    """Arrange the `families` of `nodes` for `scan_sets`."""
    masks = bits_among(families.parents, nodes)
    starts = np.concatenate([[0], np.cumsum(-(-np.diff(families.offsets)[nodes] // 64))])
    rows = np.full(64 * starts[-1], -1, np.int32)
    for start, node in zip(64 * starts, nodes, strict=False):
        first, stop = families.offsets[node : node + 2]
        rows[start : start + stop - first] = first + np.argsort(
            -log_weights[first:stop], kind="stable"
        )
    rows = rows.reshape(-1, 64)
    ranked = np.where(rows >= 0, log_weights[rows], -np.inf)
    members = masks[rows]
    holders = np.zeros((len(nodes), len(rows) + WORDS), np.int64)
    for variable, words in enumerate(holders):
        held = members.ravel() & (1 << variable) != 0
        words[:-WORDS] = np.packbits(held, bitorder="little").view(np.int64)
    shares, leaders = np.exp(ranked - ranked[:, :1]), ranked[:, 0].copy()
    return RankedSets(
        nodes, starts, rows, members, ranked, shares, holders, leaders, masks, log_weights
    )


@kernel(inline=True)
def banned_parents(sets: RankedSets, node: int, allowed: int) -> int:
    """Return the variables that are not `allowed`. The node itself keeps them from being none."""
    return ~allowed & ((1 << len(sets.nodes)) - 1) | 1 << node


@kernel(inline=True)
def sets_without(sets: RankedSets, word: int, banned: int) -> int:
    """Mark the sets of this word that hold no `banned` variable."""
    held = 0
    while banned:
        held |= sets.holders[unsigned(lowest_bit(banned)), unsigned(word)]
        banned &= banned - 1
    return ~held


@kernel(allocates=False)
def scan_sets(
    sets: RankedSets,
    node: int,
    allowed: int,
    last_nodes: np.ndarray,
    last_chances: np.ndarray,
    level: float,
) -> tuple[float, float, int]:
    """Add up the weights of the node's sets within `allowed`, until the log sum passes `level`.

    The node just before is one of `last_nodes`, with `last_chances`. A set's weight is multiplied
    by `UNLINKED` if it lacks that node, and so here by the mean of that factor.

    Returns the log sum, the least log weight that counts, and the row of the last set added.
    """
    banned, stop = banned_parents(sets, node, allowed), sets.starts[node + 1]
    top, floor, total, enough, row = -math.inf, -math.inf, 0.0, math.inf, -1
    for first in range(sets.starts[node], stop, WORDS):
        if sets.leaders[unsigned(first)] < floor:
            break
        words = unfilled_words(sets.holders, first, banned)
        while words and first + lowest_bit(words) < stop:
            word, words = unsigned(first + lowest_bit(words)), words & (words - 1)
            if sets.leaders[word] < floor:
                break
            # A word can span more than a float's range, so the first sum is made without `shares`.
            fits, direct = sets_without(sets, word, banned), row < 0
            scale = 0.0 if direct else math.exp(sets.leaders[word] - top)
            while fits:
                bit, fits = unsigned(lowest_bit(fits)), fits & (fits - 1)
                weight = sets.log_weights[word, bit]
                if weight < floor or weight == -math.inf:
                    break
                if row < 0:
                    top, floor = weight, weight - sets.depth
                    enough = math.exp(min(level - weight, 50.0))
                members, linked = sets.members[word, bit], 0.0
                for last in range(len(last_nodes)):
                    linked += last_chances[last] * (members >> last_nodes[last] & 1)
                share = math.exp(weight - top) if direct else scale * sets.shares[word, bit]
                total += share * (UNLINKED + (1 - UNLINKED) * linked)
                row = sets.rows[word, bit]
                if total > enough:
                    return level, floor, row
    return (top + math.log(total), floor, row) if row >= 0 else (-math.inf, math.inf, row)
