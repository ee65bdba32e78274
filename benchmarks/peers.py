"""mcmcdag beside each installed peer, on the same target, as CPU time on one core.

Gibby is given by its path. bnlearn needs Rscript on PATH; pyAgrum and pgmpy must be importable.
A peer that is missing is left out.
"""

import argparse
import functools
import importlib.util
import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile

import mcmcdag as md
from benchmarks import networks, race, search
from benchmarks.common import best_time, shared, show
from benchmarks.gibby import MIX, run_gibby
from benchmarks.sampling import ALONE, steps_a_second

FIRST_CALL = """
import time, mcmcdag as md, mcmcdag.datasets as datasets
print(time.process_time())
for _ in range(2):
    began = time.process_time()
    md.sample(datasets.asia(), seed=0)
    print(time.process_time() - began)
"""
BNLEARN = """
suppressMessages(library(bnlearn))
data <- read.csv(commandArgs(TRUE)[1], colClasses = "factor")
graphs <- lapply(head(combn(names(data), 4, simplify = FALSE), 2000), function(set)
  set.arc(set.arc(set.arc(empty.graph(set), set[1], set[4]), set[2], set[4]), set[3], set[4]))
spent <- system.time(for (graph in graphs)
  score(graph, data[nodes(graph)], type = "bde", iss = 1))
cat(4 * length(graphs) / (spent[["user.self"]] + spent[["sys.self"]]))
"""


def compilation():
    """In new processes: one with an empty compile cache, then one with the cache it left."""
    with tempfile.TemporaryDirectory() as folder:
        for label in ("empty", "filled"):
            printed = subprocess.check_output(
                [sys.executable, "-c", FIRST_CALL], env=os.environ | {"NUMBA_CACHE_DIR": folder}
            )
            seconds = dict(
                zip(
                    ("import", "first call", "second call"),
                    map(float, printed.split()),
                    strict=True,
                )
            )
            yield {"compile cache": label} | seconds


def scoring_rates(table, path, gibby):
    """Families a second. The slower peers score a few thousand three-parent families."""
    families = len(md.score_cache(table, score="bdeu", max_parents=3))
    # Taking turns lets a busy spell on a shared machine slow both programs alike.
    ours, theirs = [], []
    for _ in range(7):
        options = {"score": "bdeu", "max_parents": 3, "threads": 1}
        ours.append(best_time(functools.partial(md.score_cache, table, **options), 1))
        if gibby:
            theirs.append(run_gibby(gibby, table, P=0, iter=1, burnin=0).scoring_seconds)
    yield "mcmcdag", families / statistics.median(ours)
    if gibby:
        yield "Gibby", families / statistics.median(theirs)
    if shutil.which("Rscript"):
        run = subprocess.run(["Rscript", "-e", BNLEARN, path], capture_output=True, text=True)
        if run.returncode == 0:
            yield "bnlearn", float(run.stdout)
    sets = list(itertools.islice(itertools.combinations(table.columns, 4), 2000))
    if importlib.util.find_spec("pyagrum"):
        import pyagrum

        def score_with_pyagrum():
            learner = pyagrum.BNLearner(str(path))
            learner.setNumberOfThreads(1)
            learner.useScoreBDeu()
            return [learner.score(child, parents) for *parents, child in sets]

        yield "pyAgrum", len(sets) / best_time(score_with_pyagrum, 1)
    if importlib.util.find_spec("pgmpy"):
        from pgmpy.estimators import BDeu

        def score_with_pgmpy():
            scorer = BDeu(table, equivalent_sample_size=1)
            return [scorer.local_score(child, parents) for *parents, child in sets[:200]]

        yield "pgmpy", 200 / best_time(score_with_pgmpy, 1)


def step_rates(table, gibby, plain_gibby):
    cache = md.score_cache(table, score="bdeu", max_parents=3)
    ours = {move: steps_a_second(cache, ALONE[move]) for move in ("mc3", "rev", "mbr")}
    for label, move, program, flag, steps in [
        ("MC3, against plain steps", "mc3", plain_gibby, "FBM", 10_000),
        ("MC3, against skipped rejections", "mc3", gibby, "FBM", 100_000),
        ("REV", "rev", gibby, "REV", 1000),
        ("MBR", "mbr", gibby, "MBR", 1000),
    ]:
        row = {"move": label, "mcmcdag": ours[move] / 1e6}
        if program:
            # A few of the other moves bring its chain to a good graph, where ours starts.
            flags = dict.fromkeys(MIX, 10) | {flag: steps}
            run = run_gibby(program, table, iter=500, burnin=0, R=1, **flags)
            theirs = 500 * steps / run.sampling_seconds
            row |= {"Gibby": theirs / 1e6, "ratio": ours[move] / theirs}
        yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gibby", help="the path of Gibby")
    parser.add_argument("--plain-gibby", help="a Gibby whose single-edge steps skip no rejections")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--budget", type=float, default=15, help="seconds that Gibby samples for")
    parser.add_argument("--tables", nargs="*", default=["alarm", "insurance", "hailfinder"])
    parser.add_argument("--plot", help="where to save the plot of error against time")
    given = parser.parse_args()

    show("Compilation, apart: CPU seconds for the default call on asia", list(compilation()))
    path = shared("data/alarm.csv")
    alarm = md.read_table(path)
    rates = dict(scoring_rates(alarm, path, given.gibby))
    show(
        "Scoring ALARM with BDeu",
        [
            {"program": name, "families/s": rate, "ratio": rates["mcmcdag"] / rate}
            for name, rate in rates.items()
        ],
    )
    show("Million steps a second on ALARM", list(step_rates(alarm, given.gibby, given.plain_gibby)))
    show("Hill climbing on ALARM, from the table", search.climbing(path))
    networks.queries()
    networks.predictions()
    curves = {}
    for name in given.tables:
        rows, curves[name] = race.race(name, given.gibby, given.seeds, given.budget)
        show(f"From the table to every edge within {race.TOLERANCE}", rows)
    if given.plot:
        race.plot(curves).savefig(given.plot, dpi=130)


if __name__ == "__main__":
    main()
