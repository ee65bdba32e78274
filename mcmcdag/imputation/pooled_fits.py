"""The parameters of a family, combined over a table's imputations by Rubin's (1987) rules."""

import copy
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.models.regression_fit import LogDensity, RegressionFit
from mcmcdag.models.responses.gaussian import Gaussian
from mcmcdag.models.scorer import Fitter
from mcmcdag.models.scores.flexible_fit import FlexibleFitter
from mcmcdag.models.tables import TableFit

# The step of the numerical gradient, in standard errors.
_STEP = 1e-3
_MOST_HALVINGS = 20
# The fewest and the most imputations that a family with intercepts is fitted to.
_REFITS = 3, 20
# A step that changes a scaled coefficient by more is checked against the likelihood.
_LONGEST_CHANGE = 1.0
# From a perfect fit, a step could change the log of a dispersion by so much that it vanishes.
_FARTHEST = 50.0
_FEWEST_ROWS = 10
_TERMS_A_BLOCK = 2**19


class _Rows(NamedTuple):
    """Some rows of a family.

    Attributes
    ----------
    values : list of numpy.ndarray
        Those of each parent and then of the child, imputation by row.
    weights : numpy.ndarray
    """

    values: list[np.ndarray]
    weights: np.ndarray

    def take(self, rows: slice) -> "_Rows":
        return _Rows([own[:, rows] for own in self.values], self.weights[rows])


def fit_with_blanks(
    fitter: Fitter,
    data: Dataset,
    graphs: np.ndarray,
    child: int,
    parents: Sequence[int],
    draws: float = math.inf,
) -> TableFit | RegressionFit:
    """Fit a family to a table whose blanks, if it has any, were imputed under `graphs`.

    A row in which the child and all its descendants are blank says nothing of the family. The
    default model imputes a family with a number otherwise than it fits it, so such rows mislead.
    A fit that serves only a few `draws` of an average may pool fewer imputations.
    """
    numeric = not all(data.levels[each] for each in (child, *parents))
    if (
        numeric
        and isinstance(fitter, FlexibleFitter)
        and data.blank is not None
        and data.blank[child].any()
    ):
        silent = data.blank[_with_descendants(graphs, child, parents)].all(axis=0)
        if np.count_nonzero(~silent & (data.intervened != child)) >= _FEWEST_ROWS:
            # A fit leaves out the rows in which its child was set.
            data = replace(data, intervened=np.where(silent, child, data.intervened))
            fitter = copy.copy(fitter)
            fitter.data = data
    fit = fitter.fit(child, parents)
    if (
        isinstance(fit, RegressionFit)
        and isinstance(fitter, FlexibleFitter)
        and data.groups is not None
        and data.blank is not None
    ):
        if fit.group_effects.sd:
            refits = int(np.clip(draws, *_REFITS))
            return _pooled_with_intercepts(fitter, fit, child, parents, refits)
        # A trait counts once a group.
        shared, weights = fitter.child(child), np.zeros(data.rows)
        weights[shared.rows] = shared.cases.weights
        data = replace(data, weights=weights)
    return pooled_fit(fit, data, child, parents)


def _pooled_with_intercepts(
    fitter: FlexibleFitter, fit: RegressionFit, child: int, parents: Sequence[int], most: int
) -> RegressionFit:
    """Refit some imputations. Intercepts suit their own too closely for one step from there."""
    data, rows, members = fitter.data, fitter.child(child).rows, [*parents, child]
    assert data.blank is not None
    if not data.blank[members][:, rows].any():
        return fit
    count = len(data.imputations[0])
    others = np.linspace(0, count - 1, min(count, most), dtype=int)[1:]
    values = [data.imputed(member, rows)[others] for member in members]
    fits = [fit, *(fitter.refit(fit, child, own) for own in zip(*values, strict=True))]
    within = np.hstack([each.root for each in fits]) / math.sqrt(len(fits))
    pooled = _combined(fit, np.array([each.mode for each in fits]) - fit.mode, within)
    sd = math.sqrt(np.mean([each.group_effects.sd**2 for each in fits]))
    return replace(pooled, group_effects=fit.group_effects._replace(sd=sd))


def _with_descendants(graphs: np.ndarray, child: int, parents: Sequence[int]) -> np.ndarray:
    """Mark `child`, and the nodes below it in most of the graphs that give it these parents."""
    own = graphs[:, child]
    holding = (np.isin(own, parents) == (own >= 0)).all(axis=1)
    holding &= (own >= 0).sum(axis=1) == len(parents)
    graphs = graphs[holding] if holding.any() else graphs
    # The extra place answers for the padding of a row.
    below = np.zeros((len(graphs), graphs.shape[1] + 1), bool)
    below[:, child] = True
    each = np.arange(len(graphs))[:, None, None]
    while (fresh := below[each, graphs].any(axis=2) & ~below[:, :-1]).any():
        below[:, :-1] |= fresh
    return below[:, :-1].mean(axis=0) > 0.5


def pooled_fit(
    fit: TableFit | RegressionFit, data: Dataset, child: int, parents: Sequence[int]
) -> TableFit | RegressionFit:
    """Extend a fit to the columns of `data`, which are its first imputation, to all of them."""
    members = [*parents, child]
    if data.blank is None or not data.blank[members].any():
        return fit
    rows = np.flatnonzero(data.blank[members].any(axis=0) & (data.intervened != child))
    if not len(rows):
        return fit
    values = [data.imputed(member, rows) for member in members]
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows]
    if isinstance(fit, TableFit):
        return _pooled_table(fit, values, weights)
    complete = np.flatnonzero(~data.blank[members].any(axis=0) & (data.intervened != child))

    @functools.cache
    def complete_rows() -> _Rows:
        shown = [data.columns[member][None, complete] for member in members]
        cases = np.ones(len(complete)) if data.weights is None else data.weights[complete]
        return _Rows(shown, cases)

    return _pooled_regression(fit, _Rows(values, weights), complete_rows)


def _pooled_table(fit: TableFit, values: list[np.ndarray], weights: np.ndarray) -> TableFit:
    """Average the counts, and discount them until their posterior is as wide as it should be."""
    shape, size = fit.counts.shape, fit.counts.size
    cells = np.ravel_multi_index(values, shape)

    def tally(own: np.ndarray) -> np.ndarray:
        return np.bincount(own, weights, size).reshape(shape)

    imputed = sum(map(tally, cells)) / len(cells)
    counts = (fit.counts - tally(cells[0])).clip(0) + imputed
    shares = TableFit(counts, fit.prior).mean()
    between = np.zeros(shape[:-1])
    for own in cells:
        change = tally(own) - imputed
        between += np.square(change - shares * change.sum(axis=-1, keepdims=True)).sum(axis=-1)
    within = (counts + fit.prior).sum(axis=-1) * (shares * (1 - shares)).sum(axis=-1)
    kept = 1 / (1 + _rubin_factor(len(cells)) * between / np.maximum(within, 1e-12))
    return TableFit(counts * kept[..., None], fit.prior * kept[..., None])


def _pooled_regression(
    fit: RegressionFit, blank_rows: _Rows, complete_rows: Callable[[], _Rows]
) -> RegressionFit:
    """Keep the first fit's form, and reach each other imputation's mode by a step of Newton's.

    Steps are in standard errors, where the curvature is the identity. Only rows with a blank differ
    between imputations.
    """
    if not fit.root.size:
        return fit

    def log_likelihood(step: np.ndarray, imputation: int) -> float:
        point, total = fit.mode + fit.root @ step, 0.0
        for rows, at in ((complete_rows(), 0), (blank_rows, imputation)):
            values = [each[at] for each in rows.values]
            total += fit.log_density(point, values) @ rows.weights
        return total

    length = max(_TERMS_A_BLOCK // (fit.coefficients.shape[1] * len(blank_rows.values[0])), 1)
    blocks = (slice(at, at + length) for at in range(0, len(blank_rows.weights), length))
    slopes = np.sum([_slopes(fit, blank_rows.take(block)) for block in blocks], axis=0)
    steps = np.nan_to_num(slopes - slopes[:1], posinf=0, neginf=0)
    # Where a parent all but settles the child, the curvature is tiny and the step far too long.
    doubtful = np.square(steps).sum(axis=1) > steps.shape[1]
    if not isinstance(fit.response, Gaussian):
        doubtful |= np.abs(_scaled_axes(fit) @ steps.T).max(axis=(0, 1)) > _LONGEST_CHANGE
    for imputation in np.flatnonzero(doubtful).tolist():
        step = steps[imputation]
        step /= max(np.abs(fit.root[fit.coefficients.size :] @ step).max(initial=0) / _FARTHEST, 1)
        at_mode, whole = log_likelihood(0 * step, imputation), log_likelihood(step, imputation)
        for _ in range(_MOST_HALVINGS):
            half = log_likelihood(step / 2, imputation)
            if whole >= max(at_mode, half):
                break
            step /= 2
            whole = half
    return _combined(fit, steps @ fit.root.T, fit.root)


def _combined(fit: RegressionFit, shifts: np.ndarray, within: np.ndarray) -> RegressionFit:
    """Apply Rubin's rules to modes that lie `shifts` from the fit's, with the root `within`."""
    spread = (shifts - shifts.mean(axis=0)) * math.sqrt(_rubin_factor(len(shifts)))
    root = np.linalg.qr(np.vstack([within.T, spread])).R.T
    coefficients, dispersion = fit.unpacked(fit.mode + shifts.mean(axis=0))

    def widened(wider: np.ndarray) -> LogDensity | None:
        """Give a skewed posterior the shape of the first imputation's, on the wider axes."""
        narrow = np.linalg.qr(fit.root[: len(wider)].T).R
        signs = np.sign(narrow.diagonal() * wider.diagonal())
        return fit.log_posterior(narrow * signs[:, None]) if fit.log_posterior else None

    return replace(
        fit,
        coefficients=coefficients,
        dispersion=dispersion,
        root=root,
        log_posterior=widened if fit.log_posterior else None,
    )


def _scaled_axes(fit: RegressionFit) -> np.ndarray:
    """Return the root of the coefficients of the scaled terms: output by term by axis."""
    root = fit.root[: fit.coefficients.size].reshape(*fit.coefficients.shape, -1)
    return np.linalg.solve(fit.terms.unit_map(), root)


def _slopes(fit: RegressionFit, rows: _Rows) -> np.ndarray:
    """Return the gradient of each imputation's log likelihood, along the axes of the fit's root."""
    *parents, own = rows.values
    size, outputs = fit.coefficients.size, len(fit.coefficients)
    axes = _scaled_axes(fit)
    steps = _STEP * np.linalg.norm(axes[:, 0], axis=1)
    predictors = fit.terms.predictors(parents, fit.coefficients)
    by_row = np.array(fit.response.slopes(own, predictors, fit.dispersion, steps)) * rows.weights
    terms = fit.terms.scaled([each.ravel() for each in parents], own.size).reshape(-1, *own.shape)
    by_term = by_row[:outputs].transpose(1, 0, 2) @ terms.transpose(1, 2, 0)
    by_dispersion = by_row[outputs:].sum(axis=2).T
    return (
        by_term.reshape(len(own), size) @ axes.reshape(size, -1) + by_dispersion @ fit.root[size:]
    )


def _rubin_factor(count: int) -> float:
    """Return what turns a sum of squares over imputations into the variance that they add."""
    return (1 + 1 / count) / (count - 1)
