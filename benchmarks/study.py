"""The feline calicivirus study, from its file to a converged report. The aim is under a minute.

Each run is the whole command in a new process, imports included. An untimed first run compiles.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mcmcdag as md
from benchmarks.common import shared, show

STUDY = "--kinds GroupSize=poisson --no-parents Sex,Age,Pedigree --max-parents 4"


def run_study(table, seed):
    """Return the figures of one run, and its edge probabilities."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "mcmcdag", "sample", table, *STUDY.split()]
        began, before = time.perf_counter(), os.times()
        done = subprocess.run(
            [*command, "--seed", str(seed), "--out", folder], capture_output=True, text=True
        )
        wall, after = time.perf_counter() - began, os.times()
        if not (Path(folder) / "report.html").exists():
            sys.exit(done.stderr)
        post = md.load(Path(folder) / "posterior.nc")
    figures = {
        "seed": seed,
        "converged": post.converged,
        "wall s": wall,
        "of which sampling": post.settings["seconds"],
        "CPU s": sum(after[2:4]) - sum(before[2:4]),
    }
    return figures, post.edge_probabilities()


def main(seeds=3):
    table = shared("data/fcv.csv")
    limits = dict.fromkeys(md.read_table(table), 4) | {"Sex": 0, "Age": 0, "Pedigree": 0}
    cache = md.score_cache(table, kinds={"GroupSize": "poisson"}, max_parents=limits)
    exact = md.exact_posterior(cache).edge_probabilities()
    run_study(table, 0)
    rows = []
    for seed in range(1, seeds + 1):
        figures, sampled = run_study(table, seed)
        rows.append(figures | {"largest error": (sampled - exact).abs().max(axis=None)})
    show(f"mcmcdag sample fcv.csv {STUDY}", rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
