"""From a table to edge probabilities that are right: error against CPU time, beside Gibby."""

import time

import numpy as np
from matplotlib.figure import Figure

import mcmcdag as md
from benchmarks.common import shared
from benchmarks.gibby import run_gibby
from benchmarks.sampling import BDEU, quietly, reference

TOLERANCE = 0.05
SNAPSHOTS = 200


def load(name):
    """A table and its edge probabilities: the outside reference, or else a long run of ours."""
    if name == "alarm":
        table, edges = reference("alarm37")
        return table, edges.to_numpy()
    table = md.read_table(shared(f"data/{name}.csv"))
    post = md.sample(md.score_cache(table, **BDEU), seed=10**6, precision=0.004, progress=False)
    return table, post.edge_probabilities().to_numpy()


def our_curve(table, truth, seed):
    """Whole runs of growing length, each from the table. The last chooses its own length."""
    points = []

    def run(**options):
        began = time.process_time()
        post = quietly(md.score_cache(table, threads=1, **BDEU), seed=seed, threads=1, **options)
        edges = post.edge_probabilities().to_numpy()
        points.append((time.process_time() - began, np.abs(edges - truth).max()))
        return post

    default = run()
    steps = default.settings["draws"] * default.settings["thin"]
    for share in (1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2):
        thin = max(round(steps * share / 500), 1)
        run(draws=500, thin=thin, burn_in=min(default.settings["burn_in"], 250 * thin))
    return np.array([*points[1:], points[0]]), default.converged


def gibby_curve(program, table, truth, seed, iterations):
    """One run, read at each snapshot with its first fifth so far taken as burn-in."""
    every = max(iterations // SNAPSHOTS, 1)
    outcome = run_gibby(program, table, R=seed + 1, iter=every * SNAPSHOTS, burnin=0, iPPE=every)
    ends = np.arange(1, SNAPSHOTS + 1)
    sums = np.concatenate([0 * truth[None], outcome.running_edges * ends[:, None, None]])
    edges = (sums[ends] - sums[ends // 5]) / (ends - ends // 5)[:, None, None]
    seconds = outcome.scoring_seconds + outcome.sampling_seconds * ends / SNAPSHOTS
    return np.column_stack([seconds, np.abs(edges - truth).max(axis=(1, 2))])


def time_to_right(curve):
    """The time from which the error stays within the tolerance. Infinite for a stuck run."""
    wrong = np.flatnonzero(curve[:, 1] > TOLERANCE)
    return np.append(curve[:, 0], np.inf)[wrong[-1] + 1 if len(wrong) else 0]


def race(name, gibby, seeds, budget):
    """Rows of figures, and each program's curves."""
    table, truth = load(name)
    ours, verdicts = zip(*(our_curve(table, truth, seed) for seed in range(seeds)), strict=True)
    curves = {"mcmcdag": ours}
    if gibby:
        trial = run_gibby(gibby, table, iter=2000, burnin=0)
        iterations = int(2000 * budget / trial.sampling_seconds)
        curves["Gibby"] = [gibby_curve(gibby, table, truth, s, iterations) for s in range(seeds)]
    times = {program: [time_to_right(each) for each in runs] for program, runs in curves.items()}
    times["mcmcdag, to its own verdict"] = [
        time_to_right(curve[-1:]) if converged else np.inf
        for curve, converged in zip(ours, verdicts, strict=True)
    ]
    rows = [
        {
            "table": name,
            "program": program,
            "right": f"{np.isfinite(spent).sum()} of {seeds}",
            "median CPU s": np.median(spent),
            "fastest": min(spent),
            "ratio": np.median(spent) / np.median(times["mcmcdag"]),
        }
        for program, spent in times.items()
    ]
    return rows, curves


def plot(curves):
    """Error against time for every seed, with a panel for each table."""
    figure = Figure(figsize=(3.4 * len(curves), 3.4), layout="constrained")
    panels = figure.subplots(1, len(curves), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (name, programs) in zip(panels, curves.items(), strict=True):
        for colour, (program, runs) in zip(("#0072B2", "#D55E00"), programs.items(), strict=False):
            for number, run in enumerate(runs):
                axes.loglog(
                    *run.T, color=colour, lw=0.9, alpha=0.7, label=None if number else program
                )
        axes.axhline(TOLERANCE, color="0.3", ls=":", lw=1)
        axes.set(title=name, xlabel="CPU seconds from the table")
    panels[0].set_ylabel("Largest edge error")
    lines, names = panels[0].get_legend_handles_labels()
    figure.legend(lines, names, loc="outside lower center", ncols=len(names), frameon=False)
    return figure
