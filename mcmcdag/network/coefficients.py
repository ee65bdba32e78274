"""The sign and the size of each edge, in the units of the data."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable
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


def edge_sizes(ensemble: Ensemble, probabilities: np.ndarray, interval: float) -> pd.DataFrame:
    """Return the table of `coefficients`. `probabilities` has parents as rows."""
    rows = ensemble.rows(_ROWS, np.random.default_rng(0))
    cpds = [ensemble.cpds[family] for family in ensemble.picks[0]]
    scales = [_scale(cpd, column) for cpd, column in zip(cpds, rows, strict=True)]
    distinct = functools.cache(functools.partial(_distinct_rows, ensemble, rows))
    table = []
    for child, cpd in enumerate(cpds):
        curves, weights = defaultdict(list), defaultdict(list)
        for family, draws in ensemble.by_family(child, np.arange(len(ensemble.picks))):
            for parent in ensemble.parents[family]:
                found = _curves(ensemble, family, parent, scales[parent].points, rows, distinct)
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
    ensemble: Ensemble,
    family: int,
    parent: int,
    points: np.ndarray,
    rows: list[np.ndarray],
    distinct: Callable[[tuple[int, ...]], tuple[np.ndarray, np.ndarray]],
) -> np.ndarray:
    """Return the child's probabilities, or mean, averaged over its other parents.

    The result is draw by value of `parent` by state.
    """
    cpd, parameters = ensemble.cpds[family], ensemble.parameters[family][:_MOST_DRAWS]
    parents = ensemble.parents[family]
    others = tuple(each for each in parents if each != parent)
    size = len(parameters) * len(points) * (len(cpd.states) or 1)
    most = int(np.clip(_MOST_VALUES // size, 8, _AVERAGED_ROWS))
    chosen, counts = np.arange(most), np.ones(most, int)
    if all(ensemble.states[each] for each in others):
        # Among levels, the distinct combinations can often stand for all the rows.
        examples, repeats = distinct(others)
        if len(examples) <= most:
            chosen, counts = examples, repeats
    values = [
        points[None, :, None] if each == parent else rows[each][None, None, chosen]
        for each in parents
    ]
    # A child with one state does not vary with its parents, and so lacks their axes.
    shape = len(parameters), len(points), len(chosen)
    expected = (np.broadcast_to(each, shape) for each in batch(cpd, parameters).expected(values))
    return np.stack([each @ counts for each in expected], axis=-1) / counts.sum()


def _distinct_rows(
    ensemble: Ensemble, rows: list[np.ndarray], nodes: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Return a row for each combination of the levels of `nodes` that occurs, and its count."""
    labels = np.zeros(len(rows[0]), np.int64)
    for each in nodes:
        labels = labels * ensemble.states[each] + rows[each]
    if math.prod(ensemble.states[each] for each in nodes) > len(labels):
        labels = pd.factorize(labels)[0]
    counts = np.bincount(labels)
    examples = np.zeros(len(counts), np.intp)
    examples[labels] = np.arange(len(labels))
    return examples[counts > 0], counts[counts > 0]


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
