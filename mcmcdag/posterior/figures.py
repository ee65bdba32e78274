"""The figures of a run that `Summary` holds."""

import numpy as np
import pandas as pd

from mcmcdag.data.audit import listed
from mcmcdag.posterior.diagnostics import diagnose_one, settled_scores
from mcmcdag.posterior.graphs import family_sizes, own_rows
from mcmcdag.posterior.record import Draws, Run

BY_SIZE = "too many plausible parent sets"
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


def held_back(draws: Draws, run: Run) -> dict[str, str]:
    """Say of each node that has fewer parents than the data support, what holds it back."""
    limits, supported = run.cache.constraints.limits, run.settings["parents_supported"]
    if supported is None:
        full = at_parent_limit(draws, run)
        reasons = {node: f"at its limit in {share:.0%} of draws" for node, share in full.items()}
    else:
        reasons = {
            node: f"limit {limits[node]}, but the data support {count}"
            for node, count in supported.items()
        }
    return dict.fromkeys(run.cache.unfinished, BY_SIZE) | reasons


def held_back_note(reasons: dict[str, str]) -> str | None:
    """Name the nodes that are held back, with the remedy."""
    by_limit = [f"{node} ({why})" for node, why in reasons.items() if why != BY_SIZE]
    by_size = [node for node, why in reasons.items() if why == BY_SIZE]
    notes = []
    if by_limit:
        notes.append(
            f"Held back by the parent limit: {listed(by_limit, 10)}. Edges may be missing or "
            "turned round there; raise max_parents, or leave it at auto."
        )
    if by_size:
        notes.append(
            f"Held back by size: {listed(by_size, 10)}. More parent sets are plausible there than "
            "could be kept, so weak edges are understated; fewer variables, tiers or a sparser "
            "prior would help."
        )
    return " ".join(notes) or None
