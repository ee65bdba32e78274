"""A slow, careful fit for a categorical child that the kernels give up on, or are not needed for.

When a parent with huge values separates some levels and not others, the curvature spans more
than a double can hold. Here it is never formed: each step factors its square root, and moves to
coordinates in which it is the identity.
"""

import math

import numpy as np

from mcmcdag.models.regression.mode import Mode
from mcmcdag.models.regression.prior import PRIOR_PRECISION, output_coupling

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
    point, combinations = np.zeros(size), np.eye(size)
    if len(terms) * levels * size > _MOST_CELLS:
        return Mode(math.nan, point, combinations)
    lengths = weights @ terms**2
    precisions = np.where(bayesian | (lengths == 0), PRIOR_PRECISION, _RIDGE * lengths)
    coupling = np.linalg.cholesky(output_coupling(levels - 1)).T
    prior = np.kron(coupling, np.diag(np.sqrt(precisions)))
    odds, halvings = np.empty((len(terms), levels, size)), 0

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        predictors = odds @ point
        totals = np.logaddexp.reduce(predictors, axis=1)
        log_posterior = -weights @ totals - np.sum((prior @ (combinations @ point)) ** 2) / 2
        return log_posterior, np.exp(predictors - totals[:, None])

    for _ in range(_MOST_STEPS):
        # How the log odds of each level against the observed one move. Subtracting the levels
        # before multiplying by the terms keeps the directions that leave them unmoved exact.
        by_level = np.insert(combinations.reshape(levels - 1, -1, size), 0, 0, axis=0)
        for level in range(levels):
            rows = observed == level
            odds[rows] = (terms[rows] @ (by_level - by_level[level])).swapaxes(0, 1)
        log_posterior, chances = evaluate(point)
        mean, pull = np.einsum("rl,rlc->rc", chances, odds), prior @ combinations
        spread = (odds - mean[:, None]) * np.sqrt(weights[:, None] * chances)[..., None]
        factor = np.linalg.qr(np.vstack([spread.reshape(-1, size), pull]), mode="r")
        change = np.log(np.abs(np.diag(factor))).sum()
        if not math.isfinite(change):
            break
        inverse = np.linalg.inv(factor)
        slope = -(weights @ mean + pull @ point @ pull) @ inverse
        if slope @ slope < 1e-9 and (not bayesian or (halvings == 0 and abs(change) < 1e-7)):
            log_det = np.log(np.abs(np.diag(prior) * np.diag(combinations))).sum() - change
            return Mode(
                log_posterior + log_det * bayesian, combinations @ point, combinations @ inverse
            )
        step = inverse @ slope
        halvings, least = 0, log_posterior - 1e-10 - 1e-14 * abs(log_posterior)
        while halvings < _MOST_STEPS and not evaluate(point + step)[0] >= least:
            halvings, step = halvings + 1, step / 2
        point, combinations = factor @ (point + step), combinations @ inverse
    return Mode(math.nan, point, combinations)
