"""The normal log likelihood of the terms of a set of columns, less the costs of its links.

Categories count here as normal too, so the value does not depend on the order of the members. That
of the ordered members given the categories is the whole set's less its categories'. Several
imputations of a table are factored at once, each in a lane of `mcmcdag.lanes`.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from mcmcdag.jit import kernel, unsigned
from mcmcdag.lanes import (
    difference,
    lanes_of,
    load,
    log,
    ones,
    product,
    reciprocal_root,
    store,
    total,
)
from mcmcdag.models.scorer import set_size

# A category with more levels than this is factored first, where its terms are orthogonal.
_MANY_LEVELS = 12
# This many pivots are multiplied, to spare logarithms. Each would need to be 1e-19 to underflow.
_PIVOTS_A_LOG = 16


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
    """

    starts: np.ndarray
    widths: np.ndarray
    nominal: np.ndarray
    turns: np.ndarray
    keys: np.ndarray

    @classmethod
    def of(cls, widths: np.ndarray, nominal: np.ndarray) -> Self:
        """Lay out columns whose terms follow each other."""
        turns = -widths * (nominal & (widths > _MANY_LEVELS))
        keys = np.random.PCG64(0).random_raw(len(widths)).view(np.int64) * nominal
        return cls(np.cumsum(widths) - widths, widths, nominal, turns, keys)


class Normal(NamedTuple):
    """What the score needs of some rows. The last axis of each part runs over imputations.

    Attributes
    ----------
    covariance : numpy.ndarray
        Of all terms.
    costs : numpy.ndarray
        Of the link between each two columns.
    crowding : numpy.ndarray
        The cost of each number of terms.
    half_rows : tuple of float
        Half of what the rows count for. As a tuple, it fixes the number of lanes in a kernel.
    """

    covariance: np.ndarray
    costs: np.ndarray
    crowding: np.ndarray
    half_rows: tuple[float, ...]

    @classmethod
    def of(
        cls, covariance: np.ndarray, costs: np.ndarray, crowding: np.ndarray, rows: float
    ) -> Self:
        """Describe one table."""
        covariance, costs = np.ascontiguousarray(covariance), np.ascontiguousarray(costs)
        return cls(covariance[..., None], costs[..., None], crowding[:, None], (float(rows) / 2,))

    @classmethod
    def joined(cls, normals: Sequence[Self]) -> Self:
        """Describe several tables with the same layout."""
        *arrays, half_rows = zip(*normals, strict=True)
        covariance, costs, crowding = (np.concatenate(each, axis=-1) for each in arrays)
        return cls(covariance, costs, crowding, sum(half_rows, ()))


class NormalTerms(NamedTuple):
    """For each set: its mean value, the key of its categories, and whether it has others."""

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
    lanes = len(normal.half_rows)
    width = int(np.sort(layout.widths)[::-1][:size].sum())
    members, factored = np.empty((2, size), np.uint64)
    terms, free_terms = np.zeros((2, size + 1), np.int64)
    rows, places = np.empty((width, width, lanes)), np.empty(width, np.uint64)
    factor = _Factor(rows, places, factored, np.zeros((size + 1, lanes)), terms, free_terms)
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
    turns, known, like = layout.turns, 0, lanes_of(normal.half_rows)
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
        crowding = load(like, normal.crowding, (factor.free_terms[size],))
        value = difference(load(like, factor.values, (size,)), crowding)
        found.values[row], known = total(value) / len(normal.half_rows), size


@kernel(inline=True)
def _add_member(normal: Normal, layout: Layout, factor: _Factor, i: int) -> None:
    """Factor the terms of member `i`, after those of the members before it."""
    member, leader, half_rows = factor.members[i], factor.members[0], lanes_of(normal.half_rows)
    first, width = factor.terms[i], layout.widths[member]
    diagonal = layout.widths[leader] if layout.nominal[leader] else 0
    value, pivots = load(half_rows, factor.values, (i,)), ones(half_rows)
    for term in range(width):
        factor.places[first + term] = layout.starts[member] + term
        pivot = _add_term(normal, factor.places, first + term, diagonal, factor.rows)
        pivots = product(pivots, pivot)
        if term == width - 1 or (term + 1) % _PIVOTS_A_LOG == 0:
            value, pivots = difference(value, product(half_rows, log(pivots))), ones(pivots)
    for j in range(i):
        value = difference(value, load(value, normal.costs, (member, factor.members[j])))
    store(value, factor.values, (i + 1,))
    factor.terms[i + 1] = first + width
    factor.free_terms[i + 1] = factor.free_terms[i] + width - layout.nominal[member]


@kernel(inline=True)
def _add_term(
    normal: Normal, places: np.ndarray, i: int, diagonal: int, rows: np.ndarray
) -> np.ndarray:
    """Fill row `i` of a factor whose first `diagonal` terms are orthogonal; return its pivot."""
    own, like = places[i], lanes_of(normal.half_rows)
    pivot = load(like, normal.covariance, (own, own))
    for j in range(i if i >= diagonal else 0):
        entry = load(like, normal.covariance, (own, places[j]))
        for k in range(j if j >= diagonal else 0):
            entry = difference(entry, product(load(like, rows, (i, k)), load(like, rows, (j, k))))
        entry = product(entry, load(like, rows, (j, j)))
        store(entry, rows, (i, j))
        pivot = difference(pivot, product(entry, entry))
    store(reciprocal_root(pivot), rows, (i, i))
    return pivot
