"""Describing each variable's values, as the first table of a paper does."""

import numpy as np
import pandas as pd

from mcmcdag.checks.fit import coded_column
from mcmcdag.data.audit import Audit
from mcmcdag.data.dataset import standard_deviation
from mcmcdag.data.new_rows import number_values
from mcmcdag.network.averaged import AveragedNetwork
from mcmcdag.network.states import blank_cells

_MOST_LEVELS = 12


def describe_variables(network: AveragedNetwork, frame: pd.DataFrame) -> dict[str, str]:
    """Describe the cells that are not blank, counting each row as its counts and weights say."""
    weights = np.ones(len(frame))
    if network.audit:
        for name in filter(None, [network.audit.cases.counts, network.audit.cases.weights]):
            weights *= np.nan_to_num(number_values(frame[name], name))
    descriptions = {}
    for node, states in network.states.items():
        values = coded_column(network, frame, node)
        seen = ~blank_cells(values) & (weights > 0)
        if states:
            descriptions[node] = _levels(
                states, np.bincount(values[seen], weights[seen], len(states))
            )
        else:
            descriptions[node] = _numbers(values[seen], weights[seen])
    return descriptions


def shared_notes(audit: Audit | None) -> dict[str, list[str]]:
    """Return the variables to which each of the audit's notes on columns applies."""
    names: dict[str, list[str]] = {}
    for variable in audit.variables if audit else ():
        for note in variable.notes:
            names.setdefault(note, []).append(variable.name)
    return names


def significant(value: float) -> str:
    """Write a number to three figures, with an exponent only if it is very large or small."""
    if not np.isfinite(value):
        return "–"
    text = f"{value:,.0f}" if 99.95 <= abs(value) < 1e9 or value == 0 else f"{value:#.3g}"
    return text.replace("-", "−")


def _levels(states: tuple, counts: np.ndarray) -> str:
    shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
    shares = counts / counts.sum()
    decimals = ((shares > 0) & (shares < 0.01)).astype(int)
    parts = [f"{states[at]}\xa0({shares[at]:.{decimals[at]}%})" for at in shown]
    if rest := len(states) - len(shown):
        parts.append(f"{rest} rarer levels ({1 - shares[shown].sum():.0%})")
    return ", ".join(parts)


def _numbers(values: np.ndarray, weights: np.ndarray) -> str:
    order = np.argsort(values)
    below = np.cumsum(weights[order]) / weights.sum()
    low, median, high = map(significant, values[order][np.searchsorted(below, [0.25, 0.5, 0.75])])
    mean, sd = np.average(values, weights=weights), standard_deviation(values, weights)
    return f"mean {significant(mean)} (SD {significant(sd)}); median {median} ({low} to {high})"
