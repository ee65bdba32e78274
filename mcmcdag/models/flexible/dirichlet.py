"""The evidence of the joint table of some categories.

Each table has a Dirichlet prior of its own, as in the quotient scores of Suzuki (2017) and Silander
and others (2018). BDeu's pseudo-count vanishes in a large table, so that it expects certainty,
favours links between rare findings and misses weak ones. Here it falls much more slowly.
"""

import math
from collections.abc import Sequence

import numpy as np

from mcmcdag.models.counting import cell_sums, pack_columns, table_sizes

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
        self._ess, self._weight = ess, weight

    def terms(self, sets: np.ndarray, used: np.ndarray) -> np.ndarray:
        """Return the log marginal likelihood of each padded set, in the rows that are `used`."""
        from scipy.special import betaln

        levels, rows = self.columns.levels, self._weight * self.columns.cases(used)
        if not rows:
            return np.zeros(len(sets))
        cells = table_sizes(levels, sets)
        # Few sizes occur, and these functions cost as much as counting a small table.
        sizes = np.unique(cells)
        size = np.searchsorted(sizes, cells)
        # In sparse tables the prior's total stays fixed. If it went on growing, a table would gain
        # from any further column, and sets of seven or more unrelated parents would win.
        filled = np.minimum(sizes, max(rows / ROWS_A_CELL, 1))
        alphas = (self._ess / filled) ** PSEUDO_COUNT_POWER * filled / sizes
        terms = cell_sums(self.columns, used, sets, alphas[size], self._weight)[0]
        terms += (betaln(alphas * sizes, rows) - math.lgamma(rows))[size]
        # A table with more cells than rows predicts even chances without having to learn them.
        # Unless it is charged what learning costs, it beats the truth for an evenly spread child.
        sparse = np.flatnonzero(cells > rows)
        if len(sparse):
            learning = np.append((levels - 1) / 2 * np.log(np.maximum(rows / levels, math.e)), 0)
            terms[sparse] -= np.log(cells[sparse] / rows) * learning[sets[sparse]].sum(axis=1)
        return terms
