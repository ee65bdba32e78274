"""Scores against other programs' figures and against slow, obvious formulas."""

import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_t

import mcmcdag as md

TABLE_SCORES = ["bdeu", "k2", "bds", "bic", "aic"]


def table_score(data, node, parents, score, ess=1.0):
    levels = len(data[node].cat.categories)
    configurations = math.prod(len(data[parent].cat.categories) for parent in parents)
    cells = Counter(zip(*(data[name].tolist() for name in [node, *parents]), strict=True))
    totals = Counter(cell[1:] for cell in cells.elements())
    if score in ("bic", "aic"):
        fit = sum(n * math.log(n / totals[cell[1:]]) for cell, n in cells.items())
        cost = 1 if score == "aic" else math.log(len(data)) / 2
        return fit - cost * configurations * (levels - 1)
    spread = {"bdeu": configurations, "bds": len(totals)}
    alpha = 1 if score == "k2" else ess / (levels * spread[score])
    return sum(math.lgamma(n + alpha) - math.lgamma(alpha) for n in cells.values()) - sum(
        math.lgamma(n + levels * alpha) - math.lgamma(levels * alpha) for n in totals.values()
    )


def log_marginal(values):
    """Predict each row from those before it, under BGe's normal-Wishart prior."""
    size = values.shape[1]
    mean, scatter, total = values.mean(axis=0), np.eye(size) / 2, 0.0
    for seen, row in enumerate(values if size else []):
        shape = scatter * (seen + 2) / (seen + 1) / (seen + 3)
        total += multivariate_t(mean, shape, df=seen + 3).logpdf(row)
        scatter = scatter + np.outer(row - mean, row - mean) * (seen + 1) / (seen + 2)
        mean = mean + (row - mean) / (seen + 2)
    return total


def categorical(rows, levels, seed=0):
    rng = np.random.default_rng(seed)
    common = rng.integers(1000, size=rows)
    columns = {}
    for place, count in enumerate(levels):
        codes = np.where(rng.random(rows) < 0.5, common, rng.integers(1000, size=rows)) % count
        codes[:2] = 0, count - 1
        columns[f"v{place}"] = pd.Categorical(codes, categories=range(count))
    return pd.DataFrame(columns)


def assert_matches_formula(data, score, ess=1.0, **options):
    kinds = dict.fromkeys(data, "categorical")
    cache = md.score_cache(data, score=score, ess=ess, kinds=kinds, **options)
    assert cache.nodes == tuple(data)
    for node, parents, value in cache.to_frame().to_numpy():
        assert value == pytest.approx(table_score(data, node, parents, score, ess), 1e-11, 1e-8)


MLIK = {"score": "mlik"}
REFERENCES = [
    *((f"asia.{score}", {"score": score}, 1e-8) for score in TABLE_SCORES),
    *((f"learning_test.{score}", {"score": score}, 1e-8) for score in TABLE_SCORES[:4]),
    ("asia.bdeu_ess10", {"score": "bdeu", "ess": 10}, 1e-8),
    ("sachs_interventional.bdeu", {"score": "bdeu", "interventions": "target"}, 1e-8),
    ("marks.bge_raw", {"score": "bge", "standardize": False}, 1e-7),
    ("gaussian_test.bge_raw", {"score": "bge", "standardize": False}, 1e-7),
    ("asia.mlik", MLIK, 1e-5),
    ("ex1.mlik", {**MLIK, "kinds": {"p1": "poisson", "p2": "poisson"}}, 1e-4),
]


@pytest.mark.parametrize(("name", "options", "tolerance"), REFERENCES)
def test_reference_scores(shared, name, options, tolerance):
    frame = pd.read_csv(shared / f"reference/scores/{name}.csv", keep_default_na=False)
    expected = md.ScoreCache.from_frame(frame)
    limit = expected.families.parents.shape[1]
    cache = md.score_cache(shared / f"data/{name.split('.')[0]}.csv", max_parents=limit, **options)
    found = [cache.local_score(*family) for *family, _ in expected.to_frame().to_numpy()]
    np.testing.assert_allclose(found, expected.scores, rtol=0, atol=tolerance)


@given(
    rows=st.sampled_from([3, 63, 64, 65, 511, 513]),
    levels=st.lists(st.sampled_from([2, 3, 5, 14, 64, 65]), min_size=2, max_size=4),
    score=st.sampled_from(TABLE_SCORES),
    ess=st.sampled_from([0.01, 1.0, 30.0]),
    seed=st.integers(0, 99),
)
def test_table_scores_match_their_formulas(rows, levels, score, ess, seed):
    assert_matches_formula(categorical(rows, levels, seed), score, ess)


@pytest.mark.parametrize("levels", [[2, 3, 4], [300, 2, 500]])
def test_long_tables(levels):
    assert_matches_formula(categorical(17_000, levels), "bdeu")


def test_tables_far_larger_than_the_data():
    assert_matches_formula(categorical(900, [300, 700, 500]), "bds")


def test_more_tables_with_one_prefix_than_fit_at_once():
    data = categorical(300, [40] * 14)
    assert_matches_formula(data, "bdeu", max_parents=1)


def test_unseen_configurations_and_levels():
    data = pd.DataFrame({"Y": list("uvwu"), "P": list("aabb"), "Q": list("xyxy")})
    kinds = dict.fromkeys(data, "categorical")
    for q, expected in [("xyxy", -4.394449), ("xxyy", -4.969813)]:
        cache = md.score_cache(data.assign(Q=list(q)), score="k2", kinds=kinds)
        assert cache.local_score("Y", ["P", "Q"]) == pytest.approx(expected, abs=1e-6)
    declared = data.assign(Y=pd.Categorical(data["Y"], list("uvwz")))
    cache = md.score_cache(declared, score="bdeu", kinds=kinds)
    assert cache.local_score("Y", "P") == pytest.approx(-7.742402, abs=1e-6)


def test_bge_matches_sequential_prediction():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(20, 4)) @ rng.normal(size=(4, 4)) + 5, columns=[*"abcd"])
    cache = md.score_cache(data, score="bge", standardize=False)
    for node, parents, value in cache.to_frame().to_numpy():
        joint, given = (data[list(names)].to_numpy() for names in ((*parents, node), parents))
        assert value == pytest.approx(log_marginal(joint) - log_marginal(given))


@pytest.mark.parametrize("unit", [100, 1e-180, 1e180])
def test_bge_ignores_units(unit):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)).cumsum(axis=1))
    np.testing.assert_allclose(md.score_cache(data * unit).scores, md.score_cache(data).scores)


@pytest.mark.parametrize("standardize", [True, False])
def test_collinear_columns_have_finite_scores(standardize):
    a, b = np.random.default_rng(0).normal(size=(2, 500)) * 1e9
    data = pd.DataFrame({"a": a, "b": b, "copy": a, "sum": a + b, "gap": a - b})
    assert len(md.score_cache(data, max_parents=4, standardize=standardize)) == 5 * 2**4


@pytest.mark.parametrize("score", TABLE_SCORES)
def test_a_perfect_predictor_stays_possible(score):
    rare = np.arange(300) < 5
    cache = md.score_cache(pd.DataFrame({"a": rare, "b": rare}), score=score)
    assert cache.local_score("b", "a") > cache.local_score("b")


@pytest.mark.parametrize("score", [*TABLE_SCORES, "bge", "mlik", "glm-bic", "glm-aic", "glm-mdl"])
def test_a_node_is_scored_without_the_rows_that_set_it(score):
    rng = np.random.default_rng(1)
    data = categorical(200, [2, 3, 2, 70 if score in TABLE_SCORES else 2])
    if score not in TABLE_SCORES:
        for name in data if score == "bge" else ["v0"]:
            data[name] = data[name].astype(float) + rng.normal(size=200)
    target = rng.choice(["none", "v0", "v1"], size=200, p=[0.15, 0.25, 0.6])
    kinds = dict.fromkeys(data.select_dtypes("category"), "categorical")
    options = {"score": score, "standardize": False, "kinds": kinds}
    cache = md.score_cache(data.assign(set=target), interventions="set", **options)
    for child, node in enumerate(data):
        alone = md.score_cache(data[target != node], **options)
        own = cache.families.children == child
        np.testing.assert_allclose(cache.scores[own], alone.scores[own], atol=1e-4, rtol=0)


@pytest.mark.parametrize("score", [*TABLE_SCORES, "bge", "mlik"])
def test_a_node_that_is_always_set_says_nothing_about_its_parents(score):
    data = categorical(60, [2, 3, 2])
    if score == "bge":
        data = data.astype(float) + np.random.default_rng(0).normal(size=data.shape)
    cache = md.score_cache(data.assign(set="v1"), interventions="set", score=score)
    np.testing.assert_allclose(cache.scores[cache.families.children == 1], 0, atol=1e-9)
