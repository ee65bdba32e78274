"""Monte Carlo errors, split R-hat and effective sample sizes, for many series at once.

The figures are those of arviz's "mean" and "split" methods (Vehtari et al. 2021), which take
milliseconds a series and seconds to import.
"""

from typing import NamedTuple

import numpy as np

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
    """Diagnose an array of series by chain by draw.

    A series that never changes has no error. Chains stuck on different values have an infinite
    R-hat. Everything is NaN if there are too few draws to tell.
    """
    count, chains, draws = series.shape
    if draws < BATCHES:
        return Diagnostics(*np.full((3, count), np.nan))
    half = draws // 2
    halves = np.concatenate([series[..., :half], series[..., -half:]], axis=1, dtype=float)
    # Measured from its first draw, a half that never moves has a variance of exactly zero.
    firsts = halves[..., 0].copy()
    halves -= firsts[..., None]
    covariance = _autocovariance(halves)
    within = covariance[:, 0] * half / (half - 1)
    between = (halves.mean(axis=2) + (firsts - firsts[:, :1])).var(axis=1, ddof=1)
    pooled = covariance[:, 0] + between
    varying, ess = pooled > 0, np.full(count, float(chains * draws))
    correlation = 1 - (within[:, None] - covariance)[varying] / pooled[varying, None]
    ess[varying] = _effective_size(correlation, 2 * chains * half)
    mcse = series.std(axis=(1, 2), ddof=1) / np.sqrt(ess)
    return Diagnostics(mcse, _split_r_hat(within, between, half), ess)


def diagnose_one(series: np.ndarray) -> tuple[float, float, float]:
    """Return the error, R-hat and effective sample size of one series, chain by draw."""
    mcse, r_hat, ess = (float(each[0]) for each in diagnose(series[None]))
    return mcse, r_hat, ess


def _split_r_hat(within: np.ndarray, between: np.ndarray, length: float) -> np.ndarray:
    """Compare the variance between the means of half chains with that within them."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(within + between > 0, np.sqrt(1 - 1 / length + between / within), 1.0)


def _autocovariance(series: np.ndarray) -> np.ndarray:
    """Turn series by chain by draw into series by lag, averaged over the chains."""
    draws = series.shape[-1]
    padded = 1 << (2 * draws - 1).bit_length()
    spectrum = np.fft.rfft(series - series.mean(axis=-1, keepdims=True), padded)
    parts = np.ascontiguousarray(spectrum).view(float)
    squares = np.einsum("scf,scf->sf", parts, parts)
    power = (squares[:, ::2] + squares[:, 1::2]) / series.shape[1]
    return np.fft.irfft(power, padded)[:, :draws] / draws


def _effective_size(correlation: np.ndarray, draws: int) -> np.ndarray:
    """Sum autocorrelations, series by lag, as Geyer's (1992) initial monotone sequence."""
    end = correlation.shape[1] - 1
    even, odd = correlation[:, : end - 1 : 2].copy(), correlation[:, 1:end:2]
    even[:, 0] = 1
    pairs = even + odd
    summed = np.logical_and.accumulate(pairs[:, :-1] > 0, axis=1)
    total = np.minimum.accumulate(pairs[:, :-1], axis=1).sum(axis=1, where=summed)
    # The even lag of the pair that ends the sequence steadies the estimate.
    last = np.arange(len(pairs)), summed.sum(axis=1)
    tail = np.where(pairs[last] >= 0, even[last], np.maximum(even[last], 0))
    return draws / np.maximum(2 * total - 1 + tail, 1 / np.log10(draws))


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
        ess = np.where(variance > 0, variance / squared_error, total)
    return Diagnostics(np.sqrt(squared_error), _split_r_hat(within, between, length), ess)


def settled_scores(scores: np.ndarray) -> np.ndarray:
    """Shift scores to a maximum of zero, without the rounding noise between equivalent graphs."""
    return np.round(scores - scores.max(), 6)


def autocorrelations(scores: np.ndarray, lags: int) -> np.ndarray:
    """Return chain by lag, from lag 0. A chain that never moves is correlated at every lag."""
    settled = settled_scores(scores)
    covariance = _autocovariance(settled[:, None])[:, : lags + 1]
    moves = np.ptp(settled, axis=1, keepdims=True) > 0
    return np.divide(covariance, covariance[:, :1], out=np.ones_like(covariance), where=moves)
