"""Which parents each node may have, and must have."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from mcmcdag.errors import InputError, check_count, unknown_name
from mcmcdag.graph.names import Edge, as_edges, as_names, is_collection


@dataclass(frozen=True)
class Constraints:
    """The user's constraints, by name.

    Attributes
    ----------
    limits, usual_limit : dict, int or None
        The most parents of some nodes, and of the others. None is "auto": no limit.
    ban, retain : tuple of (str, str)
        Edges that no graph has, and that every graph has.
    tiers : tuple of tuple of str
        No edge runs from a later group to an earlier one. A node in no group is free.
    """

    limits: dict[str, int]
    usual_limit: int | None = None
    ban: tuple[Edge, ...] = ()
    retain: tuple[Edge, ...] = ()
    tiers: tuple[tuple[str, ...], ...] = ()

    @classmethod
    def parse(
        cls, max_parents: Any, ban: Any = None, retain: Any = None, tiers: Any = None
    ) -> "Constraints":
        """Check the shape of each option, and turn its names into text."""
        limits, usual = {}, None
        if hasattr(max_parents, "items"):
            given = {str(v): _limit(f"max_parents[{v!r}]", k) for v, k in max_parents.items()}
            limits = {name: limit for name, limit in given.items() if limit is not None}
        else:
            usual = _limit("max_parents", max_parents)
        banned, retained = set(as_edges("ban", ban)), set(as_edges("retain", retain))
        return cls(limits, usual, tuple(sorted(banned)), tuple(sorted(retained)), _tiers(tiers))

    @property
    def names(self) -> tuple[str, ...]:
        """The nodes that have to be variables: the ends of the retained edges."""
        return tuple(dict.fromkeys(name for edge in self.retain for name in edge))

    def without(self, unused: Collection[str]) -> "Constraints":
        """Drop the limits, bans and places in tiers of columns that are not variables."""
        limits = {name: most for name, most in self.limits.items() if name not in unused}
        ban = tuple((a, b) for a, b in self.ban if a not in unused and b not in unused)
        tiers = tuple(tuple(name for name in group if name not in unused) for group in self.tiers)
        return replace(self, limits=limits, ban=ban, tiers=tuple(filter(None, tiers)))

    def with_limits(self, nodes: tuple[str, ...], rules: "ParentRules") -> "Constraints":
        """State the limit of every node that has one."""
        limits = {nodes[v]: int(rules.limits[v]) for v in np.flatnonzero(~rules.automatic)}
        return replace(self, limits=limits, usual_limit=None)

    def objection(self, parent: str, child: str) -> str | None:
        """Say why an edge may not be present, or return None if it may."""
        if (parent, child) in self.ban:
            return "is banned"
        tier = {name: rank for rank, group in enumerate(self.tiers) for name in group}
        if parent in tier and child in tier and tier[parent] > tier[child]:
            return "runs from a later tier to an earlier one"
        return None

    def family_objection(self, node: str, parents: tuple[str, ...]) -> str | None:
        """Say why a node may not have these parents, with the remedy, or return None if it may."""
        if node in parents:
            return "a node cannot be its own parent."
        for parent in parents:
            if objection := self.objection(parent, node):
                return f"{parent!r} -> {node!r} {objection}. Remove the edge, or the constraint."
        for parent, child in self.retain:
            if child == node and parent not in parents:
                return f"{parent!r} -> {node!r} is retained. Add the edge, or drop the constraint."
        if len(set(parents)) > (limit := self.limits.get(node, len(parents))):
            return f"its parent limit is {limit}. Raise max_parents."
        return None

    def resolve(self, nodes: tuple[str, ...]) -> "ParentRules":
        """Apply the constraints to `nodes`, refusing any that contradict each other."""
        position = {name: v for v, name in enumerate(nodes)}

        def find(option: str, names: Iterable[str]) -> list[int]:
            for name in names:
                if name not in position:
                    raise unknown_name(name, nodes, f"node in {option}:")
            return [position[name] for name in names]

        find("max_parents", self.limits)
        given = [self.limits.get(node, self.usual_limit) for node in nodes]
        automatic = np.array([limit is None for limit in given])
        most = len(nodes) - 1
        limits = np.array([most if limit is None else min(limit, most) for limit in given])
        optional = ~np.eye(len(nodes), dtype=bool)
        required = np.zeros_like(optional)
        for edge in self.ban:
            optional[tuple(find("ban", edge))] = False
        earlier: list[int] = []
        for group in self.tiers:
            optional[np.ix_(find("tiers", group), earlier)] = False
            earlier += find("tiers", group)
        for edge in self.retain:
            required[tuple(find("retain", edge))] = True
        self._check_retained()
        if (overfull := required.sum(axis=0) > limits).any():
            v = overfull.argmax()
            raise InputError(
                f"retain gives {nodes[v]!r} {required[:, v].sum()} parents, past its limit of "
                f"{limits[v]}. Raise max_parents, or retain fewer edges."
            )
        return ParentRules(optional & ~required, required, limits, automatic)

    def _check_retained(self) -> None:
        order: TopologicalSorter[str] = TopologicalSorter()
        for parent, child in self.retain:
            if objection := self.objection(parent, child):
                raise InputError(
                    f"The edge {parent!r} -> {child!r} is retained but {objection}. "
                    "Remove one of the two constraints."
                )
            order.add(child, parent)
        try:
            order.prepare()
        except CycleError as error:
            cycle = " -> ".join(map(repr, error.args[1]))
            raise InputError(f"The retained edges form a cycle: {cycle}. Remove one.") from None


@dataclass(frozen=True, eq=False)
class ParentRules:
    """Constraints by position.

    Attributes
    ----------
    optional, required : numpy.ndarray
        Boolean, parent by child: edges that may be present or absent, and that must be present.
    limits : numpy.ndarray
        The most parents of each node, the required ones included.
    automatic : numpy.ndarray
        Boolean: the nodes that were given no limit, and so may have all the others as parents.
    """

    optional: np.ndarray
    required: np.ndarray
    limits: np.ndarray
    automatic: np.ndarray

    @property
    def room(self) -> np.ndarray:
        """The most optional parents that each node can have at once."""
        return np.minimum(self.limits - self.required.sum(axis=0), self.optional.sum(axis=0))


def _limit(option: str, value: Any) -> int | None:
    if not isinstance(value, str):
        return check_count(option, value)
    if value != "auto":
        raise InputError(f"{option} must be 'auto' or a whole number, not {value!r}.")
    return None


def _tiers(value: Any) -> tuple[tuple[str, ...], ...]:
    if value is None:
        return ()
    if not is_collection(value) or isinstance(value, set | frozenset | Mapping):
        raise InputError(
            f"tiers must be a list of groups, earliest first, such as [['age'], ['diet', 'bmi']], "
            f"not {value!r}."
        )
    tiers = tuple(tuple(dict.fromkeys(as_names(group))) for group in value)
    seen: set[str] = set()
    for name in (name for group in tiers for name in group):
        if name in seen:
            raise InputError(f"{name!r} is in two tiers. Put it in one.")
        seen.add(name)
    return tiers
