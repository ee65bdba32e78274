"""Blanks that do not apply or could tell nothing, which the default score skips."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcmcdag as md
from mcmcdag.models.flexible import absent
from mcmcdag.reporting.methods import methods_paragraph
from tests.imputation.test_runs import SHORT, holed, links
from tests.mcmc.harness import sample_quietly


def smokers(rows=900, seed=0, unseen=False):
    """stress -> amount -> cough. Only smokers show an amount; others have one only if `unseen`."""
    rng = np.random.default_rng(seed)
    smokes, stress = rng.random(rows) < 0.35, rng.normal(size=rows)
    amount = stress + rng.normal(size=rows)
    return pd.DataFrame(
        {
            "smokes": np.where(smokes, "yes", "no"),
            "stress": stress,
            "amount": np.where(smokes, amount, np.nan),
            "cough": amount * (smokes | unseen) * 0.6 + rng.normal(size=rows),
        }
    )


def deaths(rows=900, seed=0):
    """Age bears on death and on its year. The day, which is linked to nothing, is blank with it."""
    rng = np.random.default_rng(seed)
    age = rng.normal(size=rows)
    died = age + rng.logistic(size=rows) > 1.5
    table = pd.DataFrame({"age": age, "died": np.where(died, "yes", "no")})
    table["year"] = np.where(died, rng.normal(size=rows) - 0.7 * age, np.nan)
    table["day"] = np.where(died, rng.random(rows), np.nan)
    return table.assign(height=rng.normal(size=rows))


def skipped(cache):
    return {variable.name for variable in cache.audit.variables if variable.skips_blanks}


def sure_links(cache):
    edges = md.exact_posterior(cache).edge_probabilities()
    either = (edges + edges.T).stack()
    return {frozenset(pair) for pair in either.index[either > 0.9]}


def family_scores(cache):
    names = np.append(cache.nodes, "")
    rows = zip(names[cache.families.children], names[cache.families.parents], strict=True)
    return dict(zip(((v, frozenset(p) - {""}) for v, p in rows), cache.scores, strict=True))


def test_scores_are_those_of_complete_tables():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 4)), columns=["age", "height", "year", "day"])
    table["height"] += table["age"]
    table["day"] += table["year"]
    table.loc[:299, ["year", "day"]] = np.nan
    found = family_scores(md.score_cache(table))
    whole = family_scores(md.score_cache(table[["age", "height"]]))
    shown = family_scores(md.score_cache(table.dropna()))
    for (child, parents), score in found.items():
        expected, ordinary = shown[child, parents], parents - {"year", "day"}
        if child in ("age", "height"):
            expected += whole[child, ordinary] - shown[child, ordinary]
        assert score == pytest.approx(expected, abs=1e-8)
    assert abs(found["age", frozenset(["height"])] - shown["age", frozenset(["height"])]) > 0.1


def test_dates_of_death_are_not_imputed_for_the_living(tmp_path):
    cache = md.score_cache(deaths())
    cache.save(tmp_path / "cache.nc")
    post = md.sample(md.load(tmp_path / "cache.nc"), seed=1)
    assert skipped(cache) == {"year", "day"}
    assert "over half blank" not in str(cache.audit)
    assert post.converged
    assert links(post) == {frozenset(["age", "died"]), frozenset(["age", "year"])}
    assert post.settings["blanks_interval"] is None
    assert post.adjacent("died", "year").mean() < 0.01
    assert "are imputed" not in str(cache.audit)
    paragraph = methods_paragraph(post)
    assert "The links of year, day were judged" in paragraph
    assert "imputations" not in paragraph


TRUE_LINKS = {frozenset(["stress", "amount"]), frozenset(["amount", "cough"])}


def test_a_value_that_does_not_apply_links_nothing_where_it_is_blank():
    cache = md.score_cache(smokers())
    assert skipped(cache) == {"amount"}
    assert links(sample_quietly(cache, seed=1, **SHORT)) == TRUE_LINKS


def test_a_value_that_was_only_not_measured_is_imputed(monkeypatch):
    table = smokers(unseen=True)
    cache = md.score_cache(table)
    assert not skipped(cache)
    assert links(md.exact_posterior(cache)) == TRUE_LINKS
    monkeypatch.setattr(absent, "_share_passed_on", lambda *_: 0.0)
    assert frozenset(["stress", "cough"]) in links(md.exact_posterior(md.score_cache(table)))


def yes_no(marks):
    return np.where(marks, "yes", "no")


@pytest.mark.parametrize("case", ["category", "collider", "interaction"])
def test_columns_that_could_pass_on_a_link_are_imputed(case):
    rng = np.random.default_rng(0)
    a, b, site = rng.random((3, 1000)) < 0.5
    x, m, noise, other = rng.normal(size=(4, 1000))
    if case == "category":
        table = {"site": yes_no(site), "a": yes_no(a), "m": m + 1.5 * a, "y": m + 1.5 * a + noise}
    elif case == "collider":
        table = {"x": x, "m": m, "s": np.digitize(x + m + 0.7 * noise, [-2, -1, 0, 1, 2])}
        site = table["s"] < 3
    else:
        m = a ^ b ^ (noise > 1.3)
        table = {"a": yes_no(a), "b": yes_no(b), "m": yes_no(m), "c": yes_no(m ^ (x > 1.3))}
    table = pd.DataFrame(table).assign(other=other)
    table.loc[site, ["m", "other"]] = np.nan
    assert not skipped(md.score_cache(table))


@pytest.mark.parametrize("seed", range(6))
def test_columns_that_never_show_together_gain_no_link(seed):
    rng = np.random.default_rng(seed)
    male, (age, one, other) = rng.random(1000) < 0.5, rng.normal(size=(3, 1000))
    table = pd.DataFrame({"male": yes_no(male), "age": age})
    table["antigen"] = np.where(male, age / 2 + one, np.nan)
    table["pregnancies"] = np.where(male, np.nan, age / 2 + other)
    found = links(md.exact_posterior(md.score_cache(table)))
    assert found == {frozenset(["age", "antigen"]), frozenset(["age", "pregnancies"])}


@pytest.mark.parametrize("seed", range(3))
def test_questions_that_depend_on_each_other_are_all_skipped(seed):
    rng = np.random.default_rng(seed)
    ever, (age, one, other) = rng.random(1000) < 0.6, rng.normal(size=(3, 1000))
    now, start = ever & (rng.random(1000) < 0.55), 0.7 * age + one
    table = pd.DataFrame({"ever": yes_no(ever), "now": yes_no(now), "age": age, "start": start})
    table.loc[~ever, ["now", "start"]] = np.nan
    cache = md.score_cache(table.assign(amount=np.where(now, 0.8 * start + other, np.nan)))
    assert skipped(cache) == {"now", "start", "amount"}
    assert sure_links(cache) == {frozenset(["age", "start"]), frozenset(["start", "amount"])}


@pytest.mark.parametrize("seed", range(3))
def test_a_link_between_skipped_categories_draws_in_no_other_column(seed):
    rng = np.random.default_rng(seed)
    g, h, a, flipped = rng.random((4, 1000)) < [[0.6], [0.5], [0.5], [0.1]]
    table = pd.DataFrame(yes_no([g, h, a, a ^ flipped]).T, columns=list("ghab"))
    table.loc[~g, "a"] = table.loc[~h, "b"] = None
    assert sure_links(md.score_cache(table, counts=None)) == {frozenset("ab")}


@pytest.mark.parametrize("share", [0.25, 0.6, 0.85])
def test_scattered_blanks_are_never_skipped(share):
    table = deaths()[["age", "died", "height"]]
    assert not skipped(md.score_cache(table.assign(height=holed(table, share)["height"])))


def test_named_scores_impute_every_blank():
    assert not skipped(md.score_cache(deaths().drop(columns="died"), score="bge"))


@settings(max_examples=5)
@given(st.integers(0, 1000), st.booleans())
def test_equivalent_graphs_score_alike(seed, grouped):
    table = deaths(400, seed).assign(farm=np.arange(400) // 20)
    table["height"] = table["height"].where(table["died"] == "no")
    table["age"] = holed(table, 0.05, seed)["age"]
    cache = md.score_cache(table, columns=list(table)[:5], groups="farm" if grouped else None)
    assert skipped(cache) >= {"year", "day", "height"}
    scores = family_scores(cache)
    totals = [
        sum(scores[node, frozenset(order[:at])] for at, node in enumerate(order))
        for order in itertools.permutations(cache.nodes)
    ]
    assert np.ptp(totals) < 1e-6


def test_other_blanks_are_still_drawn_and_the_whole_study_runs():
    table = deaths()
    table["height"] = holed(table, 0.1)["height"]
    cache = md.score_cache(table)
    post = md.sample(cache, seed=1)
    assert post.converged
    assert post.settings["blanks_interval"]
    assert f"Other missing values ({table['height'].isna().sum()} cells)" in methods_paragraph(post)
    assert set(map(frozenset, md.stability(post, table, seed=1).firm_links)) == links(post)
    assert md.fit(post, table).audit.rows_used == len(table)
