"""Is the default model right? Default calls on simulated tables whose graphs are known.

Usage: python -m benchmarks.worlds [PART ...] [--worlds NAME ...] [--seeds 20] [--fresh N]

The parts are accuracy, sizes, rare, peers, prediction, networks and speed; the default is all.
Seeds count from 0, and again from `--fresh`, which is random by default. The worlds come from
worlds.py in the outside data.

The aims at 1,000 rows, over the eight worlds: at most 130 wrong links, at least 1,500 sure arrows,
at most 3% of them false and 8% in any world, and no world worse than with the classic scores. At
10,000 rows, at most 5% of sure links false. In 20 rare tables, at most one sure link. Networks
and held-out rows no worse than with the classic scores, and scoring 20 times as fast as mlik.
"""

import argparse
import functools
import importlib.util
import json
import logging
import secrets
import time
import warnings

import numpy as np
import pandas as pd

import mcmcdag as md
from benchmarks.common import best_time, shared, show
from mcmcdag.data.prepare import prepare_dataset

EIGHT = ("gaussian", "skewed", "likert", "outliers", "mixed", "curved", "tables", "coded")


@functools.cache
def worlds():
    spec = importlib.util.spec_from_file_location("worlds", shared("worlds.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def classic_options(table):
    """BDeu, BGe or mlik, whichever suits the columns, with at most three parents."""
    labelled = {kind.has_levels for kind in prepare_dataset(table).kinds}
    score = "mlik" if len(labelled) > 1 else "bdeu" if labelled.pop() else "bge"
    return {"score": score, "max_parents": 3}


def default(table):
    return md.sample(table, seed=0, progress=False).edge_probabilities()


def classic(table):
    return default(md.score_cache(table, **classic_options(table)))


def as_numbers(table):
    numbers = table.apply(lambda x: x if x.dtype.kind in "iuf" else pd.factorize(x, sort=True)[0])
    return numbers.to_numpy(float)


def flop(table):
    """FLOP's equivalence class: 1 for an arrow, and a half each way for an open link."""
    import flopsearch

    marks = np.asarray(flopsearch.flop(as_numbers(table), 2.0, restarts=20))
    return pd.DataFrame(np.where(marks == 2, 0.5, marks), table.columns, table.columns)


def flop_on_normal_scores(table):
    from scipy.stats import norm, rankdata

    scores = norm.ppf(rankdata(as_numbers(table), axis=0) / (len(table) + 1))
    return flop(pd.DataFrame(scores, columns=table.columns))


def pgmpy(table):
    """The equivalence class from hill climbing on the BIC of a conditional Gaussian network."""
    from pgmpy.estimators import HillClimbSearch

    logging.getLogger("pgmpy").setLevel(logging.ERROR)
    data = prepare_dataset(table)
    labelled = [name for name, kind in zip(data.names, data.kinds, strict=True) if kind.has_levels]
    typed = table.astype(dict.fromkeys(table, float) | dict.fromkeys(labelled, str))
    typed = typed.astype(dict.fromkeys(labelled, "category"))
    score = {0: "bic-g", table.shape[1]: "bic-d"}.get(len(labelled), "bic-cg")
    found = HillClimbSearch(typed).estimate(scoring_method=score, show_progress=False)
    arrows = pd.DataFrame(0.0, table.columns, table.columns)
    equivalents = md.DAG(list(found.edges), table.columns).cpdag()
    for parent, child in equivalents.directed:
        arrows.loc[parent, child] = 1
    for one, other in equivalents.undirected:
        arrows.loc[one, other] = arrows.loc[other, one] = 0.5
    return arrows


@functools.cache
def tally(learner, world, seed, rows):
    table, truth = worlds().draw(world, seed, rows=rows)
    began = time.process_time()
    probabilities = learner(table)
    return {**worlds().tally(probabilities, truth), "CPU s": time.process_time() - began}


def totals(learner, names, seeds, rows=1000):
    """One row a world, and then one for all of them."""
    counts = {
        world: pd.DataFrame(tally(learner, world, seed, rows) for seed in seeds).sum()
        for world in names
    }
    counts["all"] = sum(counts.values())
    return [
        {
            "world": world,
            **row.drop("CPU s").astype(int),
            "false sure links, %": 100 * row["false sure links"] / max(row["sure links"], 1),
            "false sure arrows, %": 100 * row["false sure arrows"] / max(row["sure arrows"], 1),
            "CPU s": row["CPU s"],
        }
        for world, row in counts.items()
    ]


def span(seeds):
    return f"seeds {seeds[0]} to {seeds[-1]}"


def accuracy(names, seed_sets):
    for seeds in seed_sets:
        pairs = zip(totals(default, names, seeds), totals(classic, names, seeds), strict=True)
        rows = [
            own
            | {
                "classic: wrong links": old["wrong links"],
                "false arrows, %": old["false sure arrows, %"],
            }
            for own, old in pairs
        ]
        show(f"1,000 rows, {span(seeds)}", rows)


def sizes(names, seed_sets):
    seeds = [seed for each in seed_sets for seed in each[: -(-len(each) // 4)]]
    for rows in (200, 10_000):
        title = f"{rows:,} rows, the first quarter of each set of seeds"
        show(title, totals(default, names, seeds, rows))


def rare(_, seed_sets):
    rows = [
        totals(default, ["rare"], seeds, 300)[0] | {"world": span(seeds)} for seeds in seed_sets
    ]
    show("Rare findings and mostly-zero amounts, 300 rows, no true link", rows)


def peers(names, seed_sets):
    # pgmpy takes seconds a table, so it gets few.
    contests = {
        "flopsearch": (seed_sets[0], [flop, flop_on_normal_scores]),
        "pgmpy": (seed_sets[0][:2], [pgmpy]),
    }
    for package, (seeds, rivals) in contests.items():
        if importlib.util.find_spec(package) is None:
            print(f"Skipped: {package} is not installed.")
            continue
        rows = [
            totals(learner, names, seeds)[-1] | {"world": learner.__name__}
            for learner in (default, *rivals)
        ]
        show(f"Beside {package}: 1,000 rows, {span(seeds)}, the worlds together", rows)


def held_out(world, seed):
    """The mean log likelihood of 500 new rows, by default and with the classic scores."""
    table = worlds().draw(world, seed, rows=1500)[0]
    train, test = table[:1000], table[1000:]
    # The classic scores refuse a value of a category that they have not seen.
    for name in train.columns[train.nunique() <= 10]:
        test = test[test[name].isin(train[name])]
    logs = []
    for options in ({}, classic_options(train)):
        post = md.sample(md.score_cache(train, **options), seed=0, progress=False)
        logs.append(md.fit(post, train, draws=50).log_likelihood(test) / len(test))
    return logs


def prediction(names, seed_sets):
    rows, seeds = [], [seed for each in seed_sets for seed in each[:2]]
    for world in names:
        own, old = np.array([held_out(world, seed) for seed in seeds]).T
        error = np.std(own - old, ddof=1) / np.sqrt(len(seeds))
        means = {"default": own.mean(), "classic": old.mean(), "gain": np.mean(own - old)}
        rows.append({"world": world, **means, "its standard error": error})
    show(f"Held-out log likelihood a row, over {len(seeds)} tables a world", rows)


def networks(*_):
    graphs, rows = json.loads(shared("reference/true_networks.json").read_text()), []
    for name in ("alarm", "insurance", "hailfinder"):
        table = md.read_table(shared(f"data/{name}.csv"))
        truth = md.DAG.from_string(graphs[name]).to_matrix().astype(bool)
        for learner in (default, classic):
            counts = worlds().tally(learner(table), truth)
            rows.append({"network": name, "options": learner.__name__, **counts})
    show("Recovering published networks", rows)


def speed(*_):
    table, seconds = worlds().draw("mixed", 0, nodes=36, rows=2000)[0], {}
    for score, repeats in (("auto", 3), ("mlik", 1)):
        work = functools.partial(md.score_cache, score=score, max_parents=3, threads=1)
        work(table.iloc[:, :8])
        began = time.process_time()
        for _ in range(repeats):
            work(table)
        seconds[score] = (time.process_time() - began) / repeats
    seconds["default call"] = best_time(lambda: md.score_cache(table, threads=1), repeats=1)
    rows = [
        {"scoring": name, "CPU s": spent, "times as fast as mlik": seconds["mlik"] / spent}
        for name, spent in seconds.items()
    ]
    show("36 mixed columns by 2,000 rows: 3 parents, and then the default limit", rows)


PARTS = {p.__name__: p for p in (accuracy, sizes, rare, peers, prediction, networks, speed)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--worlds", nargs="+", default=EIGHT)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--fresh", type=int, default=1000 + secrets.randbelow(10**6))
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    seed_sets = [range(first, first + given.seeds) for first in (0, given.fresh)]
    warnings.simplefilter("ignore")
    for part in given.parts or PARTS:
        PARTS[part](given.worlds, seed_sets)


if __name__ == "__main__":
    main()
