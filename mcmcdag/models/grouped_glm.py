"""Giving a logistic or count regression a random intercept for each group."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from mcmcdag.models.cases import Cases
from mcmcdag.models.random_intercepts import Derivatives, find_mode
from mcmcdag.models.regression_fit import RegressionFit

# Derivatives are differences of the response's own density, this far apart.
_STEP = 1e-3
# Of a scaled coefficient. It is firmer than mlik's, since draws here are from the normal
# approximation, which is poor where the data leave a coefficient to a vague prior.
_PRIOR_SD = 5.0


def with_intercepts(pooled: RegressionFit, child: Cases, matrix: np.ndarray) -> RegressionFit:
    """Refit a family with intercepts. `matrix` has its scaled terms, term by row."""
    from scipy.linalg import block_diag
    from scipy.optimize import minimize_scalar

    units, shape, dispersion = pooled.terms.unit_map(), pooled.coefficients.shape, pooled.dispersion
    outputs = shape[0]
    # A level that never occurs, or a count that is always 0, leaves the intercept to its prior too.
    first = _PRIOR_SD**-2 if len(np.unique(child.values)) <= outputs else 1e-3
    precisions = np.tile(np.append(first, np.full(shape[1] - 1, _PRIOR_SD**-2)), outputs)

    def logs(predictors: np.ndarray, dispersion: Any) -> np.ndarray:
        return child.weights * pooled.response.log_density(child.values, [*predictors], dispersion)

    def evaluate(point: np.ndarray, offsets: np.ndarray) -> Derivatives:
        predictors, nudges = (
            point.reshape(shape) @ matrix + offsets,
            _STEP * np.eye(outputs)[..., None],
        )
        centre = logs(predictors, dispersion)
        up, down = (
            np.array([logs(predictors + s * h, dispersion) for h in nudges]) for s in (1, -1)
        )
        slopes, bends = (up - down) / (2 * _STEP), np.empty((outputs, *predictors.shape))
        for a, b in itertools.combinations(range(outputs), 2):
            both = logs(predictors + nudges[a] + nudges[b], dispersion)
            bends[a, b] = bends[b, a] = (up[a] + up[b] - both - centre) / _STEP**2
        bends[np.diag_indices(outputs)] = np.maximum(2 * centre - up - down, 0) / _STEP**2
        crossed = (bends[:, :, None] * matrix).reshape(outputs, len(point), -1)
        curvature = np.vstack(list(matrix @ crossed.swapaxes(1, 2))) + np.diag(precisions)
        value = centre.sum() - precisions @ point**2 / 2
        gradient = (slopes @ matrix.T).ravel() - precisions * point
        return Derivatives(value, gradient, curvature, slopes, bends, crossed)

    point = np.linalg.solve(units, pooled.coefficients.T).T.ravel()
    point, curvature, effects = find_mode(evaluate, point, 0, child.groups, outputs)
    if dispersion is not None and not pooled.group_effects.sd:
        # The pooled size also stood for the differences between groups. A refit keeps its size.
        predictors, start = point.reshape(shape) @ matrix + effects.offsets, np.log(dispersion)
        found = minimize_scalar(
            lambda size: -logs(predictors, np.exp(size)).sum(), bounds=(start, start + 5)
        )
        dispersion = float(np.exp(found.x))
        point, curvature, effects = find_mode(evaluate, point, 0, child.groups, outputs)
    root = np.kron(np.eye(outputs), units) @ np.linalg.inv(np.linalg.cholesky(curvature)).T
    spreads = np.linalg.norm(pooled.root[len(point) :], axis=1)
    return replace(
        pooled,
        coefficients=point.reshape(shape) @ units.T,
        dispersion=dispersion,
        root=block_diag(root, *spreads),
        log_posterior=None,
        group_effects=effects,
    )
