"""The scales on which a numeric child may be normal, and a quick comparison of them."""

import math

import numpy as np

from mcmcdag.models.cases import Cases
from mcmcdag.models.responses.transformed import Transformed

# The share, and the number, of rows at an extreme value that make it a pile.
_PILE_SHARE, _PILE_ROWS = 0.05, 5
_ROWS_A_PIECE = 6
_MOST_STEPS = 100


def candidate_scales(child: Cases) -> list[Transformed]:
    """List the scales that are worth trying for a numeric child, simplest first."""
    from scipy.special import ndtr, ndtri

    column, weights, _ = child
    distinct, codes = np.unique(column, return_inverse=True)
    counts = np.bincount(codes, weights)
    if len(distinct) < 5:
        return []
    low, high = distinct[[0, -1]].tolist()
    middles, pile = distinct[:-1] / 2 + distinct[1:] / 2, max(_PILE_SHARE * child.total, _PILE_ROWS)
    # Draws stay within one range of the values seen, and positive if all of those are.
    below, lowest = -math.inf, 2 * low - high if low < 0 else max(2 * low - high, 0)
    above, highest = math.inf, 2 * high - low
    if counts[0] >= pile:
        below, lowest = float(middles[0]), low
    if counts[-1] >= pile:
        above, highest = float(middles[-1]), high
    exact = (column > below) & (column < above)
    inner = Cases(column[exact], weights[exact])
    units: list[float | None] = [None]
    if low >= 0:
        units.append(low / 10 if low else float(distinct[1]))
    scales = []
    for unit in units:
        base = Cases(column if unit is None else np.arcsinh(column / unit), weights)
        line = (unit, float(base.quantiles(0.5)), base.mean_and_sd()[1])
        straight = Transformed(*line, (), below, above, lowest, highest)
        if unit is not None or not exact.all():
            scales.append(straight)
        for pieces in (4, 10):
            if inner.total >= 2 * _ROWS_A_PIECE * pieces:
                reach = min(-ndtri(_ROWS_A_PIECE / inner.total), 1.3 if pieces == 4 else 2.6)
                cuts = inner.quantiles(ndtr(np.linspace(-reach, reach, pieces - 1)))
                # Joins fall between values, and leave an uncensored value in every piece.
                usable = middles[(middles > inner.values.min()) & (middles < inner.values.max())]
                cuts = np.unique(usable[np.searchsorted(usable, cuts).clip(max=len(usable) - 1)])
                joins = tuple(straight.standardised(cuts).tolist())
                scales.append(Transformed(*line, joins, below, above, lowest, highest))
    return scales


class ScaleSearch:
    """Regresses a child without piles on all its scales at once, whatever its parents.

    Given the slopes `s` of a scale, the coefficients are those of least squares. That leaves
    ``counts @ log(s) - s @ squares @ s / 2`` to maximise, in which the rows play no part.
    """

    def __init__(self, child: Cases, scales: list[Transformed]) -> None:
        own, self._weights = child.values, child.weights
        self._pieces = np.array([len(scale.joins) + 1 for scale in scales])
        self._used = np.arange(self._pieces.max()) < self._pieces[:, None]
        # Scales are padded with pieces that have no rows, and so stay apart from the others.
        self._counts, self._constants = np.zeros(self._used.shape), np.empty(len(scales))
        self._squares = np.tile(np.eye(self._pieces.max()), (len(scales), 1, 1))
        parts = []
        for at, (scale, pieces) in enumerate(zip(scales, self._pieces, strict=True)):
            points = scale.standardised(own)
            parts.append(scale.ramps(points))
            piece = np.searchsorted(scale.joins, points)
            self._counts[at, :pieces] = np.bincount(piece, self._weights, pieces)
            self._squares[at, :pieces, :pieces] = parts[-1] * self._weights @ parts[-1].T
            self._constants[at] = self._weights @ (scale.log_jacobian(own) - math.log(math.tau) / 2)
        self._ramps = np.vstack(parts)
        # The slopes that suit the child without parents are a close start for any family.
        self._start = np.ones(self._used.shape)
        self._start = self._maximise(np.ones((1, len(own))))[1]

    def fit(self, matrix: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return each scale's log likelihood and slopes. `matrix` has the terms, term by row."""
        logs, slopes = self._maximise(matrix)
        return logs, [own[:pieces] for own, pieces in zip(slopes, self._pieces, strict=True)]

    def _maximise(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weighted, crossed = matrix * self._weights, np.zeros((*self._used.shape, len(matrix)))
        crossed[self._used] = self._ramps @ weighted.T
        gram = weighted @ matrix.T
        gram += np.diag(1e-10 * gram.diagonal() + 1e-6)
        squares = self._squares - crossed @ np.linalg.solve(gram, crossed.swapaxes(1, 2))
        counts, slopes = self._counts + 0.5, self._start

        def residual_squares(slopes: np.ndarray) -> np.ndarray:
            return np.einsum("sp,spq,sq->s", slopes * self._used, squares, slopes)

        factors = np.sqrt(self._counts.sum(axis=1) / np.maximum(residual_squares(slopes), 1e-300))
        slopes = np.where(self._used, factors[:, None] * slopes, slopes)
        barrier = counts[..., None] * np.eye(counts.shape[1])
        for _ in range(_MOST_STEPS):
            # Newton's method, with each step as a share of its slope.
            scaled = slopes[:, None] * squares * slopes[..., None]
            gradient = counts - scaled.sum(axis=2)
            step = np.linalg.solve(scaled + barrier, gradient[..., None])[..., 0]
            # No slope may lose over nine tenths of itself at once.
            slopes = slopes * (1 + step / np.maximum(step.min(axis=1, keepdims=True) / -0.9, 1))
            if (step * gradient).sum() < 1e-2:
                break
        logs = (self._counts * np.log(slopes)).sum(axis=1) - residual_squares(slopes) / 2
        return logs + self._constants, slopes
