"""A table of counts against its expanded rows, and survey weights against a formula."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln

import mcmcdag as md
from mcmcdag.errors import InputError
from mcmcdag.reporting.methods import methods_paragraph

TABLES = ("bdeu", "k2", "bds", "bic", "aic")
REGRESSIONS = ("mlik", "glm-bic", "glm-aic", "glm-mdl")
GRAPH = "[a][b|a][c|a:b][d|c]"


def counted(score, seed=0, rows=60):
    """Return a table of counts that suits `score`, the same by cases, and the options for both."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(rows, 1)) + random.normal(size=(rows, 4))
    table, kinds = pd.DataFrame(values, columns=list("abcd")), {}
    if score in TABLES:
        table = table.apply(np.digitize, bins=[-1, 0.5])
    elif score != "bge":
        table["a"], table["b"] = values[:, 0] > 0, np.digitize(values[:, 1], [-1, 0.5])
        table["d"], kinds = random.poisson(np.exp(1 + values[:, 3] / 2)), {"d": "negbinomial"}
    table["set"] = random.choice(["none", "none", "b", "c", "c", "c", "c"], rows)
    counts = random.integers(0, 9, rows)
    options = {"score": score, "kinds": kinds, "interventions": "set"}
    return table.assign(k=counts), table.loc[table.index.repeat(counts)], options


@pytest.mark.parametrize("score", [*TABLES, "bge", *REGRESSIONS, "auto"])
def test_counts_give_the_scores_of_the_expanded_rows(score):
    short, long, options = counted(score)
    expected = md.score_cache(long, counts=None, max_parents=3, **options).scores
    found = md.score_cache(short, counts="k", max_parents=3, **options).scores
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_the_default_score_reads_counts_as_it_reads_the_expanded_rows(seed):
    random = np.random.default_rng(seed)
    values = 2 * random.normal(size=(500, 1)) + random.normal(size=(500, 8))
    short = pd.DataFrame(np.digitize(values[:, :4], [-2, 0, 2])).add_prefix("rating")
    short["word"] = np.array(["low", "mid", "high"])[np.digitize(values[:, 4], [-1, 1])]
    short["sex"], short["bent"] = random.choice(["f", "m"], 500), np.square(values[:, 5])
    short["wild"] = np.where(random.random(500) < 0.03, 100, 0) + values[:, 6]
    counts = random.integers(0, 5, 500)
    long = md.score_cache(short.loc[short.index.repeat(counts)], counts=None, max_parents=2)
    found = md.score_cache(short.assign(k=counts), counts="k", max_parents=2)
    assert found.dataset.forms == long.dataset.forms
    assert any(form.degree > 1 for form in found.dataset.forms)
    assert any(form.highest < np.inf for form in found.dataset.forms)
    np.testing.assert_allclose(found.scores, long.scores, rtol=1e-8, atol=1e-7)


def test_the_default_score_takes_a_table_of_frequencies_as_it_comes():
    cases = md.datasets.asia(3000)
    table = cases.value_counts().reset_index()
    np.testing.assert_allclose(md.score_cache(table).scores, md.score_cache(cases).scores)
    found, expected = (md.fit("[smoke][bronc|smoke]", each) for each in (table, cases))
    np.testing.assert_allclose(found.cpds[1].values, expected.cpds[1].values)


@pytest.mark.parametrize("score", ["bdeu", "bds", "bge", "mlik"])
def test_counts_give_the_fit_of_the_expanded_rows(score):
    short, long, options = counted(score)
    found = md.fit(GRAPH, short, counts="k", **options)
    expected = md.fit(GRAPH, long, counts=None, **options)
    for own, other in zip(found.cpds, expected.cpds, strict=True):
        for name in ("values",) if score in TABLES else ("coefficients", "root", "mean", "sd"):
            np.testing.assert_allclose(
                np.abs(getattr(own, name)), np.abs(getattr(other, name)), rtol=1e-6, atol=1e-8
            )


@pytest.mark.parametrize("score", ["bdeu", "bge"])
@pytest.mark.parametrize("seed", range(3))
def test_counts_give_the_tests_of_the_expanded_rows(score, seed):
    short, long, _ = counted(score, seed)
    columns = list("abcd")
    assert md.pc(short, columns=columns, counts="k") == md.pc(long, columns=columns)
    assert md.pc(short, columns=columns, counts="k") != md.pc(short, columns=columns)


def test_billions_of_cases_are_never_expanded():
    short, _, options = counted("bic")
    cache = md.score_cache(short.assign(k=short["k"] * 10**9), counts="k", **options)
    assert cache.dataset.rows == np.count_nonzero(short["k"])
    assert cache.audit.rows_used == short["k"].sum() * 10**9


def test_survey_weights_enter_bdeu_as_rescaled_counts():
    table = counted("bdeu")[0][["a", "b"]].assign(w=np.random.default_rng(1).lognormal(size=60))
    scaled = table["w"] * table["w"].sum() / np.square(table["w"]).sum()
    cells = scaled.groupby([table["a"], table["b"]]).sum()
    expected = (gammaln(cells + 1 / 9) - gammaln(1 / 9)).sum() - gammaln(scaled.sum() + 1)
    cache = md.score_cache(table, score="bdeu", weights="w")
    assert cache.score(md.DAG.from_string("[a][b|a]")) == pytest.approx(expected)


def test_a_fit_takes_over_the_columns_of_the_run(tmp_path):
    short = counted("bdeu")[0].drop(columns="set").assign(w=np.tile([1.0, 3.0], 30))
    run = md.sample(md.score_cache(short, score="bdeu", counts="k", weights="w"), seed=0)
    run.save(tmp_path / "run.nc")
    post = md.load(tmp_path / "run.nc")
    assert (post.model.counts, post.model.weights, post.model.groups) == ("k", "w", None)
    assert "effective sample size" in methods_paragraph(post)
    assert md.fit(post, short, draws=20).audit.cases == post.audit.cases
    assert md.fit(post, short, draws=20, weights=None).audit.cases.weights is None
    with pytest.raises(InputError, match="counts=None"):
        md.fit(post, short.drop(columns="k"))
