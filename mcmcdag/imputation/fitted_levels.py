"""Drawing blank categories from fitted families, where no table holds their links with each other.

The chains' normal model stands in for such a link with a discriminant. Among indicators that is too
steep, and each completion steepens the next: at 30% blanks, a chance of 0.55 would become 0.78.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.deadline import check_time
from mcmcdag.imputation.pooled_fits import case_weights
from mcmcdag.models.registry import SCORES
from mcmcdag.models.regression_fit import RegressionFit
from mcmcdag.models.scores.flexible_fit import FlexibleFitter
from mcmcdag.models.spec import ModelSpec
from mcmcdag.models.tables import TableFit

# A fit serves so many rounds if every row has a blank in its family, and more where fewer do.
_ROUNDS_A_FIT, _MOST_ROUNDS = 1.5, 70


def beyond_tables(graph: np.ndarray, levels: np.ndarray, most_cells: int) -> np.ndarray:
    """Mark the categories of each family that has several, and too many cells for a table.

    `levels` is 0 for a node that is no category.
    """
    marked = np.zeros(len(graph), bool)
    for child, parents in enumerate(graph.tolist()):
        members = [each for each in (child, *parents) if each >= 0 and levels[each] > 1]
        if levels[child] > 1 and len(members) > 1:
            marked[members] |= math.prod(levels[members].tolist()) > most_cells
    return marked


class _Fitted(NamedTuple):
    """A family's fit, what each row counted for, and the parameters that are still to be used."""

    fit: TableFit | RegressionFit
    weights: np.ndarray
    points: list[np.ndarray]


class FittedLevels:
    """Draws the blanks of categories round after round, and keeps each fit for a few rounds."""

    def __init__(self, generator: np.random.Generator) -> None:
        self._generator = generator
        self._latest: dict[tuple[int, ...], _Fitted] = {}

    def redraw(
        self, data: Dataset, model: ModelSpec, graph: np.ndarray, nodes: np.ndarray, most_cells: int
    ) -> tuple[np.ndarray, ...]:
        """Draw the parameters around `nodes`, and then their blanks in turn. Return the columns."""
        assert data.blank is not None
        families = [(*(v for v in own if v >= 0), at) for at, own in enumerate(graph.tolist())]
        families = [family for family in families if not set(family).isdisjoint(nodes.tolist())]
        self._update(data, model, families, most_cells)
        points = {family: self._latest[family].points.pop() for family in families}
        columns = list(data.columns)
        for node in nodes.tolist():
            blank, levels = data.blank[node], np.unique(columns[node])
            is_trait = data.groups is not None and data.names[node] in data.known_traits
            logs = np.zeros((len(levels), data.rows))
            for family in (family for family in families if node in family):
                fit, weights, _ = self._latest[family]
                rows = np.flatnonzero(blank & (data.intervened != family[-1]))
                values = [levels[:, None] if v == node else columns[v][rows] for v in family]
                places = data.fitted_places(family[-1], rows)
                own = _log_density(fit, points[family], values, places)
                logs[:, rows] += own * weights[rows] if is_trait else own
            units = data.groups if is_trait else None
            columns[node] = self._drawn(columns[node], blank, levels, logs, units)
        return tuple(columns)

    def _update(
        self, data: Dataset, model: ModelSpec, families: list[tuple[int, ...]], most_cells: int
    ) -> None:
        """Fit the families that are new, or whose parameters are used up, and forget the others."""
        assert data.blank is not None
        self._latest = {f: own for f, own in self._latest.items() if f in families and own.points}
        if not (fresh := [family for family in families if family not in self._latest]):
            return
        fitter = SCORES[model.score].fitter(replace(data, blank=None), model)
        if isinstance(fitter, FlexibleFitter):
            # A sparse table would impute little but noise, and then be preferred for good.
            fitter.most_rival_cells = most_cells
        for *parents, child in fresh:
            check_time("Imputing")
            fit, share = (
                fitter.fit(child, parents),
                data.blank[[*parents, child]].any(axis=0).mean(),
            )
            points = fit.draw(min(math.ceil(_ROUNDS_A_FIT / share), _MOST_ROUNDS), self._generator)
            self._latest[*parents, child] = _Fitted(
                fit, case_weights(fitter, data, child), [*points]
            )

    def _drawn(
        self,
        column: np.ndarray,
        blank: np.ndarray,
        levels: np.ndarray,
        logs: np.ndarray,
        groups: np.ndarray | None,
    ) -> np.ndarray:
        """Fill the blanks by their log chances, which are level by row. `groups` share a value."""
        column = column.copy()
        logs = (
            logs[:, blank] if groups is None else np.array([np.bincount(groups, x) for x in logs])
        )
        drawn = levels[(logs + self._generator.gumbel(size=logs.shape)).argmax(axis=0)]
        if groups is None:
            column[blank] = drawn
        else:
            drawn[groups[~blank]] = column[~blank]
            column[blank] = drawn[groups[blank]]
        return column


def _log_density(
    fit: TableFit | RegressionFit, point: np.ndarray, values: list[np.ndarray], places: np.ndarray
) -> np.ndarray:
    if isinstance(fit, TableFit):
        return np.log(np.maximum(point.reshape(fit.counts.shape)[*values], 1e-300))
    return fit.log_density(point, values, places)
