"""The sums of products among a family's possible terms, each found only once it is needed.

Seven ratings have 525 terms of interaction. To try one pair takes only its products with itself and
with the terms in use, and each row of the table lies in a single cell of each pair.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mcmcdag.models.cases import Cases

# Up to so many indicators, a dense matrix is quicker to build than a sparse one.
_FEW_INDICATORS = 16


class TermProducts:
    """The Gram matrix of some ordinary terms, followed by sets of indicators that never overlap.

    Rows are made about independent, as if groups differed as much as the rows within them.

    Parameters
    ----------
    terms : numpy.ndarray
        Term by row.
    cells : numpy.ndarray
        Row by set: the indicator of that set which is 1, counted from 1, or else 0.
    widths : list of int
        The number of indicators in each set.
    child : Cases
        For the weights and the groups of the rows.

    Attributes
    ----------
    gram : numpy.ndarray
        Right among the ordinary terms, within each set, and for whatever `complete` was given.
        Its last row and column are zero, and answer for padding.
    """

    def __init__(
        self, terms: np.ndarray, cells: np.ndarray, widths: list[int], child: Cases
    ) -> None:
        self._terms, self._child = terms, child
        first, size = len(terms), len(terms) + sum(widths)
        self._unknown = np.full(size, bool(widths))
        self.gram = np.zeros((size + 1, size + 1))
        self.gram[:first, :first] = terms @ self.weighted(terms).T
        starts = np.cumsum([0, *widths])
        # Each set has a place more, for the rows in which none of its indicators is 1.
        self._cells = cells + (starts[:-1] + np.arange(len(widths))).astype(np.int32)
        self._sets = np.repeat(np.arange(len(widths)), widths)
        self._places = np.arange(starts[-1]) + self._sets + 1
        self._indicators = _indicators(self._cells, starts[-1] + len(widths))
        own = np.arange(first, size)
        self.gram[own, own] = (self._indicators @ child.weights)[self._places]
        if child.groups is not None:
            for at, (start, width) in enumerate(zip(first + starts, widths, strict=False)):
                block = slice(start, start + width)
                self.gram[block, block] -= self._between_groups(cells[:, at], width)

    def weighted(self, matrix: np.ndarray) -> np.ndarray:
        """Return what takes the place of `matrix`, which has a last axis of rows, in a product."""
        _, weights, groups = self._child
        if groups is not None:
            shrunk_sizes = 1 + np.bincount(groups, weights)
            means = np.array([np.bincount(groups, weights * row) for row in matrix]) / shrunk_sizes
            matrix = matrix - means[:, groups]
        return matrix * weights

    def with_every_term(self, weighted: np.ndarray) -> np.ndarray:
        """Return the products of every term, and of the padding, with each line of `weighted`."""
        by_cell = (self._indicators @ weighted.T)[self._places]
        return np.vstack([self._terms @ weighted.T, by_cell, np.zeros(len(weighted))])

    def complete(self, wanted: Iterable[int]) -> None:
        """Find the products of these terms with all the others."""
        if fresh := [term for term in wanted if self._unknown[term]]:
            products = self.with_every_term(self.weighted(np.array(list(map(self._term, fresh)))))
            self.gram[:, fresh], self.gram[fresh] = products, products.T
            self._unknown[fresh] = False

    def _term(self, term: int) -> np.ndarray:
        at = term - len(self._terms)
        return self._terms[term] if at < 0 else self._cells[:, self._sets[at]] == self._places[at]

    def _between_groups(self, cells: np.ndarray, width: int) -> np.ndarray:
        """Return the part of a set's products with itself that the groups account for."""
        _, weights, groups = self._child
        assert groups is not None
        sizes = np.bincount(groups, weights)
        totals = np.bincount(groups * (width + 1) + cells, weights, len(sizes) * (width + 1))
        totals = totals.reshape(len(sizes), -1)[:, 1:]
        return totals.T / (1 + sizes) @ totals


def _indicators(cells: np.ndarray, count: int) -> Any:
    """Return a matrix, place by row, with a 1 in each place that a row of `cells` names."""
    rows, sets = cells.shape
    if count <= _FEW_INDICATORS:
        matrix = np.zeros((count, rows))
        matrix[cells.T, np.arange(rows)] = 1
        return matrix
    from scipy.sparse import csc_array

    starts = np.arange(0, cells.size + 1, sets, dtype=np.int32)
    return csc_array((np.ones(cells.size), cells.ravel(), starts), (count, rows))
