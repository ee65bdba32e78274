"""The steps of growth, each against a plain version with Python's sets."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcmcdag as md
from mcmcdag.cache.contexts import MovedContexts, masses_in
from mcmcdag.cache.exhaustive import BatchScorer
from mcmcdag.cache.families import stack_families, variable_keys
from mcmcdag.cache.neighbours import Proposal
from mcmcdag.cache.node_sets import Leaders, NodeRules, NodeSets, largest
from mcmcdag.cache.orders import new_order, score_places
from mcmcdag.cache.pairs import joint_merit, screen_pairs
from mcmcdag.cache.pilot import run_chains
from mcmcdag.cache.ranking import falling_order, rank_families
from mcmcdag.graph.constraints import Constraints
from mcmcdag.imputation.pooled_scores import scorer_for
from mcmcdag.workers import Workers
from tests.models.flexible.examples import medley

seeds = st.integers(0, 10_000)


def rows_of(sets, width=4):
    return np.array([sorted(each) + [-1] * (width - len(each)) for each in sets], np.int16)


def sets_of(rows):
    return [frozenset(row[row >= 0].tolist()) for row in rows]


def random_sets(rng, options, count):
    drawn = (rng.choice(options, rng.integers(1, 5), replace=False).tolist() for _ in range(count))
    return list(dict.fromkeys([frozenset(), *map(frozenset, drawn)]))


def random_ranking(rng, count):
    """Node 0 must have the last node as a parent."""
    sets = [random_sets(rng, np.delete(np.arange(count), node), 12) for node in range(count)]
    sets[0] = list(dict.fromkeys(each | {count - 1} for each in sets[0]))
    families = stack_families([rows_of(each, 5) for each in sets])
    weights = rng.normal(size=len(families.parents)) + (families.parents >= 0).sum(axis=1)
    return rank_families(families, weights, np.arange(len(weights)))


def unpacked(contexts):
    bits = np.unpackbits(contexts.view(np.uint8), axis=1).T.astype(bool)
    return [frozenset(np.flatnonzero(each[:-1]).tolist()) for each in bits if each[-1]]


def node_table(sets, weights, count, required=(), limit=4):
    options = np.setdiff1d(np.arange(1, count), required)
    rules = NodeRules(options, np.array(required, int), limit, np.zeros(count), np.zeros(count))
    return NodeSets(rules, variable_keys(count)[:-1], rows_of(sets), weights)


@settings(max_examples=8)
@given(seed=seeds, count=st.sampled_from([6, 70]))
def test_each_place_gains_what_its_best_graph_does(seed, count):
    rng = np.random.default_rng(seed)
    ranking = random_ranking(rng, count)

    def weight(nodes):
        places = np.append(np.argsort(nodes), -1)
        fits = places[ranking.parents].max(axis=1) < places[ranking.children]
        return np.maximum.reduceat(
            np.where(fits, ranking.weights, -np.inf), ranking.offsets[:-1]
        ).sum()

    order = new_order(ranking, rng.permutation(count))
    assert ranking.weights[order.chosen].sum() == pytest.approx(weight(order.nodes))
    for node in {0, 1, *np.minimum([62, 63, 64, 69], count - 1).tolist()}:
        first, last, _ = score_places(ranking, order, node)
        others = order.nodes[order.nodes != node]
        moved = np.array([weight(np.insert(others, place, node)) for place in range(count)])
        assert np.flatnonzero(moved > -np.inf).tolist() == list(range(first, last + 1))
        expected = moved[first : last + 1] - weight(order.nodes)
        assert order.gains[first : last + 1] == pytest.approx(expected, abs=1e-9)


@settings(max_examples=8)
@given(seed=seeds, count=st.sampled_from([6, 70]))
def test_moved_contexts_are_the_predecessors_once_an_edge_has_turned(seed, count):
    rng = np.random.default_rng(seed)
    graphs = run_chains(random_ranking(rng, count), np.arange(count)[None], [3.0] * 20, 20, rng)
    node, expected = count - 2, set()
    for places, parents in zip(graphs.places, graphs.parents, strict=True):
        nodes = np.argsort(places).tolist()
        orders = [nodes]
        for other in range(count):
            if other in parents[node] or node in parents[other]:
                for moving, passed in ((node, other), (other, node)):
                    orders.append([each for each in nodes if each != moving])
                    orders[-1].insert(places[passed], moving)
        expected |= {frozenset(each[: each.index(node)]) for each in orders}
    found = unpacked(MovedContexts(graphs).of(node))
    assert len(found) == len(expected)
    assert set(found) == expected


@settings(max_examples=15)
@given(seed=seeds)
def test_the_best_sets_stay_right_as_a_table_grows(seed):
    rng = np.random.default_rng(seed)
    sets = random_sets(rng, np.arange(1, 10), 150)
    weights = rng.normal(size=len(sets)) + list(map(len, sets))
    bits = rng.random((11, 128)) < 0.5
    bits[-1] = np.arange(128) < 100
    leaders = Leaders(np.packbits(bits, axis=1).view(np.int64))
    table = node_table(sets[:5], weights[:5], 10)
    for end in (5, 6, 40, 40, len(sets)):
        new = slice(len(table), end)
        table.add(Proposal(rows_of(sets)[new], np.full(end - len(table), -np.inf)), weights[new])
        expected = {
            max((row for row in range(end) if sets[row] <= context), key=weights.__getitem__)
            for context in unpacked(leaders.contexts)
        }
        assert table.find_best(leaders).tolist() == sorted(expected, key=lambda row: -weights[row])


@settings(max_examples=15)
@given(seed=seeds)
def test_neighbours_are_the_new_sets_one_step_away(seed):
    rng = np.random.default_rng(seed)
    sets = [each | {1} for each in random_sets(rng, np.arange(2, 9), 30) if len(each) < 4]
    weights = rng.normal(size=len(sets))
    table = node_table(sets, weights, 9, required=[1])
    table.groups = rows_of([{7, 8}], 2)
    table.set_near(np.arange(9) < 5)
    shrink, near, wide = rng.integers(len(sets), size=(3, 4))
    floors = {sets[row] - {parent}: -np.inf for row in shrink for parent in sets[row] - {1}}
    floors |= {sets[row] | {option}: -np.inf for row in [*near, *wide] for option in (2, 3, 4)}
    floors |= {sets[row] | {7, 8}: -np.inf for row in wide}
    for row, option in itertools.product(wide, range(5, 9)):
        larger = sets[row] | {option}
        floors[larger] = min(floors.get(larger, np.inf), weights[row] - 7)
    expected = {each: floor for each, floor in floors.items() if len(each) < 5 and each not in sets}
    proposal = table.neighbours(shrink, near, wide, 7.0)
    assert len(proposal.floors) == len(expected)
    assert dict(zip(sets_of(proposal.parents), proposal.floors, strict=True)) == expected
    assert not len(table.neighbours(shrink, near, wide, 7.0).floors)


@given(values=st.lists(st.integers(0, 4), max_size=9), count=st.integers(0, 10))
def test_the_largest_values_are_those_of_a_stable_sort(values, count):
    expected = sorted(sorted(range(len(values)), key=lambda at: -values[at])[:count])
    assert np.flatnonzero(largest(np.array(values, float), count)).tolist() == expected


def test_batches_score_as_they_do_alone():
    table = medley(0)
    table["set"] = np.resize(["ill", "none", "none"], len(table))
    cache, rng = md.score_cache(table, max_parents=1, interventions="set"), np.random.default_rng(0)
    scorer, count = scorer_for(cache.dataset, cache.record.model), len(cache.nodes)
    batches = [(v, rows_of(random_sets(rng, np.delete(range(count), v), 9))) for v in range(count)]
    batches.insert(2, (0, batches[0][1][:0]))
    with Workers(scorer, 1) as workers:
        found = BatchScorer(scorer, workers).score(batches)
    for scores, batch in zip(found, batches, strict=True):
        assert scores == pytest.approx(scorer.score(*batch), abs=1e-7)


def test_the_screen_of_pairs_finds_every_one_with_a_merit():
    rng, count = np.random.default_rng(0), 9
    table = pd.DataFrame(rng.normal(size=(300, count)))
    for first, noise in ((0, 0.1), (3, 0.3), (6, 0.5)):
        table[first + 1] = table[first] + noise * table[first + 1]
        table[first + 2] += (table[first + 1] - table[first]) / noise
    cache, price = md.score_cache(table, score="bge", max_parents=2), math.log(count)
    scorer = scorer_for(cache.dataset, cache.record.model)
    with Workers(scorer, 1) as workers:
        rules = Constraints.parse(2).resolve(cache.nodes)
        found = screen_pairs(scorer, rules, np.zeros((count, count)), workers)
    for child in range(count):
        expected = set()
        for pair in itertools.combinations(np.delete(range(count), child).tolist(), 2):
            both, *alone = (
                cache.local_score(child, each) - cache.local_score(child)
                for each in (pair, pair[:1], pair[1:])
            )
            if joint_merit(both - 2 * price + math.log(2), max(alone) - price) > 1:
                expected.add(frozenset(pair))
        assert set(sets_of(found[child])) == expected
    assert sum(map(len, found)) >= 2


@settings(max_examples=20)
@given(seed=seeds, count=st.sampled_from([1, 64, 513, 1100]), spread=st.sampled_from([2, 900]))
def test_a_scan_weighs_the_sets_in_any_number_of_contexts(seed, count, spread):
    rng = np.random.default_rng(seed)
    sets = rows_of([s for size in range(4) for s in itertools.combinations(range(7), size)])
    weights = rng.normal(size=len(sets)) * spread
    allowed = np.vstack([rng.random((7, count)) < np.sort(rng.random(count)), np.ones(count, bool)])
    packed = np.packbits(np.pad(allowed, ((0, 0), (0, -count % 64))), axis=1, bitorder="little")
    own = np.where(allowed[sets].all(axis=1), weights[:, None], -np.inf)
    below = own - own.max(axis=0)
    for depth in 0.0, 3.0:
        best, masses = masses_in(packed.view(np.int64), sets, weights, np.argsort(-weights), depth)
        assert best.tolist() == sorted(set(own.argmax(axis=0)), key=lambda row: -weights[row])
    assert masses == pytest.approx(np.where(below >= -3, np.exp(below), 0).sum(axis=1))


@given(seed=seeds, count=st.sampled_from([0, 7, 2000]), distinct=st.sampled_from([1, 30, 2**50]))
def test_the_falling_order_is_that_of_a_stable_sort(seed, count, distinct):
    values = np.random.default_rng(seed).integers(distinct, size=count).astype(float)
    assert falling_order(values).tolist() == sorted(range(count), key=lambda at: -values[at])
