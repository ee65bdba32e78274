import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp

import mcmcdag as md
from mcmcdag.formats.netcdf import read_netcdf
from mcmcdag.mcmc.lattice.annealing import anneal
from mcmcdag.mcmc.lattice.orders import build_lattice, draw_orders
from mcmcdag.mcmc.lattice.sums import rank_sets, scan_sets
from mcmcdag.mcmc.moves.lattice import GraphLaw, find_cover, new_paths, propose_graph
from mcmcdag.sampling import lattice_trial, runner, tuning
from tests.mcmc.harness import (
    as_cache,
    edge_misfit,
    enumerate_posterior,
    misfit,
    random_scores,
    sample_quietly,
)

quick = settings(max_examples=15, deadline=None, derandomize=True)
ONLY_LATTICE = {"moves": {"mc3": 1, "lattice": 1}, "temperatures": 1}


def ranked_sets(cache):
    return rank_sets(cache.families, cache.log_weights, np.arange(len(cache.nodes)))


@quick
@given(st.integers(0, 10**6), st.sampled_from([1.0, 4.0, 900.0]))
def test_a_scan_adds_the_sets_that_a_filter_finds(seed, spread):
    cache, rng = (
        as_cache(random_scores(seed, spread=spread, nodes="abcdefghi")),
        np.random.default_rng(seed),
    )
    ranked = ranked_sets(cache)
    for node, allowed in rng.integers([9, 512], size=(30, 2)):
        allowed &= ~(1 << node)
        own = (cache.families.children == node) & (ranked.masks & ~allowed == 0)
        weights = cache.log_weights[own]
        log_sum, floor, _ = scan_sets(ranked, node, allowed, np.inf)
        assert floor == pytest.approx(weights.max() - 15)
        assert log_sum == pytest.approx(logsumexp(weights[weights >= floor]), abs=1e-9)


def order_weight(scores, nodes, order):
    """The log weight of the best graph that an order allows."""
    best = dict.fromkeys(nodes, -np.inf)
    place = {nodes[node]: turn for turn, node in enumerate(order)}
    for (node, parents), score in scores.items():
        if all(place[parent] < place[node] for parent in parents):
            best[node] = max(best[node], score)
    return sum(best.values())


@pytest.mark.parametrize(("temperature", "right"), [(2.0, True), (1.5, False)])
def test_annealing_at_one_temperature_draws_orders_by_their_best_graphs(temperature, right):
    scores = random_scores(3, retain=[("a", "c")])
    cache, orders = as_cache(scores), list(itertools.permutations(range(4)))
    weights = np.array([order_weight(scores, cache.nodes, order) for order in orders])
    starts, stream = np.tile(np.arange(4), (20_000, 1)), np.ones(1, np.uint64)
    drawn, _ = anneal(ranked_sets(cache), starts, np.full((20_000, 12), temperature), 1, stream)
    counts = (drawn == np.array(orders)).all(axis=2).sum(axis=0)
    allowed, chances = weights > -np.inf, np.exp(weights / 2 - logsumexp(weights / 2))
    assert not counts[~allowed].any()
    assert (stats.chisquare(counts[allowed], 20_000 * chances[allowed]).pvalue > 1e-4) == right


@quick
@given(st.integers(0, 10**6))
def test_annealing_keeps_track_of_the_best_graph_across_words(seed):
    scores = random_scores(seed, nodes="abcdefghi", retain=[("a", "e")], ban=[("b", "c")])
    cache, starts = as_cache(scores), np.tile(np.arange(9), (5, 1))
    stream = np.full(1, seed, np.uint64)
    drawn, weights = anneal(ranked_sets(cache), starts, np.full((5, 3), 9.0), 1, stream)
    assert weights == pytest.approx([order_weight(scores, cache.nodes, own[0]) for own in drawn])


def test_orders_from_the_lattice_are_whole_and_allowed():
    cache = as_cache(random_scores(1, nodes="abcdef", retain=[("e", "b")]))
    weighed = build_lattice(ranked_sets(cache), np.arange(64))
    orders = draw_orders(weighed, 2000, np.random.default_rng(0))
    assert (np.sort(orders) == np.arange(6)).all()
    places = np.argsort(orders)
    assert (places[:, 4] < places[:, 1]).all()
    assert weighed.log_evidence == pytest.approx(md.exact_posterior(cache).log_evidence, abs=0.5)


def random_law(problem, lacking=(0b0010, 0b0101, 0b1101), idle=0):
    """A law on the last four nodes that lacks some sets, with tilts drawn at random."""
    tilts = np.pad(np.random.default_rng(0).normal(0, 0.5, (4, 4)), (idle, 0))
    live = np.setdiff1d(np.arange(16), np.array(lacking, int)) << idle | (1 << idle) - 1
    sets = np.union1d(live, (1 << np.arange(idle + 1)) - 1)
    ranked = lattice_trial.tilted_sets(problem, np.arange(4 + idle), tilts)
    return GraphLaw(tilts, ranked, build_lattice(ranked, sets).lattice)


@pytest.mark.parametrize("spread", [1.5, 6.0])
def test_graphs_are_proposed_by_their_weight_times_their_cover(spread, monkeypatch):
    problems = []
    monkeypatch.setattr(tuning, "search_lattice", lambda problem, *_: problems.append(problem))
    sample_quietly(as_cache(random_scores(7, spread=spread)), **ONLY_LATTICE, draws=1, seed=1)
    problem, stream = problems[0], np.ones(1, np.uint64)
    law, drawn = random_law(problem), np.empty((20_000, 4), np.int32)
    for graph in drawn:
        propose_graph(law, graph, stream)
    own_rows = map(range, problem.families.offsets[:-1], problem.families.offsets[1:])
    graphs = np.array(list(itertools.product(*own_rows)), np.int32)
    covers = np.array([find_cover(law, graph, new_paths(law))[0] for graph in graphs])
    chances = np.exp(problem.log_weights[graphs].sum(axis=1) + covers)
    assert np.log(chances.sum()) == pytest.approx(build_lattice(law.ranked, law.lattice.sets)[2])
    expected = len(drawn) * chances / chances.sum()
    common = np.flatnonzero(expected > 30)
    counts = np.array([(drawn == graph).all(axis=1).sum() for graph in graphs[common]])
    assert (np.abs(counts - expected[common]) < 4.5 * np.sqrt(expected[common])).all()


@pytest.mark.parametrize("right", [True, False])
def test_the_move_is_right_on_a_tilted_lattice_that_lacks_sets(right, monkeypatch):
    def search(problem, *_):
        law = random_law(problem)
        return law if right else law._replace(tilts=0.5 * law.tilts), 2.5

    monkeypatch.setattr(tuning, "search_lattice", search)
    scores = random_scores(7)
    post = sample_quietly(as_cache(scores), **ONLY_LATTICE, draws=30_000, thin=10, seed=1)
    assert 0.1 < (post.run.accepted / post.run.proposed)[:, 1].mean() < 0.9
    assert (misfit(post, enumerate_posterior(scores)) < 1) == right


@pytest.mark.parametrize("constraints", [{}, {"retain": [("b", "d")], "ban": [("a", "b")]}])
def test_the_move_is_right_on_a_lattice_of_some_of_the_nodes(constraints, monkeypatch):
    def search(problem, *_):
        ranked = lattice_trial.tilted_sets(problem, np.array([0, 2, 3]), np.zeros((3, 3)))
        return GraphLaw(np.zeros((3, 3)), ranked, build_lattice(ranked, np.arange(8)).lattice), 2.0

    monkeypatch.setattr(tuning, "search_lattice", search)
    scores = random_scores(7, **constraints)
    post = sample_quietly(as_cache(scores), **ONLY_LATTICE, draws=30_000, thin=10, seed=1)
    assert (post.run.accepted / post.run.proposed)[:, 1].mean() > 0.1
    assert misfit(post, enumerate_posterior(scores)) < 1


def dense_cache():
    rng = np.random.default_rng(3)
    # Every column depends on every other, so that no three parents are enough.
    values = rng.normal(size=(500, 3)) @ rng.normal(size=(3, 16)) + rng.normal(size=(500, 16))
    return md.score_cache(pd.DataFrame(values).add_prefix("a"), score="bge", max_parents=3)


def dense_scores():
    frame = dense_cache().to_frame()
    return {(row.node, tuple(row.parents)): row.score for row in frame.itertuples()}


def test_a_dense_posterior_with_high_barriers_matches_the_exact_one():
    cache = dense_cache()
    post = sample_quietly(cache, draws=1000, thin=30, burn_in=6000, seed=1)
    assert post.run.accepted[:, -1].sum() > 0.2 * post.run.proposed[:, -1].sum()
    assert edge_misfit(post, md.exact_posterior(cache).edge_probabilities()) < 1


def test_the_last_of_63_nodes_has_its_bit(monkeypatch):
    scores = random_scores(7)
    cache = as_cache({(f"idle{place}", ()): 0.0 for place in range(59)} | scores)
    monkeypatch.setattr(tuning, "search_lattice", lambda own, *_: (random_law(own, (), 59), 1.0))
    post = sample_quietly(cache, **ONLY_LATTICE, draws=10_000, thin=10, burn_in=2_000, seed=1)
    assert misfit(post, enumerate_posterior(scores)) < 1


def test_a_mode_too_broad_to_list_is_not_drained():
    """Half the mass is in one graph. In the other half, 18 nodes each pick one of 10 parents."""
    path, loose = [f"s{place}" for place in range(10)], [f"l{place}" for place in range(18)]
    scores = {(path[0], ()): 0.0} | {(b, (a,)): 0.0 for a, b in itertools.pairwise(path)}
    scores |= {("hub", ()): 0.0, ("hub", tuple(loose)): 18 * np.log((np.exp(8) + 10) / 10)}
    scores |= {(node, (parent,)): 0.0 for node in loose for parent in path}
    scores |= {(node, ("hub",)): 8.0 for node in loose}
    post = sample_quietly(as_cache(scores), draws=1000, thin=200, seed=1)
    assert not post.converged or post.edge("l0", "hub").mean() == pytest.approx(0.5, abs=0.05)
    assert post.edge("l0", "hub").mean() > 0


def test_hot_rungs_stay_for_a_block_that_the_lattice_leaves_out(monkeypatch):
    spans, search = [], tuning.search_lattice

    def spy(problem, segment, nodes, *others):
        spans.append(len(nodes))
        return search(problem, segment, nodes, *others)

    monkeypatch.setattr(tuning, "search_lattice", spy)
    alone = {("x", ()): 0.0, ("y", ()): 0.0}
    for others, hot in [(alone, False), (alone | {("y", ("x",)): 9.0}, True)]:
        post = sample_quietly(as_cache(dense_scores() | others), draws=20, thin=10, seed=1)
        assert set(spans) == {16}
        assert (len(post.run.ladder) > 1) == hot


def test_a_node_with_many_rival_parents_is_in_the_lattice():
    """r causes six nodes, and u is a child of any one. r gains from u, which closes a cycle."""
    six = [f"a{place}" for place in range(6)]
    scores = {
        (node, (*parents, "r") if node in six else parents): score
        for (node, parents), score in dense_scores().items()
    }
    scores |= {("r", ()): 0.0, ("r", ("u",)): 12.0, ("u", ()): 0.0}
    cache = as_cache(scores | {("u", (parent,)): 25.0 for parent in six})
    post = sample_quietly(cache, draws=1000, thin=10, seed=1)
    assert post.run.accepted[:, -1].sum() > 0.2 * post.run.proposed[:, -1].sum()
    assert edge_misfit(post, md.exact_posterior(cache).edge_probabilities()) < 1


def test_annealing_copes_with_gaps_that_swallow_the_temperature():
    scores = random_scores(3) | {("a", ()): -1e30}
    cache, stream = as_cache(scores), np.ones(1, np.uint64)
    starts = np.tile(np.arange(4), (50, 1))
    drawn, _ = anneal(ranked_sets(cache), starts, np.ones((50, 3)), 1, stream)
    assert (np.sort(drawn) == np.arange(4)).all()
    assert (drawn[:, 0, 0] != 0).all()


def test_a_run_resumes_with_its_tilted_lattice_and_aimed_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "_SLOW_SWEEPS", 0)
    monkeypatch.setattr(tuning, "ladder_work", lambda *_: np.inf)
    cache, path = dense_cache(), tmp_path / "run.nc"
    options = {"draws": 40, "thin": 10, "seed": 1}
    unbroken, show = sample_quietly(cache, **options), runner.Runner._show

    def interrupt(self):
        if self.state.tries and self.state.step:
            raise KeyboardInterrupt
        show(self)

    with monkeypatch.context() as patch:
        patch.setattr(runner.Runner, "_show", interrupt)
        sample_quietly(cache, checkpoint=path, **options)
    saved = read_netcdf(path).groups["run"]
    assert saved["tilts"].to_numpy().any()
    assert saved["partners"].size
    resumed = sample_quietly(cache, checkpoint=path, **options)
    np.testing.assert_array_equal(resumed.draws.choices, unbroken.draws.choices)


def test_workers_that_hold_a_large_lattice_give_the_same_draws(monkeypatch):
    options = {"moves": {"block": 1, "lattice": 0.1}, "draws": 40, "thin": 10, "seed": 1}
    with monkeypatch.context() as patch:
        patch.setattr(runner, "_SMALL_LATTICE", np.inf)
        sent_along = sample_quietly(dense_cache(), **options)
    monkeypatch.setattr(runner, "_SMALL_LATTICE", 0)
    with ThreadPoolExecutor(2) as executor:
        held = sample_quietly(dense_cache(), executor=executor, **options)
    assert held.run.accepted[:, -1].all()
    np.testing.assert_array_equal(held.draws.choices, sent_along.draws.choices)
