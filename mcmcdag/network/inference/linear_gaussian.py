"""Exact answers where only continuous nodes bear on a question, or known parents of theirs."""

import math
from collections.abc import Sequence

import numpy as np

from mcmcdag.network.inference.question import Answer, Question, in_chunks
from mcmcdag.network.regression import Regression


def answer(regressions: Sequence[Regression], asked: Question) -> Answer:
    """Condition the joint normal on each case.

    The standardised residuals of the regressions are linear in the nodes, so the unknown nodes'
    means solve a least-squares problem, whose normal matrix is their precision.
    """
    known, count = asked.known, len(asked.targets)
    members = [name for each in regressions for name in (each.node, *each.parents)]
    unknown = list(dict.fromkeys([*asked.targets, *(n for n in members if n not in known)]))
    weights = np.sqrt([each.dispersion or 1 for each in regressions])
    place = {name: at for at, name in enumerate(unknown)}
    design = np.zeros((len(regressions), len(unknown)))
    for row, each, weight in zip(design, regressions, weights, strict=True):
        for name in place.keys() & (each.node, *each.parents):
            row[place[name]] = weight * (1 if name == each.node else -each.slope(name))
    # Columns of length 1 keep the matrix well conditioned in any units.
    scales = np.linalg.norm(design, axis=0)
    design /= scales

    def solve(part: Question) -> Answer:
        table = np.full((part.cases, len(unknown)), np.nan)
        for name in part.seen.keys() & place.keys():
            table[:, place[name]] = part.seen[name]
        hidden = np.isnan(table)
        values = part.known | dict(zip(unknown, np.where(hidden, 0, table).T, strict=True))
        gaps = [each.predictors(values)[0] - values[each.node] for each in regressions]
        residuals = np.stack(gaps, axis=1) * weights
        labels = part.patterns(unknown)
        masks = hidden[np.unique(labels, return_index=True)[1]]
        both = masks[:, :, None] & masks[:, None, :]
        precision = np.where(both, design.T @ design, np.eye(len(unknown)))
        covariance = np.linalg.inv(precision)[labels]
        means = np.einsum("cuv,cv->cu", covariance, hidden * (residuals @ design))
        squares = np.square(residuals - means @ design.T).sum(axis=1)
        volume = np.linalg.slogdet(precision)[1][labels] + 2 * hidden @ np.log(scales)
        constant = (len(regressions) - hidden.sum(axis=1)) * math.log(math.tau)
        log_evidence = np.log(weights).sum() - (squares + volume + constant) / 2
        own = scales[:count]
        spread = covariance[:, :count, :count] / np.outer(own, own)
        return Answer.exact(means[:, :count] / own, log_evidence, spread if count else None)

    return in_chunks(solve, asked, len(unknown) ** 2 + len(regressions))
