from typing import get_args

import numpy as np
import pandas as pd
import pytest

import mcmcdag as md
from mcmcdag.cache.build import rescore
from mcmcdag.data.kinds import KINDS, KindName
from mcmcdag.models.registry import SCORE_NAMES, ScoreName
from mcmcdag.models.responses import RESPONSES

DATA = md.datasets.asia(400)[["smoke", "lung", "bronc", "xray", "dysp"]]


@pytest.mark.parametrize("score", ["bdeu", "k2", "mlik"])
def test_rescoring_some_rows_equals_scoring_them(score):
    cache, rows = md.score_cache(DATA, score=score, max_parents=2), np.arange(0, 400, 2)
    again = rescore(cache, cache.dataset.take(rows))
    direct = md.score_cache(DATA.iloc[rows], score=score, max_parents=2)
    assert again.scores == pytest.approx(direct.scores)
    assert again.audit.rows_used == 200


def test_taken_rows_keep_the_kinds_and_levels_of_the_whole():
    dataset = md.score_cache(DATA).dataset
    few = dataset.take(np.flatnonzero(DATA["lung"] == "no")[:5])
    assert (few.kinds, few.levels, few.rows) == (dataset.kinds, dataset.levels, 5)


def test_extending_scores_only_what_is_new():
    whole = md.score_cache(DATA, score="bdeu", max_parents=3)
    narrow = md.score_cache(DATA, score="bdeu", max_parents=3, candidates={"dysp": ["smoke"]})
    narrow.scores[0] = 123.0
    extended = narrow.with_sets(np.split(whole.families.parents, whole.families.offsets[1:-1]))
    assert len(narrow) < len(extended)
    found, expected = (
        each.to_frame().sort_values(["node", "parents"]) for each in (extended, whole)
    )
    expected.loc[0, "score"] = 123.0
    pd.testing.assert_frame_equal(found.reset_index(drop=True), expected.reset_index(drop=True))


def test_a_saved_cache_cannot_be_extended(tmp_path):
    cache = md.score_cache(DATA)
    cache.save(tmp_path / "cache.nc")
    with pytest.raises(md.InputError, match="no table"):
        md.load(tmp_path / "cache.nc").with_sets([np.array([[-1]], np.int16)] * len(cache.nodes))


def test_each_kind_and_score_is_stated_in_full():
    assert set(get_args(KindName)) == set(KINDS) == set(RESPONSES)
    assert set(get_args(ScoreName)) == set(SCORE_NAMES)
    with pytest.raises(md.InputError, match="Unknown kind 'gamma'"):
        md.score_cache(DATA, kinds={"smoke": "gamma"})
