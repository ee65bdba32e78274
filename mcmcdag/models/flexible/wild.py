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
    correlation = min(predicted.std(), 0.95)
    actual, left = predicted / predicted.std(), 1 - correlation**2
    ratios = np.bincount(block.codes, _log_ratios(actual, correlation * block.term(0), left))
    reversed_codes = len(block.counts) - 1 - block.codes
    return (
        _lower_tail(block.codes, block.counts, ratios, actual, left),
        _lower_tail(reversed_codes, block.counts[::-1], ratios[::-1], actual, left),
    )


def _log_ratios(actual: np.ndarray, mean: np.ndarray, variance: float) -> np.ndarray:
    """Compare a standard normal, row by row, with the normal of this mean and variance."""
    ratios = (np.square(actual - mean) / variance + math.log(variance) - np.square(actual)) / 2
    return ratios.clip(-_ROW_EVIDENCE, _ROW_EVIDENCE)


def _lower_tail(
    codes: np.ndarray, counts: np.ndarray, ratios: np.ndarray, actual: np.ndarray, left: float
) -> int:
    cells = np.cumsum(counts)
    evidence = np.cumsum(ratios[cells <= _LARGEST_SHARE * cells[-1]])
    if evidence.max(initial=0) <= _EVIDENCE:
        return 0
    end = int(evidence.argmax())
    # Real relations often fade towards their ends, but a wild tail breaks off from the next rows.
    reach = np.searchsorted(cells, cells[end] + max(3 * cells[end], _FEWEST_ADJACENT_ROWS))
    tail, adjacent = actual[codes <= end], actual[(codes > end) & (codes <= reach)]
    abrupt = _log_ratios(tail, adjacent.mean(), max(adjacent.var(), left)).sum() > _EVIDENCE
    unrelated = abs(tail.mean()) < _KEPT_SHARE * abs(adjacent.mean()) + len(tail) ** -0.5
    return end + 1 if abrupt and unrelated else 0


def set_aside(
    block: Block, wild: np.ndarray, predictors: np.ndarray, degree: int
) -> tuple[Block, float]:
    """Rank a column without its `wild` rows, and give those their expected scores.

    Also returns the share of the column's variance that expected values lack.
    """
    from scipy.special import ndtr

    tame = np.bincount(block.codes[~wild], minlength=len(block.counts))
    codes, counts = (np.cumsum(tame > 0, dtype=np.int32) - 1)[block.codes], tame[tame > 0]
    scores = normal_scores(counts)
    design, known = np.vstack([np.ones(len(wild)), predictors]), scores[codes[~wild]]
    fitted = np.linalg.lstsq(design[:, ~wild].T, known)[0] @ design
    lacking = wild.mean() * np.var(known - fitted[~wild]) / max(np.var(known), 1e-12)
    codes[wild] = len(counts) + np.arange(np.count_nonzero(wild))
    ranks = np.append(centred_ranks(counts), 2 * ndtr(fitted[wild]) - 1)
    scores, counts = np.append(scores, fitted[wild]), np.bincount(codes)
    return Block(codes, counts, orthonormal_terms(scores, ranks, counts, degree)), float(lacking)
