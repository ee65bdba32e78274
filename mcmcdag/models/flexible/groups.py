"""Random intercepts: what is left of each column within its groups.

A *trait* is a column that is constant within groups. Nothing is left of it, so see `between`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.data.traits import commonest_codes, is_trait
from mcmcdag.models.flexible.blocks import Block, categories

# A column gets intercepts if its groups differ at this level. A category then leaves its table.
_LEVEL, _CATEGORY_LEVEL = 0.1, 0.01
# The most, in standard errors, that correlated intercepts may add to a correlation within groups.
_MOST_BIAS = 0.6
_SCATTERED_SHARE = 0.75


class Grouping:
    """The groups of a table, and the analysis of variance that they allow.

    Attributes
    ----------
    sizes : numpy.ndarray
        The cases in each group. Survey weights do not say how many cases were seen: the rows do.
    """

    def __init__(self, data: Dataset) -> None:
        assert data.groups is not None
        self.groups = data.groups
        weights = np.ones(data.rows) if data.weights is None else data.weights
        self.sizes = np.bincount(self.groups, None if data.audit.cases.weights else weights)
        self._weights = weights * (self.sizes / np.bincount(self.groups, weights))[self.groups]

    def means(self, terms: np.ndarray) -> np.ndarray:
        """Return the mean of each term in each group."""
        sums = [np.bincount(self.groups, term * self._weights) for term in terms]
        return np.array(sums) / self.sizes

    def modes(self, codes: np.ndarray) -> np.ndarray:
        """Return the commonest code in each group."""
        return commonest_codes(codes, self.groups, self._weights)

    def is_trait(self, column: np.ndarray) -> bool:
        """Say whether a column is constant within groups, but for a few slips."""
        return is_trait(categories(column).codes, self.groups, self._weights)

    def variance_components(self, terms: np.ndarray) -> tuple[float, float]:
        """Return the intraclass correlation of orthonormal terms, and the p-value of none.

        Of several terms, it is that of the combination in which the groups differ most.
        """
        from scipy.special import fdtrc

        cases, count, means = self.sizes.sum(), len(self.sizes), self.means(terms)
        if count == 1 or cases <= count:
            return 0.0, 1.0
        centre = means @ self.sizes / cases
        shifts, deviations = means - centre[:, None], terms - means[:, self.groups]
        between = (shifts * self.sizes) @ shifts.T / (count - 1)
        within = (deviations * self._weights) @ deviations.T / (cases - count)
        ratio = np.trace(between) / max(np.trace(within), 1e-12)
        p_value = fdtrc(len(terms) * (count - 1), len(terms) * (cases - count), ratio)
        axis = np.linalg.eigh(between)[1][:, -1]
        among, noise = axis @ between @ axis, max(axis @ within @ axis, 1e-9)
        usual_size = (cases - self.sizes @ self.sizes / cases) / (count - 1)
        variance = max(among - noise, 0) / usual_size
        return float(variance / (variance + noise)), float(p_value)

    def design_effects(self, squares: np.ndarray) -> np.ndarray:
        """Return how many times the usual variance each pair's correlation has by chance.

        `squares` has the mean square of each column's terms, column by row. The result is above 1
        where both columns vary most in the same groups, as two diseases do in a sick herd.
        """
        others = np.where(self.sizes > 1, 1 / np.maximum(self.sizes - 1, 1), 0)
        sums = self.means(squares) * self.sizes
        same_row = (squares * self._weights * others[self.groups]) @ squares.T
        alone = np.count_nonzero(self.sizes == 1)
        return ((sums * others) @ sums.T - same_row + alone) / self.sizes.sum()

    def kept_shares(self, correlation: float) -> np.ndarray:
        """Return how much of each group's mean stays in the terms.

        Taking away the predicted intercept leaves the share that is noise. Less is kept where the
        rest of the intercepts could invent a link. A row that is alone shows nothing within its
        group, so it keeps the variance of a full row.
        """
        noise, alone = (
            (1 - correlation) / (1 - correlation + self.sizes * correlation),
            self.sizes == 1,
        )
        bias = (noise * (1 - noise))[~alone].sum() / math.sqrt(self.sizes.sum())
        caution = math.sqrt(_MOST_BIAS / max(bias, _MOST_BIAS))
        return np.where(alone, np.sqrt(noise), caution * noise)


class Within(NamedTuple):
    """Blocks less their intercepts, the variance that each kept, and the share of rows left."""

    blocks: list[Block]
    variances: np.ndarray
    share: float


def within_groups(data: Dataset, blocks: Sequence[Block], pooled: bool = False) -> Within:
    """Take the predicted random intercepts from the terms of each column that has any.

    With `pooled` the terms are the same, but keep their intercepts.
    """
    if data.groups is None:
        return Within(list(blocks), np.ones(len(blocks)), 1.0)
    grouping = Grouping(data)
    sizes, adjusted, variances, share = grouping.sizes, list(blocks), np.ones(len(blocks)), 1.0
    for at, block in enumerate(blocks):
        if len(block.counts) < 2:
            continue
        terms = _contrasts(block, grouping) if block.table is None else block.values()
        correlation, p_value = grouping.variance_components(terms)
        if p_value > (_CATEGORY_LEVEL if block.table is None else _LEVEL):
            continue
        correlation = 0.0 if pooled else correlation
        kept, means = grouping.kept_shares(correlation), grouping.means(terms)
        precisions = sizes / (1 - correlation + sizes * correlation)
        centre = np.average(means, axis=1, weights=precisions, keepdims=True)
        residuals = terms - (centre + (1 - kept) * (means - centre))[:, data.groups]
        variances[at] = block.variance(residuals[0])
        ones = block.weighted(np.ones(data.rows))
        adjusted[at] = Block(
            np.arange(data.rows), ones, _orthonormal(residuals, ones), data.weights
        )
        # Each mean keeps a part of its variance. This is Satterthwaite's count of what is left.
        parts = np.square(kept) * (1 - correlation + sizes * correlation) / (1 - correlation)
        free = sizes.sum() - len(sizes)
        share = min(share, (free + parts.sum()) ** 2 / (free + parts @ parts) / sizes.sum())
    return Within(adjusted, variances, share)


def design_effects(data: Dataset, blocks: Sequence[Block]) -> np.ndarray:
    """Return the design effect, at least 1, of each pair of the blocks of `within_groups`."""
    squares = np.array([np.square(block.values()).mean(axis=0) for block in blocks])
    return np.maximum(Grouping(data).design_effects(squares), 1)


def find_traits(data: Dataset) -> np.ndarray:
    """Say which columns are constant within groups."""
    if data.groups is None:
        return np.zeros(len(data.names), bool)
    grouping = Grouping(data)
    pairs = zip(data.names, data.columns, strict=True)
    return np.array([name in data.known_traits or grouping.is_trait(own) for name, own in pairs])


def is_scattered(data: Dataset, rows: np.ndarray) -> bool:
    """Say whether some rows lie all over the groups, as slips would, and not in a few odd ones."""
    if data.groups is None:
        return True
    shares = np.bincount(data.groups, data.weights) / data.cases()
    expected = (1 - (1 - shares) ** data.cases(rows)).sum()
    return bool(len(np.unique(data.groups[rows])) >= _SCATTERED_SHARE * expected)


def levels_by_size(block: Block, grouping: Grouping) -> np.ndarray:
    """Order a category's levels from the rarest, in a way that their labels play no part in."""
    shares = grouping.means(block.codes == np.arange(block.width)[:, None])
    return np.lexsort([np.square(shares).sum(axis=1).round(9), block.counts.round(9)])


def _contrasts(block: Block, grouping: Grouping) -> np.ndarray:
    """Return orthonormal terms that set each level of a category against the commoner ones."""
    indicators = block.codes == levels_by_size(block, grouping)[:-1, None]
    return _orthonormal(indicators.astype(float), block.weighted(np.ones(len(block.codes))))


def _orthonormal(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Centre and scale each term, less what the earlier ones span. One with nothing left is 0."""
    shares = weights / weights.sum()
    terms = terms - (terms @ shares)[:, None]
    for at, term in enumerate(terms):
        term -= (terms[:at] @ (term * shares)) @ terms[:at]
        variance = np.square(term) @ shares
        term *= variance**-0.5 if variance > 1e-12 else 0
    return terms
