"""A table as the scores see it: complete rows, and one settled kind a column."""

from dataclasses import dataclass
from typing import Any

import numpy as np

KINDS = ("categorical", "continuous", "poisson", "negbinomial")


@dataclass(frozen=True, eq=False)
class Table:
    """Complete rows, column by column.

    Attributes
    ----------
    names : tuple of str
        The variables, in the order of the user's table.
    kinds : tuple of str
        One of `KINDS` for each variable.
    levels : tuple of tuple
        The labels of each categorical variable, declared but unseen ones too. Empty for others.
    columns : tuple of numpy.ndarray
        Signed integer positions in `levels` for a categorical variable. Otherwise float64, in
        the user's units.
    intervened : numpy.ndarray or None
        For each row, the position of the variable that was set by experiment, or -1.
    """

    names: tuple[str, ...]
    kinds: tuple[str, ...]
    levels: tuple[tuple[Any, ...], ...]
    columns: tuple[np.ndarray, ...]
    intervened: np.ndarray | None = None

    @property
    def rows(self) -> int:
        """The number of rows."""
        return len(self.columns[0])


def standard_deviation(column: np.ndarray) -> float:
    """Return the standard deviation with N - 1, or 1 for a constant."""
    if column.min() == column.max():
        return 1.0
    # Squares of extreme units overflow or vanish. Scaling by a power of two loses no digits.
    exponent = np.frexp(np.abs(column).max())[1]
    return float(np.ldexp(np.ldexp(column, -exponent).std(ddof=1), exponent))
