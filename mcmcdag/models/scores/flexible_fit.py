"""The parameters behind the default score: each family takes the simplest form that suits it.

A family starts as the main-effects regression of mlik. A parent may then act through a curve, two
parents with levels may interact, a number may be normal only on another scale, and a family of
levels may be a full table. Each has to earn its place by BIC, with a margin.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.data.kinds import CATEGORICAL, CONTINUOUS
from mcmcdag.models.cumulative import candidate_scales, fit_ordered, fit_transformed
from mcmcdag.models.encoding import Encoding, encode_columns
from mcmcdag.models.regression_fit import RegressionFit
from mcmcdag.models.responses.transformed import Transformed
from mcmcdag.models.scores.glm import RegressionFitter
from mcmcdag.models.shapes import MARGIN, ShapeSearch, normal_scores, numeric_shapes, ordinal_shapes
from mcmcdag.models.spec import ModelSpec
from mcmcdag.models.tables import TableFit, TableFitter
from mcmcdag.models.terms import Terms

# Shapes are chosen on at most this many rows, and then fitted to all.
_MOST_SEARCH_ROWS = 20_000
# A family of levels is not tried as a table past this size, nor as a regression past that one.
_MOST_CELLS, _MOST_COEFFICIENTS = 2**16, 200


class FlexibleFitter:
    """Fits families with ordered, curved and skewed members."""

    def __init__(self, data: Dataset, model: ModelSpec) -> None:
        self.data, self.model = data, model
        self.plain = encode_columns(data, standardize=True)
        self.shapes = functools.cache(self._shapes)
        # Without a prior, a table has no evidence to set against a regression's.
        self._tables = TableFitter(data, lambda counts: (model.ess or 1) / counts.size)

    def fit(self, child: int, parents: Sequence[int]) -> TableFit | RegressionFit:
        """Choose the family's form, and fit it to the rows in which the child was not set."""
        data, members = self.data, [*parents, child]
        sizes = [len(data.levels[each]) for each in members]
        if not 0 < math.prod(sizes) <= _MOST_CELLS:
            return _Family(self, child, parents).best()[0]
        table = self._tables.fit(child, parents)
        ordered = any(self.is_ordered(each) for each in members)
        outputs = 1 if self.is_ordered(child) else sizes[-1] - 1
        coefficients = outputs * (1 + sum(self.shapes(each)[0].width for each in parents))
        if coefficients > _MOST_COEFFICIENTS or (all(data.levels) and not ordered):
            return table
        regression, bic = _Family(self, child, parents).best()
        return table if len(parents) + ordered > 1 and table.log_evidence() > bic else regression

    def is_ordered(self, variable: int) -> bool:
        """Say whether a variable has levels whose order matters."""
        return self.data.kinds[variable].is_ordered and len(self.data.levels[variable]) > 2

    def _shapes(self, variable: int) -> list[Encoding]:
        """List the encodings that a parent may have, the plain one first."""
        column, levels = self.data.columns[variable], self.data.levels[variable]
        if self.is_ordered(variable):
            return ordinal_shapes(column, levels)
        return [self.plain[variable], *([] if levels else numeric_shapes(column))]


class _Family:
    """One child with its parents, in the rows that it is fitted to."""

    def __init__(self, fitter: FlexibleFitter, child: int, parents: Sequence[int]) -> None:
        self._fitter, self._child, self._parents = fitter, child, parents
        data = fitter.data
        rows = np.flatnonzero(data.intervened != child)
        self._own, self._values = (
            data.columns[child][rows],
            [data.columns[v][rows] for v in parents],
        )
        self._searched = np.arange(len(rows))
        if len(rows) > _MOST_SEARCH_ROWS:
            # Evenly along the sorted rows, so that their order in the table plays no part.
            order = np.lexsort([*self._values, self._own])
            self._searched = order[:: -(-len(rows) // _MOST_SEARCH_ROWS)]
        values = [column[self._searched] for column in self._values]
        self._search = ShapeSearch([fitter.shapes(v) for v in parents], values, len(self._searched))

    def best(self) -> tuple[RegressionFit, float]:
        """Return the best regression, and its BIC less the margins that it has to earn."""
        data, own = self._fitter.data, self._own
        kind, levels = data.kinds[self._child], len(data.levels[self._child])
        if self._fitter.is_ordered(self._child):
            terms = {self._search.plain: None, self._propose(normal_scores(own, own)): None}
            fits = [fit_ordered(own, levels, each, self._matrix(each)) for each in terms]
        elif kind == CONTINUOUS:
            scaled = self._fitter.plain[self._child].scaled_terms(own)
            fits = [self._fit_as_mlik(self._propose(scaled)), *self._fit_transformed()]
        else:
            # Least squares takes the bend of a link function for a curve, so the real fit decides.
            responses = own == np.arange(1, levels)[:, None] if levels else np.sqrt(own)
            terms = {self._search.plain: None, self._propose(responses): None}
            fits = [self._fit_as_mlik(each) for each in terms]
        bics = [self._bic(fit) for fit in fits]
        return fits[np.argmax(bics)], max(bics)

    def _propose(self, responses: np.ndarray) -> Terms:
        return self._search.propose(np.atleast_2d(responses)[:, self._searched].astype(float))

    def _matrix(self, terms: Terms) -> np.ndarray:
        return terms.scaled(self._values, len(self._own))

    def _bic(self, fit: RegressionFit) -> float:
        """Return BIC on the scale of the log likelihood, less a margin for each departure."""
        own, response = self._own, fit.response
        predictors = fit.terms.predictors(self._values, fit.coefficients)
        logs = response.log_density(own, predictors, fit.dispersion)
        pairs = zip(fit.terms.encodings, self._search.plain.encodings, strict=True)
        departures = sum(used is not plain for used, plain in pairs) + len(fit.terms.pairs)
        if isinstance(response, Transformed):
            departures += 1
            # A pile has a probability, which its width turns into a density like its rivals'.
            for pile, half_width in (
                (own <= response.below, response.below - response.lowest),
                (own >= response.above, response.highest - response.above),
            ):
                logs = np.where(pile, logs - math.log(2 * half_width), logs) if pile.any() else logs
        return float(logs.sum()) - len(fit.root) * math.log(len(own)) / 2 - MARGIN * departures

    def _fit_transformed(self) -> list[RegressionFit]:
        """Fit the best scale for a numeric child, and then choose the terms again on that scale."""
        own = self._own
        if not (scales := candidate_scales(own)):
            return []
        terms = self._propose(normal_scores(own, own))
        matrix = self._matrix(terms)
        fits = [fit_transformed(own, scale, terms, matrix) for scale in scales]
        best = int(np.argmax([self._bic(fit) for fit in fits]))
        again = self._propose(scales[best].scale(own, np.asarray(fits[best].dispersion))[0])
        if again is terms:
            return [fits[best]]
        return [fits[best], fit_transformed(own, scales[best], again, self._matrix(again))]

    def _fit_as_mlik(self, terms: Terms) -> RegressionFit:
        """Fit these terms with the compiled regressions, on a table of this family alone."""
        fitter, child = self._fitter, self._child
        data, encodings = fitter.data, [*terms.blocks, fitter.plain[child]]
        pairs = [
            f"{data.names[self._parents[a]]} & {data.names[self._parents[b]]}"
            for a, b in terms.pairs
        ]
        kinds = [CATEGORICAL if each.levels else CONTINUOUS for each in encodings]
        family = Dataset(
            (*(data.names[each] for each in self._parents), *pairs, data.names[child]),
            (*kinds[:-1], kinds[-1] if data.levels[child] else data.kinds[child]),
            tuple(each.levels for each in encodings),
            (*terms.block_values(self._values), self._own),
            np.full(len(self._own), -1),
            data.audit,
        )
        last = len(terms.blocks)
        fit = RegressionFitter(family, fitter.model, encodings).fit(last, range(last))
        return replace(fit, terms=terms)
