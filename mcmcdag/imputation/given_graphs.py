"""Imputing a table several times over for a fit, under graphs that are given."""

from dataclasses import replace

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.data.kinds import CONTINUOUS
from mcmcdag.deadline import check_time
from mcmcdag.imputation.coding import TABLE_SCORES, choose_codings
from mcmcdag.imputation.fitted_levels import FittedLevels, beyond_tables
from mcmcdag.imputation.gibbs import draw_blanks
from mcmcdag.imputation.imputer import ROWS_A_CELL, Imputer, category_levels, with_every_curve
from mcmcdag.imputation.model import MOST_CELLS, new_scratch
from mcmcdag.imputation.tails import with_tails
from mcmcdag.imputation.traits import blank_traits, impute_by_group
from mcmcdag.imputation.unseen_groups import with_drawn_means
from mcmcdag.models.registry import read_for_score

# The fewest and the most imputations, which are as many as the cells allow.
_FITTED, _FITTED_CELLS = (10, 50), 10**7
# Ranks move a little each round, and selective blanks can leave them far to go.
_SETTLING_ROUNDS = 10
_DRAWS_A_ROUND = 4


def impute_given(
    data: Dataset, score: str, ess: float, standardize: bool, graphs: np.ndarray, seed: int
) -> tuple[str, Dataset]:
    """Do as `read_for_score`, and impute any blanks under `graphs`, taken evenly.

    `graphs` is int16: graph by node by a padded row of parents.
    """
    score, settled = read_for_score(score, data)
    if data.blank is None:
        return score, settled
    count = np.clip(_FITTED_CELLS // data.blank.size, *_FITTED)
    picked = graphs[(2 * np.arange(count) + 1) * len(graphs) // (2 * count)]

    def imputed(table: Dataset, owners: np.ndarray | None = None) -> Dataset:
        read = settled if table is data else read_for_score(score, table)[1]
        if table.blank is None:
            return read
        own = picked if owners is None else _among_columns(picked, owners)
        chain = _Chain(with_every_curve(read), score, ess, standardize, seed, owners is not None)
        for _ in range(2):
            for _ in range(_SETTLING_ROUNDS):
                chain.advance_under(own[0])
            read = read_for_score(score, replace(table, columns=chain.data.columns))[1]
            chain.data = with_every_curve(read)
        return read.with_imputations([chain.advance_under(graph) for graph in own])

    return score, impute_by_group(data, imputed) if blank_traits(data).any() else imputed(data)


def _among_columns(graphs: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Restate graphs for a table in which a node may own several columns, linked among them."""
    columns = [np.flatnonzero(owners == node).tolist() for node in range(graphs.shape[1])]
    families = []
    for graph in graphs.tolist():
        for at, node in enumerate(owners.tolist()):
            of_parents = [each for parent in graph[node] if parent >= 0 for each in columns[parent]]
            families.append(of_parents + [each for each in columns[node] if each < at])
    return padded_rows(families).reshape(len(graphs), len(owners), -1)


def padded_rows(parents: list[list[int]]) -> np.ndarray:
    """Lay out lists of parents as the rows of a graph."""
    width = max(1, *map(len, parents))
    return np.array([own + [-1] * (width - len(own)) for own in parents], np.int16)


class _Chain(Imputer):
    """A completed table, which is redrawn under one graph after another.

    If its rows are groups, or lie in groups, all categories are drawn from fitted families. Means
    can lie so far apart that their ranks would blur the gap, and indicators less their intercepts
    are far from normal.
    """

    def __init__(
        self, data: Dataset, score: str, ess: float, standardize: bool, seed: int, of_groups: bool
    ) -> None:
        super().__init__(data, score, ess, standardize, seed)
        self._fits_all_levels = of_groups or data.groups is not None
        self._fitted_levels = FittedLevels(self._generator)

    def advance_under(self, graph: np.ndarray) -> list[np.ndarray]:
        """Draw the blanks for a fit of this graph, and return what they then hold."""
        self.data = with_drawn_means(self.data, self._generator)
        data, blank = self.data, self.data.blank
        assert blank is not None
        levels = category_levels(choose_codings(data, self._score, self._standardize))
        # Nothing but categories is fitted by tables, however sparse.
        all_tables = data.forms and levels.all() and data.groups is None
        most_cells = MOST_CELLS if all_tables else self._small_tables(ROWS_A_CELL)
        fitted = levels > 1 if self._fits_all_levels else beyond_tables(graph, levels, most_cells)
        fitted &= blank.any(axis=1) & (self._score not in TABLE_SCORES)
        others = replace(data, blank=blank & ~fitted[:, None])
        coder = self._coder(most_cells, others)
        completion, scratch = coder.encode(data.columns), new_scratch(coder.model, graph.shape[1])
        for _ in range(_DRAWS_A_ROUND * self._passes):
            check_time("Imputing")
            draw_blanks(coder.model, completion, scratch, graph, self._stream)
        self.data = replace(data, columns=others.filled_with(coder.decode(completion)))
        # Scores read ranks alone, but a fit reads the values.
        if data.forms:
            fills = [self._with_tails(*pair) for pair in enumerate(self._fills())]
            self.data = replace(data, columns=data.filled_with(fills))
        if fitted.any():
            nodes, model = np.flatnonzero(fitted), self._model()
            columns = self._fitted_levels.redraw(self.data, model, graph, nodes, most_cells)
            self.data = replace(data, columns=columns)
        return self._fills()

    def _fills(self) -> list[np.ndarray]:
        assert self.data.blank is not None
        return [own[rows] for own, rows in zip(self.data.columns, self.data.blank, strict=True)]

    def _with_tails(self, at: int, fills: np.ndarray) -> np.ndarray:
        data = self.data
        if data.kinds[at] != CONTINUOUS or not len(fills):
            return fills
        assert data.blank is not None
        weights = np.ones(data.rows) if data.weights is None else data.weights
        return with_tails(data.columns[at], data.blank[at], weights, self._generator)[
            data.blank[at]
        ]
