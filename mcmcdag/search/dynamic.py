"""The optimum by dynamic programming over sets of nodes (Silander and Myllymäki 2006).

The best DAG on a set ends in some sink, which takes its best family among the rest. Only that
score is stored, at 8 bytes a set; the graph is recovered by retracing the choices.
"""

import numpy as np

from mcmcdag.cache.families import parent_bits
from mcmcdag.cache.ranking import NO_DAG, Ranking, best_inside
from mcmcdag.errors import InputError
from mcmcdag.jit import clock, kernel

MOST_NODES = 27


def solve_by_subsets(ranking: Ranking, deadline: float = np.inf) -> np.ndarray | None:
    """Return each node's family in an optimum, or None if `clock` passes `deadline`."""
    count = len(ranking.offsets) - 1
    sets = parent_bits(ranking.parents)
    # Each block reads every family once, so long lists want large blocks.
    table = np.empty((1 << min(count, max(9, len(sets).bit_length() - 3)), count))
    best = np.zeros(1 << count)
    for base in range(0, len(best), len(table)):
        if base and clock() > deadline:
            return None
        _fill_block(ranking, sets, base, table, best)
    if best[-1] == -np.inf:
        raise InputError(NO_DAG)
    chosen, left, bits = np.empty(count, np.int64), np.ones(count, bool), 1 << np.arange(count)
    while left.any():
        sinks = np.flatnonzero(left)
        families = np.array([best_inside(ranking, sink, left) for sink in sinks.tolist()])
        totals = best[bits[left].sum() - bits[sinks]] + ranking.weights[families]
        pick = np.where(families >= 0, totals, -np.inf).argmax()
        chosen[sinks[pick]], left[sinks[pick]] = families[pick], False
    return chosen


@kernel(allocates=False)
def _fill_block(
    ranking: Ranking, sets: np.ndarray, base: int, table: np.ndarray, best: np.ndarray
) -> None:
    """Fill `best` from `base` on, through a `table` of each node's top weight inside each set."""
    size, count = table.shape
    flat = table.reshape(table.size)
    for cell in range(len(flat)):
        flat[cell] = -np.inf
    members = base + size - 1
    for node in range(count):
        if members >> node & 1:
            for family in range(ranking.offsets[node], ranking.offsets[node + 1]):
                if sets[family] & ~members == 0:
                    part = sets[family] & (size - 1)
                    table[part, node] = max(table[part, node], ranking.weights[family])
                    if part == 0:
                        break
    span = count
    while span < len(flat):
        for start in range(0, len(flat), 2 * span):
            without, within = flat[start:], flat[start + span :]
            for cell in range(span):
                within[cell] = max(within[cell], without[cell])
        span *= 2
    block = best[base:]
    for part in range(base == 0, size):
        block[part] = -np.inf
    for node in range(count):
        if base >> node & 1:
            rest = best[base - (1 << node) :]
            for part in range(size):
                block[part] = max(block[part], rest[part] + table[part, node])
    for part in range(size):
        top, node = block[part], 0
        while part >> node:
            if part >> node & 1:
                top = max(top, block[part - (1 << node)] + table[part, node])
            node += 1
        block[part] = top
