"""A node that its limit holds back is named wherever the verdict is shown, and no other node is."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mcmcdag as md
from mcmcdag.reporting.methods import methods_paragraph


def collider(causes):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(2000, 7)), columns=[*"abcdef", "outcome"])
    return data.assign(outcome=data["outcome"] + data.iloc[:, :causes].sum(axis=1))


def run(data, max_parents):
    return md.sample(md.score_cache(data, score="bge", max_parents=max_parents), seed=0)


def test_a_binding_limit_is_named_beside_the_verdict(tmp_path):
    run(collider(5), 3).save(tmp_path / "run.nc")
    post = md.load(tmp_path / "run.nc")
    assert post.converged
    assert post.held_back == {"outcome": "limit 3, but the data support 5"}
    assert post.summary().notes[0].startswith("Held back by the parent limit: outcome")
    md.report(post, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert 'class="verdict held-back"' in page
    assert "vouches for the sampling, given the model" in page
    for text in (repr(post), methods_paragraph(post), page):
        assert "outcome (limit 3, but the data support 5)" in text


@pytest.mark.parametrize(
    ("causes", "max_parents"),
    [(3, 3), (5, "auto"), (5, {"outcome": 0}), (5, {"a": 1, "outcome": "auto"})],
)
def test_a_limit_that_is_only_reached_or_makes_a_root_is_not_named(causes, max_parents):
    post = run(collider(causes), max_parents)
    assert post.held_back == {}
    assert "Held back" not in repr(post) + str(post.summary())


def test_a_saved_cache_knows_which_limits_bind(tmp_path):
    md.score_cache(collider(3), score="bge", max_parents=3).save(tmp_path / "cache.nc")
    cache = md.load(tmp_path / "cache.nc")
    assert cache.binding_limits() == {}
    assert cache.limited(2).binding_limits() == {"outcome": 3}
    assert replace(cache.limited(2), check_limits=False).binding_limits() is None
