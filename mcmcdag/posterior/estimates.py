"""The probability of a structural event, with its Monte Carlo error."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mcmcdag.errors import InputError
from mcmcdag.posterior.diagnostics import diagnose_one


@dataclass(frozen=True, repr=False)
class Estimate:
    """A probability estimated from the draws.

    Attributes
    ----------
    value, mcse : float
        The estimate and its Monte Carlo standard error.
    r_hat, ess : float
        Split R-hat and the effective number of draws behind the estimate.
    caution : str or None
        Why the figure is not to be trusted, if it is not.
    """

    value: float
    mcse: float
    r_hat: float
    ess: float
    caution: str | None = None

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        figures = f"{self.value:.3f} (Monte Carlo error {self.mcse:.3f})"
        return f"{figures}. {self.caution}" if self.caution else figures


def as_event(name: str, event: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return `event` as a boolean array of chain by draw. It may also run along `dags`."""
    array = np.asarray(event)
    if array.dtype != bool or array.shape not in (shape, (np.prod(shape),)):
        raise InputError(
            f"{name} must be a boolean array with one value a draw, of shape {shape}, such as "
            "post.edge(a, b) & ~post.path(c, d) from this same result."
        )
    return array.reshape(shape)


def conditional(event: np.ndarray, given: np.ndarray) -> tuple[float, float, float, float]:
    """Return the probability of `event` among the draws `given`, its error, R-hat and ESS."""
    share = given.mean()
    if not share:
        raise InputError("The condition holds in no draw, so nothing is known given it. Relax it.")
    value = float(event[given].mean())
    # To first order, the error of a ratio is that of the mean of these residuals.
    mcse, r_hat, ess = diagnose_one((event - value) * given / share)
    return value, mcse, r_hat, float(ess * share)


def limit_to_sample(mcse: Any, ess: Any, size: float) -> tuple[Any, Any]:
    """Widen errors to those of `size` independent draws at best.

    A handful of draws may agree by chance, which leaves no spread to estimate an error from.
    """
    limited = np.minimum(ess, size)
    return np.maximum(mcse * np.sqrt(ess / limited), 0.5 / (size + 1)), limited
