"""An orthogonal basis for a family's terms, so that units and collinearity cost no accuracy."""

from typing import NamedTuple

import numpy as np

from mcmcdag.jit import kernel
from mcmcdag.models.regression.arithmetic import add_multiple, dot, weighted_dot

# A term is redundant when what is left of its sum of squares is below these shares of what the
# intercept explained and of what the other terms did.
_CONSTANT, _COLLINEAR = 1e-26, 1e-16


class Basis(NamedTuple):
    """Combinations of a family's terms.

    Attributes
    ----------
    columns : numpy.ndarray
        The value of each combination in each row.
    weights : numpy.ndarray
        The weight of each row.
    combinations : numpy.ndarray
        Lower triangular: how much of each term is in each combination.
    norms : numpy.ndarray
        The weighted sum of squares of each column, with the ridge. 0 for a redundant one.
    loadings : numpy.ndarray
        Below the diagonal: how much of each earlier combination was taken out of each term.
    """

    columns: np.ndarray
    weights: np.ndarray
    combinations: np.ndarray
    norms: np.ndarray
    loadings: np.ndarray


def empty_basis(terms: int, rows: int) -> Basis:
    """Allocate a basis of at most this size, with weights of 1."""
    square = (terms, terms)
    return Basis(
        np.empty((terms, rows)), np.ones(rows), np.zeros(square), np.zeros(terms), np.zeros(square)
    )


@kernel(allocates=False)
def orthogonalise(basis: Basis, terms: int, total: int, rows: int, ridge: float) -> None:
    """Run modified Gram-Schmidt on the columns, in place, with a ridge on their coefficients.

    Columns from `terms` up to `total` are responses: they become residuals, and their combinations
    the negated coefficients.
    """
    weights = basis.weights
    for j in range(total):
        column, combination = basis.columns[j], basis.combinations[j]
        for i in range(terms):
            combination[i] = 1.0 if i == j else 0.0
        negligible = 0.0
        for i in range(min(j, terms)):
            earlier = basis.columns[i]
            overlap = weighted_dot(weights, column, earlier, rows)
            overlap += ridge * dot(combination, basis.combinations[i], terms)
            loading = overlap / basis.norms[i] if basis.norms[i] > 0 else 0.0
            basis.loadings[j, i] = loading
            negligible += loading * overlap * (_COLLINEAR if i else _CONSTANT)
            add_multiple(column, -loading, earlier, rows)
            add_multiple(combination, -loading, basis.combinations[i], terms)
        norm = weighted_dot(weights, column, column, rows) + ridge * dot(
            combination, combination, terms
        )
        if ridge == 0 and norm <= negligible:
            norm = 0.0
            for i in range(rows):
                column[i] = 0.0
        basis.norms[j] = norm
