"""Putting labels on answers."""

from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.network.inference.exact import first_best
from mcmcdag.network.inference.question import Answer
from mcmcdag.network.states import States, state_index


def bounds(draws: Any, interval: float | None) -> dict[str, np.ndarray]:
    """Return the ends of the central `interval` of draws along a last axis, if there is one."""
    if interval is None:
        return {}
    quantile = np.nanquantile if np.isnan(draws).any() else np.quantile
    lower, upper = quantile(draws, [(1 - interval) / 2, (1 + interval) / 2], axis=-1)
    return {"lower": lower, "upper": upper}


class Labeller:
    """Turns arrays into pandas objects, for a model with these `states`."""

    def __init__(self, states: States) -> None:
        self._states = states
        self._indexes: dict[str, pd.Index] = {}

    def index(self, nodes: tuple[str, ...]) -> pd.Index:
        """Label the joint states of `nodes`."""
        if len(nodes) > 1:
            return state_index({node: self._states[node] for node in nodes})
        # Building an index takes as long as a small query.
        if nodes[0] not in self._indexes:
            self._indexes[nodes[0]] = state_index({nodes[0]: self._states[nodes[0]]})
        return self._indexes[nodes[0]].copy()

    def probabilities(self, nodes: tuple[str, ...], values: np.ndarray) -> pd.Series:
        """Label one distribution."""
        return pd.Series(values, self.index(nodes), name="probability")

    def distribution(
        self, nodes: tuple[str, ...], answer: Answer, interval: float | None
    ) -> pd.Series | pd.DataFrame:
        """Label the answer for one case."""
        if answer.covariance is None and interval is None:
            series = self.probabilities(nodes, answer.values[0])
            if answer.errors.any():
                errors = answer.errors[0].tolist()
                series.attrs["mcse"] = dict(zip(series.index, errors, strict=True))
            return series
        figures = {name: values[0] for name, values in _figures(answer, interval).items()}
        if answer.covariance is None:
            return pd.DataFrame(figures, self.index(nodes))
        if len(nodes) == 1:
            return pd.DataFrame(figures).iloc[0].rename(nodes[0])
        columns = {(name, ""): values for name, values in figures.items()}
        columns |= {("covariance", v): c for v, c in zip(nodes, answer.covariance[0], strict=True)}
        return pd.DataFrame(columns, list(nodes))

    def prediction(
        self, node: str, answer: Answer, whole: bool, interval: float | None
    ) -> pd.Series | pd.DataFrame:
        """Label the answer for many cases: one value each, or the `whole` distribution."""
        if answer.covariance is not None:
            frame = pd.DataFrame({k: v[:, 0] for k, v in _figures(answer, interval).items()})
            return frame if whole or interval else frame["mean"].rename(node)
        index = self.index((node,))
        if interval:
            figures = _figures(answer, interval).items()
            return pd.concat({k: pd.DataFrame(v, columns=index) for k, v in figures}, axis=1)
        if whole:
            return pd.DataFrame(answer.values, columns=index)
        return pd.Series(index.take(first_best(answer.values)))


def _figures(answer: Answer, interval: float | None) -> dict[str, np.ndarray]:
    centre = {"probability": answer.values}
    if answer.covariance is not None:
        centre = {"mean": answer.values, "sd": np.sqrt(answer.covariance.diagonal(0, 1, 2))}
    return centre | bounds(answer.draws, interval) | {"mcse": answer.errors}
