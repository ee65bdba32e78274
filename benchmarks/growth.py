"""What growing parent sets costs: in accuracy against every set, and in time against FLOP."""

import runpy
import time

import flopsearch
import numpy as np

import mcmcdag as md
from benchmarks.common import shared, show

FLOP_PENALTY = 2.0


def exact_error(name, table):
    grown = md.score_cache(table)
    read = grown.select(np.flatnonzero(~grown.negligible))
    full = md.score_cache(table, max_parents=table.shape[1], candidates="all")
    found, truth = (md.exact_posterior(each).edge_probabilities() for each in (read, full))
    return {
        "table": name,
        "sets read": len(read),
        "of": len(full),
        "largest edge error": (found - truth).abs().max(axis=None),
    }


def beside_flop(worlds, nodes, degree):
    table, truth = worlds["draw"]("gaussian", 0, nodes=nodes, degree=degree)
    began = time.process_time()
    graph = flopsearch.flop(table.to_numpy(), FLOP_PENALTY, restarts=20 if nodes < 100 else 0)
    searched = time.process_time()
    cache = md.score_cache(table, threads=1)
    scored = time.process_time()
    post = md.sample(cache, seed=0, threads=1)
    sampled = time.process_time()
    linked = (truth | truth.T).to_numpy()
    return {
        "nodes": nodes,
        "degree": degree,
        "scoring, s": scored - searched,
        "sampling, s": sampled - scored,
        "times FLOP": (sampled - searched) / (searched - began),
        "converged": post.converged,
        "wrong links": worlds["tally"](post.edge_probabilities(), truth)["wrong links"],
        "FLOP's": np.count_nonzero((graph + graph.T > 0) != linked) // 2,
    }


def main():
    tables = {
        "chickenpox": md.read_table(shared("studies/chickenpox.tsv")).iloc[:, :19],
        "hitters": md.read_table(shared("studies/hitters.tsv")).iloc[:, 1:],
        "bfi": md.read_table(shared("studies/bfi.csv")).loc[:, "A1":"N4"],
    }
    show("Against every parent set", [exact_error(*each) for each in tables.items()])
    worlds = runpy.run_path(str(shared("worlds.py")))
    beside_flop(worlds, 20, 4)  # compiles
    sizes = [(40, 4), (80, 4), (500, 4), (40, 8), (80, 8)]
    show("The default call beside FLOP", [beside_flop(worlds, *size) for size in sizes])


if __name__ == "__main__":
    main()
