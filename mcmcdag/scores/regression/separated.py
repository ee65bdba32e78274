"""A slow, careful fit for a categorical child that the kernels give up on.

When a parent with huge values separates some levels and not others, the curvature spans more
than a double can hold. Here it is never formed: each step factors its square root, and moves to
coordinates in which it is the identity.
"""

import math

import numpy as np

from mcmcdag.scores.regression.basis import PRIOR_PRECISION
from mcmcdag.scores.regression.mode import Mode

_MOST_STEPS = 300
_MOST_CELLS = 30_000_000
# Without a prior, this ridge on terms of unit length keeps the steps finite.
_RIDGE = 1e-25


def fit_separated(
    terms: np.ndarray, observed: np.ndarray, weights: np.ndarray, levels: int, bayesian: bool
) -> Mode:
    """Fit the `observed` level of each row to `terms`, which are row by term."""
    size = (levels - 1) * terms.shape[1]
    point, recipes = np.zeros(size), np.eye(size)
    if len(terms) * levels * size > _MOST_CELLS:
        return Mode(math.nan, point, recipes)
    # Row by level by coefficient: how the log odds of a level against the observed one moves.
    logits = np.eye(levels)[:, 1:]
    odds = np.einsum("rlo,rt->rlot", logits - logits[observed, None], terms)
    odds = odds.reshape(len(terms), levels, size)
    lengths = weights @ terms**2
    precisions = np.where(bayesian | (lengths == 0), PRIOR_PRECISION, _RIDGE * lengths)
    coupling = np.linalg.cholesky(2 * (np.eye(levels - 1) - 1 / levels)).T
    prior = np.kron(coupling, np.diag(np.sqrt(precisions)))

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        predictors = odds @ point
        totals = np.logaddexp.reduce(predictors, axis=1)
        height = -weights @ totals - np.sum((prior @ point) ** 2) / 2
        return height, np.exp(predictors - totals[:, None])

    volume = np.log(np.diag(prior)).sum()
    height, chances = evaluate(point)
    for _ in range(_MOST_STEPS):
        mean = np.einsum("rl,rlc->rc", chances, odds)
        spread = (odds - mean[:, None]) * np.sqrt(weights[:, None] * chances)[..., None]
        factor = np.linalg.qr(np.vstack([spread.reshape(-1, size), prior]), mode="r")
        inverse = np.linalg.inv(factor)
        step = -(weights @ mean + prior @ point @ prior) @ inverse
        odds, prior, recipes = odds @ inverse, prior @ inverse, recipes @ inverse
        point = factor @ point
        change = np.log(np.abs(np.diag(factor)))
        volume -= change.sum()
        if step @ step < 1e-9 and (not bayesian or np.abs(change).max() < 1e-7):
            return Mode(height + volume if bayesian else height, recipes @ point, recipes)
        least = evaluate(point)[0]
        least -= 1e-10 + 1e-14 * abs(least)
        for halvings in range(200):
            moved = point + step / 2**halvings
            height, chances = evaluate(moved)
            if height >= least:
                break
        point = moved
    return Mode(math.nan, point, recipes)
