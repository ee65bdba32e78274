"""The scores that the chains compute on demand, against the cache's own."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import mcmcdag as md
from mcmcdag.imputation.variates import chi_squared, normal


def mean_scores(cache):
    """What the model of the blanks scores each family, averaged over the cache's imputations."""
    inexact = replace(cache.augmentation, exact=False)
    return inexact.baselines(cache.families.children, cache.families.parents, cache.scores)


@settings(max_examples=12)
@given(st.integers(0, 1000), st.sampled_from(["bdeu", "k2", "bds", "bic", "aic", "flexible"]))
def test_tables_score_as_in_the_cache(seed, score):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({n: rng.choice(list("uvw")[: 2 + (n > "b")], 61) for n in "abcd"})
    table = table.mask(rng.random(table.shape) < 0.1).assign(set=rng.choice(["a", "none"], 61))
    options = {} if score == "flexible" else {"interventions": "set"}
    cache = md.score_cache(table, columns=list("abcd"), score=score, **options)
    np.testing.assert_allclose(mean_scores(cache), cache.scores, atol=1e-8)


@pytest.mark.parametrize("score", ["flexible", "mlik"])
def test_a_working_model_scores_equivalent_graphs_alike(score):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    table = pd.DataFrame(
        {
            "x": x,
            "y": x**2 + rng.normal(size=300),
            "z": np.array(list("uvw"))[np.digitize(x + rng.normal(size=300), [-1, 1]) - 1],
        }
    )
    cache = md.score_cache(table.mask(rng.random(table.shape) < 0.1), score=score)
    scores = mean_scores(cache)
    complete = ["[x][y|x][z|x:y]", "[z][y|z][x|y:z]", "[y][z|y][x|y:z]"]
    totals = [scores[cache.rows_of(md.DAG.from_string(text))].sum() for text in complete]
    assert np.ptp(totals) < 0.2


def test_variates_follow_their_laws():
    stream = np.array([1], np.uint64)
    normals = [normal(stream) for _ in range(20_000)]
    squares = [chi_squared(stream, 3.0) for _ in range(20_000)]
    assert stats.kstest(normals, "norm").pvalue > 1e-3
    assert stats.kstest(squares, "chi2", (3,)).pvalue > 1e-3
    assert stats.kstest(squares, "chi2", (3.2,)).pvalue < 1e-3
