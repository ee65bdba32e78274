"""Exact answers where no node has more than one parent, by the matrix-tree theorem.

The sum over forests is a determinant. Eliminating the nodes one by one, as Grassmann, Taksar and
Heyman (1985) do for Markov chains, finds it without a subtraction, and so works on logarithms.
"""

import numpy as np

from mcmcdag.cache.cache import ScoreCache

# The steps that are kept hold a third of the cube of this many numbers.
MOST_NODES = 400


def edge_probabilities(cache: ScoreCache) -> np.ndarray:
    """Return the probability of each edge, with parents as rows."""
    logs, steps = _log_weights(cache), []
    while logs.size:
        choices, through = _eliminate_last(logs, np.logaddexp)[1:]
        logs = np.logaddexp(logs[:-1, :-1], through)
        steps.append((np.exp(choices), np.exp(through - np.where(logs > -np.inf, logs, 0))))
    uses = np.zeros((1, 0))
    for choices, shares in reversed(steps):
        # Part of each edge stood for a path through the node that now comes back.
        detours = uses * shares
        own = detours.sum(axis=1) + (1 - detours.sum()) * choices
        uses = np.block([[uses - detours, own[:, None]], [detours.sum(axis=0), 0]])
    return uses[1:].clip(0, 1)


def best_score(cache: ScoreCache) -> float:
    """Return the highest score plus log prior, by the same steps with maxima in place of sums."""
    logs, score = _log_weights(cache), 0.0
    while logs.size:
        total, _, through = _eliminate_last(logs, np.maximum)
        logs, score = np.maximum(logs[:-1, :-1], through), score + total
    return score


def _log_weights(cache: ScoreCache) -> np.ndarray:
    """Return parent by child, after a first row for having no parent."""
    logs = np.full((len(cache.nodes) + 1, len(cache.nodes)), -np.inf)
    logs[cache.families.parents[:, 0] + 1, cache.families.children] = cache.log_weights
    return logs


def _eliminate_last(logs: np.ndarray, add: np.ufunc) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the last node's total weight, its share for each parent, and the paths through it."""
    total = add.reduce(logs[:-1, -1])
    choices = logs[:-1, -1] - total
    through = choices[:, None] + logs[-1, :-1]
    np.fill_diagonal(through[1:], -np.inf)
    return float(total), choices, through
