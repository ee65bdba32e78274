"""The evidence for families of categories, in the rows that show all their members."""

import math

import numpy as np

from mcmcdag.deadline import check_time

_PSEUDO_COUNT = 0.5
# The rows and cells of the sets that are counted at once.
_WORK_A_BLOCK = 2**17


def bayes_factors(
    codes: np.ndarray, levels: np.ndarray, weights: np.ndarray | None, sets: np.ndarray
) -> np.ndarray:
    """Return the gain and the margin of each member of each set, as the child of the others.

    A code that equals the number of levels is a blank, and leaves its row out of the set's table.
    """
    found = np.empty((2, *sets.shape))
    # In the order of their levels, many sets have tables of one shape.
    places = np.argsort(levels[sets], axis=1, kind="stable")
    ordered = np.take_along_axis(sets, places, axis=1)
    shapes, labels = np.unique(levels[ordered], axis=0, return_inverse=True)
    for label, shape in enumerate(shapes):
        alike = np.flatnonzero(labels.ravel() == label)
        length = _WORK_A_BLOCK // (codes.shape[1] + math.prod(shape + 1)) + 1
        for block in np.split(alike, range(length, len(alike), length)):
            check_time("Imputing")
            tables = _count(codes, weights, ordered[block], shape.tolist())
            found[:, block[:, None], places[block]] = _gains_and_margins(tables)
    return found


def _count(
    codes: np.ndarray, weights: np.ndarray | None, sets: np.ndarray, shape: list[int]
) -> np.ndarray:
    """Return a table for each set, with an axis for each member and a last one for the set."""
    cells = np.arange(len(sets), dtype=np.int32)[:, None]
    for members, count in zip(sets.T, shape, strict=True):
        cells = cells * (count + 1) + codes[members]
    with_blanks = len(sets), *(count + 1 for count in shape)
    repeated = None if weights is None else np.tile(weights, len(sets))
    tables = np.bincount(cells.ravel(), repeated, math.prod(with_blanks)).reshape(with_blanks)
    return np.ascontiguousarray(np.moveaxis(tables[:, *map(slice, shape)], 0, -1), float)


def _gains_and_margins(tables: np.ndarray) -> np.ndarray:
    from scipy.special import gammaln

    def rises(counts: np.ndarray, prior: float) -> np.ndarray:
        logs = gammaln(counts + prior) - math.lgamma(prior)
        return logs.reshape(-1, logs.shape[-1]).sum(axis=0)

    def evidence(counts: np.ndarray, child: int, cells: np.ndarray) -> np.ndarray:
        return cells - rises(counts.sum(axis=child), counts.shape[child] * _PSEUDO_COUNT)

    axes = range(tables.ndim - 1)
    lesser = {axis: tables.sum(axis=axis, keepdims=True) for axis in axes}
    parts = {axis: rises(counts, _PSEUDO_COUNT) for axis, counts in lesser.items()}
    whole, found = rises(tables, _PSEUDO_COUNT), []
    for child in axes:
        parents = tuple(axis for axis in axes if axis != child)
        alone = tables.sum(axis=parents, keepdims=True)
        best_part = np.max([evidence(lesser[each], child, parts[each]) for each in parents], axis=0)
        rivals = evidence(alone, child, rises(alone, _PSEUDO_COUNT)), best_part
        found.append(evidence(tables, child, whole) - rivals)
    return np.stack(found, axis=-1)
