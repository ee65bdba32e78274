"""Microsoft's XML Belief Network format, which MSBNx and pgmpy write."""

from collections.abc import Sequence
from xml.etree import ElementTree

import numpy as np

from mcmcdag.formats.labels import spelled
from mcmcdag.formats.markup import PLAIN, Element, add, document, position
from mcmcdag.formats.tables import (
    Draft,
    NodeTable,
    fault,
    quoted,
    read_count,
    read_numbers,
    write_numbers,
)


def read_xbn(root: Element) -> Draft:
    """Read the one model in a notebook."""
    draft, model = Draft(), root.one("BNMODEL")
    for variable in model.all("VARIABLES", "VAR"):
        name = variable.get("NAME")
        if (kind := variable.get("TYPE", "discrete")).lower() != "discrete":
            raise variable.unsupported(f"the {quoted(kind)} variable {quoted(name)}")
        states = variable.all("STATENAME") or variable.all("STATESET", "STATENAME")
        draft.declare(name, [state.text for state in states], variable.line)
    for distribution in model.all("DISTRIBUTIONS", "DIST"):
        _fill(draft, distribution)
    arcs = model.all("STRUCTURE", "ARC")
    draft.check_edges((arc.get("PARENT"), arc.get("CHILD"), arc.line) for arc in arcs)
    return draft


def _fill(draft: Draft, distribution: Element) -> None:
    distribution.allow("CONDSET", "PRIVATE", "DPIS")
    node = distribution.one("PRIVATE").get("NAME")
    if (kind := distribution.get("TYPE", "discrete")).lower() != "discrete":
        shown = f"{quoted(kind)} (causally independent)" if kind.lower() == "ci" else quoted(kind)
        raise distribution.unsupported(f"the {shown} distribution of {quoted(node)}")
    parents = [parent.get("NAME") for parent in distribution.all("CONDSET", "CONDELEM")]
    values = draft.table(node, parents, distribution.line)
    # A row without indexes stands for every row that is not listed.
    default = np.full(values.shape[-1], np.nan)
    for entry in distribution.all("DPIS", "DPI"):
        listed = entry.get("INDEXES", "")
        at = tuple(read_count(word, entry.line) for word in listed.split())
        if at and (len(at) != len(parents) or any(map(int.__ge__, at, values.shape))):
            raise fault(entry.line, f"the table of {quoted(node)} has no row {quoted(listed)}")
        row = values[at] if at else default
        if not np.isnan(row[0]):
            raise fault(entry.line, f"the row {quoted(listed)} of {quoted(node)} is given twice")
        row[:] = read_numbers(entry.text, entry.line, len(row))
    np.copyto(values, default, where=np.isnan(values))


def write_xbn(tables: Sequence[NodeTable]) -> str:
    """Write version 0.2, with the last parent changing fastest for readers that skip indexes."""
    tables, comment = spelled(tables, PLAIN)
    root = ElementTree.Element("ANALYSISNOTEBOOK", NAME="Notebook.unknown", ROOT="unknown")
    model = add(root, "BNMODEL", NAME="unknown")
    properties = add(model, "STATICPROPERTIES")
    for tag, value in {"FORMAT": "MSR DTAS XML", "VERSION": "0.2", "CREATOR": "mcmcdag"}.items():
        add(properties, tag, VALUE=value)
    variables, arcs = add(model, "VARIABLES"), add(model, "STRUCTURE")
    distributions = add(model, "DISTRIBUTIONS")
    for place, (node, states, parents, values, _) in enumerate(tables):
        x, y = (str(10_000 + 15 * pixels) for pixels in position(place))
        variable = add(variables, "VAR", NAME=node, TYPE="discrete", XPOS=x, YPOS=y)
        add(variable, "DESCRIPTION", node)
        for state in states:
            add(variable, "STATENAME", state)
        distribution = add(distributions, "DIST", TYPE="discrete")
        if parents:
            conditions = add(distribution, "CONDSET")
        for parent in parents:
            add(arcs, "ARC", PARENT=parent, CHILD=node)
            add(conditions, "CONDELEM", NAME=parent)
        add(distribution, "PRIVATE", NAME=node)
        rows = add(distribution, "DPIS")
        for at in np.ndindex(values.shape[:-1]):
            indexes = {"INDEXES": " ".join(map(str, at))} if at else {}
            add(rows, "DPI", write_numbers(values[at]), **indexes)
    return document(root, comment)
