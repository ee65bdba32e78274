"""The pilot's imputations must not make a wrong graph look right, or bury a right one."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcmcdag as md
from mcmcdag.imputation import pilot
from mcmcdag.imputation.bayes_factors import bayes_factors
from tests.imputation.test_exact import sparse_interactions


def in_sequence(rows, levels, child, parents):
    """Multiply each row's chance given those before it."""
    counts, total = {}, 0.0
    for row in rows:
        own = counts.setdefault(tuple(row[list(parents)]), np.full(levels[child], 0.5))
        total += math.log(own[row[child]] / own.sum())
        own[row[child]] += 1
    return total


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([3, 4]))
def test_bayes_factors_match_a_product_of_predictions(seed, size):
    rng = np.random.default_rng(seed)
    levels, repeats = rng.integers(2, 5, 5), rng.integers(1, 3, 40)
    codes = rng.integers(levels[:, None] + 1, size=(5, 40), dtype=np.int32)
    sets = np.array([rng.permutation(5)[:size] for _ in range(4)])
    gains, margins = bayes_factors(codes, levels, repeats.astype(float), sets)
    for at, place in np.ndindex(sets.shape):
        rows = codes.T.repeat(repeats, axis=0)
        rows = rows[(rows < levels)[:, sets[at]].all(axis=1)]
        child, parents = sets[at, place], np.delete(sets[at], place)
        rivals = [parents, (), *itertools.combinations(parents, size - 2)]
        whole, alone, *parts = (in_sequence(rows, levels, child, own) for own in rivals)
        assert gains[at, place] == pytest.approx(whole - alone, abs=1e-9)
        assert margins[at, place] == pytest.approx(whole - max(parts), abs=1e-9)


def wide_table():
    return pd.concat([sparse_interactions(s, 7, 400).add_prefix(f"t{s}") for s in range(6)], axis=1)


def kept_interactions(cache):
    kept = cache.to_frame()[~cache.negligible]
    kept = set(zip(kept["node"], kept["parents"], strict=True))
    true = itertools.product(range(6), [(2, 0, 1), (4, 0, 3)])
    return sum((f"t{s}v{v}", (f"t{s}v{a}", f"t{s}v{b}")) in kept for s, (v, a, b) in true)


def test_sparse_interactions_are_found_in_a_wide_table(monkeypatch):
    cache = md.score_cache(wide_table())
    assert kept_interactions(cache) == kept_interactions(cache.with_prior("uniform")) == 12
    edges = md.sample(cache, seed=1, precision=0.05).edge_probabilities()
    for s, (a, b) in itertools.product(range(6), [(0, 2), (1, 2), (0, 4), (3, 4)]):
        assert edges.at[f"t{s}v{a}", f"t{s}v{b}"] + edges.at[f"t{s}v{b}", f"t{s}v{a}"] > 0.9
    monkeypatch.setattr(pilot._Chain, "take_missed_families", lambda *_: None)
    assert kept_interactions(md.score_cache(wide_table())) < 12


def test_understated_families_obey_the_constraints():
    options = {"ban": [("t0v0", "t0v2")], "retain": [("t1v1", "t1v4")], "max_parents": {"t2v2": 1}}
    cache = md.score_cache(wide_table(), **options)
    parents = cache.to_frame().groupby("node")["parents"].agg(list)
    assert {"t0v2", "t1v4", "t2v2"} <= {cache.nodes[v] for v, _ in cache.dataset.understated}
    assert not any("t0v0" in own for own in parents["t0v2"])
    assert all("t1v1" in own for own in parents["t1v4"])
    assert max(map(len, parents["t2v2"])) == 1


def strong_network(seed, nodes=12, rows=5000):
    """Labels that one or two earlier ones all but settle."""
    rng, columns = np.random.default_rng(seed), []
    for node in range(nodes):
        parents = [columns[each] for each in rng.permutation(node)[: 1 + node % 2]]
        settled = np.clip(sum(parents) - len(parents) + 1, 0, 2)
        noisy = rng.random(rows) < (0.03 if node > 2 else 1)
        columns.append(np.where(noisy, rng.choice(3, rows, p=[0.15, 0.7, 0.15]), settled))
    table = pd.DataFrame(np.transpose(columns)).map("l{}".format).add_prefix("v")
    return table, table.mask(rng.random(table.shape) < 0.1)


def largest_false_gain(seed):
    """Return the most that a further parent gains by the pooled scores, beyond its true gain."""
    whole, pooled = (md.score_cache(each, counts=None) for each in strong_network(seed))
    best, gains = md.best_dag(whole), [0]
    for other, node in itertools.permutations(best.nodes, 2):
        if other not in {*best.parents(node), *best.descendants(node)}:
            richer = md.DAG([*best.edges, (other, node)], nodes=best.nodes)
            true, found = (cache.score(richer) - cache.score(best) for cache in (whole, pooled))
            gains.append(found - max(true, 0))
    return max(gains)


def test_the_pilot_does_not_take_parents_beyond_a_full_table(monkeypatch):
    assert max(map(largest_false_gain, range(3))) < 10
    step = pilot.step_graph
    monkeypatch.setattr(pilot, "MOST_CELLS", 5000)
    monkeypatch.setattr(pilot, "step_graph", lambda *own: step(*own[:-2], math.inf, own[-1]))
    monkeypatch.setattr(pilot._Chain, "restart", lambda *_: None)
    assert max(map(largest_false_gain, range(3))) > 50


def false_links(seed):
    """Count them where two causes together decide whether their children's cells are blank."""
    rng = np.random.default_rng(seed)
    a, b, z, *noise = rng.integers(5, size=(5, 1500))
    c, e = np.where(rng.random((2, 1500)) < 0.6, [a, b], noise)
    table = pd.DataFrame({"a": a, "b": b, "c": c, "e": e, "z": z}).map("l{}".format)
    table.loc[rng.random(1500) < np.where((a + b) % 5 < 2, 0.9, 0.05), ["c", "e", "z"]] = None
    links = {frozenset(edge) for edge in md.best_dag(table).edges}
    assert links >= {frozenset("ac"), frozenset("be")}
    return len(links) - 2


def test_selective_blanks_invent_no_links(monkeypatch):
    assert sum(map(false_links, range(5))) == 0
    monkeypatch.setattr(pilot._Chain, "drop_invented_edges", lambda _: None)
    assert sum(map(false_links, range(5))) > 1
