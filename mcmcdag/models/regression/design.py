"""The coding of a table for regression: its distinct rows, and the terms of each variable."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from mcmcdag.data.dataset import Dataset
from mcmcdag.models.encoding import Encoding


class Design(NamedTuple):
    """A table with its duplicate rows merged.

    A variable enters a regression as one or more terms. Term 0 is the intercept.

    Attributes
    ----------
    codes : numpy.ndarray
        int32, variable by row: the position of the cell among the variable's distinct values.
    sizes : numpy.ndarray
        The number of distinct values or declared levels of each variable.
    first_terms : numpy.ndarray
        Variable ``v`` owns terms ``first_terms[v]`` up to ``first_terms[v + 1]``.
    starts, values : numpy.ndarray
        Term ``t`` is ``values[starts[t] + code]`` in a row where its variable has that code.
    repeats : numpy.ndarray
        float64. How many cases each row stands for.
    intervened : numpy.ndarray
        The variable that was set by experiment in each row, or -1.
    """

    codes: np.ndarray
    sizes: np.ndarray
    first_terms: np.ndarray
    starts: np.ndarray
    values: np.ndarray
    repeats: np.ndarray
    intervened: np.ndarray

    def terms(self, variable: int) -> np.ndarray:
        """Return the value of each of a variable's terms, term by code."""
        first, last = self.starts[self.first_terms[variable : variable + 2]]
        return self.values[first:last].reshape(-1, self.sizes[variable])

    def matrix(self, variables: Iterable[int], rows: np.ndarray) -> np.ndarray:
        """Return the intercept and the terms of `variables` in `rows`, term by row."""
        terms = [self.terms(each)[:, self.codes[each, rows]] for each in variables]
        return np.vstack([np.ones(len(rows)), *terms])


def build_design(data: Dataset, encodings: list[Encoding]) -> Design:
    """Tabulate the scaled terms of every variable."""
    codes = np.empty((len(data.names), data.rows), np.int32)
    terms = []
    for variable, (column, levels) in enumerate(zip(data.columns, data.levels, strict=True)):
        codes[variable], distinct = (
            (column, np.arange(len(levels))) if levels else pd.factorize(column)
        )
        terms.append(encodings[variable].scaled_terms(distinct))
    widths, sizes = np.array([each.shape for each in terms], np.int64).T.copy()
    kept, repeats = _distinct_rows(codes, sizes, data)
    return Design(
        codes.take(kept, axis=1),
        sizes,
        np.cumsum([1, *widths]),
        np.cumsum([0, 0, *np.repeat(sizes, widths)]),
        np.concatenate([each.ravel() for each in terms]),
        repeats.astype(np.float64),
        data.intervened[kept].astype(np.int64),
    )


def _distinct_rows(
    codes: np.ndarray, sizes: np.ndarray, data: Dataset
) -> tuple[np.ndarray, np.ndarray]:
    """Return one position of each distinct row, and the number of cases that it stands for."""
    keys = data.intervened.astype(np.int64) + 1
    for column, size in zip(codes, sizes, strict=True):
        keys = pd.factorize(keys * size + column)[0]
    return np.unique(keys, return_index=True)[1], np.bincount(keys, data.weights)


def compress(design: Design, weights: np.ndarray) -> np.ndarray:
    """Shrink the rows to at most one a term, keeping every weighted product of two terms.

    This triangular factor serves as the Gram matrix would, without squaring its condition.
    Returns term by row.
    """
    width = design.first_terms[-1]
    triangle = np.empty((0, width))
    rows = np.flatnonzero(weights)
    for block in np.array_split(rows, math.ceil(len(rows) / max(4096, 4 * width))):
        weighted = design.matrix(range(len(design.codes)), block) * np.sqrt(weights[block])
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, weighted.T]), mode="r"))
    return np.array(triangle.T, order="C")
