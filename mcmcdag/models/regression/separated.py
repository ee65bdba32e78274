"""A slow, careful fit for a categorical child that the kernels give up on.

When a parent with huge values separates some levels and not others, the curvature spans more
than a double can hold. Here it is never formed: each step factors its square root, and moves to
coordinates in which it is the identity.
"""

import math

import numpy as np

from mcmcdag.models.regression.basis import PRIOR_PRECISION
from mcmcdag.models.regression.mode import Mode

_MOST_STEPS = 300
_MOST_CELLS = 30_000_000
# Without a prior, this ridge on terms of unit length keeps the steps finite.
_RIDGE = 1e-25


@np.errstate(all="ignore")
def fit_separated(
    terms: np.ndarray, observed: np.ndarray, weights: np.ndarray, levels: int, bayesian: bool
) -> Mode:
    """Fit the `observed` level of each row to `terms`, which are row by term."""
    size = (levels - 1) * terms.shape[1]
    point, recipes = np.zeros(size), np.eye(size)
    if len(terms) * levels * size > _MOST_CELLS:
        return Mode(math.nan, point, recipes)
    lengths = weights @ terms**2
    precisions = np.where(bayesian | (lengths == 0), PRIOR_PRECISION, _RIDGE * lengths)
    coupling = np.linalg.cholesky(2 * (np.eye(levels - 1) - 1 / levels)).T
    prior = np.kron(coupling, np.diag(np.sqrt(precisions)))
    odds, halvings = np.empty((len(terms), levels, size)), 0

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        predictors = odds @ point
        totals = np.logaddexp.reduce(predictors, axis=1)
        height = -weights @ totals - np.sum((prior @ (recipes @ point)) ** 2) / 2
        return height, np.exp(predictors - totals[:, None])

    for _ in range(_MOST_STEPS):
        # How the log odds of each level against the observed one move. Subtracting the levels
        # before multiplying by the terms keeps the directions that leave them unmoved exact.
        by_level = np.insert(recipes.reshape(levels - 1, -1, size), 0, 0, axis=0)
        for level in range(levels):
            rows = observed == level
            odds[rows] = (terms[rows] @ (by_level - by_level[level])).swapaxes(0, 1)
        height, chances = evaluate(point)
        mean, pull = np.einsum("rl,rlc->rc", chances, odds), prior @ recipes
        spread = (odds - mean[:, None]) * np.sqrt(weights[:, None] * chances)[..., None]
        factor = np.linalg.qr(np.vstack([spread.reshape(-1, size), pull]), mode="r")
        change = np.log(np.abs(np.diag(factor))).sum()
        if not math.isfinite(change):
            break
        inverse = np.linalg.inv(factor)
        slope = -(weights @ mean + pull @ point @ pull) @ inverse
        if slope @ slope < 1e-9 and (not bayesian or (halvings == 0 and abs(change) < 1e-7)):
            volume = np.log(np.abs(np.diag(prior) * np.diag(recipes))).sum() - change
            return Mode(height + volume * bayesian, recipes @ point, recipes @ inverse)
        step = inverse @ slope
        halvings, least = 0, height - 1e-10 - 1e-14 * abs(height)
        while halvings < _MOST_STEPS and not evaluate(point + step)[0] >= least:
            halvings, step = halvings + 1, step / 2
        point, recipes = factor @ (point + step), recipes @ inverse
    return Mode(math.nan, point, recipes)
