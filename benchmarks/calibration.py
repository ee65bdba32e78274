"""Is a converged answer right, and are its errors honest? Default runs against exact posteriors.

Usage: python -m benchmarks.calibration [--problems 200] [--seed N]. The seed is fresh by default.
"""

import argparse
import secrets
import time
import warnings

import numpy as np
import pandas as pd

import mcmcdag as md
from benchmarks.common import show
from benchmarks.problems import random_problem


def measure(cache, exact, **options):
    began = time.process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", md.ConvergenceWarning)
        post = md.sample(cache, progress=False, **options)
    seconds = time.process_time() - began
    edges = post.edge_table()
    truth = np.array([exact.at[edge] for edge in zip(edges.parent, edges.child, strict=True)])
    covered = (edges.probability - truth).abs() <= 2 * edges.mcse
    return {
        "converged": post.converged,
        "error": (post.edge_probabilities() - exact).abs().max(axis=None),
        "uncertain": int(((exact > 0.05) & (exact < 0.95)).to_numpy().sum()),
        "covered": int(covered[(truth > 0.05) & (truth < 0.95)].sum()),
        "rungs": post.settings["temperatures"],
        "seconds": seconds,
    }


def summarise(runs):
    good = runs[runs.converged]
    return {
        "problems": len(runs),
        "converged": len(good),
        "converged but off by over 0.05": int((good.error > 0.05).sum()),
        "largest error": good.error.max(),
        "within two errors": good.covered.sum() / max(good.uncertain.sum(), 1),
        "median CPU s": runs.seconds.median(),
        "longest": runs.seconds.max(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=200)
    parser.add_argument("--seed", type=int, default=secrets.randbits(32))
    given = parser.parse_args()
    runs = []
    for number in range(given.problems):
        about, cache = random_problem(given.seed, number)
        exact = md.exact_posterior(cache).edge_probabilities()
        runs.append({"number": number, **about, **measure(cache, exact, seed=given.seed + number)})
    runs = pd.DataFrame(runs)
    show("The five largest errors", runs.nlargest(5, "error").to_dict("records"))
    groups = [*runs.groupby("source"), ("all", runs)]
    show(f"Seed {given.seed}", [{"source": name, **summarise(group)} for name, group in groups])


if __name__ == "__main__":
    main()
