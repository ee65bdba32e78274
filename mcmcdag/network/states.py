"""Checking the names, states and numbers that users give, and placing them by label."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.data.levels import BLANK_LEVEL, as_number, distinct_cells
from mcmcdag.data.new_rows import level_codes, number_values
from mcmcdag.errors import InputError, check_positive, unknown_name
from mcmcdag.graph.names import as_names

States = Mapping[str, tuple[Any, ...]]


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


def in_order(values: Any, states: States, owner: str) -> Any:
    """List labelled entries, or rows, with the last variable changing fastest.

    Anything without labels is returned as it is.
    """
    if isinstance(values, Mapping):
        labels, entries, positional = list(values), list(values.values()), False
    elif isinstance(values, pd.Series | pd.DataFrame):
        index: Any = values.index
        if index.nlevels > 1 and set(map(str, index.names)) == set(states):
            index = index.rename(list(map(str, index.names))).reorder_levels(list(states))
        entries = [values.iloc[at] for at in range(len(values))]
        labels, positional = list(index), is_unlabelled(index)
    else:
        return values
    keys = list(itertools.product(*states.values()))
    places = {key: at for at, key in enumerate(keys)}
    found = [places.get((label,), places.get(label)) for label in labels]
    if None in found:
        if positional:
            return entries
        fault = f"has an entry for the unknown {labels[found.index(None)]!r}"
    elif lacking := set(places.values()).difference(found):
        key = keys[min(lacking)]
        fault = f"lacks an entry for {key if key[1:] else key[0]!r}"
    elif len(found) > len(keys):
        fault = "has a label twice"
    else:
        return [entries[at] for at in np.argsort(np.array(found))]
    raise InputError(f"{owner} {fault}. Give one for each of the states of {list(states)}.")


def is_unlabelled(index: pd.Index) -> bool:
    """Tell whether an index is just the one that pandas gives by default."""
    return index.name is None and index.equals(pd.RangeIndex(len(index)))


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
    names = list(as_names(nodes))
    for name in names:
        if name not in known:
            raise unknown_name(name, known, "node")
    if len(set(names)) < len(names):
        raise InputError(f"A node is named twice in {names}. Name each once.")
    return names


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


def coded_rows(cells: pd.Series, states: tuple[Any, ...], name: str, ordered: bool) -> np.ndarray:
    """Do as `coded` for a column of new rows, which may hold values that were never fitted.

    Among `ordered` numbers, such a value counts as the nearest state, unless it lies so far out
    that it may be a code for something else.
    """
    if not states:
        return number_values(cells, name)
    codes, distinct = distinct_cells(cells, name)
    exact, places = {state: at for at, state in enumerate(states)}, []
    for at, cell in enumerate(distinct):
        try:
            places.append(exact[cell] if cell in exact else level_codes([cell], states, name)[0])
        except InputError as error:
            numbers = np.array([as_number(state) for state in states])
            distances = abs(numbers - as_number(cell))
            if not (ordered and distances.min() <= np.ptp(numbers)):
                raise InputError(
                    f"{error} It is first in data row {np.argmax(codes == at) + 1}. Make such "
                    "cells blank to have them summed out, or fit again with them among the levels."
                ) from None
            places.append(distances.argmin())
    return np.array([*places, exact.get(BLANK_LEVEL, -1)])[codes]


def blank_cells(codes: np.ndarray) -> np.ndarray:
    """Say which results of `coded` stand for a blank."""
    return np.isnan(codes) if codes.dtype.kind == "f" else codes < 0


def check_interval(interval: Any) -> float:
    """Return the share of the posterior that an interval is to hold."""
    return check_positive("interval", interval, 0.9999)


def state_index(states: States) -> pd.Index:
    """Label every combination of states, with the last variable changing fastest."""
    each = [pd.Index(list(own), name=name, tupleize_cols=False) for name, own in states.items()]
    if len(each) > 1:
        return pd.MultiIndex.from_product(each)
    return each[0] if each else pd.Index([""])
