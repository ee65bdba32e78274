"""Names and edges as users give them, turned into text in an order that never depends on hashes."""

from collections.abc import Iterable, Mapping
from typing import Any

from mcmcdag.errors import InputError

Edge = tuple[str, str]
# Names are taken as text.
Node = str | int
Nodes = Node | Iterable[Node]


def is_collection(value: Any) -> bool:
    """Tell several values from one."""
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def as_names(value: Any) -> tuple[str, ...]:
    """Return None, one name or a collection of names as a tuple. A set is sorted."""
    if value is None:
        return ()
    if not is_collection(value):
        return (str(value),)
    names = tuple(map(str, value))
    return tuple(sorted(names)) if isinstance(value, set | frozenset) else names


def as_edges(option: str, value: Any) -> tuple[Edge, ...]:
    """Return the edges of some pairs, a directed graph, or a table of `parent` and `child`."""
    if value is None:
        return ()
    if hasattr(value, "columns"):
        if not {"parent", "child"} <= set(value.columns):
            raise InputError(
                f"A table given as {option} needs its pairs in columns named parent and child. "
                "For a 0/1 matrix, see DAG.from_matrix."
            )
        value = zip(value["parent"], value["child"], strict=True)
    elif hasattr(value, "edges"):
        undirected = hasattr(value, "is_directed") and not value.is_directed()
        if undirected or getattr(value, "undirected", False):
            raise InputError(
                f"The graph given as {option} has edges without a direction. "
                "List (parent, child) pairs instead."
            )
        value = value.edges
    if not is_collection(value):
        raise _not_a_pair(option, value)
    edges = []
    for edge in value:
        ends = as_names(edge)
        if len(ends) != 2 or isinstance(edge, set | frozenset | Mapping):
            raise _not_a_pair(option, edge)
        edges.append((ends[0], ends[1]))
    return tuple(sorted(edges) if isinstance(value, set | frozenset) else edges)


def _not_a_pair(option: str, culprit: Any) -> InputError:
    return InputError(
        f"{option} must be a list of (parent, child) pairs, such as [('a', 'b')]; "
        f"{culprit!r} is not one."
    )
