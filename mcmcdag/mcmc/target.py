"""The distribution that the chains sample, at every power, arranged for fast sums.

A family's log weight is split into the *gain* of its core (see `mcmcdag.cache.pruning`) and
the *penalty* for its other parents. At power ``b`` it has log weight ``b * gain + penalty``.
Moves that redraw whole sets need no needless parent to cross a barrier, so those stay as rare
on a hot rung as in the posterior. That keeps hot graphs sparse, and neighbouring rungs alike.
"""

from typing import NamedTuple

import numpy as np

from mcmcdag.cache.families import Families, FamilyIndex, index_families
from mcmcdag.jit import kernel
from mcmcdag.mcmc.masks import STRETCH

# Whatever lies below this counts as gain, so that exp(penalty) cannot underflow.
_LOWEST_PENALTY = -50.0
# What the light sets of a bundle may weigh together, as a share of its head.
_BUNDLE_SHARE = 0.2
_MARKED = 32


class Lists(NamedTuple):
    """For each node, and each node with a required parent, its families by falling gain.

    An entry is a bundle: a head, with light supersets that have the same gain. Most families
    are such supersets, so lists are short; and no part depends on the power.

    Attributes
    ----------
    starts : numpy.ndarray
        The list for `node` and `required` (or -1) begins at ``node * (n + 1) + required + 1``.
    heads : numpy.ndarray
        The head's parents, as a padded row.
    marked, masks : numpy.ndarray
        The same as one word. Past 64 nodes, only the commonest parents of each node have a bit,
        and `marked` lists them. A stretch of padding follows the masks.
    common : numpy.ndarray
        The bits that all masks share, in each `STRETCH` of entries.
    gains, masses, remaining : numpy.ndarray
        The bundle's gain, its sum of exp(penalty), and that sum from here to the list's end.
    bundles : numpy.ndarray
        Where each entry begins in `members`.
    members, cumulative : numpy.ndarray
        Family rows, head first, with the running sum of exp(penalty) within their bundle.
    """

    starts: np.ndarray
    heads: np.ndarray
    marked: np.ndarray
    masks: np.ndarray
    common: np.ndarray
    gains: np.ndarray
    masses: np.ndarray
    remaining: np.ndarray
    bundles: np.ndarray
    members: np.ndarray
    cumulative: np.ndarray


class Target(NamedTuple):
    """Everything that the moves read. `parents` is as in `Families`."""

    parents: np.ndarray
    gains: np.ndarray
    penalties: np.ndarray
    lookup: FamilyIndex
    lists: Lists

    def log_weights(self) -> np.ndarray:
        """Return each family's log weight on the first rung."""
        return self.gains + self.penalties


def build_target(families: Families, log_weights: np.ndarray, cores: np.ndarray) -> Target:
    """Arrange families for sampling. With each its own core, a power heats the whole weight."""
    penalties = np.maximum(log_weights - log_weights[cores], _LOWEST_PENALTY)
    gains = np.where(penalties > _LOWEST_PENALTY, log_weights[cores], log_weights - penalties)
    lists = _build_lists(families, gains, penalties)
    return Target(families.parents, gains, penalties, index_families(families), lists)


def _build_lists(families: Families, gains: np.ndarray, penalties: np.ndarray) -> Lists:
    nodes = len(families.offsets) - 1
    ranked = np.concatenate(
        [
            start + np.lexsort((-penalties[start:stop], -gains[start:stop]))
            for start, stop in zip(families.offsets[:-1], families.offsets[1:], strict=True)
        ]
    )
    own_lists = families.children * (nodes + 1)
    sizes = np.empty((nodes, nodes + 1), np.int64)
    for node, parents in enumerate(np.split(families.parents, families.offsets[1:-1])):
        sizes[node] = np.bincount(parents.ravel() + 1, minlength=nodes + 1)
        sizes[node, 0] = len(parents)
    bounds = np.concatenate([[0], np.cumsum(sizes)])
    listed = np.empty(bounds[-1], np.int32)
    _fill_lists(families.parents, own_lists, ranked, bounds[:-1].copy(), listed)

    members, cumulative = np.empty_like(listed), np.empty(len(listed))
    is_head = np.zeros(len(listed), np.bool_)
    _bundle(
        families.parents, gains, np.exp(penalties), bounds, listed, members, cumulative, is_head
    )
    bundles = np.append(np.flatnonzero(is_head), len(listed))
    starts = np.searchsorted(bundles, bounds)
    masses = cumulative[bundles[1:] - 1]
    remaining = masses.copy()
    _sum_backwards(starts, remaining)

    head_rows = members[bundles[:-1]]
    marked, masks = _mark(families, head_rows, starts[:: nodes + 1])
    common = np.bitwise_and.reduceat(masks, np.arange(0, len(masks), STRETCH))
    return Lists(
        starts,
        families.parents.take(head_rows, axis=0),
        marked,
        np.pad(masks, (0, STRETCH)),
        common,
        gains.take(head_rows),
        masses,
        remaining,
        bundles,
        members,
        cumulative,
    )


def _mark(
    families: Families, head_rows: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Choose the parents that have a bit in each node's masks, and build the heads' masks."""
    nodes = len(bounds) - 1
    marked = np.empty((nodes, _MARKED if nodes > 64 else 0), np.int16)
    masks = np.empty(len(families.parents), np.int64)
    for node in range(nodes):
        chosen, own = np.arange(nodes), slice(*families.offsets[node : node + 2])
        if nodes > 64:
            heads = families.parents[head_rows[bounds[node] : bounds[node + 1]]]
            counts = np.bincount(heads[heads >= 0], minlength=nodes)
            marked[node] = chosen = np.argsort(-counts, kind="stable")[:_MARKED]
        # The extra place answers for the padding of a row.
        bits = np.zeros(nodes + 1, np.int64)
        bits[chosen] = 1 << np.arange(len(chosen), dtype=np.int64)
        masks[own] = np.bitwise_or.reduce(bits.take(families.parents[own].T))
    return marked, masks.take(head_rows)


@kernel(allocates=False)
def _fill_lists(
    parents: np.ndarray,
    own_lists: np.ndarray,
    ranked: np.ndarray,
    ends: np.ndarray,
    listed: np.ndarray,
) -> None:
    """Append each family in turn to its node's list, and to the list for each of its parents."""
    for family in ranked:
        for place in range(-1, parents.shape[1]):
            required = -1 if place < 0 else parents[family, place]
            if place < 0 or required >= 0:
                listed[ends[own_lists[family] + required + 1]] = family
                ends[own_lists[family] + required + 1] += 1


@kernel(inline=True)
def _is_subset(parents: np.ndarray, inner: int, outer: int) -> bool:
    matched = 0
    for place in range(parents.shape[1]):
        if parents[inner, matched] < 0:
            return True
        matched += parents[outer, place] == parents[inner, matched]
    return matched == parents.shape[1] or parents[inner, matched] < 0


@kernel(allocates=False)
def _bundle(
    parents: np.ndarray,
    gains: np.ndarray,
    masses: np.ndarray,
    bounds: np.ndarray,
    listed: np.ndarray,
    members: np.ndarray,
    cumulative: np.ndarray,
    is_head: np.ndarray,
) -> None:
    """Within each run of equal gain, put the lightest supersets of the first set behind it."""
    for number in range(len(bounds) - 1):
        start = bounds[number]
        while start < bounds[number + 1]:
            head, stop = listed[start], start + 1
            while stop < bounds[number + 1] and gains[listed[stop]] == gains[head]:
                stop += 1
            members[start], cumulative[start], is_head[start] = head, masses[head], True
            bundled, alone = start, stop
            for place in range(stop - 1, start, -1):
                family = listed[place]
                mass = cumulative[bundled] + masses[family]
                if mass <= (1 + _BUNDLE_SHARE) * masses[head] and _is_subset(parents, head, family):
                    bundled += 1
                    members[bundled], cumulative[bundled] = family, mass
                else:
                    alone -= 1
                    members[alone], cumulative[alone], is_head[alone] = family, masses[family], True
            start = stop


@kernel(allocates=False)
def _sum_backwards(starts: np.ndarray, values: np.ndarray) -> None:
    for number in range(len(starts) - 1):
        for entry in range(starts[number + 1] - 2, starts[number] - 1, -1):
            values[entry] += values[entry + 1]
