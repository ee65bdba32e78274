"""Comparing an outcome between settings of a cause, as a difference or as a ratio."""

import math
from typing import Literal, NamedTuple

import numpy as np

from mcmcdag.data.kinds import KINDS
from mcmcdag.network.ensemble import Ensemble
from mcmcdag.network.omitted import Omitted
from mcmcdag.network.trial import Trial, needed_nodes, simulate_trial

Scale = Literal["difference", "ratio", "odds"]
SCALES = ("difference", "ratio", "odds")
# Samples for each draw: at first, at most, and at most for all draws, settings and nodes together.
_FIRST_SAMPLES, _MOST_SAMPLES, _MOST_WORK = 64, 4096, 2**25
# Simulation may add this share to the variance of an effect, and so half as much to an interval.
_NOISE = 0.1
_TINY = 1e-12


class Contrast(NamedTuple):
    """How outcomes, which end in the axes setting and state, become effects.

    Attributes
    ----------
    scale : str
    states : list of int
        The states that are compared, or [0] for a mean.
    unit : float
        How many units of the cause lie between the settings, for an effect per unit. Otherwise 1.
    """

    scale: Scale
    states: list[int]
    unit: float

    def of(self, outcomes: np.ndarray) -> np.ndarray:
        """Return the effects: a last axis with each later setting and each state."""
        return self.on_scale(self.linear(outcomes))

    def on_scale(self, linear: np.ndarray) -> np.ndarray:
        """Turn results of `linear` into effects."""
        with np.errstate(over="ignore"):
            return linear if self.scale == "difference" else np.exp(linear)

    def linear(self, outcomes: np.ndarray) -> np.ndarray:
        """Return the differences, or the logarithms of the ratios."""
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.scale == "odds":
                outcomes = outcomes / (1 - outcomes).clip(0)
            return self._gaps(outcomes if self.scale == "difference" else np.log(outcomes))

    def error_of_mean(self, draws: np.ndarray) -> np.ndarray:
        """Return the Monte Carlo error of the effects of the mean of `draws`."""
        mean = draws.mean(axis=0)
        spread = self._gaps(draws * self._slopes(mean)).std(axis=0) / math.sqrt(len(draws))
        return spread if self.scale == "difference" else spread * self.of(mean)

    def error(self, outcomes: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """Return the error of the effects, as if the settings' `errors` were independent."""
        own = (errors * self._slopes(outcomes))[:, self.states]
        spread = np.hypot(own[1:], own[0]).ravel() / self.unit
        return spread if self.scale == "difference" else spread * np.nan_to_num(self.of(outcomes))

    def _slopes(self, outcomes: np.ndarray) -> np.ndarray | float:
        if self.scale == "difference":
            return 1.0
        return 1 / np.maximum(abs(outcomes) * (1 - outcomes if self.scale == "odds" else 1), 1e-100)

    def _gaps(self, values: np.ndarray) -> np.ndarray:
        gaps = (values[..., 1:, self.states] - values[..., :1, self.states]) / self.unit
        return gaps.reshape(*values.shape[:-2], -1)


class Outcomes(NamedTuple):
    """The outcome under each setting, setting by state, and the same for each draw.

    `errors` are those of the effects, and `notes` what their reader must know.
    """

    values: np.ndarray
    errors: np.ndarray
    draws: np.ndarray | None
    notes: list[str]


def drawn_outcomes(
    ensemble: Ensemble,
    trial: Trial,
    contrast: Contrast,
    draws: np.ndarray,
    omitted: Omitted | None,
    samples: int | None,
    generator: np.random.Generator,
) -> np.ndarray:
    """Simulate each draw, by default with enough samples that their noise hardly shows.

    Returns draw by setting by state, without the draws in which the subgroup did not occur.
    """
    bounded = bool(ensemble.states[trial.outcome])

    def simulate(samples: int) -> tuple[np.ndarray, float]:
        """Return the outcomes, and how many times more samples they should have."""
        halves = simulate_trial(
            ensemble, trial, draws, 2 ** math.ceil(math.log2(samples)), generator
        )
        whole, occurs = halves.mean(axis=0), ~np.isnan(halves).any(axis=(0, 2, 3))
        outcomes = whole if omitted is None else _shifted(whole, omitted, ensemble, trial)
        if not occurs.any():
            return outcomes[occurs], math.inf
        gaps = contrast._replace(scale="difference", unit=1).linear
        noise = np.square(gaps(halves[0] - whole)[occurs]).mean(axis=0)
        signal = np.maximum(gaps(outcomes[occurs]).var(axis=0) - noise, 1e-300 + _TINY * noise)
        outcomes = outcomes.clip(_TINY, 1 - _TINY) if bounded else outcomes
        return outcomes[occurs], (noise / signal).max() / _NOISE

    outcomes, shortfall = simulate(samples or _FIRST_SAMPLES)
    if samples is None and shortfall > 1:
        work = (needed_nodes(ensemble, trial)[draws].sum() + len(draws)) * len(trial.settings)
        most = 2 ** math.floor(math.log2(np.clip(_MOST_WORK / work, 256, _MOST_SAMPLES)))
        outcomes, _ = simulate(int(min(_FIRST_SAMPLES * shortfall + 1, most)))
    return outcomes


def _shifted(
    outcomes: np.ndarray, omitted: Omitted, ensemble: Ensemble, trial: Trial
) -> np.ndarray:
    """Add the omitted part. Probabilities and counts take it as a factor, to stay in range."""
    cpd = ensemble.cpds[ensemble.picks[0, trial.outcome]]
    if not (cpd.states or KINDS[cpd.kind].is_count):
        return outcomes + omitted.shifts
    # Against a value that is all but zero, any shift would be a huge factor.
    shares = omitted.shifts / np.maximum(outcomes, omitted.usual).clip(_TINY)
    # A rise is on the scale of square roots, where a count's noise is even. On that of logarithms,
    # one event among a few exposed rows would multiply a rare outcome by hundreds.
    outcomes = outcomes * np.where(shares > 0, (1 + shares / 2) ** 2, np.exp(shares.clip(-20, 0)))
    return outcomes / outcomes.sum(axis=-1, keepdims=True) if cpd.states else outcomes
