import io
import itertools

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import mcmcdag as md
from mcmcdag import InputError, plots
from mcmcdag.datasets import asia
from tests.posterior.made import from_picks, from_shares, graphs, sparse

pytestmark = pytest.mark.filterwarnings("error")
OF_A_RUN = [name for name in plots.__all__ if name not in ("effect", "fit", "sweep")]

NAMES = ["$x$", "_a", "<b>", "年龄", r"$\bad{$", "0", 'say "no"', "a+b"]
every_plot = pytest.mark.parametrize("name", OF_A_RUN)


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def line(figure, label):
    return next(each for axes in figure.axes for each in axes.lines if each.get_label() == label)


def assert_legible(figure):
    """Every text that is drawn lies within the figure, and clear of every other."""
    boxes, draw = {}, Text.draw

    def record(text, renderer):
        if text.get_visible() and text.get_text():
            boxes[text] = text.get_window_extent(renderer).padded(-1)
        draw(text, renderer)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", record)
        figure.canvas.draw()
    assert boxes
    for text, box in boxes.items():
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), text
    for (first, box), (second, other) in itertools.combinations(boxes.items(), 2):
        assert not box.overlaps(other), (first, second)


@every_plot
def test_a_plot_is_legible_says_it_is_heated_and_leaves_no_trace(name):
    post = sparse([*NAMES, "long " * 40], heating=0.5, converged=False)
    with mpl.rc_context({"text.usetex": True, "font.size": 30}):
        before = dict(mpl.rcParams)
        figure = getattr(plots, name)(post)
        assert dict(mpl.rcParams) == before
    assert isinstance(figure, Figure)
    assert not plt.get_fignums()
    assert "not the posterior" in figure.get_suptitle()
    assert "Not converged" in figure.get_suptitle()
    assert_legible(figure)


@every_plot
def test_one_draw_and_stuck_chains_can_be_drawn(name):
    for post in (
        from_shares("ab", {"": 1}, rungs=1, burn_in=0),
        from_picks(graphs("ab", "ab", ""), [[0] * 20, [1] * 20]),
    ):
        assert_legible(getattr(plots, name)(post))


@pytest.mark.parametrize("plot", [plots.edges, plots.dag])
def test_names_stay_text_in_every_format(plot):
    figure = plot(sparse(NAMES))
    assert figure._repr_png_().startswith(b"\x89PNG")
    for kind in ("svg", "pdf"):
        figure.savefig(io.BytesIO(), format=kind, bbox_inches="tight")
    named = [text for text in figure.findobj(Text) if text.get_text() in NAMES]
    assert {text.get_text() for text in named if not text.get_parse_math()} == set(NAMES)


@pytest.mark.parametrize("plot", [plots.edges, plots.dag])
@pytest.mark.parametrize("count", [37, 120])
def test_many_nodes_stay_legible(plot, count):
    assert_legible(plot(sparse([f"variable {number}" for number in range(count)], draws=20)))


def test_long_names_stay_distinct():
    names = ["x" * 40 + middle + "y" * 40 for middle in "ab"]
    labels = plots.edges(sparse(names)).axes[0].get_yticklabels()
    assert len({label.get_text() for label in labels}) == 2


def test_the_heat_map_has_parents_as_rows():
    post = from_shares("abc", {"ab": 3, "ca": 1})
    image = plots.edges(post, nodes=["b", "a"]).axes[0].images[0]
    assert image.get_array().filled(-1).tolist() == [[-1, 0], [0.75, -1]]


def test_the_trace_marks_jumps_and_the_running_best():
    post = sparse(list("abcd"), chains=1, draws=30)
    figure, scores = plots.trace(post), post.scores[0]
    assert np.array_equal(line(figure, "Running best").get_ydata(), np.maximum.accumulate(scores))
    jumped = np.flatnonzero(post.run.jumps[0] == 1)
    marks = next(each for each in figure.axes[1].lines if each.get_label() == "REV jump")
    assert np.array_equal(marks.get_xydata(), np.c_[200 + 10 * (jumped + 1), scores[jumped]])


@pytest.fixture(scope="module")
def cache():
    rows = [("a", (), -3.0), ("a", ("b",), -2.0), ("b", (), -4.0), ("b", ("a",), -1.0)]
    frame = pd.DataFrame(rows, columns=["node", "parents", "score"])
    return md.ScoreCache.from_frame(frame, prior="uniform")


def test_only_a_proven_optimum_is_called_exact(cache):
    assert line(plots.trace(from_shares("ab", {"": 2})), "Exact optimum").get_ydata()[0] == -200
    post = from_shares("ab", {"": 2}, proven=False)
    assert line(plots.trace(post), "Best graph known").get_ydata()[0] == -200
    assert line(plots.trace(post, md.best_dag(cache)), "Exact optimum").get_ydata()[0] == -4
    assert "Exact optimum" not in texts(plots.trace(post, -190))


def test_convergence_compares_with_the_exact_answer_by_name(cache):
    figure = plots.convergence(from_shares("ba", {"ab": 9}), md.exact_posterior(cache))
    exact = np.exp([-4, -6]) / np.exp([-4, -6, -7]).sum()
    dots = sorted(figure.axes[-1].lines[0].get_xydata().tolist(), reverse=True)
    assert np.allclose(dots, np.c_[exact, [1, 0]])


def test_an_infinite_r_hat_is_shown():
    figure = plots.convergence(from_picks(graphs("ab", "ab", "ba"), [[0] * 20, [1] * 20]))
    assert "Split R-hat (▲ above 2)" in texts(figure)
    assert "The others (largest gap 1.000)" in texts(figure)


def test_diversity_counts_graphs_or_classes():
    post = from_shares("ab", {"ab": 3, "ba": 3, "": 4})
    for by_class, shares in [(False, [0.4, 0.3, 0.3]), (True, [0.6, 0.4])]:
        bars = plots.diversity(post, by_class=by_class).axes[0].patches
        assert [bar.get_height() for bar in bars] == shares


def test_a_split_link_is_drawn_with_its_total():
    assert "0.90" in texts(plots.dag(from_shares("abc", {"ab": 45, "ba": 45, "": 10})))


def test_a_class_has_arrowheads_only_where_compelled():
    dag = graphs("abcdef", "ab cb de")[0]
    for graph, heads in [(dag, 3), (dag.cpdag(), 2)]:
        figure = plots.dag(graph)
        assert set("abcdef") <= set(texts(figure))
        lines, arrowheads, _ = figure.axes[0].collections
        assert (len(lines.get_paths()), len(arrowheads.get_paths())) == (3, heads)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda post: plots.trace(post.best), "result of sample"),
        (lambda post: plots.trace(post, "best"), "optimum must be"),
        (lambda post: plots.dag("[a][b|a]"), "a DAG or an equivalence class"),
        (lambda post: plots.dag(post, nodes=["smok"]), "Did you mean 'smoke'"),
        (lambda post: plots.edges(post, nodes=[]), "at least one node"),
        (lambda post: plots.convergence(post, 0.5), "exact_posterior"),
        (lambda post: plots.convergence(post, sparse(list("ab"))), "other nodes"),
        (lambda post: plots.autocorrelation(post, lags=0), "lags"),
    ],
)
def test_bad_input_is_refused(draw, message):
    with pytest.raises(InputError, match=message):
        draw(sparse(["smoke", "lung"]))


def test_a_wide_graph_is_turned_to_fit_a_page():
    children = [f"a child with number {number}" for number in range(20)]
    figure = plots.dag(from_picks([md.DAG([("hub", child) for child in children])], [[0]]))
    assert figure.get_size_inches().max() < 9
    assert_legible(figure)


def test_plots_take_a_network_an_exact_posterior_and_a_number_for_a_node():
    table = asia(200)[["smoke", "bronc"]].set_axis([0, 1], axis=1)
    exact = md.exact_posterior(md.score_cache(table))
    shown = plots.edges(exact).axes[0].images[0].get_array()
    assert shown[0, 1] == exact.edge_probabilities().at["0", "1"]
    network = md.fit("[0][1|0]", table)
    assert [text.get_text() for text in plots.dag(network, nodes=1).axes[0].texts] == ["1"]


def test_every_plot_is_exported():
    assert {name for name, value in vars(plots).items() if callable(value)} == set(plots.__all__)
