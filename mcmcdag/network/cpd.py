"""The table of a categorical node's probabilities, given its parents."""

import copy
import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.data.kinds import CATEGORICAL, KINDS, ORDINAL
from mcmcdag.errors import InputError
from mcmcdag.models.responses.categorical import pick_state
from mcmcdag.models.tables import TableFit
from mcmcdag.network.factor import Factor
from mcmcdag.network.flat_arrays import FlatArrays
from mcmcdag.network.inference.contraction import Term
from mcmcdag.network.inference.question import Columns
from mcmcdag.network.states import (
    States,
    checked_states,
    checked_values,
    in_order,
    placed,
    state_index,
)
from mcmcdag.network.tabular import Tabular

# Rounding to two places moves a sum by up to 0.005 an entry; a slip of the pen moves it further.
SUM_TOLERANCE = 0.0201


class CPD(Tabular):
    """The distribution of a categorical node for each combination of its parents' states.

    Parameters
    ----------
    node : str
    states : list
        The node's labels.
    table : array-like or mapping
        One row of probabilities for each combination, with the last parent changing fastest;
        or one axis a parent and a last one for the node; or a mapping from each combination of
        labels to its row. Any mapping, Series or DataFrame is placed by its labels. A row within
        0.02 of summing to 1 is rescaled; any other is an error.
    parents : mapping, optional
        The labels of each parent.
    unseen : array-like of bool, optional
        Marks the combinations that the data never showed.
    ordered : bool
        Whether the node is ordinal.
    counts : numpy.ndarray, optional
        The cases behind each probability, with those of any prior. They give effects an interval.

    Attributes
    ----------
    parents : tuple of str
    parent_states : dict
    values : numpy.ndarray
        One axis a parent, and a last one for the node.
    unseen : numpy.ndarray
        One axis a parent.

    Examples
    --------
    >>> wet = CPD("wet", ["no", "yes"], {"no": [0.9, 0.1], "yes": [0.2, 0.8]},
    ...           parents={"rain": ["no", "yes"]})
    """

    moments = linear_gaussian = None
    counts: np.ndarray | None = None

    def __init__(
        self,
        node: Any,
        states: Iterable[Any],
        table: Any,
        parents: Mapping[Any, Iterable[Any]] | None = None,
        *,
        unseen: Any = False,
        ordered: bool = False,
        counts: Any = None,
    ) -> None:
        self.node = str(node)
        self.kind: str = (ORDINAL if ordered else CATEGORICAL).name
        self.states = checked_states({self.node: states})[self.node]
        self.parent_states = checked_states(parents or {})
        self.parents = tuple(self.parent_states)
        if self.node in self.parents:
            raise InputError(f"{self.node!r} cannot be its own parent.")
        shape = (*map(len, self.parent_states.values()), len(self.states))
        shapes = [shape, (math.prod(shape[:-1]), shape[-1])]
        owner = f"The table of {self.node!r}"
        values = checked_values(self._rows(table, owner), shapes, owner)
        sums = values.sum(axis=-1, keepdims=True)
        errors = abs(sums - 1)
        if errors.max() > SUM_TOLERANCE:
            row = errors.argmax()
            places = zip(
                self.parent_states.items(), np.unravel_index(row, sums.shape), strict=False
            )
            shown = ", ".join(f"{name} = {own[at]!r}" for (name, own), at in places)
            given = f" given {shown}" if shown else ""
            raise InputError(
                f"The probabilities of {self.node!r}{given} sum to "
                f"{sums.flat[row]:.6g}, not 1. Each row is one distribution over its states."
            )
        # Rows that are right already stay the same to the last bit, however often they are saved.
        self.values = values / np.where(errors > 1e-12, sums, 1)
        self.values.flags.writeable = False
        self.unseen = np.broadcast_to(np.asarray(unseen, bool), shape[:-1])
        if counts is not None:
            self.counts = checked_values(counts, shapes, f"The counts of {self.node!r}")

    @classmethod
    def _fitted(cls, states: States, kind: str, fit: TableFit) -> "CPD":
        """Build the table of the last of `states`, without the checks that a user's needs."""
        table = cls.__new__(cls)
        *parents, (table.node, table.states) = states.items()
        table.kind, table.parent_states = kind, dict(parents)
        table.parents, table.unseen = tuple(table.parent_states), np.asarray(~fit.counts.any(-1))
        table.values, table.counts = fit.mean(), np.add(fit.counts, fit.prior, dtype=float)
        for array in (table.values, table.counts, table.unseen):
            array.flags.writeable = False
        return table

    def _rows(self, table: Any, owner: str) -> Any:
        """Put rows in order, and the entries of each, wherever they have labels."""
        own = {self.node: self.states}
        if isinstance(table, pd.DataFrame) and str(table.index.name) == self.node:
            table = table.T
        if self.parents:
            table = in_order(table, self.parent_states, owner)
        elif isinstance(table, pd.DataFrame):
            table = [row for _, row in table.iterrows()]
        else:
            return in_order(table, own, owner)
        if not isinstance(table, list | tuple):
            return table
        return [in_order(row, own, owner) for row in table]

    @property
    def free_parameters(self) -> int:
        """The number of probabilities that do not follow from the others."""
        return self.values.size - self.unseen.size

    @cached_property
    def term(self) -> Term:
        """The form that contraction works on."""
        return Term.of((*self.parents, self.node), self.values)

    def with_parameters(self, parameters: np.ndarray) -> "CPD":
        """Return the table with other probabilities, which are not checked."""
        other = copy.copy(self)
        vars(other).pop("term", None)
        other.values = parameters.reshape(self.values.shape)
        return other

    def log_density(self, values: Columns) -> np.ndarray:
        """Return the log probability of the node's state given its parents', as positions."""
        return self.term.logs[(*[values[name] for name in self.term.scope], 0)]

    def draw(
        self, values: Columns, uniform: np.ndarray, generator: np.random.Generator
    ) -> np.ndarray:
        """Return the node's state at the quantile `uniform`, given its parents."""
        rows = self.values[tuple(values[parent] for parent in self.parents)]
        return pick_state(list(np.moveaxis(rows, -1, 0)), uniform)

    def probability(self, state: Any, given: Mapping[Any, Any] | None = None) -> float:
        """Return the probability of `state`, given the state of every parent."""
        axes = {**self.parent_states, self.node: self.states}
        codes = placed({**(given or {}), self.node: state}, axes, "given")
        if lacking := [name for name in axes if name not in codes]:
            raise InputError(f"Give the state of {lacking[0]!r} too.")
        return self.values[tuple(codes[name] for name in axes)].item()

    def to_factor(self) -> Factor:
        """Return the table as a factor over the parents and the node."""
        return Factor({**self.parent_states, self.node: self.states}, self.values)

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each combination of the parents' states, and a column a state."""
        rows, columns = state_index(self.parent_states), state_index({self.node: self.states})
        return pd.DataFrame(self.values.reshape(len(rows), -1), rows, columns, copy=True)

    def _to_stored(self, arrays: FlatArrays) -> dict[str, Any]:
        counts = None if self.counts is None else arrays.put(self.counts)
        return {
            "values": arrays.put(self.values),
            "unseen": arrays.put(self.unseen),
            "counts": counts,
        }

    @staticmethod
    def _from_stored(entry: dict[str, Any], kind: str, states: States, arrays: FlatArrays) -> "CPD":
        node, parents = entry["node"], {parent: states[parent] for parent in entry["parents"]}
        values, unseen = arrays.get(entry["values"]), arrays.get(entry["unseen"])
        counts, ordered = entry["counts"] and arrays.get(entry["counts"]), KINDS[kind].is_ordered
        return CPD(
            node, states[node], values, parents, unseen=unseen, ordered=ordered, counts=counts
        )

    def _shown(self) -> pd.DataFrame:
        frame = self.to_frame()
        if self.unseen.any():
            marks = np.where(self.unseen.ravel(), "unseen", "")
            frame.insert(len(self.states), "", marks, allow_duplicates=True)
        return frame

    def _title(self) -> str:
        return f"P({self.node} | {', '.join(self.parents)})" if self.parents else f"P({self.node})"
