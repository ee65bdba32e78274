"""The equivalence class of every draw."""

from typing import NamedTuple

import numpy as np

from mcmcdag.graph.equivalence import label_edges
from mcmcdag.posterior.graphs import family_rows, flat_choices
from mcmcdag.posterior.record import Draws

_FAMILIES_A_CHUNK = 200_000


class Classes(NamedTuple):
    """A label a draw, shared by equivalent draws; and how often each edge is compelled."""

    labels: np.ndarray
    compelled: np.ndarray


def classify(draws: Draws, intervened: np.ndarray) -> Classes:
    """Find the class of each draw. `intervened` marks the nodes that were set by experiment."""
    choices = flat_choices(draws)
    count, nodes = choices.shape
    # A label is the sum of a random 64-bit key for each arrow and each line of the class.
    arrow_keys = np.random.PCG64(0).random_raw((nodes, nodes))
    line_keys = np.random.PCG64(1).random_raw((nodes, nodes))
    line_keys = line_keys + line_keys.T
    labels, tally = np.zeros(count, np.uint64), np.zeros(nodes * nodes)
    step = max(_FAMILIES_A_CHUNK // nodes, 1)
    for start in range(0, count, step):
        rows = family_rows(draws, choices[start : start + step])
        draw, parent, child, compelled = label_edges(draws.families.parents[rows], intervened)
        edge = parent * nodes + child
        keys = np.where(compelled, arrow_keys.ravel()[edge], line_keys.ravel()[edge])
        np.add.at(labels, start + draw, keys)
        np.add.at(tally, edge[compelled], 1.0)
    return Classes(labels, tally.reshape(nodes, nodes) / count)
