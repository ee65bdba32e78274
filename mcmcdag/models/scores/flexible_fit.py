"""The parameters behind the default score: each family takes the simplest form that suits it.

A family starts as the main-effects regression of mlik. A parent may then act through a curve, two
parents with levels may interact, a number may be normal only on another scale, and a family of
levels may be a full table. Each has to earn its place by BIC, with a margin. Where rows come in
groups, each regression has a random intercept.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.data.kinds import CATEGORICAL, CONTINUOUS
from mcmcdag.models.cases import Cases
from mcmcdag.models.cumulative import fit_normal, fit_ordered, fit_transformed
from mcmcdag.models.encoding import Encoding, encode_columns
from mcmcdag.models.grouped_glm import with_intercepts
from mcmcdag.models.plain_fits import fit_plain
from mcmcdag.models.regression_fit import RegressionFit
from mcmcdag.models.responses.gaussian import Gaussian
from mcmcdag.models.responses.ordered import Ordered
from mcmcdag.models.responses.transformed import Transformed
from mcmcdag.models.scales import ScaleSearch, candidate_scales
from mcmcdag.models.scores.glm import RegressionFitter
from mcmcdag.models.shapes import MARGIN, ShapeSearch, numeric_shapes, ordinal_shapes
from mcmcdag.models.spec import ModelSpec
from mcmcdag.models.tables import TableFit, TableFitter, log_evidences
from mcmcdag.models.terms import Terms

# Shapes are chosen on at most this many rows, and then fitted to all.
_MOST_SEARCH_ROWS = 20_000
# A family of levels is not tried as a table past this size, nor as a regression past that one.
_MOST_CELLS, _MOST_COEFFICIENTS = 2**16, 200
_LARGEST_PSEUDO_COUNT = 2.0
# The scaled terms of the latest parents are kept, up to about so many of their rows.
_ROWS_KEPT = 2**19
# How far the quick log likelihood of a scale may fall short of its full fit's.
_SLACK = 1.0
# A combination of scaled terms with a smaller sum of squares is zero in every row.
_NO_INFORMATION = 1e-6


class FlexibleFitter:
    """Fits families with ordered, curved and skewed members.

    Attributes
    ----------
    most_rival_cells : float
        A larger table is not preferred to a regression that can be fitted.
    """

    most_rival_cells = math.inf

    def __init__(self, data: Dataset, model: ModelSpec) -> None:
        self.data, self.model = data, model
        self.plain = encode_columns(data, standardize=True)
        self.weights = np.ones(data.rows) if data.weights is None else data.weights
        self.shapes = functools.cache(self._shapes)
        self.scaled_terms = functools.lru_cache(_ROWS_KEPT // data.rows + 1)(self._scaled_terms)
        self._tables = TableFitter(data, self._pseudo_count)
        # An average fits all the families of one child in turn.
        self._latest: dict[int, _Child] = {}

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
        if coefficients > _MOST_COEFFICIENTS or not outputs:
            return table
        if all(data.levels) and not ordered and data.groups is None:
            return table
        if data.groups is not None or table.counts.size > self.most_rival_cells:
            return _Family(self, child, parents).best()[0]
        regression, bic = _Family(self, child, parents).best()
        return table if len(parents) + ordered > 1 and table.log_evidence() > bic else regression

    def refit(self, fit: RegressionFit, child: int, values: Sequence[np.ndarray]) -> RegressionFit:
        """Fit a family with intercepts in the same form to other `values`, the child's last."""
        own = self.child(child).cases._replace(values=values[-1])
        response, terms = fit.response, fit.terms
        matrix = terms.scaled(values[:-1], len(own.values))
        if isinstance(response, Ordered):
            return fit_ordered(own, np.array(response.places), terms, matrix)
        if isinstance(response, Transformed):
            return fit_transformed(own, response, terms, matrix)
        if isinstance(response, Gaussian):
            return fit_normal(own, terms, matrix)
        again = with_intercepts(fit, own, matrix)
        return _narrowed(again, matrix) if self.data.kinds[child].is_count else again

    def child(self, variable: int) -> "_Child":
        """Return what the families of a child share."""
        rows = np.flatnonzero(self.data.intervened != variable)
        known = self._latest.get(variable)
        # With blanks, a copy of this fitter may leave out other rows for each family.
        if known is None or not np.array_equal(known.rows, rows):
            self._latest.clear()
            cases = Cases(self.data.columns[variable], self.weights, self.data.groups)
            known = self._latest[variable] = _Child(cases, rows)
        return known

    def is_ordered(self, variable: int) -> bool:
        """Say whether a variable has levels whose order matters, be it given or learnt."""
        data = self.data
        learnt = bool(data.forms and data.forms[variable].places)
        return (data.kinds[variable].is_ordered or learnt) and len(data.levels[variable]) > 2

    def places(self, variable: int) -> np.ndarray:
        """Return the place of each level of an ordered variable."""
        data = self.data
        learnt = data.forms[variable].places if data.forms else ()
        # Levels that never occur may share a learnt place.
        return np.argsort(np.argsort(learnt or range(len(data.levels[variable])), kind="stable"))

    def _pseudo_count(self, counts: np.ndarray) -> float:
        """Return the likeliest count a cell, from BDeu's up to what all but levels the table."""
        seen = counts[counts.any(axis=-1)]
        least = (self.model.ess or 1) / counts.size
        options = least * (_LARGEST_PSEUDO_COUNT / least) ** (np.arange(8) / 7)
        return options[log_evidences(seen, options).argmax()]

    def _shapes(self, variable: int) -> list[Encoding]:
        """List the encodings that a parent may have, the plain one first."""
        column = Cases(self.data.columns[variable], self.weights)
        levels = self.data.levels[variable]
        if self.is_ordered(variable):
            return ordinal_shapes(column, levels, self.places(variable))
        return [self.plain[variable], *([] if levels else numeric_shapes(column))]

    def _scaled_terms(self, variable: int) -> np.ndarray:
        return _stacked(self.shapes(variable), self.data.columns[variable])


class _Child:
    """A child in the `rows` that it is fitted to, with what does not depend on its parents."""

    def __init__(self, column: Cases, rows: np.ndarray) -> None:
        self.rows, self.cases = rows, _select(column, rows)
        own, weights, groups = self.cases
        if (
            groups is not None
            and (own == own[np.unique(groups, return_index=True)[1]][groups]).all()
        ):
            # A trait of whole groups is seen once for each.
            self.cases = Cases(own, weights / np.bincount(groups, weights)[groups])

    @functools.cached_property
    def normal_scores(self) -> np.ndarray:
        return self.cases.normal_scores(self.cases.values)

    @functools.cached_property
    def scales(self) -> list[Transformed]:
        return candidate_scales(self.cases)

    @functools.cached_property
    def scale_search(self) -> ScaleSearch | None:
        """None if the child has a pile, or too many rows to keep every scale's terms."""
        piled = math.isfinite(self.scales[0].below) or math.isfinite(self.scales[0].above)
        if piled or len(self.rows) > _ROWS_KEPT:
            return None
        return ScaleSearch(self.cases, self.scales)


class _Family:
    """One child with its parents, in the rows that it is fitted to."""

    def __init__(self, fitter: FlexibleFitter, child: int, parents: Sequence[int]) -> None:
        self._fitter, self._child, self._parents = fitter, child, parents
        self._shared, data = fitter.child(child), fitter.data
        rows, self._own = self._shared.rows, self._shared.cases
        sizes = [len(data.levels[v]) for v in (child, *parents)]
        if self._own.groups is None and 0 < math.prod(sizes) <= _MOST_CELLS:
            # One row stands for all those with its levels.
            cells = np.ravel_multi_index([data.columns[v][rows] for v in (child, *parents)], sizes)
            totals = np.bincount(cells, self._own.weights)
            examples = np.empty(len(totals), int)
            examples[cells] = rows
            rows = examples[np.flatnonzero(totals)]
            self._own = Cases(data.columns[child][rows], totals[totals > 0])
        self._values = [data.columns[v][rows] for v in parents]
        self._searched = np.arange(len(rows))
        if len(rows) > _MOST_SEARCH_ROWS:
            # Evenly along the sorted rows, so that their order in the table plays no part.
            order = np.lexsort([*self._values, self._own.values])
            self._searched = order[:: -(-len(rows) // _MOST_SEARCH_ROWS)]
        values = [column[self._searched] for column in self._values]
        shapes = [fitter.shapes(v) for v in parents]
        if data.rows > _MOST_SEARCH_ROWS or rows is not self._shared.rows:
            scaled = list(map(_stacked, shapes, values))
        else:
            scaled = [fitter.scaled_terms(v) for v in parents]
            scaled = scaled if len(rows) == data.rows else [own[:, rows] for own in scaled]
        self._search = ShapeSearch(shapes, values, scaled, _select(self._own, self._searched))

    def best(self) -> tuple[RegressionFit, float]:
        """Return the best regression, and its BIC less the margins that it has to earn."""
        data, own = self._fitter.data, self._own
        kind, levels = data.kinds[self._child], len(data.levels[self._child])
        bics: list[float] = []
        if self._fitter.is_ordered(self._child):
            places = self._fitter.places(self._child)
            rivals = self._rivals(own._replace(values=places[own.values]).level_scores())
            fits = [fit_ordered(own, places, terms, self._matrix(terms)) for terms in rivals]
        elif kind == CONTINUOUS:
            rivals = self._rivals(self._fitter.plain[self._child].scaled_terms(own.values))
            if own.groups is None:
                fits = [self._fit_as_mlik(rivals[-1])]
            else:
                fits = [fit_normal(own, terms, self._matrix(terms)) for terms in rivals]
            bics = [self._bic(fit) for fit in fits]
            fits += self._fit_transformed(max(bics))
        else:
            responses = own.values == np.arange(1, levels)[:, None] if levels else own.values**0.5
            fits = [self._fit_as_mlik(terms) for terms in self._rivals(responses)]
            if own.groups is not None and 0 < fits[-1].coefficients.size <= _MOST_COEFFICIENTS:
                fits = [with_intercepts(fit, own, self._matrix(fit.terms)) for fit in fits]
        bics += map(self._bic, fits[len(bics) :])
        best = fits[np.argmax(bics)]
        return _narrowed(best, self._matrix(best.terms)) if kind.is_count else best, max(bics)

    def _rivals(self, responses: np.ndarray) -> list[Terms]:
        """List the plain terms, and then any that least squares prefers.

        Least squares takes the bend of a link function for a curve, so real fits must decide.
        """
        proposed = self._search.propose(np.atleast_2d(responses)[:, self._searched].astype(float))
        return list(dict.fromkeys([self._search.plain, proposed]))

    def _matrix(self, terms: Terms) -> np.ndarray:
        return terms.scaled(self._values, len(self._own.values))

    def _bic(self, fit: RegressionFit) -> float:
        """Return BIC on the scale of the log likelihood, less a margin for each departure."""
        (own, weights, _), response, effects = self._own, fit.response, fit.group_effects
        predictors = fit.terms.predictors(self._values, fit.coefficients)
        if effects.sd:
            predictors = [
                each + shift for each, shift in zip(predictors, effects.offsets, strict=True)
            ]
        logs = response.log_density(own, predictors, fit.dispersion)
        charge = self._charge(fit.terms, len(fit.root))
        if isinstance(response, Transformed):
            charge += MARGIN
            # A pile has a probability, which its width turns into a density like its rivals'.
            for pile, half_width in (
                (own <= response.below, response.below - response.lowest),
                (own >= response.above, response.highest - response.above),
            ):
                logs = np.where(pile, logs - math.log(2 * half_width), logs) if pile.any() else logs
        return float(weights @ logs) - effects.cost - charge

    def _charge(self, terms: Terms, parameters: Any) -> Any:
        pairs = zip(terms.encodings, self._search.plain.encodings, strict=True)
        departures = sum(used is not plain for used, plain in pairs) + len(terms.pairs)
        return parameters * math.log(self._own.total) / 2 + MARGIN * departures

    def _fit_transformed(self, to_beat: float) -> list[RegressionFit]:
        """Fit the best scale for a numeric child, and then choose the terms again on that scale.

        A fit whose BIC would not reach `to_beat` may be left out.
        """
        own, scales = self._own, self._shared.scales
        if not scales:
            return []
        terms, search = self._rivals(self._shared.normal_scores)[-1], self._shared.scale_search
        # The scale is chosen without the groups, which is several times quicker.
        if search:
            bics, slopes = self._compare_scales(search, terms)
        else:
            matrix, pooled = self._matrix(terms), own._replace(groups=None)
            fits = [fit_transformed(pooled, scale, terms, matrix) for scale in scales]
            bics = np.array([self._bic(fit) for fit in fits])
            slopes = [np.asarray(fit.dispersion) for fit in fits]
        best = int(np.argmax(bics))
        again = self._rivals(scales[best].scale(own.values, slopes[best])[0])[-1]
        rivals = list(dict.fromkeys([terms, again]))

        def full_fit(terms: Terms) -> RegressionFit:
            return fit_transformed(own, scales[best], terms, self._matrix(terms))

        if own.groups is not None:
            return list(map(full_fit, rivals))
        if not search:
            return [fits[best], *map(full_fit, rivals[1:])]
        quick = [bics[best], *(self._compare_scales(search, each)[0][best] for each in rivals[1:])]
        hopeless = np.less(quick, to_beat - _SLACK)
        return [full_fit(each) for each, skip in zip(rivals, hopeless, strict=True) if not skip]

    def _compare_scales(
        self, search: ScaleSearch, terms: Terms
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return about what `_bic` would for each scale, and its slopes."""
        matrix = self._matrix(terms)
        logs, slopes = search.fit(matrix)
        parameters = len(matrix) + np.array([len(own) for own in slopes])
        return logs - self._charge(terms, parameters) - MARGIN, slopes

    def _fit_as_mlik(self, terms: Terms) -> RegressionFit:
        """Fit these terms, if need be with the compiled regressions on a table of their own."""
        fitter, child = self._fitter, self._child
        is_count = not fitter.data.levels[child] and fitter.data.kinds[child] != CONTINUOUS
        if not is_count and (fit := fit_plain(self._own, fitter.plain[child], terms, self._values)):
            return fit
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
            (*terms.block_values(self._values), self._own.values),
            np.full(len(self._own.values), -1),
            data.audit,
            None if (self._own.weights == 1).all() else self._own.weights,
        )
        last = len(terms.blocks)
        fit = RegressionFitter(family, fitter.model, encodings).fit(last, range(last))
        return replace(fit, terms=terms)


def _narrowed(fit: RegressionFit, matrix: np.ndarray) -> RegressionFit:
    """Hold a count's sd to 1 in each direction of which the rows of `matrix` say nothing.

    The coefficient of a level that never occurs is one. Under mlik's wide prior, its draws would
    give so vast a count that the level's tiny probability would swamp every mean.
    """
    squares, axes = np.linalg.eigh(matrix @ matrix.T)
    unknown = axes[:, squares < _NO_INFORMATION]
    if not unknown.size:
        return fit
    units, root, log_posterior = fit.terms.unit_map(), fit.root.copy(), fit.log_posterior
    size, along = len(units), unknown.T @ np.linalg.inv(units)
    sds = np.linalg.norm(along @ root[:size], axis=1).clip(1)
    narrow = np.eye(size) + (units @ unknown * (1 / sds - 1)) @ along
    root[:size], widen = narrow @ root[:size], np.linalg.inv(narrow)
    if log_posterior is None:
        return replace(fit, root=root)
    return replace(fit, root=root, log_posterior=lambda own: log_posterior(own @ widen.T))


def _select(cases: Cases, rows: np.ndarray) -> Cases:
    values, weights, groups = cases
    renumbered = None if groups is None else np.unique(groups[rows], return_inverse=True)[1]
    return Cases(values[rows], weights[rows], renumbered)


def _stacked(shapes: list[Encoding], values: np.ndarray) -> np.ndarray:
    return np.vstack([shape.scaled_terms(values) for shape in shapes])
