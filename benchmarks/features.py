"""Every public feature, from Python and from the command line, at its usual size and ten times it.

Usage: python -m benchmarks.features [WORD ...] [--seed N] [--list]

Words select the features whose names hold one. The inputs are simulated from a fresh seed, which is
printed. Times are CPU seconds on one thread, once everything is compiled, and a whole run takes
about four minutes. A gap shows as a growth well over 10, or as a long time. Where there is a plain
way to do the same, "beside" is its time at the usual size over ours: pandas for reading, and one
draw at a time for an average.
"""

import argparse
import functools
import io
import os
import secrets
import sys
import tempfile
import time
import warnings

import pandas as pd

import mcmcdag as md
from benchmarks.common import show
from benchmarks.feature_inputs import NODES, ONE, Inputs

FEATURES = {}
# Asking each draw by itself is so slow that one in this many stands for all.
_SKIPPED_DRAWS = 20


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
    for suffix in ("dta", "parquet"):
        feature(
            f"read_table {suffix}",
            "rows",
            10_000,
            lambda x, n, s=suffix: call(md.read_table, x.file(rows=n, suffix=s)),
        )
    feature("datasets.asia", "rows", 5000, lambda x, n: call(md.datasets.asia, n))


def add_learning():
    def exact(table):
        return md.exact_posterior(table).edge_probabilities()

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
        ("exact_posterior", "rows", 1000, lambda x, n: call(exact, x.table(rows=n))),
        ("all_dags", "rows", 1000, lambda x, n: call(md.all_dags, x.table(nodes=5, rows=n))),
        ("score_cache with groups", "rows", 1000, lambda x, n: scoring(x.grouped(n))),
        ("fit with groups", "rows", 1000, lambda x, n: call(md.fit, x.dag(NODES), x.grouped(n))),
        ("fit with blanks", "rows", 1000, lambda x, n: call(md.fit, x.dag(NODES), x.gappy(rows=n))),
        (
            "fit of a survey",
            "items",
            2,
            lambda x, n: call(md.fit, x.post("survey", n), x.survey(n)),
        ),
    ):
        feature(name, unit, usual, build)


def add_caches():
    def add(name, ask, usual=NODES):
        feature(f"cache {name}", "nodes", usual, lambda x, n: call(ask, x, x.cache("levels", n), n))

    def believed(x, cache, nodes):
        return cache.with_prior(md.EdgePrior(0.4 + 0.4 * x.dag(nodes).to_matrix()))

    def scores(x, cache, nodes):
        dag = x.dag(nodes)
        cache = cache.including(dag)
        return cache.score(dag), cache.log_prior(dag), cache.local_score("v1", ["v0"])

    add("with_prior uniform", lambda x, cache, _: cache.with_prior("uniform"))
    add("with_prior of beliefs", believed)
    add("limited", lambda x, cache, _: cache.limited(2))
    add("scores of a graph", scores)
    add(
        "to_frame and from_frame", lambda x, cache, _: md.ScoreCache.from_frame(cache.to_frame()), 5
    )
    for suffix in ("nc", "jkl"):
        add(f"save and load {suffix}", lambda x, c, _, s=suffix: save_and_load(x, c, f"c.{s}"), 5)


def drawn(plot, *arguments):
    plot(*arguments).savefig(io.BytesIO(), format="png")


def add_posterior():
    def add(name, ask):
        feature(name, "nodes", NODES, lambda x, n: call(ask, x, x.post("levels", n), f"v{n - 1}"))

    def fresh(x, post):
        """A copy that has remembered no answers."""
        return md.Posterior(post.draws, post.run, post.verdict)

    tables = "summary", "edge_table", "link_table", "consensus", "top_dags", "to_arviz"
    tables += ("edge_probabilities",)
    add("posterior tables", lambda x, post, _: each_of(fresh(x, post), *tables)())
    for name in ("edge", "adjacent", "path", "in_blanket", "adjusts", "adjustment_sets"):
        add(f"posterior {name}", lambda x, post, last, name=name: getattr(post, name)("v1", last))
    add(
        "posterior probability",
        lambda x, post, last: post.probability(post.path("v1", last)),
    )
    add("posterior save and load", lambda x, post, _: md.load(x.saved(post, "post.nc")))
    for name in ("trace", "convergence", "dag", "edges", "diversity", "autocorrelation", "heating"):
        add(f"plots.{name}", lambda x, post, _, name=name: drawn(getattr(md.plots, name), post))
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
    feature(
        "posterior reweighted", "nodes", 5, lambda x, n: x.post("levels", n, heating=0.9).reweighted
    )
    for name, result in (
        ("fit", lambda x, n: md.check_fit(x.post("mixed", NODES, n), x.table(rows=n))),
        ("sweep", lambda x, n: md.parent_limit_sweep(x.cache("mixed", NODES, n), **ONE)),
        ("effect", lambda x, n: md.fit(x.dag(NODES), x.table(rows=n)).effect("v1", "v9")),
    ):
        plot = getattr(md.plots, name)
        feature(
            f"plots.{name}", "rows", 1000, lambda x, n, p=plot, r=result: call(drawn, p, r(x, n))
        )


def save_and_load(inputs, thing, name):
    return md.load(inputs.saved(thing, name))


def add_graphs():
    def add(name, ask):
        feature(f"DAG {name}", "nodes", 30, lambda x, n: call(ask, x.dag(n), f"v{n - 1}"))

    def relatives(dag, _):
        kinds = dag.parents, dag.children, dag.ancestors, dag.descendants, dag.markov_blanket
        return [[kind(node) for node in dag.nodes] for kind in kinds]

    def edits(dag, _):
        # A new first node can have its edge either way round.
        dag = md.DAG(dag.edges, ["new", *dag.nodes])
        return dag.add_edge("new", "v0").reverse_edge("new", "v0").remove_edge("v0", "new")

    def conversions(dag, _):
        each_of(dag, "moral_graph", "skeleton", "to_networkx", "topological_order")()
        return md.DAG.from_matrix(dag.to_matrix()), md.DAG.from_string(dag.to_string())

    add("cpdag and compare", lambda dag, _: md.compare(dag.cpdag(), dag))
    add("d_separated", lambda dag, last: dag.d_separated("v0", last, given=["v5"]))
    add("independencies", lambda dag, _: each_of(dag, "independencies", "local_independencies")())
    add("active_trails", lambda dag, _: dag.active_trails("v0", given=["v5"]))
    add("adjusts", lambda dag, last: dag.adjusts("v5", last, dag.parents("v5")))
    add("relatives of every node", relatives)
    add("edits", edits)
    add("conversions", conversions)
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
        markov = md.MarkovNetwork([network.cpd(node).to_factor() for node in network.nodes])
        markov.separated("v0", "v9", given=sorted(set(markov.markov_blanket("v5")) - {"v0", "v9"}))
        each_of(network.to_markov(), "marginals", "partition_function", "to_bayesian")()

    def by_hand(network):
        own = [md.CPD(c.node, c.states, c.to_frame(), c.parent_states) for c in network.cpds]
        return md.BayesianNetwork(own)

    def factors(states):
        axes = [{name: range(states) for name in names} for names in ("ab", "bc")]
        first, second = (md.Factor(own, [[1.0] * states] * states) for own in axes)
        return lambda: (first * second).sum_out(["b"]).normalized()

    feature("Markov network", "nodes", NODES, lambda x, n: call(undirected, x.network("levels", n)))
    feature("network by hand", "nodes", 30, lambda x, n: call(by_hand, x.network("levels", n)))
    feature("Factor", "states", 10, lambda x, n: factors(n))
    run, out = ("--threads", 1, "--max-time", 60), ("--out", "results", "--overwrite")

    def average(x, nodes):
        return x.saved(x.average("levels", nodes), f"average{nodes}.nc")

    for name, unit, usual, words in (
        ("sample", "rows", 1000, lambda x, n: (x.file(rows=n), *run, *out, "--seed", 0)),
        ("best", "rows", 1000, lambda x, n: (x.file(rows=n), *run)),
        ("sweep", "rows", 1000, lambda x, n: (x.file(rows=n), *run)),
        ("query", "nodes", NODES, lambda x, n: (average(x, n), "--evidence", "v2=low")),
        ("simulate", "rows", 10_000, lambda x, n: (average(x, NODES), "--rows", n)),
        # The demo has one size.
        ("demo", "seed", 1, lambda x, n: ("--out", "demo", "--seed", n)),
    ):
        feature(
            f"command {name}", unit, usual, lambda x, n, c=name, w=words: x.command(c, *w(x, n))
        )


def cpu_clock():
    return time.process_time() + sum(os.times()[2:4])


def seconds(work):
    began = cpu_clock()
    work()
    return cpu_clock() - began


def measure(name, inputs):
    usual, build, beside = FEATURES[name]
    work = build(inputs, usual)
    # The first call compiles and imports.
    row = {"feature": name, "size": usual, "s": min(seconds(work), seconds(work))}
    try:
        row["s at 10 times"] = seconds(build(inputs, 10 * usual))
    except md.InputError as refusal:
        # Some seeds draw a network that is past a stated limit.
        print(f"{name} was refused at ten times its size: {refusal}", file=sys.stderr)
        row["s at 10 times"] = float("inf")
    row["growth"] = row["s at 10 times"] / row["s"]
    if beside:
        share = _SKIPPED_DRAWS if name.startswith("average") else 1
        row["beside"] = share * seconds(beside(inputs, usual)) / row["s"]
    return row


def add_all():
    for add in (add_reading, add_learning, add_caches, add_posterior, add_graphs):
        add()
    for model in ("network", "average"):
        for kind in ("levels", "numbers", "mixed"):
            add_networks(model, kind)
    add_files_and_commands()


def main():
    add_all()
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
            rows.append(row := measure(name, inputs))
            times = f"{row['s']:.3f} and {row['s at 10 times']:.3f} s"
            print(f"{cpu_clock():4.0f} s gone. {name}: {times}", file=sys.stderr)
    rows.sort(key=lambda row: -row["s at 10 times"])
    show(f"CPU time, slowest first (--seed {given.seed})", rows)


if __name__ == "__main__":
    main()
