"""The Bayesian Interchange Format, version 0.15, and the looser dialects that programs write."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from mcmcdag.formats.labels import spelled
from mcmcdag.formats.tables import (
    Draft,
    NodeTable,
    fault,
    quoted,
    read_count,
    read_numbers,
    write_numbers,
)

_STRING = r'"[^"\n]*+"'
_COMMENT = r"//[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)"
_GAP = re.compile(rf"(?:\s++|{_COMMENT})*+")
_STATEMENT = re.compile(rf'((?:[^{{}};"/]++|{_STRING}|{_COMMENT}|["/])*+)([{{}};])')
_PROPERTY = re.compile(rf"property\b(?:{_STRING}|[^;])*+;?")
_UNCOMMENT = re.compile(rf"({_STRING})|{_COMMENT}")
_KEYWORD = re.compile(r"^[ \t]*+(network|variable|probability)\b", re.MULTILINE)
_TYPE = re.compile(r"type\s+discrete\s*\[\s*(\d+)\s*\]")
_BARS = re.compile(rf"({_STRING})|\|")
# The specification separates by blanks or commas. bnlearn and pgmpy leave blanks inside a name
# unquoted, and pgmpy the comma of an interval too.
_LISTS = [
    re.compile(rf"{_STRING}|{word}")
    for word in (r"[^\s,][^,]*", r"[^\s,]+", r"[\[(][^,\[(]*+,[^,\[(\])]*+[\])]|[^\s,][^,]*")
]
# What the files in common use leave unquoted, such as <5 and Asy/Patch.
_PLAIN = re.compile(r"(?!.*//)[\w.+<>=/-]+")

START = re.compile(r"(?m)(?:^|\*/)[ \t]*+(?:network|variable|probability)\b[^{};]{0,200}+\{")


class _Statements:
    """The text between one brace or semicolon and the next, less comments and properties."""

    def __init__(self, text: str) -> None:
        self._text, self._at, self._counted, self.line = text, 0, 0, 1

    def ended(self) -> bool:
        while gap := _GAP.match(self._text, self._at):
            self._at = gap.end()
            if not (skipped := _PROPERTY.match(self._text, self._at)):
                break
            self._at = skipped.end()
        self.line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._at == len(self._text)

    def has_block(self) -> bool:
        """Tell whether more than free text is left."""
        return not self.ended() and bool(
            _STATEMENT.match(self._text, self._at) or _KEYWORD.match(self._text[self._at :])
        )

    def take(self, ends: str) -> tuple[str, str]:
        self.ended()
        return self.rest(ends)

    def rest(self, ends: str) -> tuple[str, str]:
        if not (found := _STATEMENT.match(self._text, self._at)):
            raise fault(self.line, "the file ends inside a block, so it is truncated")
        self._at, words = found.end(), found[1]
        if "/" in words:
            words = _UNCOMMENT.sub(lambda part: part[1] or " ", words)
        if found[2] not in ends:
            raise fault(self.line, f"expected {ends[0]!r} after {quoted(words.strip())}")
        return words.strip(), found[2]

    def block(self, ends: str = ";") -> Iterator[str]:
        """Yield the statements up to the closing brace."""
        while True:
            words, end = self.take(ends + "}")
            if words:
                yield words
            if end == "}":
                return


def read_bif(text: str) -> Draft:
    """Read the variables, and then the tables, wherever in the file they stand."""
    draft, source, blocks, networks = Draft(), _Statements(text), [], 0
    while source.has_block():
        heading, end = source.take("{;")
        keywords = list(_KEYWORD.finditer(heading))
        if end == ";" and not keywords:
            continue
        if end == ";" or not keywords:
            expected = "a network, variable or probability block"
            raise fault(source.line, f"expected {expected}, not {quoted(heading)}")
        # Free text may stand between blocks.
        found = keywords[-1]
        line = source.line + heading.count("\n", 0, found.start())
        name = heading[found.end() :].strip()
        if found[1] == "variable":
            draft.declare(_unquoted(name), _states(source, name), line)
        elif found[1] == "probability":
            blocks.append((name, line, [(words, source.line) for words in source.block()]))
        else:
            if (networks := networks + 1) > 1:
                raise fault(line, "a second network starts. Put each in a file of its own")
            if words := next(source.block(), None):
                raise fault(source.line, f"expected a property, not {quoted(words)}")
    for block in blocks:
        _fill(draft, *block)
    return draft


def _unquoted(word: str) -> str:
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] == '"' else word


def _split(text: str, fits: Callable[[list[str]], bool]) -> list[str]:
    """Return the names in a list by the first dialect that `fits`, or else by the likeliest."""
    for pattern in [*_LISTS, _LISTS["," not in text]]:
        if fits(names := [_unquoted(word.rstrip()) for word in pattern.findall(text)]):
            break
    return names


def _states(source: _Statements, name: str) -> list[str]:
    states: list[str] = []
    for words in source.block(";{"):
        if states or not (found := _TYPE.fullmatch(words)):
            needed = "one 'type discrete [ n ] { ... };'"
            raise fault(source.line, f"{quoted(name)} needs {needed}, not {quoted(words)}")
        states = _listed(source.rest("}")[0], read_count(found[1], source.line), source.line)
    return states


def _listed(text: str, count: int, line: int) -> list[str]:
    if len(states := _split(text, lambda names: len(names) == count)) != count:
        raise fault(line, f"expected {count} states, but found {len(states)} in {quoted(text)}")
    return states


def _fill(draft: Draft, heading: str, line: int, entries: list[tuple[str, int]]) -> None:
    listed = _BARS.sub(lambda part: part[1] or ",", heading[1:-1])
    family = _split(listed, lambda names: all(name in draft.states for name in names))
    if not family or heading[0] + heading[-1] != "()":
        raise fault(line, f"expected '( node | parents )', not {quoted(heading)}")
    node, *parents = family
    values = draft.table(node, parents, line)
    width, general = values.shape[-1], {}
    for words, line in entries:
        if words.startswith("(") and ")" in words:
            labels, _, numbers = words[1:].rpartition(")")
            given = zip(parents, _listed(labels, len(parents), line), strict=True)
            row = values[tuple(draft.place(parent, state, line) for parent, state in given)]
            if not np.isnan(row[0]):
                raise fault(line, f"the row {quoted(labels)} of {quoted(node)} is given twice")
            row[:] = read_numbers(numbers, line, width)
        elif words.startswith("default") and "default" not in general:
            general["default"] = read_numbers(words.removeprefix("default"), line, width)
        elif words.startswith("table") and "table" not in general:
            # The node changes slowest here, unlike in every other format.
            flat = read_numbers(words.removeprefix("table"), line, values.size)
            general["table"] = flat.reshape(width, -1).T.reshape(values.shape)
        else:
            raise fault(line, f"expected a row, one table or one default, not {quoted(words)}")
    np.copyto(values, general.get("table", general.get("default", np.nan)), where=np.isnan(values))


def write_bif(tables: Sequence[NodeTable]) -> str:
    """Write labelled rows, on whose meaning all readers agree, in the layout that they expect."""
    tables, comment = spelled(tables, _PLAIN)
    states = {table.node: table.states for table in tables}
    lines = [f"// {comment}"] if comment else []
    lines += ["network unknown {", "}"]
    for node, own in states.items():
        kind = f"  type discrete [ {len(own)} ] {{ {', '.join(own)} }};"
        lines += [f"variable {node} {{", kind, "}"]
    for node, own, parents, values, _ in tables:
        family = f"{node} | {', '.join(parents)}" if parents else node
        lines.append(f"probability ( {family} ) {{")
        combinations = itertools.product(*(states[parent] for parent in parents))
        for given, row in zip(combinations, values.reshape(-1, len(own)), strict=True):
            label = f"({', '.join(given)})" if parents else "table"
            lines.append(f"  {label} {write_numbers(row, ', ')};")
        lines.append("}")
    return "\n".join(lines) + "\n"
