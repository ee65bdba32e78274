"""Linear regressions of a continuous child, at a cost that does not depend on the rows."""

import math
from typing import NamedTuple

import numpy as np

from mcmcdag.jit import kernel
from mcmcdag.models.regression.arithmetic import dot
from mcmcdag.models.regression.basis import Basis, orthogonalise
from mcmcdag.models.regression.prior import PRECISION_RATE, PRIOR_PRECISION

# An exact fit has no maximum likelihood: it keeps this share of the child's variance.
_LEAST_VARIANCE = 1e-16
_MOST_STEPS = 20_000


class GaussianChild(NamedTuple):
    """A continuous child.

    Attributes
    ----------
    compressed, first_terms : numpy.ndarray
        What `compress` returns, and the terms that each variable owns.
    term : int
        The child's own term.
    rows : float
        The number of observations.
    variance : float
        The scale against which a fit counts as exact.
    bayesian : bool
        Whether to integrate the likelihood over the priors, or to maximise it.
    """

    compressed: np.ndarray
    first_terms: np.ndarray
    term: int
    rows: float
    variance: float
    bayesian: bool


@kernel(allocates=False)
def _regress(child: GaussianChild, parents: np.ndarray, basis: Basis, ridge: float) -> int:
    """Solve one ridge regression in `basis`, and return its number of terms."""
    source, size = child.compressed, child.compressed.shape[1]
    # This is 1. With a literal, numba would compile `orthogonalise` a second time.
    terms = child.first_terms[0]
    for parent in parents:
        if parent >= 0:
            for term in range(child.first_terms[parent], child.first_terms[parent + 1]):
                for i in range(size):
                    basis.columns[terms, i] = source[term, i]
                terms += 1
    for i in range(size):
        basis.columns[0, i] = source[0, i]
        basis.columns[terms, i] = source[child.term, i]
    orthogonalise(basis, terms, terms + 1, size, ridge)
    return terms


@kernel(allocates=False)
def _find_mode(
    child: GaussianChild, parents: np.ndarray, basis: Basis, squares: float
) -> tuple[float, float, float, float]:
    """Alternate between coefficients and precision, from a guess at the residual sum of squares.

    Returns the log posterior at the mode, the mlik, the precision and the prior's penalty.
    """
    precision = child.rows / (squares + 2 * PRECISION_RATE)
    terms, last_move = 0, 0.0
    for _ in range(_MOST_STEPS):
        terms = _regress(child, parents, basis, PRIOR_PRECISION / precision)
        squares = dot(basis.columns[terms], basis.columns[terms], basis.columns.shape[1])
        proposal = child.rows / (squares + 2 * PRECISION_RATE)
        move = proposal - precision
        # The steps all go one way, so a turn is rounding error.
        if not abs(move) > 1e-10 * precision or move * last_move < 0:
            break
        precision, last_move = proposal, move
    else:
        return math.nan, math.nan, math.nan, math.nan
    coefficients = basis.combinations[terms]
    penalty = PRIOR_PRECISION * dot(coefficients, coefficients, terms)
    log_posterior = child.rows * math.log(precision / (2 * math.pi)) - penalty
    log_posterior = (log_posterior - precision * squares) / 2 - PRECISION_RATE * precision
    # The curvature in log precision that is left once the coefficients follow it.
    curvature = child.rows / 2
    log_det = math.log(2 * math.pi * (PRECISION_RATE * precision) ** 2)
    for j in range(terms):
        shrinkage = PRIOR_PRECISION / (precision * basis.norms[j])
        curvature -= (
            PRIOR_PRECISION * shrinkage * dot(basis.combinations[j], coefficients, terms) ** 2
        )
        log_det += math.log(shrinkage)
    mlik = log_posterior + (log_det - math.log(curvature)) / 2 if curvature > 0 else math.nan
    return log_posterior, mlik, precision, penalty


@kernel(allocates=False)
def score_gaussian(
    child: GaussianChild, families: np.ndarray, basis: Basis, scores: np.ndarray
) -> float:
    """Write each family's mlik or maximised log likelihood to `scores`.

    The last family's fit stays in `basis`, and its precision is returned.
    """
    precision = math.nan
    for family in range(len(families)):
        parents = families[family]
        if not child.bayesian:
            squares = basis.norms[_regress(child, parents, basis, 0.0)]
            precision = 1 / max(squares / child.rows, _LEAST_VARIANCE * child.variance)
            scores[family] = child.rows * (math.log(precision / (2 * math.pi)) - 1) / 2
            continue
        log_posterior, mlik, precision, penalty = _find_mode(child, parents, basis, 0.0)
        # Coefficients far out in their prior allow a second mode, which calls the signal noise.
        if penalty >= child.rows / 2:
            response = child.compressed[child.term]
            squares = dot(response, response, len(response))
            other, mlik, precision, _ = _find_mode(child, parents, basis, squares)
            if other < log_posterior:
                _, mlik, precision, _ = _find_mode(child, parents, basis, 0.0)
        scores[family] = mlik
    return precision
