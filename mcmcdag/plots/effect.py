"""The posterior of an effect."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, PercentFormatter

from mcmcdag.errors import InputError
from mcmcdag.network.effect import Effect
from mcmcdag.plots import style

_MOST_PANELS = 12
_WORDS = {"difference": "Change in", "ratio": "Ratio of", "odds": "Odds ratio of"}


@style.styled()
def effect(result: Effect) -> Figure:
    """Draw the posterior of an effect, with the draws in which it is ruled out set apart.

    Parameters
    ----------
    result : Effect
        The `effect` of a network that was fitted to data. Each contrast has a panel.
    """
    if not isinstance(result, Effect) or result.draws is None or result.interval is None:
        raise InputError("This plot takes the result of fit(post, data).effect(cause, outcome).")
    table = result.to_frame()
    if len(table) > _MOST_PANELS:
        raise InputError(
            f"This effect has {len(table)} contrasts, and the plot takes {_MOST_PANELS}. "
            "Pick some with effect(..., to=) or effect(..., state=)."
        )
    figure = style.new_figure(5.4, 1.3 + 1.5 * len(table), result.caution)
    panels = figure.subplots(len(table), sharex=True, squeeze=False)[:, 0]
    # Ratios are drawn on a log scale, on which no effect is zero too.
    is_ratio, draws = result.scale != "difference", result.draws.dropna().to_numpy()
    forward, back = (np.log, np.exp) if is_ratio else (np.asarray, np.asarray)
    # A few far draws would squeeze the rest into one bar.
    ends = [is_ratio, *np.quantile(draws, [0.002, 0.998], axis=0).ravel()]
    edges = back(np.histogram_bin_edges(forward([*ends, *table["lower"], *table["upper"]]), 50))
    for axes, own, (labels, row) in zip(panels, draws.T, table.iterrows(), strict=True):
        _distribution(axes, own, edges, float(is_ratio))
        under = {"transform": axes.get_xaxis_transform(), "color": style.INK}
        label = f"{100 * result.interval:g}% credible interval"
        axes.plot([row["lower"], row["upper"]], [0.05, 0.05], linewidth=2, label=label, **under)
        axes.plot(row["effect"], 0.05, "o", markersize=5, mfc="white", label="Estimate", **under)
        change, outcome = style.display_names(labels)
        title = f"{_WORDS[result.scale]} {outcome}, for {change}"
        look = style.name_style([title], 9)
        axes.set_title(
            title if style.text_width(title, look) < 330 else title.replace(", for ", ",\nfor "),
            **look,
        )
    subgroup = style.display_names([f"{node} = {x}" for node, x in result.given.items()])
    label = f"Effect given {', '.join(subgroup)}" if subgroup else "Effect"
    panels[-1].set_xlabel(label, **style.name_style([label], 9))
    if is_ratio:
        panels[-1].set_xscale("log")
        narrow = edges[-1] / edges[0] < 5
        ticks = (1.0, 2.0, 5.0) if edges[-1] / edges[0] < 500 else (1.0,)
        panels[-1].xaxis.set_major_locator(
            MaxNLocator(6, steps=[1, 2, 5, 10]) if narrow else LogLocator(subs=ticks)
        )
        panels[-1].xaxis.set_major_formatter("{x:g}")
        panels[-1].xaxis.minorticks_off()
    style.legend_below(figure, panels[0], 2)
    return figure


def _distribution(axes: Axes, draws: np.ndarray, edges: np.ndarray, null: float) -> None:
    """Draw a histogram of the effects, and a stem for those that are exactly `null`."""
    some = draws[abs(draws - null) > 1e-12 * abs(draws).max()]
    shares, none = np.histogram(some, edges)[0] / len(draws), 1 - len(some) / len(draws)
    label = f"Graphs that allow an effect: {1 - none:.1%}" if none else "Posterior"
    axes.stairs(shares, edges, fill=True, color=style.SKY, label=label)
    # The stem is cut short where it would flatten the rest.
    top = max(shares.max(), min(none, 3 * shares.max() or 1))
    if none:
        label = f"Graphs that rule it out: {none:.1%}"
        look: dict[str, Any] = {"color": style.ORANGE, "linewidth": 3, "solid_capstyle": "butt"}
        axes.plot([null, null], [0, min(none, top)], label=label, **look)
    if none > top:
        axes.plot(null, top, "^", color=style.ORANGE, markersize=8)
    axes.axvline(null, color=style.GREY, linewidth=0.5, zorder=0)
    axes.set(ylabel="Probability", ylim=(-0.14 * top, 1.08 * top))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_yticks([tick for tick in axes.get_yticks() if 0 <= tick <= 1.05 * top])
