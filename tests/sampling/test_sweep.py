import numpy as np
import pandas as pd
import pytest

import mcmcdag as md
from mcmcdag.sampling import sweep as module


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


def test_noise_is_taken_for_neither_change_nor_sameness():
    frame = collider(1, others=4, rows=30)
    options = {"score": "bge", "limits": [3, 4], "tolerance": 0.01}
    assert md.parent_limit_sweep(frame, **options).limit == 3
    noisy = md.parent_limit_sweep(frame, method="sample", seed=1, precision=0.2, **options)
    assert (noisy.table["answer"][0], noisy.limit) == ("unclear", None)
    assert "too large to tell" in noisy.verdict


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
