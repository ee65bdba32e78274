"""Simulating an experiment in many draws of a graph and its parameters."""

from typing import NamedTuple

import numpy as np

from mcmcdag.network.ensemble import Ensemble, Values, in_chunks, shifted, value_type


class Trial(NamedTuple):
    """Setting a cause to each of some values, the baseline first, and observing an outcome.

    Nodes and states go by position. `given` has the one value of each node that defines a subgroup.
    """

    cause: int
    settings: np.ndarray
    outcome: int
    given: dict[int, np.ndarray]


def needed_nodes(ensemble: Ensemble, trial: Trial) -> np.ndarray:
    """Say, draw by node, which nodes a trial has to simulate."""
    graphs = ensemble.graphs_without([trial.cause])
    known = graphs.marked([trial.cause, *trial.given])
    # The outcome is among them only if it causes something that is given.
    return graphs.parents(graphs.ancestors(graphs.marked([trial.outcome, *trial.given]))) & ~known


def simulate_trial(
    ensemble: Ensemble,
    trial: Trial,
    draws: np.ndarray,
    samples: int,
    generator: np.random.Generator,
) -> np.ndarray:
    """Return the outcome's probabilities, or its mean: half by draw by setting by state.

    Each half has half of the `samples`, a power of two, so that their difference shows the
    noise. The settings share their random numbers. A subgroup that cannot occur gives NaN.
    """
    from scipy.stats import qmc

    needed = needed_nodes(ensemble, trial)[draws]
    used = needed.any(axis=0)
    points = np.zeros((len(ensemble.nodes), samples))
    points[used] = qmc.Sobol(used.sum(), seed=generator).random(samples).T
    known = {trial.cause: trial.settings, **trial.given}
    held = sum(value_type(ensemble.states[v]).itemsize for v in np.flatnonzero(used)) // 8
    size = samples * len(trial.settings) * (held + 4 * (ensemble.states[trial.outcome] or 1))
    parts, quantiles = [], shifted(points, generator)
    for chunk in in_chunks(len(draws), size):
        values = Values(ensemble.states, (len(chunk), len(trial.settings), samples), known)
        ensemble.simulate(draws[chunk], needed[chunk], values, quantiles, generator)
        expected = ensemble.expected(trial.outcome, draws[chunk], values)
        if (drawn := needed[chunk, trial.outcome]).any():
            own, states = values[trial.outcome][drawn], ensemble.states[trial.outcome]
            expected[:, drawn] = own == np.arange(states).reshape(-1, 1, 1, 1) if states else own
        logs = np.zeros((len(chunk), len(trial.settings) if trial.given else 1, samples))
        for node in trial.given:
            ensemble.add_log_density(logs, node, draws[chunk], np.ones(len(chunk), bool), values)
        parts.append(_weighted_halves(expected, logs))
    return np.concatenate(parts, axis=1)


def _weighted_halves(expected: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """Average over a last axis of samples. The mean of the two halves is that of the whole."""
    with np.errstate(invalid="ignore"):
        weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
        weights /= weights.sum(axis=-1, keepdims=True)
    whole = (expected * weights).sum(axis=-1)
    half = expected.shape[-1] // 2
    gap = 2 * ((expected[..., :half] - whole[..., None]) * weights[..., :half]).sum(axis=-1)
    return np.moveaxis(np.array([whole + gap, whole - gap]), 1, -1)
