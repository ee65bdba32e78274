"""The figures of a run that `Summary` holds."""

import numpy as np
import pandas as pd

from mcmcdag.data.audit import listed
from mcmcdag.posterior.diagnostics import diagnose_one, settled_scores
from mcmcdag.posterior.graphs import family_sizes, own_rows
from mcmcdag.posterior.record import Draws, Run

_QUANTILES = (0.025, 0.25, 0.5, 0.75, 0.975)


def move_table(run: Run) -> pd.DataFrame:
    """Count each move's proposals and their outcomes, over all the chains."""
    proposed, accepted = run.proposed.sum(axis=0), run.accepted.sum(axis=0)
    moves = {
        "proposed": proposed,
        "accepted": accepted,
        "rejected": proposed - accepted,
        "acceptance": accepted / np.maximum(proposed, 1),
    }
    return pd.DataFrame(moves, index=list(run.move_names))


def score_figures(scores: np.ndarray, effective_size: float | None) -> pd.Series:
    """Describe and diagnose the score."""
    mcse, r_hat, ess = diagnose_one(settled_scores(scores))
    if effective_size is not None and ess > effective_size:
        mcse, ess = mcse * np.sqrt(ess / effective_size), effective_size
    spread = scores.std(ddof=min(scores.size - 1, 1))
    return pd.Series(
        {"max": scores.max(), "mean": scores.mean(), "sd": spread}
        | {f"{100 * level:g}%": np.quantile(scores, level) for level in _QUANTILES}
        | {"mcse": mcse, "r_hat": r_hat, "ess": ess}
    )


def at_parent_limit(draws: Draws, run: Run) -> dict[str, float]:
    """Find the nodes that are full in most draws, and that could take another parent."""
    rules, sizes = run.cache.constraints.resolve(draws.nodes), family_sizes(draws)
    limits, allowed = run.cache.constraints.limits, (rules.optional | rules.required).sum(axis=0)
    shares = {}
    for place, node in enumerate(draws.nodes):
        if 0 < limits.get(node, 0) < allowed[place]:
            full = sizes[own_rows(draws, place)] >= limits[node]
            shares[node] = float(full[draws.choices[..., place]].mean())
    return {
        node: shares[node]
        for node in sorted(shares, key=lambda node: -shares[node])
        if shares[node] >= 0.5
    }


def limit_notes(run: Run, at_limit: dict[str, float]) -> tuple[str, ...]:
    """Say what limits the answer: the parent limit, and candidate parents."""
    notes = []
    if at_limit:
        named = listed([f"{node} ({share:.0%})" for node, share in at_limit.items()], 10)
        notes.append(
            f"At the parent limit in most draws: {named}. "
            "A higher max_parents may change the answer."
        )
    if candidates := run.cache.candidates_note:
        notes.append(candidates)
    return tuple(notes)
