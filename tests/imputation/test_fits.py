"""Fits of tables with blanks, against answers that are known in closed form."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcmcdag as md
from mcmcdag.data.prepare import prepare_dataset
from mcmcdag.imputation.given_graphs import impute_given
from mcmcdag.imputation.pooled_fits import pooled_fit
from mcmcdag.imputation.tails import with_tails
from mcmcdag.models.registry import SCORES
from mcmcdag.models.spec import ModelSpec
from tests.mcmc.harness import sample_quietly

EDGE = md.DAG([("x", "y")])


def line(seed, rows=800):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": x + rng.normal(size=rows)}), rng


def slope(table, **options):
    return md.fit(EDGE, table, **options).cpd("y").to_frame().loc["x"]


@pytest.mark.parametrize("score", ["flexible", "mlik", "bge"])
def test_blanks_in_the_child_alone_add_nothing_and_so_leave_the_error_as_it_was(score):
    table, rng = line(0)
    table.loc[rng.random(len(table)) < 0.5, "y"] = np.nan
    imputed, dropped = slope(table, score=score), slope(table.dropna(), score=score)
    assert imputed["estimate"] == pytest.approx(dropped["estimate"], abs=dropped["se"] / 2)
    # Taking imputed values for data would give 0.71 of it.
    assert imputed["se"] == pytest.approx(dropped["se"], rel=0.18)


@pytest.mark.parametrize("score", ["bge", "mlik"])
def test_blanks_that_depend_on_the_outcome_leave_the_slope_right(score):
    table, rng = line(1, 3000)
    table.loc[table["y"] + rng.normal(0, 0.7, len(table)) > 0.3, "x"] = np.nan
    imputed, dropped = slope(table, score=score), slope(table, score=score, missing="drop")
    assert abs(imputed["estimate"] - 1) < 3 * imputed["se"]
    assert abs(dropped["estimate"] - 1) > 3 * dropped["se"]


def test_the_default_fit_undoes_most_of_that_bias():
    table, rng = line(1, 3000)
    table.loc[table["y"] + rng.normal(0, 0.7, len(table)) > 0.3, "x"] = np.nan
    errors = {}
    for rule in ("impute", "drop"):
        node = md.fit(EDGE, table, missing=rule).cpd("y")
        x = np.array([-1.0, 0.0, 1.0])
        errors[rule] = np.abs(node.moments({"x": x})[0] - x).max()
    assert errors["impute"] < errors["drop"] / 4


@pytest.mark.parametrize("averaged", [False, True])
def test_an_outcome_that_is_never_seen_at_high_doses_keeps_its_line(averaged):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 1500)
    table = pd.DataFrame({"x": x, "y": np.where(x > 0.5, np.nan, x + rng.uniform(-1, 1, 1500))})
    source = EDGE
    if averaged:
        source = sample_quietly(md.score_cache(table, retain=[("x", "y")]), seed=0, precision=0.05)
    network = md.fit(source, table)
    if averaged:
        found = network.coefficients()["size"].item()
    else:
        found = network.cpd("y").to_frame().at["x", "estimate"]
    assert found == pytest.approx(slope(table.dropna())["estimate"], abs=0.005)


def test_a_blank_child_still_counts_where_a_descendant_is_seen():
    table, rng = line(6, 3000)
    table["z"] = table["y"] + rng.normal(0, 0.5, len(table))
    table.loc[table["z"] + rng.normal(0, 0.7, len(table)) > 0.5, "y"] = np.nan
    imputed, dropped = (
        md.fit("[x][y|x][z|y]", each).cpd("y").to_frame().loc["x"]
        for each in (table, table.dropna())
    )
    assert abs(imputed["estimate"] - 1) < 3 * imputed["se"]
    assert abs(dropped["estimate"] - 1) > 3 * dropped["se"]


def test_a_tail_that_piled_up_at_the_largest_value_is_spread_as_it_was():
    rng = np.random.default_rng(0)
    x = rng.normal(size=5000)
    blank = x > 1
    piled = np.minimum(x, x[~blank].max())
    spread = with_tails(piled, blank, np.ones(len(x)), rng)
    np.testing.assert_array_equal(spread[~blank], x[~blank])
    assert spread[blank].mean() == pytest.approx(x[blank].mean(), abs=0.06)


@given(st.integers(0, 1000), st.sampled_from([1.0, -1.0, 1e6]))
def test_tails_keep_their_order_and_cross_no_bound(seed, unit):
    rng = np.random.default_rng(seed)
    blank = np.arange(200) >= 100
    column = unit * np.tile(rng.random(100), 2)
    column[-40:] = np.repeat([column.min(), column.max()], 20)
    spread = with_tails(column, blank, np.ones(200), rng)
    assert (np.diff(column[np.argsort(spread)]) >= 0).all()
    assert (spread / unit > 0).all()
    assert unit != 1 or spread.max() < 1


def test_a_table_reaches_the_maximum_likelihood_of_a_monotone_pattern():
    rng = np.random.default_rng(0)
    y = rng.random(4000) < 0.4
    x = rng.random(4000) < np.where(y, 0.8, 0.3)
    table = pd.DataFrame({"x": x, "y": y}).astype(float)
    table.loc[y & (rng.random(4000) < 0.6), "x"] = np.nan
    joint = table.groupby("y")["x"].mean() * table["y"].value_counts(normalize=True)
    answers = {
        rule: md.fit(EDGE, table, missing=rule).query("y", {"x": 1})[1]
        for rule in ("impute", "drop")
    }
    assert answers["impute"] == pytest.approx(joint[1] / joint.sum(), abs=0.005)
    assert answers["drop"] < answers["impute"] - 0.1


def pooled(table, score):
    graphs = np.array([[[-1], [0]]], np.int16)
    _, data = impute_given(prepare_dataset(table), score, 1.0, True, graphs, 0)
    model = ModelSpec.of(data, score, 1.0, True, "impute", None)
    fits = [SCORES[score].fitter(each, model).fit(1, [0]) for each in data.completions()]
    return pooled_fit(fits[0], data, 1, [0]), fits


@pytest.mark.parametrize(
    ("score", "cuts", "terms_a_block"),
    [("mlik", [0.5], 2**19), ("flexible", [-1.5, -0.5, 0.5, 1.5], 2**19), ("mlik", None, 999)],
)
def test_one_newton_step_agrees_with_fitting_each_imputation(
    score, cuts, terms_a_block, monkeypatch
):
    monkeypatch.setattr("mcmcdag.imputation.pooled_fits._TERMS_A_BLOCK", terms_a_block)
    table, rng = line(2)
    if cuts:
        table["y"] = np.searchsorted(cuts, table["y"])
    found, fits = pooled(table.astype(float).mask(rng.random(table.shape) < 0.2), score)
    modes = np.array([fit.mode for fit in fits])
    within = np.mean([np.square(fit.root).sum(axis=1) for fit in fits], axis=0)
    errors = np.sqrt(within + (1 + 1 / len(fits)) * modes.var(axis=0, ddof=1))
    assert (np.abs(found.mode - modes.mean(axis=0)) < 0.15 * errors).all()
    np.testing.assert_allclose(np.linalg.norm(found.root, axis=1), errors, rtol=0.1)


@pytest.mark.parametrize("grouped", [True, False])
def test_a_link_of_categories_that_no_table_holds_keeps_its_strength(grouped, monkeypatch):
    """Groups rule tables out, and so do several parents where some column is a number."""
    rng, names = np.random.default_rng(0), ["x"] if grouped else ["a", "b", "c", "x"]
    table = pd.DataFrame(rng.integers(4, size=(800, len(names) + 1)), columns=[*names, "y"])
    table["y"] = table["x"].where(rng.random(800) < 0.4, table["y"])
    table = table.map("l{}".format).assign(z=rng.normal(size=800))
    blanked = table.mask(rng.random(table.shape) < 0.3)
    dag = md.DAG([(name, "y") for name in names], nodes=list(table))

    def agreement(own):
        herds = {"herd": np.arange(800) // 40} if grouped else {}
        rows = md.fit(dag, own.assign(**herds), groups="herd" if grouped else None).simulate(
            20_000, seed=0
        )
        return (rows["x"].astype(str) == rows["y"].astype(str)).mean()

    # Half of the rows lack the pair, which adds a standard error of under 0.02.
    assert abs(agreement(blanked) - agreement(table)) < 0.05
    # Without levels, every blank is left to the discriminant.
    monkeypatch.setattr(
        "mcmcdag.imputation.given_graphs.category_levels", lambda own: np.zeros(len(own), int)
    )
    assert agreement(blanked) - agreement(table) > 0.1


@pytest.mark.parametrize("seed", range(3))
def test_a_near_copy_survives_pooling_though_its_table_has_empty_cells(seed):
    rng = np.random.default_rng(seed)
    a, noise = rng.integers(5, size=(2, 600))
    table = pd.DataFrame({"a": a, "b": np.where(rng.random(600) < 0.9, a, noise)}).map("l{}".format)
    table = table.assign(x=rng.normal(size=600)).mask(rng.random((600, 3)) < 0.3)
    rows, seen = md.fit("[a][b|a][x]", table).simulate(20_000, seed=0), table[["a", "b"]].dropna()
    found = (rows["a"].astype(str) == rows["b"].astype(str)).mean()
    assert found == pytest.approx((seen["a"] == seen["b"]).mean(), abs=0.05)


@pytest.mark.parametrize("seed", range(2))
def test_a_trait_that_is_blank_in_whole_groups_keeps_its_share(seed):
    rng, sites = np.random.default_rng(seed), np.arange(400) // 8
    male, seen = (rng.random(50) < 0.5)[sites], (rng.random(50) < 0.7)[sites]
    table = pd.DataFrame({"male": male, "ill": rng.random(400) < 0.3 + 0.3 * male}).map(str)
    table = table.assign(male=table["male"].where(seen), site=sites)
    found = md.fit("[male][ill|male]", table, groups="site").query("male").iloc[1]
    # The 15 groups that are blank can move the share by about 0.04.
    assert found == pytest.approx(male[seen].mean(), abs=0.12)


def test_a_table_counts_about_as_many_rows_as_were_seen():
    table, rng = line(3, 2000)
    table = (table > 0).astype(float)
    table.loc[rng.random(len(table)) < 0.5, "y"] = np.nan
    assert pooled(table, "bdeu")[0].counts.sum() == pytest.approx(table["y"].count(), rel=0.25)


def test_an_average_uses_every_row_and_repeats_itself():
    table, rng = line(4)
    table = table.mask(rng.random(table.shape) < 0.4)
    cache = md.score_cache(table, retain=[("x", "y")])
    post = sample_quietly(cache, seed=0, precision=0.05)
    first, second = (md.fit(post, table) for _ in range(2))
    assert first.audit.rows_used == len(table)
    pd.testing.assert_frame_equal(first.coefficients(), second.coefficients())


def test_a_child_with_one_level_has_nothing_to_pool():
    table, rng = line(5, 100)
    table = table.assign(y="always").mask(rng.random(table.shape) < 0.2)
    assert md.fit(EDGE, table).query("y")["always"] == pytest.approx(1)
