"""Graphs as text: model strings and Graphviz's DOT."""

import re
from collections.abc import Iterable, Mapping, Sequence

from mcmcdag.errors import InputError

# A backslash before anything else is itself, as in the strings that other programs write.
_NAME = r"(?:\\[\][|:\\]|[^\][|:])*+"
_FAMILY = re.compile(rf"\[({_NAME})((?:\|{_NAME}(?::{_NAME})*+)?)\]\s*")
_PARENT = re.compile(rf"[|:]({_NAME})")


def write_model_string(parents: Mapping[str, Sequence[str]]) -> str:
    """Write ``[A][B|A]``, with a backslash before each separator inside a name."""

    def join(names: Iterable[str]) -> str:
        return ":".join(re.sub(r"([\][|:\\])", r"\\\1", name) for name in names)

    return "".join(
        f"[{join([node])}|{join(own)}]" if own else f"[{join([node])}]"
        for node, own in parents.items()
    )


def read_model_string(text: str) -> tuple[list[tuple[str, str]], list[str]]:
    """Return the edges and nodes of ``[A][B|A]``, or of the formula ``~ A + B|A``."""
    if not isinstance(text, str):
        raise InputError(f"A model string is text such as '[A][B|A]', not {type(text).__name__}.")
    text = text.strip()
    if text.startswith("~"):
        return _read_formula(text)
    edges, nodes, place = [], [], 0
    while place < len(text):
        family = _FAMILY.match(text, place)
        if family is None:
            raise InputError(
                f"Cannot read the model string from {text[place : place + 30]!r} on. "
                "Write each node with its parents, as in '[A][B][C|A:B]'."
            )
        node, *own = (
            re.sub(r"\\([\][|:\\])", r"\1", name)
            for name in [family[1], *_PARENT.findall(family[2])]
        )
        nodes.append(node)
        edges += [(parent, node) for parent in own]
        place = family.end()
    return edges, nodes


def _read_formula(text: str) -> tuple[list[tuple[str, str]], list[str]]:
    edges, nodes = [], []
    for term in text[1:].split("+"):
        sides = [[name.strip() for name in side.split(":")] for side in term.split("|")]
        names = [name for side in sides for name in side]
        if len(sides) > 2 or "" in names or "." in names:
            raise InputError(
                f"Cannot read the term {term.strip()!r}. Name every node, as in '~ A + C|A:B'."
            )
        nodes += names
        edges += [(parent, child) for side in sides[1:] for parent in side for child in sides[0]]
    return edges, list(dict.fromkeys(nodes))


def write_dot(
    nodes: Iterable[str],
    directed: Iterable[tuple[str, str]],
    undirected: Iterable[tuple[str, str]] = (),
) -> str:
    """Write a graph in DOT, where each name shows as plain text."""

    def quote(name: str) -> str:
        for special, plain in [("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("&", "&amp;")]:
            name = name.replace(special, plain)
        return f'"{name}"'

    lines = [quote(node) for node in nodes]
    lines += [f"{quote(a)} -> {quote(b)}" for a, b in directed]
    lines += [f"{quote(a)} -> {quote(b)} [dir=none]" for a, b in undirected]
    return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"
