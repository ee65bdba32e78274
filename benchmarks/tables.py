"""The default call on every outside table, and dense posteriors beside their exact sums.

Usage: python -m benchmarks.tables [NAME ...] [--max-time SECONDS]
"""

import argparse
import time

import mcmcdag as md
from benchmarks.common import shared, show
from benchmarks.sampling import quietly

BESIDE_EXACT = {"chickenpox": {"score": "bge", "max_parents": 3}, "hitters": {"missing": "drop"}}


def default_call(path, max_time):
    table = md.read_table(path)
    wall, began = time.perf_counter(), time.process_time()
    cache = md.score_cache(table)
    scored = time.process_time()
    post = quietly(cache, seed=1, max_time=max_time)
    row = {
        "table": path.stem,
        "nodes": len(cache.nodes),
        "blanks": cache.augmentation is not None,
        "scoring, CPU s": scored - began,
        "sampling, CPU s": time.process_time() - scored,
        "wall s": time.perf_counter() - wall,
        "converged": post.converged,
        "largest error": post.edge_table().mcse.max(),
    }
    print(*(f"{value:.3g}" if isinstance(value, float) else value for value in row.values()))
    return row


def beside_exact(name, options, seeds=3):
    cache = md.score_cache(md.read_table(shared(f"studies/{name}.tsv")), **options)
    began = time.process_time()
    exact = md.exact_posterior(cache).edge_probabilities()
    summed = time.process_time()
    posts = [quietly(cache, seed=seed, threads=1) for seed in range(seeds)]
    return {
        "table": name,
        "exact sums, s": summed - began,
        "a run, as a multiple": (time.process_time() - summed) / seeds / (summed - began),
        "converged": sum(post.converged for post in posts),
        "of": seeds,
        "largest error": max((p.edge_probabilities() - exact).abs().max(axis=None) for p in posts),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="tables, or 'exact'")
    parser.add_argument("--max-time", type=float, default=600)
    given = parser.parse_args()
    paths = [path for folder in ("data", "studies") for path in sorted(shared(folder).iterdir())]
    paths = [path for path in paths if path.suffix != ".json"]
    small = md.read_table(shared("studies/hitters.tsv")).iloc[:100, 3:]
    md.exact_posterior(small.iloc[:, :4]), quietly(small, draws=10)  # compiles
    chosen = [path for path in paths if not given.names or path.stem in given.names]
    if chosen:
        show("The default call", [default_call(path, given.max_time) for path in chosen])
    if not given.names or "exact" in given.names:
        show("Beside the exact sums", [beside_exact(*each) for each in BESIDE_EXACT.items()])


if __name__ == "__main__":
    main()
