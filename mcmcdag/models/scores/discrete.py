"""Scores of categorical tables.

BDeu (Buntine 1991), K2 (Cooper and Herskovits 1992), BDs (Scutari 2016), BIC and AIC. Declared
but unseen levels count in a table's size; unseen parent configurations add nothing.
"""

import math

import numpy as np

from mcmcdag.data.dataset import Table
from mcmcdag.models.counting import MOST_BIT_CELLS, cell_sums, pack_columns, table_sizes
from mcmcdag.models.scorer import SetScorer, with_child

DISCRETE_SCORES = ("bdeu", "k2", "bds", "bic", "aic")


class DiscreteScorer(SetScorer):
    """One of `DISCRETE_SCORES`, with `ess` the equivalent sample size of BDeu and BDs."""

    def __init__(self, table: Table, name: str, ess: float) -> None:
        super().__init__(table)
        self._name, self._ess = name, ess
        self._columns = pack_columns(table.columns)
        self._levels = np.array([len(levels) for levels in table.levels])
        if name in ("k2", "bds"):
            # Their pseudo-counts depend on which member of a set is the child.
            self.sharing[:] = False

    def terms(self, child: int, sets: np.ndarray) -> np.ndarray:
        """Return F of each row, for BDeu, BIC or AIC."""
        used, cells = self._used_rows(child), table_sizes(self._levels, sets)
        if self._name == "bdeu":
            return cell_sums(self._columns, used, sets, self._ess / cells)[0]
        rows = int(np.count_nonzero(used))
        penalty = min(rows, 1) if self._name == "aic" else math.log(rows or 1) / 2
        return cell_sums(self._columns, used, sets, np.zeros(len(sets)))[0] - penalty * cells

    def score(self, child: int, parents: np.ndarray) -> np.ndarray:
        """Score int16 rows of parents, padded with -1."""
        if self._name not in ("k2", "bds"):
            return super().score(child, parents)
        used, alphas, levels = self._used_rows(child), np.ones(len(parents)), self._levels[child]
        if self._name == "bds":
            seen = cell_sums(self._columns, used, parents, alphas)[1]
            alphas = self._ess / (levels * np.maximum(seen, 1))
        joint = cell_sums(self._columns, used, with_child(child, parents), alphas)[0]
        return joint - cell_sums(self._columns, used, parents, alphas * levels)[0]

    def seconds_per_set(self, size: int) -> float:
        """Guess, without a clock, how long F takes for a set of `size`."""
        rows = self._columns.codes.shape[1]
        cells = min(float(self._columns.levels.mean()), MOST_BIT_CELLS) ** min(size, 30)
        if cells > MOST_BIT_CELLS:
            return 5e-8 + 4e-9 * rows
        return 5e-8 + cells * (3e-9 + 1.2e-12 * rows)
