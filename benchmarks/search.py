"""The exact algorithms and the searches, beside whichever of bnlearn and pyAgrum is installed.

Run as ``python -m benchmarks.search``. Times are CPU seconds, once compiled.
"""

import importlib.util
import shutil
import subprocess
import time

import mcmcdag as md
from benchmarks.common import best_time, shared, show

BNLEARN = """
suppressMessages(library(bnlearn))
data <- read.csv(commandArgs(TRUE)[1], colClasses = "factor")
for (search in c(hc, tabu)) {
  spent <- system.time(found <- search(data, score = "bde", iss = 1, maxp = 3))
  cat(spent[["user.self"]] + spent[["sys.self"]], modelstring(found), "\\n")
}
"""


def scored(data, **options):
    options = {"score": "bdeu", "max_parents": 3} | options
    return md.score_cache(data, prior="uniform", threads=1, progress=False, **options)


def bnlearn_searches(path):
    if shutil.which("Rscript"):
        run = subprocess.run(["Rscript", "-e", BNLEARN, path], capture_output=True, text=True)
        for name, line in zip(
            ["bnlearn hc", "bnlearn tabu"], run.stdout.splitlines(), strict=False
        ):
            seconds, model = line.split(maxsplit=1)
            yield name, float(seconds), md.DAG.from_string(model)


def pyagrum_search(path):
    if importlib.util.find_spec("pyagrum"):
        import pyagrum

        def climb():
            learner = pyagrum.BNLearner(str(path))
            learner.setNumberOfThreads(1)
            learner.useScoreBDeu()
            learner.useGreedyHillClimbing()
            learner.setMaxIndegree(3)
            arcs, names = learner.learnDAG().arcs(), learner.names()
            return md.DAG([(names[u], names[v]) for u, v in arcs], nodes=names)

        yield "pyAgrum", best_time(climb), climb()


def climbing(path):
    data = md.read_table(path)
    cache, ours = scored(data), best_time(lambda: md.hill_climb(scored(data)))
    runs = [("mcmcdag", ours, md.hill_climb(cache)), *bnlearn_searches(path), *pyagrum_search(path)]
    return [
        {
            "program": name,
            "seconds": spent,
            "ratio": spent / ours,
            "BDeu": f"{cache.score(dag):.1f}",
        }
        for name, spent, dag in runs
    ]


def once(task, work):
    start = time.process_time()
    result = work()
    return {
        "task": task,
        "seconds": time.process_time() - start,
        "proven": getattr(result, "proven", ""),
    }


def main():
    path = shared("data/alarm.csv")
    show("Hill climbing on ALARM, from the table", climbing(path))
    data = md.read_table(path)
    first = {count: scored(data.iloc[:, :count]) for count in (16, 20, 25, 27, 37)}
    five = scored(data.iloc[:, :5], max_parents=4)
    quick = {
        "all_dags, 5 nodes": lambda: md.all_dags(five),
        "exact_posterior, 16 nodes": lambda: md.exact_posterior(first[16]),
        "best_dag, 20 nodes": lambda: md.best_dag(first[20]),
        "pc, 37 nodes": lambda: md.pc(data),
    }
    rows = [{"task": task, "seconds": best_time(work)} for task, work in quick.items()]
    rows.append(once("exact_posterior, 20 nodes", lambda: md.exact_posterior(first[20])))
    # Compiles the search for cuts.
    md.best_dag(first[27])
    rows += [once(f"best_dag, {n} nodes", lambda n=n: md.best_dag(first[n])) for n in (25, 27, 37)]
    show("The first columns of ALARM", rows)


if __name__ == "__main__":
    main()
