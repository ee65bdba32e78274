"""Every public feature, from Python and from the command line, at its usual size and ten times it.

Usage: python -m benchmarks.features [WORD ...] [--seed N] [--list]

Words select the features whose names hold one. The inputs are simulated from a fresh seed, which is
printed. Times are CPU seconds on one thread, once everything is compiled. A gap shows as a growth
well over 10, or as a long time. Where there is a plain way to do the same, "beside" is its time at
the usual size over ours: pandas for reading, and one draw at a time for an average.
"""

import argparse
import functools
import io
import os
import secrets
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import mcmcdag as md
from benchmarks.common import show

FEATURES = {}
# Asking each draw by itself is so slow that one in this many stands for all.
_SKIPPED_DRAWS = 20
NODES = 10
ONE = {"threads": 1}
WORDS = np.array(["low", "mid", "high"], object)


class Inputs:
    """Tables, and what is made from them, each built once and outside the timing."""

    def __init__(self, seed, folder):
        self.seed, self.folder, self.averages = seed, Path(folder), {}
        for name in ("simulated", "file", "cache", "post", "network"):
            setattr(self, name, functools.cache(getattr(self, name)))

    def simulated(self, kind, nodes, rows):
        """A table of "levels", "numbers" or "mixed" columns, and its graph of mean degree 3."""
        structure, rng = (np.random.default_rng([self.seed, nodes, each]) for each in (0, rows))
        values, columns, edges = np.zeros((nodes, rows)), {}, []
        for node in range(nodes):
            count = min(structure.poisson(1.5), 3)
            parents = structure.permutation(np.arange(max(node - 15, 0), node))[:count]
            slopes = structure.uniform(0.4, 1, len(parents)) * structure.choice(
                [-1, 1], len(parents)
            )
            own = slopes @ values[parents] + rng.normal(size=rows)
            own, form = own / own.std(), {"levels": 0, "numbers": 1}.get(kind, node % 3)
            if form == 0:
                own = np.searchsorted([-0.5, 0.5] if node % 2 else [0.2], own)
            columns[f"v{node}"] = np.exp(own / 2).round(4) if form == 2 else own.round(4)
            if form == 0:
                columns[f"v{node}"] = WORDS[own]
            values[node] = (own - own.mean()) / own.std()
            edges += [(f"v{parent}", f"v{node}") for parent in parents]
        return pd.DataFrame(columns), md.DAG(edges, list(columns))

    def table(self, kind="mixed", nodes=NODES, rows=1000):
        return self.simulated(kind, nodes, rows)[0]

    def dag(self, nodes):
        return self.simulated("numbers", nodes, 10)[1]

    def gappy(self, kind="mixed", nodes=NODES, rows=1000):
        table = self.table(kind, nodes, rows)
        return table.mask(np.random.default_rng(self.seed).random(table.shape) < 0.05)

    def file(self, kind="mixed", nodes=NODES, rows=1000, suffix="csv"):
        path, table = self.folder / f"{kind}{nodes}x{rows}.{suffix}", self.table(kind, nodes, rows)
        if suffix == "dta":
            table.to_stata(path, write_index=False)
        else:
            table.to_csv(path, index=False)
        return path

    def cache(self, kind, nodes, rows=1000):
        return md.score_cache(self.table(kind, nodes, rows), **ONE)

    def post(self, kind, nodes, rows=1000):
        """A short run, which serves as an input whether or not it has converged."""
        lengths = {"draws": 250, "thin": 2 * nodes, "burn_in": 200 * nodes}
        return md.sample(self.cache(kind, nodes, rows), seed=self.seed, **lengths, **ONE)

    def network(self, kind, nodes):
        table, dag = self.simulated(kind, nodes, 1000)
        return md.fit(dag, table, ess=1 if kind == "levels" else None)

    def average(self, kind, nodes):
        return self.averages.get((kind, nodes)) or self.fit_average(kind, nodes)

    def fit_average(self, kind, nodes):
        self.averages[kind, nodes] = md.fit(self.post(kind, nodes), self.table(kind, nodes))
        return self.averages[kind, nodes]

    def evidence(self, kind, nodes):
        return self.table(kind, nodes).iloc[0, [2, nodes // 2, nodes - 2]].to_dict()

    def saved(self, thing, name):
        thing.save(self.folder / name)
        return self.folder / name

    def command(self, *words):
        line = [sys.executable, "-m", "mcmcdag", *map(str, words)]

        def run():
            done = subprocess.run(line, capture_output=True, text=True, cwd=self.folder)
            if done.returncode not in (0, 3):
                raise RuntimeError(done.stderr)

        return run


def feature(name, unit, usual, build, beside=None):
    """Add a feature. `build` takes the inputs and a size, and returns the call to be timed."""
    FEATURES[f"{name}, by {unit}"] = usual, build, beside


def call(function, *arguments, **options):
    return functools.partial(function, *arguments, **options)


def each_of(thing, *methods):
    return lambda: [getattr(thing, name)() for name in methods]


def add_reading():
    def add(name, unit, usual, file):
        ours, theirs = (
            lambda x, n, read=read: call(read, file(x, n)) for read in (md.read_table, pd.read_csv)
        )
        feature(f"read_table {name}", unit, usual, ours, theirs)

    for kind in ("levels", "numbers"):
        add(kind, "rows", 50_000, lambda x, n, kind=kind: x.file(kind, 20, n))
        add(kind, "columns", 500, lambda x, n, kind=kind: x.file(kind, n, 100))
    add("gzip", "rows", 10_000, lambda x, n: x.file(rows=n, suffix="csv.gz"))
    feature(
        "read_table Stata",
        "rows",
        10_000,
        lambda x, n: call(md.read_table, x.file(rows=n, suffix="dta")),
    )


def add_learning():
    scoring = call(call, md.score_cache, **ONE)
    for kind in ("levels", "numbers", "mixed"):
        feature(
            f"score_cache {kind}", "rows", 1000, lambda x, n, k=kind: scoring(x.table(k, rows=n))
        )
        feature(f"score_cache {kind}", "nodes", NODES, lambda x, n, k=kind: scoring(x.table(k, n)))
    for kind in ("levels", "numbers"):
        feature(f"pc {kind}", "nodes", 30, lambda x, n, k=kind: call(md.pc, x.table(k, n)))
    sample = call(call, md.sample, seed=0, max_time=20, **ONE)
    sweep = call(call, md.parent_limit_sweep, seed=0, max_time=20, **ONE)
    for name, unit, usual, build in (
        ("sample", "nodes", NODES, lambda x, n: sample(x.cache("mixed", n))),
        ("sample with blanks", "rows", 300, lambda x, n: sample(x.gappy(nodes=8, rows=n))),
        ("parent_limit_sweep", "nodes", 5, lambda x, n: sweep(x.table("levels", n))),
        ("hill_climb", "nodes", NODES, lambda x, n: call(md.hill_climb, x.cache("levels", n))),
        (
            "k2_search",
            "nodes",
            NODES,
            lambda x, n: call(md.k2_search, x.cache("levels", n), x.dag(n).nodes),
        ),
        ("best_dag", "nodes", 5, lambda x, n: call(md.best_dag, x.cache("levels", n), max_time=20)),
        ("exact_posterior", "rows", 1000, lambda x, n: call(md.exact_posterior, x.table(rows=n))),
        ("all_dags", "rows", 1000, lambda x, n: call(md.all_dags, x.table(nodes=5, rows=n))),
        (
            "cache with_prior",
            "nodes",
            NODES,
            lambda x, n: call(x.cache("levels", n).with_prior, "uniform"),
        ),
        ("cache to_frame", "nodes", NODES, lambda x, n: x.cache("levels", n).to_frame),
    ):
        feature(name, unit, usual, build)


def add_posterior():
    def add(name, ask):
        feature(name, "nodes", NODES, lambda x, n: call(ask, x, x.post("levels", n), f"v{n - 1}"))

    def fresh(x, post):
        """A copy that has remembered no answers."""
        return md.Posterior(post.draws, post.run, post.verdict)

    def drawn(figure):
        figure.savefig(io.BytesIO(), format="png")

    tables = "summary", "edge_table", "link_table", "consensus", "top_dags", "to_arviz"
    add("posterior tables", lambda x, post, _: each_of(fresh(x, post), *tables)())
    for name in ("edge", "path", "in_blanket", "adjustment_sets"):
        add(f"posterior {name}", lambda x, post, last, name=name: getattr(post, name)("v1", last))
    add(
        "posterior probability",
        lambda x, post, last: post.probability(post.path("v1", last)),
    )
    add("posterior save and load", lambda x, post, _: md.load(x.saved(post, "post.nc")))
    for name in ("trace", "convergence", "dag", "edges", "diversity", "autocorrelation", "heating"):
        add(f"plots.{name}", lambda x, post, _, name=name: drawn(getattr(md.plots, name)(post)))
    add("report", lambda x, post, _: md.report(post, x.folder / "report.html"))
    for name, check in (
        ("stability", call(md.stability, seed=0, **ONE)),
        ("check_fit", md.check_fit),
    ):
        feature(
            name,
            "rows",
            1000,
            lambda x, n, f=check: call(f, x.post("mixed", NODES, n), x.table(rows=n)),
        )
    for suffix in ("nc", "jkl"):
        feature(
            f"cache save and load {suffix}",
            "nodes",
            5,
            lambda x, n, s=suffix: call(save_and_load, x, x.cache("levels", n), f"cache.{s}"),
        )


def save_and_load(inputs, thing, name):
    return md.load(inputs.saved(thing, name))


def add_graphs():
    def add(name, ask):
        feature(f"DAG {name}", "nodes", 30, lambda x, n: call(ask, x.dag(n), f"v{n - 1}"))

    add("cpdag and compare", lambda dag, _: md.compare(dag.cpdag(), dag))
    add("d_separated", lambda dag, last: dag.d_separated("v0", last, given=["v5"]))
    add("independencies", lambda dag, _: dag.independencies())
    add("adjustment_set", lambda dag, last: dag.adjustment_set("v5", last, minimal=True))
    add("describe", lambda dag, _: dag.describe())
    add("text", lambda dag, _: [md.DAG.from_dagitty(dag.to_dagitty()), dag.to_dot()])


def add_networks(model, kind):
    """Add the questions to one graph's "network", or to an "average"."""
    # Fitting the thousands of regressions of a larger average would take most of the time.
    few = 6 if model == "average" and kind != "levels" else NODES

    def add(name, unit, usual, ask, by_draw=False):
        def parts(x, n):
            nodes, rows = (n, 200) if unit == "nodes" else (NODES, n)
            return getattr(x, model)(kind, nodes), ask(x, nodes, rows)

        def ours(x, n):
            network, question = parts(x, n)
            return call(question, network)

        def one_at_a_time(x, n):
            network, question = parts(x, n)
            some = network.networks[::_SKIPPED_DRAWS]
            for each in some:
                each._samples = network._samples
            return lambda: [question(each) for each in some]

        beside = one_at_a_time if by_draw and model == "average" else None
        feature(f"{model} {kind} {name}", unit, usual, ours, beside)

    def method(name, arguments, **options):
        def ask(x, nodes, rows):
            given = arguments(x, nodes, rows)
            return lambda network: getattr(network, name)(*given, **options)

        return ask

    def fit(x, nodes, rows):
        table, dag = x.simulated(kind, nodes, rows)
        source = x.post(kind, nodes) if model == "average" else dag
        # The questions below then need not fit it again.
        kept = model == "average" and rows == 1000
        return call(x.fit_average, kind, nodes) if kept else call(md.fit, source, table)

    feature(f"{model} {kind} fit", "rows", 1000, lambda x, n: fit(x, NODES, n))
    feature(f"{model} {kind} fit", "nodes", few, lambda x, n: fit(x, n, 1000))
    query = call(method, "query", lambda x, n, _: ("v1", x.evidence(kind, n)))
    add("query", "nodes", few, query(), by_draw=True)
    add(
        "marginals",
        "nodes",
        few,
        method("marginals", lambda x, n, _: [x.evidence(kind, n)]),
        True,
    )
    add(
        "predict", "rows", 200, method("predict", lambda x, n, r: (x.table(kind, n, r), "v1")), True
    )
    add(
        "predict with blanks",
        "rows",
        20,
        method("predict", lambda x, n, r: (x.gappy(kind, n, r), "v1")),
        True,
    )
    add(
        "log_likelihood",
        "rows",
        200,
        method("log_likelihood", lambda x, n, r: [x.table(kind, n, r)]),
        True,
    )
    add("simulate", "rows", 10_000, method("simulate", lambda x, n, r: [r]))
    add("effect", "nodes", few, method("effect", lambda x, n, _: ("v1", f"v{n - 1}")))
    add("save and load", "nodes", few, lambda x, *_: lambda it: save_and_load(x, it, "network.nc"))
    if kind == "levels":
        add(
            "map_query",
            "nodes",
            few,
            method("map_query", lambda x, n, _: (["v1", "v3"], x.evidence(kind, n))),
        )
    if model == "average":
        add("interval", "nodes", few, query(interval=0.9))
        add("coefficients", "nodes", few, method("coefficients", lambda *_: ()))


def add_files_and_commands():
    for suffix in ("bif", "xmlbif", "xbn", "pgmx", "pomdpx"):
        feature(
            f"save and load {suffix}",
            "nodes",
            30,
            lambda x, n, s=suffix: call(save_and_load, x, x.network("levels", n), f"network.{s}"),
        )

    def undirected(network):
        return each_of(network.to_markov(), "marginals", "to_bayesian")()

    feature("Markov network", "nodes", NODES, lambda x, n: call(undirected, x.network("levels", n)))
    run, out = ("--threads", 1, "--max-time", 60), ("--out", "results", "--overwrite")

    def average(x, nodes):
        return x.saved(x.average("levels", nodes), f"average{nodes}.nc")

    for name, unit, usual, words in (
        ("sample", "rows", 1000, lambda x, n: (x.file(rows=n), *run, *out, "--seed", 0)),
        ("best", "rows", 1000, lambda x, n: (x.file(rows=n), *run)),
        ("sweep", "rows", 1000, lambda x, n: (x.file(rows=n), *run)),
        ("query", "nodes", NODES, lambda x, n: (average(x, n), "--evidence", "v2=low")),
        ("simulate", "rows", 10_000, lambda x, n: (average(x, NODES), "--rows", n)),
    ):
        feature(
            f"command {name}", unit, usual, lambda x, n, c=name, w=words: x.command(c, *w(x, n))
        )


def seconds(work):
    def clock():
        return time.process_time() + sum(os.times()[2:4])

    began = clock()
    work()
    return clock() - began


def measure(name, inputs):
    usual, build, beside = FEATURES[name]
    work = build(inputs, usual)
    # The first call compiles and imports.
    row = {"feature": name, "size": usual, "s": min(seconds(work), seconds(work))}
    row["s at 10 times"] = seconds(build(inputs, 10 * usual))
    row["growth"] = row["s at 10 times"] / row["s"]
    if beside:
        share = _SKIPPED_DRAWS if name.startswith("average") else 1
        row["beside"] = share * seconds(beside(inputs, usual)) / row["s"]
    return row


def main():
    for add in (add_reading, add_learning, add_posterior, add_graphs):
        add()
    for model in ("network", "average"):
        for kind in ("levels", "numbers", "mixed"):
            add_networks(model, kind)
    add_files_and_commands()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--list", action="store_true", help="only name the features")
    given = parser.parse_args()
    names = [name for name in FEATURES if any(word in name for word in given.words or [""])]
    if not names:
        parser.error("no feature has such a name: see --list")
    if given.list:
        print("\n".join(names))
        return
    warnings.simplefilter("ignore", md.ConvergenceWarning)
    print(f"The seed is {given.seed}.", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        inputs, rows = Inputs(given.seed, folder), []
        for name in names:
            rows.append(measure(name, inputs))
            print(
                f"{name}: {rows[-1]['s']:.3f} and {rows[-1]['s at 10 times']:.3f} s",
                file=sys.stderr,
            )
    rows.sort(key=lambda row: -row["s at 10 times"])
    show(f"CPU time, slowest first (--seed {given.seed})", rows)


if __name__ == "__main__":
    main()
