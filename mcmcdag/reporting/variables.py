"""Describing each variable's values, as the first table of a paper does."""

import numpy as np
import pandas as pd

from mcmcdag.data.dataset import standard_deviation
from mcmcdag.data.kinds import KINDS
from mcmcdag.data.new_rows import number_values
from mcmcdag.network.averaged import AveragedNetwork
from mcmcdag.network.states import blank_cells, coded_rows

_MOST_LEVELS = 12


def describe_variables(network: AveragedNetwork, frame: pd.DataFrame) -> dict[str, str]:
    """Describe the cells that are not blank, counting each row as its counts and weights say."""
    weights = np.ones(len(frame))
    if network.audit:
        for name in filter(None, [network.audit.cases.counts, network.audit.cases.weights]):
            weights *= np.nan_to_num(number_values(frame[name], name))
    descriptions = {}
    for node, states in network.states.items():
        values = coded_rows(frame[node], states, node, KINDS[network.kinds[node]].is_ordered)
        seen = ~blank_cells(values) & (weights > 0)
        if states:
            descriptions[node] = _levels(
                states, np.bincount(values[seen], weights[seen], len(states))
            )
        else:
            descriptions[node] = _numbers(values[seen], weights[seen])
    return descriptions


def significant(value: float) -> str:
    """Write a number to three figures, with an exponent only if it is very large or small."""
    if not np.isfinite(value):
        return "–"
    text = f"{value:,.0f}" if 99.95 <= abs(value) < 1e9 or value == 0 else f"{value:#.3g}"
    return text.replace("-", "−")


def _levels(states: tuple, counts: np.ndarray) -> str:
    shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
    shares = counts / counts.sum()
    parts = [f"{states[at]}: {shares[at]:.{1 if 0 < shares[at] < 0.01 else 0}%}" for at in shown]
    if rest := len(states) - len(shown):
        parts.append(f"{rest} rarer levels: {1 - shares[shown].sum():.0%}")
    return "; ".join(parts)


def _numbers(values: np.ndarray, weights: np.ndarray) -> str:
    order = np.argsort(values)
    below = np.cumsum(weights[order]) / weights.sum()
    low, median, high = map(significant, values[order][np.searchsorted(below, [0.25, 0.5, 0.75])])
    mean, sd = np.average(values, weights=weights), standard_deviation(values, weights)
    return f"mean {significant(mean)} (SD {significant(sd)}); median {median} ({low} to {high})"
