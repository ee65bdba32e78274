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
from mcmcdag.models.regression.posterior import RegressionFit, in_user_units
from mcmcdag.models.scorer import Score, SetScorer, set_size
from mcmcdag.models.spec import ModelSpec

_PRIOR_SCATTER = 0.5


class BGe(SetScorer):
    """Scores and fits linear Gaussian families under the normal-Wishart prior."""

    def __init__(self, data: Dataset, model: ModelSpec) -> None:
        super().__init__(data)
        self._columns = data.columns
        self._scales = [standard_deviation(c) if model.standardize else 1.0 for c in data.columns]
        values = np.array(data.columns, np.float64)
        for name, column, scale in zip(data.names, values, self._scales, strict=True):
            column /= scale
            if np.abs(column).max() > 1e100:
                raise InputError(f"{name!r} is too large to square. Use standardize=True.")
            column -= column.mean()
        self._scatter = values @ values.T
        # Each node keeps the fewer of its own rows and the others, not a matrix of its own.
        self._sides = {}
        for child in np.flatnonzero(~self.sharing).tolist():
            used = self._used_rows(child)
            kept = bool(used.mean() < 0.5)
            self._sides[child] = kept, values[:, used == kept]

    def terms(self, child: int, sets: np.ndarray) -> np.ndarray:
        """Return the log marginal likelihood of each row's columns."""
        scatter, rows = self._scatter_without(child)
        constants = np.zeros(sets.shape[1] + 1)
        for size in range(1, len(constants)):
            constants[size] = constants[size - 1] + (
                math.lgamma((rows + size + 2) / 2)
                - math.lgamma((size + 2) / 2)
                - (rows * math.log(math.pi) + math.log(rows + 1)) / 2
                + (2 * size + 1) / 2 * math.log(_PRIOR_SCATTER)
            )
        terms = np.empty(len(sets))
        factor = np.empty((sets.shape[1], sets.shape[1] + 1))
        _fill_terms(scatter, rows, constants, sets, factor, terms)
        return terms

    def seconds_per_set(self, size: int) -> float:
        """Guess, without a clock, how long F takes for a set of `size`."""
        return 2e-8 + 1e-9 * size**2

    def fit(self, child: int, parents: Sequence[int]) -> RegressionFit:
        """Return the normal-gamma posterior that the prior implies for one family."""
        (scatter, rows), members = self._scatter_without(child), [*parents, child]
        used, freedom = self._used_rows(child), rows + len(members) + 2
        posterior = scatter[np.ix_(members, members)] + _PRIOR_SCATTER * np.eye(len(members))
        # The last row of the inverse factor is (-slopes, 1) over the root of the residual.
        inverse = np.linalg.inv(np.linalg.cholesky(posterior))
        slopes, precision = -inverse[-1, :-1] / inverse[-1, -1], rows * inverse[-1, -1] ** 2
        root = np.diag([(precision * (rows + 1)) ** -0.5, *slopes, math.sqrt(2 / freedom)])
        root[1:-1, 1:-1] = inverse[:-1, :-1].T / math.sqrt(precision)
        *encodings, own = (Linear(self._columns[v][used].mean(), self._scales[v]) for v in members)
        point = np.array([0, *slopes, math.log(precision)])
        return RegressionFit(encodings, *in_user_units(own, encodings, point, root), rows, freedom)

    def _scatter_without(self, child: int) -> tuple[np.ndarray, int]:
        """Return the scatter and the number of the rows in which `child` was not set."""
        rows = len(self._intervened)
        if child not in self._sides:
            return self._scatter, rows
        kept, side = self._sides[child]
        rows = side.shape[1] if kept else rows - side.shape[1]
        # Columns sum to zero, so the two sides' sums differ only in sign.
        sums = side.sum(axis=1)
        squares = side @ side.T if kept else self._scatter - side @ side.T
        return squares - np.outer(sums, sums) / max(rows, 1), rows


@kernel(allocates=False)
def _fill_terms(
    scatter: np.ndarray,
    rows: int,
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
            pivot = scatter[sets[row, i], sets[row, i]] + _PRIOR_SCATTER
            for j in range(i):
                entry = scatter[sets[row, j], sets[row, i]]
                for k in range(j):
                    entry -= factor[i, k] * factor[j, k]
                factor[i, j] = entry / factor[j, j]
                pivot -= factor[i, j] ** 2
            # No true pivot is below the prior's, but rounding on collinear columns can be.
            pivot = max(pivot, _PRIOR_SCATTER)
            factor[i, i] = math.sqrt(pivot)
            factor[i, -1] = math.log(pivot) + (factor[i - 1, -1] if i > 0 else 0.0)
        terms[row] = constants[size] - (rows + size + 2) / 2 * factor[size - 1, -1] if size else 0.0


SCORES = (Score("bge", lambda _: "BGe (Kuipers, Moffa and Heckerman 2014)", BGe, BGe, CONTINUOUS),)
