"""Do firm arrows respect known orders, are true arrows firm, and what does stability cost?"""

import argparse
import importlib
import itertools
import json
import sys
import time

import pandas as pd

import mcmcdag as md
from benchmarks.common import shared, show

WORLDS = ("gaussian", "skewed", "likert", "outliers", "mixed", "curved", "tables", "coded", "herds")


def analyse(table, seed, **options):
    """Return the sure arrows, the firm ones, and the CPU time of stability over that of the run."""
    start = time.process_time()
    post = md.sample(md.score_cache(table, **options), seed=seed)
    middle = time.process_time()
    firm = md.stability(post, table).firm_arrows
    cost = (time.process_time() - middle) / (middle - start)
    edges = post.edge_table().query("probability > 0.9")
    return set(zip(edges["parent"], edges["child"], strict=True)), set(firm), cost


def real_tables(seeds):
    """A few arrows lie near the threshold, so that one seed says little."""
    rows, orders = [], json.loads(shared("studies/known_order.json").read_text())
    for seed, (name, tiers) in itertools.product(seeds, orders.items()):
        tier = {node: rank for rank, nodes in enumerate(tiers) for node in nodes}
        *found, cost = analyse(md.read_table(shared(f"studies/{name}")), seed, columns=list(tier))
        row = {"seed": seed, "table": name}
        for label, arrows in zip(("sure", "firm"), found, strict=True):
            row[label] = sum(tier[a] != tier[b] for a, b in arrows)
            row[f"{label} against"] = sum(tier[a] > tier[b] for a, b in arrows)
        rows.append(row | {"cost in runs": cost})
    show("Arrows between tiers, and those against the known order", rows)
    total = pd.DataFrame(rows).sum(numeric_only=True)
    print(f"Firm and against: {total['firm against']:g} of {total['firm']:g} (target: 20% at most)")


def simulated(seeds, nodes):
    sys.path.insert(0, str(shared("worlds.py").parent))
    worlds, rows = importlib.import_module("worlds"), []
    for world in WORLDS:
        for seed in range(seeds):
            table, truth = worlds.draw(world, seed, nodes)
            sure, firm, cost = analyse(table, seed)
            true = {edge for edge in sure | firm if truth.at[edge]}
            counts = [len(each) for each in (sure & true, firm & true, sure - true, firm - true)]
            rows.append([world, *counts, cost])
    counted = ["true sure", "true firm", "false sure", "false firm"]
    by_world = pd.DataFrame(rows, columns=["world", *counted, "most cost in runs"]).groupby("world")
    table = by_world[counted].sum().join(by_world["most cost in runs"].max())
    show(f"Arrows in simulated tables of {nodes} variables", table.reset_index())
    share = table["true firm"].sum() / table["true sure"].sum()
    print(f"True sure arrows that are firm: {share:.0%} (target: 80% at least)")


def costs():
    """Past 14 variables the reruns are sampled, and their parent sets grown again."""
    sys.path.insert(0, str(shared("worlds.py").parent))
    draw = importlib.import_module("worlds").draw
    tables = {f"gaussian {nodes}": draw("gaussian", 0, nodes)[0] for nodes in (14, 15, 20, 40)}
    tables["tables 20"] = draw("tables", 0, 20)[0]
    tables |= {name: md.read_table(shared(f"data/{name}.csv")) for name in ("fcv", "insurance")}
    rows = [{"table": name, "cost in runs": analyse(each, 1)[2]} for name, each in tables.items()]
    show("The cost in larger tables (target: 15 at most)", rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["real", "simulated", "cost"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--nodes", type=int, default=10)
    options = parser.parse_args()
    analyse(md.datasets.asia(200), 0)  # Compiles.
    if options.only in (None, "real"):
        real_tables(seeds=(1, 2, 3))
    if options.only in (None, "simulated"):
        simulated(options.seeds, options.nodes)
    if options.only in (None, "cost"):
        costs()


if __name__ == "__main__":
    main()
