"""Regressions of a categorical or count child on many parent sets.

A family starts from the mode of the family without its last parent, which starts likewise. So a
score does not depend on the families around it, and in lexicographic order the starts are free.
"""

import math
from typing import NamedTuple

import numpy as np

from mcmcdag.jit import kernel
from mcmcdag.models.regression.arithmetic import add_multiple, add_up
from mcmcdag.models.regression.basis import Basis, orthogonalise
from mcmcdag.models.regression.design import Design
from mcmcdag.models.regression.likelihood import NEGBINOMIAL, POISSON, Child, Fit
from mcmcdag.models.regression.newton import maximise
from mcmcdag.models.regression.prior import PRIOR_PRECISION


class WarmStarts(NamedTuple):
    """The state of a pass through parent sets.

    Attributes
    ----------
    path : numpy.ndarray
        The parents that were fitted last.
    modes, log_sizes, scores : numpy.ndarray
        For each leading part of `path`: the coefficients (output by term), the negative
        binomial's log size, and the score.
    keys, slots, examples : numpy.ndarray
        Each row's configuration of the parents, each configuration's group, a row of each group.
    step : numpy.ndarray
        Room for Newton's method.
    """

    path: np.ndarray
    modes: np.ndarray
    log_sizes: np.ndarray
    scores: np.ndarray
    keys: np.ndarray
    slots: np.ndarray
    examples: np.ndarray
    step: np.ndarray


def empty_starts(parents: int, outputs: int, terms: int, rows: int) -> WarmStarts:
    """Allocate warm starts for families of at most this size."""
    return WarmStarts(
        np.zeros(parents, np.int64),
        np.zeros((parents + 1, outputs, terms)),
        np.zeros(parents + 1),
        np.zeros(parents + 1),
        np.empty(rows, np.uint32),
        np.empty(8 * rows, np.int32),
        np.empty(rows, np.uint32),
        np.zeros(2 * (outputs * terms + 1)),
    )


@kernel(allocates=False)
def _group(
    design: Design, child: Child, warm: WarmStarts, depth: int, basis: Basis, fit: Fit
) -> int:
    """Sum the responses over rows with equal parents, and return the number of groups."""
    keys, slots, rows = warm.keys, warm.slots, len(warm.keys)
    cells = 1
    for i in range(rows):
        keys[i] = 0
    for parent in warm.path[:depth]:
        if cells * design.sizes[parent] > len(slots):
            # Few rows would merge, so each is its own group.
            cells = rows
            for i in range(rows):
                keys[i] = i
            break
        codes = design.codes[parent]
        for i in range(rows):
            keys[i] += cells * codes[i]
        cells *= design.sizes[parent]
    for i in range(cells):
        slots[i] = -1
    for responses in fit.responses:
        for i in range(min(cells, rows)):
            responses[i] = basis.weights[i] = 0.0
    codes = design.codes[child.variable]
    counts = design.values[design.starts[design.first_terms[child.variable]] :]
    groups = 0
    for i in range(rows):
        weight = child.weights[i]
        if weight == 0:
            continue
        if slots[keys[i]] < 0:
            slots[keys[i]], warm.examples[groups] = groups, i
            groups += 1
        group, code = np.uint32(slots[keys[i]]), np.uint32(codes[i])
        basis.weights[group] += weight
        if child.likelihood >= POISSON:
            fit.responses[0, group] += weight * counts[code]
        else:
            fit.responses[code, group] += weight
    return groups


@kernel(allocates=False)
def _gather(design: Design, warm: WarmStarts, depth: int, basis: Basis, groups: int) -> int:
    """Write each group's terms to the basis, and return the number of terms."""
    for i in range(groups):
        basis.columns[0, i] = 1.0
    terms = 1
    for parent in warm.path[:depth]:
        codes = design.codes[parent]
        for term in range(design.first_terms[parent], design.first_terms[parent + 1]):
            values, column = design.values[design.starts[term] :], basis.columns[terms]
            for i in range(groups):
                column[i] = values[np.uint32(codes[warm.examples[i]])]
            terms += 1
    return terms


@kernel(allocates=False)
def _fit_path(
    design: Design, child: Child, warm: WarmStarts, depth: int, basis: Basis, fit: Fit
) -> None:
    """Fit the first `depth` parents of the path."""
    groups = _group(design, child, warm, depth, basis, fit)
    log_mean = 0.0
    if child.likelihood >= POISSON:
        log_mean = math.log((add_up(fit.responses[0], groups) + 1) / add_up(basis.weights, groups))
    # Far above the mean the likelihood is flat in the size, and a climb would not start.
    flat = max(log_mean, 0.0) + 3
    source = depth - 1 if depth and not math.isnan(warm.scores[depth - 1]) else -1
    log_size = min(warm.log_sizes[source], flat) if source >= 0 else 0.0
    warm.scores[depth] = math.nan
    for _ in range(2):
        terms = _gather(design, warm, depth, basis, groups)
        orthogonalise(basis, terms, terms, groups, PRIOR_PRECISION if child.bayesian else 0.0)
        for output in range(child.outputs):
            point = fit.point[output * terms :]
            for j in range(terms):
                point[j] = warm.modes[source, output, j] if source >= 0 else log_mean * (j == 0)
                for i in range(j):
                    point[i] += basis.loadings[j, i] * point[j]
        fit.point[child.outputs * terms] = log_size
        score = maximise(child, basis, fit, terms, groups, warm.step)
        if math.isnan(score) or score <= warm.scores[depth]:
            source, log_size = -1, 0.0
            continue
        warm.scores[depth], warm.log_sizes[depth] = score, fit.point[child.outputs * terms]
        for output in range(child.outputs):
            mode = warm.modes[depth, output]
            for j in range(len(mode)):
                mode[j] = 0.0
            for j in range(terms):
                add_multiple(mode, fit.point[output * terms + j], basis.combinations[j], terms)
        if child.bayesian or child.likelihood != NEGBINOMIAL:
            break
        # The likelihood can peak both at a finite size and at infinity: try the other end.
        source, log_size = depth, flat + 8 if warm.log_sizes[depth] < flat else -1.0


@kernel(allocates=False)
def score_generalised(
    design: Design,
    child: Child,
    families: np.ndarray,
    warm: WarmStarts,
    basis: Basis,
    fit: Fit,
    scores: np.ndarray,
) -> None:
    """Write each family's mlik or maximised log likelihood to `scores`.

    With mlik and one family, its fit stays in `basis` and `fit`.
    """
    factorials = 0.0
    if child.likelihood == POISSON:
        for i in range(len(child.counts)):
            factorials += child.frequencies[i] * math.lgamma(child.counts[i] + 1)
    fitted = -1
    for family in range(len(families)):
        size = 0
        for parent in families[family]:
            if parent >= 0:
                if warm.path[size] != parent:
                    warm.path[size], fitted = parent, min(fitted, size)
                size += 1
        while fitted < size:
            fitted += 1
            _fit_path(design, child, warm, fitted, basis, fit)
        scores[family] = warm.scores[size] - factorials
