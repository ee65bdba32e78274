import contextlib
from itertools import permutations

import pytest
from hypothesis import given, settings

import mcmcdag as md
from mcmcdag.datasets import asia
from tests.search.naive import caches, gaussian_table, random_cache, weight


def neighbours(cache, dag):
    """The weight of each allowed graph that is one change away."""
    for edge in permutations(dag.nodes, 2):
        changes = [dag.remove_edge, dag.reverse_edge] if edge in dag.edges else [dag.add_edge]
        for change in changes:
            with contextlib.suppress(md.InputError):
                yield weight(cache, change(*edge)), change(*edge)


@settings(max_examples=25)
@given(caches(1, 7))
def test_every_start_ends_at_a_local_optimum(cache):
    plain, tabu = (md.hill_climb(cache, start="empty", tabu=tabu) for tabu in (0, 10))
    default = md.hill_climb(cache)
    for found in plain, tabu, default:
        assert found.score == pytest.approx(weight(cache, found), abs=1e-8)
        assert all(score < found.score + 1e-6 for score, _ in neighbours(cache, found))
    assert plain.score <= tabu.score
    assert default.score == pytest.approx(md.best_dag(cache).score, abs=1e-6)
    assert not default.proven


@pytest.mark.parametrize("seed", range(5))
def test_a_plain_climb_is_steepest_ascent(seed):
    cache = random_cache(6, seed)
    dag = start = md.DAG([("n0", "n1"), ("n1", "n2")], nodes=cache.nodes)
    while (step := max(neighbours(cache, dag), key=lambda each: each[0]))[0] > weight(cache, dag):
        dag = step[1]
    assert md.hill_climb(cache, start=start, tabu=0) == dag


def test_tabu_and_restarts_escape_local_optima():
    problems = [random_cache(7, seed) for seed in range(8)]
    plain, tabu, restarted = (
        sum(md.hill_climb(cache, start="empty", **options).score for cache in problems)
        for options in ({"tabu": 0}, {"tabu": 10}, {"restarts": 1})
    )
    assert plain < tabu < restarted


def test_a_table_gives_one_answer():
    table = gaussian_table(12, 200, 0)
    assert md.hill_climb(table) == md.hill_climb(md.score_cache(table))


def test_alarm_reaches_the_optimum(shared):
    cache = md.score_cache(shared / "data" / "alarm.csv", score="bdeu", prior="uniform")
    assert md.hill_climb(cache).score == pytest.approx(-54656.1141, abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_k2_adds_the_best_parent_until_none_helps(seed):
    cache = random_cache(7, seed)
    order = cache.nodes[::-1]
    found = md.k2_search(cache, order)
    for place, node in enumerate(order):
        own = set()
        while len(own) < 3:
            options = [own, *(own | {parent} for parent in order[:place])]
            if own == (own := max(options, key=lambda each: cache.local_score(node, each))):
                break
        assert set(found.parents(node)) == own


def test_constraints_hold_in_every_search():
    cache = md.score_cache(asia(), retain=[("asia", "dysp")], ban=[("lung", "either")])
    climbs = [md.hill_climb(cache, start=start) for start in ("order", "empty")]
    for found in [*climbs, md.best_dag(cache), md.k2_search(cache, cache.nodes)]:
        assert ("asia", "dysp") in found.edges
        assert ("lung", "either") not in found.edges
    with pytest.raises(md.InputError, match="'dysp' has a node that comes after"):
        md.k2_search(cache, cache.nodes[::-1])


@pytest.mark.parametrize(
    ("search", "options", "message"),
    [
        (md.hill_climb, {"tabu": -1}, "tabu"),
        (md.hill_climb, {"start": "emtpy"}, "Did you mean 'empty'"),
        (md.k2_search, {"order": ["n0"]}, "'n1' 0 times"),
        (md.k2_search, {"order": ["n0", "n1", "n0"]}, "'n0' 2 times"),
        (md.k2_search, {"order": ["n0", "n11"]}, "Did you mean 'n1'"),
        (md.k2_search, {"order": {"n0", "n1"}}, "list"),
        (md.best_dag, {"max_time": 0}, "max_time"),
    ],
)
def test_bad_options(search, options, message):
    with pytest.raises(md.InputError, match=message):
        search(random_cache(2, 0), **options)
