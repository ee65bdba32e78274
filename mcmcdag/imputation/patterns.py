"""Sorting blank cells into patterns, whose rows share a conditional law but for its centre.

Numbers that tend to be blank in the same rows are drawn jointly. One at a time they would hardly
move if they determine each other, as weight and body mass index do.
"""

from typing import NamedTuple

import numpy as np

from mcmcdag.data.blank_sets import blank_together

# Blanks that are correlated so closely are drawn jointly, in about so many columns at most.
_TOGETHER, JOINT_COLUMNS = 0.3, 32


class Patterns(NamedTuple):
    """Sets of nodes, each with rows in which they are all blank and the same node was set.

    Pattern ``k`` has ``nodes[node_starts[k]:node_starts[k + 1]]``, and its `rows` likewise.
    """

    node_starts: np.ndarray
    nodes: np.ndarray
    row_starts: np.ndarray
    rows: np.ndarray


def find_patterns(
    blank: np.ndarray, real: np.ndarray, widths: np.ndarray, row_weights: np.ndarray
) -> Patterns:
    """Put each `blank` cell in one pattern. Only the nodes marked as `real` share theirs."""
    labels = blank_together(blank & real[:, None], _TOGETHER)
    for label in np.flatnonzero(np.bincount(labels) > 1):
        members = np.flatnonzero(labels == label)
        parts = np.cumsum(widths[members]) // JOINT_COLUMNS
        labels[members] = members[np.searchsorted(parts, parts)]
    nodes, rows = np.nonzero(blank)
    # A pattern is named by the sum of random numbers for its nodes and for its regime.
    names = np.random.PCG64(0).random_raw(len(blank) + len(row_weights))
    _, companions = np.unique(labels[nodes] * blank.shape[1] + rows, return_inverse=True)
    sums = np.zeros(len(rows), np.uint64)
    np.add.at(sums, companions, names[nodes])
    keys = sums[companions] + names[len(blank) + row_weights.argmin(axis=0)[rows]]
    order = np.argsort(keys, kind="stable")
    keys, nodes, rows = keys[order], nodes[order], rows[order]
    _, firsts, patterns = np.unique(keys, return_index=True, return_inverse=True)
    new_node = np.diff(patterns * len(blank) + nodes, prepend=-1) != 0
    of_first_node = nodes == nodes[firsts][patterns]
    bounds = np.arange(len(firsts) + 1)
    return Patterns(
        np.searchsorted(patterns[new_node], bounds),
        nodes[new_node],
        np.searchsorted(patterns[of_first_node], bounds),
        rows[of_first_node],
    )
