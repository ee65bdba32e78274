"""XMLBIF 0.3, which Weka, JavaBayes, SamIam, pgmpy and pyAgrum write, and the tables of 0.2."""

from collections.abc import Sequence
from xml.etree import ElementTree

import numpy as np

from mcmcdag.formats.labels import spelled
from mcmcdag.formats.markup import PLAIN, Element, add, document, position
from mcmcdag.formats.tables import Draft, NodeTable, fault, quoted, read_numbers, write_numbers


def read_xmlbif(root: Element) -> Draft:
    """Read the one network in a file."""
    draft, network = Draft(), root.one("NETWORK")
    network.allow("NAME", "PROPERTY", "VARIABLE", "DEFINITION", "PROBABILITY")
    for variable in network.all("VARIABLE"):
        name = variable.one("NAME").text
        for kind in (variable.get("TYPE", "nature"), *(t.text for t in variable.all("TYPE"))):
            if kind.lower() not in ("nature", "chance", "discrete"):
                raise variable.unsupported(f"the {quoted(kind)} variable {quoted(name)}")
        states = variable.all("OUTCOME") or variable.all("VALUE")
        draft.declare(name, [state.text for state in states], variable.line)
    for definition in network.all("DEFINITION") + network.all("PROBABILITY"):
        definition.allow("FOR", "GIVEN", "TABLE", "PROPERTY")
        parents = [given.text for given in definition.all("GIVEN")]
        values = draft.table(definition.one("FOR").text, parents, definition.line)
        table = definition.one("TABLE")
        rows = read_numbers(table.text, table.line, values.size).reshape(-1, values.shape[-1])
        if definition.tag.upper() == "PROBABILITY":
            rows = _by_sums(rows, table.line)
        values[...] = rows.reshape(values.shape)
    return draft


def _by_sums(rows: np.ndarray, line: int) -> np.ndarray:
    """Order a table under the tag of 0.2, in which the node changes slowest for some writers."""
    other = rows.reshape(rows.shape[::-1]).T
    errors = [abs(each.sum(axis=1) - 1).max() for each in (rows, other)]
    if max(errors) < 0.02 and not np.array_equal(rows, other):
        raise fault(line, "this table of version 0.2 reads in two ways. Export it as XMLBIF 0.3")
    return other if errors[1] < errors[0] else rows


def write_xmlbif(tables: Sequence[NodeTable]) -> str:
    """Write version 0.3, in which the node changes fastest, and then its last parent."""
    tables, comment = spelled(tables, PLAIN)
    root = ElementTree.Element("BIF", VERSION="0.3")
    network = add(root, "NETWORK")
    add(network, "NAME", "unknown")
    for place, table in enumerate(tables):
        variable = add(network, "VARIABLE", TYPE="nature")
        add(variable, "NAME", table.node)
        for state in table.states:
            add(variable, "OUTCOME", state)
        add(variable, "PROPERTY", f"position = {position(place)}")
    for table in tables:
        definition = add(network, "DEFINITION")
        add(definition, "FOR", table.node)
        for parent in table.parents:
            add(definition, "GIVEN", parent)
        add(definition, "TABLE", write_numbers(table.values))
    return document(root, comment)
