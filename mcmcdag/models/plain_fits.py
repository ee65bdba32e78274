"""One linear or logistic regression under the priors of mlik, without the compiled scorer.

That scorer takes seconds to compile and a millisecond to set up, which would be most of the time
of fitting an average. These fits return None for the hard cases, which are left to it.
"""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from mcmcdag.data.kinds import CATEGORICAL, CONTINUOUS
from mcmcdag.models.cases import Cases
from mcmcdag.models.encoding import Encoding, Indicators
from mcmcdag.models.random_intercepts import Derivatives, find_mode
from mcmcdag.models.regression.mode import with_precision
from mcmcdag.models.regression.prior import PRECISION_RATE, PRIOR_PRECISION, output_coupling
from mcmcdag.models.regression_fit import RegressionFit, in_user_units, skewed_posterior
from mcmcdag.models.responses import RESPONSES
from mcmcdag.models.terms import Terms

# Past this sum of a term's squares, rounding in the curvature would rival the prior.
_LARGEST_SQUARES = 1e9
_MOST_CELLS, _MOST_COEFFICIENTS, _MOST_STEPS = 2**23, 200, 100


def fit_plain(
    child: Cases, encoding: Encoding, terms: Terms, values: list[np.ndarray]
) -> RegressionFit | None:
    """Fit a continuous or categorical child, which has this `encoding`, to its parents' values."""
    coding, rows = terms, len(child.values)
    if encoding.width > 1:
        # As in the scorer, only a child that abn has keeps abn's coding of two levels.
        centred = (
            replace(e, centred=True) if type(e) is Indicators else e for e in terms.encodings
        )
        coding = Terms(tuple(centred), terms.pairs)
    size = encoding.width * (1 + sum(block.width for block in terms.blocks))
    if not (rows and 0 < size <= _MOST_COEFFICIENTS and size * rows <= _MOST_CELLS):
        return None
    matrix = coding.scaled(values, rows)
    if not np.einsum("tr,tr,r->t", matrix, matrix, child.weights).max() < _LARGEST_SQUARES:
        return None
    if encoding.levels:
        estimates = in_user_units(encoding, coding, *_logistic_mode(child, encoding.width, matrix))
        fit = RegressionFit(RESPONSES[CATEGORICAL.name], terms, *estimates, child.total)
        skewed = functools.partial(skewed_posterior, fit, coding, matrix, child)
        return replace(fit, log_posterior=skewed)
    found = _linear_mode(child._replace(values=encoding.scaled_terms(child.values)[0]), matrix)
    if found is None:
        return None
    estimates, freedom = in_user_units(encoding, coding, *found), max(child.total - size, 0) + 2
    return RegressionFit(RESPONSES[CONTINUOUS.name], terms, *estimates, child.total, freedom)


def _linear_mode(child: Cases, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Alternate between a ridge regression and its precision. Return the mode and its root."""
    if len(matrix) > len(child.values):
        return None
    roots, rows = np.sqrt(child.weights), child.total
    left, lengths, axes = np.linalg.svd((matrix * roots).T, full_matrices=False)
    along = (child.values * roots) @ left
    unexplained = np.square(child.values * roots - left @ along).sum() + 2 * PRECISION_RATE
    precision = rows / unexplained
    for _ in range(_MOST_STEPS):
        curvatures = precision * lengths**2 + PRIOR_PRECISION
        proposal = rows / (unexplained + along**2 @ (PRIOR_PRECISION / curvatures) ** 2)
        if abs(proposal - precision) < 1e-10 * precision:
            break
        precision = proposal
    else:
        return None
    coefficients = (precision * lengths * along / curvatures) @ axes
    # Coefficients far out in their prior allow a second mode.
    if PRIOR_PRECISION * coefficients @ coefficients >= rows / 2:
        return None
    root = np.zeros((len(matrix) + 1,) * 2)
    root[:-1, :-1] = axes.T / np.sqrt(curvatures)
    return np.append(coefficients, np.log(precision)), with_precision(root, coefficients, rows)


def _logistic_mode(child: Cases, outputs: int, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the mode, output by output, and its root by Newton's method."""
    terms, weighted = len(matrix), matrix * child.weights
    observed = (child.values == np.arange(1, outputs + 1)[:, None]) @ weighted.T
    prior, blocks = _prior(outputs, terms), np.arange(outputs)

    def evaluate(point: np.ndarray, _: Any) -> Derivatives:
        predictors = point.reshape(outputs, terms) @ matrix
        top = predictors.max(axis=0, initial=0)
        odds = np.exp(predictors - top)
        totals = odds.sum(axis=0) + np.exp(-top)
        chances, pull = (odds / totals)[:, None], prior @ point
        expected = chances * weighted
        value = point @ (observed.ravel() - pull / 2) - child.weights @ (np.log(totals) + top)
        flat = expected.reshape(len(point), -1)
        curvature = prior - flat @ (chances * matrix).reshape(flat.shape).T
        curvature.reshape(outputs, terms, outputs, terms)[blocks, :, blocks] += expected @ matrix.T
        return Derivatives(value, observed.ravel() - flat.sum(axis=1) - pull, curvature)

    counts = np.bincount(child.values, child.weights, outputs + 1) + 0.5
    start = np.zeros((outputs, terms))
    start[:, 0] = np.log(counts[1:] / counts[0])
    point, curvature, _ = find_mode(evaluate, start.ravel(), 0, None, tolerance=1e-12)
    return point, np.linalg.inv(np.linalg.cholesky(curvature)).T


@functools.lru_cache(64)
def _prior(outputs: int, terms: int) -> np.ndarray:
    return PRIOR_PRECISION * np.kron(output_coupling(outputs), np.eye(terms))
