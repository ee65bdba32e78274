"""Tables for the tests of the default score."""

import numpy as np
import pandas as pd

import mcmcdag as md

ANSWERS = np.array(["never", "rarely", "sometimes", "often", "always"])


def chain(rows, columns, correlation, rng):
    """Standard normal columns, each related only to its neighbours."""
    values = rng.normal(size=(columns, rows))
    for at in range(1, columns):
        values[at] = correlation * values[at - 1] + np.sqrt(1 - correlation**2) * values[at]
    return pd.DataFrame(values.T).add_prefix("x")


def cut(values, levels):
    return 1 + np.searchsorted(np.linspace(-1.4, 1.4, levels + 1)[1:-1], values)


def medley(seed, rows=500):
    """A table with every sort of column: curved, wild, rare, rated, labelled and coded."""
    rng = np.random.default_rng(seed)
    x = chain(rows, 5, 0.8, rng).to_numpy().T
    group = rng.choice(4, rows, p=[0.5, 0.3, 0.19, 0.01])
    return pd.DataFrame(
        {
            "dose": x[0],
            "response": x[0] ** 2 + (group == 1) + rng.normal(size=rows),
            "typed": np.where(rng.random(rows) < 0.03, 50, 0) + x[1],
            "rating": cut(x[2], 5),
            "answer": ANSWERS[cut(x[3], 5) - 1],
            "amount": np.maximum(x[4] - 1.9, 0),
            "group": np.array([*"abcd"])[group],
            "ill": np.where(x[2] + (group == 2) + rng.normal(size=rows) > 1, "yes", "no"),
        }
    )


def links(table, **options):
    """The exact probability of each link, and of each arrow, under the default score."""
    arrows = md.exact_posterior(md.score_cache(table, **options)).edge_probabilities()
    return arrows + arrows.T, arrows


def pairs_above(probabilities, level):
    return {pair for pair, p in probabilities.stack().items() if p > level and pair[0] < pair[1]}


def neighbours(table):
    return set(zip(table.columns, table.columns[1:], strict=False))


def notes(table, **options):
    return md.score_cache(table, max_parents=1, **options).audit.columns
