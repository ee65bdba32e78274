"""The labelled table of non-negative numbers that categorical models are made of."""

import html
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.data.levels import level_codes, number_values
from mcmcdag.errors import InputError, check_positive, unknown_name
from mcmcdag.network.contraction import Term, check_size, multiply, observe, reduce_to

States = Mapping[str, tuple[Any, ...]]


class Tabular:
    """Prints as its `to_frame()` does, under a title, in a terminal and in a notebook."""

    def to_frame(self) -> pd.DataFrame:
        """Return the numbers, with their labels."""
        raise NotImplementedError

    def _title(self) -> str:
        raise NotImplementedError

    def _shown(self) -> pd.DataFrame:
        return self.to_frame()

    def __repr__(self) -> str:
        return f"{self._title()}\n{self._shown().to_string(max_rows=60)}"

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(self._title())}</p>{self._shown().to_html(max_rows=60)}"


class Factor(Tabular):
    """A non-negative number for each combination of the states of some variables.

    Parameters
    ----------
    states : mapping
        The state labels of each variable, in the order of the axes.
    values : array-like
        One axis a variable, or flat with the last variable changing fastest.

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

    def sum_out(self, variables: Any) -> "Factor":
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


def _from_term(term: Term, states: States) -> Factor:
    left = {name: own for name, own in states.items() if name in term.scope}
    return Factor(left, np.exp(term.ordered(list(left))[..., 0]))


def checked_states(states: Any) -> dict[str, tuple[Any, ...]]:
    """Return each variable's labels as plain values, if it has some and none comes twice."""
    if not isinstance(states, Mapping):
        raise InputError(
            f"Give each variable with its states, as in {{'A': ['no', 'yes']}}, not {states!r}."
        )
    checked = {}
    for name, own in states.items():
        if isinstance(own, str | set | frozenset) or not isinstance(own, Iterable):
            raise InputError(f"The states of {name!r} must be a list of labels, not {own!r}.")
        labels = tuple(
            v.item() if isinstance(v, np.number | np.bool_ | np.str_) else v for v in own
        )
        if not labels or len(set(labels)) < len(labels):
            raise InputError(f"{name!r} needs at least one state, and none twice, not {labels!r}.")
        if any(pd.isna(label) is True for label in labels):
            raise InputError(f"A state of {name!r} is None or NaN. Give it a name, such as 'None'.")
        if str(name) in checked:
            raise InputError(f"The variable {name!r} is listed twice. List each variable once.")
        checked[str(name)] = labels
    return checked


def checked_values(values: Any, shapes: Sequence[tuple[int, ...]], owner: str) -> np.ndarray:
    """Return a read-only copy in the first of `shapes`, if `values` come in any of them."""
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{owner} needs numbers, in rows of equal length: {error}") from error
    if array.shape not in shapes:
        raise InputError(f"{owner} needs values of shape {shapes[0]}, not {array.shape}.")
    if (faults := array[~((array >= 0) & (array < np.inf))]).size:
        raise InputError(f"{owner} needs finite numbers of at least 0, not {faults[0]}.")
    array.flags.writeable = False
    return array.reshape(shapes[0])


def merge_states(groups: Iterable[States]) -> dict[str, tuple[Any, ...]]:
    """Return the states of every variable, if all the tables that hold it agree on them."""
    merged: dict[str, tuple[Any, ...]] = {}
    for group in groups:
        for name, own in group.items():
            if merged.setdefault(name, own) != own:
                raise InputError(
                    f"{name!r} has the states {list(merged[name])} in one table and {list(own)} in "
                    "another. Give it the same states, in the same order, everywhere."
                )
    return merged


def known_nodes(nodes: Any, known: Iterable[str]) -> list[str]:
    """Return one name, or several, as a list of text, if all are among `known`."""
    several = isinstance(nodes, Iterable) and not isinstance(nodes, str)
    names = [str(node) for node in (nodes if several else [nodes])]
    for name in names:
        if name not in known:
            raise unknown_name(name, known, "node")
    if len(set(names)) < len(names):
        raise InputError(f"A node is named twice in {names}. Name each once.")
    return sorted(names) if isinstance(nodes, set | frozenset) else names


def placed(values: Any, states: States, option: str = "evidence") -> dict[str, np.ndarray]:
    """Return each node's state as its position, or else its number, in an array of one.

    Blanks are left out of evidence, and are an error elsewhere.
    """
    if values is None:
        return {}
    if not isinstance(values, Mapping | pd.Series):
        raise InputError(f"{option} maps nodes to values, as in {{'A': 'yes'}}, not {values!r}.")
    codes = {}
    for name, (_, value) in zip(known_nodes(values.keys(), states), values.items(), strict=True):
        own = states[name]
        # The lenient match goes through pandas, and takes longer than a whole query.
        exact = isinstance(value, str | int) and value in own
        code = np.array([own.index(value)]) if exact else coded([value], own, name)
        if exact or not blank_cells(code)[0]:
            codes[name] = code
        elif option != "evidence":
            raise InputError(f"{option} needs a value for {name!r}, not {value!r}.")
    return codes


def coded(cells: Any, states: tuple[Any, ...], name: str) -> np.ndarray:
    """Return cells as positions among `states`, or as numbers if there are none."""
    return level_codes(cells, states, name) if states else number_values(cells, name)


def blank_cells(codes: np.ndarray) -> np.ndarray:
    """Say which results of `coded` stand for a blank."""
    return np.isnan(codes) if codes.dtype.kind == "f" else codes < 0


def check_level(interval: Any) -> float:
    """Return the share of the posterior that an interval is to hold."""
    return check_positive("interval", interval, 0.9999)


def state_index(states: States) -> pd.Index:
    """Label every combination of states, with the last variable changing fastest."""
    each = [pd.Index(list(own), name=name, tupleize_cols=False) for name, own in states.items()]
    if len(each) > 1:
        return pd.MultiIndex.from_product(each)
    return each[0] if each else pd.Index([""])
