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
from mcmcdag.models.registry import SCORES
from mcmcdag.models.regression_fit import RegressionFit
from mcmcdag.models.scores.flexible_fit import FlexibleFitter
from mcmcdag.models.spec import ModelSpec
from mcmcdag.models.tables import TableFit

_MOST_ROUNDS_A_FIT = 70
# The parts into which a number is cut, to see whether blanks gather at some of its values.
_PARTS = 10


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
    """A family's fit, and the parameters that are still to be used."""

    fit: TableFit | RegressionFit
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
            logs = np.zeros((len(levels), data.rows))
            for family in (family for family in families if node in family):
                fit = self._latest[family].fit
                rows = np.flatnonzero(blank & (data.intervened != family[-1]))
                values = [levels[:, None] if v == node else columns[v][rows] for v in family]
                places = data.fitted_places(family[-1], rows)
                logs[:, rows] += _log_density(fit, points[family], values, places)
            noise = self._generator.gumbel(size=(len(levels), np.count_nonzero(blank)))
            columns[node] = columns[node].copy()
            columns[node][blank] = levels[(logs[:, blank] + noise).argmax(axis=0)]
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
            fit = fitter.fit(child, parents)
            points = fit.draw(_rounds_served(data, [*parents, child]), self._generator)
            self._latest[*parents, child] = _Fitted(fit, [*points])


def _rounds_served(data: Dataset, members: list[int]) -> int:
    """Say how long a fit may be kept: the less of it rests on imputed cells, the longer.

    That share is taken where it is largest, since the blanks may all lie in one rare level.
    """
    assert data.blank is not None
    incomplete, share = data.blank[members].any(axis=0), 1 / _MOST_ROUNDS_A_FIT
    for member in members:
        parts = data.columns[member]
        if not data.levels[member]:
            parts = np.searchsorted(np.quantile(parts, np.arange(1, _PARTS) / _PARTS), parts)
        share = max(share, (np.bincount(parts, incomplete) / np.bincount(parts).clip(1)).max())
    return int(1 / share)


def _log_density(
    fit: TableFit | RegressionFit, point: np.ndarray, values: list[np.ndarray], places: np.ndarray
) -> np.ndarray:
    if isinstance(fit, TableFit):
        return np.log(np.maximum(point.reshape(fit.counts.shape)[*values], 1e-300))
    return fit.log_density(point, values, places)
