"""The contexts in which a node chooses its parents, and what its sets weigh in them.

A *context* is a set of variables that the node may take parents from, such as its non-descendants
in one graph. Contexts are packed 64 to a word: bit ``c`` of ``contexts[v, word]`` says that
context ``c`` allows variable ``v``. The last row has a bit for every context in use. Small contexts
come first, so that a scan of the sets is soon done with the last words.
"""

import math
from typing import NamedTuple

import numpy as np

from mcmcdag.cache.families import variable_keys
from mcmcdag.cache.pilot import Graphs
from mcmcdag.jit import kernel, lowest_bit, unsigned
from mcmcdag.lanes import filled_lanes, lanes_of, load, prefetch, shared_bits, store

# Weights are taken relative to one that is at most this far above them, so that none overflows.
_MOST_SPAN = 300.0
# As a machine integer it can be shifted into the sign bit in plain Python too.
_ONE = np.int64(1)
# A scan reads the words of contexts in blocks of this many.
_BLOCK = 8
# The sets lie scattered in memory, so each is asked for this many turns early.
_AHEAD = 16
_EMPTY_BLOCK = (0,) * _BLOCK


def non_descendants(graphs: Graphs) -> np.ndarray:
    """Pack each node's non-descendants in each graph as contexts: node by variable by word."""
    count, words = graphs.places.shape[1], -(-len(graphs.places) // 64)
    contexts = np.zeros((count, count + 1, words), np.int64)
    nodes, ancestors = np.argsort(graphs.places), np.empty((count, count), np.int64)
    for word in range(words):
        part = slice(64 * word, 64 * word + 64)
        _mark_ancestors(nodes[part], graphs.parents[part], ancestors)
        # Every node is its own ancestor in every graph.
        contexts[:, :, word] = ancestors[0, 0]
        contexts[:, :count, word] ^= ancestors.T
    for own in contexts if words > 1 else ():
        bits = np.unpackbits(own.view(np.uint8), axis=1)
        by_size = np.argsort(bits.sum(axis=0, dtype=np.int16), kind="stable")
        own[:] = np.packbits(bits.take(by_size, axis=1), axis=1).view(np.int64)
    return contexts


class MovedContexts:
    """Each node's predecessors in some orders, and as they are when one of its edges turns.

    An edge turns if either of its ends is moved past the other. Each context is the start of an
    order, with one variable put in or taken out.
    """

    def __init__(self, graphs: Graphs) -> None:
        places = self._places = graphs.places
        count = places.shape[1]
        graph, node, other = graphs.links()
        here, there = places[graph, node], places[graph, other]
        every_graph, every_node = np.indices(places.shape).reshape(2, -1)
        # A column a context: its node, the length of its start, its order, and the variable or -1.
        listed = np.hstack(
            [
                [every_node, places.ravel(), every_graph, np.full(places.size, -1)],
                [node, here, graph, other],
                [node, there + (here < there), graph, np.where(here < there, node, -1)],
            ]
        )
        node, length, graph, toggled = listed
        keys = variable_keys(count)
        orders = np.c_[np.full(len(places), -1), np.argsort(places)]
        start_keys = np.bitwise_xor.accumulate(keys[orders], axis=1)
        context_keys = start_keys[graph, length] ^ keys[toggled]
        distinct = np.unique(context_keys + node, return_index=True)[1]
        by_node_and_length = np.argsort((node * (count + 1) + length)[distinct])
        listed = listed[:, distinct[by_node_and_length]]
        self._offsets = np.searchsorted(listed[0], np.arange(count + 1))
        self._listed = np.ascontiguousarray(listed[1:].T)

    def of(self, node: int) -> np.ndarray:
        """Pack one node's distinct contexts."""
        listed = self._listed[self._offsets[node] : self._offsets[node + 1]]
        contexts = np.zeros((-(-len(listed) // 64), len(self._offsets)), np.int64)
        _mark_starts(self._places, listed, contexts)
        return np.ascontiguousarray(contexts.T)


def masses_in(
    contexts: np.ndarray, parents: np.ndarray, weights: np.ndarray, rows: np.ndarray, depth: float
) -> tuple[np.ndarray, np.ndarray]:
    """Weigh the sets at `rows`, which are in order of falling weight.

    Returns the rows of those that are the heaviest in some context, and for every set the sum
    over contexts of its weight as a share of the heaviest, down to `depth` in log weight.
    """
    words = contexts.shape[1]
    # The last row goes first, where the padding of a set finds it.
    padded = np.zeros((len(contexts), -(-words // _BLOCK) * _BLOCK), np.int64)
    padded[0, :words], padded[1:, :words] = contexts[-1], contexts[:-1]
    blocks = padded.reshape(len(contexts), -1, _BLOCK)
    live, waiting, fits = blocks.take([0, 0, 0], axis=0)
    best, queue = np.empty((2, 64 * words), np.int64)
    sums = np.zeros((8 * words if depth else 0, 256))
    scan = _Scan(live, waiting, fits, queue, np.empty(64 * words), sums)
    masses = np.zeros(len(weights) if depth else 0)
    found = _scan_sets(blocks, parents, weights, rows, depth, scan, best, masses)
    return best[:found], masses


@kernel(allocates=False)
def _mark_ancestors(nodes: np.ndarray, parents: np.ndarray, ancestors: np.ndarray) -> None:
    """Set bit ``g`` of ``ancestors[v, u]`` if ``u`` is ``v`` or its ancestor in graph ``g``."""
    for node in range(len(ancestors)):
        for other in range(len(ancestors)):
            ancestors[node, other] = 0
    for graph in range(len(nodes)):
        for node in nodes[graph]:
            own = ancestors[node]
            own[node] |= _ONE << graph
            for parent in parents[graph, node]:
                if parent >= 0:
                    inherited = ancestors[parent]
                    for other in range(len(own)):
                        own[other] |= inherited[other] & _ONE << graph


@kernel(allocates=False)
def _mark_starts(places: np.ndarray, listed: np.ndarray, contexts: np.ndarray) -> None:
    """Fill word by variable `contexts`, from rows of a length, an order and a variable or -1."""
    for number in range(len(listed)):
        length, order, toggled = listed[number, 0], places[listed[number, 1]], listed[number, 2]
        word, bit = contexts[number >> 6], _ONE << (number & 63)
        for variable in range(len(order)):
            word[variable] |= bit if order[variable] < length else 0
        word[toggled] ^= bit
        word[-1] |= bit


class _Scan(NamedTuple):
    """The state of `_scan_sets`."""

    live: np.ndarray  # the contexts whose heaviest set is still to come, or within the depth
    waiting: np.ndarray  # those that have allowed no set yet
    fits: np.ndarray  # those that are live and allow the present set
    queue: np.ndarray  # the contexts in the order in which they stopped waiting
    tops: np.ndarray  # in that order, the log weight of the heaviest set allowed
    sums: np.ndarray  # for each value of each byte of `fits`, the sum of exp(reference - top)


@kernel(allocates=False)
def _scan_sets(
    contexts: np.ndarray,
    parents: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    depth: float,
    scan: _Scan,
    best: np.ndarray,
    masses: np.ndarray,
) -> int:
    """Go down the sets, heaviest first, for all contexts at once. Return how many were `best`.

    The first set that a context allows is its heaviest, and gives its top. At depth 0 the context
    is then done with, and no masses are found.
    """
    live, waiting, fits, sums = scan.live, scan.waiting, scan.fits, scan.sums
    blocks, like = len(live), lanes_of(_EMPTY_BLOCK)
    found, first, end, reference = 0, 0, 0, math.inf
    for place in range(len(rows)):
        row, total, is_best = unsigned(rows[place]), 0.0, False
        soon = rows[unsigned(min(place + _AHEAD, len(rows) - 1))]
        prefetch(parents, soon)
        prefetch(weights, soon)
        while first < end and weights[row] < scan.tops[first] - depth:
            word = scan.queue[first] >> 6
            live[word // _BLOCK, word % _BLOCK] ^= _ONE << (scan.queue[first] & 63)
            first += 1
        while blocks and not filled_lanes(load(like, live, (blocks - 1,))):
            blocks -= 1
        if not blocks:
            break
        for block in range(blocks):
            fit = load(like, live, (block,))
            for slot in range(parents.shape[1]):
                fit = shared_bits(fit, load(like, contexts, (parents[row, slot] + 1, block)))
            store(fit, fits, (0,))
            filled = filled_lanes(fit)
            while filled:
                lane = lowest_bit(filled)
                filled &= filled - 1
                word, own = _BLOCK * block + lane, fits[0, unsigned(lane)]
                opened = own & waiting[block, unsigned(lane)]
                if opened:
                    is_best = True
                    waiting[block, lane] ^= opened
                    if not depth:
                        live[block, lane] ^= opened
                    elif weights[row] < reference - _MOST_SPAN:
                        factor, reference = math.exp(weights[row] - reference), weights[row]
                        total *= factor
                        for byte in range(len(sums)):
                            for value in range(256):
                                sums[byte, value] *= factor
                    while depth and opened:
                        context = 64 * word + lowest_bit(opened)
                        scan.queue[end], scan.tops[end] = context, weights[row]
                        scale = math.exp(reference - weights[row])
                        _enter_scale(sums[context >> 3], 1 << (context & 7), scale)
                        opened, end = opened & opened - 1, end + 1
                if depth:
                    part = 0.0
                    for byte in range(8):
                        part += sums[unsigned(8 * word + byte), unsigned(own >> 8 * byte & 255)]
                    total += part
        if is_best:
            best[found] = row
            found += 1
        if total:
            masses[row] = total * math.exp(weights[row] - reference)
    return found


@kernel(inline=True)
def _enter_scale(sums: np.ndarray, bit: int, scale: float) -> None:
    """Add `scale` to the sum for each value of a byte that has `bit`."""
    for value in range(256):
        sums[value] += scale if value & bit else 0.0
