"""Fitting children that are normal on a rising scale of their own: ordered and skewed ones.

A row's residual is its place on that scale less its linear predictor, and is linear in the
coefficients and in the scale's positive steps. A number gives the residual exactly; a level, or a
pile of equal values, only bounds it. Either way the log likelihood is concave.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mcmcdag.models.cases import Cases
from mcmcdag.models.random_intercepts import Derivatives, GroupEffects, find_mode
from mcmcdag.models.regression_fit import RegressionFit
from mcmcdag.models.responses.gaussian import Gaussian
from mcmcdag.models.responses.ordered import Ordered, normal_between
from mcmcdag.models.responses.response import Response, normal_quantile
from mcmcdag.models.responses.transformed import Transformed
from mcmcdag.models.terms import Terms

# The prior sd of a scaled coefficient or a step, in sds of the latent child.
_PRIOR_SD = 4.0
# Stands in for an infinite bound, whose products would be NaN.
_FAR = 1e4


class _Residuals(NamedTuple):
    """Each row's residual, or its two bounds, as functions of the parameters: parameter by row.

    Attributes
    ----------
    lower_offsets, upper_offsets : numpy.ndarray
        What is added to each bound.
    exact : numpy.ndarray
        Boolean: the rows whose residual is `upper`.
    counts : numpy.ndarray
        For each step of the scale, the exact cases that lie on it.
    """

    lower: np.ndarray
    upper: np.ndarray
    lower_offsets: np.ndarray
    upper_offsets: np.ndarray
    exact: np.ndarray
    counts: np.ndarray


def fit_ordered(
    child: Cases, places: np.ndarray, terms: Terms, matrix: np.ndarray
) -> RegressionFit:
    """Fit an ordered probit regression, on levels that have these `places` on the scale.

    `matrix` has the scaled terms, term by row.
    """
    child, levels = child._replace(values=places[child.values]), len(places)
    rows = len(child.values)
    coefficients, spread = _least_squares(matrix, child.level_scores(), child.weights)
    # The thresholds that suit the child without parents, stretched by what those explain.
    totals = np.cumsum(np.bincount(child.values, child.weights, levels) + 0.5)
    cuts = normal_quantile(totals[:-1] / totals[-1])
    start = np.append(coefficients, np.diff(cuts)) / math.sqrt(spread**2 + 0.05)
    start[0] -= cuts[0] / math.sqrt(spread**2 + 0.05)
    # Half a typical row stands for each level that is never seen, and keeps its thresholds apart.
    unseen = np.flatnonzero(np.bincount(child.values, minlength=levels) == 0)
    own, weights = np.append(child.values, unseen), np.append(child.weights, [0.5] * len(unseen))
    groups = child.groups
    if groups is not None:
        groups = np.append(groups, groups.max() + 1 + np.arange(len(unseen)))
    typical = (matrix @ child.weights / child.total)[:, None].repeat(len(unseen), axis=1)
    predictors, gaps = -np.hstack([matrix, typical]), np.arange(levels - 2)[:, None]
    residuals = _Residuals(
        np.vstack([predictors, gaps < own - 1]),
        np.vstack([predictors, gaps < own]),
        -_FAR * (own == 0),
        _FAR * (own == levels - 1),
        np.zeros(len(own), bool),
        np.zeros(levels - 2),
    )
    point, curvature, effects = _maximise(start, residuals, Cases(own, weights, groups), spread)
    if groups is not None:
        effects = effects._replace(offsets=effects.offsets[:, :rows])
    return _as_fit(Ordered(tuple(places.tolist())), terms, child, point, curvature, effects)


def fit_transformed(
    child: Cases, scale: Transformed, terms: Terms, matrix: np.ndarray
) -> RegressionFit:
    """Fit the slopes of `scale` together with the regression on it."""
    own, weights, _ = child
    low, high = own <= scale.below, own >= scale.above
    points, exact = scale.standardised(own.clip(scale.below, scale.above)), ~(low | high)
    pieces, linear = len(scale.joins) + 1, np.vstack([-matrix, scale.ramps(points)])
    counts = np.bincount(np.searchsorted(scale.joins, points), weights * exact, pieces)
    residuals = _Residuals(linear, linear, -_FAR * low, _FAR * high, exact, counts)
    coefficients, spread = _least_squares(matrix, points, weights)
    start = np.append(coefficients, np.ones(pieces)) / spread
    return _as_fit(scale, terms, child, *_maximise(start, residuals, child, spread))


def fit_normal(child: Cases, terms: Terms, matrix: np.ndarray) -> RegressionFit:
    """Fit a linear mixed model, as the case of a straight scale, and restate it in units."""
    centre, spread = child.mean_and_sd()
    straight = Transformed(None, centre, spread, (), -math.inf, math.inf, -math.inf, math.inf)
    fit = fit_transformed(child, straight, terms, matrix)
    sd, size = spread / np.asarray(fit.dispersion).item(), fit.coefficients.size
    change = np.diag([*[sd] * size, 2])
    change[:size, -1] = -sd * fit.coefficients[0]
    coefficients, effects = sd * fit.coefficients, fit.group_effects
    coefficients[0, 0] += centre
    return replace(
        fit,
        response=Gaussian(),
        coefficients=coefficients,
        dispersion=sd**-2,
        root=change @ fit.root,
        degrees_of_freedom=max(fit.rows - size, 0) + 2,
        group_effects=GroupEffects(sd * effects.sd, sd * effects.offsets, effects.cost),
    )


def _least_squares(
    matrix: np.ndarray, response: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the coefficients and the residual standard deviation, which is never quite zero."""
    gram = (matrix * weights) @ matrix.T + 1e-6 * np.eye(len(matrix))
    coefficients = np.linalg.solve(gram, matrix @ (weights * response))
    variance = np.average((response - coefficients @ matrix) ** 2, weights=weights)
    return coefficients, max(math.sqrt(variance), 1e-4)


def _maximise(
    start: np.ndarray, residuals: _Residuals, child: Cases, spread: float
) -> tuple[np.ndarray, np.ndarray, GroupEffects]:
    """Find the posterior mode. The steps of the scale are the last parameters.

    `spread` is about the residual's share of the latent child's standard deviation.
    """
    exact, bounded, first = residuals.exact, ~residuals.exact, len(start) - len(residuals.counts)
    known, known_weights = residuals.upper[:, exact], child.weights[exact]
    lower, upper, lower_offsets, upper_offsets = (
        each[..., bounded] if exact.any() else each for each in residuals[:4]
    )
    weights, counts = child.weights[bounded], residuals.counts + 0.5
    precisions = np.full(len(start), (spread / _PRIOR_SD) ** 2)
    if exact.any():
        # The slopes of a skewed child's scale span many orders of magnitude.
        precisions[first:] = 0
    squares = (known * known_weights) @ known.T + np.diag(precisions)

    def evaluate(point: np.ndarray, offsets: Any) -> Derivatives:
        shifts = np.zeros(len(exact)) if offsets is None else offsets[0]
        steps, gaps = point[first:], point @ known - shifts[exact]
        value = counts @ np.log(steps) - (precisions @ point**2 + known_weights @ gaps**2) / 2
        gradient, curvature = -precisions * point - known @ (known_weights * gaps), squares.copy()
        gradient[first:] += counts / steps
        curvature[first:, first:] += np.diag(counts / steps**2)
        # The derivatives by the intercept, which is the first parameter, row by row.
        slopes, by_low, by_high = np.zeros(0), lower, upper
        if len(weights):
            low, high = point @ lower + lower_offsets, point @ upper + upper_offsets
            if offsets is not None:
                low, high = low - shifts[bounded], high - shifts[bounded]
            logs, at_low, at_high = normal_between(low, high)
            falls, rises = weights * at_low, weights * at_high
            slopes, shared = falls - rises, falls * at_high
            by_low = lower * (falls * (at_low - low)) - upper * shared
            by_high = upper * (rises * (at_high + high)) - lower * shared
            value, gradient = value + weights @ logs, gradient + upper @ rises - lower @ falls
            curvature += by_low @ lower.T + by_high @ upper.T
        if offsets is None:
            return Derivatives(value, gradient, curvature)
        all_slopes, all_crossed = np.empty((1, len(exact))), np.empty((1, len(point), len(exact)))
        all_slopes[0, exact], all_slopes[0, bounded] = known_weights * gaps, slopes
        all_crossed[0][:, exact], all_crossed[0][:, bounded] = (
            -known * known_weights,
            -by_low - by_high,
        )
        return Derivatives(value, gradient, curvature, all_slopes, all_crossed[:, :1], all_crossed)

    return find_mode(evaluate, start, len(counts), child.groups)


def _as_fit(
    response: Response,
    terms: Terms,
    child: Cases,
    point: np.ndarray,
    curvature: np.ndarray,
    effects: GroupEffects,
) -> RegressionFit:
    """Restate a mode in the user's units, and with the logarithms of the steps."""
    units = terms.unit_map()
    size = len(units)
    change = np.diag(np.append(np.ones(size), 1 / point[size:]))
    change[:size, :size] = units
    root = change @ np.linalg.inv(np.linalg.cholesky(curvature)).T
    coefficients, rows = (units @ point[:size])[None], round(child.total)
    return RegressionFit(
        response, terms, coefficients, point[size:], root, rows, group_effects=effects
    )
