"""Scores of categorical tables.

BDeu (Buntine 1991), K2 (Cooper and Herskovits 1992), BDs (Scutari 2016), BIC and AIC. Declared
but unseen levels count in a table's size; unseen parent configurations add nothing.
"""

import math
from typing import Any

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.data.kinds import CATEGORICAL
from mcmcdag.models.counting import cell_sums, pack_columns, seconds_per_table, table_sizes
from mcmcdag.models.scorer import Score, SetScorer, with_child
from mcmcdag.models.spec import ModelSpec
from mcmcdag.models.tables import TableFitter


def _pseudo_count(score: str, ess: float, cells: Any, seen_cells: Any) -> Any:
    """Return the prior's count in a cell. `seen_cells` are those whose parents' states occur.

    BIC and AIC state no prior, and are fitted under that of BDeu.
    """
    if score == "k2":
        return np.ones_like(cells, float)
    return ess / (seen_cells if score == "bds" else cells)


class DiscreteScorer(SetScorer):
    """Any of the scores of categorical tables.

    Attributes
    ----------
    always_scored : float
        A family with more parents than this fails if its occupied cells have under two rows each,
        on average. Such a table predicts even chances without having to learn them, and so a
        Dirichlet score would give an evenly spread variable every other as a parent.
    """

    always_scored = math.inf

    def __init__(self, data: Dataset, model: ModelSpec) -> None:
        super().__init__(data)
        self._name, self._ess = model.score, model.ess
        self._columns = pack_columns(data.columns, data.weights)
        self._levels = np.array([len(levels) for levels in data.levels])
        if model.score in ("k2", "bds"):
            # Their pseudo-counts depend on which member of a set is the child.
            self.sharing[:] = False

    def terms(self, child: int, sets: np.ndarray) -> np.ndarray:
        """Return F of each row, for BDeu, BIC or AIC."""
        used, cells = self._used_rows(child), table_sizes(self._levels, sets)
        if self._name == "bdeu":
            alphas = _pseudo_count("bdeu", self._ess, cells, None)
            return self._joint(used, sets, alphas)
        rows = self._columns.cases(used)
        penalty = min(rows, 1) if self._name == "aic" else math.log(rows or 1) / 2
        return cell_sums(self._columns, used, sets, np.zeros(len(sets)))[0] - penalty * cells

    def score(self, child: int, parents: np.ndarray) -> np.ndarray:
        """Score int16 rows of parents, padded with -1."""
        if self._name not in ("k2", "bds"):
            return super().score(child, parents)
        used, seen, levels = self._used_rows(child), np.ones(len(parents)), self._levels[child]
        if self._name == "bds":
            seen = np.maximum(cell_sums(self._columns, used, parents, seen)[1], 1)
        cells = levels * table_sizes(self._levels, parents)
        alphas = _pseudo_count(self._name, self._ess, cells, levels * seen)
        joint = self._joint(used, with_child(child, parents), alphas)
        return joint - cell_sums(self._columns, used, parents, alphas * levels)[0]

    def seconds_per_set(self, size: int) -> float:
        """Guess, without a clock, how long F takes for a set of `size`."""
        return seconds_per_table(self._columns, size)

    def _joint(self, used: np.ndarray, sets: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        """Sum over the cells of each set, or give NaN for one that is too large to fit."""
        sums, occupied = cell_sums(self._columns, used, sets, alphas)
        if sets.shape[1] > self.always_scored + 1:
            large = (sets >= 0).sum(axis=1) > self.always_scored + 1
            sums[large & (2 * occupied > self._columns.cases(used))] = np.nan
        return sums


def _fitter(data: Dataset, model: ModelSpec) -> TableFitter:
    def prior(counts: np.ndarray) -> Any:
        seen_cells = counts.shape[-1] * np.count_nonzero(counts.any(axis=-1))
        return _pseudo_count(model.score, model.ess, counts.size, seen_cells)

    return TableFitter(data, prior)


def _score(name: str, words: str, alternative: str = "mlik") -> Score:
    return Score(name, words.format, DiscreteScorer, _fitter, CATEGORICAL, alternative)


SCORES = (
    _score("bdeu", "BDeu, with an equivalent sample size of {0.ess:g}"),
    _score("k2", "the K2 score"),
    _score("bds", "BDs, with an equivalent sample size of {0.ess:g}"),
    _score("bic", "BIC, on the log-likelihood scale", "glm-bic"),
    _score("aic", "AIC, on the log-likelihood scale", "glm-aic"),
)
