import itertools
from collections import Counter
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
from mcmcdag.mcmc.lattice.sums import UNLINKED, rank_sets, scan_sets
from mcmcdag.mcmc.moves.lattice import GraphLaw, find_cover, new_paths, propose_graph
from mcmcdag.sampling import runner, tuning
from mcmcdag.sampling.lattice import trial
from mcmcdag.search.starts import random_graph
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
        last_nodes, chances = rng.permutation(9)[:3].astype(np.int8), rng.dirichlet(np.ones(3))
        factors = np.where(ranked.masks[own, None] >> last_nodes & 1, 1, UNLINKED) @ chances
        log_sum, floor, _ = scan_sets(ranked, node, allowed, last_nodes, chances, np.inf)
        assert floor == pytest.approx(weights.max() - 15)
        assert log_sum == pytest.approx(
            logsumexp(weights, b=factors * (weights >= floor)), abs=1e-9
        )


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


def partial_law(problem, lacking=(0b0010, 0b0101, 0b1101), idle=0):
    """A law on the last four nodes that lacks some sets."""
    live = np.setdiff1d(np.arange(16), np.array(lacking, int)) << idle | (1 << idle) - 1
    sets = np.union1d(live, (1 << np.arange(idle + 1)) - 1)
    ranked = trial.ranked_sets(problem, np.arange(4 + idle))
    return GraphLaw(ranked, build_lattice(ranked, sets).lattice)


def planned(law, tries):
    return law, trial.Plan(tries, covered=0.0, try_work=0.0, work=0.0)


@quick
@given(st.integers(0, 10**6))
def test_a_cover_is_the_discounted_count_of_the_listed_orders_that_a_graph_fits(seed):
    cache, rng = (
        as_cache(random_scores(seed, spread=0.5, nodes="abcdef")),
        np.random.default_rng(seed),
    )
    ranked = ranked_sets(cache)
    sets = np.union1d(rng.permutation(64)[:50], (1 << np.arange(7)) - 1)
    law = GraphLaw(ranked, build_lattice(ranked, sets).lattice)
    paths = new_paths(law)
    for _ in range(4):
        graph = random_graph(cache.families, rng).astype(np.int32)
        parents, total = [set(row[row >= 0]) for row in cache.families.parents[graph]], 0.0
        for order in itertools.permutations(range(6)):
            fits = all(parents[node] <= set(order[:turn]) for turn, node in enumerate(order))
            if fits and np.isin(np.cumsum(1 << np.array(order)), sets).all():
                linked = sum(before in parents[node] for before, node in itertools.pairwise(order))
                total += UNLINKED ** (6 - linked)
        assert np.exp(find_cover(law, graph, paths)[0]) == pytest.approx(total)


def test_likely_graphs_have_much_the_same_cover_though_not_as_many_orders():
    cache = dense_cache()
    ranked, stream = ranked_sets(cache), np.ones(1, np.uint64)
    law = GraphLaw(ranked, build_lattice(ranked, np.arange(2**16)).lattice)
    graph, paths, covers, orders = np.empty(16, np.int32), new_paths(law), [], []
    for _ in range(100):
        propose_graph(law, graph, stream)
        covers.append(find_cover(law, graph, paths)[0])
        counts = Counter({0: 1})
        for _ in range(16):
            before, counts = counts, Counter()
            for (placed, count), node in itertools.product(before.items(), range(16)):
                if not placed >> node & 1 and not ranked.masks[graph[node]] & ~placed:
                    counts[placed | 1 << node] += count
        orders.append(np.log(counts.total()))
    assert np.std(covers) < 0.5 * np.std(orders)


@pytest.mark.parametrize("spread", [1.5, 6.0])
def test_graphs_are_proposed_by_their_weight_times_their_cover(spread, monkeypatch):
    problems = []
    monkeypatch.setattr(tuning, "search_lattice", lambda problem, *_: problems.append(problem))
    sample_quietly(as_cache(random_scores(7, spread=spread)), **ONLY_LATTICE, draws=1, seed=1)
    problem, stream = problems[0], np.ones(1, np.uint64)
    law, drawn = partial_law(problem), np.empty((20_000, 4), np.int32)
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
def test_the_move_is_right_on_a_lattice_that_lacks_sets(right, monkeypatch):
    def search(problem, *_):
        ranked, lattice = law = partial_law(problem)
        skewed = GraphLaw(ranked, lattice._replace(log_sums=lattice.log_sums - 0.2))
        return planned(law if right else skewed, 2.5)

    monkeypatch.setattr(tuning, "search_lattice", search)
    scores = random_scores(7)
    post = sample_quietly(as_cache(scores), **ONLY_LATTICE, draws=30_000, thin=10, seed=1)
    assert 0.1 < (post.run.accepted / post.run.proposed)[:, 1].mean() < 0.9
    assert (misfit(post, enumerate_posterior(scores)) < 1) == right


@pytest.mark.parametrize("constraints", [{}, {"retain": [("b", "d")], "ban": [("a", "b")]}])
def test_the_move_is_right_on_a_lattice_of_some_of_the_nodes(constraints, monkeypatch):
    def search(problem, *_):
        ranked = trial.ranked_sets(problem, np.array([0, 2, 3]))
        return planned(GraphLaw(ranked, build_lattice(ranked, np.arange(8)).lattice), 2.0)

    monkeypatch.setattr(tuning, "search_lattice", search)
    scores = random_scores(7, **constraints)
    post = sample_quietly(as_cache(scores), **ONLY_LATTICE, draws=30_000, thin=10, seed=1)
    assert (post.run.accepted / post.run.proposed)[:, 1].mean() > 0.1
    assert misfit(post, enumerate_posterior(scores)) < 1


def confined_misfit(monkeypatch, steps=5):
    """The misfit of a run whose lattice has one order, and the share of its moves accepted."""

    def search(problem, *_):
        return planned(partial_law(problem, np.setdiff1d(np.arange(16), [0, 1, 3, 7, 15])), 1.0)

    monkeypatch.setattr(tuning, "search_lattice", search)
    monkeypatch.setattr(tuning, "confined_steps", lambda *_: steps)
    scores, moves = random_scores(7), {"mc3": 2, "rev": 0.01, "lattice": 1}
    post = sample_quietly(
        as_cache(scores), moves=moves, temperatures=1, draws=30_000, thin=30, seed=1
    )
    accepted = (post.run.accepted / post.run.proposed)[:, -1].mean()
    return misfit(post, enumerate_posterior(scores)), accepted


def test_steps_among_the_graphs_without_cover_keep_the_posterior(monkeypatch):
    (error, accepted), (_, plain) = confined_misfit(monkeypatch), confined_misfit(monkeypatch, 0)
    assert error < 1
    assert accepted > plain + 0.3


def test_lattice_moves_come_at_even_intervals():
    options = {"moves": {"mc3": 3, "lattice": 1}, "temperatures": 1}
    post = sample_quietly(as_cache(random_scores(7)), **options, draws=400, thin=1, seed=1)
    np.testing.assert_array_equal(post.run.proposed, [[300, 100]] * 4)
    assert set(np.nonzero(post.run.jumps == 1)[1] % 4) == {3}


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
    monkeypatch.setattr(
        tuning, "search_lattice", lambda own, *_: planned(partial_law(own, (), 59), 1.0)
    )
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


def test_a_lattice_whose_jumps_fail_on_the_other_nodes_gives_way_to_one_of_all(monkeypatch):
    monkeypatch.setattr(tuning, "find_parts", lambda *_: (np.arange(12), False))
    monkeypatch.setattr(tuning, "_SLOW_SWEEPS", 0)
    monkeypatch.setattr(tuning, "ladder_work", lambda *_: np.inf)
    monkeypatch.setattr(tuning, "_has_stranded_chain", lambda state: state.searches == 1)
    cache = dense_cache()
    post = sample_quietly(cache, draws=1000, thin=10, seed=1)
    assert post.run.accepted[:, -1].sum() > 0.5 * post.run.proposed[:, -1].sum()
    assert edge_misfit(post, md.exact_posterior(cache).edge_probabilities()) < 1
    monkeypatch.setattr(tuning, "may_gain", lambda _, nodes, *others: len(nodes) < 16)
    left, show = [], runner.Runner._show
    monkeypatch.setattr(runner.Runner, "_show", lambda own: left.append(own.state) or show(own))
    narrow = sample_quietly(cache, draws=100, thin=10, seed=1)
    assert len(left[-1].law.ranked.nodes) == 12
    assert narrow.run.accepted[:, -1].sum() < 0.03 * narrow.run.proposed[:, -1].sum()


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


def test_a_run_resumes_with_its_lattice_and_aimed_blocks(tmp_path, monkeypatch):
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
    assert read_netcdf(path).metadata["confined_steps"] > 0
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
