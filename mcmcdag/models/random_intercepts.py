"""Newton's method for a regression that may have a normal intercept for each group of rows.

The intercepts are found together with the other parameters, and their standard deviation by the
fixed point of Laplace's approximation (Schall 1991), which is exact for a normal child.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

_MOST_STEPS = 100
_LEAST_SD, _LARGEST_SD = 0.01, 1e4


class Derivatives(NamedTuple):
    """A concave log posterior, with its gradient and its negated Hessian.

    The last three fields are needed only with groups, and have a last axis for the rows.

    Attributes
    ----------
    slopes, bends : numpy.ndarray
        The same derivatives by each row's linear predictors: by output, and output by output.
    crossed : numpy.ndarray
        The negated derivative by an output and a parameter.
    """

    value: float
    gradient: np.ndarray
    curvature: np.ndarray
    slopes: Any = None
    bends: Any = None
    crossed: Any = None


class GroupEffects(NamedTuple):
    """The fitted intercepts: their sd, output by row, and their cost in log evidence."""

    sd: float = 0.0
    offsets: Any = 0.0
    cost: float = 0.0


def find_mode(
    evaluate: Callable[[np.ndarray, Any], Derivatives],
    point: np.ndarray,
    positive: int,
    groups: np.ndarray | None,
    outputs: int = 1,
    tolerance: float = 1e-5,
) -> tuple[np.ndarray, np.ndarray, GroupEffects]:
    """Return the mode, its curvature once any intercepts are summed out, and those intercepts.

    `evaluate` takes the parameters, of which the last `positive` stay above zero, and what the
    intercepts add to each output in each row: None without groups. The search ends when a step
    would be under `tolerance`, in squared standard errors.
    """
    count, sd, first = 0 if groups is None else groups.max() + 1, 0.5, len(point) - positive
    intercepts, totals = np.zeros((count, outputs)), _group_totals(groups)

    def at(point: np.ndarray, intercepts: np.ndarray) -> Derivatives:
        return evaluate(point, None if groups is None else intercepts[groups].T)

    def height(found: Derivatives, intercepts: np.ndarray) -> float:
        return found.value - np.square(intercepts / sd).sum() / 2 if count else found.value

    found = at(point, intercepts)
    for _ in range(_MOST_STEPS):
        curvature, gradient, settled = found.curvature, found.gradient, True
        if count:
            spread = np.linalg.inv(totals(found.bends) + np.eye(outputs) / sd**2)
            crossed, pull = totals(found.crossed), totals(found.slopes) - intercepts / sd**2
            following = spread @ crossed
            curvature = curvature - np.tensordot(crossed, following, ([0, 1], [0, 1]))
            gradient = gradient - np.tensordot(pull, following, 2)
        step, shift = np.linalg.solve(curvature, gradient), np.zeros(intercepts.shape)
        decrement, next_sd = step @ gradient, sd
        if count:
            alone = (spread @ pull[..., None])[..., 0]
            shift, decrement = alone - following @ step, decrement + (alone * pull).sum()
            variance = np.trace(spread, axis1=1, axis2=2).sum()
            variance += (following @ np.linalg.inv(curvature) * following).sum()
            informed = max(intercepts.size - variance / sd**2, 1e-9)
            next_sd = math.sqrt(np.square(intercepts + shift).sum() / informed)
            next_sd = min(max(next_sd, sd / 4, _LEAST_SD), 4 * sd, _LARGEST_SD)
            settled = abs(next_sd - sd) < 2e-4 * (1 + sd)
        if decrement < tolerance and settled:
            break
        # No positive parameter may lose over nine tenths of itself at once.
        length = 1 / max((-step[first:] / point[first:]).max(initial=0) / 0.9, 1)
        least = height(found, intercepts)
        while True:
            tried = point + length * step, intercepts + length * shift
            found = at(*tried)
            if height(found, tried[1]) >= least or not length * decrement > 1e-9:
                break
            length /= 2
        (point, intercepts), sd = tried, next_sd
    if groups is None:
        return point, curvature, GroupEffects()
    cost = (np.square(intercepts / sd).sum() - np.linalg.slogdet(spread / sd**2)[1].sum()) / 2
    return point, curvature, GroupEffects(sd, intercepts[groups].T, cost)


def _group_totals(groups: np.ndarray | None) -> Callable[[np.ndarray], np.ndarray]:
    """Return what adds up a last axis of rows by group, and puts the groups first."""
    if groups is None:
        return np.asarray
    order, in_order = np.argsort(groups, kind="stable"), (np.diff(groups) >= 0).all()
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))

    def totals(rows: np.ndarray) -> np.ndarray:
        sums = np.add.reduceat(rows if in_order else rows.take(order, axis=-1), starts, axis=-1)
        return sums.transpose(-1, *range(sums.ndim - 1))

    return totals
