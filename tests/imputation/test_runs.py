"""A table with blanks through the whole product: reading, sampling, saving and reporting."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import mcmcdag as md
from mcmcdag.cli import main
from mcmcdag.data.prepare import prepare_dataset
from mcmcdag.mcmc import joint
from mcmcdag.reporting.methods import methods_paragraph
from mcmcdag.sampling import runner
from tests.mcmc.harness import sample_quietly

SHORT = {"draws": 300, "thin": 5, "burn_in": 600}


def holed(table, share, seed=0):
    return table.mask(np.random.default_rng(seed).random(table.shape) < share)


def mixed_chain(rows=600, seed=0):
    """dose -> level -> ill -> visits, and a colour that is linked to nothing."""
    rng = np.random.default_rng(seed)
    dose = rng.normal(size=rows)
    level = dose + rng.normal(size=rows)
    ill = 1.5 * level + rng.logistic(size=rows) > 0
    return pd.DataFrame(
        {
            "dose": np.exp(dose / 3),
            "level": level,
            "ill": np.where(ill, "yes", "no"),
            "visits": rng.poisson(6 + 5 * ill),
            "colour": rng.choice(["red", "green", "blue"], rows),
        }
    )


CHAIN = {frozenset(pair) for pair in [("dose", "level"), ("level", "ill"), ("ill", "visits")]}


def links(result):
    edges = result.edge_probabilities()
    either = (edges + edges.T).stack()
    return {frozenset(pair) for pair in either.index[either > 0.5]}


@pytest.fixture(scope="module")
def cache():
    return md.score_cache(holed(mixed_chain(), 0.12))


@pytest.fixture(scope="module")
def post(cache):
    return sample_quietly(cache, seed=2, **SHORT)


@pytest.mark.parametrize("score", ["auto", "mlik", "glm-bic"])
def test_every_row_is_used_and_the_links_are_found(score):
    kinds = {"visits": "poisson"}
    cache = md.score_cache(holed(mixed_chain(), 0.2), score=score, kinds=kinds)
    post = md.sample(cache, seed=0, precision=0.03)
    assert cache.audit.rows_used == 600
    assert post.converged
    assert links(post) == CHAIN


def test_selective_blanks_invent_no_link_though_dropping_rows_does():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2000, 3)), columns=list("abc"))
    table["c"] += table["a"]
    table.loc[table["a"] + table["b"] > 0, "c"] = np.nan
    assert links(sample_quietly(table, seed=0, **SHORT)) == {frozenset("ac")}
    dropped = md.score_cache(table, missing="drop", columns=list("abc"))
    assert frozenset("ab") in links(md.exact_posterior(dropped))


def test_a_curve_survives_imputation():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 1500)
    table = pd.DataFrame({"x": x, "y": x**2, "z": x**2}) + rng.normal(size=(1500, 3)) * [0, 1, 1]
    found = links(sample_quietly(holed(table, 0.15), seed=0, **SHORT))
    assert found == {frozenset("xy"), frozenset("xz")}


def test_a_link_between_rare_findings_survives_under_mlik():
    rng = np.random.default_rng(0)
    first = np.arange(1500) < 30
    table = pd.DataFrame({"a": first, "b": np.roll(first, 1), "c": rng.random(1500) < 0.5})
    cache = md.score_cache(holed(table.astype(int), 0.2), score="mlik")
    assert links(sample_quietly(cache, seed=0, **SHORT)) == {frozenset("ab")}


def test_blanks_do_not_turn_what_herds_share_into_links():
    rng = np.random.default_rng(0)
    herd = np.arange(800) // 40
    shared = rng.normal(size=20)[herd]
    table = pd.DataFrame({name: shared + rng.normal(size=800) for name in "abc"})
    table["c"] += table["a"] - shared
    table = holed(table, 0.2).assign(herd=herd)
    cache = md.score_cache(table, groups="herd")
    assert links(sample_quietly(cache, seed=0, **SHORT)) == {frozenset("ac")}
    assert md.fit("[a][b][c|a]", table, groups="herd").audit.rows_used == 800


def test_mostly_zero_columns_gain_no_links():
    rng = np.random.default_rng(0)
    table = pd.DataFrame((rng.random((1000, 4)) < 0.05) * rng.lognormal(2, 1, (1000, 4)))
    for name in "abcd":
        table[name] = np.where(rng.permutation(1000) < 6, "yes", "no")
    assert not links(sample_quietly(holed(table, 0.12), seed=0, **SHORT))


def test_a_table_without_blanks_never_meets_the_joint_chain(monkeypatch):
    monkeypatch.setattr(joint, "_advance_jointly", None)
    runs = [
        sample_quietly(md.score_cache(mixed_chain(), missing=rule), seed=1, **SHORT)
        for rule in ("impute", "drop")
    ]
    np.testing.assert_array_equal(runs[0].draws.choices, runs[1].draws.choices)
    assert "missing" not in methods_paragraph(runs[0])


def test_the_seed_settles_the_draws_however_the_work_is_cut(cache, post, monkeypatch):
    monkeypatch.setattr(runner, "_LOCAL_SEGMENT_SECONDS", 1e-3)
    again = md.score_cache(holed(mixed_chain(), 0.12), threads=1)
    with ThreadPoolExecutor(2) as pool:
        for options in ({"threads": 1}, {"executor": pool}):
            other = sample_quietly(again, seed=2, **SHORT, **options)
            np.testing.assert_array_equal(other.draws.choices, post.draws.choices)
            np.testing.assert_array_equal(other.run.accepted, post.run.accepted)
    assert not np.array_equal(sample_quietly(cache, seed=3, **SHORT).scores, post.scores)


def test_an_interrupted_run_resumes_to_the_same_draws(cache, post, tmp_path, monkeypatch):
    after_segment = runner.Runner._after_segment

    def interrupt_once_sampling(self, state, seconds_left):
        if state.draws > 20:
            raise KeyboardInterrupt
        self._steps_a_second = 500
        return after_segment(self, state, seconds_left)

    with monkeypatch.context() as patch:
        patch.setattr(runner.Runner, "_after_segment", interrupt_once_sampling)
        cut = sample_quietly(cache, seed=2, checkpoint=tmp_path / "run.nc", **SHORT)
    assert cut.settings["stopped"] == "interrupted"
    resumed = sample_quietly(cache, seed=2, checkpoint=tmp_path / "run.nc", **SHORT)
    np.testing.assert_array_equal(resumed.draws.choices, post.draws.choices)


def test_a_saved_cache_gives_the_same_draws(cache, post, tmp_path):
    cache.save(tmp_path / "cache.nc")
    loaded = sample_quietly(md.load(tmp_path / "cache.nc"), seed=2, **SHORT)
    np.testing.assert_array_equal(loaded.draws.choices, post.draws.choices)
    post.save(tmp_path / "post.nc")
    assert "chains redrew them" in methods_paragraph(md.load(tmp_path / "post.nc"))


def test_scores_without_their_table_say_that_blanks_were_not_drawn(cache, tmp_path):
    cache.save(tmp_path / "cache.jkl")
    post = sample_quietly(md.load(tmp_path / "cache.jkl"), seed=2, **SHORT)
    assert "averaged over imputations" in methods_paragraph(post)


@pytest.mark.parametrize("search", [md.best_dag, md.hill_climb, md.exact_posterior])
def test_searches_answer_and_say_what_they_did(cache, search):
    result = search(cache)
    found = links(result) if search is md.exact_posterior else set(map(frozenset, result.edges))
    assert found == CHAIN
    assert "averaged over imputations" in repr(result)
    assert search(mixed_chain()).note is None


def test_pc_uses_every_row():
    table = holed(mixed_chain(1000)[["dose", "level", "visits"]], 0.3)
    found = md.pc(table, alpha=0.01)
    assert set(map(frozenset, found.edges)) == {
        frozenset(("dose", "level")),
        frozenset(("level", "visits")),
    }
    assert found.audit.rows_used == 1000
    assert "imputations" in repr(found)


def test_a_nearly_blank_column_is_left_out_unless_it_is_asked_for():
    table = mixed_chain()
    table.loc[30:, "dose"] = np.nan
    audit = prepare_dataset(table).audit
    assert audit.left_out == {"dose": "nearly all blank (30 of 600 cells are filled)"}
    kept = prepare_dataset(table, kinds={"dose": "continuous"}).audit
    assert kept.columns.at["dose", "blanks"] == 570
    assert "missing at random" in str(kept)


def test_each_counted_case_has_blanks_of_its_own():
    table = pd.DataFrame(
        {"a": ["x", "x", "y", "y", None], "b": ["u", "v", "u", "v", "u"], "Freq": [40, 9, 8, 30, 7]}
    )
    data = md.score_cache(table, score="bdeu", counts="Freq").dataset
    assert (data.blank.sum(), data.cases()) == (7, 94)
    with pytest.raises(md.InputError, match="at most 1,000,000 can be imputed"):
        md.score_cache(table.assign(Freq=table["Freq"] * 10**6), score="bdeu", counts="Freq")


def test_a_part_of_the_table_keeps_its_imputations(cache):
    data, rows = cache.dataset, np.arange(599, 0, -3)
    for whole, part in zip(data.completions(), data.take(rows).completions(), strict=True):
        for column, own in zip(whole.columns, part.columns, strict=True):
            np.testing.assert_array_equal(column[rows], own)


def test_the_command_line_imputes_and_the_report_says_so(tmp_path):
    holed(mixed_chain(), 0.2).to_csv(tmp_path / "t.csv", index=False)
    words = ["sample", tmp_path / "t.csv", "--out", tmp_path / "out", "--precision", 0.05]
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert "600 of 600 rows used" in result.output
    assert "were imputed" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
