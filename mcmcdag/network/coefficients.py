"""The sign and the size of each edge, in the units of the data."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcmcdag.data.kinds import KINDS
from mcmcdag.network.batch import batch
from mcmcdag.network.cpd import CPD
from mcmcdag.network.ensemble import Ensemble
from mcmcdag.network.regression import Regression

COLUMNS = ("parent", "child", "probability", "sign", "size", "lower", "upper", "measure")
# Simulated rows in all, and those over which the other parents are averaged.
_ROWS, _AVERAGED_ROWS = 4000, 128
_MOST_DRAWS, _MOST_VALUES = 500, 2**21
# A numeric parent is tried at the mean of each of so many equal parts of its values.
_PARTS = 7
# A level with a smaller share of the rows has no say in a sign, nor in the largest contrast.
_RARE = 0.03
# A curve has no one sign if it goes back by this share of the way that it goes forward.
_TURNING = 0.25


class _Scale(NamedTuple):
    """The values at which a node is tried as a parent, with their shares of the rows.

    `numbers` are what a slope is measured in, and None for over two levels without an order.
    """

    points: np.ndarray
    shares: np.ndarray
    numbers: np.ndarray | None
    as_parent: str = ""
    as_child: str = ""

    @property
    def common(self) -> np.ndarray:
        """Say which points are not rare. At least two are not, if there are two."""
        return self.shares >= min(_RARE, np.sort(self.shares)[-2:][0])


class _Background:
    """Simulated rows, over which the parents that are not being varied are averaged."""

    def __init__(self, ensemble: Ensemble, rows: list[np.ndarray]) -> None:
        self.rows, self._states = rows, ensemble.states
        self._known: dict[tuple[int, ...], tuple[np.ndarray, np.ndarray] | None] = {}

    def choose(self, nodes: tuple[int, ...], most: int) -> tuple[np.ndarray | slice, np.ndarray]:
        """Return at most so many rows, and how many each stands for."""
        # Among levels, the distinct combinations can often stand for all the rows.
        found = self._distinct(nodes) if all(self._states[each] for each in nodes) else None
        return found if found and len(found[0]) <= most else (slice(most), np.ones(most, int))

    def _distinct(self, nodes: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray] | None:
        """Return a row for each combination of levels that occurs, and its count, if few do."""
        if nodes and not self._distinct(nodes[:-1]):
            return None
        if nodes not in self._known:
            labels = np.zeros(len(self.rows[0]), np.int64)
            for each in nodes:
                labels = labels * self._states[each] + self.rows[each]
            if math.prod(self._states[each] for each in nodes) > len(labels):
                labels = pd.factorize(labels)[0]
            counts = np.bincount(labels)
            examples = np.zeros(len(counts), np.intp)
            examples[labels] = np.arange(len(labels))
            few = np.count_nonzero(counts) <= _AVERAGED_ROWS
            self._known[nodes] = (examples[counts > 0], counts[counts > 0]) if few else None
        return self._known[nodes]


def edge_sizes(ensemble: Ensemble, probabilities: np.ndarray, interval: float) -> pd.DataFrame:
    """Return the table of `coefficients`. `probabilities` has parents as rows."""
    rows = ensemble.rows(_ROWS, np.random.default_rng(0))
    cpds = [ensemble.cpds[family] for family in ensemble.picks[0]]
    scales = [_scale(cpd, column) for cpd, column in zip(cpds, rows, strict=True)]
    background = _Background(ensemble, rows)
    table = []
    for child, cpd in enumerate(cpds):
        curves, weights = defaultdict(list), defaultdict(list)
        for family, draws in ensemble.by_family(child, np.arange(len(ensemble.picks))):
            for parent, found in _curves(ensemble, family, scales, background).items():
                curves[parent].append(found)
                weights[parent].append(np.full(len(found), len(draws) / len(found)))
        for parent in sorted(curves):
            own = np.concatenate(weights[parent])
            sides = (cpds[parent], scales[parent]), (cpd, scales[child])
            sizes, sign, measure = _measured(np.concatenate(curves[parent]), own, *sides)
            ends = _quantiles(sizes, own, [(1 - interval) / 2, (1 + interval) / 2])
            edge = cpds[parent].node, cpd.node, probabilities[parent, child]
            table.append((*edge, sign, np.average(sizes, weights=own), *ends, measure))
    frame = pd.DataFrame(table, columns=list(COLUMNS))
    return frame.sort_values("probability", ascending=False, kind="stable", ignore_index=True)


def _scale(cpd: CPD | Regression, column: np.ndarray) -> _Scale:
    name, states = cpd.node, cpd.states
    if not states:
        points = np.array([part.mean() for part in np.array_split(np.sort(column), _PARTS)])
        if np.ptp(points) == 0:
            points = points + np.linspace(0, 1, _PARTS)
        shares = np.full(_PARTS, 1 / _PARTS)
        return _Scale(points, shares, points, f"per unit of {name}", f"mean of {name}")
    points = np.arange(len(states))
    shares = (np.bincount(column, minlength=len(states)) + 0.5) / (len(column) + len(states) / 2)
    if len(states) <= 2:
        change = f"for {name}: {states[0]} -> {states[-1]}"
        return _Scale(points, shares, points, change, f"P({name} = {states[-1]})")
    if not KINDS[cpd.kind].is_ordered:
        return _Scale(points, shares, None)
    if all(isinstance(state, int | float) for state in states):
        return _Scale(points, shares, np.array(states), f"per unit of {name}", f"mean of {name}")
    return _Scale(points, shares, points, f"per level of {name}", f"mean level of {name}")


def _curves(
    ensemble: Ensemble, family: int, scales: list[_Scale], background: _Background
) -> dict[int, np.ndarray]:
    """Return for each parent the child's probabilities, or mean, averaged over the others.

    Each result is draw by value of that parent by state.
    """
    cpd, parameters = ensemble.cpds[family], ensemble.parameters[family][:_MOST_DRAWS]
    parents, settings, weights, largest = ensemble.parents[family], [], [], 1
    for parent in parents:
        points = scales[parent].points
        size = len(parameters) * len(points) * (len(cpd.states) or 1)
        most = min(max(_MOST_VALUES // size, 8), _AVERAGED_ROWS)
        chosen, counts = background.choose(tuple(v for v in parents if v != parent), most)
        own = (
            points[:, None] if v == parent else background.rows[v][None, chosen] for v in parents
        )
        settings.append([values[None] for values in own])
        weights.append(counts / counts.sum())
        largest = max(largest, size * len(counts))
    drawn, together, curves = batch(cpd, parameters), max(_MOST_VALUES // largest, 1), {}
    for first in range(0, len(parents), together):
        found = drawn.expected_in_each(settings[first : first + together])
        for parent, shares, expected in zip(parents[first:], weights[first:], found, strict=False):
            # A child with one state does not vary with its parents, and so lacks their axes.
            shape = len(expected), len(parameters), len(scales[parent].points), len(shares)
            curves[parent] = (np.broadcast_to(expected, shape) @ shares).transpose(1, 2, 0)
    return curves


def _measured(
    curves: np.ndarray, weights: np.ndarray, parent: tuple[Any, _Scale], child: tuple[Any, _Scale]
) -> tuple[np.ndarray, int, str]:
    """Return the size in each draw, the sign, and what the size measures."""
    (source, across), (target, along) = parent, child
    names = [f"P({target.node} = {state})" for state in target.states]
    if along.numbers is not None:
        names = [along.as_child]
        curves = curves @ along.numbers[:, None] if target.states else curves
    mean, common = np.average(curves, axis=0, weights=weights), np.flatnonzero(across.common)
    if across.numbers is None:
        state = np.ptp(mean[common], axis=0).argmax()
        low, high = common[np.argsort(mean[common, state])[[0, -1]]]
        change = f"for {source.node}: {source.states[low]} -> {source.states[high]}"
        return curves[:, high, state] - curves[:, low, state], 0, f"{names[state]} {change}"
    centred = across.numbers - across.shares @ across.numbers
    slope = across.shares * centred / (across.shares @ centred**2 or 1)
    state = abs(slope @ mean).argmax()
    sizes, measure = curves[..., state] @ slope, f"{names[state]} {across.as_parent}"
    if along.numbers is None:
        return sizes, 0, measure
    steps = np.diff(mean[common, 0])
    lesser, greater = sorted([steps[steps > 0].sum(), -steps[steps < 0].sum()])
    if lesser > _TURNING * greater:
        return sizes, 0, f"{measure} (rises and falls)"
    return sizes, int(np.sign(slope @ mean[:, 0])), measure


def _quantiles(values: np.ndarray, weights: np.ndarray, shares: list[float]) -> np.ndarray:
    order = np.argsort(values)
    middles = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    return np.interp(shares, middles, values[order])
