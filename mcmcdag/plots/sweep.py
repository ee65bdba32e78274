"""How the answer changes with the parent limit."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mcmcdag.errors import InputError
from mcmcdag.plots import style
from mcmcdag.sampling.sweep import STANDARD_ERRORS, Sweep

_MOST_EDGES = 14
_MOST_NUMBERED = 8


@style.styled()
def sweep(result: Sweep) -> Figure:
    """Draw the best score, the largest change and the edges that settle last, by parent limit.

    Parameters
    ----------
    result : Sweep
        The result of `parent_limit_sweep`. Error bars span three Monte Carlo errors each way.
    """
    if not isinstance(result, Sweep):
        raise InputError(
            f"This plot takes the result of parent_limit_sweep(), not a {type(result).__name__}."
        )
    table, limits = result.table, result.table["max_parents"]
    names, paths = _changing_edges(result)
    look = style.name_style(names)
    widest = max((style.text_width(name, look) / 72 for name in names), default=0)
    caution = None if result.converged else "Not converged."
    figure = style.new_figure(max(style.WIDTH, 5.8 + widest), 4, caution)
    panels = figure.subplot_mosaic("se;ce")
    score, change, edges = (panels[name] for name in "sce")
    score.plot(limits, table["best_score"], "o-", color=style.BLUE, markersize=3.5)
    score.set(title="Best graph", ylabel="Score + log prior")
    bars = STANDARD_ERRORS * table["mcse"]
    change.errorbar(limits, table["change"], bars, fmt="o-", color=style.BLUE, markersize=3.5)
    change.axhline(result.tolerance, color=style.RED, linestyle=":", label="Tolerance")
    change.set(title=f"Largest change from limit {limits.iloc[-1]}", ylabel="Edge probability")
    change.set_xlabel("Parent limit")
    for axes in (score, change):
        style.count_ticks(axes.xaxis, 8)
        if result.limit is not None:
            label = "The answer stops changing"
            axes.axvline(result.limit, color="#E8E8E8", linewidth=8, zorder=0, label=label)
    edges.set_title("Edges that settle last")
    if names:
        _heat_map(edges, paths)
        edges.set_xticks(range(len(limits)), limits)
        edges.set_yticks(range(len(names)), names, **look)
    else:
        style.say_instead(edges, "No edge changes")
    style.legend_below(figure, change)
    return figure


def _changing_edges(result: Sweep) -> tuple[list[str], np.ndarray]:
    """Return the edges that are last to come within the tolerance, and their probabilities."""
    limits = result.table["max_parents"]
    paths = np.array([result.edge_probabilities(limit).to_numpy().ravel() for limit in limits])
    away = np.abs(paths - paths[-1])
    settles = ((away > result.tolerance) * np.arange(1, len(limits) + 1)[:, None]).max(axis=0)
    last_step = away[settles - 1, np.arange(len(settles))]
    order = np.lexsort((-last_step, -settles))[: min(np.count_nonzero(settles), _MOST_EDGES)]
    nodes = style.display_names(result.cache.nodes)
    names = [" → ".join(nodes[end] for end in divmod(edge, len(nodes))) for edge in order]
    return names, paths[:, order].T


def _heat_map(axes: Axes, paths: np.ndarray) -> None:
    axes.imshow(paths, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    axes.set_xlabel("Parent limit")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if paths.shape[1] <= _MOST_NUMBERED:
        for (row, column), value in np.ndenumerate(paths):
            style.write_probability(axes, row, column, value)
