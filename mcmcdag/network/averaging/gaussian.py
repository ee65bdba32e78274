"""Exact answers for draws in which every distribution that bears on the question is linear."""

import math

import numpy as np

from mcmcdag.network.averaging.mixture import exact, joined
from mcmcdag.network.averaging.task import Task
from mcmcdag.network.ensemble import in_chunks
from mcmcdag.network.inference.question import Answer


def answer(task: Task) -> list[Answer]:
    """Solve the least-squares problem of `inference.linear_gaussian` for each draw."""
    equations, unknown = task.needed.sum(axis=1).max(), task.unknown.any(axis=0).sum()
    chunks = in_chunks(len(task.draws), 2 * equations * (unknown + task.asked.cases))
    return joined((chunk, _solve(task.only(chunk))) for chunk in chunks)


def _solve(task: Task) -> list[Answer]:
    asked, count, free = task.asked, len(task.targets), task.unknown
    unknown = list(dict.fromkeys([*task.targets, *np.flatnonzero(free.any(axis=0)).tolist()]))
    names = [task.ensemble.nodes[node] for node in unknown]
    design, residuals, logs = _equations(task, unknown)
    # Columns of length 1 keep the matrix well conditioned in any units.
    idle = ~free[:, unknown]
    scales = np.linalg.norm(design, axis=1) + idle
    design /= scales[:, None]
    products = design.swapaxes(1, 2) @ design + idle[..., None] * np.eye(len(unknown))
    pulls, labels, parts = design.swapaxes(1, 2) @ residuals, asked.patterns(names), []
    for label in range(labels.max() + 1):
        cases = np.flatnonzero(labels == label)
        hidden = np.flatnonzero(
            [name not in asked.observed or asked.blanks[name][cases[0]] for name in names]
        )
        precision, own = products[:, hidden[:, None], hidden], scales[:, hidden]
        covariance = np.linalg.inv(precision)
        means = covariance @ pulls.take(hidden, axis=1).take(cases, axis=2)
        # With targets, it matters only that no case is impossible.
        log_evidence = np.zeros((len(design), len(cases)))
        if not count:
            gaps = design[..., hidden] @ means
            gaps -= residuals if len(cases) == asked.cases else residuals.take(cases, axis=-1)
            squares = np.einsum("dec,dec->dc", gaps, gaps)
            log_det = np.linalg.slogdet(precision)[1] + 2 * np.log(own).sum(axis=1)
            log_det -= (~idle[:, hidden]).sum(axis=1) * math.log(math.tau)
            log_evidence = logs[:, None] - (squares + log_det[:, None]) / 2
        means, answers = means.swapaxes(1, 2) / own[:, None], []
        covariance /= own[:, :, None] * own[:, None]
        for at in [slice(v, v + 1) for v in range(count)] if task.separately else [slice(count)]:
            spread = covariance[:, None, at, at].repeat(len(cases), axis=1) if count else None
            answers.append(exact(means[..., at], log_evidence, spread))
        parts.append((cases, answers))
    return joined(parts, axis=1)


def _equations(task: Task, unknown: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Standardise each needed equation, with all that is unknown at zero.

    Returns draw by equation by unknown node, draw by equation by case, and the log constant.
    """
    ensemble, asked, count = task.ensemble, task.asked, len(task.draws)
    column = {node: at for at, node in enumerate(unknown)}
    given = asked.observed | asked.intervened
    values = [np.nan_to_num(given.get(name, np.zeros(1)))[None, :, None] for name in ensemble.nodes]
    # Each draw numbers its own equations, which are far fewer than those of all draws together.
    rows = task.needed.cumsum(axis=1) - 1
    shape = count, rows.max() + 1
    design, residuals = np.zeros((*shape, len(unknown))), np.zeros((*shape, asked.cases))
    logs = np.zeros(count)
    for node in np.flatnonzero(task.needed.any(axis=0)).tolist():
        for step in ensemble.steps(node, task.draws, task.needed[:, node]):
            family, at = ensemble.family(step, task.draws), step.places
            parents, row = ensemble.parents[step.family], rows[at, node]
            means, variances = family.moments([values[parent] for parent in parents])
            weights = variances.ravel() ** -0.5
            residuals[at, row] = (means - values[node])[..., 0] * weights[:, None]
            logs[at] += np.log(weights) - math.log(math.tau) / 2
            if node in column:
                design[at, row, column[node]] = weights
            for place, parent in enumerate(parents):
                if parent in column:
                    design[at, row, column[parent]] = -weights * family.slopes(place)
    return design, residuals, logs
