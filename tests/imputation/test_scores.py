"""The scores that the chains compute on demand, against the cache's own."""

import importlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import mcmcdag as md
from mcmcdag.imputation.coded_table import CodedTable
from mcmcdag.imputation.model import Completion
from mcmcdag.imputation.variates import chi_squared, normal
from mcmcdag.sampling import calibration

sample_module = importlib.import_module("mcmcdag.sampling.sample")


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


def linked_numbers(seed, rows=400, nodes=5):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, nodes)) + 0.6 * rng.normal(size=(rows, 1))
    return pd.DataFrame(values).add_prefix("v").mask(rng.random(values.shape) < 0.05)


@pytest.mark.parametrize("score", ["bge", "bdeu"])
def test_stacked_imputations_score_as_their_rows_would_at_a_share_of_the_weight(score):
    table = linked_numbers(0)
    table = table if score == "bge" else np.sign(table).replace({1: "up", -1: "down"})
    cache = md.score_cache(table, score=score)
    coded, imputations = cache.augmentation.table, cache.augmentation.imputations
    whole = [np.hstack(own) for own in zip(*map(coded.completion, imputations), strict=True)]
    stacked = coded.stacked(imputations)
    weights = np.full((1, whole[0].shape[1]), 1 / len(imputations))
    twin = CodedTable(stacked.model._replace(row_weights=weights), Completion(*whole))
    families = np.empty((1, 0)), cache.families.children, cache.families.parents
    scores = next(stacked.scores(*families))
    assert stacked.base.codes.shape[1] < whole[0].shape[1]
    np.testing.assert_allclose(scores, next(twin.scores(*families)), atol=1e-7)
    assert np.abs(scores - next(coded.scores(imputations, *families[1:]))).max() > 0.1


def test_fresh_imputations_bring_the_proposals_nearer_to_the_posterior(monkeypatch):
    monkeypatch.setattr(calibration, "_LEAST_SPREAD", np.inf)
    # With more blanks than are allowed, the gain stands out from the Monte Carlo error.
    monkeypatch.setattr(calibration, "_FEW_IN_TABLE", 0.1)
    problems, start = [], sample_module.initial_state
    monkeypatch.setattr(
        sample_module, "initial_state", lambda own: problems.append(own) or start(own)
    )
    before = after = 0.0
    for seed in range(6):
        cache = md.score_cache(linked_numbers(seed), score="bge")
        post = md.sample(cache, seed=1, precision=0.007)
        corrected = problems[-1]
        weights = corrected.target.log_weights() - corrected.log_weights
        scores = cache.scores[corrected.kept] + weights
        proposed = replace(cache.select(corrected.kept), scores=scores)
        true = post.edge_probabilities()
        before += ((md.exact_posterior(cache).edge_probabilities() - true) ** 2).sum().sum()
        after += ((md.exact_posterior(proposed).edge_probabilities() - true) ** 2).sum().sum()
    assert after < 0.7 * before


def test_variates_follow_their_laws():
    stream = np.array([1], np.uint64)
    normals = [normal(stream) for _ in range(20_000)]
    squares = [chi_squared(stream, 3.0) for _ in range(20_000)]
    assert stats.kstest(normals, "norm").pvalue > 1e-3
    assert stats.kstest(squares, "chi2", (3,)).pvalue > 1e-3
    assert stats.kstest(squares, "chi2", (3.2,)).pvalue < 1e-3
