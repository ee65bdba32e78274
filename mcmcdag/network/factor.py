"""The labelled table of non-negative numbers that categorical models are made of."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.errors import InputError
from mcmcdag.graph.names import Nodes
from mcmcdag.network.inference.contraction import Term, check_size, multiply, observe, reduce_to
from mcmcdag.network.states import (
    States,
    checked_states,
    checked_values,
    in_order,
    is_unlabelled,
    known_nodes,
    merge_states,
    placed,
    state_index,
)
from mcmcdag.network.tabular import Tabular


class Factor(Tabular):
    """A non-negative number for each combination of the states of some variables.

    Parameters
    ----------
    states : mapping
        The state labels of each variable, in the order of the axes.
    values : array-like or mapping
        One axis a variable, or flat with the last variable changing fastest. A mapping, Series or
        DataFrame is placed by its labels.

    Examples
    --------
    >>> Factor({"A": [0, 1], "B": [0, 1]}, [[30, 5], [1, 10]]).variables
    ('A', 'B')
    """

    def __init__(self, states: Mapping[Any, Iterable[Any]], values: Any) -> None:
        self.states = checked_states(states)
        self.variables = tuple(self.states)
        shape = tuple(map(len, self.states.values()))
        owner = f"The factor over {list(self.variables)}"
        if isinstance(values, pd.DataFrame):
            values = _cells(values, shape)
        values = in_order(values, self.states, owner)
        self.values = checked_values(values, [shape, (math.prod(shape),)], owner)

    @cached_property
    def term(self) -> Term:
        """The form that contraction works on."""
        return Term.of(self.variables, self.values)

    def __mul__(self, other: "Factor") -> "Factor":
        if not isinstance(other, Factor):
            return NotImplemented
        states = merge_states([self.states, other.states])
        check_size(math.prod(map(len, states.values())), "This product")
        return _from_term(multiply([self.term, other.term]), states)

    def sum_out(self, variables: Nodes) -> "Factor":
        """Return the factor summed over a variable, or over several."""
        gone = known_nodes(variables, self.variables)
        return _from_term(reduce_to(self.term, set(self.variables) - set(gone)), self.states)

    def given(self, evidence: Mapping[Any, Any]) -> "Factor":
        """Return the part of the factor in which some variables have the given states."""
        return _from_term(observe(self.term, placed(evidence, self.states)), self.states)

    def normalized(self) -> "Factor":
        """Return the factor scaled to sum to 1."""
        if not self.values.any():
            raise InputError("A factor that is zero everywhere cannot be scaled to sum to 1.")
        return Factor(self.states, self.values / self.values.sum())

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each combination of states."""
        return pd.DataFrame({"value": self.values.ravel()}, state_index(self.states))

    def _title(self) -> str:
        return f"Factor({', '.join(self.variables)})"


def _cells(frame: pd.DataFrame, shape: tuple[int, ...]) -> Any:
    """Flatten one column of values, or a two-way table, keeping any labels."""
    if frame.shape == (math.prod(shape), 1):
        return frame.iloc[:, 0]
    return frame.to_numpy() if all(map(is_unlabelled, frame.axes)) else frame.stack()


def _from_term(term: Term, states: States) -> Factor:
    left = {name: own for name, own in states.items() if name in term.scope}
    return Factor(left, np.exp(term.ordered(list(left))[..., 0]))
