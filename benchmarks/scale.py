"""Hundreds of variables with default settings: time, memory, two seeds, and the true graph.

Usage: python -m benchmarks.scale {andes,gaussian} [--gibby PATH]
"""

import argparse
import time

import numpy as np
import pandas as pd

import mcmcdag as md
from benchmarks.common import shared, show
from benchmarks.gibby import run_gibby
from benchmarks.sampling import quietly
from benchmarks.scoring import peak_gigabytes
from tests.models.simulated import sparse_gaussian


def recovery(edges, truth):
    """Precision and recall of the links, in either direction, that have probability over half."""
    true = truth.to_matrix().reindex(index=edges.index, columns=edges.index).to_numpy() > 0
    found, true = (edges + edges.T).to_numpy() > 0.5, true | true.T
    hits = (found & true).sum()
    return {"link precision": hits / found.sum(), "link recall": hits / (2 * len(truth.edges))}


def agreement(program, first, second):
    differences = np.abs(first - second).to_numpy()
    return {
        "program": program,
        "largest": differences.max(),
        "over 0.05": (differences > 0.05).sum(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=["andes", "gaussian"])
    parser.add_argument("--gibby", help="the path of Gibby, which gets as much CPU time as we took")
    given = parser.parse_args()
    if given.network == "andes":
        network = md.load(shared("networks/andes.bif"))
        table, truth = network.simulate(1000, seed=0), network.dag
        table = table.loc[:, table.nunique() > 1]
    else:
        table, truth = sparse_gaussian(500)

    rows, edges = [], []
    for seed in (1, 2):
        began, cpu = time.perf_counter(), time.process_time()
        post = quietly(table, seed=seed)
        edges.append(post.edge_probabilities())
        print(post.verdict.message, flush=True)
        spent = {"wall s": time.perf_counter() - began, "CPU s": time.process_time() - cpu}
        state = {"peak GB": peak_gigabytes(), "converged": post.converged}
        rows.append({"program": "mcmcdag", **spent, **state, **recovery(edges[-1], truth)})
        print(rows[-1], flush=True)
    agreements = [agreement("mcmcdag", *edges)]
    if given.gibby and given.network == "andes":
        # Scoring every family takes too long, so Gibby too combines candidates alone.
        flags = {"d": "3 1", "K": 32, "burnin": 0}
        trial = run_gibby(given.gibby, table, iter=500, **flags)
        iterations = int(500 * rows[0]["CPU s"] / trial.sampling_seconds)
        flags |= {"iter": iterations * 4 // 5, "burnin": iterations // 5}
        for seed in (1, 2):
            run = run_gibby(given.gibby, table, R=seed, **flags)
            edges.append(pd.DataFrame(run.edges, table.columns, table.columns))
            spent = {"CPU s": run.scoring_seconds + run.sampling_seconds}
            rows.append({"program": "Gibby", **spent, **recovery(edges[-1], truth)})
        agreements.append(agreement("Gibby", *edges[2:]))
    show(f"{given.network}: {table.shape[1]} variables, {len(table):,} rows", rows)
    show("Differences in edge probability between two seeds", agreements)


if __name__ == "__main__":
    main()
