"""Answers for draws in which one continuous node is all that has to be summed out.

The node's standardised residual is integrated by the trapezoid rule, whose error for a bell
shape is far below that of simulation. Each draw shifts the grid, so that any error averages out.
"""

import math

import numpy as np

from mcmcdag.network.averaging import weighting
from mcmcdag.network.averaging.mixture import exact, joined
from mcmcdag.network.averaging.task import Task
from mcmcdag.network.ensemble import Values, in_chunks
from mcmcdag.network.inference.question import Answer
from mcmcdag.network.inference.weighting import FEW_EFFECTIVE

_FIRST_POINTS, _MOST_POINTS = 16, 4096
# The residuals are `_BEND * sinh(t)` for even steps of t up to `_REACH`: dense in the middle, and
# out to 8 standard deviations.
_BEND, _REACH = 2.0, 2.1
# The widest step, in standard deviations of the node given the evidence. A normal curve is then
# summed to one part in a thousand.
_WIDEST_STEP = 1.6
# More weight than this at an end of the grid means that the evidence lies beyond it.
_END_WEIGHT = 0.01
_VALUES_A_CHUNK = 2**20


def answer(task: Task, node: int) -> list[Answer]:
    """Integrate over `node`, and again on a finer grid for the cases that need one."""
    count, generator = len(task.draws), np.random.default_rng(task.asked.seed)
    shifts = (generator.permutation(count) + generator.random(count)) / count

    def attempt(task: Task, points: int) -> tuple[list[Answer], np.ndarray]:
        size = points * task.asked.cases * weighting.settings(task)[1]
        # Draws of the same families go together, so that a small chunk has few.
        order = np.lexsort(task.picks.T)
        chunks = [order[chunk] for chunk in in_chunks(count, size, _VALUES_A_CHUNK)]
        parts = [_integrate(task.only(own), node, points, shifts[own]) for own in chunks]
        step = np.sqrt(sum(squares for _, squares in parts) / count)
        found = joined((own, [part]) for own, (part, _) in zip(chunks, parts, strict=True))
        return found, np.minimum(points * step / _WIDEST_STEP, _MOST_POINTS)

    return weighting.refined(attempt, task, _FIRST_POINTS)


def _integrate(task: Task, node: int, points: int, shifts: np.ndarray) -> tuple[Answer, np.ndarray]:
    """Return the answer, and each case's sum over draws of its squared step."""
    ensemble, (known, states) = task.ensemble, weighting.settings(task)
    step_size = 2 * _REACH / points
    grid = step_size * (np.arange(points) + shifts[:, None, None]) - _REACH
    residuals = _BEND * np.sinh(grid)
    values = Values(ensemble.states, (len(shifts), states * task.asked.cases, points), known)
    for step in ensemble.steps(node, task.draws, task.needed[:, node], values.size):
        family, at = ensemble.family(step, task.draws), step.places
        parents = values.at(ensemble.parents[step.family], at)
        values[node][at] = family.at_residuals(parents, residuals[at])
    logs = np.empty(values.shape)
    logs[:] = np.log(step_size * _BEND * np.cosh(grid) / math.sqrt(math.tau)) - residuals**2 / 2
    weighting.log_weights(task, values, list(known), logs)
    # For a normal curve, the second difference of the logarithms is the squared step.
    flat = logs.reshape(-1, points)
    peaks = flat.argmax(axis=1).clip(1, points - 2) + np.arange(0, flat.size, points)
    with np.errstate(invalid="ignore"):
        bends = 2 * flat.take(peaks) - flat.take(peaks - 1) - flat.take(peaks + 1)
    weights, log_evidence, _ = weighting.normalised(logs, states)
    bends = np.nan_to_num(abs(bends), posinf=0).reshape(weights.shape[:3])
    squares = np.einsum("dxc,dxcs->dc", bends, weights) if states > 1 else bends[:, 0]
    ends = (weights[..., 0] + weights[..., -1]).sum(axis=1)
    doubtful = (ends > _END_WEIGHT) | (squares > (2 * _WIDEST_STEP) ** 2)
    drawn = weighting.drawn_nodes(task)
    means, covariance = weighting.summary(task, task.targets, values, weights, drawn)
    # An average warns if its draws are worth under `FEW_EFFECTIVE` samples, here if half are off.
    effective = np.where(doubtful, 1.0, 2.0 * FEW_EFFECTIVE)
    found = exact(means, log_evidence, covariance)._replace(effective=effective)
    return found, squares.sum(axis=0)
