"""Correcting a flat-heated run by importance resampling."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mcmcdag.data.audit import listed
from mcmcdag.posterior.diagnostics import diagnose_one, r_hat_limit
from mcmcdag.posterior.graphs import flat_choices
from mcmcdag.posterior.record import Draws, Run, Verdict

# With fewer, a few draws carry the weight, and the estimated errors are themselves unreliable.
FEWEST_EFFECTIVE_DRAWS = 400


def resample(draws: Draws, run: Run, scores: np.ndarray) -> tuple[Draws, Run]:
    """Redraw the graphs in proportion to the part of their weight that heating removed."""
    heating = run.settings["heating"]
    logs = (1 - heating) * scores
    weights = np.exp(logs - logs.max())
    weights /= weights.sum()
    count = weights.size
    # Kish's size is for independent draws: a graph repeated for long is not many of them.
    independent_share = np.fmin(diagnose_one(np.round(weights / weights.max(), 6))[2] / count, 1)
    effective = max(independent_share / np.square(weights).sum(), 1.0)
    # Systematic resampling keeps the draws in order, so that repeats show as autocorrelation.
    picks = np.searchsorted(weights.cumsum(), (np.arange(count) + 0.5) / count)
    choices = flat_choices(draws)[picks].reshape(draws.choices.shape)
    corrected = {"heating": 1.0, "reweighted_from": heating, "effective_size": float(effective)}
    return replace(draws, choices=choices), replace(
        run, settings=run.settings | corrected, jumps=np.full_like(run.jumps, -1)
    )


def judge(heated: Verdict, run: Run, edges: pd.DataFrame) -> Verdict:
    """Decide whether resampled draws can be trusted, from their table of edges."""
    effective, precision = run.settings["effective_size"], run.settings["precision"]
    agreed = edges["r_hat"] <= r_hat_limit(precision)
    failing = edges[~(agreed & (edges["mcse"] <= precision))]
    failing = failing.sort_values("mcse", ascending=False, kind="stable")
    doubtful = tuple(zip(failing["parent"], failing["child"], strict=True))
    if not heated.converged:
        fault = "the heated run had not converged"
    elif effective < FEWEST_EFFECTIVE_DRAWS:
        fault = "a few draws carry all the weight"
    elif doubtful:
        named = listed([f"{parent} -> {child}" for parent, child in doubtful], 5)
        errors = f"the error is above {precision:g} (at most {edges['mcse'].max():.3f}) for"
        fault = f"after reweighting, {errors if agreed.all() else 'the chains disagree on'} {named}"
    else:
        return Verdict(
            True, f"Converged: after reweighting, every edge's error is at most {precision:g}."
        )
    remedy = "Set a larger number of draws, or sample with heating closer to 1 or without it."
    return Verdict(False, f"NOT converged: {fault}. {remedy}", doubtful or heated.doubtful)
