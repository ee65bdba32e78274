"""How many of the 17 edges of Sachs et al. (2005) are found, with and without the experiments."""

import json

import mcmcdag as md
from benchmarks.common import shared, show


def main():
    table = md.read_table(shared("data/sachs_interventional.csv"))
    networks = json.loads(shared("reference/true_networks.json").read_text())
    known = md.DAG.from_string(networks["sachs_interventional"]).edges
    caches = {
        "used": md.score_cache(table, interventions="target"),
        "ignored": md.score_cache(table.drop(columns="target")),
    }
    rows = []
    for name, cache in caches.items():
        edges = md.exact_posterior(cache).edge_probabilities()
        links = edges + edges.T
        found = sum(links.at[edge] > 0.5 for edge in known)
        rows.append(
            {
                "interventions": name,
                "right direction": sum(edges.at[edge] > 0.5 for edge in known),
                "either direction": found,
                "other links": (links > 0.5).to_numpy().sum() // 2 - found,
            }
        )
    show(f"Of {len(known)} known edges, those with a probability over a half", rows)


if __name__ == "__main__":
    main()
