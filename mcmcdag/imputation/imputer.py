"""What the chains that impute a table have in common."""

import math
from dataclasses import replace

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.data.forms import Form
from mcmcdag.imputation.coding import TABLE_SCORES, Coder, Coding, choose_codings
from mcmcdag.imputation.model import LEVEL, MOST_CELLS
from mcmcdag.models.spec import ModelSpec

# A table is well filled with so many rows a cell, or with no more cells than the second figure.
ROWS_A_CELL, _FEWEST_CELLS = 5, 32
# A curve needs this many distinct values and rows.
_CURVE_VALUES, _CURVE_ROWS = 5, 60


class Imputer:
    """A completed table, with the score and the random numbers that its blanks are drawn by."""

    def __init__(self, data: Dataset, score: str, ess: float, standardize: bool, seed: int) -> None:
        assert data.blank is not None
        self.data, self._score, self._ess, self._standardize = data, score, ess, standardize
        self._generator = np.random.default_rng(seed)
        self._stream = self._generator.bit_generator.random_raw(1)
        # A column forgets its last completion at the rate of its share of observed cells.
        self._passes = math.ceil(1 / max(1 - data.blank.mean(axis=1).max(), 0.05))

    def _small_tables(self, rows_a_cell: int) -> int:
        """Return the most cells of a table that is so well filled."""
        if self.data.groups is not None:
            # A table would mistake what differs between groups for a link.
            return 1
        return min(max(int(self.data.cases()) // rows_a_cell, _FEWEST_CELLS), MOST_CELLS)

    def _coder(self, most_cells: int, drawn: Dataset) -> Coder:
        """Code the table, in order to draw the blanks that `drawn` marks."""
        codings = choose_codings(self.data, self._score, self._standardize)
        limit = None if self._score in TABLE_SCORES else most_cells
        return Coder(drawn, codings, self._score, self._ess, limit)

    def _model(self) -> ModelSpec:
        return ModelSpec.of(self.data, self._score, self._ess, self._standardize, "impute", None)


def with_every_curve(data: Dataset) -> Dataset:
    """Allow a curve wherever one could be seen: an imputation without it would hide it."""
    forms: list[Form] = []
    for form, column in zip(data.forms, data.columns, strict=False):
        varied = data.rows >= _CURVE_ROWS and len(np.unique(column)) >= _CURVE_VALUES
        forms.append(replace(form, degree=3) if form.is_ordered and varied else form)
    return replace(data, forms=tuple(forms))


def category_levels(codings: list[Coding]) -> np.ndarray:
    """Count the levels of each category, and give 0 for the other nodes."""
    supports = (own.support if own.drawn_as == LEVEL else None for own in codings)
    return np.array([0 if support is None else len(support) for support in supports])
