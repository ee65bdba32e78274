"""The mode and curvature that a kernel leaves behind, restated for the family's own terms."""

from typing import NamedTuple

import numpy as np

from mcmcdag.models.regression.basis import Basis
from mcmcdag.models.regression.likelihood import Fit
from mcmcdag.models.regression.prior import PRIOR_PRECISION


class Mode(NamedTuple):
    """The Laplace approximation of one family.

    Attributes
    ----------
    score : float
        NaN if the fit failed.
    point : numpy.ndarray
        The coefficients, output by output, and then the log of the dispersion if there is one.
    root : numpy.ndarray
        The covariance of `point` is ``root @ root.T``.
    """

    score: float
    point: np.ndarray
    root: np.ndarray


def gaussian_mode(score: float, basis: Basis, precision: float, rows: float) -> Mode:
    """Read the fit of a continuous child from a basis that it fills."""
    coefficients = -basis.combinations[-1, :-1]
    root = np.zeros_like(basis.combinations)
    root[:-1, :-1] = basis.combinations[:-1, :-1].T / np.sqrt(precision * basis.norms[:-1])
    root = with_precision(root, coefficients, rows)
    return Mode(score, np.append(coefficients, np.log(precision)), root)


def with_precision(root: np.ndarray, coefficients: np.ndarray, rows: float) -> np.ndarray:
    """Fill in the last column, that of the log precision, given the root of the coefficients."""
    # The coefficients follow the precision only as far as their prior pulls on them.
    pull = PRIOR_PRECISION * coefficients @ root[:-1, :-1]
    root[:, -1] = np.append(root[:-1, :-1] @ pull, 1) / np.sqrt(rows / 2 - pull @ pull)
    return root


def generalised_mode(score: float, basis: Basis, fit: Fit, size: int) -> Mode:
    """Read the `size` parameters of a categorical or count child from a basis that it fills."""
    from scipy.linalg import block_diag, solve_triangular

    outputs = len(fit.predictors) - 1
    combinations = block_diag(*[basis.combinations] * outputs, 1)[:size, :size]
    root = solve_triangular(
        fit.curvature[:size, :size], combinations, lower=True, check_finite=False
    )
    return Mode(score, fit.point[:size] @ combinations, root.T)
