"""The check of each node's fit."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mcmcdag.checks.fit import LIMITS, FitCheck, NodeResiduals
from mcmcdag.checks.residuals import binned
from mcmcdag.errors import InputError
from mcmcdag.plots import style

_MOST_NODES, _MOST_DETAILS, _MOST_DOTS = 40, 6, 600
_TITLES = {
    "shape": "Wrong shape of distribution",
    "mean": "Missed curve or interaction",
    "spread": "Spread varies with parents",
}


@style.styled()
def fit(check: FitCheck) -> Figure:
    """Draw each node's departures from its model, and the residuals of the worst nodes.

    Parameters
    ----------
    check : FitCheck
        The result of `check_fit`. Of over 40 nodes, the worst are shown.
    """
    if not isinstance(check, FitCheck):
        raise InputError(
            f"This plot takes the result of check_fit(), not a {type(check).__name__}."
        )
    excess = (check.table[list(LIMITS)] / list(LIMITS.values())).max(axis=1)
    others = excess.drop(check.poor).sort_values(ascending=False, kind="stable")
    nodes, worst = [*check.poor, *others.index][:_MOST_NODES], check.poor[:_MOST_DETAILS]
    names = dict(zip(excess.index, style.display_names(list(excess.index)), strict=True))
    look = style.name_style(list(names.values()))
    heights = [0.16 * len(nodes) + 0.9, 1.9 * -(-len(worst) // 3)][: 2 if worst else 1]
    longest = max(style.text_width(names[node], look) for node in nodes) / 72
    figure = style.new_figure(max(style.WIDTH, longest + 6), sum(heights))
    parts = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    panels = parts[0].subplots(1, len(LIMITS))
    for axes, (departure, limit) in zip(panels, LIMITS.items(), strict=True):
        sizes, failed = check.table.loc[nodes, departure], check.failed.loc[nodes, departure]
        colours = [style.RED if each else style.GREY for each in failed]
        axes.barh(range(len(nodes)), sizes, 0.6, color=colours)
        axes.axvline(limit, color=style.INK, linewidth=0.6, linestyle="--")
        axes.set(xlim=(0, 1.05 * np.nanmax([2 * limit, *sizes])), ylim=(len(nodes) - 0.4, -0.6))
        axes.set(yticks=[])
        axes.set_title(_TITLES[departure], size=8)
        axes.locator_params(axis="x", nbins=3)
    panels[0].set_yticks(range(len(nodes)), [names[node] for node in nodes], **look)
    parts[0].supxlabel("In colour: past the dashed limit, and more than chance can explain", size=8)
    for place, node in enumerate(worst, 1):
        axes, found = parts[1].add_subplot(-(-len(worst) // 3), 3, place), check.residuals[node]
        axes.set_title(_clipped(names[node]), **look)
        if found.parent and check.failed.loc[node, ["mean", "spread"]].any():
            _against_parent(axes, found, look)
            axes.set_xlabel(_clipped(names[found.parent]), **look)
        else:
            _against_normal(axes, found.residuals)
        axes.set(ylabel="Residual", ylim=(-4, 4))
    return figure


def _against_normal(axes: Axes, residuals: np.ndarray) -> None:
    from scipy.special import ndtri

    count = min(len(residuals), 200)
    shares = (np.arange(count) + 0.5) / count
    axes.plot([-3, 3], [-3, 3], color=style.INK, linewidth=0.6)
    axes.plot(ndtri(shares), np.quantile(residuals, shares), ".", color=style.RED, markersize=3)
    axes.set_xlabel("Expected residual")


def _against_parent(axes: Axes, found: NodeResiduals, look: dict) -> None:
    """Draw the residuals, with their mean and standard deviation along the parent."""
    residuals, values, states = found.residuals, found.parent_values, found.parent_states
    assert values is not None
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(values)) if states else 0
    dots = (values + jitter)[:_MOST_DOTS], residuals[:_MOST_DOTS]
    axes.axhspan(-1, 1, color="#EEEEEE", linewidth=0)
    axes.plot(*dots, ".", color=style.GREY, markersize=1.5)
    codes = binned(values)
    bins = [codes == code for code in range(codes.max() + 1)]
    means, spreads = np.array([(residuals[own].mean(), residuals[own].std()) for own in bins]).T
    centres = [np.median(values[own]) for own in bins]
    axes.errorbar(centres, means, spreads, fmt="o", color=style.RED, markersize=3)
    if 0 < len(states) <= 7:
        labels = [_clipped(str(state), 28 // len(states)) for state in states]
        axes.set_xticks(range(len(states)), labels, **style.name_style(labels, look["size"]))
    elif states:
        axes.set_xticks([])
    else:
        axes.locator_params(axis="x", nbins=4)


def _clipped(name: str, most: int = 26) -> str:
    return name if len(name) <= most else name[: most - 1] + "…"
