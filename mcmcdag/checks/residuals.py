"""Randomised quantile residuals (Dunn and Smyth 1996), and three measures of what is left in them.

If a node's distribution is right, its residuals are standard normal whatever its kind, and
independent of its parents.
"""

import itertools
from typing import NamedTuple

import numpy as np

from mcmcdag.network.inference.distribution import Distribution
from mcmcdag.network.inference.question import Columns

_REPLICATES = 199
_BINS, _MOST_LEVELS = 5, 12
# Products are tried for this many parents, and all terms together need this many rows each.
_MOST_PAIRED, _ROWS_A_TERM = 6, 5


class Departure(NamedTuple):
    """How far the residuals are from right in one respect, and the chance of that by luck."""

    size: float
    p_value: float


def replicate(cpd: Distribution, values: Columns, generator: np.random.Generator) -> np.ndarray:
    """Draw the node many times for each row's parents: replicate by row."""
    own = values[cpd.node]
    parents = {parent: np.tile(values[parent], _REPLICATES) for parent in cpd.parents}
    drawn = cpd.draw(parents, generator.random(_REPLICATES * len(own)), generator)
    drawn, distinct = np.reshape(drawn, (_REPLICATES, len(own))), np.unique(own)
    if cpd.states or len(distinct) < 2:
        return drawn
    # A measurement that was rounded, as to whole years, is no fault of the model.
    step = np.diff(distinct).min()
    return own + step * np.rint((drawn - own) / step)


def quantile_residuals(
    own: np.ndarray, replicates: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Return the normal score of each value's rank among its replicates, ties broken at random."""
    from scipy.special import ndtri

    below, tied = (replicates < own).sum(axis=0), (replicates == own).sum(axis=0)
    ranks = below + (tied + 1) * generator.random(len(own))
    return ndtri(np.clip(ranks / (len(replicates) + 1), 1e-4, 1 - 1e-4))


def explained_share(own: np.ndarray, replicates: np.ndarray, unordered: bool) -> float:
    """Return the share of the variance that the parents explain; for levels, of the Gini index."""
    if unordered:
        levels = np.unique(own)[:, None]
        observed = (own == levels).astype(float)
        expected = np.array([(replicates == level).mean(axis=0) for level in levels])
    else:
        observed, expected = own[None].astype(float), replicates.mean(axis=0)[None]
    total = observed.var(axis=1).sum()
    return max(1 - np.square(observed - expected).mean(axis=1).sum() / total, 0) if total else 0.0


def independent_rows(residuals: np.ndarray, groups: np.ndarray | None) -> float:
    """Return the rows over the design effect of their groups."""
    if groups is None:
        return len(residuals)
    sums = np.bincount(groups, residuals - residuals.mean())
    return len(residuals) / max(np.square(sums).sum() / (len(residuals) * residuals.var()), 1)


def shape_departure(residuals: np.ndarray, rows: float) -> Departure:
    """Return Kolmogorov's distance from the standard normal."""
    from scipy.special import kolmogorov, ndtr

    middles = (np.arange(len(residuals)) + 0.5) / len(residuals)
    distance = np.abs(ndtr(np.sort(residuals)) - middles).max()
    return Departure(distance, kolmogorov(distance * np.sqrt(rows)))


def trend_departure(response: np.ndarray, design: np.ndarray, rows: float) -> Departure:
    """Return the adjusted share of the variance of `response` that `design` explains."""
    from scipy.special import chdtrc

    count, centred = len(response), response - response.mean()
    if not design.size:
        return Departure(0.0, 1.0)
    design = design - design.mean(axis=0)
    coefficients, _, terms, _ = np.linalg.lstsq(design, centred, rcond=1e-8)
    if not terms:
        return Departure(0.0, 1.0)
    share = np.square(design @ coefficients).sum() / np.square(centred).sum()
    adjusted = 1 - (1 - share) * (count - 1) / (count - 1 - terms)
    return Departure(max(adjusted, 0.0), chdtrc(terms, rows * share))


def binned(column: np.ndarray) -> np.ndarray:
    """Number each value's level, or its fifth of the rows if there are many values."""
    distinct, codes = np.unique(column, return_inverse=True)
    if len(distinct) > _MOST_LEVELS:
        cuts = np.quantile(column, np.arange(1, _BINS) / _BINS)
        codes = np.unique(np.searchsorted(cuts, column), return_inverse=True)[1]
    return codes


def trend_design(parents: list[np.ndarray], rows: int) -> np.ndarray:
    """Return terms, row by term, that can follow a curve in each parent or a product of two."""
    codes = [binned(column) for column in parents]
    terms = [own == level for own in codes for level in range(1, own.max() + 1)]
    centred = [own - own.mean() for own in codes[:_MOST_PAIRED]]
    terms += [first * second for first, second in itertools.combinations(centred, 2)]
    return np.array(terms[: rows // _ROWS_A_TERM], float).reshape(-1, rows).T
