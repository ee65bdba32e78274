"""What the report says of the sampler: every edge with its error, and the optimum."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mcmcdag.graph.compare import Comparison, compare
from mcmcdag.graph.dag import DAG
from mcmcdag.posterior.posterior import Posterior
from mcmcdag.search.exact import ExactPosterior

# A browser sorts this many rows at once. A large run sees a hundred thousand edges.
MOST_ROWS = 2000
_MOST_DOUBTFUL = 200
_SAME_SCORE = 1e-6


class EdgeRows(NamedTuple):
    """The edges shown, how many are not, and the highest probability among those."""

    shown: pd.DataFrame
    hidden: int
    likeliest_hidden: float
    largest_gap: float | None


class OptimumCheck(NamedTuple):
    """The best graph known, the chains and the share of draws at its score, and the consensus."""

    dag: DAG
    score: float
    chains: int
    share: float
    consensus: Comparison
    class_distance: int


def edge_rows(post: Posterior, exact: ExactPosterior | None) -> EdgeRows:
    """Choose the likeliest edges and those most in doubt, and add their links' figures."""
    table = post.edge_table()
    edges = list(zip(table["parent"], table["child"], strict=True))
    worst, doubtful = set(post.verdict.doubtful[:_MOST_DOUBTFUL]), set(post.verdict.doubtful)
    links = {}
    for link in post.link_table().itertuples():
        links[link.a, link.b] = link.probability, link.compelled_forward
        links[link.b, link.a] = link.probability, link.compelled_backward
    table[["link", "compelled"]] = np.reshape([links[edge] for edge in edges], (-1, 2))
    table["doubtful"] = [edge in doubtful for edge in edges]
    gap = None
    if exact is not None:
        truth = exact.edge_probabilities()
        table["exact"] = [truth.at[edge] for edge in edges]
        gap = float((truth - post.edge_probabilities()).abs().max(axis=None))
    shown = np.array([at < MOST_ROWS or edge in worst for at, edge in enumerate(edges)], bool)
    rest = table["probability"].to_numpy()[~shown]
    return EdgeRows(table[shown], len(rest), rest.max(initial=0), gap)


def against_optimum(post: Posterior) -> OptimumCheck:
    """Compare the draws with the optimum, or with a draw that beats an unproven one."""
    scores, dag, score = post.scores, post.optimum, post.optimum_score
    if scores.max() > score + _SAME_SCORE:
        dag, score = post.best, float(scores.max())
    reached = scores >= score - _SAME_SCORE
    chains = int(reached.any(axis=1).sum())
    graphs = post.consensus(), dag
    classes = compare(*(graph.cpdag(fixed=post.intervened) for graph in graphs))
    return OptimumCheck(dag, score, chains, reached.mean(), compare(*graphs), classes.hamming)
