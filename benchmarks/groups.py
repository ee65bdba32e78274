"""Are grouped and counted rows counted rightly? Default calls on tables whose links are known.

Usage: python -m benchmarks.groups [PART ...] [--seeds 20] [--first 0]

The parts are herds, shapes, pigs and counts; the default is all. The aims: in herds of 40 and of 5,
at most twice the wrong links of independent rows. No sure link once the pigs are shuffled within
their batches, and PC-plbinary before. Counts cost the same whatever their size.
"""

import argparse
import functools
import warnings

import numpy as np

import mcmcdag as md
from benchmarks.common import best_time, shared, show
from benchmarks.worlds import worlds


def edges(table):
    return md.exact_posterior(table, progress=False).edge_probabilities()


def totals(label, world, seeds, rows=1000):
    """Tally the default call, and the same call on the table without its groups."""
    own = pooled = 0
    for seed in seeds:
        table, truth = worlds().draw(world, seed, rows=rows)
        own += worlds().tally(edges(table), truth)
        pooled += worlds().tally(edges(table.drop(columns="herd", errors="ignore")), truth)
    ignored = pooled[["wrong links", "false sure links"]].add_prefix("ignoring groups: ")
    return {"table": label, **own, **ignored}


def herds(seeds):
    def of_size(size):
        return functools.wraps(worlds().herds)(functools.partial(worlds().herds, size=size))

    rows = [totals("independent rows", "gaussian", seeds)]
    rows += [totals(f"herds of {size}", of_size(size), seeds) for size in (40, 5)]
    for row in rows:
        row["wrong, over independent"] = row["wrong links"] / max(rows[0]["wrong links"], 1)
    show("Herds that differ in every variable, 1,000 rows", rows)


def grouped(size=5, record="number", spread=0.8, shared_part=0.0, traits=0, linked=True):
    """Return a world of herds. The first `traits` nodes are constant within herds."""

    def world(random, graph, rows):
        graph &= linked
        sizes = np.full(rows, size) if size else np.ceil(random.lognormal(0.7, 1.3, rows))
        herd = np.repeat(np.arange(rows), sizes.astype(int))[:rows]
        common = random.normal(size=rows)[herd]
        weights, x = worlds().edge_weights(random, graph), np.zeros((rows, len(graph)))
        for node in range(len(graph)):
            own, push = random.normal(size=rows)[herd], x @ weights[:, node]
            intercepts = spread * (shared_part**0.5 * common + (1 - shared_part) ** 0.5 * own)
            if node < traits:
                x[:, node] = worlds().scaled(push + own)
            elif record == "yes/no":
                chance = 1.5 * (push + intercepts) - random.choice(3) + random.logistic(size=rows)
                x[:, node] = 2 * (chance > 0) - 2 * np.mean(chance > 0)
            else:
                x[:, node] = worlds().scaled(push + intercepts + random.normal(size=rows))
        if record == "rating":
            x = np.digitize(x, [-1.3, -0.5, 0.4, 1.2])
        return [*(np.exp(x) if record == "skewed" else x).T, herd]

    return world


def interacting(random, graph, rows):
    """Categories with a random table each, whose log odds shift from one herd of 40 to the next."""
    herd, codes = np.arange(rows) // 40, np.zeros((rows, len(graph)), int)
    levels = random.integers(2, 4, len(graph))
    for node, count in enumerate(levels):
        parents, cell = np.flatnonzero(graph[:, node]), np.zeros(rows, int)
        for parent in parents:
            cell = cell * levels[parent] + codes[:, parent]
        table = random.dirichlet(np.full(count, 0.8 if len(parents) else 5), levels[parents].prod())
        odds = np.log(table)[cell] + 0.8 * random.normal(size=(rows, count))[herd]
        codes[:, node] = (odds + random.gumbel(size=odds.shape)).argmax(axis=1)
    return [*np.array([*"abc"])[codes].T, herd]


def shapes(seeds):
    tables = {
        "herds of 5 that do not differ": grouped(spread=0),
        "herds of 2": grouped(2),
        "herds of unequal size, a third single": grouped(None),
        "5 herds of 200": grouped(200),
        "skewed, herds of 5": grouped(record="skewed"),
        "ratings, herds of 5": grouped(record="rating"),
        "yes/no, herds of 5": grouped(record="yes/no"),
        "yes/no, herds of 40": grouped(40, "yes/no"),
        "interacting categories, herds of 40": interacting,
        "no links, correlated intercepts, herds of 2": grouped(2, shared_part=0.8, linked=False),
        "3 traits of 200 herds": grouped(traits=3),
        "the same, with correlated intercepts": grouped(traits=3, shared_part=0.6),
        "3 traits of 25 herds": grouped(40, traits=3),
        "no links, 3 traits of 10 herds": grouped(100, traits=3, linked=False),
    }
    rows = [totals(label, world, seeds) for label, world in tables.items()]
    visits = grouped(12, spread=2, linked=False)
    rows.append(totals("no links, 40 subjects with 12 visits", visits, seeds, 480))
    show("Other grouped tables", rows)


def pigs(seeds):
    table = md.read_table(shared("studies/pigs_vienna.csv"))

    def shuffled(seed):
        random = np.random.default_rng(seed)
        mixed = table.groupby("batch").transform(lambda cells: random.permutation(cells))
        return mixed.assign(batch=table["batch"])

    def row(label, tables):
        links = [found + found.T for found in map(edges, tables)]
        return {
            "table": label,
            "sure links": sum(int((each > 0.9).sum(axis=None)) // 2 for each in links),
            "likeliest link": max(each.max(axis=None) for each in links),
            "PC-plbinary": max(each.loc["PC", "plbinary"] for each in links),
        }

    shuffles = list(map(shuffled, seeds))
    rows = [
        row("as it is", [table]),
        row(f"{len(seeds)} shuffles within batches", shuffles),
        row("one shuffle, ignoring batches", [shuffles[0].drop(columns="batch")]),
    ]
    show("25,000 pigs in 500 batches", rows)


def counts(_):
    table = md.datasets.asia(5000).value_counts().reset_index()
    rows = []
    for score in ("auto", "bdeu", "mlik"):
        scoring = functools.partial(md.score_cache, score=score, max_parents=3, threads=1)
        small, large = (table.assign(count=table["count"] * times) for times in (10, 10**6))
        expanded = small.loc[small.index.repeat(small["count"])].drop(columns="count")
        seconds = [best_time(functools.partial(scoring, each)) for each in (small, large)]
        difference = np.abs(scoring(small).scores - scoring(expanded).scores).max()
        ratio = {"time for 100,000 times the cases": seconds[1] / seconds[0]}
        rows.append({"score": score, "largest difference from expanded rows": difference, **ratio})
    show(f"A table of {len(table)} counts", rows)


PARTS = {part.__name__: part for part in (herds, shapes, pigs, counts)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first", type=int, default=0)
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore")
    for part in given.parts or PARTS:
        PARTS[part](range(given.first, given.first + given.seeds))


if __name__ == "__main__":
    main()
