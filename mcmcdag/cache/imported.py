"""Checking scores that come from a table or a file."""

import csv
import math
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.cache.families import Families
from mcmcdag.cache.record import CacheRecord
from mcmcdag.cache.subsets import count_subsets
from mcmcdag.errors import InputError, unknown_name
from mcmcdag.graph.names import as_names

MOST_NODES = int(np.iinfo(np.int16).max)
# R programs mark an impossible family with the lowest double.
_IMPOSSIBLE = -1e300
_ABN_SCORES = ("mlik", "score")
_ABN_OTHERS = (
    "aic",
    "bic",
    "mdl",
    "error.code",
    "error.code.desc",
    "hessian.accuracy",
    "used.INLA",
)


def frame_families(frame: Any) -> tuple[tuple[str, ...], Families, np.ndarray]:
    """Read the nodes, families and scores of a long table, or of abn's wide one."""
    columns = set(frame.columns) if isinstance(frame, pd.DataFrame) else set()
    if {"node", "parents", "score"} <= columns:
        nodes, children, parents = _long_layout(frame)
        values = frame["score"]
    elif "children" in columns and not columns.isdisjoint(_ABN_SCORES):
        values = frame[next(name for name in _ABN_SCORES if name in columns)]
        nodes, children, parents = _abn_layout(frame.drop(columns=values.name))
    else:
        raise InputError(
            "Scores must be a DataFrame with the columns node, parents and score, or with abn's "
            "children, one 0/1 column a node, and mlik."
        )
    scores = pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)
    return nodes, *checked_families(nodes, children, parents, scores)


def checked_families(
    nodes: tuple[str, ...], children: np.ndarray, parents: np.ndarray, scores: np.ndarray
) -> tuple[Families, np.ndarray]:
    """Group rows by node, drop those of weight zero, and refuse what cannot be a cache."""
    if not 0 < len(nodes) <= MOST_NODES:
        raise InputError(f"Scores must cover 1 to {MOST_NODES:,} nodes, not {len(nodes):,}.")
    parents = np.sort(parents.astype(np.int16).view(np.uint16), axis=1).view(np.int16)
    twice = (parents[:, 1:] == parents[:, :-1]) & (parents[:, 1:] >= 0)
    faults = {
        "has a score that is not a number. Drop or correct that row": ~(scores < math.inf),
        "has the node as its own parent": (parents == children[:, None]).any(axis=1),
        "names a parent twice": twice.any(axis=1),
        "is listed twice. Keep one": pd.DataFrame(np.c_[children, parents]).duplicated().to_numpy(),
    }
    for fault, found in faults.items():
        if found.any():
            row = found.argmax()
            named = [nodes[parent] for parent in parents[row] if parent >= 0]
            raise InputError(f"The family of {nodes[children[row]]!r} given {named} {fault}.")
    rows = np.flatnonzero(scores > _IMPOSSIBLE)
    rows = rows[np.argsort(children[rows], kind="stable")]
    offsets = np.searchsorted(children[rows], np.arange(len(nodes) + 1))
    families = Families(offsets, np.ascontiguousarray(parents[rows]))
    check_acyclic(nodes, families, "Give them more parent sets, such as the empty one.")
    return families, scores[rows]


def check_acyclic(nodes: tuple[str, ...], families: Families, remedy: str) -> None:
    """Refuse families from which no DAG can be put together."""
    children, parents = families.children, families.parents
    # The extra entry is what the padding, -1, selects.
    placed = np.arange(len(nodes) + 1) == len(nodes)
    ready = children[parents[:, 0] < 0]
    while not placed.all():
        placed[ready] = True
        waiting = ~placed[children]
        children, parents = children[waiting], parents[waiting]
        ready = children[placed[parents].all(axis=1)]
        if not len(ready) and not placed.all():
            stuck = [nodes[v] for v in np.flatnonzero(~placed)[:8]]
            raise InputError(
                f"These scores admit no DAG: no choice of parents for {stuck} avoids a cycle. "
                + remedy
            )


def imported_record(families: Families) -> CacheRecord:
    """Describe scores of which nothing is known but the families that they list."""
    count, largest = len(families.offsets) - 1, families.parents.shape[1]
    if len(families.parents) >= count * count_subsets(count - 1, largest):
        return CacheRecord()
    return CacheRecord(
        candidates="The imported scores list only some parent sets, and the others count as "
        "impossible. If they were pruned for a search, edge probabilities are biased."
    )


def _long_layout(frame: pd.DataFrame) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    if frame["node"].isna().any():
        raise InputError("A node's name is blank. Read the scores with keep_default_na=False.")
    children, names = pd.factorize(frame["node"].astype(str))
    position = {name: place for place, name in enumerate(names)}
    rows, cells = np.arange(len(frame)), frame["parents"]
    # Most sets recur for many nodes, so each is read once. Lists cannot be hashed.
    with suppress(TypeError):
        rows, cells = pd.factorize(cells.to_numpy(object), use_na_sentinel=False)
    try:
        sets = [[position[u] for u in _parent_names(cell, position)] for cell in cells]
    except KeyError as error:
        raise unknown_name(error.args[0], names, "parent (it has no scores of its own)") from None
    width = max([1, *map(len, sets)])
    parents = np.array([own + [-1] * (width - len(own)) for own in sets], np.int64)
    return tuple(names), children, parents[rows]


def _parent_names(cell: Any, position: dict[str, int]) -> tuple[str, ...]:
    if isinstance(cell, float) and cell.is_integer():
        # A column of single numbered parents and blanks is read as floats.
        return (str(cell) if str(cell) in position else str(int(cell)),)
    if not isinstance(cell, str):
        return () if np.isscalar(missing := pd.isna(cell)) and missing else as_names(cell)
    if cell in position and cell:
        return (cell,)
    names = tuple(cell.split(":")) if cell else ()
    if cell.startswith(("(", "[")) and names[0] not in position:
        # What a tuple becomes in a CSV file.
        quote = '"' if cell[1:2] == '"' else "'"
        quoted = next(csv.reader([cell[1:-1]], quotechar=quote, skipinitialspace=True), [])
        return tuple(filter(None, quoted))
    return names


def _abn_layout(frame: pd.DataFrame) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    matrix = frame.drop(columns=["children", "Unnamed: 0", *_ABN_OTHERS], errors="ignore")
    nodes = tuple(str(name).removeprefix("node.defn.") for name in matrix.columns)
    if len(others := matrix.columns[~matrix.isin([0, 1]).all()]):
        raise InputError(f"The column {others[0]!r} is not a 0/1 column of parents. Drop it.")
    numbered = pd.api.types.is_numeric_dtype(frame["children"])
    known = pd.RangeIndex(1, len(nodes) + 1) if numbered else pd.Index(nodes)
    children = known.get_indexer(frame["children"])
    if children.min(initial=0) < 0:
        raise unknown_name(frame["children"].iloc[children.argmin()], known, "node in children:")
    present = matrix.to_numpy(bool)
    order = np.argsort(~present, axis=1, kind="stable")[:, : present.sum(axis=1).max(initial=1)]
    return nodes, children, np.where(np.take_along_axis(present, order, axis=1), order, -1)
