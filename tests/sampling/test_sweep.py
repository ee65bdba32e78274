import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcmcdag as md
from mcmcdag.sampling import sweep as module
from mcmcdag.search import forests


def collider(causes, others=2, rows=600):
    """One effect of several independent causes, which needs exactly that many parents."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, causes + others))).add_prefix("x")
    return frame.assign(y=frame.iloc[:, :causes].sum(axis=1) + rng.normal(size=rows))


def tiered(frame):
    return [list(frame.columns[:-1]), ["y"]]


@pytest.mark.parametrize("method", ["exact", "sample"])
def test_it_stops_at_the_true_number_of_parents(method):
    frame = collider(3, rows=3000)
    result = md.parent_limit_sweep(frame, method=method, seed=1, tiers=tiered(frame), tolerance=0.1)
    assert result.limit == 3
    assert list(result.table["answer"]) == ["changed", "changed", "same", "same", "reference"]
    assert "stops changing at a parent limit of 3" in str(result)
    assert (result.seed is None) == (method == "exact")


def test_it_scores_once_and_agrees_with_scoring_each_limit(monkeypatch):
    frame, calls = collider(2), []

    def counted(*args, **options):
        calls.append(options["max_parents"])
        return md.score_cache(*args, **options)

    monkeypatch.setattr(module, "score_cache", counted)
    result = md.parent_limit_sweep(frame, limits=[3, 0, 1, 2], prior="uniform")
    assert calls == [3]
    top = result.edge_probabilities(3)
    for row in result.table.itertuples():
        cache = md.score_cache(frame, max_parents=row.max_parents, prior="uniform")
        exact = md.exact_posterior(cache).edge_probabilities()
        assert np.allclose(result.edge_probabilities(row.max_parents), exact)
        assert row.change == pytest.approx((exact - top).abs().max(axis=None), abs=1e-9)
        assert (row.families, row.best_score) == (
            len(cache),
            pytest.approx(md.best_dag(cache).score),
        )


def test_sampled_changes_are_within_their_errors_of_the_exact_ones():
    cache = md.score_cache(collider(2, rows=40), max_parents=3)
    exact, sampled = (md.parent_limit_sweep(cache, method=m, seed=2) for m in ("exact", "sample"))
    for row in sampled.table.iloc[:-1].itertuples():
        changes = (exact.edge_probabilities(row.max_parents) - exact.edge_probabilities(3)).abs()
        assert 0 < row.mcse < 0.015
        assert abs(row.change - changes.at[row.parent, row.child]) < 4 * row.mcse


def test_a_cache_without_limits_is_swept_up_to_five_or_as_far_as_asked():
    cache = md.score_cache(frame := collider(6, rows=3000), score="bge", tiers=tiered(frame))
    assert list(md.parent_limit_sweep(cache).table["max_parents"]) == [1, 2, 3, 4, 5]
    assert md.parent_limit_sweep(cache, limits=[5, 6, 7], tolerance=0.2).limit == 6


def test_a_sweep_that_ends_too_low_names_no_limit():
    result = md.parent_limit_sweep(collider(3), limits=[1, 2, 3])
    assert result.limit is None
    assert "still changes between limits 2 and 3" in result.verdict


def test_a_limit_that_allows_every_graph_is_final():
    result = md.parent_limit_sweep(collider(2, others=0))
    assert (list(result.table["max_parents"]), result.limit) == ([1, 2], 2)


def test_noise_is_taken_for_neither_change_nor_sameness(monkeypatch):
    cache = md.score_cache(collider(1, others=4, rows=30), max_parents=4)
    options = {"limits": [3, 4], "tolerance": 0.01}
    assert md.parent_limit_sweep(cache, **options).limit == 3
    monkeypatch.setattr(module, "_LEAST_SHARE", 2)
    for seed in range(10):
        noisy = md.parent_limit_sweep(cache, method="sample", seed=seed, precision=0.2, **options)
        assert (noisy.table["answer"][0], noisy.limit) == ("unclear", None)
    assert "too large to tell" in noisy.verdict


def test_a_run_serves_the_lower_limits_that_most_of_its_draws_obey(monkeypatch):
    cache, runs = md.score_cache(collider(2, others=3, rows=25), score="bge", max_parents=4), []
    monkeypatch.setattr(module, "sample", lambda c, **o: runs.append(c) or md.sample(c, **o))
    sampled = md.parent_limit_sweep(cache, method="sample", seed=0, precision=0.03)
    exact = md.parent_limit_sweep(cache)
    assert len(runs) < 3
    assert np.allclose(sampled.table["best_score"], exact.table["best_score"])
    for limit, own in sampled._answers.items():
        gaps = abs(own.probabilities - exact._answers[limit].probabilities)
        assert own.errors.max() <= 0.03 and (gaps < 0.003 + 4 * own.errors).all()
    # The highest limit's own answer would not have passed for that of a limit of 2.
    gaps = abs(sampled._answers[4].probabilities - exact._answers[2].probabilities)
    assert (gaps > 0.003 + 4 * sampled._answers[4].errors).any()


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from([10, 100, 20_000]))
def test_forests_agree_with_the_sum_over_all_graphs(seed, rows):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 6)) @ rng.normal(size=(6, 6))).add_prefix("x")
    rules = {"ban": [("x1", "x0"), ("x4", "x5")], "retain": [("x2", "x3")]} if seed % 2 else {}
    cache = md.score_cache(frame, score="bge", max_parents=1, **rules)
    expected = md.exact_posterior(cache).edge_probabilities().to_numpy()
    assert forests.edge_probabilities(cache) == pytest.approx(expected, abs=1e-8)
    assert forests.best_score(cache) == pytest.approx(md.best_dag(cache).score)


def test_a_limit_of_one_needs_no_run_however_many_nodes():
    result = md.parent_limit_sweep(collider(1, others=64, rows=100), limits=[0, 1], score="bge")
    assert result.table["mcse"].max() == 0 and result.table["answer"][0] == "changed"
    edges = result.edge_probabilities(1)
    assert edges.at["x0", "y"] + edges.at["y", "x0"] == pytest.approx(1)


def test_unconverged_runs_give_one_warning_and_no_limit():
    with pytest.warns(md.ConvergenceWarning) as caught:
        result = md.parent_limit_sweep(collider(2), method="sample", max_time=1e-6)
    assert (len(caught), result.converged, result.limit) == (1, False, None)
    assert md.plots.sweep(result).get_suptitle() == "Not converged."


def test_ctrl_c_ends_the_whole_sweep(monkeypatch):
    from mcmcdag.sampling import runner

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(runner, "next_stage", interrupt)
    with pytest.raises(KeyboardInterrupt):
        md.parent_limit_sweep(collider(2), method="sample")


def test_retained_edges_set_the_lowest_limit():
    result = md.parent_limit_sweep(collider(2), retain=iter([("x0", "y"), ("x1", "y")]))
    assert list(result.table["max_parents"]) == [2, 3, 4]
    assert result.edge_probabilities(2).at["x0", "y"] == pytest.approx(1)


def test_imported_scores():
    cache = md.score_cache(collider(2))
    imported = md.parent_limit_sweep(md.ScoreCache.from_frame(cache.to_frame()))
    assert np.allclose(imported.table["change"], md.parent_limit_sweep(cache).table["change"])


@pytest.mark.parametrize(
    ("scored", "options", "words"),
    [
        (False, {"limits": 4}, "must be a list"),
        (False, {"limits": [2, 2]}, "two different"),
        (False, {"limits": [1, -1]}, "at least 0"),
        (False, {"max_parents": 4}, "takes the place"),
        (False, {"tolerance": 0}, "tolerance"),
        (False, {"method": "exakt"}, "'exact'"),
        (False, {"limits": [0, 1], "retain": [("x0", "y")]}, "Start limits at 1"),
        (True, {"limits": [1, 4]}, "up to 3 parents"),
        (True, {"ess": 2}, "already scored"),
    ],
)
def test_bad_options(scored, options, words):
    with pytest.raises(md.InputError, match=words):
        data = md.score_cache(collider(2), max_parents=3) if scored else collider(2)
        md.parent_limit_sweep(data, **options)


@pytest.mark.filterwarnings("error")
def test_the_plot_shows_the_table_and_keeps_names_as_text():
    result = md.parent_limit_sweep(collider(2).rename(columns={"y": r"$\bad$", "x0": "_x"}))
    figure = md.plots.sweep(result)
    figure.canvas.draw()
    score, edges, change = figure.axes
    assert np.allclose(score.lines[0].get_ydata(), result.table["best_score"])
    assert np.allclose(change.lines[0].get_ydata().astype(float), result.table["change"])
    row = [label.get_text() for label in edges.get_yticklabels()].index(r"_x → $\bad$")
    path = [result.edge_probabilities(limit).at["_x", r"$\bad$"] for limit in range(1, 5)]
    assert np.allclose(edges.images[0].get_array()[row], path)
    with pytest.raises(md.InputError, match="parent_limit_sweep"):
        md.plots.sweep(result.table)
