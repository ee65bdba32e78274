"""What the report opens with: the links, the effects asked for, the variables and their fit."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.checks.claims import FRAGILE
from mcmcdag.checks.firmness import Stability, claims_of
from mcmcdag.checks.fit import FitCheck, check_fit
from mcmcdag.checks.sizes import link_sizes
from mcmcdag.data.audit import listed
from mcmcdag.data.prepare import named_frame
from mcmcdag.data.read import TableLike
from mcmcdag.errors import ConvergenceWarning, InputError
from mcmcdag.graph.names import as_edges
from mcmcdag.network.averaged import AveragedNetwork
from mcmcdag.network.effect import Effect
from mcmcdag.network.fitting import fit
from mcmcdag.posterior.graphs import family_rows, flat_choices
from mcmcdag.posterior.posterior import Posterior
from mcmcdag.reporting.variables import describe_variables

# An average takes the most of these draws that should be fitted within the time, or else the last.
_DRAWS, _FITTING_SECONDS = (1000, 500, 200), 30.0


@dataclass(frozen=True, eq=False)
class Findings:
    """A run, and all that is known of it beside its draws.

    Attributes
    ----------
    post, stability, network, effects, fit
        The results of the calls that bear those names, as far as they were made.
    sizes : pandas.DataFrame or None
        The sign and size of each edge of the network.
    descriptions : dict
        Each variable's values in a few words, if the table is at hand.
    omissions : tuple of str
        What was not done, and why.
    """

    post: Posterior
    stability: Stability | None = None
    network: AveragedNetwork | None = None
    effects: tuple[Effect, ...] = ()
    fit: FitCheck | None = None
    sizes: pd.DataFrame | None = None
    descriptions: dict[str, str] = field(default_factory=dict)
    omissions: tuple[str, ...] = ()

    @cached_property
    def links(self) -> pd.DataFrame:
        """Every link, with what may be claimed of it, and its size in the likelier direction."""
        links = claims_of(self.post, self.stability)
        return links if self.sizes is None else links.join(self.sizes, on=["a", "b"])

    def doubts(self, effect: Effect) -> list[str]:
        """Say what the checks hold against an effect, which its own interval does not know of."""
        ends, doubts = {effect.cause, effect.outcome}, []
        links = self.links[self.links["direction"] == FRAGILE]
        links = links[(links["a"] == effect.cause) | (links["b"] == effect.cause)]
        if len(links):
            arrows = [f"{a} → {b}" for a, b in zip(links["a"], links["b"], strict=True)]
            doubts.append(f"It takes for granted directions that proved fragile: {listed(arrows)}.")
        if poor := [node for node in (self.fit.poor if self.fit else ()) if node in ends]:
            doubts.append(f"The model describes {' and '.join(poor)} badly.")
        return doubts


def gather_findings(
    post: Posterior,
    data: TableLike | None = None,
    stability: Stability | None = None,
    network: AveragedNetwork | None = None,
    effects: Iterable[Any] = (),
) -> Findings:
    """Work out what the arguments of `report` allow."""
    claims_of(post, stability)  # Refuses another run's stability before the slow steps.
    frame = None if data is None else named_frame(data)
    if network is None and frame is not None and post.settings["heating"] == 1:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            network = fit(post, frame, draws=plan_average(post)[0])
    asked = [effects] if isinstance(effects, Effect) else effects
    found = tuple(each if isinstance(each, Effect) else _effect(network, each) for each in asked)
    sizes = None if network is None else link_sizes(post, network)
    if frame is None or network is None:
        return Findings(post, stability, network, found, sizes=sizes)
    check = check_fit(network, frame, interventions=post.model and post.model.interventions)
    descriptions = describe_variables(network, frame)
    return Findings(post, stability, network, found, check, sizes, descriptions)


def plan_average(post: Posterior) -> tuple[int, float]:
    """Choose how many draws to average, and guess, without a clock, the seconds that they take."""
    choices, rows = flat_choices(post.draws), post.audit.rows_used if post.audit else 0
    for draws in _DRAWS:
        spread = choices[:: max(len(choices) // draws, 1)]
        seconds = len(np.unique(family_rows(post.draws, spread))) * (0.005 + 5e-6 * rows)
        if seconds <= _FITTING_SECONDS:
            break
    return draws, seconds


def effect_table(effects: Iterable[Effect]) -> pd.DataFrame:
    """Return a row for each contrast of each effect."""
    return pd.concat(
        effect.to_frame()
        .rename_axis(["change", "measure"])
        .reset_index()
        .assign(
            cause=effect.cause,
            outcome=effect.outcome,
            probability_of_no_path=effect.probability_of_no_effect,
            notes=" ".join(filter(None, [effect.caution, *effect.notes])),
        )
        .set_index(["cause", "outcome"])
        for effect in effects
    ).reset_index()


def _effect(network: AveragedNetwork | None, pair: Any) -> Effect:
    ((cause, outcome),) = as_edges("effects", [pair])
    if network is None:
        raise InputError("An effect needs data= or network=, and a run that was not heated.")
    return network.effect(cause, outcome)
