"""Counting the rows that agree in some columns, each given as codes from 0 up."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import pandas as pd


def joint_codes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the pairs of codes that occur, in the order of their first rows."""
    return pd.factorize(first.astype(np.int64) * (int(second.max()) + 1) + second)[0]


def row_codes(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Number the distinct rows, in the order in which they first occur."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes = joint_codes(codes, column)
        if codes[-1] == len(codes) - 1:
            break
    return codes


def tied_pairs(columns: Sequence[np.ndarray]) -> int:
    """Count the pairs of rows that agree in every column."""
    sizes = np.bincount(row_codes(columns))
    return int(sizes @ (sizes - 1)) // 2


def tied_pairs_without_each(columns: Sequence[np.ndarray]) -> list[int]:
    """Count, for each column, the pairs of rows that agree in all the others."""
    nothing = np.zeros(len(columns[0]), np.int64)
    before = accumulate(columns[:-1], joint_codes, initial=nothing)
    after = list(accumulate(columns[:0:-1], joint_codes, initial=nothing))
    return [tied_pairs(sides) for sides in zip(before, after[::-1], strict=True)]
