"""The BGe score of continuous tables (Kuipers, Moffa and Heckerman 2014).

The prior has alpha_mu = 1, alpha_w = n + 2 and its mean at the column means, which makes its
scatter half the identity.
"""

import math
from collections.abc import Sequence

import numpy as np

from mcmcdag.data.dataset import Dataset, standard_deviation
from mcmcdag.data.kinds import CONTINUOUS
from mcmcdag.errors import InputError
from mcmcdag.jit import kernel
from mcmcdag.models.encoding import Linear
from mcmcdag.models.regression_fit import RegressionFit, in_user_units
from mcmcdag.models.responses.gaussian import Gaussian
from mcmcdag.models.scorer import Score, SetScorer, set_size
from mcmcdag.models.spec import ModelSpec
from mcmcdag.models.terms import Terms

PRIOR_SCATTER = 0.5
_DESCRIPTION = "BGe (Kuipers, Moffa and Heckerman 2014)"


def _scales(data: Dataset, model: ModelSpec) -> list[float]:
    """Return the divisor of each column."""
    scales = [
        standard_deviation(column, data.weights) if model.standardize else 1.0
        for column in data.columns
    ]
    for name, column, scale in zip(data.names, data.columns, scales, strict=True):
        if np.abs(column).max() / scale > 1e100:
            raise InputError(f"{name!r} is too large to square. Use standardize=True.")
    return scales


class BGeScorer(SetScorer):
    """Scores linear Gaussian families from the scatter of the columns."""

    def __init__(self, data: Dataset, model: ModelSpec) -> None:
        super().__init__(data)
        values = np.array(data.columns, np.float64)
        for column, scale in zip(values, _scales(data, model), strict=True):
            column /= scale
            column -= np.average(column, weights=data.weights)
        roots = np.ones(data.rows) if data.weights is None else np.sqrt(data.weights)
        values *= roots
        self._cases = data.cases()
        self._scatter = values @ values.T
        # Each node keeps the fewer of its own rows and the others, not a matrix of its own.
        self._sides = {}
        for child in np.flatnonzero(~self.sharing).tolist():
            used = self._used_rows(child)
            kept = bool(used.mean() < 0.5)
            self._sides[child] = (
                kept,
                values[:, used == kept],
                roots[used == kept],
                data.cases(used),
            )

    def terms(self, child: int, sets: np.ndarray) -> np.ndarray:
        """Return the log marginal likelihood of each row's columns."""
        scatter, rows = self._scatter_without(child)
        constants = np.zeros(sets.shape[1] + 1)
        for size in range(1, len(constants)):
            constants[size] = constants[size - 1] + (
                math.lgamma((rows + size + 2) / 2)
                - math.lgamma((size + 2) / 2)
                - (rows * math.log(math.pi) + math.log(rows + 1)) / 2
                + (2 * size + 1) / 2 * math.log(PRIOR_SCATTER)
            )
        terms = np.empty(len(sets))
        factor = np.empty((sets.shape[1], sets.shape[1] + 1))
        _fill_terms(scatter, float(rows), constants, sets, factor, terms)
        return terms

    def seconds_per_set(self, size: int) -> float:
        """Guess, without a clock, how long F takes for a set of `size`."""
        return 2e-8 + 1e-9 * size**2

    def _scatter_without(self, child: int) -> tuple[np.ndarray, float]:
        """Return the scatter and the number of the cases in which `child` was not set."""
        if child not in self._sides:
            return self._scatter, self._cases
        kept, side, roots, rows = self._sides[child]
        # Columns sum to zero, so the two sides' sums differ only in sign.
        sums = (side * roots).sum(axis=1)
        squares = side @ side.T if kept else self._scatter - side @ side.T
        return squares - np.outer(sums, sums) / (rows or 1), rows


class BGeFitter:
    """Finds the normal-gamma posterior that the prior implies for each family."""

    def __init__(self, data: Dataset, model: ModelSpec) -> None:
        self._data, self._scales = data, _scales(data, model)

    def fit(self, child: int, parents: Sequence[int]) -> RegressionFit:
        """Regress `child` on `parents`, in the rows in which it was not set."""
        used = self._data.intervened != child
        weights = None if self._data.weights is None else self._data.weights[used]
        roots = 1.0 if weights is None else np.sqrt(weights)
        encodings, scaled = [], []
        for member in (*parents, child):
            column = self._data.columns[member][used]
            encodings.append(Linear(np.average(column, weights=weights), self._scales[member]))
            scaled.append(encodings[-1].scaled_terms(column) * roots)
        own, size, rows = encodings.pop(), len(scaled), self._data.cases(used)
        freedom = rows + size + 2
        # This factors the posterior scatter without forming it, which would round the prior away
        # where large columns are collinear.
        prior_rows = math.sqrt(PRIOR_SCATTER) * np.eye(size)
        factor = np.asarray(np.linalg.qr(np.vstack([np.vstack(scaled).T, prior_rows]), mode="r"))
        inverse = np.linalg.inv(factor[:-1, :-1])
        precision = rows / factor[-1, -1] ** 2
        point = np.array([0, *inverse @ factor[:-1, -1], math.log(precision)])
        root = np.zeros((size + 1, size + 1))
        root[0, 0] = 1 / math.sqrt(precision * (rows + 1))
        root[1:-1, 1:-1] = inverse / math.sqrt(precision)
        root[-1, -1] = math.sqrt(2 / freedom)
        terms = Terms(tuple(encodings))
        estimates = in_user_units(own, terms, point, root)
        return RegressionFit(Gaussian(), terms, *estimates, rows, freedom)


@kernel(allocates=False)
def _fill_terms(
    scatter: np.ndarray,
    rows: float,
    constants: np.ndarray,
    sets: np.ndarray,
    factor: np.ndarray,
    terms: np.ndarray,
) -> None:
    """Extend a Cholesky factor from the previous set's; its last column has log determinants."""
    for row in range(len(sets)):
        size, shared = set_size(sets, row), 0
        while row > 0 and shared < size and sets[row, shared] == sets[row - 1, shared]:
            shared += 1
        for i in range(shared, size):
            pivot = scatter[sets[row, i], sets[row, i]] + PRIOR_SCATTER
            for j in range(i):
                entry = scatter[sets[row, j], sets[row, i]]
                for k in range(j):
                    entry -= factor[i, k] * factor[j, k]
                factor[i, j] = entry / factor[j, j]
                pivot -= factor[i, j] ** 2
            # No true pivot is below the prior's, but rounding on collinear columns can be.
            pivot = max(pivot, PRIOR_SCATTER)
            factor[i, i] = math.sqrt(pivot)
            factor[i, -1] = math.log(pivot) + (factor[i - 1, -1] if i > 0 else 0.0)
        terms[row] = constants[size] - (rows + size + 2) / 2 * factor[size - 1, -1] if size else 0.0


SCORES = (Score("bge", lambda _: _DESCRIPTION, BGeScorer, BGeFitter, CONTINUOUS),)
