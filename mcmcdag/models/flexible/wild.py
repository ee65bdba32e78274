"""Finding wild cells from ranks alone, and setting them aside.

A mistyped cell lands among its column's extreme ranks, in a row where the other columns predict
nothing extreme. So a tail is wild if its rows look like any other rows.
"""

import math

import numpy as np

from mcmcdag.models.flexible.blocks import Block, centred_ranks, normal_scores, orthonormal_terms

_LARGEST_SHARE = 0.05
# The log likelihood ratio that a tail needs, and the most that one row adds to it.
_EVIDENCE, _ROW_EVIDENCE = 6.0, 3.0
# A tail is only flatter than the rest, and not wild, if it keeps this much of their relation.
_KEPT_SHARE = 0.35
_FEWEST_ADJACENT_ROWS = 20


def wild_tails(block: Block, predicted: np.ndarray) -> tuple[int, int]:
    """Count the lowest and the highest distinct values that disagree with their prediction."""
    spread = math.sqrt(block.variance(predicted))
    correlation = min(spread, 0.95)
    actual, left = predicted / spread, 1 - correlation**2
    by_row = block.weighted(_log_ratios(actual, correlation * block.term(0), left))
    ratios = np.bincount(block.codes, by_row)
    turned = block._replace(codes=len(block.counts) - 1 - block.codes, counts=block.counts[::-1])
    return _lower_tail(block, ratios, actual, left), _lower_tail(turned, ratios[::-1], actual, left)


def _log_ratios(actual: np.ndarray, mean: np.ndarray, variance: float) -> np.ndarray:
    """Compare a standard normal, row by row, with the normal of this mean and variance."""
    ratios = (np.square(actual - mean) / variance + math.log(variance) - np.square(actual)) / 2
    return ratios.clip(-_ROW_EVIDENCE, _ROW_EVIDENCE)


def _lower_tail(block: Block, ratios: np.ndarray, actual: np.ndarray, left: float) -> int:
    codes, cells, weights = (
        block.codes,
        np.cumsum(block.counts),
        block.weighted(np.ones(len(actual))),
    )
    evidence = np.cumsum(ratios[cells <= _LARGEST_SHARE * cells[-1]])
    if evidence.max(initial=0) <= _EVIDENCE:
        return 0
    end = int(evidence.argmax())
    # Real relations often fade towards their ends, but a wild tail breaks off from the next rows.
    reach = np.searchsorted(cells, cells[end] + max(3 * cells[end], _FEWEST_ADJACENT_ROWS))
    tail, adjacent = codes <= end, (codes > end) & (codes <= reach)
    mean = np.average(actual[adjacent], weights=weights[adjacent])
    variance = np.average(np.square(actual[adjacent] - mean), weights=weights[adjacent])
    abrupt = _log_ratios(actual[tail], mean, max(variance, left)) @ weights[tail] > _EVIDENCE
    own = np.average(actual[tail], weights=weights[tail])
    unrelated = abs(own) < _KEPT_SHARE * abs(mean) + cells[end] ** -0.5
    return end + 1 if abrupt and unrelated else 0


def set_aside(
    block: Block, wild: np.ndarray, predictors: np.ndarray, degree: int
) -> tuple[Block, float]:
    """Rank a column without its `wild` rows, and give those their expected scores.

    Also returns the share of the column's variance that expected values lack.
    """
    from scipy.special import ndtr

    weights = block.weighted(np.ones(len(wild)))
    tame = np.bincount(block.codes[~wild], weights[~wild], len(block.counts))
    codes, counts = (np.cumsum(tame > 0, dtype=np.int32) - 1)[block.codes], tame[tame > 0]
    scores = normal_scores(counts)
    design, known = np.vstack([np.ones(len(wild)), predictors]), scores[codes[~wild]]
    roots = np.sqrt(weights[~wild])
    fitted = np.linalg.lstsq((design[:, ~wild] * roots).T, known * roots)[0] @ design
    unexplained, whole = np.square([known - fitted[~wild], known]) @ weights[~wild]
    lacking = weights[wild].sum() / block.cases * unexplained / max(whole, 1e-12)
    codes[wild] = len(counts) + np.arange(np.count_nonzero(wild))
    ranks = np.append(centred_ranks(counts), 2 * ndtr(fitted[wild]) - 1)
    scores, counts = np.append(scores, fitted[wild]), np.bincount(codes, weights)
    terms = orthonormal_terms(scores, ranks, counts, degree)
    return Block(codes, counts, terms, block.weights), float(lacking)
