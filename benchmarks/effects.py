"""How often the intervals of effects cover the truth, and how they compare with regression.

The aims: 90% intervals cover at least 87% of the effects that are not zero when the true order is
given as tiers, and 80% when it is not. On NHEFS, quitting adds 2.9 to 3.9 kg, and the interval for
death is about as wide as a regression's. Name parts to run only those.
"""

import itertools
import json
import sys
import warnings

import numpy as np
import pandas as pd
from scipy import special, stats

import mcmcdag as md
from benchmarks.common import shared, show

NODES = 8
ACTS_THROUGH = {"skewed": np.log, "plateau": np.tanh, "threshold": lambda x: np.maximum(x, 0)}
# The kinds of node in each sort of network, and how many such networks are tried.
NETWORKS = {
    "Gaussian": (["normal"], 50),
    "mixed": (["binary", "binary", "count", "normal"], 20),
    "curved": (list(ACTS_THROUGH), 10),
}


class World:
    """A random network whose slopes are normal around zero, so that many effects are weak."""

    def __init__(self, rng, kinds):
        edges = np.triu(rng.random((NODES, NODES)) < 3 / (NODES - 1), 1)
        self.slopes = edges * rng.normal(0, 0.5, edges.shape)
        self.kinds, self.offsets = rng.choice(kinds, NODES), rng.choice([0, -1, -2], NODES)
        self.joined = np.linalg.inv(np.eye(NODES) - edges) - np.eye(NODES) > 0.5
        self.moments, self.scales = {}, {}

    def simulate(self, rows, seed, do=None):
        """Return the columns. The first call settles how each is scaled as a parent."""
        columns, scaled = [], np.zeros((rows, NODES))
        for node, kind in enumerate(self.kinds):
            rng, push = np.random.default_rng([seed, node]), scaled @ self.slopes[:, node]
            if do and node in do:
                value = np.full(rows, float(do[node]))
            elif kind == "binary":
                value = 1.0 * (1.5 * push + self.offsets[node] + rng.logistic(size=rows) > 0)
            elif kind == "count":
                value = 1.0 * rng.poisson(np.exp(1.5 + 0.5 * push.clip(-4, 4)))
            else:
                value = push + rng.normal(size=rows)
                value = np.exp(0.6 * value) if kind == "skewed" else value
            self.moments.setdefault(node, (value.mean(), value.std()))
            acting = ACTS_THROUGH.get(kind, np.asarray)(value)
            spread = 0.5 if kind == "binary" else acting.std()
            mean, spread = self.scales.setdefault(node, (acting.mean(), spread))
            scaled[:, node] = (acting - mean) / spread
            columns.append(value)
        return columns

    def settings(self, node):
        """No and yes, or about one standard deviation around the mean."""
        mean, spread = self.moments[node]
        ends = mean + np.array([-0.5, 0.5]) * spread
        return {"binary": [0, 1], "count": ends.round()}.get(self.kinds[node], ends)


def trials(kinds, rows, ordered, seed):
    """Yield a record for each effect that is not zero in one world, and for each method."""
    rng = np.random.default_rng([seed, rows, len(kinds)])
    world = World(rng, kinds)
    world.simulate(20_000, seed=0)
    data = pd.DataFrame(dict(enumerate(world.simulate(rows, seed=seed + 1))))
    if data.nunique().min() < 2:
        return
    tiers = [[node] for node in range(NODES)] if ordered else None
    cache = md.score_cache(data[rng.permutation(NODES)], tiers=tiers)
    average = md.fit(md.sample(cache, seed=seed, precision=0.03), data, draws=400)
    # The settings share their noise, which in a linear network cancels exactly.
    cases = 2 if set(kinds) == {"normal"} else 60_000
    for cause in np.flatnonzero(world.joined.any(axis=1)):
        baseline, to = world.settings(cause)
        if average.states[str(cause)] and not {baseline, to} <= set(average.states[str(cause)]):
            continue
        low, high = (world.simulate(cases, 0, {cause: x}) for x in (baseline, to))
        for outcome in np.flatnonzero(world.joined[cause]):
            truth, spread = np.mean(high[outcome] - low[outcome]), data[outcome].std()
            intervals = {
                "mcmcdag": interval_of_mean(average, cause, outcome, baseline, to),
                "regression": least_squares(data, cause, outcome, range(cause)) * (to - baseline),
            }
            for method, (lower, upper) in intervals.items():
                yield {
                    "method": method,
                    "world": seed,
                    "covered": lower <= truth <= upper,
                    "width": (upper - lower) / spread,
                    "weak": abs(truth) < 0.1 * spread,
                }


def interval_of_mean(network, cause, outcome, baseline, to):
    """The interval for the outcome's mean, even if its numbers were read as levels."""
    effect = network.effect(cause, outcome, baseline=baseline, to=to)
    if len(states := network.states[str(outcome)]) > 2:
        return np.quantile(effect.draws @ np.array(states), [0.05, 0.95])
    return effect.lower, effect.upper


def least_squares(data, cause, outcome, adjusted, level=0.9):
    """The interval of the cause's coefficient."""
    x = np.column_stack([data[[cause, *adjusted]], np.ones(len(data))]).astype(float)
    inverse, freedom = np.linalg.pinv(x.T @ x), len(x) - x.shape[1]
    slopes = inverse @ x.T @ data[outcome].to_numpy(float)
    error = np.sqrt(inverse[0, 0] * np.square(data[outcome] - x @ slopes).sum() / freedom)
    return slopes[0] + error * np.array(stats.t.interval(level, freedom))


def coverage():
    results = []
    for name, ordered, rows in itertools.product(NETWORKS, (True, False), (100, 1000)):
        kinds, repeats = NETWORKS[name]
        records = [r for seed in range(repeats) for r in trials(kinds, rows, ordered, seed)]
        methods = dict(list(pd.DataFrame(records).groupby("method")))
        ours = methods["mcmcdag"]
        # The effects of one world are not independent.
        gaps = (ours["covered"] - ours["covered"].mean()).groupby(ours["world"]).sum()
        results.append(
            {"network": name, "order": ordered, "rows": rows, "effects": len(ours)}
            | {"covered": ours["covered"].mean(), "error": np.linalg.norm(gaps) / len(ours)}
            | {"weak ones": ours["covered"][ours["weak"]].mean(), "width": ours["width"].median()}
            | {"regression": methods["regression"]["covered"].mean()}
            | {"its width": methods["regression"]["width"].median()}
        )
    show(
        "90% intervals for effects that are not zero. Widths are medians, in the outcome's "
        "standard deviations.\nThe regression adjusts for every variable that is truly earlier.",
        results,
    )


def standardised_logistic(data, cause, outcome, adjusted, level):
    """Intervals for the risk difference, risk ratio and odds ratio, by simulating coefficients."""
    x = np.column_stack([data[[cause, *adjusted]], np.ones(len(data))]).astype(float)
    slopes, y = np.zeros(x.shape[1]), data[outcome].to_numpy(float)
    for _ in range(25):
        risks = special.expit(x @ slopes)
        covariance = np.linalg.inv(x.T * (risks * (1 - risks)) @ x)
        slopes += covariance @ x.T @ (y - risks)
    draws = np.random.default_rng(0).multivariate_normal(slopes, covariance, 4000).T
    low, high = (special.expit(x[:, 1:] @ draws[1:] + at * draws[0]).mean(axis=0) for at in (0, 1))
    effects = {"difference": high - low, "ratio": high / low}
    effects["odds"] = effects["ratio"] * (1 - low) / (1 - high)
    return {k: np.quantile(v, [0.5, 0.5 - level / 2, 0.5 + level / 2]) for k, v in effects.items()}


def nhefs(level=0.95):
    tiers = json.loads(shared("studies/known_order.json").read_text())["nhefs.dta"]
    data = pd.read_stata(shared("studies/nhefs.dta"), convert_categoricals=False)
    data = data[list(itertools.chain(*tiers))].dropna()
    average = md.fit(md.sample(md.score_cache(data, tiers=tiers), seed=0), data)
    wide = pd.get_dummies(data, columns=["education", "exercise", "active"], drop_first=True)
    squared = ["age", "smokeintensity", "smokeyrs", "wt71"]
    wide = wide.join((wide[squared].astype(float) ** 2).add_suffix(" squared"))
    adjusted = wide.columns.drop(["qsmk", "wt82_71", "death"])
    weight = least_squares(wide, "qsmk", "wt82_71", adjusted, level)
    theirs = {("wt82_71", "difference"): [weight.mean(), *weight]}
    for scale, figures in standardised_logistic(wide, "qsmk", "death", adjusted, level).items():
        theirs["death", scale] = figures
    results = []
    for (outcome, scale), figures in theirs.items():
        effect = average.effect("qsmk", outcome, scale=scale, interval=level)
        ours = effect.value, effect.lower, effect.upper
        for method, own in (("mcmcdag", ours), ("regression", figures)):
            named = dict(zip(("effect", "lower", "upper"), own, strict=True))
            results.append({"outcome": outcome, "scale": scale, "method": method} | named)
    show(f"Quitting smoking in NHEFS, {len(data):,} complete rows, {level:.0%} intervals", results)


if __name__ == "__main__":
    warnings.simplefilter("ignore", md.ConvergenceWarning)
    for part in (nhefs, coverage):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
