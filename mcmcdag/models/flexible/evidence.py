"""What a correlation between terms is worth, and what a link costs."""

import math
from collections.abc import Sequence

import numpy as np

from mcmcdag.models.flexible.blocks import Block, block_starts

# Up to here every row counts in full, in a table whose strongest link explains this share or more.
FULL_ROWS, _STRONG_SHARE = 1000, 0.25
# A coefficient costs half the log of the rows, as in BIC, and this much more.
_SURCHARGE = 0.5
# Smaller correlations are expected of a curve's further terms and of categories, so they cost less.
_CURVE_DISCOUNT, _CATEGORY_DISCOUNT = 1.5, 0.5
# No coefficient costs less than in AIC.
_LEAST_COST = 1.0
# Between these log likelihood ratios, a coincidence of rare values turns into a plain dependence.
_DOUBTFUL, _PLAIN = 10.0, 20.0


def effective_rows(rows: float, strongest_share: float = 1.0) -> float:
    """Return what the rows count for, which in a long table grows as their square root.

    A real table is never exactly in the model, and with enough rows any misfit would be a sure
    link. The misfit is in proportion to the share of variance that true links explain.
    """
    full = FULL_ROWS * max(_STRONG_SHARE / max(strongest_share, 1e-6), 1) ** 2
    return min(rows, math.sqrt(full * rows))


def coefficient_cost(rows: float) -> float:
    """Return the log likelihood that one coefficient must gain."""
    return max(math.log(max(rows, 1)) / 2 + _SURCHARGE, _LEAST_COST)


def normal_gain(shares: np.ndarray, rows: float) -> np.ndarray:
    """Return the normal log likelihood gained by explaining these shares of a variance."""
    return -rows / 2 * np.log1p(-np.minimum(shares, 1 - 1e-9))


def rarity(blocks: Sequence[Block]) -> np.ndarray:
    """Return, for each term, about how many standard deviations out its rare values lie."""
    return np.sqrt(np.maximum(np.concatenate([block.excess_kurtosis() for block in blocks]), 0))


def tail_gain(shares: np.ndarray, jumps: np.ndarray, rows: float) -> np.ndarray:
    """Correct `normal_gain` for products of terms that are mostly small, with rare `jumps`.

    The sum of such products is nearer to Poisson than to normal, and Bennett's (1962) function
    gives its tail: k rows that coincide are worth about k log(rows), and not rows / 2.
    """
    excess = np.maximum(jumps * np.sqrt(shares), 1e-6)
    factor = 2 * ((1 + excess) * np.log1p(excess) - excess) / np.square(excess)
    quadratic = rows / 2 * shares
    return factor * quadratic + np.square(factor) * (normal_gain(shares, rows) - quadratic)


def column_sums(matrix: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Add up a term-by-term matrix over the terms of each pair of columns."""
    return np.add.reduceat(np.add.reduceat(matrix, starts[:-1], axis=1), starts[:-1], axis=0)


def link_costs(blocks: Sequence[Block], covariance: np.ndarray, rows: float) -> np.ndarray:
    """Return the cost of the coefficients between each two columns, and of their coincidences.

    Two categories cost nothing here: their table has a prior of its own.
    """
    nominal = np.array([block.table is None for block in blocks])
    further = np.array([block.width - 1 for block in blocks])
    # The contrasts of a category share the size that is expected of one line.
    lines = np.where(nominal, further, 1)
    discounts = np.log(np.maximum(lines, 1)) / 2 + _CATEGORY_DISCOUNT * nominal
    bends = np.where(nominal, 0, further)
    groups = (lines, discounts), (bends, np.full(len(blocks), _CURVE_DISCOUNT))
    costs = np.zeros((len(blocks), len(blocks)))
    for counts, own in groups:
        for other_counts, others in groups:
            each = np.maximum(coefficient_cost(rows) - own[:, None] - others, _LEAST_COST)
            costs += np.outer(counts, other_counts) * each
    starts, jumps = block_starts(blocks), rarity(blocks)
    rare = np.maximum.reduceat(jumps, starts[:-1]) > 0
    if rare.any():
        terms = np.repeat(rare, np.diff(starts))
        some = [block for block, chosen in zip(blocks, rare, strict=True) if chosen]
        shares = np.square(covariance[np.ix_(terms, terms)])
        costs[np.ix_(rare, rare)] += _overstatement(some, shares, jumps[terms], rows)
    costs[np.outer(nominal, nominal)] = 0
    return costs


def _overstatement(
    blocks: Sequence[Block], shares: np.ndarray, jumps: np.ndarray, rows: float
) -> np.ndarray:
    """Return how far the normal likelihood overstates each pair's link, where it is in doubt."""
    starts = block_starts(blocks)
    gain = column_sums(tail_gain(shares, np.outer(jumps, jumps), rows), starts)
    kept = gain / (column_sums(normal_gain(shares, rows), starts) + 1e-300)
    freedom = np.array([block.width - (block.table is None) for block in blocks])
    # Charging a plain dependence would lose it whenever other columns explain a part of it.
    doubt = (_PLAIN - gain + np.outer(freedom, freedom) / 2) / (_PLAIN - _DOUBTFUL)
    return normal_gain(column_sums(shares, starts), rows) * (1 - kept) * doubt.clip(0, 1)


def clustering_costs(shares: np.ndarray, rows: float, design_effects: np.ndarray) -> np.ndarray:
    """Return how far each pair's link is overstated by its design effect, where it is in doubt."""
    gain = normal_gain(shares, rows)
    doubt = (_PLAIN - gain / design_effects) / (_PLAIN - _DOUBTFUL)
    return gain * (1 - 1 / design_effects) * doubt.clip(0, 1)


def crowding_costs(most_terms: int, rows: float) -> np.ndarray:
    """Return the cost of having 0 to `most_terms` terms in one set, beyond that of their links.

    As terms approach rows, each explains ever more by chance. This is four times that excess.
    """
    room = max(rows - 2, 1)
    used = np.minimum(np.arange(most_terms) / room, 0.999)
    return np.append(0, np.cumsum(-2 * max(rows, 3) * (np.log1p(-used) + used)))
