"""Whether the chains agree with each other, and with the exact answer."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mcmcdag.errors import InputError
from mcmcdag.plots import style
from mcmcdag.posterior.diagnostics import BATCHES, r_hat_limit, settled_scores
from mcmcdag.posterior.figures import score_figures
from mcmcdag.posterior.posterior import Posterior
from mcmcdag.search.exact import ExactPosterior

_UNIT = (-0.04, 1.04)
_TICKS = (0, 0.5, 1)
_HIGHEST_R_HAT = 2.0


@style.styled()
def convergence(post: Posterior, exact: ExactPosterior | None = None) -> Figure:
    """Draw the evidence for and against convergence.

    The panels show each chain's edge probabilities against the others', each edge's R-hat and
    effective sample size, the ranks of the score, the swap rates, and each edge's error.

    Parameters
    ----------
    post : Posterior
        The run.
    exact : ExactPosterior, optional
        The result of `exact_posterior`. The last panel then shows sampled against exact.
    """
    style.check_posterior(post)
    truth = None if exact is None else _exact_matrix(post, exact)
    figure, panels = style.new_panels((style.WIDTH, 5.1), post.caution, (2, 3), gaps=(0.62, 0.72))
    chains, r_hat, ess, ranks, swaps, last = panels
    table, score = post.edge_table(), score_figures(post.scores, post.effective_size)
    _chain_against_chain(chains, post)
    if _by_edge(r_hat, post, table, "r_hat", "Split R-hat"):
        _finish_r_hat(r_hat, table, score["r_hat"], r_hat_limit(post.settings["precision"]))
    if _by_edge(ess, post, table, "ess", "Effective sample size"):
        ess.axhline(score["ess"], color=style.INK, linestyle="--")
        ess.set_ylim(0, 1.08 * max(table["ess"].max(), score["ess"]))
        style.count_ticks(ess.yaxis)
        ranks.plot([], color=style.INK, linestyle="--", label="The score")
    _ranks(ranks, post.scores)
    _swaps(swaps, post.run.swap_rates)
    if truth is not None:
        _against_exact(last, post.edge_probabilities().to_numpy(), truth)
    elif _by_edge(last, post, table, "mcse", "Monte Carlo error"):
        precision = post.settings["precision"]
        last.axhline(precision, color=style.RED, linestyle=":")
        last.set_ylim(0, 1.1 * max(precision, table["mcse"].max()))
    if r_hat.lines:
        ranks.plot([], color=style.RED, linestyle=":", label="Limit")
    style.legend_below(figure, ranks, 6)
    return figure


def _exact_matrix(post: Posterior, exact: ExactPosterior) -> np.ndarray:
    if not hasattr(exact, "edge_probabilities"):
        raise InputError(
            f"exact must come from exact_posterior(), not be a {type(exact).__name__}."
        )
    truth, nodes = exact.edge_probabilities(), list(post.nodes)
    if set(truth.index) != set(nodes):
        raise InputError("exact has other nodes than this run. Use the same cache for both.")
    return truth.loc[nodes, nodes].to_numpy()


def _dots(axes: Axes, x: Any, y: Any, colour: str = style.BLUE) -> None:
    many = len(x) > 2000
    size = 2 if many else 3.2
    axes.plot(
        x, y, "o", color=colour, markersize=size, markeredgewidth=0, alpha=0.7, rasterized=many
    )


def _against(axes: Axes, x: str, y: str, gap: float) -> None:
    axes.axline((0, 0), (1, 1), color=style.GREY, linewidth=0.6, zorder=0)
    axes.set(ylabel=y, xlim=_UNIT, ylim=_UNIT, xticks=_TICKS, yticks=_TICKS)
    axes.set_xlabel(f"{x} (largest gap {gap:.3f})")


def _chain_against_chain(axes: Axes, post: Posterior) -> None:
    chains, draws, _ = post.draws.choices.shape
    axes.set_title("Edges, chain against chain")
    if chains == 1:
        style.say_instead(axes, "One chain only")
        return
    own = post.seen_edges.counts.sum(axis=2) / draws
    others = (own.sum(axis=1, keepdims=True) - own) / (chains - 1)
    for chain in range(chains):
        _dots(axes, others[:, chain], own[:, chain], style.chain_colour(chain))
    _against(axes, "The others", "One chain", np.abs(own - others).max(initial=0))


def _by_edge(axes: Axes, post: Posterior, table: pd.DataFrame, column: str, title: str) -> bool:
    """Draw one figure of each edge against its probability, and say whether there was any."""
    axes.set_title(title)
    too_few = post.draws.choices.shape[1] < BATCHES
    if too_few or table.empty:
        style.say_instead(axes, "Too few draws" if too_few else "No edges")
        return False
    _dots(axes, table["probability"], table[column])
    axes.set(xlabel="Edge probability", xlim=_UNIT, xticks=_TICKS)
    return True


def _finish_r_hat(axes: Axes, table: pd.DataFrame, of_score: float, limit: float) -> None:
    top = min(max(table["r_hat"].max(), of_score, limit), _HIGHEST_R_HAT)
    beyond = table["probability"][table["r_hat"] > top]
    if len(beyond):
        axes.plot(beyond, np.full(len(beyond), top), "^", color=style.RED, markersize=5)
        axes.set_title(f"Split R-hat (▲ above {top:g})")
    axes.axhline(limit, color=style.RED, linestyle=":")
    axes.axhline(min(of_score, top), color=style.INK, linestyle="--")
    margin = 0.06 * (top - 1)
    axes.set_ylim(min(table["r_hat"].min(), of_score, 1) - margin, top + margin)


def _ranks(axes: Axes, scores: np.ndarray) -> None:
    chains, draws = scores.shape
    # Many graphs share a score. Breaking ties at random keeps agreeing chains flat.
    ties = np.random.default_rng(0).random(scores.size)
    ranks = np.lexsort((ties, settled_scores(scores).ravel())).argsort().reshape(scores.shape)
    bins = np.linspace(0, 1, min(20, max(draws // 10, 2)) + 1)
    for chain, own in enumerate((ranks + 0.5) / scores.size):
        density, colour = np.histogram(own, bins, density=True)[0], style.chain_colour(chain)
        label = style.chain_label(chain, chains)
        axes.stairs(density, bins, baseline=None, color=colour, label=label)
    axes.axhline(1, color=style.GREY, linewidth=0.6, zorder=0)
    axes.set(title="Ranks of the score", xlabel="Rank among all draws", ylabel="Density")
    axes.set(xticks=_TICKS, ylim=(0, max(axes.get_ylim()[1], 2)))


def _swaps(axes: Axes, rates: np.ndarray) -> None:
    axes.set_title("Swap rates")
    if not rates.size:
        style.say_instead(axes, "No tempering")
        return
    rungs = np.arange(1, rates.shape[1] + 1)
    for chain, own in enumerate(rates):
        axes.plot(rungs, own, "o-", markersize=3, color=style.chain_colour(chain))
    axes.set(xlabel="Rung, with the next", ylim=_UNIT, yticks=_TICKS, xlim=(0.5, len(rungs) + 0.5))
    style.count_ticks(axes.xaxis)


def _against_exact(axes: Axes, sampled: np.ndarray, truth: np.ndarray) -> None:
    pairs = ~np.eye(len(truth), dtype=bool)
    _dots(axes, truth[pairs], sampled[pairs])
    _against(axes, "Exact", "Sampled", np.abs(sampled - truth).max())
    axes.set_title("Edges, against exact")
