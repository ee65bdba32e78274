"""Fitting children that are normal on a rising scale of their own: ordered and skewed ones.

A row's residual is its place on that scale less its linear predictor, and is linear in the
coefficients and in the scale's positive steps. A number gives the residual exactly; a level, or a
pile of equal values, only bounds it. Either way the log likelihood is concave.
"""

import math
from typing import NamedTuple

import numpy as np

from mcmcdag.data.dataset import standard_deviation
from mcmcdag.models.regression_fit import RegressionFit
from mcmcdag.models.responses.ordered import Ordered, log_normal_between
from mcmcdag.models.responses.response import Response
from mcmcdag.models.responses.transformed import Transformed
from mcmcdag.models.shapes import normal_scores
from mcmcdag.models.terms import Terms

# The prior sd of a scaled coefficient or a step, in sds of the latent child.
_PRIOR_SD = 4.0
# Stands in for an infinite bound, whose products would be NaN.
_FAR = 1e4
# The share, and the number, of rows at an extreme value that make it a pile.
_PILE_SHARE, _PILE_ROWS = 0.05, 5
_ROWS_A_PIECE = 6


class _Bounds(NamedTuple):
    """Rows whose residual lies between two linear functions, each with an offset."""

    lower: np.ndarray
    upper: np.ndarray
    lower_offsets: np.ndarray
    upper_offsets: np.ndarray
    weights: np.ndarray


def fit_ordered(own: np.ndarray, levels: int, terms: Terms, matrix: np.ndarray) -> RegressionFit:
    """Fit an ordered probit regression. `matrix` has the scaled terms, term by row."""
    scores, rows = normal_scores(own, own), len(own)
    # Half a typical row stands for each level that is never seen, and keeps its thresholds apart.
    unseen = np.setdiff1d(np.arange(levels), own)
    own, weights = np.append(own, unseen), np.append(np.ones(rows), np.full(len(unseen), 0.5))
    typical = np.repeat(matrix.mean(axis=1, keepdims=True), len(unseen), axis=1)
    predictors, gaps = -np.hstack([matrix, typical]), np.arange(levels - 2)[:, None]
    bounds = _Bounds(
        np.vstack([predictors, gaps < own - 1]),
        np.vstack([predictors, gaps < own]),
        -_FAR * (own == 0),
        _FAR * (own == levels - 1),
        weights,
    )
    coefficients, spread = _least_squares(matrix, scores)
    start = np.append(coefficients, np.full(levels - 2, 3 / levels)) / math.sqrt(spread**2 + 0.05)
    start[0] += start[len(matrix) :].sum() / 2
    counts, squares = np.zeros(levels - 2), np.zeros((len(start), len(start)))
    point, curvature = _maximise(start, squares, counts, bounds, spread)
    return _as_fit(Ordered(), terms, point, curvature, rows)


def candidate_scales(column: np.ndarray) -> list[Transformed]:
    """List the scales that are worth trying for a numeric child, simplest first."""
    from scipy.special import ndtr, ndtri

    distinct, counts = np.unique(column, return_counts=True)
    if len(distinct) < 5:
        return []
    low, high = distinct[[0, -1]].tolist()
    middles, pile = distinct[:-1] / 2 + distinct[1:] / 2, max(_PILE_SHARE * len(column), _PILE_ROWS)
    # Draws stay within one range of the values seen, and positive if all of those are.
    below, lowest = -math.inf, 2 * low - high if low < 0 else max(2 * low - high, 0)
    above, highest = math.inf, 2 * high - low
    if counts[0] >= pile:
        below, lowest = float(middles[0]), low
    if counts[-1] >= pile:
        above, highest = float(middles[-1]), high
    inner = column[(column > below) & (column < above)]
    units: list[float | None] = [None]
    if low >= 0:
        units.append(low / 10 if low else float(distinct[1]))
    scales = []
    for unit in units:
        base = column if unit is None else np.arcsinh(column / unit)
        line = (unit, float(np.median(base)), standard_deviation(base))
        straight = Transformed(*line, (), below, above, lowest, highest)
        if unit is not None or len(inner) < len(column):
            scales.append(straight)
        for pieces in (4, 10):
            if len(inner) >= 2 * _ROWS_A_PIECE * pieces:
                reach = min(-ndtri(_ROWS_A_PIECE / len(inner)), 1.3 if pieces == 4 else 2.6)
                cuts = np.quantile(inner, ndtr(np.linspace(-reach, reach, pieces - 1)))
                # Joins fall between values, and leave an uncensored value in every piece.
                usable = middles[(middles > inner.min()) & (middles < inner.max())]
                cuts = np.unique(usable[np.searchsorted(usable, cuts).clip(max=len(usable) - 1)])
                joins = tuple(straight.standardised(cuts).tolist())
                scales.append(Transformed(*line, joins, below, above, lowest, highest))
    return scales


def fit_transformed(
    own: np.ndarray, scale: Transformed, terms: Terms, matrix: np.ndarray
) -> RegressionFit:
    """Fit the slopes of `scale` together with the regression on it."""
    low, high = own <= scale.below, own >= scale.above
    points, piled = scale.standardised(own.clip(scale.below, scale.above)), low | high
    residuals = np.vstack([-matrix, scale.ramps(points)])
    exact, censored = residuals[:, ~piled], residuals[:, piled]
    bounds = _Bounds(censored, censored, -_FAR * low[piled], _FAR * high[piled], piled[piled] * 1.0)
    pieces = len(scale.joins) + 1
    counts = np.bincount(np.searchsorted(scale.joins, points[~piled]), minlength=pieces)
    coefficients, spread = _least_squares(matrix, points)
    start = np.append(coefficients, np.ones(pieces)) / spread
    point, curvature = _maximise(start, exact @ exact.T, counts, bounds, spread)
    return _as_fit(scale, terms, point, curvature, len(own))


def _least_squares(matrix: np.ndarray, response: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the coefficients and the residual standard deviation, which is never quite zero."""
    gram = matrix @ matrix.T + 1e-6 * np.eye(len(matrix))
    coefficients = np.linalg.solve(gram, matrix @ response)
    return coefficients, max(float(np.std(response - coefficients @ matrix)), 1e-4)


def _maximise(
    point: np.ndarray, squares: np.ndarray, counts: np.ndarray, bounds: _Bounds, spread: float
) -> tuple[np.ndarray, np.ndarray]:
    """Find the posterior mode by Newton's method, and the curvature there.

    The exact rows add ``counts @ log(steps) - point @ squares @ point / 2``, the steps being the
    last entries of `point`. `spread` is about the residual's share of the latent child's sd.
    """
    steps = slice(len(point) - len(counts), None)
    first = steps.start
    precisions = np.full(len(point), (spread / _PRIOR_SD) ** 2)
    if counts.any():
        # The slopes of a skewed child's scale span many orders of magnitude.
        precisions[steps] = 0
    squares, counts = squares + np.diag(precisions), counts + 0.5

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        gradient, curvature, pull = -squares @ point, squares.copy(), counts / point[steps]
        value = counts @ np.log(point[steps]) + gradient @ point / 2
        gradient[steps] += pull
        curvature[first:, first:] += np.diag(pull / point[steps])
        if len(bounds.weights):
            lower = point @ bounds.lower + bounds.lower_offsets
            upper = point @ bounds.upper + bounds.upper_offsets
            logs, weights = log_normal_between(lower, upper), bounds.weights
            at_lower, at_upper = np.exp(-np.square([lower, upper]) / 2 - logs) / math.sqrt(math.tau)
            slopes = bounds.upper * at_upper - bounds.lower * at_lower
            value, gradient = value + weights @ logs, gradient + slopes @ weights
            curvature += (slopes * weights) @ slopes.T
            curvature += (bounds.upper * (weights * upper * at_upper)) @ bounds.upper.T
            curvature -= (bounds.lower * (weights * lower * at_lower)) @ bounds.lower.T
        return value, gradient, curvature

    value, gradient, curvature = evaluate(point)
    for _ in range(100):
        step = np.linalg.solve(curvature, gradient)
        if step @ gradient < 1e-6:
            break
        # No step of the scale may lose over nine tenths of its length at once.
        step /= max((-step[steps] / point[steps]).max(initial=0) / 0.9, 1)
        while (tried := evaluate(point + step))[0] < value and step @ gradient > 1e-9:
            step /= 2
        point, (value, gradient, curvature) = point + step, tried
    return point, curvature


def _as_fit(
    response: Response, terms: Terms, point: np.ndarray, curvature: np.ndarray, rows: int
) -> RegressionFit:
    """Restate a mode in the user's units, and with the logarithms of the steps."""
    units = terms.unit_map()
    size = len(units)
    change = np.diag(np.append(np.ones(size), 1 / point[size:]))
    change[:size, :size] = units
    root = change @ np.linalg.inv(np.linalg.cholesky(curvature)).T
    return RegressionFit(response, terms, (units @ point[:size])[None], point[size:], root, rows)
