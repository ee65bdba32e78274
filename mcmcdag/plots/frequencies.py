"""How often each edge, and each whole graph, was drawn."""

import math

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mcmcdag.graph.names import Nodes
from mcmcdag.plots import style
from mcmcdag.posterior.posterior import Posterior
from mcmcdag.search.exact import ExactPosterior

_MOST_NAMED = 80
_MOST_NUMBERED = 14


@style.styled()
def edges(post: Posterior | ExactPosterior, *, nodes: Nodes | None = None) -> Figure:
    """Draw the probability of each edge as a heat map, with parents as rows.

    Parameters
    ----------
    post : Posterior or ExactPosterior
        The result of `sample` or of `exact_posterior`.
    nodes : iterable of str, optional
        The nodes to show, in order. Of more than 80, only some are named on the axes.
    """
    if not isinstance(post, ExactPosterior):
        style.check_posterior(post)
    probabilities = post.edge_probabilities()
    chosen = style.chosen_nodes(list(probabilities.index), nodes)
    matrix = probabilities.loc[chosen, chosen].to_numpy()
    count = len(chosen)
    every = math.ceil(count / _MOST_NAMED)
    names = style.display_names(chosen)[::every]
    look = style.name_style(names, style.NAME_SIZE if count <= 30 else 7)
    longest = max(style.text_width(name, look) for name in names) / 72
    side = max(0.135 * len(names), min(0.42 * count, 5), 1.8) if every == 1 else 10.8
    upright = longest > 0.85 * side / len(names)
    height = side + 0.55 + (longest if upright else 0.12)
    figure = style.new_figure(side + longest + 1.35, height, getattr(post, "caution", None))
    axes = figure.subplots()
    colours = colormaps["Blues"].with_extremes(bad="#DDDDDD", under="white")
    cells = np.ma.masked_array(matrix, np.eye(count, dtype=bool))
    # An edge that was never drawn is white, and so apart from one that was rare.
    image = axes.imshow(cells, cmap=colours, vmin=1e-12, vmax=1, interpolation="none")
    axes.set_xticks(range(0, count, every), names, rotation=90 if upright else 0, **look)
    axes.set_yticks(range(0, count, every), names, **look)
    some = f" (one in {every} named)" if every > 1 else ""
    axes.set(xlabel=f"Child{some}", ylabel=f"Parent{some}")
    axes.spines[:].set(visible=True, color=style.GREY)
    axes.tick_params(length=0 if every == 1 else 2)
    if every == 1:
        lines = np.arange(count - 1) + 0.5
        for rule in (axes.hlines, axes.vlines):
            rule(lines, -0.5, count - 0.5, color="#E4E4E4", linewidth=0.4)
    else:
        # Cells this small would hide the edges that matter.
        parents, children = np.nonzero(matrix >= 0.1)
        shades = colours(matrix[parents, children])
        area = max(side * 72 / count, 3.5) ** 2
        axes.scatter(children, parents, s=area, c=shades, marker="s", linewidths=0)
    if count <= _MOST_NUMBERED:
        for parent, child in np.argwhere(matrix >= 0.005):
            style.write_probability(axes, parent, child, matrix[parent, child])
    bar = axes.inset_axes((1 + 0.12 / side, 0, 0.13 / side, min(3 / side, 1)))
    figure.colorbar(
        image, cax=bar, label="Edge probability", ticks=[1e-12, 0.25, 0.5, 0.75, 1], format="%.2f"
    )
    return figure


@style.styled()
def diversity(post: Posterior, n: int = 20, *, by_class: bool = False) -> Figure:
    """Draw the frequency, score, size and distance from the first of the most frequent graphs.

    Parameters
    ----------
    post : Posterior
        The run.
    n : int
        How many graphs to show.
    by_class : bool
        Count equivalent graphs as one, and measure distances between their classes.
        Equivalence ignores bans, tiers and parent limits.
    """
    style.check_posterior(post)
    top = post.top_dags(n, by_class=by_class)
    ranks = np.arange(1, len(top) + 1)
    left = 0.36 + max(style.tick_room(top["score"].to_numpy()), 0.65)
    figure, (frequency, score, size, distance) = style.new_panels(
        (5.4, 5.2), post.caution, (4, 1), left, (0, 0.16), sharex=True, height_ratios=[3, 2, 2, 2]
    )
    frequency.bar(ranks, top["frequency"], 0.7, color=style.BLUE)
    frequency.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    kind = "Equivalence classes" if by_class else "DAGs"
    title = f"{kind} drawn most often: {100 * top['frequency'].sum():.3g}% of the draws"
    if top["frequency"].iloc[0] * len(post.dags) < 1.5 < len(post.dags):
        title = f"{kind} with the best scores: none was drawn twice"
    frequency.set(ylabel="Frequency", title=title)
    for axes, column, label in (
        (score, "score", "Best score\n+ log prior" if by_class else "Score\n+ log prior"),
        (size, "edges", "Edges"),
        (distance, "hamming", "Hamming distance\nfrom the first"),
    ):
        values = top[column]
        axes.plot(ranks, values, "o", color=style.BLUE, markersize=4 if len(top) <= 50 else 2)
        margin = max(0.12 * np.ptp(values), 0.5)
        axes.set(ylabel=label, ylim=(values.min() - margin, values.max() + margin))
        axes.yaxis.set_major_locator(
            MaxNLocator(4, integer=column != "score", min_n_ticks=1, steps=[1, 2, 5, 10])
        )
        axes.grid(axis="y", color="#E4E4E4", linewidth=0.5)
    distance.set(xlabel="Rank", xlim=(0.3, len(top) + 0.7))
    style.count_ticks(distance.xaxis, 5)
    figure.align_ylabels()
    return figure
