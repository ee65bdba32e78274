"""Random problems small enough to solve exactly."""

import numpy as np
import pandas as pd

import mcmcdag as md
from benchmarks.common import shared

TABLES = (
    "alarm.csv",
    "alarm.csv",
    "insurance.csv",
    "insurance.csv",
    "hailfinder.csv",
    "var33.csv",
    "fcv.csv",
    "ex1.csv",
    "sachs_observational_853.tsv",
)
DENSE_TABLES = ("chickenpox.tsv", "hitters.tsv", "bfi.csv", "wine_red.tsv", "forest_fires.tsv")


def random_problem(seed, number):
    """A description and a cache, with 8 to 16 nodes and 50 to 20,000 rows."""
    rng = np.random.default_rng([seed, number])
    nodes = int(rng.integers(8, 17))
    # Long tables make the highest barriers, so they get more than an even share.
    rows = round(50 * 400 ** (rng.random() ** 0.7))
    dense = number % 5 == 4
    if number % 2:
        source = str(rng.choice(DENSE_TABLES if dense else TABLES))
        table = md.read_table(shared(f"{'studies' if dense else 'data'}/{source}")).dropna()
        table = table.sample(min(rows, len(table)), random_state=rng)
        table = table[related_columns(table, nodes, rng)]
    elif dense:
        source, table = "hidden factors", hidden_factors(nodes, rows, rng)
    else:
        kind, sharp = str(rng.choice(["categorical", "gaussian", "mixed"])), rng.random() < 0.4
        source = kind + ", near-deterministic" * sharp
        table = simulate(kind, nodes, rows, sharp, rng)
    prior = str(rng.choice(["koivisto", "koivisto", "uniform"]))
    # A limit that binds turns edges round, which makes more modes.
    limit = 3 if dense and rng.random() < 0.5 else "auto"
    cache = md.score_cache(table, prior=prior, max_parents=limit)
    return {"source": source, "nodes": len(cache.nodes), "rows": len(table)}, cache


def related_columns(table, count, rng):
    """Columns that vary, chosen with a taste for those that depend on the ones before."""
    varying = table.loc[:, table.nunique() > 1]
    codes = varying.apply(lambda column: column.rank(method="dense"))
    strength = codes.corr().abs().to_numpy() + 0.02
    chosen = [rng.integers(len(strength))]
    while len(chosen) < min(count, len(strength)):
        weights = strength[chosen].max(axis=0)
        weights[chosen] = 0
        chosen.append(rng.choice(len(weights), p=weights / weights.sum()))
    return varying.columns[chosen]


def hidden_factors(nodes, rows, rng):
    """Measurements that share a few unmeasured causes, so that no sparse graph fits them."""
    factors = rng.normal(size=(rows, rng.integers(1, 5)))
    shared_part = factors @ rng.normal(size=(factors.shape[1], nodes))
    return pd.DataFrame(shared_part + rng.normal(size=(rows, nodes))).add_prefix("x")


def simulate(kind, nodes, rows, sharp, rng):
    """A table from a random network whose nodes have up to four parents."""
    values = np.zeros((rows, nodes))
    density = rng.uniform(0.8, 2.5)
    for node in range(nodes):
        parents = values[:, rng.permutation(node)[: min(rng.poisson(density), 4)]]
        tight = sharp and parents.shape[1] and rng.random() < 0.5
        if kind == "categorical":
            cells = np.unique(parents, axis=0, return_inverse=True)[1].ravel()
            levels = rng.integers(2, 5)
            tables = rng.dirichlet(np.full(levels, 0.03 if tight else 0.7), cells.max() + 1)
            cumulative = (0.998 * tables + 0.002 / levels).cumsum(axis=1)[cells]
            values[:, node] = (rng.random((rows, 1)) > cumulative[:, :-1]).sum(axis=1)
            continue
        slopes = rng.uniform(0.3, 1.5, parents.shape[1]) * rng.choice([-1, 1], parents.shape[1])
        signal = (parents - parents.mean(axis=0)) / np.maximum(parents.std(axis=0), 1e-9) @ slopes
        noisy = signal + rng.normal(0, 0.05 if tight else 1, rows)
        values[:, node] = noisy > 0 if kind == "mixed" and rng.random() < 0.5 else noisy
    return pd.DataFrame(values[:, rng.permutation(nodes)]).add_prefix("x")
