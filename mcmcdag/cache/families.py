"""Parent sets as flat arrays, and an index that finds one in constant time."""

from typing import NamedTuple

import numpy as np

from mcmcdag.jit import kernel, unsigned


class Families(NamedTuple):
    """The parent sets that each node may take. A family is known by its row.

    Attributes
    ----------
    offsets : numpy.ndarray
        int64. Node ``v`` owns rows ``offsets[v]`` up to ``offsets[v + 1]``, at least one.
    parents : numpy.ndarray
        int16, C-ordered, at least one column. Each row ascends and is padded with -1.
    """

    offsets: np.ndarray
    parents: np.ndarray

    @property
    def children(self) -> np.ndarray:
        """The node that owns each row."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def select(self, rows: np.ndarray) -> "Families":
        """Keep only `rows`, which must ascend."""
        return Families(np.searchsorted(rows, self.offsets), self.parents[rows])


def padded(parents: np.ndarray, width: int) -> np.ndarray:
    """Give padded rows another width, which must hold the longest."""
    if parents.shape[1] == width:
        return parents
    rows = np.full((len(parents), width), -1, np.int16)
    rows[:, : parents.shape[1]] = parents[:, :width]
    return rows


def parent_bits(parents: np.ndarray) -> np.ndarray:
    """Turn padded rows of parents into bit sets, for the algorithms that take under 64 nodes."""
    bits = np.zeros(len(parents), np.int64)
    for column in parents.T:
        bits[column >= 0] |= 1 << column[column >= 0].astype(np.int64)
    return bits


def bits_among(parents: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Do as `parent_bits` with a bit for each of `nodes` in turn, and none for other parents."""
    # The extra place answers for the padding of a row.
    places = np.full(max(parents.max(initial=0), nodes.max(initial=0)) + 2, -1, np.int16)
    places[nodes] = np.arange(len(nodes))
    return parent_bits(places[parents])


def needed_width(parents: np.ndarray, least: int) -> int:
    """Return the width that holds the longest of some padded rows, if that is above `least`."""
    width = parents.shape[1]
    while width > least and parents[:, width - 1].max(initial=-1) < 0:
        width -= 1
    return max(width, least)


def stack_families(sets: list[np.ndarray]) -> Families:
    """Join each node's padded rows, at the least width that holds them."""
    width = 1
    for each in sets:
        width = needed_width(each, width)
    offsets = np.cumsum([0, *map(len, sets)])
    parents = np.full((offsets[-1], width), -1, np.int16)
    for start, each in zip(offsets, sets, strict=False):
        parents[start : start + len(each), : each.shape[1]] = each[:, :width]
    return Families(offsets, parents)


class FamilyIndex(NamedTuple):
    """One open-addressed hash table a node, from the key of a parent set to its row.

    A set's key is the exclusive or of its members' keys, so adding or removing a parent is one
    operation however many nodes there are. Keys have 64 bits and are compared within one node.
    """

    node_keys: np.ndarray
    family_keys: np.ndarray
    starts: np.ndarray
    slots: np.ndarray


def variable_keys(count: int) -> np.ndarray:
    """Return a random key for each variable, and then 0, which answers for the padding of a row."""
    return np.append(np.random.PCG64(0).random_raw(count).view(np.int64), 0)


def set_keys(keys: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Return the key of each padded row, given the `variable_keys`."""
    combined = np.zeros(len(parents), np.int64)
    for column in parents.T:
        combined ^= keys.take(column)
    return combined


def empty_index(node_keys: np.ndarray, room: int) -> FamilyIndex:
    """Make an index in which node 0 can enter this many sets."""
    slots = np.full(1 << (2 * room).bit_length(), -1, np.int32)
    return FamilyIndex(node_keys, np.empty(room, np.int64), np.array([0, len(slots)]), slots)


def index_families(families: Families) -> FamilyIndex:
    """Index every row of `families`."""
    counts = np.diff(families.offsets)
    node_keys = variable_keys(len(counts))[:-1]
    # Tables under half full let a miss, the common case, end early.
    starts = np.concatenate([[0], np.cumsum([1 << int(2 * each).bit_length() for each in counts])])
    index = FamilyIndex(
        node_keys,
        np.zeros(len(families.parents), np.int64),
        starts,
        np.full(starts[-1], -1, np.int32),
    )
    _fill(index, families)
    return index


def find_families(index: FamilyIndex, node: int, keys: np.ndarray) -> np.ndarray:
    """Return the row of `node` that has each key, or -1."""
    rows = np.empty(len(keys), np.int64)
    _find_all(index, node, keys, rows)
    return rows


@kernel(inline=True)
def _slot(index: FamilyIndex, node: int, key: int) -> int:
    start = index.starts[node]
    mask = index.starts[node + 1] - start - 1
    # Multiplying breaks the linearity of exclusive or, which would crowd related sets together.
    place = ((key * 0x2545F4914F6CDD1D) >> 32) & mask
    while True:
        row = index.slots[unsigned(start + place)]
        if row < 0 or index.family_keys[unsigned(row)] == key:
            return unsigned(start + place)
        place = (place + 1) & mask


@kernel(inline=True)
def find_family(index: FamilyIndex, node: int, key: int) -> int:
    """Return the row of `node` whose parent set has `key`, or -1. The empty set has key 0."""
    return index.slots[_slot(index, node, key)]


@kernel(inline=True)
def enter_family(index: FamilyIndex, node: int, key: int, row: int) -> int:
    """Return the row of `node` that has `key`. If there is none yet, that becomes `row`."""
    slot = _slot(index, node, key)
    if index.slots[slot] < 0:
        index.slots[slot], index.family_keys[row] = row, key
    return int(index.slots[slot])


@kernel(inline=True)
def toggle_parent(index: FamilyIndex, node: int, family: int, parent: int) -> int:
    """Return the row that differs from `family` by adding or removing `parent`, or -1."""
    return find_family(index, node, index.family_keys[family] ^ index.node_keys[parent])


@kernel(allocates=False)
def _find_all(index: FamilyIndex, node: int, keys: np.ndarray, rows: np.ndarray) -> None:
    for place in range(len(keys)):
        rows[place] = find_family(index, node, keys[place])


@kernel(allocates=False)
def _fill(index: FamilyIndex, families: Families) -> None:
    for node in range(len(families.offsets) - 1):
        for family in range(families.offsets[node], families.offsets[node + 1]):
            for parent in families.parents[family]:
                if parent >= 0:
                    index.family_keys[family] ^= index.node_keys[parent]
            index.slots[_slot(index, node, index.family_keys[family])] = family
