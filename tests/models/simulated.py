import numpy as np
import pandas as pd

import mcmcdag as md


def sparse_gaussian(nodes, rows=1000, seed=0):
    """Simulate a network in which each node has 0 to 3 parents among the earlier ones."""
    rng = np.random.default_rng(seed)
    values, edges = rng.normal(size=(rows, nodes)), []
    for child in range(1, nodes):
        for parent in rng.choice(child, min(child, rng.integers(4)), replace=False):
            values[:, child] += rng.choice([-1, 1]) * rng.uniform(0.4, 1.2) * values[:, parent]
            edges.append((parent, child))
    return pd.DataFrame(values), md.DAG(edges, range(nodes))


def dense_gaussian(nodes, rows=1000, seed=0, degree=6):
    """Simulate a random graph of that mean degree, in which late nodes have many parents."""
    rng = np.random.default_rng(seed)
    edges = np.triu(rng.random((nodes, nodes)) < degree / (nodes - 1), 1)
    slopes = edges * rng.choice([-1, 1], edges.shape) * rng.uniform(0.4, 0.9, edges.shape)
    values = rng.normal(size=(rows, nodes))
    for child in range(nodes):
        values[:, child] += values @ slopes[:, child]
        values[:, child] /= values[:, child].std()
    return pd.DataFrame(values), md.DAG(np.argwhere(edges).tolist(), range(nodes))
