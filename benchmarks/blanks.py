"""Links found in tables with blanks, and the time that blanks cost.

Each simulated table is run complete, and then with blanks that are scattered or selective: by the
default, by the scores averaged over imputations that `exact_posterior` reads, with its incomplete
rows dropped, and by pooling the posteriors of chained imputations that know no graph.

    python -m benchmarks.blanks [links|time] [--seeds 10] [--rows 1000] [--worlds gaussian ...]
"""

import argparse
import sys
import time
import warnings

import numpy as np
import pandas as pd

import mcmcdag as md
from benchmarks.common import shared, show

sys.path.append(str(shared("worlds.py").parent))
import worlds

WORLDS = ("gaussian", "skewed", "likert", "outliers", "mixed", "curved", "tables", "coded", "rare")
SHOWN = ["links", "wrong links", "sure links", "false sure links"]
ALARMS = 3


def exact(table, **options):
    """The edge probabilities that the cache's scores give."""
    return md.exact_posterior(md.score_cache(table, **options)).edge_probabilities()


def chained_imputation(table, generator, rounds=5, donors=5):
    """Predictive mean matching on the main effects of all other columns, the usual practice."""
    blank = table.isna()
    filled = table.ffill().bfill()
    for name in list(table.columns[blank.any()]) * rounds:
        terms = pd.get_dummies(filled.drop(columns=name), dtype=float).assign(one=1.0).to_numpy()
        own = pd.get_dummies(filled[[name]], dtype=float).to_numpy()
        known, wanted = np.flatnonzero(~blank[name]), np.flatnonzero(blank[name])
        resampled = generator.choice(known, len(known))
        predicted = terms @ np.linalg.lstsq(terms[resampled], own[resampled])[0]
        distances = np.square(predicted[wanted, None] - predicted[known]).sum(axis=-1)
        distances *= 1 + 1e-9 * generator.random(distances.shape)
        nearest = np.argpartition(distances, donors)[:, :donors]
        chosen = nearest[np.arange(len(wanted)), generator.integers(donors, size=len(wanted))]
        filled.loc[wanted, name] = filled[name].to_numpy()[known[chosen]]
    return filled


def answers(table, seed, score, rivals):
    """Yield each method's name and edge probabilities."""
    cache = md.score_cache(table, score=score)
    # A short run of fixed length settles which side of 0.5 and 0.9 nearly every link is on.
    post = md.sample(cache, seed=seed, draws=256, thin=15, burn_in=600)
    yield "impute", post.edge_probabilities()
    yield "averaged scores", md.exact_posterior(cache).edge_probabilities()
    if rivals:
        yield "rows dropped", exact(table.dropna(), score=score)
        generator = np.random.default_rng(seed)
        pooled = [exact(chained_imputation(table, generator), score=score) for _ in range(5)]
        yield "pooled imputations", sum(pooled) / len(pooled)


def links(names, seeds, rows, score, rivals):
    """Tally each method's claims in each world."""
    found = []
    for world in names:
        for seed in seeds:
            table, truth = worlds.draw(world, seed, rows=rows)
            tallies = {("none", "complete"): worlds.tally(exact(table, score=score), truth)}
            for kind, holed in (
                ("scattered", worlds.scattered_blanks(table, 0.12, seed)),
                ("selective", worlds.selective_blanks(table, seed)),
            ):
                for method, edges in answers(holed, seed, score, rivals):
                    tallies[kind, method] = worlds.tally(edges, truth)
            for (kind, method), tally in tallies.items():
                found.append({"world": world, "blanks": kind, "method": method, **tally[SHOWN]})
    frame = pd.DataFrame(found)
    for column in ("wrong links", "false sure links"):
        by_world = frame.pivot_table(column, ["blanks", "method"], "world", "sum", sort=False)
        show(column.capitalize(), by_world.reset_index().to_dict("records"))
    totals = frame.groupby(["blanks", "method"], sort=False)[SHOWN].sum()
    show("All worlds", totals.reset_index().to_dict("records"))


def seconds(table, **options):
    """The CPU time of the whole call, and whether it converged."""
    start = time.process_time()
    post = md.sample(md.score_cache(table, threads=1, **options), seed=0, threads=1, max_time=120)
    return time.process_time() - start, post.converged


def times(seeds):
    """Compare the time with a tenth of the cells blank to that of the complete table."""
    alarm = md.load(shared("networks/alarm.bif"))
    problems = [
        (f"{world}, 10 nodes", [worlds.draw(world, seed)[0] for seed in seeds], {})
        for world in ("gaussian", "mixed", "tables", "coded")
    ]
    alarms = [alarm.simulate(1000, seed=seed) for seed in seeds[:ALARMS]]
    problems += [
        ("ALARM", alarms, {}),
        ("ALARM, BDeu", alarms, {"score": "bdeu", "max_parents": 3}),
    ]
    # The first calls load the compiled code.
    for world in ("mixed", "coded"):
        seconds(worlds.scattered_blanks(worlds.draw(world, 0, nodes=5)[0], 0.1, 0))
    seconds(alarms[0].iloc[:, :18])
    found = []
    for name, tables, options in problems:
        holed = [worlds.scattered_blanks(t, 0.1, s) for t, s in zip(tables, seeds, strict=False)]
        (whole, _), (blanks, converged) = (
            np.transpose([seconds(table, **options) for table in own]) for own in (tables, holed)
        )
        ratios = blanks / whole
        found.append(
            {
                "problem": name,
                "complete s": whole.mean(),
                "blanks s": blanks.mean(),
                "ratio": blanks.sum() / whole.sum(),
                "median ratio": np.median(ratios),
                "largest ratio": ratios.max(),
                "converged": f"{converged.sum():.0f}/{len(tables)}",
            }
        )
    show("CPU time with 10% blanks in 1,000 rows", found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=("links", "time"))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--worlds", nargs="+", default=WORLDS)
    parser.add_argument("--score", default="auto")
    parser.add_argument("--no-rivals", action="store_true")
    given = parser.parse_args()
    chosen = range(given.first_seed, given.first_seed + given.seeds)
    warnings.simplefilter("ignore", md.ConvergenceWarning)
    if given.part != "time":
        links(given.worlds, chosen, given.rows, given.score, not given.no_rivals)
    if given.part != "links":
        times(chosen)
