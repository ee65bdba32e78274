"""Scoring all imputations in one pass, against the mean of scoring each on its own."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcmcdag as md
from mcmcdag.cache.good_graph import good_graph
from mcmcdag.data.prepare import prepare_dataset
from mcmcdag.imputation.pilot import impute
from mcmcdag.imputation.pooled_scores import PooledSetScorer, scorer_for
from mcmcdag.models.flexible.absent import with_absent_cells
from mcmcdag.models.registry import SCORES
from mcmcdag.models.spec import ModelSpec
from tests.imputation.test_absent import smokers


def survey(seed, rows=300):
    """Lines, a curve, and categories with so many levels that their tables are sparse."""
    rng = np.random.default_rng(seed)
    table = smokers(rows, seed)
    table["bend"] = table.stress**2 + 0.3 * rng.normal(size=rows)
    for name, levels in [("town", 18), ("job", 13), ("diet", 3), ("pet", 4)]:
        table[name] = pd.Series(rng.integers(levels, size=rows)).map("level {}".format)
    for name in "stress", "cough", "town", "diet":
        table[name] = table[name].mask(rng.random(rows) < 0.1)
    return table


def check_against_each_imputation(data, seed):
    """Return the pooled scorer, once it has agreed with the plain mean on random families."""
    name, data = impute(data, "flexible", 1.0, True, good_graph)
    data = with_absent_cells(data)
    model = ModelSpec.of(data, name, 1.0, True, "impute", None)
    pooled, rng, count = scorer_for(data, model), np.random.default_rng(seed), len(data.names)
    apart = [SCORES[name].scorer(each, model) for each in data.completions()]
    for child in range(count):
        others = np.tile(np.delete(np.arange(count, dtype=np.int16), child), (40, 1))
        parents = rng.permuted(others, axis=1)
        parents[np.arange(count - 1) >= rng.integers(count, size=(40, 1))] = -1
        each = np.array([scorer.score(child, parents) for scorer in apart])
        np.testing.assert_allclose(pooled.score(child, parents), each.mean(axis=0), atol=1e-7)
        assert np.ptp(each, axis=0).max() > 1e-3
    return pooled


@settings(max_examples=6)
@given(
    seed=st.integers(0, 1000),
    left_out=st.sampled_from(
        [[], ["amount"], ["amount", "stress", "cough", "bend"], ["town", "job", "diet", "pet"]]
    ),
)
def test_one_pass_gives_the_mean_over_imputations(seed, left_out):
    data = prepare_dataset(survey(seed).drop(columns=left_out))
    assert len(check_against_each_imputation(data, seed).scorers) == 1


def test_experiments_are_scored_an_imputation_at_a_time():
    table = survey(0).drop(columns="amount").assign(set=["bend", None, None] * 100)
    assert (
        len(check_against_each_imputation(prepare_dataset(table, interventions="set"), 0).scorers)
        == 6
    )


def test_tables_with_other_levels_are_not_merged():
    table = survey(0).drop(columns="amount").dropna()
    caches = [md.score_cache(t, max_parents=1) for t in (table, table[table.pet != "level 0"])]
    apart = [scorer_for(cache.dataset, cache.record.model) for cache in caches]
    sets = np.array([[0, 1, 7], [7, 2, -1]], np.int16)
    expected = (apart[0].terms(0, sets) + apart[1].terms(0, sets)) / 2
    assert PooledSetScorer(apart).terms(0, sets) == pytest.approx(expected)
