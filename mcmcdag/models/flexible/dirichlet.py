"""The evidence of the joint table of some categories.

Each table has a Dirichlet prior of its own, as in the quotient scores of Suzuki (2017) and Silander
and others (2018). BDeu's pseudo-count vanishes in a large table, so that it expects certainty,
favours links between rare findings and misses weak ones. Here it falls much more slowly.
"""

import copy
import math
from collections.abc import Sequence

import numpy as np

from mcmcdag.models.counting import Counting, pack_columns, table_sizes

PSEUDO_COUNT_POWER = 0.3
ROWS_A_CELL = 4


class JointTables:
    """Scores sets of categories, given as columns of codes with no unused value."""

    def __init__(
        self,
        codes: Sequence[np.ndarray],
        ess: float = 1.0,
        weight: float = 1.0,
        cases: np.ndarray | None = None,
    ) -> None:
        self.columns = pack_columns(tuple(codes), cases)
        self._ess, self._tables, self._weights = ess, [self.columns], [weight]

    @staticmethod
    def joined(several: Sequence["JointTables"]) -> "JointTables":
        """Return the mean over imputations of one table, which all have the same levels."""
        joined = copy.copy(several[0])
        joined._tables = [table for each in several for table in each._tables]
        joined._weights = [weight for each in several for weight in each._weights]
        return joined

    def terms(self, sets: np.ndarray, used: np.ndarray) -> np.ndarray:
        """Return the log marginal likelihood of each padded set, in the rows that are `used`."""
        from scipy.special import betaln

        # In the arrays that have two axes, the first runs over imputations.
        levels, rows = self.columns.levels, np.c_[self._weights] * self.columns.cases(used)
        if not rows.all():
            return np.zeros(len(sets))
        cells = table_sizes(levels, sets)
        # Few sizes occur, and these functions cost as much as counting a small table.
        sizes = np.unique(cells)
        size = np.searchsorted(sizes, cells)
        # In sparse tables the prior's total stays fixed. If it went on growing, a table would gain
        # from any further column, and sets of seven or more unrelated parents would win.
        filled = np.minimum(sizes, np.maximum(rows / ROWS_A_CELL, 1))
        alphas = (self._ess / filled) ** PSEUDO_COUNT_POWER * filled / sizes
        terms = (
            betaln(alphas * sizes, rows) - np.c_[[math.lgamma(each) for each in rows.flat]]
        ).take(size, axis=1)
        counting = Counting(self.columns, used, sets)
        for own, table, alpha, weight in zip(
            terms, self._tables, alphas, self._weights, strict=True
        ):
            own += counting.sums(table, alpha[size], weight)[0]
        # A table with more cells than rows predicts even chances without having to learn them.
        # Unless it is charged what learning costs, it beats the truth for an evenly spread child.
        sparse = np.flatnonzero(cells > rows.min())
        if len(sparse):
            learning = np.zeros((len(rows), len(levels) + 1))
            learning[:, :-1] = (levels - 1) / 2 * np.log(np.maximum(rows / levels, math.e))
            excess = np.log(np.maximum(cells[sparse] / rows, 1))
            terms[:, sparse] -= excess * learning.take(sets[sparse], axis=1).sum(axis=2)
        return terms.mean(axis=0)
