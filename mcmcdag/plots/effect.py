"""The posterior of an effect."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mcmcdag.errors import InputError
from mcmcdag.network.effect import Effect
from mcmcdag.plots import style

_MOST_PANELS = 12


@style.styled()
def effect(result: Effect) -> Figure:
    """Draw the posterior of an effect, with the graphs in which there is none set apart.

    Parameters
    ----------
    result : Effect
        From ``fit(post, data).effect(cause, outcome)``. Each contrast has a panel.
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
    draws = result.draws.to_numpy()
    # A few far draws would squeeze the rest into one bar.
    ends = [0, *np.quantile(draws, [0.002, 0.998], axis=0).ravel()]
    edges = np.histogram_bin_edges([*ends, *table["lower"], *table["upper"]], 50)
    for axes, own, (labels, row) in zip(panels, draws.T, table.iterrows(), strict=True):
        _distribution(axes, own, edges, result.probability_of_no_effect)
        under = {"transform": axes.get_xaxis_transform(), "color": style.INK}
        label = f"{100 * result.interval:g}% credible interval"
        axes.plot([row["lower"], row["upper"]], [0.05, 0.05], linewidth=2, label=label, **under)
        axes.plot(row["effect"], 0.05, "o", markersize=5, mfc="white", label="Mean", **under)
        change, outcome = style.display_names(labels)
        title = f"Change in {outcome}, for {change}"
        look = style.name_style([title], 9)
        axes.set_title(
            title if style.text_width(title, look) < 330 else title.replace(", for ", ",\nfor "),
            **look,
        )
    panels[-1].set_xlabel("Effect")
    style.legend_below(figure, panels[0], 2)
    return figure


def _distribution(axes: Axes, draws: np.ndarray, edges: np.ndarray, no_effect: float) -> None:
    """Draw the effects where there is one, and a stem at zero for the graphs where there is not."""
    some = draws[abs(draws) > 1e-12 * abs(draws).max()] if no_effect < 1 else draws[:0]
    shares = np.histogram(some, edges)[0] * (1 - no_effect) / max(len(some), 1)
    label = f"Graphs with a directed path: {1 - no_effect:.1%}"
    axes.stairs(shares, edges, fill=True, color=style.SKY, label=label)
    # The stem is cut short where it would flatten the rest.
    top = max(shares.max(), min(no_effect, 3 * shares.max() or 1))
    label = f"Graphs with no effect: {no_effect:.1%}"
    axes.plot(
        [0, 0],
        [0, min(no_effect, top)],
        color=style.ORANGE,
        linewidth=3,
        label=label,
        solid_capstyle="butt",
    )
    if no_effect > top:
        axes.plot(0, top, "^", color=style.ORANGE, markersize=8)
    axes.axvline(0, color=style.GREY, linewidth=0.5, zorder=0)
    axes.set(ylabel="Probability", ylim=(-0.14 * top, 1.08 * top))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_yticks([tick for tick in axes.get_yticks() if 0 <= tick <= 1.05 * top])
