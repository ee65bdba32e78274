"""Exact answers where every distribution that bears on a question is linear Gaussian."""

import math
from collections.abc import Sequence

import numpy as np

from mcmcdag.network.inference.distribution import Distribution
from mcmcdag.network.inference.question import Answer, Question, in_chunks


def answer(distributions: Sequence[Distribution], asked: Question) -> Answer:
    """Condition the joint normal on each case.

    The standardised residuals of the equations are linear in the nodes, so the unknown nodes'
    means solve a least-squares problem, whose normal matrix is their precision. An unknown
    parent's own distribution always bears on the question, so nodes of other kinds are known.
    """
    known, count = asked.known, len(asked.targets)
    equations = {each.node: each.linear_gaussian for each in distributions if each.linear_gaussian}
    moments = {each.node: each.moments for each in distributions if each.moments}
    members = [name for each in distributions for name in (each.node, *each.parents)]
    unknown = list(dict.fromkeys([*asked.targets, *(n for n in members if n not in known)]))
    weights = np.sqrt([each.precision for each in equations.values()])
    place = {name: at for at, name in enumerate(unknown)}
    design = np.zeros((len(equations), len(unknown)))
    for row, (node, equation), weight in zip(design, equations.items(), weights, strict=True):
        for name in place.keys() & (node, *equation.slopes):
            row[place[name]] = weight * (1 if name == node else -equation.slopes[name])
    # Columns of length 1 keep the matrix well conditioned in any units.
    scales = np.linalg.norm(design, axis=0)
    design /= scales

    def solve(part: Question) -> Answer:
        table = np.full((part.cases, len(unknown)), np.nan)
        for name in part.observed.keys() & place.keys():
            table[:, place[name]] = part.observed[name]
        hidden = np.isnan(table)
        values = part.known | dict(zip(unknown, np.where(hidden, 0, table).T, strict=True))
        gaps = [moments[node](values)[0] - values[node] for node in equations]
        residuals = np.stack(gaps, axis=1) * weights
        labels = part.patterns(unknown)
        masks = hidden[np.unique(labels, return_index=True)[1]]
        both = masks[:, :, None] & masks[:, None, :]
        precision = np.where(both, design.T @ design, np.eye(len(unknown)))
        covariance = np.linalg.inv(precision)[labels]
        means = np.einsum("cuv,cv->cu", covariance, hidden * (residuals @ design))
        squares = np.square(residuals - means @ design.T).sum(axis=1)
        log_det = np.linalg.slogdet(precision)[1][labels] + 2 * hidden @ np.log(scales)
        constant = (len(equations) - hidden.sum(axis=1)) * math.log(math.tau)
        log_evidence = np.log(weights).sum() - (squares + log_det + constant) / 2
        own = scales[:count]
        spread = covariance[:, :count, :count] / np.outer(own, own)
        return Answer.exact(means[:, :count] / own, log_evidence, spread if count else None)

    return in_chunks(solve, asked, len(unknown) ** 2 + len(equations))
