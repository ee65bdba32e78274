"""Listing and numbering subsets, by size and then in lexicographic order."""

import math

import numpy as np

from mcmcdag.graph.constraints import ParentRules
from mcmcdag.jit import kernel, unsigned
from mcmcdag.models.scorer import set_size


def count_subsets(members: int, largest: int) -> int:
    """Count the subsets of up to `largest` of `members` things."""
    if largest >= members:
        return 1 << members
    return sum(math.comb(members, size) for size in range(largest + 1))


def doubling_members(members: int, largest: int) -> int:
    """Return how many members have about twice as many subsets as `members` have."""
    more, most = members + 1, 2 * count_subsets(members, largest)
    while more < 2 * members and count_subsets(more + 1, largest) <= most:
        more += 1
    return more


def subsets(members: np.ndarray, largest: int, width: int) -> np.ndarray:
    """List the subsets of up to `largest` members, as rows of `width` padded with -1."""
    rows = np.full((count_subsets(len(members), largest), width), -1, np.int16)
    _fill_subsets(members.astype(np.int16), rows, np.empty(width, np.int64))
    return rows


def with_members(rows: np.ndarray, members: np.ndarray, width: int) -> np.ndarray:
    """Add `members` to each row, and return ascending rows of `width` padded with -1."""
    joined = np.full((len(rows), rows.shape[1] + len(members) + width), -1, np.int16)
    joined[:, : rows.shape[1]] = rows
    joined[:, joined.shape[1] - len(members) :] = members
    # Read as unsigned, the padding sorts last.
    joined.view(np.uint16).sort(axis=1)
    return np.ascontiguousarray(joined[:, :width])


def parent_sets(rules: ParentRules, child: int, room: int, width: int) -> np.ndarray:
    """List every parent set of `child` with up to `room` optional parents."""
    rows = subsets(np.flatnonzero(rules.optional[:, child]), room, width)
    required = np.flatnonzero(rules.required[:, child])
    return with_members(rows, required, width) if len(required) else rows


def binomials(members: int, largest: int) -> np.ndarray:
    """Tabulate ``comb(n, k)`` for n up to `members` and k up to `largest`."""
    table = np.zeros((members + 1, largest + 1), np.int64)
    table[:, 0] = 1
    for size in range(1, largest + 1):
        table[1:, size] = np.cumsum(table[:-1, size - 1])
    return table


@kernel(allocates=False)
def family_differences(
    terms: np.ndarray, choose: np.ndarray, child: int, parents: np.ndarray, scores: np.ndarray
) -> None:
    """Score families as ``F(parents + child) - F(parents)``, given F of every subset in order."""
    top = len(choose) - 2
    for row in range(len(parents)):
        size = set_size(parents, row)
        # Start at the last subset of each size, and step back over those that come later.
        without = -1
        for smaller in range(size + 1):
            without += choose[top + 1, smaller]
        within = without + choose[top + 1, size + 1]
        before = 0
        for place in range(size):
            parent = parents[row, place]
            below = 1 if parent < child else 0
            without -= choose[unsigned(top - parent), unsigned(size - place)]
            within -= choose[unsigned(top - parent), unsigned(size - place + below)]
            before += below
        within -= choose[top - child, unsigned(size + 1 - before)]
        scores[row] = terms[unsigned(within)] - terms[unsigned(without)]


@kernel(allocates=False)
def _fill_subsets(members: np.ndarray, rows: np.ndarray, chosen: np.ndarray) -> None:
    size = 0
    for row in range(1, len(rows)):
        moved = size - 1
        while moved >= 0 and chosen[moved] == len(members) - size + moved:
            moved -= 1
        if moved < 0:
            size += 1
            moved = 0
            chosen[0] = -1
        chosen[moved] += 1
        for place in range(moved + 1, size):
            chosen[place] = chosen[place - 1] + 1
        for place in range(size):
            rows[row, place] = members[chosen[place]]
