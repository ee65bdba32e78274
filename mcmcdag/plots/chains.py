"""The history of a run: its trace, its heating and its autocorrelation."""

import math
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mcmcdag.errors import InputError, check_count
from mcmcdag.graph.dag import DAG
from mcmcdag.plots import style
from mcmcdag.posterior.diagnostics import autocorrelations
from mcmcdag.posterior.posterior import Posterior
from mcmcdag.search.common import ScoredDAG

_SCORE = "Score + log prior"
_MOST_POINTS = 2000
_MOST_MARKS = 40
_JUMP_MARKERS = {"rev": "^", "mbr": "s"}


@style.styled()
def trace(post: Posterior, optimum: DAG | float | None = None) -> Figure:
    """Draw each chain's score, with its density, REV and MBR jumps, and the running best.

    Parameters
    ----------
    post : Posterior
        The run. Its burn-in has a panel and a scale of its own.
    optimum : DAG or float, optional
        The result of `best_dag`, or a score plus log prior, to draw as a line. The default is
        the best graph known to the run. It is called exact only if it is proven.
    """
    style.check_posterior(post)
    level, level_name = _reference(post, optimum)
    run, scores = post.run, post.scores
    widths = [1.5, 4, 0.7] if len(run.warmup_steps) else [5.5, 0.7]
    room = style.tick_room(np.append(scores, level))
    left = 0.22 + max(room, style.tick_room(np.append(run.warmup_scores, scores)))
    figure, (*before, kept, side) = style.new_panels(
        (style.WIDTH, 3.4), post.caution, (1, len(widths)), left, (room, 0), width_ratios=widths
    )
    steps = run.settings["burn_in"] + run.settings["thin"] * np.arange(1, scores.shape[1] + 1)
    _score_lines(kept, steps, scores)
    _mark_jumps(kept, steps, scores, run.jumps, run.move_names, _MOST_MARKS)
    best = np.maximum.accumulate(scores.max(axis=0))
    kept.plot(steps, best, color=style.INK, drawstyle="steps-post", label="Running best")
    kept.axhline(level, color=style.RED, linestyle="--", label=level_name, zorder=4)
    kept.set_title("Kept draws" if post.effective_size is None else "Resampled draws")
    low, high = min(scores.min(), level), max(scores.max(), level)
    margin = max(0.05 * (high - low), 0.5)
    kept.set_ylim(low - margin, high + margin)
    for axes in before:
        _score_lines(axes, run.warmup_steps, run.warmup_scores)
        _mark_jumps(axes, run.warmup_steps, run.warmup_scores, run.warmup_jumps, run.move_names, 15)
        style.count_ticks(axes.xaxis, 3)
        axes.set_title("Burn-in")
    figure.axes[0].set_ylabel(_SCORE)
    side.sharey(kept)
    _densities(side, scores, np.linspace(low - margin, high + margin, 201))
    style.legend_below(figure, kept, 4)
    return figure


@style.styled()
def heating(post: Posterior) -> Figure:
    """Draw the power to which the posterior was raised at each step, and any tempering ladder."""
    style.check_posterior(post)
    run, settings = post.run, post.settings
    widths = [5, 2] if len(run.ladder) > 1 else [1]
    figure, (curve, *beside) = style.new_panels(
        (style.WIDTH, 2.7), post.caution, (1, len(widths)), width_ratios=widths
    )
    power, burn_in = settings.get("reweighted_from", settings["heating"]), settings["burn_in"]
    end = burn_in + settings["thin"] * post.draws.choices.shape[1]
    # The schedule is what there is to see, however long the run went on.
    shown = min(end, 2 * burn_in) if burn_in else end
    steps = [*run.warmup_steps, burn_in, shown]
    curve.plot(steps, [*run.warmup_powers, power, power], color=style.BLUE, linewidth=1.5)
    curve.axhline(1, color=style.GREY, linestyle=":", label="The posterior itself", zorder=1)
    if burn_in:
        curve.axvspan(0, burn_in, color="#F0F0F0", zorder=0, label="Burn-in, discarded")
    title = f"Heating (the run ends at step {end:,})" if shown < end else "Heating"
    curve.set(xlabel="Step", ylabel="Power", title=title, xlim=(0, shown))
    curve.set_ylim(0, 1.05 * max(power, 1))
    style.count_ticks(curve.xaxis)
    for axes in beside:
        rungs = np.arange(1, len(run.ladder) + 1)
        axes.plot(rungs, power * run.ladder, "o-", color=style.BLUE, markersize=3.5)
        axes.set(xlabel="Rung (draws come from 1)", title="Tempering ladder", ylim=curve.get_ylim())
        style.count_ticks(axes.xaxis)
    style.legend_below(figure, curve)
    return figure


@style.styled()
def autocorrelation(post: Posterior, *, lags: int = 40) -> Figure:
    """Draw the autocorrelation of each chain's score, up to `lags` kept draws apart."""
    style.check_posterior(post)
    correlations = autocorrelations(post.scores, check_count("lags", lags, 1))
    figure, (axes,) = style.new_panels((5.4, 2.9), post.caution, (1, 1), left=0.7)
    band = min(1.96 / math.sqrt(post.draws.choices.shape[1]), 1)
    axes.axhspan(-band, band, color="#E8E8E8", label="Independent draws (95%)")
    axes.axhline(0, color=style.GREY, linewidth=0.6)
    for chain, values in enumerate(correlations):
        label = style.chain_label(chain, len(correlations))
        axes.plot(values, "o-", markersize=2, color=style.chain_colour(chain), label=label)
    axes.set_xlabel(f"Lag, in draws (thinning {post.settings['thin']:,})")
    axes.set_ylabel("Autocorrelation of the score")
    style.count_ticks(axes.xaxis, 8)
    style.legend_below(figure, axes, 3)
    return figure


def _reference(post: Posterior, optimum: Any) -> tuple[float, str]:
    """Return the score and the name of the line that the chains should reach."""
    if optimum is None or (isinstance(optimum, DAG) and optimum == post.optimum):
        proven = post.run.optimum_proven or getattr(optimum, "proven", False)
        return post.optimum_score, "Exact optimum" if proven else "Best graph known"
    if isinstance(optimum, ScoredDAG):
        if set(optimum.nodes) != set(post.nodes):
            raise InputError("optimum has other nodes than this run. Use the same cache for both.")
        return optimum.score, "Exact optimum" if optimum.proven else "Given graph"
    if isinstance(optimum, Real) and math.isfinite(optimum):
        return float(optimum), "Given score"
    raise InputError(
        "optimum must be the result of best_dag, or a number such as "
        "cache.score(dag) + cache.log_prior(dag)."
    )


def _spaced(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _score_lines(axes: Axes, steps: np.ndarray, scores: np.ndarray) -> None:
    shown = _spaced(len(steps), _MOST_POINTS)
    look: dict[str, Any] = {"linewidth": 0.4, "alpha": 0.65} if len(steps) > 50 else {"marker": "."}
    for chain, values in enumerate(scores):
        colour = style.chain_colour(chain)
        axes.plot(steps[shown], values[shown], color=colour, **look)
        # A hairline is too faint for the legend.
        axes.plot([], color=colour, linewidth=2, label=style.chain_label(chain, len(scores)))
    axes.set_xlabel("Step")
    style.count_ticks(axes.xaxis)


def _mark_jumps(
    axes: Axes,
    steps: np.ndarray,
    scores: np.ndarray,
    jumps: np.ndarray,
    moves: tuple[str, ...],
    most: int,
) -> None:
    drawn = _spaced(len(steps), _MOST_POINTS)
    for move, name in enumerate(moves):
        place, chain = np.nonzero(np.equal(jumps[:, drawn].T, move))
        if name in _JUMP_MARKERS and len(place):
            some = len(place) > most or len(drawn) < len(steps)
            shown = _spaced(len(place), most)
            draw = drawn[place[shown]]
            axes.plot(
                steps[draw],
                scores[chain[shown], draw],
                _JUMP_MARKERS[name],
                color=style.INK,
                markerfacecolor="white" if name == "mbr" else style.INK,
                markersize=2.6,
                markeredgewidth=0.5,
                label=f"{name.upper()} jumps (a sample)" if some else f"{name.upper()} jump",
            )


def _densities(axes: Axes, scores: np.ndarray, bins: np.ndarray) -> None:
    steps = np.arange(len(bins) - 1)
    for chain, values in enumerate(scores):
        counts = np.histogram(values, bins, density=True)[0]
        width = max(values.std() * len(values) ** -0.2 / (bins[1] - bins[0]), 2)
        density = np.exp(-(((steps[:, None] - steps) / width) ** 2) / 2) @ counts / width
        axes.plot(density, (bins[1:] + bins[:-1]) / 2, color=style.chain_colour(chain))
    axes.set(xticks=[], xlim=(0, None), title="Density")
    axes.tick_params(left=False, labelleft=False)
    axes.spines["bottom"].set_visible(False)
