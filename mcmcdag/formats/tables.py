"""The plain description of a categorical network, which every text format reads and writes."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mcmcdag.errors import InputError

MAX_ENTRIES = 10_000_000
MAX_STATES = 1_000_000
MAX_PARENTS = 30


class NodeTable(NamedTuple):
    """A node's probabilities, with one axis a parent and a last one for its own states."""

    node: str
    states: tuple[Any, ...]
    parents: tuple[str, ...]
    values: np.ndarray
    line: int = 0


def fault(line: int, cause: str) -> InputError:
    """Build the error for a place in a file."""
    return InputError(f"Line {line}: {cause}.")


def quoted(text: str) -> str:
    """Show a piece of a file, which may be of any length."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def read_numbers(text: str, line: int, *counts: int) -> np.ndarray:
    """Return the probabilities in `text`, which must number one of `counts`."""
    words = text.replace(",", " ").split()
    if len(words) not in counts:
        raise fault(line, f"expected {counts[0]:,} probabilities, but found {len(words):,}")
    numbers = []
    for word in words:
        try:
            numbers.append(float(word))
        except ValueError:
            numbers.append(math.nan)
        # Rounding may leave an entry just above 1. The sums are checked later.
        if not 0 <= numbers[-1] < 1.1:
            raise fault(line, f"{quoted(word)} is not a probability")
    return np.array(numbers)


def read_count(word: str, line: int) -> int:
    """Return the whole number that `word` spells."""
    if not word.isdecimal() or len(word) > 18:
        raise fault(line, f"{quoted(word)} is not a count")
    return int(word)


def write_numbers(values: np.ndarray, separator: str = " ") -> str:
    """Spell numbers so that they read back to the last bit."""
    return separator.join(map(repr, values.ravel().tolist()))


class Draft:
    """Gathers what a file declares, and checks that it is one whole network of a sane size.

    Attributes
    ----------
    states : dict
        For each node, the position of each state.
    notices : list of str
        What the file holds beyond the network, for the user to be told.
    """

    def __init__(self) -> None:
        self.states: dict[str, dict[str, int]] = {}
        self.notices: list[str] = []
        self._lines: dict[str, int] = {}
        self._tables: dict[str, NodeTable] = {}
        self._entries = self._state_count = 0

    def declare(self, node: str, states: Iterable[str], line: int) -> None:
        """Add a variable."""
        if node in self.states:
            raise fault(line, f"the variable {quoted(node)} is declared twice")
        places: dict[str, int] = {}
        for place, state in enumerate(states):
            if places.setdefault(state, place) != place:
                raise fault(line, f"{quoted(node)} has the state {quoted(state)} twice. Rename one")
            if self._state_count + place >= MAX_STATES:
                raise fault(
                    line, f"{quoted(node)} passes the limit of {MAX_STATES:,} states in all"
                )
        if not node or not places:
            raise fault(line, f"the variable {quoted(node)} has no {'states' if node else 'name'}")
        self._state_count += len(places)
        self.states[node], self._lines[node] = places, line

    def shape(self, family: Sequence[str], line: int) -> tuple[int, ...]:
        """Return the number of states of each of some variables."""
        for name in family:
            if name not in self.states:
                raise fault(line, f"the variable {quoted(name)} is not declared")
        return tuple(len(self.states[name]) for name in family)

    def table(self, node: str, parents: Sequence[str], line: int) -> np.ndarray:
        """Return a node's table for the reader to fill in. Its entries start as NaN."""
        shape = self.shape([*parents, node], line)
        owner = f"the table of {quoted(node)}"
        if node in self._tables:
            raise fault(line, f"{owner} is given twice")
        if len({node, *parents}) < len(shape):
            raise fault(line, f"{owner} names a variable twice")
        if len(parents) > MAX_PARENTS:
            raise fault(line, f"{owner} has {len(parents):,} parents; the limit is {MAX_PARENTS}")
        self._entries += math.prod(shape)
        if self._entries > MAX_ENTRIES:
            size = f"{math.prod(shape):,} entries"
            raise fault(line, f"{owner} has {size}; the limit is {MAX_ENTRIES:,} for all tables")
        values = np.full(shape, np.nan)
        self._tables[node] = NodeTable(node, tuple(self.states[node]), tuple(parents), values, line)
        return values

    def place(self, node: str, state: str, line: int) -> int:
        """Return the position of a state."""
        if state not in self.states[node]:
            raise fault(line, f"{quoted(node)} has no state {quoted(state)}")
        return self.states[node][state]

    def check_edges(self, edges: Iterable[tuple[str, str, int]]) -> None:
        """Refuse a listed edge, given with its line, that the tables would lose."""
        for parent, child, line in edges:
            self.shape([parent, child], line)
            if child in self._tables and parent not in self._tables[child].parents:
                edge = f"{quoted(parent)} -> {quoted(child)}"
                raise fault(line, f"the edge {edge} is listed, but the child's table lacks it")

    def finish(self) -> list[NodeTable]:
        """Return the tables, in the order in which their variables were declared."""
        if not self.states:
            raise fault(1, "the network that starts here has no variables")
        for node, line in self._lines.items():
            if node not in self._tables:
                raise fault(line, f"{quoted(node)} has no table. The file may be truncated")
            _, _, parents, values, line = self._tables[node]
            if (gaps := np.isnan(values)).any():
                places = zip(parents, np.unravel_index(gaps.argmax(), gaps.shape), strict=False)
                row = ", ".join(f"{name} = {list(self.states[name])[at]}" for name, at in places)
                lack = f"the row for {row}" if parents else "its probabilities"
                raise fault(line, f"the table of {quoted(node)} lacks {lack}")
        return [self._tables[node] for node in self.states]
