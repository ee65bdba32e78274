"""Networks for the tests, and the brute-force joint that checks them."""

import numpy as np
import pandas as pd

import mcmcdag as md

BINARY = [0, 1]


def student():
    grades = [[0.3, 0.4, 0.3], [0.05, 0.25, 0.7], [0.9, 0.08, 0.02], [0.5, 0.3, 0.2]]
    letters = [[0.1, 0.9], [0.4, 0.6], [0.99, 0.01]]
    return md.BayesianNetwork(
        [
            md.CPD("D", BINARY, [0.6, 0.4]),
            md.CPD("I", BINARY, [0.7, 0.3]),
            md.CPD("G", [1, 2, 3], grades, {"I": BINARY, "D": BINARY}),
            md.CPD("L", BINARY, letters, {"G": [1, 2, 3]}),
            md.CPD("S", BINARY, [[0.95, 0.05], [0.2, 0.8]], {"I": BINARY}),
        ]
    )


def friends():
    tables = {
        "AB": [30, 5, 1, 10],
        "BC": [100, 1, 1, 100],
        "CD": [1, 100, 100, 1],
        "DA": [100, 1, 1, 100],
    }
    return md.MarkovNetwork(md.Factor(dict.fromkeys(k, BINARY), v) for k, v in tables.items())


def random_network(rng, size=6, zeros=0.15, fewest_states=1):
    names = [str(name) for name in rng.permutation(size)]
    states = {name: list("xyz")[: rng.integers(fewest_states, 4)] for name in names}
    cpds = []
    for at, name in enumerate(names):
        parents = {u: states[u] for u in rng.permutation(names[:at])[: rng.integers(4)]}
        table = rng.random([*map(len, parents.values()), len(states[name])])
        table *= (rng.random(table.shape) > zeros) | (table == table.max(-1, keepdims=True))
        cpds.append(md.CPD(name, states[name], table / table.sum(-1, keepdims=True), parents))
    return md.BayesianNetwork([cpds[at] for at in rng.permutation(size)])


def random_markov(rng, size=6):
    states = {str(name): list("xyz")[: rng.integers(1, 4)] for name in range(size)}
    scopes = [rng.permutation(list(states))[: rng.integers(1, 4)] for _ in range(size)]
    axes = [{name: states[name] for name in scope} for scope in scopes]
    return md.MarkovNetwork(
        md.Factor(own, 5 * rng.random(list(map(len, own.values())))) for own in axes
    )


def brute(model, keep, evidence=None, do=None):
    """The product of all tables where the evidence holds, summed down to `keep`. Not normalised."""
    evidence, do = evidence or {}, do or {}
    if isinstance(model, md.MarkovNetwork):
        tables = [(f.values, f.variables) for f in model.factors]
    else:
        tables = [(c.values, (*c.parents, c.node)) for c in model.cpds if c.node not in do]
    for node, state in (evidence | do).items():
        tables.append((np.array([s == state for s in model.states[node]], float), [node]))
    operands = [x for t, own in tables for x in (t, [model.nodes.index(v) for v in own])]
    return np.einsum(*operands, [model.nodes.index(node) for node in keep])


def clinic(rows=400, seed=0):
    """A table with every kind of column, for the graph `CLINIC`."""
    rng = np.random.default_rng(seed)
    age, site = rng.normal(50, 10, rows), rng.choice(["a", "b", "c"], rows)
    pressure = 100 + 0.5 * age + 5 * (site == "b") + rng.normal(0, 5, rows)
    ill = rng.random(rows) < 1 / (1 + np.exp((127 - pressure) / 5))
    visits = rng.poisson(np.exp(0.3 + ill))
    days = rng.negative_binomial(2, 2 / (2 + np.exp(1 + 0.2 * visits)))
    columns = age, site, pressure, ill, visits, days
    return pd.DataFrame(dict(zip(CLINIC.nodes, columns, strict=True)))


CLINIC = md.DAG.from_string("[age][site][pressure|age:site][ill|pressure][visits|ill][days|visits]")
COUNTS = {"visits": "poisson", "days": "negbinomial"}
