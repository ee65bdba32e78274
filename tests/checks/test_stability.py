import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcmcdag as md
from mcmcdag.checks import reruns
from mcmcdag.checks.claims import link_claims
from mcmcdag.checks.firmness import is_settled, judge
from mcmcdag.checks.original import original_cache
from mcmcdag.data.cases import CaseOptions
from mcmcdag.data.prepare import prepare_dataset
from tests.posterior.made import from_shares

pytestmark = pytest.mark.filterwarnings("error")


def collider(rows=600):
    """a -> c <- b, whose directions the data show; and d - e, whose direction they cannot."""
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 5)), columns=list("abcde"))
    return table.assign(c=table.eval("c + a - b"), e=table.eval("e + d"))


def run(table, **options):
    return md.sample(md.score_cache(table, **options), seed=1, precision=0.02)


@pytest.fixture(scope="module")
def post():
    return run(collider())


@pytest.fixture(scope="module")
def found(post):
    return md.stability(post, collider())


def test_a_collider_is_firm_and_a_lone_link_has_no_direction(found):
    assert set(found.firm_arrows) == {("a", "c"), ("b", "c")}
    assert {"".join(sorted(pair)) for pair in found.firm_links} == {"ac", "bc", "de"}
    assert "3 of 3 probable links, and 2 of 2 probable directions" in repr(found)


def test_a_link_that_one_row_makes_is_fragile():
    table = collider(100)[["a", "b"]]
    table.loc[0] = 30
    found = md.stability(run(table, score="bge"), table)
    link = found.table.iloc[0]
    assert (link["link"], found.firm_links) == ("fragile", [])
    assert link["probability"] > 0.99
    # Just one half of each pair has the row, and the default score's ranks tame it.
    assert 0.5 <= link["link_halves"] < 0.7
    assert link["link_models"] < 0.5


def test_the_halves_agree_with_scoring_those_rows_afresh():
    table = collider(120)
    cache = md.score_cache(table, score="bge")
    half = reruns.half_of(cache.dataset, 5, True)
    rows = table[table["a"].isin(half.columns[0])]
    wanted = md.exact_posterior(md.score_cache(rows, score="bge")).edge_probabilities()
    assert len(rows) == 60
    assert np.allclose(reruns.run_again(cache, reruns.Rerun(5, 30, True)).edges, wanted)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(4, 30))
def test_two_halves_share_out_whole_groups(seed, groups):
    table = collider(200).assign(herd=np.arange(200) % groups)
    data = prepare_dataset(table, cases=CaseOptions("herd", default_score=True))
    halves = [reruns.half_of(data, seed, second).columns[0] for second in (False, True)]
    first, second = (set(table["herd"][table["a"].isin(half)]) for half in halves)
    assert sorted(np.concatenate(halves)) == sorted(table["a"])
    assert not first & second
    assert abs(len(first) - len(second)) <= 1


def test_halves_are_fewer_where_each_costs_as_much_as_a_run():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 15)))
    small, large = md.score_cache(collider()), md.score_cache(wide, max_parents=1)
    slow = md.score_cache(collider(200_000))
    assert reruns.affordable_halves(small) == 96
    assert reruns.affordable_halves(large) == 8
    assert reruns.affordable_halves(slow) <= 12 < reruns.affordable_halves(slow, steps=10**6)


@pytest.mark.parametrize(
    ("shares", "in_models", "settled"),
    [
        ([1] * 8, 1, False),
        ([1] * 24, 1, True),
        ([1, 0.8] * 12, 1, False),
        ([1, 0.8] * 12, 0.5, True),
    ],
)
def test_halves_go_on_while_a_direction_is_near_its_threshold(shares, in_models, settled):
    halves, models = (
        np.array([[[share] * 2, [1 - share] * 2] for share in each])
        for each in (shares, [in_models])
    )
    assert is_settled(link_claims(from_shares("abc", {"ac bc": 9})), halves, models) == settled


def test_clear_findings_need_few_halves(found):
    assert 16 <= found.halves < 96


def test_the_halves_take_different_imputations():
    table = collider(200)
    data = md.score_cache(table.assign(c=table["c"].mask(table.index < 100))).dataset
    halves = [reruns.half_of(data, seed, False) for seed in range(8)]
    assert all(half.blank is None for half in halves)
    rows = {row for half in halves for row in zip(half.columns[0], half.columns[2], strict=True)}
    values = pd.DataFrame(list(rows)).groupby(0).size().reindex(table["a"]).to_numpy()
    assert np.nanmax(values[100:]) == 1 < np.nanmedian(values[:100])


def test_a_table_of_counts_is_halved_by_cases():
    table = pd.DataFrame({"x": list("aabb"), "y": list("cdcd"), "n": [4000, 1000, 1000, 4000]})
    data = md.score_cache(table, counts="n").dataset
    first, second = (reruns.half_of(data, 0, each).weights for each in (False, True))
    assert np.array_equal(first + second, data.weights)
    assert np.allclose(first / data.weights, 0.5, atol=0.06)


def test_sampled_reruns_agree_with_exact_ones(post, monkeypatch):
    exact = md.stability(post, collider(), halves=2).table
    monkeypatch.setattr(reruns, "_MOST_EXACT_NODES", 0)
    sampled = md.stability(post, collider(), halves=2, threads=2).table
    assert 0 < (sampled["arrow_halves"] - exact["arrow_halves"]).abs().max() < 0.12


def test_the_denser_prior_triples_the_odds_of_an_edge():
    cache = md.score_cache(collider(100)[["a", "b"]])
    before = md.exact_posterior(cache).edge_probabilities().to_numpy().sum()
    after = reruns.run_again(cache, reruns.Rerun(0, 30, model=reruns.DENSER)).edges.sum()
    assert after / (1 - after) == pytest.approx(3 * before / (1 - before))


def test_a_half_with_grown_parent_sets_agrees_with_one_that_has_them_all():
    table = collider(300).assign(f=lambda t: t.eval("a + c + d") + t["a"].to_numpy()[::-1])
    grown, whole = (md.score_cache(table, candidates=each) for each in (1, "all"))
    grown = grown.regrown()
    assert grown.negligible is not None
    found, wanted = (reruns.run_again(each, reruns.Rerun(3, 30)).edges for each in (grown, whole))
    assert np.allclose(found, wanted, atol=0.02)


def test_threads_an_executor_and_a_cache_give_the_same(post, found, capsys):
    cache = pickle.loads(pickle.dumps(md.score_cache(collider())))
    with ThreadPoolExecutor(2) as executor:
        assert md.stability(post, cache, executor=executor).table.equals(found.table)
    assert md.stability(post, cache, threads=1, progress=True).table.equals(found.table)
    assert "Stability" in capsys.readouterr().err
    assert not md.stability(post, cache, seed=2).table.equals(found.table)


def test_it_is_saved_whole_and_belongs_to_its_run(post, found, tmp_path):
    found.save(tmp_path / "stability.nc")
    post.save(tmp_path / "run.nc")
    loaded = md.load(tmp_path / "stability.nc")
    pd.testing.assert_frame_equal(loaded.table, found.table)
    assert (repr(loaded), loaded.models) == (repr(found), found.models)
    md.plots.dag(md.load(tmp_path / "run.nc"), stability=loaded)
    with pytest.raises(md.InputError, match="another run"):
        md.plots.dag(from_shares("abcde", {"ac bc": 9}), stability=loaded)


def test_a_table_with_blanks_keeps_all_its_rows():
    table = collider().mask(np.random.default_rng(1).random((600, 5)) < 0.1)
    found = md.stability(run(table), table, halves=4)
    assert set(found.firm_arrows) == {("a", "c"), ("b", "c")}


def test_a_run_without_edges(tmp_path):
    md.stability(run(collider(), max_parents=0), collider(), halves=2).save(tmp_path / "none.nc")
    assert md.load(tmp_path / "none.nc").firm_links == []


def test_what_was_imposed_is_no_finding():
    post = run(collider(), tiers=[["a"], ["c"]], retain=[("d", "e")])
    found = md.stability(post, collider(), halves=4)
    assert found.firm_arrows == [("b", "c")]
    assert set(found.firm_links) == {("a", "c"), ("b", "c")}


def test_the_table_is_scored_again_as_the_run_scored_it():
    rng, table = np.random.default_rng(1), collider(300)
    table["rating"] = np.digitize(table["a"] + rng.normal(size=300), [-1, 0, 1])
    table["code"] = np.digitize(table["d"] + rng.normal(size=300), [-1, 0, 1])
    options = {"kinds": {"code": "categorical"}, "prior": "uniform", "max_parents": {"a": 0}}
    cache = md.score_cache(table, ban=[("b", "c")], **options)
    post = md.sample(cache, seed=1, precision=0.05)
    assert original_cache(post, table).fingerprint == cache.fingerprint


@pytest.mark.parametrize(
    ("counts", "target", "claims"),
    [
        ({"ac bc": 95, "": 5}, {}, ("probable", "probable")),
        ({"ac bc": 80, "": 20}, {}, ("uncertain", "open")),
        ({"ac": 99, "ca": 1}, {}, ("probable", "open")),
        ({"ac": 99}, {"tiers": [["a"], ["c"]]}, ("probable", "imposed")),
        ({"ac": 99}, {"max_parents": {"a": 0}}, ("probable", "imposed")),
        ({"ac": 99}, {"retain": [["a", "c"]]}, ("imposed", "imposed")),
    ],
)
def test_a_direction_is_probable_only_if_sure_and_compelled(counts, target, claims):
    row = link_claims(from_shares("abc", counts, target=target)).set_index("a").loc["a"]
    assert (row["link"], row["direction"]) == claims


@pytest.mark.parametrize(
    ("halves", "models", "claim"), [(1, 1, "firm"), (0.6, 1, "fragile"), (1, 0.3, "fragile")]
)
def test_a_direction_must_hold_in_halves_and_in_models(halves, models, claim):
    arrays = (np.array([[[share] * 2, [1 - share] * 2]]) for share in (halves, models))
    table = judge(from_shares("abc", {"ac bc": 9}), *arrays)
    assert (set(table["link"]), set(table["direction"])) == ({"firm"}, {claim})


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda post: md.stability(post.best, collider()), "result of sample"),
        (lambda post: md.stability(post, collider(500)), "used 600 rows"),
        (lambda post: md.stability(post, collider().eval("e = e - d")), "not the values"),
        (lambda post: md.stability(post, collider().drop(columns="e")), "'e'"),
        (lambda post: md.stability(post, collider(), halves=1), "halves"),
        (lambda post: md.stability(from_shares("ab", {"": 1}), collider()), "imported"),
        (lambda post: md.stability(from_shares("ab", {"": 1}, heating=0.5), None), "reweighted"),
    ],
)
def test_bad_input_is_refused(post, call, words):
    with pytest.raises(md.InputError, match=words):
        call(post)
