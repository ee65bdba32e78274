"""Inference beside pgmpy and pyAgrum, where they are installed, and what averaging gains.

The aims: an ALARM query in pgmpy's time or better, and prediction at 50 times pgmpy's speed. Name
parts to run only those. The intervals of effects are measured in `benchmarks.effects`.
"""

import importlib.util
import itertools
import json
import sys
import time
import warnings

import numpy as np
import pandas as pd

import mcmcdag as md
from benchmarks.common import best_time, shared, show
from mcmcdag.datasets import ASIA, asia


def alarm():
    graph = json.loads(shared("reference/true_networks.json").read_text())["alarm"]
    return md.fit(graph, md.read_table(shared("data/alarm.csv")).astype(str), ess=1)


def to_pgmpy(network):
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    model = DiscreteBayesianNetwork(network.dag.edges)
    for cpd in network.cpds:
        names = {node: list(network.states[node]) for node in (cpd.node, *cpd.parents)}
        sizes = list(cpd.values.shape)
        table = cpd.values.reshape(-1, sizes[-1]).T
        model.add_cpds(TabularCPD(cpd.node, sizes[-1], table, list(cpd.parents), sizes[:-1], names))
    return model


def pgmpy_query(network):
    from pgmpy.inference import VariableElimination

    engine = VariableElimination(to_pgmpy(network))
    return lambda node, evidence: engine.query([node], evidence, show_progress=False).values


def pyagrum_query(network):
    import pyagrum

    model = pyagrum.BayesNet()
    for node, states in network.states.items():
        model.add(pyagrum.LabelizedVariable(node, node, list(map(str, states))))
    for cpd in network.cpds:
        for parent in reversed(cpd.parents):
            model.addArc(parent, cpd.node)
        model.cpt(cpd.node).fillWith(cpd.values.ravel().tolist())

    def query(node, evidence):
        engine = pyagrum.LazyPropagation(model)
        engine.setEvidence({v: network.states[v].index(state) for v, state in evidence.items()})
        engine.addTarget(node)
        return engine.posterior(node).toarray()

    return query


def queries():
    network, rng = alarm(), np.random.default_rng(0)
    # More questions than there are remembered elimination orders, so that each is planned anew.
    questions = []
    for _, row in network.simulate(400, seed=0).iterrows():
        node, *seen = rng.permutation(network.nodes)[:4].tolist()
        questions.append((node, row[seen].to_dict()))
    engines = {"mcmcdag": network.query}
    for name, build in (("pgmpy", pgmpy_query), ("pyagrum", pyagrum_query)):
        if importlib.util.find_spec(name):
            engines[name] = build(network)
    ours, results = np.concatenate([network.query(*each) for each in questions]), []
    for name, query in engines.items():
        seconds = best_time(lambda query=query: [query(*each) for each in questions])
        gap = abs(np.concatenate([query(*each) for each in questions]) - ours).max()
        results.append({"program": name, "ms": 1e3 * seconds / len(questions), "largest gap": gap})
        results[-1]["time / ours"] = results[-1]["ms"] / results[0]["ms"]
    show("One ALARM query with three observations (CPU time)", results)


def predictions(rows=10_000, target="HR"):
    network = alarm()
    data = network.simulate(rows, seed=0).drop(columns=target).astype(object)
    gappy = data.mask(np.random.default_rng(0).random(data.shape) < 0.1)
    seconds = best_time(lambda: network.predict(data, target))
    results = [
        {"program": "mcmcdag", "s": seconds},
        {"program": "mcmcdag, 10% blanks", "s": best_time(lambda: network.predict(gappy, target))},
    ]
    if importlib.util.find_spec("pgmpy"):
        model, began = to_pgmpy(network), time.process_time()
        found = model.predict(data, n_jobs=1)
        theirs = time.process_time() - began
        same = (found[target].sort_index() == network.predict(data, target)).mean()
        results.append(
            {"program": "pgmpy", "s": theirs, "time / ours": theirs / seconds, "same": same}
        )
    show(f"Predicting {target} in {rows:,} ALARM rows (CPU time)", results)


def linear_network(rng, size=8):
    """A way to simulate a random linear network with unit noise."""
    slopes = np.triu(rng.normal(size=(size, size)) * (rng.random((size, size)) < 2.5 / size), 1)
    total = np.linalg.inv(np.eye(size) - slopes)
    return lambda rows: pd.DataFrame(rng.normal(size=(rows, size)) @ total)


def held_out(repeats=10):
    rng, clinic, results = np.random.default_rng(0), md.fit(ASIA, asia(100_000)), []
    sources = {
        "asia": lambda: lambda rows: clinic.simulate(rows, seed=int(rng.integers(2**32))),
        "linear Gaussian": lambda: linear_network(rng),
    }
    for (name, source), rows in itertools.product(sources.items(), (25, 100, 400)):
        pairs = []
        for seed in range(repeats):
            simulate = source()
            data, test = simulate(rows), simulate(2000)
            kinds = dict.fromkeys(data, "categorical") if name == "asia" else None
            cache = md.score_cache(data, kinds=kinds)
            post = md.sample(cache, seed=seed, precision=0.02)
            models = md.fit(post, data), md.fit(md.best_dag(cache), data, ess=1)
            pairs.append([model.log_likelihood(test) / len(test) for model in models])
        average, best = np.transpose(pairs)
        gains = average - best
        results.append(
            {"data": name, "rows": rows, "average": average.mean(), "best DAG": best.mean()}
            | {"gain": gains.mean(), "its error": gains.std(ddof=1) / np.sqrt(repeats)}
        )
    show("Held-out log-likelihood a row", results)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="pgmpy")
    for part in (queries, predictions, held_out):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
