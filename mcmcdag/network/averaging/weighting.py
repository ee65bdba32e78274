"""Answers for any distributions, by likelihood weighting in many draws at once.

Arrays of values are draw by setting by sample. A setting is a joint state of the categorical
targets together with a case.

The samples of all draws together are stratified, so their noise all but cancels in the average.
What remains is the bias of each draw's ratio of sums, and that sets the number of samples.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mcmcdag.network.averaging.mixture import exact, joined
from mcmcdag.network.averaging.task import Task, above_evidence
from mcmcdag.network.ensemble import Step, Values, in_chunks
from mcmcdag.network.inference.contraction import check_size
from mcmcdag.network.inference.question import Answer
from mcmcdag.network.inference.weighting import FEW_EFFECTIVE, RETRY_FACTOR

# The first try takes this part of the most samples, or for all the marginals at once that one.
_FIRST_PART, _FIRST_PART_SEPARATELY = 8, 2
# Independent samples would leave a bias of this order, in standard deviations. These leave less.
_BIAS = 0.01
# The numbers that a chunk of draws holds. Each chunk has to visit all its families.
_MOST_VALUES = 2**25


def answer(task: Task) -> list[Answer]:
    """Simulate, and again with more samples for the cases whose weights are uneven."""
    asked = task.asked
    most = 2 ** math.ceil(math.log2(asked.samples))
    # The noise of single draws would widen an interval.
    part = 1 if asked.keep_draws else _FIRST_PART_SEPARATELY if task.separately else _FIRST_PART

    def attempt(task: Task, samples: int) -> tuple[list[Answer], np.ndarray]:
        found = _simulate(task, samples)
        unevenness = (samples / found[0].effective).mean(axis=0)
        # Without targets there is no ratio, and only the noise matters.
        wanted = (unevenness - 1) / _BIAS if asked.targets else unevenness * FEW_EFFECTIVE
        ceiling = np.where(unevenness * FEW_EFFECTIVE > most, RETRY_FACTOR * most, most)
        return found, np.minimum(wanted, ceiling)

    return refined(attempt, task, most // part)


def refined(
    attempt: Callable[[Task, int], tuple[list[Answer], np.ndarray]], task: Task, samples: int
) -> list[Answer]:
    """Try so many samples. `attempt` says how many each case wants, and it then gets those."""
    found, wanted = attempt(task, samples)
    doublings = np.ceil(np.log2(np.maximum(wanted / samples, 1))).astype(int)
    for times in np.unique(doublings[doublings > 0]).tolist():
        cases = np.flatnonzero(doublings == times)
        for old, new in zip(
            found, refined(attempt, task.about(cases), samples << times), strict=True
        ):
            for field in ("values", "log_evidence", "effective", "covariance"):
                if getattr(old, field) is not None:
                    getattr(old, field)[:, cases] = getattr(new, field)
    return found


def drawn_nodes(task: Task) -> np.ndarray:
    """Say, draw by node, what has to be simulated. Where nothing has, the answer is exact."""
    drawn, targets, ensemble = task.unknown, task.targets, task.ensemble
    if targets and not task.separately:
        if ensemble.states[targets[0]]:
            drawn[:, targets] = False
        elif len(targets) == 1:
            # A lone numeric target on which nothing depends is described by its moments.
            children = (ensemble.padded_parents == targets[0]).any(axis=1)
            drawn[:, targets[0]] = (children[task.picks] & task.needed).any(axis=1)
    return drawn


def evaluate(task: Task) -> list[Answer]:
    """Answer where nothing has to be simulated."""
    sizes = [task.ensemble.states[node] for node in task.targets]
    if task.separately or not all(sizes):
        found = _simulate(task, 1)[0]
        return [exact(found.values, found.log_evidence, found.covariance)]
    # The cases take the axis of samples, so what no target bears on is done once for all states.
    states = math.prod(sizes)
    grid = dict(zip(task.targets, np.indices(sizes).reshape(len(sizes), states), strict=True))
    values = Values(task.ensemble.states, (len(task.draws), states, task.asked.cases), grid)
    values.update({node: own[None, None] for node, own in task.known.items()})
    logs = log_weights(task, values, list(values), np.zeros(values.shape))
    weights, log_evidence, _ = normalised(logs[..., None], states)
    return [exact(weights[..., 0].swapaxes(1, 2), log_evidence)]


def settings(task: Task) -> tuple[dict[int, np.ndarray], int]:
    """Return the value of each settled node in each setting, and the number of joint states."""
    known, cases = task.known, task.asked.cases
    shape = [task.ensemble.states[node] for node in task.targets]
    if task.separately or not shape or not all(shape):
        return known, 1
    states = math.prod(shape)
    if cases > 1:
        known = {node: np.tile(own, states) for node, own in known.items()}
    grid = np.indices(shape).reshape(len(shape), -1).repeat(cases, axis=1)
    return known | dict(zip(task.targets, grid, strict=True)), states


def _simulate(task: Task, samples: int) -> list[Answer]:
    from scipy.stats import qmc

    ensemble, drawn, count = task.ensemble, drawn_nodes(task), len(task.draws)
    known, states = settings(task)
    check_size(states * samples, "This query", "Ask about fewer nodes, or take fewer samples.")
    generator, used = np.random.default_rng(task.asked.seed), np.flatnonzero(drawn.any(axis=0))
    above = above_evidence(ensemble, task.asked) if task.separately else np.empty(0)
    points, shifts = {}, {}
    if len(used):
        sobol = qmc.Sobol(len(used), seed=generator).random(samples).T
        for node, own in zip(used.tolist(), sobol, strict=True):
            # Each draw shuffles the strata by a digital shift, and has its own part of each.
            within = (generator.permutation(count) + generator.random(count)) / count
            points[node] = (own * samples).astype(np.int32)
            shifts[node] = generator.integers(samples, size=count, dtype=np.int32), within

    def solve(chunk: np.ndarray) -> list[Answer]:
        def quantiles(step: Step) -> np.ndarray:
            shift, within = (own[chunk[step.places], None, None] for own in shifts[step.node])
            return ((points[step.node] ^ shift) + within) / samples

        part, shape = task.only(chunk), (len(chunk), states * task.asked.cases, samples)
        values = Values(ensemble.states, shape, known)
        ensemble.simulate(part.draws, drawn[chunk], values, quantiles, generator)
        logs = log_weights(part, values, list(known), np.zeros(shape))
        weights, log_evidence, effective = normalised(logs, states)
        log_evidence -= math.log(samples)
        figures = [
            (_shares(part, own[0], values, weights[:, 0], above[part.draws, own[0]]), None)
            if task.separately and ensemble.states[own[0]]
            else summary(part, own, values, weights, drawn[chunk])
            for own in part.groups
        ]
        return [
            exact(means, log_evidence, covariance)._replace(effective=effective)
            for means, covariance in figures
        ]

    size = states * task.asked.cases * samples * (len(used) + 4)
    return joined((chunk, solve(chunk)) for chunk in in_chunks(count, size, _MOST_VALUES))


def _shares(
    task: Task, node: int, values: Values, weights: np.ndarray, above: np.ndarray
) -> np.ndarray:
    """Return the probabilities of a node that was drawn. It is `above` evidence in some draws."""
    # Elsewhere its parents say all that there is to know, and with less noise.
    expected = task.ensemble.expected(node, task.draws, values)
    expected[:, above] = values[node][above] == np.arange(len(expected)).reshape(-1, 1, 1, 1)
    return np.einsum("xdcs,dcs->dcx", expected, weights)


def log_weights(task: Task, values: Values, nodes: list[int], logs: np.ndarray) -> np.ndarray:
    """Add to `logs` the log densities of these nodes, in the draws that need them."""
    for node in nodes:
        task.ensemble.add_log_density(logs, node, task.draws, task.needed[:, node], values)
    return logs


def normalised(logs: np.ndarray, states: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Turn log weights into weights, draw by state by case by sample, using up `logs`.

    Also returns the log of their total and the effective number of samples, draw by case.
    """
    logs = logs.reshape(len(logs), states, -1, logs.shape[-1])
    top = np.maximum(logs.max(axis=(1, 3)), -np.finfo(float).max)
    logs -= top[:, None, :, None]
    weights = np.exp(logs, out=logs)
    totals = np.einsum("dxcs->dc", weights)
    weights /= np.maximum(totals, 1)[:, None, :, None]
    by_sample = weights.sum(axis=1) if states > 1 else weights[:, 0]
    with np.errstate(divide="ignore"):
        return weights, np.log(totals) + top, 1 / np.einsum("dcs,dcs->dc", by_sample, by_sample)


def summary(
    task: Task, targets: list[int], values: Values, weights: np.ndarray, drawn: np.ndarray
) -> tuple[np.ndarray, Any]:
    """Return the targets' probabilities, or their means and covariance."""
    ensemble = task.ensemble
    if not targets or ensemble.states[targets[0]]:
        return weights.sum(axis=-1).swapaxes(1, 2), None
    weights, first = weights[:, 0], targets[0]
    own = np.zeros(weights.shape[:2])
    for step in ensemble.steps(first, task.draws, ~drawn[:, first], values.size):
        parents = values.at(ensemble.parents[step.family], step.places)
        values[first][step.places], variances = ensemble.family(step, task.draws).moments(parents)
        own[step.places] = (variances * weights[step.places]).sum(axis=-1)
    means = np.stack([np.einsum("dcs,dcs->dc", values[v], weights) for v in targets], axis=-1)
    gaps = [values[node] - means[..., at, None] for at, node in enumerate(targets)]
    products = [[np.einsum("dcs,dcs,dcs->dc", a, b, weights) for a in gaps] for b in gaps]
    covariance = np.moveaxis(np.array(products), (0, 1), (2, 3))
    covariance[..., 0, 0] += own
    return means, covariance
