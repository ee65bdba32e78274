"""Graphs in the syntax of dagitty: ``dag { smoke -> { lung bronc } }``."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from mcmcdag.errors import InputError
from mcmcdag.graph.names import Edge

# Inside quotes, a backslash guards a quote or a line break. Before anything else it is itself.
_TOKEN = re.compile(
    r"""(?P<quoted>"(?:\\"|[^"])*+") | (?P<word>[\w.]+) | (?P<link>[<@]?-+[>@]?) | (?P<mark>\S)""",
    re.VERBOSE,
)
_TYPES = ("dag", "pdag", "mag", "pag", "graph", "digraph")
# dagitty reads these as instructions where they stand without quotes.
_KEYWORDS = (*_TYPES, "strict", "node", "edge", "subgraph")
_LATENT, _SELECTED = {"latent", "unobserved", "l", "u"}, {"selected"}
_DEEPEST = 50


def write_dagitty(nodes: Iterable[str], edges: Iterable[Edge], latent: Collection[str]) -> str:
    """Write a line for each node, and then one for each edge."""
    lines = [_quoted(node) + (" [latent]" if node in latent else "") for node in nodes]
    lines += [f"{_quoted(parent)} -> {_quoted(child)}" for parent, child in edges]
    return "".join(f"{line}\n" for line in ["dag {", *lines, "}"])


def _quoted(name: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9_.]+", name) and name.lower() not in _KEYWORDS:
        return name
    if re.search(r"[\x00-\x1f\x7f]", name):
        raise InputError(f"dagitty cannot hold the control character in {name!r}. Rename the node.")
    # A guarded line break stands for nothing, and keeps a last backslash from the closing quote.
    return '"' + name.replace('"', '\\"') + ('\\\n"' if name.endswith("\\") else '"')


def read_dagitty(text: str) -> tuple[list[Edge], list[str], list[str]]:
    """Return the edges, the nodes, and the nodes that are marked as latent."""
    if not isinstance(text, str):
        raise InputError(f"dagitty's code is text such as 'dag {{ A -> B }}', not {text!r}.")
    reader = _Reader(text.lstrip("\ufeff"))
    nodes = reader.graph()
    return reader.edges, list(dict.fromkeys(nodes)), reader.latent


class _Token(NamedTuple):
    kind: str | None
    text: str
    start: int


class _Reader:
    """A parser by recursive descent. Its methods return the nodes that they met."""

    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        self._tokens = [_Token(m.lastgroup, m[0], m.start()) for m in _TOKEN.finditer(text)]
        self._tokens.append(_Token("end", "", len(text)))
        self.edges: list[Edge] = []
        self.latent: list[str] = []

    def graph(self) -> list[str]:
        self._take("strict")
        kind = self._next.text.lower()
        if not self._take(*_TYPES):
            raise self._expected("the opening 'dag {'")
        if kind in ("mag", "pag"):
            raise InputError(
                f"This is a {kind}, whose arrows allow for hidden causes. A DAG cannot hold it."
            )
        if self._next.text != "{":
            self._name()
        nodes = self._group(0)
        if self._next.kind != "end":
            raise self._expected("nothing after the closing brace")
        return nodes

    def _group(self, depth: int) -> list[str]:
        if depth > _DEEPEST:
            raise self._expected(f"at most {_DEEPEST} levels of braces")
        if not self._take("{"):
            raise self._expected("'{'")
        nodes = []
        while not self._take("}"):
            if not self._take(";", ","):
                nodes += self._statement(depth)
        return list(dict.fromkeys(nodes))

    def _statement(self, depth: int) -> list[str]:
        following = self._tokens[min(self._at + 1, len(self._tokens) - 1)].text
        # The options of the whole graph, such as its bounding box, come in two forms.
        if following == "=":
            self._attribute()
            return []
        if following == "[" and self._take("graph"):
            self._attributes()
            return []
        left = self._operand(depth)
        nodes, is_edge = list(left), self._next.kind == "link"
        while (link := self._next).kind == "link":
            self._at += 1
            right = self._operand(depth)
            self.edges += [self._edge(a, link, b) for a in left for b in right]
            nodes, left = nodes + right, right
        marks = self._attributes()
        if nodes and not is_edge and marks & _SELECTED:
            raise InputError(
                f"{nodes[0]!r} is marked as selected, which a DAG cannot hold. Remove the mark, "
                "and include that node among the variables that you adjust for."
            )
        if not is_edge and marks & _LATENT:
            self.latent += nodes
        return nodes

    def _operand(self, depth: int) -> list[str]:
        return self._group(depth + 1) if self._next.text == "{" else [self._name()]

    def _edge(self, a: str, link: _Token, b: str) -> Edge:
        if link.text in ("->", "<-"):
            return (a, b) if link.text == "->" else (b, a)
        remedy = "Write -> or <-."
        if link.text == "<->":
            remedy = "Draw the hidden cause as a node of its own, marked [latent]."
        elif link.text == "-":
            remedy += " Put a name with a hyphen in double quotes."
        raise InputError(
            f"A DAG cannot hold the edge {a!r} {link.text} {b!r} in line {self._line(link)}. "
            f"{remedy}"
        )

    def _attributes(self) -> set[str]:
        marks = set()
        while self._take("["):
            while not self._take("]"):
                if not self._take(",", ";"):
                    marks.add(self._attribute())
        return marks

    def _attribute(self) -> str:
        key = self._name()
        if self._take("="):
            self._take("-")
            self._name()
        return key

    def _name(self) -> str:
        kind, text, _ = self._next
        if kind not in ("word", "quoted"):
            raise self._expected("a name, or a closing bracket or brace")
        self._at += 1
        return text if kind == "word" else re.sub(r'\\(")|\\[\r\n]+', r"\1", text[1:-1])

    @property
    def _next(self) -> _Token:
        return self._tokens[self._at]

    def _take(self, *texts: str) -> bool:
        """Step over the next token, if it is one of these."""
        found = self._next.text.lower() in texts
        self._at += found
        return found

    def _line(self, token: _Token) -> int:
        return self._text.count("\n", 0, token.start) + 1

    def _expected(self, what: str) -> InputError:
        rest = self._text[self._next.start : self._next.start + 30]
        return InputError(
            f"Cannot read line {self._line(self._next)} of the dagitty code: expected {what}, but "
            f"found {repr(rest) if rest else 'the end'}."
        )
