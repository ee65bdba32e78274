"""The simulated inputs of `benchmarks.features`."""

import functools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import mcmcdag as md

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

    def survey(self, items):
        """Ratings of a few hidden traits, with 1% blanks. Their graphs are dense and in doubt."""
        rng = np.random.default_rng([self.seed, items])
        loadings = rng.normal(0, 0.6, (4, items))
        answers = rng.normal(size=(1500, 4)) @ loadings + rng.normal(size=(1500, items))
        table = pd.DataFrame(answers.round().clip(-2, 2) + 3).add_prefix("v")
        return table.mask(rng.random(table.shape) < 0.01)

    def grouped(self, rows):
        table = self.table(rows=rows).assign(herd=[f"h{row // 20}" for row in range(rows)])
        shifts = np.random.default_rng(self.seed).normal(size=rows).repeat(20)[:rows]
        return table.assign(v1=table["v1"] + shifts, v4=table["v4"] + shifts)

    def file(self, kind="mixed", nodes=NODES, rows=1000, suffix="csv"):
        path, table = self.folder / f"{kind}{nodes}x{rows}.{suffix}", self.table(kind, nodes, rows)
        if suffix == "dta":
            table.to_stata(path, write_index=False)
        elif suffix == "parquet":
            table.to_parquet(path)
        else:
            table.to_csv(path, index=False)
        return path

    def cache(self, kind, nodes, rows=1000):
        table = self.survey(nodes) if kind == "survey" else self.table(kind, nodes, rows)
        return md.score_cache(table, **ONE)

    def post(self, kind, nodes, rows=1000, **options):
        """A short run, which serves as an input whether or not it has converged."""
        lengths = {"draws": 250, "thin": 2 * nodes, "burn_in": 200 * nodes}
        return md.sample(self.cache(kind, nodes, rows), seed=self.seed, **lengths, **options, **ONE)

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
            if done.returncode == 2:
                raise md.InputError(done.stderr)
            if done.returncode not in (0, 3):
                raise RuntimeError(done.stderr)

        return run
