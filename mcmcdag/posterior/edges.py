"""The edges seen in the draws: their counts, errors, links and consensus."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mcmcdag.graph.dag import DAG
from mcmcdag.posterior.diagnostics import (
    BATCHES,
    Diagnostics,
    batch_of_draw,
    diagnose,
    diagnose_batches,
)
from mcmcdag.posterior.graphs import has_parent, own_rows
from mcmcdag.posterior.record import Draws

# A large run sees tens of thousands of edges, nearly all too rare to need their whole series.
LEAST_CERTAIN_EDGES = 300
_EDGES_A_CHUNK = 8


class SeenEdges(NamedTuple):
    """Every edge that occurs in a draw, most probable first.

    `counts` is edge by chain by batch of draws; the others have one value an edge.
    """

    parents: np.ndarray
    children: np.ndarray
    probabilities: np.ndarray
    counts: np.ndarray

    def least_certain(self, limit: int) -> np.ndarray:
        """Return the positions of up to `limit` edges that vary most between draws, in order."""
        variance = self.probabilities * (1 - self.probabilities)
        return np.sort(np.argsort(-variance, kind="stable")[: min(limit, (variance > 0).sum())])

    def matrix(self, nodes: int) -> np.ndarray:
        """Return the probabilities with parents as rows."""
        matrix = np.zeros((nodes, nodes))
        matrix[self.parents, self.children] = self.probabilities
        return matrix


def count_edges(draws: Draws) -> SeenEdges:
    """Count the edges one child at a time, so that memory follows the number seen."""
    chains, length, nodes = draws.choices.shape
    cells = chains * BATCHES
    cell = np.arange(chains)[:, None] * BATCHES + batch_of_draw(length)
    found = []
    for child in range(nodes):
        sets = draws.families.parents[own_rows(draws, child)].astype(np.int64) + 1
        # Draws repeat their families, so those are counted first.
        drawn = np.bincount((draws.choices[..., child].astype(np.int64) * cells + cell).ravel())
        keys = np.flatnonzero(drawn)
        places = (sets * cells)[keys // cells] + (keys % cells)[:, None]
        weights = np.repeat(drawn[keys], sets.shape[1])
        tally = np.bincount(places.ravel(), weights, (nodes + 1) * cells).reshape(-1, cells)[1:]
        seen = np.flatnonzero(tally.any(axis=1))
        found.append((seen, np.full(len(seen), child), tally[seen].astype(np.int32)))
    parents, children, counts = (np.concatenate(each) for each in zip(*found, strict=True))
    totals = counts.sum(axis=1)
    order = np.lexsort((children, parents, -totals))
    return SeenEdges(
        parents[order],
        children[order],
        totals[order] / (chains * length),
        counts[order].reshape(-1, chains, BATCHES),
    )


def indicators(draws: Draws, edges: SeenEdges, chosen: np.ndarray) -> np.ndarray:
    """Return chosen edge by chain by draw: 1 where the edge is present."""
    present = np.empty((len(chosen), *draws.choices.shape[:2]), np.int8)
    for place, edge in enumerate(chosen):
        present[place] = has_parent(draws, edges.children[edge], edges.parents[edge])
    return present


def diagnose_edges(draws: Draws, edges: SeenEdges, precision: float) -> Diagnostics:
    """Return the figures that both the verdict and the table of edges show.

    Autocorrelations give those of the least certain edges, and of any whose error may be near
    `precision`. Batch means give the rest, and overrule an error that is under half of theirs.
    """
    figures = np.array(diagnose_batches(edges.counts, draws.choices.shape[1]))
    near_limit = np.flatnonzero((figures[0] > precision / 2) & (figures[0] < 2 * precision))
    chosen = np.union1d(edges.least_certain(LEAST_CERTAIN_EDGES), near_limit)
    for start in range(0, len(chosen), _EDGES_A_CHUNK):
        part = chosen[start : start + _EDGES_A_CHUNK]
        finer = diagnose(indicators(draws, edges, part))
        figures[:, part] = np.where(2 * finer.mcse < figures[0, part], figures[:, part], finer)
    return Diagnostics(*figures)


def oriented_links(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return both ends of every pair ever joined, along its likelier direction, likeliest first."""
    first, second = np.nonzero(np.triu(matrix + matrix.T))
    flip = matrix[second, first] > matrix[first, second]
    parents, children = np.where(flip, second, first), np.where(flip, first, second)
    forward, backward = matrix[parents, children], matrix[children, parents]
    order = np.lexsort((-forward, -np.round(forward + backward, 12)))
    return parents[order], children[order]


def link_frame(nodes: tuple[str, ...], matrix: np.ndarray, compelled: np.ndarray) -> pd.DataFrame:
    """Tabulate each joined pair, from the matrices of present and of compelled edges."""
    parents, children = oriented_links(matrix)
    names = np.array(nodes, object)
    return pd.DataFrame(
        {
            "a": names[parents],
            "b": names[children],
            "probability": np.minimum((matrix + matrix.T)[parents, children], 1),
            "forward": matrix[parents, children],
            "backward": matrix[children, parents],
            "compelled_forward": compelled[parents, children],
            "compelled_backward": compelled[children, parents],
        }
    )


def consensus_dag(nodes: tuple[str, ...], matrix: np.ndarray, threshold: float) -> DAG:
    """Join the pairs whose two directions together reach `threshold`, without making a cycle."""
    parents, children = oriented_links(matrix)
    strong = np.round((matrix + matrix.T)[parents, children], 12) >= threshold
    edges, leads_to = [], np.eye(len(nodes), dtype=bool)
    # The surest directions go first, so that it is a doubtful one which gives way.
    links = zip(parents[strong], children[strong], strict=True)
    for parent, child in sorted(links, key=lambda link: -matrix[link]):
        if not leads_to[child, parent]:
            edges.append((nodes[parent], nodes[child]))
            leads_to[leads_to[:, parent]] |= leads_to[child]
        elif matrix[child, parent] > 0:  # A direction never drawn may be a banned one.
            edges.append((nodes[child], nodes[parent]))
    return DAG(edges, nodes=nodes)


def written_probability(probability: float) -> str:
    """Write a probability, never as a certainty."""
    if 0.005 <= probability < 0.995:
        return f"{probability:.2f}"
    return "<0.01" if probability < 0.5 else ">0.99"
