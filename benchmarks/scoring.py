"""Scoring speed: by score, by threads and by rows. With --gibby, wide tables beside Gibby."""

import argparse
import resource
import sys
import time

import numpy as np
import pandas as pd

import mcmcdag as md
from benchmarks.common import best_time, shared, show
from benchmarks.gibby import run_gibby
from tests.models.simulated import sparse_gaussian


def random_table(rows, columns, levels):
    return pd.DataFrame(np.random.default_rng(0).integers(levels, size=(rows, columns))).astype(
        "category"
    )


def seconds(data, threads=1, clock=time.process_time, repeats=3, **options):
    options = {"max_parents": 3} | options
    return best_time(lambda: md.score_cache(data, threads=threads, **options), repeats, clock)


def rate(name, data, **options):
    cache, spent = md.score_cache(data, **{"max_parents": 3} | options), seconds(data, **options)
    score = cache.description["score"]
    millions = len(cache) / spent / 1e6
    return {"table": name, "score": score, "families": len(cache), "CPU s": spent, "M/s": millions}


def speedup(name, data, **options):
    one, two = (seconds(data, threads, time.perf_counter, **options) for threads in (1, 2))
    return {"table": name, "1 thread, s": one, "2 threads, s": two, "ratio": one / two}


def peak_gigabytes():
    unit = 1e9 if sys.platform == "darwin" else 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def beside_gibby(name, program, candidates):
    """BDeu, on every single parent and up to 3 of a node's candidates. The default has no limit."""
    table = md.read_table(shared(f"studies/{name}.csv"))
    table = table.loc[:, table.nunique() > 1]
    theirs = run_gibby(program, table, d="3 1", K=candidates, iter=1, burnin=0).scoring_seconds
    ours = seconds(table, repeats=1, score="bdeu", candidates=candidates)
    return {
        "table": name,
        "candidates": candidates,
        "Gibby, s": theirs,
        "mcmcdag, s": ours,
        "ratio": theirs / ours,
        "our default, s": seconds(table, repeats=1, max_parents="auto"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gibby", help="the path of Gibby")
    if program := parser.parse_args().gibby:
        jobs = {"pathfinder": 64, "pedigree441": 40}
        show("Scoring beside Gibby", [beside_gibby(name, program, k) for name, k in jobs.items()])
        return
    alarm, hailfinder = (
        md.read_table(shared(f"data/{name}.csv")) for name in ("alarm", "hailfinder")
    )
    rates = [
        rate("ALARM", alarm, score=score) for score in ("flexible", "bdeu", "bic", "k2", "bds")
    ]
    rates += [
        rate("ALARM, 4 parents", alarm, max_parents=4),
        rate("hailfinder", hailfinder),
        rate("16 columns of 30 levels", random_table(5000, 16, 30)),
        rate("60 Gaussian", sparse_gaussian(60)[0]),
    ]
    show("From a DataFrame to a cache, on one core", rates)
    threads = [
        speedup("ALARM", alarm),
        speedup("ALARM, 4 parents", alarm, max_parents=4),
        speedup("hailfinder", hailfinder),
    ]
    show("Threads, by the wall clock", threads)
    lengths = [
        {"rows": rows, "CPU s": seconds(random_table(rows, 20, 3)), "peak GB": peak_gigabytes()}
        for rows in (10_000, 100_000, 1_000_000)
    ]
    show("20 columns of 3 levels", lengths)


if __name__ == "__main__":
    main()
