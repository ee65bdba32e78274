"""Random caches, and slow, obvious answers to check the searches against."""

from itertools import combinations, product

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import mcmcdag as md


def random_cache(count, seed, *, limit=3, spread=3.0, kept=1.0, prior="uniform"):
    """Scores drawn at random. A sparse cache keeps one random DAG, and not always the empty set."""
    rng = np.random.default_rng(seed)
    names = [f"n{node}" for node in range(count)]
    rank = dict(zip(names, rng.permutation(count), strict=True))
    rows = []
    for node in names:
        others = [name for name in names if name != node]
        sets = [each for size in range(limit + 1) for each in combinations(others, size)]
        early = [each for each in sets if all(rank[parent] < rank[node] for parent in each)]
        safe = early[rng.integers(len(early))]
        sets = [each for each in sets if each == safe or rng.random() < kept]
        rows += [(node, each, spread * rng.normal() - 1000) for each in sets]
    frame = pd.DataFrame(rows, columns=["node", "parents", "score"])
    return md.ScoreCache.from_frame(frame, prior=prior)


def caches(least, most):
    return st.builds(
        random_cache,
        st.integers(least, most),
        st.integers(0, 10_000),
        spread=st.sampled_from([0.0, 1.0, 30.0, 5000.0]),
        kept=st.sampled_from([0.1, 0.5, 1.0]),
        prior=st.sampled_from(["uniform", "koivisto"]),
    )


def gaussian_table(count, rows, seed):
    """Simulate a sparse linear network, with its columns shuffled."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, count))
    for node in range(1, count):
        for parent in rng.choice(node, min(node, rng.integers(3)), replace=False):
            values[:, node] += rng.uniform(0.5, 1) * values[:, parent] / values[:, parent].std()
    return pd.DataFrame(values[:, rng.permutation(count)])


def every_dag(cache):
    """Map each allowed DAG to its score plus log prior."""
    found = {}
    for rows in product(*map(range, cache.families.offsets, cache.families.offsets[1:])):
        graph = cache.dag_of(np.array(rows))
        if len(graph.topological_order()) == len(rows):
            found[graph] = cache.log_weights[list(rows)].sum()
    return found


def weight(cache, dag):
    """Score plus log prior, which fails for a graph with a cycle or outside the cache."""
    checked = md.DAG(dag.edges, dag.nodes)
    return cache.score(checked) + cache.log_prior(checked)
