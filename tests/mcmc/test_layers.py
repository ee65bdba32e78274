import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

import mcmcdag as md
from mcmcdag.mcmc.lattice.layers import count_arcs, every_layer, layers_of, weigh_layers
from mcmcdag.mcmc.lattice.orders import build_lattice, draw_orders
from mcmcdag.mcmc.lattice.sums import rank_sets, scan_sets
from mcmcdag.sampling import layer_search, stages
from tests.mcmc.harness import (
    as_cache,
    edge_misfit,
    enumerate_posterior,
    misfit,
    random_scores,
    sample_quietly,
)

quick = settings(max_examples=15, deadline=None, derandomize=True)
ONLY_LAYERS = {"moves": {"mc3": 1, "layers": 1}, "temperatures": 1}


def ranked_sets(cache):
    return rank_sets(cache.families, cache.log_weights)


@quick
@given(st.integers(0, 10**6), st.sampled_from([1.0, 4.0, 900.0]))
def test_a_scan_adds_the_sets_that_a_filter_finds(seed, spread):
    cache, rng = (
        as_cache(random_scores(seed, spread=spread, nodes="abcdefghi")),
        np.random.default_rng(seed),
    )
    ranked = ranked_sets(cache)
    for node, allowed, needed in rng.integers([9, 512, 512], size=(30, 3)):
        allowed &= ~(1 << node)
        needed &= allowed * rng.integers(2)
        own = (cache.families.children == node) & (ranked.masks & ~allowed == 0)
        weights = cache.log_weights[own & ((ranked.masks & needed != 0) | (needed == 0))]
        log_sum, floor, _ = scan_sets(ranked, node, allowed, needed, np.inf)
        assert floor == pytest.approx(weights.max() - 10)
        assert log_sum == pytest.approx(logsumexp(weights[weights >= floor]), abs=1e-9)


@quick
@given(st.integers(0, 10**6), st.booleans())
def test_all_layers_together_give_the_exact_evidence(seed, constrained):
    constraints = {"ban": [("b", "a")], "retain": [("a", "d")]} if constrained else {}
    cache = as_cache(random_scores(seed, nodes="abcdef", spread=1.0, **constraints))
    weighed = weigh_layers(ranked_sets(cache), every_layer(6))
    assert weighed.log_evidence == pytest.approx(md.exact_posterior(cache).log_evidence, abs=1e-4)
    assert weighed.visits[weighed.layers.through == 63].sum() == pytest.approx(1)


def test_layers_are_the_roots_of_what_is_left():
    # a -> b -> d, a -> d, and c alone.
    found = layers_of(np.array([[0b0000, 0b0001, 0b0000, 0b0011]]))
    assert found.tolist() == [[0b0000, 0b0101], [0b0101, 0b0111], [0b0111, 0b1111]]


def test_orders_from_the_lattice_are_whole_and_allowed():
    cache = as_cache(random_scores(1, nodes="abcdef", retain=[("e", "b")]))
    weighed = build_lattice(ranked_sets(cache), np.arange(64))
    orders = draw_orders(weighed, 2000, np.random.default_rng(0))
    assert (np.sort(orders) == np.arange(6)).all()
    places = np.argsort(orders)
    assert (places[:, 4] < places[:, 1]).all()
    assert weighed.log_evidence == pytest.approx(md.exact_posterior(cache).log_evidence, abs=0.5)


@pytest.mark.parametrize(("power", "right"), [(1.0, True), (0.7, False)])
def test_the_move_is_right_when_only_some_layers_are_listed(power, right, monkeypatch):
    def some_layers(problem, *_):
        ranked = rank_sets(problem.families, power * problem.log_weights)
        bounds = every_layer(4)
        return weigh_layers(ranked, bounds[np.arange(len(bounds)) % 5 > 0]).layers

    monkeypatch.setattr(stages, "search_layers", some_layers)
    scores = random_scores(7)
    post = sample_quietly(as_cache(scores), **ONLY_LAYERS, draws=30_000, thin=10, seed=1)
    assert 0.1 < (post.run.accepted / post.run.proposed)[:, 1].mean() < 0.8
    assert (misfit(post, enumerate_posterior(scores)) < 1) == right


def test_a_dense_posterior_with_high_barriers_matches_the_exact_one():
    rng = np.random.default_rng(3)
    # Every column depends on every other, so that no three parents are enough.
    values = rng.normal(size=(500, 3)) @ rng.normal(size=(3, 16)) + rng.normal(size=(500, 16))
    cache = md.score_cache(pd.DataFrame(values), score="bge", max_parents=3)
    post = sample_quietly(cache, draws=1000, thin=30, burn_in=6000, seed=1)
    assert post.run.accepted[:, -1].sum() > 0.2 * post.run.proposed[:, -1].sum()
    assert edge_misfit(post, md.exact_posterior(cache).edge_probabilities()) < 1


def test_the_last_of_63_nodes_has_its_bit(monkeypatch):
    scores, idle = random_scores(7), (1 << 59) - 1
    cache = as_cache({(f"idle{place}", ()): 0.0 for place in range(59)} | scores)
    bounds = every_layer(4) << 59
    layers = weigh_layers(ranked_sets(cache), np.where(bounds, bounds | idle, 0)).layers
    monkeypatch.setattr(stages, "search_layers", lambda *_: layers)
    post = sample_quietly(cache, **ONLY_LAYERS, draws=10_000, thin=10, burn_in=2_000, seed=1)
    assert misfit(post, enumerate_posterior(scores)) < 1


def test_a_mode_too_broad_to_list_is_not_drained():
    """Half the mass is in one graph. In the other half, 18 nodes each pick one of 10 layers."""
    path, loose = [f"s{place}" for place in range(10)], [f"l{place}" for place in range(18)]
    scores = {(path[0], ()): 0.0} | {(b, (a,)): 0.0 for a, b in itertools.pairwise(path)}
    scores |= {("hub", ()): 0.0, ("hub", tuple(loose)): 18 * np.log((np.exp(8) + 10) / 10)}
    scores |= {(node, (parent,)): 0.0 for node in loose for parent in path}
    scores |= {(node, ("hub",)): 8.0 for node in loose}
    post = sample_quietly(as_cache(scores), draws=1000, thin=200, seed=1)
    assert not post.converged or post.edge("l0", "hub").mean() == pytest.approx(0.5, abs=0.05)
    assert post.edge("l0", "hub").mean() > 0


def test_arcs_stay_few_where_every_layer_could_follow_every_other(monkeypatch):
    scores = {("a", ()): 0.0, ("y", ("a",)): 0.0, ("z", ("y",)): 0.0}
    for place in range(14):
        scores |= {(f"b{place}", parents): 0.0 for parents in [(), ("a",)]}
        scores |= {(f"c{place}", (parent,)): 0.0 for parent in "yz"}
    arcs = []

    def counted(ranked, bounds):
        arcs.append(count_arcs(bounds))
        return weigh_layers(ranked, bounds)

    monkeypatch.setattr(layer_search, "weigh_layers", counted)
    sample_quietly(as_cache(scores), draws=10, seed=1)
    assert 0 < max(arcs) < 5_000_000
