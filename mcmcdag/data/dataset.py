"""A table as the models see it: one settled kind a column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mcmcdag.data.audit import Audit
from mcmcdag.data.forms import Form, Origin
from mcmcdag.data.kinds import Kind


@dataclass(frozen=True, eq=False)
class Dataset:
    """Complete rows, column by column, with the account of how they were read.

    Attributes
    ----------
    names, kinds : tuple
        The variables, in the order of the user's table, and the `Kind` of each.
    levels : tuple of tuple
        The labels of each variable that has some, declared but unseen ones too.
    columns : tuple of numpy.ndarray
        Signed integer positions in `levels`, or else float64 in the user's units.
    intervened : numpy.ndarray
        For each row, the position of the variable that was set by experiment, or -1.
    audit : Audit
    weights : numpy.ndarray, optional
        How many cases each row stands for: float64, and above zero.
    groups : numpy.ndarray, optional
        The herd, site or subject of each row, numbered from 0 without gaps.
    known_traits : frozenset of str
        Variables with blanks that are constant within groups, whatever is imputed for them.
    origins : tuple of str
        Whether each kind was "declared", or inferred from "numbers" or from "labels".
    forms : tuple of Form
        How the default score models each variable. Empty until that score has read the table.
    blank : numpy.ndarray, optional
        Variable by row: the cells that were blank, where `columns` hold only imputed values.
    imputations : tuple of numpy.ndarray
        For each variable, imputation by blank; `columns` hold the first. Empty until a model has
        drawn them, and `columns` then hold observed values at random.
    absent : numpy.ndarray, optional
        Variable by row: the blanks that the default score skips, whatever is imputed for them.
    understated : tuple of (int, tuple of int)
        Children with their parents, which the seen cells support more than the imputations may.
    """

    names: tuple[str, ...]
    kinds: tuple[Kind, ...]
    levels: tuple[tuple[Any, ...], ...]
    columns: tuple[np.ndarray, ...]
    intervened: np.ndarray
    audit: Audit
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    known_traits: frozenset[str] = frozenset()
    origins: tuple[Origin, ...] = ()
    forms: tuple[Form, ...] = ()
    blank: np.ndarray | None = None
    imputations: tuple[np.ndarray, ...] = ()
    absent: np.ndarray | None = None
    understated: tuple[tuple[int, tuple[int, ...]], ...] = ()

    @property
    def rows(self) -> int:
        """The number of rows."""
        return len(self.intervened)

    def cases(self, rows: np.ndarray | slice = slice(None)) -> float:
        """Return the number of cases in some rows, by default in all."""
        if self.weights is None:
            return len(self.intervened[rows])
        return float(self.weights[rows].sum())

    def fitted_places(self, child: int, rows: np.ndarray) -> np.ndarray:
        """Return the places of some rows among those in which `child` was not set."""
        return rows - np.searchsorted(np.flatnonzero(self.intervened == child), rows)

    def take(self, rows: np.ndarray) -> Self:
        """Return the rows at these positions, with the kinds, levels and forms of the whole."""
        used = round(self.cases(rows)) if self.audit.cases.counts else len(rows)
        cases = replace(self.audit.cases, copies=self.audit.cases.copies and 0)
        blank, imputations = None, []
        if self.blank is not None and self.blank[:, rows].any():
            blank = np.ascontiguousarray(self.blank[:, rows])
            imputations = [self.imputed(v, rows[blank[v]]) for v in range(len(self.imputations))]
        return replace(
            self,
            blank=blank,
            imputations=tuple(imputations),
            absent=None if self.absent is None else self.absent[:, rows],
            columns=tuple(column[rows] for column in self.columns),
            intervened=self.intervened[rows],
            audit=replace(self.audit, rows_read=used, rows_used=used, cases=cases),
            weights=None if self.weights is None else self.weights[rows],
            groups=None
            if self.groups is None
            else np.unique(self.groups[rows], return_inverse=True)[1],
        )

    def select(self, variables: np.ndarray) -> Self:
        """Return the variables at these positions. Rows that set another count as observed."""
        places = np.full(len(self.names) + 1, -1)
        places[variables] = np.arange(len(variables))

        def chosen(values: tuple[Any, ...]) -> tuple[Any, ...]:
            return values and tuple(values[at] for at in variables)

        fields = ("names", "kinds", "levels", "columns", "origins", "forms", "imputations")
        picked: dict[str, Any] = {name: chosen(getattr(self, name)) for name in fields}
        picked["blank"] = None if self.blank is None else self.blank[variables]
        picked["absent"] = None if self.absent is None else self.absent[variables]
        audit = replace(self.audit, variables=chosen(self.audit.variables))
        intervened = places[self.intervened]
        return replace(self, **picked, intervened=intervened, audit=audit, understated=())

    def filled_with(self, fills: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
        """Return the columns with these values in each one's blanks."""
        assert self.blank is not None
        columns = list(self.columns)
        for variable in np.flatnonzero(self.blank.any(axis=1)).tolist():
            columns[variable] = columns[variable].copy()
            columns[variable][self.blank[variable]] = fills[variable]
        return tuple(columns)

    def with_imputations(self, imputations: Sequence[Sequence[np.ndarray]]) -> Self:
        """Return the table with these imputations, each as `filled_with` takes it."""
        by_variable = tuple(np.array(own) for own in zip(*imputations, strict=True))
        return replace(self, columns=self.filled_with(imputations[0]), imputations=by_variable)

    def completions(self) -> Iterator[Self]:
        """Yield each imputation as a table without blanks."""
        for fills in zip(*self.imputations, strict=True):
            yield replace(self, columns=self.filled_with(fills), blank=None, imputations=())

    def imputed(self, variable: int, rows: np.ndarray) -> np.ndarray:
        """Return a variable's values, imputation by row."""
        assert self.blank is not None
        blank, fills = self.blank[variable], self.imputations[variable]
        values = np.tile(self.columns[variable][rows], (len(fills), 1))
        values[:, blank[rows]] = fills[:, np.cumsum(blank)[rows[blank[rows]]] - 1]
        return values


def standard_deviation(column: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return the standard deviation with N - 1 for N cases, or 1 for a constant."""
    if column.min() == column.max():
        return 1.0
    # Squares of extreme units overflow or vanish. Scaling by a power of two loses no digits.
    exponent = np.frexp(np.abs(column).max())[1]
    scaled = np.ldexp(column, -exponent)
    if weights is None:
        return float(np.ldexp(scaled.std(ddof=1), exponent))
    squares = weights @ np.square(scaled - np.average(scaled, weights=weights))
    return float(np.ldexp(np.sqrt(squares / max(weights.sum() - 1, 1)), exponent))
