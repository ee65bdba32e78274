"""Putting the answers of draws together."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mcmcdag.network.inference.contraction import log_sum
from mcmcdag.network.inference.question import Answer

Parts = Iterable[tuple[np.ndarray, list[Answer]]]


def exact(values: np.ndarray, log_evidence: np.ndarray, covariance: Any = None) -> Answer:
    """Build the answers of some draws, with no error. An average has no use for `errors`."""
    infinite = np.broadcast_to(np.inf, log_evidence.shape)
    return Answer(values, np.broadcast_to(0.0, values.shape), log_evidence, infinite, covariance)


def joined(parts: Parts, axis: int = 0) -> list[Answer]:
    """Join the answers for several sets of places: along draws, or with `axis=1` along cases."""
    places, answers = zip(*parts, strict=True)
    back = np.argsort(np.concatenate(places))

    def join(own: tuple[Any, ...]) -> Any:
        return None if own[0] is None else np.concatenate(own, axis).take(back, axis)

    if len(places) == 1 and (np.diff(back) > 0).all():
        return answers[0]
    return [Answer(*map(join, zip(*own, strict=True))) for own in zip(*answers, strict=True)]


def mixed(answers: Answer, counts: np.ndarray) -> Answer:
    """Average over draws, each counted so often. One that rules out a case has no say in it."""
    weights = counts[:, None] * (answers.log_evidence > -np.inf)
    totals = np.maximum(weights.sum(axis=0), 1)[:, None]
    mean = np.einsum("dc,dcv->cv", weights, answers.values) / totals
    gaps, covariance = answers.values - mean, answers.covariance
    errors = np.sqrt(np.einsum("dc,dcv,dcv->cv", weights, gaps, gaps)) / totals
    if covariance is not None:
        covariance = np.einsum("dc,dcuv->cuv", weights, covariance)
        covariance += np.einsum("dc,dcu,dcv->cuv", weights, gaps, gaps)
        covariance /= totals[..., None]
    shares = counts / counts.sum()
    return Answer(
        mean,
        # Equivalent graphs give answers that differ by rounding alone.
        errors * (errors > 1e-14 * abs(mean)),
        log_sum(answers.log_evidence + np.log(shares)[:, None], (0,)),
        # Capped, so that one graph with an exact answer does not hide the noise of the others.
        shares @ np.minimum(answers.effective, 100),
        covariance,
    )
