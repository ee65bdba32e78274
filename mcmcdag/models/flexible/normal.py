"""The normal log likelihood of the terms of a set of columns, less the costs of its links.

Categories count here as normal too, so the value does not depend on the order of the members. That
of the ordered members given the categories is the whole set's less its categories'.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from mcmcdag.jit import kernel, unsigned
from mcmcdag.models.scorer import set_size

# A category with more levels than this is factored first, where its terms are orthogonal.
_MANY_LEVELS = 12
# Pivots are multiplied, to spare logarithms, until their product is this far from 1.
_TINY = 1e-200


class Layout(NamedTuple):
    """What each column is in a set.

    Attributes
    ----------
    starts, widths : numpy.ndarray
        Where its terms begin, and how many they are.
    nominal : numpy.ndarray
        Whether it is a category.
    turns : numpy.ndarray
        Members are factored in this order, and else as they are given.
    keys : numpy.ndarray
        Random for a category, and 0 for another column.
    costs : numpy.ndarray
        The cost of its link with each other column.
    """

    starts: np.ndarray
    widths: np.ndarray
    nominal: np.ndarray
    turns: np.ndarray
    keys: np.ndarray
    costs: np.ndarray

    @classmethod
    def of(cls, widths: np.ndarray, nominal: np.ndarray, costs: np.ndarray) -> Self:
        """Lay out columns whose terms follow each other."""
        turns = -widths * (nominal & (widths > _MANY_LEVELS))
        keys = np.random.PCG64(0).random_raw(len(widths)).view(np.int64) * nominal
        return cls(np.cumsum(widths) - widths, widths, nominal, turns, keys, costs)


class Normal(NamedTuple):
    """The covariance of all terms in some rows, and what those rows count for."""

    covariance: np.ndarray
    rows: float
    crowding: np.ndarray


class NormalTerms(NamedTuple):
    """For each set: its value, the key of its categories, and whether it has ordered members."""

    values: np.ndarray
    keys: np.ndarray
    ordered: np.ndarray


class _Factor(NamedTuple):
    """A Cholesky factor. Entry k of the last three is for the first k of its members."""

    rows: np.ndarray  # with the reciprocals of its diagonal
    places: np.ndarray  # the term in each row
    members: np.ndarray
    values: np.ndarray
    terms: np.ndarray
    free_terms: np.ndarray


def normal_terms(normal: Normal, layout: Layout, sets: np.ndarray, every: bool) -> NormalTerms:
    """Find the value of padded sets. Without `every`, those of categories alone are left at 0."""
    size, count = sets.shape[1], len(sets)
    width = int(np.sort(layout.widths)[::-1][:size].sum())
    members, factored = np.empty((2, size), np.uint64)
    terms, free_terms = np.zeros((2, size + 1), np.int64)
    rows, places = np.empty((width, width)), np.empty(width, np.uint64)
    factor = _Factor(rows, places, factored, np.zeros(size + 1), terms, free_terms)
    found = NormalTerms(np.zeros(count), np.empty(count, np.int64), np.empty(count, bool))
    _fill_terms(normal, layout, sets, every, members, factor, found)
    return found


@kernel(allocates=False)
def _fill_terms(
    normal: Normal,
    layout: Layout,
    sets: np.ndarray,
    every: bool,
    members: np.ndarray,
    factor: _Factor,
    found: NormalTerms,
) -> None:
    """Extend the factor from the previous set's, which often differs only in its last member."""
    turns, known = layout.turns, 0
    for row in range(len(sets)):
        size, key, ordered = set_size(sets, row), 0, False
        for i in range(size):
            member, at = unsigned(sets[row, i]), i
            while turns[member] and at and turns[members[at - 1]] > turns[member]:
                members[at] = members[at - 1]
                at -= 1
            members[unsigned(at)] = member
            key ^= layout.keys[member]
            ordered |= not layout.nominal[member]
        found.keys[row], found.ordered[row] = key, ordered
        if not (ordered or every):
            continue
        shared, most = 0, min(size, known)
        while shared < most and members[unsigned(shared)] == factor.members[unsigned(shared)]:
            shared += 1
        for i in range(shared, size):
            factor.members[i] = members[i]
            _add_member(normal, layout, factor, i)
        found.values[row] = factor.values[size] - normal.crowding[factor.free_terms[size]]
        known = size


@kernel(inline=True)
def _add_member(normal: Normal, layout: Layout, factor: _Factor, i: int) -> None:
    """Factor the terms of member `i`, after those of the members before it."""
    member, leader = factor.members[i], factor.members[0]
    first, width = factor.terms[i], layout.widths[member]
    diagonal = layout.widths[leader] if layout.nominal[leader] else 0
    value, pivots = factor.values[i], 1.0
    for term in range(first, first + width):
        factor.places[term] = layout.starts[member] + term - first
        pivots *= _add_term(normal.covariance, factor.places, term, diagonal, factor.rows)
        if term == first + width - 1 or not _TINY < pivots < 1 / _TINY:
            value, pivots = value - normal.rows / 2 * math.log(pivots), 1.0
    for j in range(i):
        value -= layout.costs[member, factor.members[j]]
    factor.values[i + 1], factor.terms[i + 1] = value, first + width
    factor.free_terms[i + 1] = factor.free_terms[i] + width - layout.nominal[member]


@kernel(inline=True)
def _add_term(
    covariance: np.ndarray, places: np.ndarray, i: int, diagonal: int, rows: np.ndarray
) -> float:
    """Fill row `i` of a factor whose first `diagonal` terms are orthogonal; return its pivot."""
    own, new = covariance[places[i]], rows[i]
    pivot = own[places[i]]
    for j in range(i if i >= diagonal else 0):
        entry = own[places[j]]
        for k in range(j if j >= diagonal else 0):
            entry -= new[k] * rows[j, k]
        new[j] = entry = entry * rows[j, j]
        pivot -= entry * entry
    new[i] = 1 / math.sqrt(pivot)
    return pivot
