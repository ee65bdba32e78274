"""Ratings and censored amounts as coarse records of latent normal values.

Holding a coarse record fixed does not hold its latent value fixed, so if columns act through such
values, whatever they join stays slightly related. Polychoric and polyserial correlations undo that,
but make the opposite error where columns act as recorded. The right ones leave more pairs
independent, and so the data can choose.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcmcdag.models.flexible.blocks import Block, block_starts, reliability

# Below this share of its latent variance, a record says too little; above that, it loses nothing.
_LEAST_RELIABILITY, _MOST_RELIABILITY = 0.35, 0.98
_POWERS = np.arange(1, 13)
_NEWTON_STEPS = 15
# No combination of terms may lose more than this share of its variance.
_MOST_SHRINKAGE = 0.8
# A pair with more log likelihood than this is simply dependent, however much more it has.
_DEPENDENT = 3.0


class Latent(NamedTuple):
    """A covariance of terms, and the variance of the noise in the record of each ordered column."""

    covariance: np.ndarray
    noise: np.ndarray


def is_coarse(block: Block) -> bool:
    """Say whether an ordered column's ties hide a part of a latent value that can be restored."""
    if block.table is None or block.untied:
        return False
    return _LEAST_RELIABILITY < reliability(block.counts) < _MOST_RELIABILITY


def latent_covariance(
    blocks: Sequence[Block], covariance: np.ndarray, coarse: Sequence[bool]
) -> Latent:
    """Put a latent value in the place of the first term of each `coarse` column."""
    from scipy.linalg import eigh

    ordered = [at for at, block in enumerate(blocks) if block.table is not None]
    lines, latent = _lines(blocks), np.array(coarse)[ordered]
    series = [_hermite_series(blocks[at]) for at in ordered]
    own = np.where(latent[:, None], [terms[0] for terms in series], _POWERS == 1)
    recorded = covariance[np.ix_(lines, lines)]
    changed = (latent[:, None] | latent) & ~np.eye(len(lines), dtype=bool)
    correlations = np.where(changed, _invert_series(own[:, None] * own, recorded), recorded)
    target = covariance.copy()
    # A coarse record bends its relations. That much of any curve is not the latent value's.
    for other, terms in enumerate(series):
        powers = correlations[:, other, None] ** _POWERS
        bends = (own * powers * (latent & changed[other])[:, None]) @ terms[1:].T
        curve = lines[other] + np.arange(1, len(terms))
        target[np.ix_(lines, curve)] -= bends
        target[np.ix_(curve, lines)] -= bends.T
    scales = np.ones(len(target))
    scales[lines] = 1 / own[:, 0]
    target *= np.outer(scales, scales)
    target[np.ix_(lines, lines)] = correlations
    # Correlations that are found pair by pair need not fit together, so go only as far as they do.
    shrinkage = -eigh(target - covariance, covariance, eigvals_only=True)[0]
    step = _MOST_SHRINKAGE / max(shrinkage, _MOST_SHRINKAGE)
    return Latent(covariance + step * (target - covariance), step * (scales[lines] ** 2 - 1))


def variance_inflation(blocks: Sequence[Block], latent: Latent) -> float:
    """Return how many times the records' noise raises the variance of a partial correlation."""
    precisions = np.linalg.inv(latent.covariance).diagonal()[_lines(blocks)]
    # A regression on a few parents leaves more unexplained than one on all other columns.
    return float(np.mean(1 + latent.noise * np.minimum(precisions, 4)) ** 2)


def prefers_latent(
    blocks: Sequence[Block], covariance: np.ndarray, latent: Latent, rows: float
) -> bool:
    """Say whether latent values leave more pairs of columns independent than their records do."""
    lines = _lines(blocks)
    recorded = Latent(covariance, np.zeros(len(lines)))
    return _dependence(latent, lines, rows) < _dependence(recorded, lines, rows) - 1


def _lines(blocks: Sequence[Block]) -> np.ndarray:
    return block_starts(blocks)[:-1][[block.table is not None for block in blocks]]


def _dependence(model: Latent, lines: np.ndarray, rows: float) -> float:
    """Add up the evidence that pairs are related given all other columns, and given any one."""
    precision = np.linalg.inv(model.covariance)[np.ix_(lines, lines)]
    spread = precision.diagonal() * (1 + model.noise * precision.diagonal())
    given_all = np.minimum(rows / 2 * np.square(precision) / np.outer(spread, spread), _DEPENDENT)
    least, among = given_all.copy(), model.covariance[np.ix_(lines, lines)]
    for given, slopes in enumerate(among):
        partial = among - np.outer(slopes, slopes) / slopes[given]
        spread = partial.diagonal() + model.noise + model.noise[given] * np.square(slopes)
        evidence = rows / 2 * np.square(partial) / np.outer(spread, spread).clip(1e-12)
        evidence[given] = evidence[:, given] = math.inf
        least = np.minimum(least, evidence)
    return float(np.triu(given_all + least, 1).sum())


def _hermite_series(block: Block) -> np.ndarray:
    """Expand each term, as a step function of a normal value, in orthonormal polynomials."""
    from scipy.special import factorial, ndtri

    assert block.table is not None
    order = np.argsort(block.table[0])
    cuts = ndtri(np.cumsum(block.counts[order])[:-1] / block.cases)
    steps = np.diff(block.table[:, order]) * np.exp(-np.square(cuts) / 2) / math.sqrt(2 * math.pi)
    polynomials = np.polynomial.hermite_e.hermevander(cuts, len(_POWERS) - 1)
    return steps @ polynomials / np.sqrt(factorial(_POWERS))


def _invert_series(products: np.ndarray, recorded: np.ndarray) -> np.ndarray:
    """Solve Mehler's formula, ``recorded = sum(products * latent ** powers)``, for each pair."""
    latent = recorded.copy()
    for _ in range(_NEWTON_STEPS):
        terms = products * latent[..., None] ** (_POWERS - 1)
        slopes = np.maximum(terms @ _POWERS, 0.2)
        latent = (latent + (recorded - latent * terms.sum(axis=-1)) / slopes).clip(-0.98, 0.98)
    return latent
