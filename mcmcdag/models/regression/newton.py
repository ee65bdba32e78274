"""Newton's method with backtracking for one family, and the Laplace approximation at its mode."""

import math

import numpy as np

from mcmcdag.jit import kernel
from mcmcdag.models.regression.arithmetic import add_multiple, dot
from mcmcdag.models.regression.basis import Basis
from mcmcdag.models.regression.likelihood import NEGBINOMIAL, Child, Fit, log_likelihood
from mcmcdag.models.regression.prior import PRIOR_PRECISION

_MOST_EVALUATIONS = 500
# Limits on the Newton decrement, and on the estimated error of the log determinant.
_DECREMENT_TOLERANCE, _LOG_DET_TOLERANCE = 1e-9, 1e-7
# Without a prior, this keeps separated rows from turning rounding error into a predictor.
_DAMPING = 1e-19
# A Cholesky pivot below this share of its diagonal has lost some digits, too many, or all.
_WEAK_PIVOT, _USELESS_PIVOT, _LOST_PIVOT = 1e-6, 1e-9, 1e-15
_LONGEST_SIZE_STEP = 2.0


@kernel(allocates=False)
def _log_prior(child: Child, basis: Basis, fit: Fit, terms: int) -> float:
    """Add the prior to the gradient and curvature, and return its log."""
    outputs, value = child.outputs, 0.0
    for j in range(terms):
        for i in range(terms):
            overlap = PRIOR_PRECISION * dot(basis.combinations[j], basis.combinations[i], terms)
            for output in range(outputs):
                for other in range(outputs):
                    row, column = output * terms + j, other * terms + i
                    precision = overlap * child.coupling[output, other]
                    fit.curvature[row, column] += precision
                    fit.gradient[row] -= precision * fit.point[column]
                    value -= precision * fit.point[row] * fit.point[column] / 2
        # The normal densities' 2 pi cancels that of the Laplace approximation.
        value += outputs * math.log(basis.combinations[j, j] * math.sqrt(2 * PRIOR_PRECISION))
    value -= terms * math.log(outputs + 1) / 2
    if child.likelihood == NEGBINOMIAL:
        # size / (1 + size) is uniform.
        size = math.exp(fit.point[terms])
        fit.gradient[terms] += (1 - size) / (1 + size)
        fit.curvature[terms, terms] += 2 * size / (1 + size) ** 2
        value += math.log(math.sqrt(2 * math.pi) * size / (1 + size) ** 2)
    return value


@kernel(allocates=False)
def _solve(fit: Fit, coefficients: int, size: int, step: np.ndarray) -> tuple[float, float, bool]:
    """Replace the curvature by its Cholesky factor, and find the Newton step.

    Returns the decrement, the weakest pivot of a coefficient, and whether the factor is true.
    """
    factor, weakest, true = fit.curvature, 1.0, True
    for j in range(size):
        row = factor[j]
        for i in range(j):
            row[i] = (row[i] - dot(row, factor[i], i)) / factor[i, i]
        pivot, slope = row[j] - dot(row, row, j), fit.gradient[j] - dot(row, step, j)
        if j == coefficients:
            # The log size is the one direction that need not be concave.
            least = max(-pivot, abs(slope) / _LONGEST_SIZE_STEP, 1e-100)
        elif row[j] > 0:
            least, weakest = _LOST_PIVOT * row[j], min(weakest, pivot / row[j])
        else:
            least = 1.0
        true &= pivot >= least
        row[j] = math.sqrt(max(pivot, least))
        step[j] = slope / row[j]
    decrement = dot(step, step, size)
    for j in range(size - 1, -1, -1):
        step[j] /= factor[j, j]
        add_multiple(step, -step[j], factor[j], j)
    return decrement, weakest, true


@kernel(allocates=False)
def _rebase(basis: Basis, fit: Fit, terms: int, rows: int) -> None:
    """Make the columns orthogonal under the fitted weights, when those span too wide a range."""
    factor = fit.curvature
    for j in range(terms):
        for i in range(j):
            loading = factor[j, i] / factor[i, i]
            add_multiple(basis.columns[j], -loading, basis.columns[i], rows)
            add_multiple(basis.combinations[j], -loading, basis.combinations[i], terms)
            fit.point[i] += loading * fit.point[j]
            basis.norms[j] += loading**2 * basis.norms[i]


@kernel(allocates=False)
def maximise(
    child: Child, basis: Basis, fit: Fit, terms: int, rows: int, step: np.ndarray
) -> float:
    """Move `fit.point` to the mode, and leave the Cholesky factor of the curvature there.

    Returns the mlik or the maximised log likelihood, or NaN if the mode was not reached.
    """
    coefficients = child.outputs * terms
    size = coefficients + (child.likelihood == NEGBINOMIAL)
    origin, step = step[size:], step[:size]
    best, length, rebased = -math.inf, 0.0, False
    last_log_det, last_decrement = math.inf, 0.0
    for _ in range(_MOST_EVALUATIONS):
        value, magnitude = log_likelihood(child, basis, fit, terms, rows)
        if child.bayesian:
            value += _log_prior(child, basis, fit, terms)
        else:
            for j in range(coefficients):
                damping = _DAMPING * (1 + magnitude / basis.norms[0])
                fit.curvature[j, j] += damping * basis.norms[j % terms]
        noise = 1e-15 * (magnitude + abs(value))
        if math.isfinite(value) and value >= best - 1e-10 - 10 * noise:
            decrement, weakest, true = _solve(fit, coefficients, size, step)
            rebased = weakest < _WEAK_PIVOT and child.outputs == 1 and not rebased
            if rebased:
                _rebase(basis, fit, terms, rows)
                best = -math.inf
                continue
            log_det = 0.0
            for j in range(size):
                log_det -= math.log(fit.curvature[j, j])
            if child.bayesian and weakest < _USELESS_PIVOT and child.outputs > 1 and decrement < 1:
                break
            if decrement < _DECREMENT_TOLERANCE + noise:
                if not child.bayesian:
                    return value
                # Under separation the value settles long before the curvature does.
                error = abs(log_det - last_log_det) * math.sqrt(
                    decrement / (last_decrement + 1e-300)
                )
                error = min(error, abs(log_det - last_log_det))
                if error < _LOG_DET_TOLERANCE + noise and length == 1 and weakest >= _USELESS_PIVOT:
                    return value + log_det if true else math.nan
            best, length, last_log_det, last_decrement = value, 1.0, log_det, decrement
            for j in range(size):
                origin[j] = fit.point[j]
        elif best == -math.inf:
            break
        else:
            # The top of the parabola through both ends, within bounds.
            rise = length * last_decrement
            share = rise / (2 * (rise + best - value))
            length *= share if share > 0.1 else 0.1
        for j in range(size):
            fit.point[j] = origin[j] + length * step[j]
    return math.nan
