"""Monte Carlo errors, R-hat and effective sample sizes. The only module that imports arviz."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import xarray as xr

# Batches in each chain. With fewer draws than this, nothing can be said of a chain's error.
BATCHES = 8
R_HAT_LIMIT = 1.05


class Diagnostics(NamedTuple):
    """The Monte Carlo error of the mean, split R-hat and effective sample size of some series."""

    mcse: np.ndarray
    r_hat: np.ndarray
    ess: np.ndarray


def r_hat_limit(precision: float) -> float:
    """Return the largest R-hat that a converged run of this precision may have."""
    return min(1 + max(precision, 0.01), R_HAT_LIMIT)


def diagnose(series: np.ndarray) -> Diagnostics:
    """Diagnose an array of chain by draw by series with arviz.

    A series that never changes has no error. Chains stuck on different values have an infinite
    R-hat. Everything is NaN if there are too few draws to tell.
    """
    import xarray as xr

    chains, draws, count = series.shape
    if draws < BATCHES:
        return Diagnostics(*np.full((3, count), np.nan))
    # Split here, since arviz gives no R-hat for a single chain.
    halves = np.concatenate([series[:, : draws // 2], series[:, -(draws // 2) :]])
    varying = (halves != halves[0, 0]).any(axis=(0, 1))
    r_hat, ess = np.ones(count), np.full(count, float(chains * draws))
    if varying.any():
        dataset = xr.Dataset({"x": (("chain", "draw", "series"), halves[..., varying] * 1.0)})
        with np.errstate(divide="ignore", invalid="ignore"):
            r_hat[varying] = _arviz().rhat(dataset, method="identity")["x"]
            ess[varying] = _arviz().ess(dataset, method="identity")["x"]
        r_hat[varying & (halves == halves[:, :1]).all(axis=(0, 1))] = np.inf
    return Diagnostics(series.std(axis=(0, 1), ddof=1) / np.sqrt(ess), r_hat, ess)


def diagnose_one(series: np.ndarray) -> tuple[float, float, float]:
    """Return the error, R-hat and effective sample size of one series, chain by draw."""
    mcse, r_hat, ess = (float(each[0]) for each in diagnose(series[..., None]))
    return mcse, r_hat, ess


def batch_of_draw(draws: int) -> np.ndarray:
    """Assign each draw of a chain to one of `BATCHES` consecutive batches."""
    return np.arange(draws) * BATCHES // draws


def diagnose_batches(counts: np.ndarray, draws: int) -> Diagnostics:
    """Diagnose 0/1 series from their counts alone, given as series by chain by batch."""
    count, chains, _ = counts.shape
    if draws < BATCHES:
        return Diagnostics(*np.full((3, count), np.nan))
    sizes = np.bincount(batch_of_draw(draws))
    half_sizes = sizes.reshape(2, -1).sum(axis=1)
    halves = counts.reshape(count, chains, 2, BATCHES // 2).sum(axis=3) / half_sizes
    length, total = draws / 2, chains * draws
    between = halves.var(axis=(1, 2), ddof=1)
    within = (halves * (1 - halves)).mean(axis=(1, 2)) * length / (length - 1)
    # Short batches miss slow mixing, which the half chains show.
    batched = (counts / sizes).var(axis=(1, 2), ddof=1) / (chains * BATCHES)
    mean = counts.sum(axis=(1, 2)) / total
    variance = mean * (1 - mean)
    squared_error = np.maximum.reduce([batched, between / (2 * chains), variance / total])
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat = np.where(variance > 0, np.sqrt((length - 1) / length + between / within), 1.0)
        ess = np.where(variance > 0, variance / squared_error, total)
    return Diagnostics(np.sqrt(squared_error), r_hat, ess)


def settled_scores(scores: np.ndarray) -> np.ndarray:
    """Shift scores to a maximum of zero, without the rounding noise between equivalent graphs."""
    return np.round(scores - scores.max(), 6)


def autocorrelations(scores: np.ndarray, lags: int) -> np.ndarray:
    """Return chain by lag, from lag 0. A chain that never moves is correlated at every lag."""
    settled = settled_scores(scores)
    draws = settled.shape[1]
    spectrum = np.fft.rfft(settled - settled.mean(axis=1, keepdims=True), 2 * draws)
    covariance = np.fft.irfft(np.abs(spectrum) ** 2)[:, : min(lags + 1, draws)]
    moves = np.ptp(settled, axis=1, keepdims=True) > 0
    return np.divide(covariance, covariance[:, :1], out=np.ones_like(covariance), where=moves)


def arviz_container(posterior: xr.Dataset) -> Any:
    """Wrap a posterior group in a DataTree, or before arviz 1.0 in an InferenceData."""
    arviz = _arviz()
    convert = getattr(arviz, "convert_to_datatree", None) or arviz.convert_to_inference_data
    return convert(posterior)


def _arviz() -> Any:
    # Version 0.23 announces its successor on import.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import arviz
    return arviz
