"""How the answer changes with the parent limit."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mcmcdag.errors import InputError
from mcmcdag.plots import style
from mcmcdag.sampling.sweep import STANDARD_ERRORS, Sweep

_MOST_FOLLOWED = 200


@style.styled()
def sweep(result: Sweep) -> Figure:
    """Draw the best score, the largest change and the edges that move most, by parent limit.

    Parameters
    ----------
    result : Sweep
        The result of `parent_limit_sweep`.
    """
    if not isinstance(result, Sweep):
        raise InputError(
            f"This plot takes the result of parent_limit_sweep(), not a {type(result).__name__}."
        )
    table, limits = result.table, result.table["max_parents"]
    figure = style.new_figure(style.WIDTH, 3.4, None if result.converged else "Not converged.")
    score, change, edges = figure.subplots(1, 3, sharex=True)
    score.plot(limits, table["best_score"], "o-", color=style.INK, markersize=3.5)
    score.set(title="Best graph", ylabel="Score + log prior")
    bars = STANDARD_ERRORS * table["mcse"]
    change.errorbar(limits, table["change"], bars, fmt="o-", color=style.INK, markersize=3.5)
    change.axhline(result.tolerance, color=style.RED, linestyle=":", label="Tolerance")
    change.set(title=f"Change from limit {limits.iloc[-1]}", ylabel="Largest, over all edges")
    names = _follow_edges(edges, result)
    for axes in (score, change, edges):
        axes.set_xlabel("Parent limit")
        style.count_ticks(axes.xaxis, 8)
        if result.limit is not None:
            label = "Answer stops changing" if axes is change else None
            axes.axvline(result.limit, color="#E8E8E8", linewidth=9, zorder=0, label=label)
    change.legend(loc="best")
    if names:
        look = style.name_style(names)
        widest = max(style.text_width(name, look) for name in names) + 50
        columns = int(np.clip(72 * style.WIDTH // widest, 1, 3))
        legend = figure.legend(
            edges.lines[: len(names)], names, loc="outside lower center", ncols=columns
        )
        for text in legend.get_texts():
            text.set(**look)
    return figure


def _follow_edges(axes: Axes, result: Sweep) -> list[str]:
    """Draw the edges that change, and return the names of the first few lines."""
    limits = result.table["max_parents"].to_numpy()
    paths = np.array([result.edge_probabilities(limit).to_numpy().ravel() for limit in limits])
    # What happens at the lowest limit matters least, so an edge that settles late comes first.
    away = np.abs(paths - paths[-1])
    moved = away > result.tolerance
    last = (moved * np.arange(1, len(limits) + 1)[:, None]).max(axis=0)
    size = away[np.maximum(last - 1, 0), np.arange(len(last))]
    order = np.lexsort((-size, -last))[: min(np.count_nonzero(last), _MOST_FOLLOWED)]
    nodes, names = style.display_names(result.cache.nodes), []
    for edge, colour in zip(order, style.CHAIN_COLOURS, strict=False):
        axes.plot(limits, paths[:, edge], "o-", color=colour, markersize=3, zorder=3)
        names.append(" → ".join(nodes[end] for end in divmod(edge, len(nodes))))
    axes.plot(limits, paths[:, order[len(names) :]], color="#D0D0D0", linewidth=0.5)
    title = "Edges that change" if names else "No edge changes"
    axes.set(title=title, ylabel="Edge probability", ylim=(-0.04, 1.04))
    return names
