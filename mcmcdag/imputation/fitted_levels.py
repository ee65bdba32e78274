"""Drawing blank categories from fitted families, where no table holds their links with each other.

The chains' normal model stands in for such a link with a discriminant. Among indicators that is too
steep, and each completion steepens the next: at 30% blanks, a chance of 0.55 would become 0.78.
"""

import functools
import math
from dataclasses import replace

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.deadline import check_time
from mcmcdag.models.registry import SCORES
from mcmcdag.models.regression_fit import RegressionFit
from mcmcdag.models.scores.flexible_fit import FlexibleFitter
from mcmcdag.models.spec import ModelSpec
from mcmcdag.models.tables import TableFit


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


def redraw_levels(
    data: Dataset,
    model: ModelSpec,
    graph: np.ndarray,
    nodes: np.ndarray,
    most_cells: int,
    generator: np.random.Generator,
) -> tuple[np.ndarray, ...]:
    """Draw the parameters around `nodes`, and then their blanks in turn. Return the columns."""
    assert data.blank is not None
    fitter = SCORES[model.score].fitter(replace(data, blank=None), model)
    if isinstance(fitter, FlexibleFitter):
        # A sparse table would impute little but noise, and then be preferred for good.
        fitter.most_rival_cells = most_cells
    families = [[*(v for v in own if v >= 0), child] for child, own in enumerate(graph.tolist())]
    columns = list(data.columns)

    @functools.cache
    def drawn(child: int) -> tuple[TableFit | RegressionFit, np.ndarray]:
        check_time("Imputing")
        fit = fitter.fit(child, families[child][:-1])
        return fit, fit.draw(1, generator)[0]

    for node in nodes.tolist():
        blank_rows, levels = np.flatnonzero(data.blank[node]), np.unique(columns[node])
        logs = generator.gumbel(size=(len(levels), len(blank_rows)))
        for child in [node, *np.flatnonzero((graph == node).any(axis=1)).tolist()]:
            unset = data.intervened[blank_rows] != child
            rows, (fit, point) = blank_rows[unset], drawn(child)
            values = [levels[:, None] if v == node else columns[v][rows] for v in families[child]]
            if isinstance(fit, TableFit):
                chances = point.reshape(fit.counts.shape)[*values]
                logs[:, unset] += np.log(np.maximum(chances, 1e-300))
            else:
                logs[:, unset] += fit.log_density(point, values, data.fitted_places(child, rows))
        columns[node] = columns[node].copy()
        columns[node][blank_rows] = levels[logs.argmax(axis=0)]
    return tuple(columns)
