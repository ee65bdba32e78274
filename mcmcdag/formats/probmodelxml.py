"""ProbModelXML, the format of OpenMarkov.

A potential lists the node and then its parents, and the first of that list changes fastest.
"""

from collections.abc import Sequence
from xml.etree import ElementTree

import numpy as np

from mcmcdag.formats.labels import spelled
from mcmcdag.formats.markup import PLAIN, Element, add, document, position
from mcmcdag.formats.tables import Draft, NodeTable, fault, quoted, read_numbers, write_numbers

_TABLES = ("Table", "ProbTable")
# The direction in which each noisy model accumulates over the node's states.
_NOISY = {"OR / MAX": 1, "GeneralizedMax": 1, "AND / MIN": -1, "GeneralizedMin": -1}


def read_probmodelxml(root: Element) -> Draft:
    """Read a Bayesian network of version 0.2 or 1.0."""
    draft, network = Draft(), root.one("ProbNet")
    if (kind := network.get("type")) != "BayesianNetwork":
        raise network.unsupported(f"a model of type {quoted(kind)}")
    for variable in network.all("Variables", "Variable"):
        name = variable.get("name")
        for kind in (variable.get("role", "chance"), variable.get("type", "finiteStates")):
            if kind not in ("chance", "finiteStates", "discretized"):
                raise variable.unsupported(f"the {quoted(kind)} variable {quoted(name)}")
        states = [state.get("name") for state in variable.all("States", "State")]
        draft.declare(name, states, variable.line)
    for potential in network.all("Potentials", "Potential"):
        _fill(draft, potential)
    draft.check_edges(map(_edge, network.all("Links", "Link")))
    extras = {
        "The evidence in the file is": root.all("Evidence", "EvidenceCase", "Finding"),
        "The uncertainty of its probabilities is": network.all(
            "Potentials", "Potential", "UncertainValues"
        ),
        "The numeric thresholds of its states are": network.all(
            "Variables", "Variable", "Thresholds"
        ),
    }
    draft.notices += [f"{what} left out." for what, found in extras.items() if found]
    return draft


def _edge(link: Element) -> tuple[str, str, int]:
    if link.get("directed", "true") not in ("true", "1"):
        raise link.unsupported("an undirected link")
    if len(ends := link.all("Variable")) != 2:
        raise fault(link.line, f"a link needs two variables, but has {len(ends)}")
    return ends[0].get("name"), ends[1].get("name"), link.line


def _family(potential: Element) -> list[str]:
    if not (names := [each.get("name") for each in potential.all("Variables", "Variable")]):
        raise fault(potential.line, "a potential names no variable")
    # OpenMarkov has written noisy potentials with the whole list twice.
    return list(dict.fromkeys(names))


def _fill(draft: Draft, potential: Element) -> None:
    node, *parents = _family(potential)
    kind, role = potential.get("type"), potential.get("role", "conditionalProbability")
    if role != "conditionalProbability":
        raise potential.unsupported(f"the {quoted(role)} potential of {quoted(node)}")
    if kind == "ICIModel":
        kind = potential.one("Model").text
    if kind not in (*_TABLES, *_NOISY, "Uniform"):
        raise potential.unsupported(f"the {quoted(kind)} potential of {quoted(node)}")
    values = draft.table(node, parents, potential.line)
    if kind in _NOISY:
        values[...] = _noisy(draft, potential, _NOISY[kind])
    else:
        values[...] = 1 / values.shape[-1] if kind == "Uniform" else _table(draft, potential)


def _table(draft: Draft, potential: Element) -> np.ndarray:
    shape, listed = draft.shape(_family(potential), potential.line), potential.one("Values")
    flat = read_numbers(listed.text, listed.line, int(np.prod(shape)))
    return np.moveaxis(flat.reshape(shape, order="F"), 0, -1)


def _noisy(draft: Draft, potential: Element, step: int) -> np.ndarray:
    """Tabulate the highest, or lowest, of the states that each parent and a leak bring about."""
    node, *parents = _family(potential)
    causes: dict[tuple[str, ...], np.ndarray] = {}
    for part in potential.all("Subpotentials", "Potential"):
        own, *given = _family(part)
        if own != node or given[1:] or not set(given) <= set(parents) or tuple(given) in causes:
            raise fault(part.line, f"expected {quoted(node)} given one more parent, or its leak")
        causes[tuple(given)] = np.cumsum(_table(draft, part)[..., ::step], axis=-1)
    below = causes.get((), np.ones(1))
    for parent in parents:
        if (parent,) not in causes:
            raise fault(potential.line, f"{quoted(node)} lacks a table for {quoted(parent)}")
        below = below[..., None, :] * causes[parent,]
    return np.diff(below, axis=-1, prepend=0)[..., ::step]


def write_probmodelxml(tables: Sequence[NodeTable]) -> str:
    """Write version 0.2."""
    tables, comment = spelled(tables, PLAIN)
    root = ElementTree.Element("ProbModelXML", formatVersion="0.2.0")
    network = add(root, "ProbNet", type="BayesianNetwork")
    variables, links = add(network, "Variables"), add(network, "Links")
    potentials = add(network, "Potentials")
    for place, (node, states, parents, values, _) in enumerate(tables):
        variable = add(variables, "Variable", name=node, type="finiteStates", role="chance")
        x, y = map(str, position(place))
        add(variable, "Coordinates", x=x, y=y)
        _add_names(add(variable, "States"), "State", states)
        for parent in parents:
            _add_names(add(links, "Link", directed="true"), "Variable", [parent, node])
        potential = add(potentials, "Potential", type="Table", role="conditionalProbability")
        _add_names(add(potential, "Variables"), "Variable", [node, *parents])
        add(potential, "Values", write_numbers(np.moveaxis(values, -1, 0).T))
    if not len(links):
        network.remove(links)
    return document(root, comment)


def _add_names(parent: ElementTree.Element, tag: str, names: Sequence[str]) -> None:
    for name in names:
        add(parent, tag, name=name)
