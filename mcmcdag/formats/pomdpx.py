"""PomdpX 1.0, the format of the APPL solver, as the network of one step of the process.

A network is written as the initial belief of a process in which nothing ever changes.
"""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any
from xml.etree import ElementTree

import numpy as np

from mcmcdag.formats.labels import spelled
from mcmcdag.formats.markup import MAX_DEPTH, PLAIN, Element, add, document
from mcmcdag.formats.tables import (
    MAX_ENTRIES,
    Draft,
    NodeTable,
    fault,
    quoted,
    read_count,
    read_numbers,
    write_numbers,
)

# Wildcards and templates let a few bytes ask for any amount of work, counted here in entries.
MAX_WRITES = 20 * MAX_ENTRIES
_BRANCH_COST = 1000

_PLAIN = re.compile(rf"(?!(?:\*|-|null)\Z)(?=\S+\Z){PLAIN.pattern}")
_STATIC = "mcmcdag-static"
_SECTIONS = ("InitialStateBelief", "StateTransitionFunction", "ObsFunction")


def read_pomdpx(root: Element) -> Draft:
    """Read the states before and after a step, with its actions and observations."""
    root.allow("Description", "Discount", "Variable", "RewardFunction", *_SECTIONS)
    declared = root.one("Variable")
    declared.allow("StateVar", "ActionVar", "ObsVar", "RewardVar")
    draft, static = Draft(), _is_static(root)
    kinds = [("StateVar", "vnamePrev", "s"), ("ActionVar", "vname", "a")]
    kinds += [("StateVar", "vnameCurr", "s"), ("ObsVar", "vname", "o")]
    roots = {}
    for tag, attribute, prefix in kinds[:1] if static else kinds:
        for variable in declared.all(tag):
            name = variable.get(attribute)
            draft.declare(name, _states(variable, prefix), variable.line)
            if tag == "ActionVar" or (attribute == "vnamePrev" and not root.all(_SECTIONS[0])):
                roots[name] = variable.line
    filler = _Filler(draft, declared)
    for section in _SECTIONS[:1] if static else _SECTIONS:
        for factor in root.all(section, "CondProb"):
            filler.read(factor)
    for name, line in roots.items():
        draft.table(name, [], line)[:] = 1 / len(draft.states[name])
    if not static:
        draft.notices.append(
            "This PomdpX model is read as its two-slice network. The rewards and the discount "
            "are left out."
        )
        if uniform := ", ".join(map(quoted, roots)):
            draft.notices.append(f"Uniform, since the file gives no distribution: {uniform}.")
    return draft


def _is_static(root: Element) -> bool:
    """Tell whether `write_pomdpx` wrote the file, and nobody has added a process to it since."""
    steps = root.all(_SECTIONS[1], "CondProb", "Parameter", "Entry", "ProbTable")
    still = len(steps) == len(root.all("Variable", "StateVar")) and not root.all(_SECTIONS[2])
    return root.get("id", "") == _STATIC and still and all(s.text == "identity" for s in steps)


def _states(variable: Element, prefix: str) -> Iterable[str]:
    if not variable.all("NumValues"):
        return variable.one("ValueEnum").text.split()
    count = variable.one("NumValues")
    return (f"{prefix}{number}" for number in range(read_count(count.text, count.line)))


class _Filler:
    """Reads each factor into its table. What no entry mentions is zero, and the last one wins."""

    def __init__(self, draft: Draft, declared: Element) -> None:
        self._draft, self._writes = draft, 0
        self._earlier = {v.get("vnameCurr"): v.get("vnamePrev") for v in declared.all("StateVar")}

    def read(self, factor: Element) -> None:
        own = factor.one("Var").text.split() or [""]
        parents = [name for name in factor.one("Parent").text.split() if name != "null"]
        self._family, self._given = [*parents, *own], len(parents)
        self._values = values = self._draft.table(own[-1], self._family[:-1], factor.line)
        values[...] = 0
        parameter = factor.one("Parameter")
        if (kind := parameter.get("type", "TBL")) == "TBL":
            parameter.allow("Entry")
            for entry in parameter.children:
                self._entry(entry)
        elif kind == "DD":
            self._templates = {each.get("id"): each for each in parameter.all("SubDAGTemplate")}
            self._branch(parameter.one("DAG"), {}, 0)
        else:
            raise parameter.unsupported(f"the {quoted(kind)} parameter of {quoted(own[-1])}")
        # A factor over several variables becomes one table each, by the chain rule.
        for place in reversed(range(len(parents), len(self._family) - 1)):
            sums = values.sum(axis=-1, keepdims=True)
            values[...] = np.divide(
                values, sums, np.full(values.shape, 1 / values.shape[-1]), where=sums > 0
            )
            values = self._draft.table(self._family[place], self._family[:place], factor.line)
            values[...] = sums[..., 0]

    def _entry(self, entry: Element) -> None:
        words, listed = entry.one("Instance").text.split(), entry.one("ProbTable")
        if len(words) != len(self._family):
            wanted = f"a state, * or - for each of {quoted(' '.join(self._family))}"
            raise fault(entry.line, f"expected {wanted}, but found {len(words)}")
        pairs = list(zip(self._family, words, self._values.shape, strict=True))
        fixed = {v: self._place(v, word, entry) for v, word, _ in pairs if word not in ("*", "-")}
        cycled = [size if word == "-" else 1 for _, word, size in pairs]
        rows, columns = math.prod(cycled[: self._given]), math.prod(cycled[self._given :])
        numbers: Any
        if listed.text == "uniform":
            numbers = 1 / math.prod(self._values.shape[self._given :])
        elif listed.text == "identity":
            if rows != columns:
                raise fault(listed.line, "identity needs two dashes with the same number of states")
            numbers = np.eye(rows, dtype=bool).reshape(cycled)
        else:
            numbers = read_numbers(listed.text, listed.line, rows * columns).reshape(cycled)
        self._write(fixed, numbers, entry)

    def _branch(self, holder: Element, fixed: dict[str, int], depth: int) -> None:
        """Follow a decision diagram below an edge, on whose path some states are `fixed`."""
        self._spend(_BRANCH_COST, holder)
        holder.allow("Node", "SubDAG", "Terminal")
        if depth > MAX_DEPTH:
            raise fault(holder.line, f"a diagram is nested past the limit of {MAX_DEPTH} levels")
        if len(holder.children) != 1:
            raise fault(holder.line, f"<{holder.tag}> needs one <Node>, <SubDAG> or <Terminal>")
        (part,) = holder.children
        if holder.all("Terminal"):
            self._write(fixed, read_numbers(part.text, part.line, 1), part)
        elif holder.all("Node"):
            if (name := self._member(part.get("var"), part)) in fixed:
                raise fault(part.line, f"a path of the diagram has {quoted(name)} twice")
            part.allow("Edge")
            for edge in part.children:
                state = self._place(name, edge.get("val"), edge)
                self._branch(edge, fixed | {name: state}, depth + 1)
        elif part.get("type") != "template":
            self._write(fixed, self._shorthand(part, fixed), part)
        elif template := self._templates.get(part.get("idref")):
            self._branch(template, fixed, depth + 1)
        else:
            raise fault(part.line, f"the template {quoted(part.get('idref'))} is not declared")

    def _shorthand(self, part: Element, fixed: dict[str, int]) -> float | np.ndarray:
        def positions(name: str) -> int | np.ndarray:
            axis = [-1 if each == name else 1 for each in self._family]
            return fixed[name] if name in fixed else np.arange(len(states[name])).reshape(axis)

        states, name = self._draft.states, self._member(part.get("var"), part)
        if (kind := part.get("type")) == "uniform":
            return 1 / len(states[name])
        if kind == "deterministic":
            return positions(name) == self._place(name, part.get("val"), part)
        if kind == "persistent" and name in self._earlier:
            return positions(name) == positions(self._member(self._earlier[name], part))
        raise fault(part.line, f"{quoted(name)} can have no <SubDAG> of type {quoted(kind)}")

    def _member(self, name: str, where: Element) -> str:
        if name not in self._family:
            raise fault(where.line, f"{quoted(name)} is in neither <Var> nor <Parent>")
        return name

    def _place(self, name: str, word: str, where: Element) -> int:
        """Return the position of a state, which the schema also lets a file give as a number."""
        states = self._draft.states[name]
        if word not in states and word.isdecimal() and read_count(word, where.line) < len(states):
            return int(word)
        return self._draft.place(name, word, where.line)

    def _write(self, fixed: dict[str, int], numbers: Any, where: Element) -> None:
        at = (slice(fixed[v], fixed[v] + 1) if v in fixed else slice(None) for v in self._family)
        region = self._values[tuple(at)]
        self._spend(region.size, where)
        region[...] = numbers

    def _spend(self, writes: int, where: Element) -> None:
        self._writes += writes
        if self._writes > MAX_WRITES:
            raise fault(
                where.line, f"expanding the tables passes the limit of {MAX_WRITES:,} steps"
            )


def write_pomdpx(tables: Sequence[NodeTable]) -> str:
    """Write the network as the initial belief, with the idle action that the format requires."""
    tables, comment = spelled(tables, _PLAIN)
    mark = "_"
    while any(mark in table.node for table in tables):
        mark += "_"
    action, reward = f"{mark}action", f"{mark}reward"
    root = ElementTree.Element("pomdpx", version="1.0", id=_STATIC)
    add(root, "Description", "A Bayesian network, as the initial belief of a static process.")
    add(root, "Discount", "0.95")
    variables, beliefs, steps = (add(root, tag) for tag in ("Variable", *_SECTIONS[:2]))
    for node, states, parents, values, _ in tables:
        # The format lets only fully observed variables be parents in the initial belief.
        later, seen = f"{node}{mark}next", "false" if parents else "true"
        variable = add(variables, "StateVar", vnamePrev=node, vnameCurr=later, fullyObs=seen)
        add(variable, "ValueEnum", " ".join(states))
        _add_factor(add(beliefs, "CondProb"), node, parents, values.ndim, write_numbers(values))
        _add_factor(add(steps, "CondProb"), later, [node], 2, "identity")
    add(add(variables, "ActionVar", vname=action), "ValueEnum", "wait")
    add(variables, "RewardVar", vname=reward)
    _add_factor(add(add(root, "RewardFunction"), "Func"), reward, [action], 1, "0")
    return document(root, comment)


def _add_factor(
    factor: ElementTree.Element, name: str, parents: Sequence[str], axes: int, numbers: str
) -> None:
    add(factor, "Var", name)
    add(factor, "Parent", " ".join(parents) or "null")
    entry = add(add(factor, "Parameter", type="TBL"), "Entry")
    add(entry, "Instance", " ".join("-" * axes))
    add(entry, "ValueTable" if factor.tag == "Func" else "ProbTable", numbers)
