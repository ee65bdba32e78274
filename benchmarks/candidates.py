"""What choosing parent sets from the data costs in accuracy, against the full cache."""

import time

import numpy as np

import mcmcdag as md
from benchmarks.common import shared, show
from tests.models.simulated import sparse_gaussian


def difference(first, second):
    return (first.edge_probabilities() - second.edge_probabilities()).abs().max(axis=None)


def sampled_errors(name, data):
    full = md.score_cache(data)
    truth = md.sample(full, seed=0)
    # The full cache under another seed shows how much of a difference is Monte Carlo error.
    for candidates in ("all", 20, 10, 5):
        cache = md.score_cache(data, candidates=candidates)
        posterior = md.sample(cache, seed=1)
        yield {
            "table": name,
            "candidates": candidates,
            "share kept": len(cache) / len(full),
            "largest edge difference": difference(posterior, truth),
            "both converged": posterior.converged and truth.converged,
        }


def exact_errors(name, data, problems=5):
    rng, errors = np.random.default_rng(0), []
    for _ in range(problems):
        columns = rng.choice(data.columns, 16, replace=False)
        caches = (md.score_cache(data[columns], candidates=each) for each in ("all", 5))
        errors.append(difference(*map(md.exact_posterior, caches)))
    return {"table": name, "median": np.median(errors), "worst": max(errors)}


def at_scale(nodes):
    data, truth = sparse_gaussian(nodes)
    start = time.process_time()
    cache = md.score_cache(data, threads=1)
    spent, lost = time.process_time() - start, 0
    for node in truth.nodes:
        try:
            cache.local_score(node, truth.parents(node))
        except md.InputError:
            lost += 1
    return {"nodes": nodes, "families": len(cache), "CPU s": spent, "true families lost": lost}


def main():
    tables = {name: md.read_table(shared(f"data/{name}.csv")) for name in ("alarm", "hailfinder")}
    tables["40 Gaussian"] = sparse_gaussian(40)[0]
    exact = [exact_errors(*each) for each in tables.items()]
    show("Largest exact edge error on 16 random columns, with 5 candidates", exact)
    show("Whole tables, sampled", [row for each in tables.items() for row in sampled_errors(*each)])
    show("Sparse Gaussian networks with the defaults", [at_scale(nodes) for nodes in (200, 500)])


if __name__ == "__main__":
    main()
