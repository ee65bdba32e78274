"""The sampler alone: steps a second, threads, and the default call on the reference problems."""

import time
import warnings

import pandas as pd

import mcmcdag as md
from benchmarks.common import best_time, shared, show

CLASSIC = {"mc3": 0.94, "rev": 0.03, "mbr": 0.03}
# A mix must hold a move that reaches every DAG, however rarely it is used.
ALONE = {name: {"block": 1e-9} | {name: 1} for name in ("mc3", "rev", "mbr", "block", "reorder")}
BDEU = {"score": "bdeu", "max_parents": 3}
REFERENCES = {
    "asia_mlik": {"score": "mlik", "prior": "uniform", "max_parents": 2},
    "alarm16_easy": BDEU,
    "alarm16_two_modes": BDEU,
    "insurance16_two_modes": BDEU,
    "insurance16_trap": BDEU,
    "alarm37": BDEU,
}


def quietly(cache, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", md.ConvergenceWarning)
        return md.sample(cache, progress=False, **options)


def reference(name):
    """The table of a reference problem, and its edge probabilities."""
    edges = pd.read_csv(shared(f"reference/edges/{name}.csv"), index_col=0)
    table = md.read_table(shared(f"data/{name.split('_')[0].rstrip('0123456789')}.csv"))
    return table[list(edges.columns)], edges


def steps_a_second(cache, moves):
    """Of one plain chain from a good graph, less the time to set it up."""
    options = {"chains": 1, "temperatures": 1, "burn_in": 0, "draws": 100, "seed": 0}
    options |= {"moves": moves, "start": md.hill_climb(cache), "threads": 1}
    setup, thin = best_time(lambda: quietly(cache, thin=1, **options)), 100
    while True:
        began = time.process_time()
        quietly(cache, thin=thin, **options)
        if (seconds := time.process_time() - began - setup) > 0.5:
            return 100 * thin / seconds
        thin *= 3


def ten_seeds(name):
    table, edges = reference(name)
    cache = md.score_cache(table, **REFERENCES[name])
    runs = [quietly(cache, seed=seed) for seed in range(10)]
    errors = [(post.edge_probabilities() - edges).abs().max(axis=None) for post in runs]
    return {
        "problem": name,
        "converged": sum(post.converged for post in runs),
        "within 0.04": sum(error < 0.04 for error in errors),
        "largest error": max(errors),
        "median s": pd.Series([post.settings["seconds"] for post in runs]).median(),
    }


def main():
    alarm = reference("alarm37")[0]
    caches = {
        "asia": md.score_cache(reference("asia_mlik")[0], **REFERENCES["asia_mlik"]),
        "ALARM": md.score_cache(alarm, **BDEU),
    }
    rates = [
        {"moves": label} | {name: steps_a_second(each, mix) / 1e6 for name, each in caches.items()}
        for label, mix in (ALONE | {"94/3/3": CLASSIC}).items()
    ]
    show("Million steps a second, on one core", rates)

    def wall(work):
        return best_time(work, clock=time.perf_counter)

    calls = {
        "default run": lambda threads: quietly(caches["ALARM"], seed=0, threads=threads),
        "precision 0.003": lambda threads: quietly(
            caches["ALARM"], seed=0, threads=threads, precision=0.003
        ),
        "table to summary": lambda threads: str(quietly(alarm, seed=0, threads=threads).summary()),
    }
    rows = []
    for label, call in calls.items():
        one, two = (wall(lambda call=call, threads=threads: call(threads)) for threads in (1, 2))
        rows.append({"call": label, "1 thread, s": one, "2 threads, s": two, "ratio": one / two})
    show("ALARM, by the wall clock", rows)
    show("Default settings, ten seeds", [ten_seeds(name) for name in REFERENCES])


if __name__ == "__main__":
    main()
