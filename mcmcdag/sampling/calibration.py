"""Correcting pooled scores, so that they propose graphs about as often as the posterior has them.

A pooled score favours whatever the pilot imputed under. Between rivals that explain much, it can be
off by ten nats. The joint chain makes up for that, but it leaves a graph that is seldom proposed
just as seldom, and it never sees one that is not proposed at all. So, before the run:

1. A short chain on flattened weights lists the changes of graph that could matter.
2. The mean over a few imputations is noisy, which adds up over a jump that changes many families.
   If blanks are few, each is scored on the mean statistics of many, drawn along that chain.
3. The changes that vary most between imputations are measured, with the blanks summed out.
4. A ridge regression explains the errors by terms that each belong to a set of nodes. A family has
   the terms of the sets within it that hold its child, so equivalent graphs stay equal.

What is added to a family's weight is taken from its excess, so the joint target stays as it was.
"""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcmcdag.cache.families import Families
from mcmcdag.cache.pruning import find_cores
from mcmcdag.deadline import OutOfTimeError, check_time
from mcmcdag.imputation.augmentation import Augmentation
from mcmcdag.imputation.gibbs import draw_blanks
from mcmcdag.imputation.model import LEVEL, RowModel, new_scratch
from mcmcdag.imputation.redraw import measure_change, new_redraw
from mcmcdag.mcmc.chain import new_chain, run_segment
from mcmcdag.mcmc.joint import JointTarget
from mcmcdag.mcmc.target import Target, build_target
from mcmcdag.sampling.problem import Problem
from mcmcdag.sampling.run_state import RunState
from mcmcdag.sampling.segments import next_segment
from mcmcdag.sampling.stages import initial_state

# The power of the weights in each round. The first looks far, and the last at what is now likely.
# The pilot can miss a sparse table altogether, so then the rounds look much farther.
_POWERS, _POWERS_IF_SPARSE = (0.35, 0.6), (0.1, 0.35, 0.6)
_SWEEPS, _MOST_NOTED_CELLS = 1500, 1 << 24
_MOST_CHANGED = 4
# The changes that a round screens and measures, for each node. The cells read bound the latter.
_SCREENED, _MEASURED, _MOST_CELLS = 60, 8, 2 * 10**7
# A change whose score varies less than this between imputations is pooled well enough.
_LEAST_SPREAD = 0.4
_FEWEST_IMPUTATIONS, _TRIPS = 3, 3
# The variance of a measurement that went smoothly, and the least term that is worth adding.
_LEAST_VARIANCE, _LEAST_TERM = 0.1, 0.05
# The most fresh imputations, and the most cells of them all.
_FRESH, _MOST_FRESH_CELLS = 60, 4 * 10**6
# Mean statistics score as the imputations do only if tables are well filled. And where blanks are
# many, in the table or in a column, imputations would favour the graphs that they were drawn under.
_ROWS_A_CELL, _FEW_IN_TABLE, _FEW_IN_COLUMN = 50, 0.025, 0.2


class _Changes(NamedTuple):
    """Pairs of graphs, as change by side by node, with what was found of each."""

    graphs: np.ndarray
    errors: np.ndarray
    variances: np.ndarray


def calibrated(problem: Problem, augmentation: Augmentation | None) -> Problem:
    """Return `problem` with proposals that allow for its blanks, if it has any."""
    # Where blanks are few, so are the imputations, and the pooled scores are near enough.
    if problem.blanks and augmentation and len(augmentation.imputations) >= _FEWEST_IMPUTATIONS:
        # A run that is out of time still gives a few draws, and any proposal is valid for those.
        with suppress(OutOfTimeError):
            return _corrected(problem, problem.blanks, augmentation)
    return problem


def _corrected(problem: Problem, blanks: JointTarget, augmentation: Augmentation) -> Problem:
    families = problem.families
    generator = np.random.default_rng(problem.options.seed)
    heated = problem.options.heating * problem.log_weights
    found = _Changes(np.empty((0, 2, len(problem.nodes)), np.int32), np.empty(0), np.empty(0))
    state = initial_state(problem)
    powers, errors = blanks.powers[families.children], np.zeros(len(heated))
    sparse, noise = _has_sparse_tables(blanks.table.model), np.zeros(len(heated))
    for turn, power in enumerate(_POWERS_IF_SPARSE if sparse else _POWERS):
        flat = _target(problem, power * (heated + powers * errors))
        visited = _wander(problem, flat, state, generator)
        if turn == 0 and not sparse:
            # Imputing under the likeliest graphs alone would push their rivals further down.
            errors = noise = _imputation_noise(augmentation, families, visited, generator)
        graphs, counts = _common_changes(families, visited, found.graphs, generator)
        graphs, calm = _doubtful(augmentation, blanks, families, graphs, counts)
        if not len(graphs):
            continue
        denoised = blanks._replace(baselines=blanks.baselines + noise)
        latest = _measure(augmentation, denoised, families, graphs, generator)
        # Without these, a term would spill over into changes that were pooled well.
        right = _Changes(calm, np.zeros(len(calm)), np.full(len(calm), _LEAST_SPREAD**2))
        found = _Changes(*map(np.concatenate, zip(found, latest, right, strict=True)))
        errors = noise + _family_errors(families, found)
    if not errors.any():
        return problem
    target = _target(problem, heated + powers * errors)
    return replace(
        problem, target=target, blanks=blanks._replace(baselines=blanks.baselines + errors)
    )


def _imputation_noise(
    augmentation: Augmentation,
    families: Families,
    graphs: np.ndarray,
    generator: np.random.Generator,
) -> np.ndarray:
    """Return what each family gains if many imputations under `graphs` replace the few pooled."""
    table, model = augmentation.table, augmentation.table.model
    count = min(
        _FRESH, _MOST_FRESH_CELLS // (len(np.unique(model.blank_rows)) * sum(map(len, table.base)))
    )
    shares = np.diff(model.blank_starts) / model.row_weights.shape[1]
    few = shares.mean() <= _FEW_IN_TABLE and shares.max() <= _FEW_IN_COLUMN
    if not few or count < 3 * len(augmentation.imputations):
        return np.zeros(len(families.children))
    stream = generator.bit_generator.random_raw(1)
    completion = table.completion(augmentation.imputations[0])
    scratch, fresh = new_scratch(model, families.parents.shape[1]), []
    for graph in graphs[np.arange(count) * len(graphs) // count]:
        check_time("Preparing the chains")
        draw_blanks(model, completion, scratch, families.parents[graph], stream)
        fresh.append(table.fills(completion))
    on_fresh, on_pooled = (
        next(table.stacked(own).scores(np.empty((1, 0)), families.children, families.parents))
        for own in (np.array(fresh), augmentation.imputations)
    )
    return on_fresh - on_pooled


def _has_sparse_tables(model: RowModel) -> bool:
    levels = model.levels[model.drawn_as == LEVEL]
    cells = math.prod(levels.tolist())
    return len(levels) > 1 and _ROWS_A_CELL * cells > model.row_weights.shape[1]


def _wander(
    problem: Problem, target: Target, state: RunState, generator: np.random.Generator
) -> np.ndarray:
    """Return the graph after each step of a short chain on `target`."""
    steps = min(_SWEEPS * problem.sweep, _MOST_NOTED_CELLS // len(problem.nodes))
    segment = next_segment(problem, state, steps)
    # Flat weights need no ladder, and the cheap moves of a hot rung will do.
    shares = segment.shares[[-1, -1]]
    segment = segment._replace(thin=1, cooling=0, swap_interval=problem.sweep, shares=shares)
    chain = new_chain(problem.optimum[None], generator.bit_generator.random_raw(1))
    return run_segment(target, chain, segment).graphs


def _target(problem: Problem, weights: np.ndarray) -> Target:
    check_time("Preparing the chains")
    cores = find_cores(problem.families, problem.target.lookup, weights)
    return build_target(problem.families, weights, cores)


def _family_codes(families: Families, generator: np.random.Generator) -> np.ndarray:
    """Give the families random numbers whose sum is the same in equivalent graphs alone."""
    # The extra place answers for the padding of a row.
    codes = np.append(generator.integers(1 << 62, size=len(families.offsets) - 1), 0)
    parents = codes[families.parents].sum(axis=1)
    sets = np.array([parents, parents + codes[families.children]])
    return np.diff(sets * (sets ^ (sets >> 31)), axis=0)[0]


def _keys(codes: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Name each change by the classes of graphs that it joins, whichever way it is taken."""
    return np.abs((codes[after] - codes[before]).sum(axis=1))


def _common_changes(
    families: Families, graphs: np.ndarray, known: np.ndarray, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return one of each change that is often made along `graphs`, and how often it is.

    Changes that are `known` already are left out.
    """
    sizes = (graphs[1:] != graphs[:-1]).sum(axis=1)
    moved = np.flatnonzero((sizes > 0) & (sizes <= _MOST_CHANGED))
    codes = _family_codes(families, generator)
    keys = _keys(codes, graphs[moved], graphs[moved + 1])
    new = (keys != 0) & ~np.isin(keys, _keys(codes, known[:, 0], known[:, 1]))
    _, firsts, counts = np.unique(keys[new], return_index=True, return_counts=True)
    common = np.argsort(-counts, kind="stable")[: _SCREENED * graphs.shape[1]]
    return graphs[moved[new][firsts[common], None] + np.arange(2)], counts[common]


def _changed(graphs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the change that each pair of differing families belongs to, and the pairs."""
    owners, nodes = np.nonzero(graphs[:, 0] != graphs[:, 1])
    return owners, graphs[owners, :, nodes]


def _doubtful(
    augmentation: Augmentation,
    blanks: JointTarget,
    families: Families,
    graphs: np.ndarray,
    counts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Choose the changes that are worth measuring, and the commonest of those that need none."""
    owners, pairs = _changed(graphs)
    rows, places = np.unique(pairs.ravel(), return_inverse=True)
    children = families.children[rows]
    scores = blanks.powers[children] * np.array(
        list(blanks.table.scores(augmentation.imputations, children, families.parents[rows]))
    )
    gains = np.diff(scores[:, places.reshape(-1, 2)])[..., 0]
    spreads = np.std([np.bincount(owners, own, len(graphs)) for own in gains], axis=0, ddof=1)
    order = np.argsort(-np.sqrt(counts) * spreads, kind="stable")
    most = min(_MEASURED * graphs.shape[2], _MOST_CELLS // blanks.table.base.codes.size + 1)
    doubtful, calm = order[spreads[order] > _LEAST_SPREAD], spreads <= _LEAST_SPREAD
    return graphs[doubtful[:most]], graphs[calm][:most]


def _measure(
    augmentation: Augmentation,
    blanks: JointTarget,
    families: Families,
    graphs: np.ndarray,
    generator: np.random.Generator,
) -> _Changes:
    """Find by how much the baselines understate the gain of each change."""
    model, completion = blanks.table.model, blanks.table.completion(augmentation.imputations[0])
    redraw = new_redraw(model, completion, families.parents.shape[1])
    stream, ratios = generator.bit_generator.random_raw(1), np.empty((len(graphs), _TRIPS, 2))
    for pair, own in zip(graphs, ratios, strict=True):
        check_time("Preparing the chains")
        measure_change(model, completion, redraw, *families.parents[pair], own, stream)
    # Each ratio falls short by about half its variance, and that cancels between the two ways.
    there, back = np.median(ratios, axis=1).T
    errors = (there - back) / 2 - np.diff(blanks.baselines[graphs].sum(axis=2))[:, 0]
    variances = np.maximum(np.abs(there + back) / (2 * _TRIPS), _LEAST_VARIANCE)
    return _Changes(*(each[np.isfinite(errors)] for each in (graphs, errors, variances)))


def _family_errors(families: Families, changes: _Changes) -> np.ndarray:
    """Fit a term to each set that a changed family spans, and sum them for every family."""
    owners, pairs = _changed(changes.graphs)
    rows, places = np.unique(pairs.ravel(), return_inverse=True)
    sets = np.unique(_spans(families, rows), axis=0)
    held = np.diff(_holds(families, rows, sets).T[places.reshape(-1, 2)].astype(float), axis=1)
    design = np.zeros((len(changes.errors), len(sets)))
    np.add.at(design, owners, held[:, 0])
    # Errors grow with what there is to learn, and so with the size of a set.
    scaled = design * (sets.sum(axis=1) - 1) ** 2
    terms = scaled.T @ np.linalg.solve(
        scaled @ design.T + np.diag(changes.variances), changes.errors
    )
    errors = np.zeros(len(families.children))
    for node, own in enumerate(np.split(np.arange(len(errors)), families.offsets[1:-1])):
        used = sets[:, node] & (np.abs(terms) > _LEAST_TERM)
        held_sets, holders = np.nonzero(_holds(families, own, sets[used]))
        errors[own] = np.bincount(holders, terms[used][held_sets], len(own))
    return errors


def _spans(families: Families, rows: np.ndarray) -> np.ndarray:
    """Mark the child and the parents of each of these families."""
    # The extra place answers for the padding of a row.
    spans = np.zeros((len(rows), len(families.offsets)), bool)
    members = np.column_stack([families.children[rows], families.parents[rows]])
    np.put_along_axis(spans, members, True, axis=1)
    return spans[:, :-1]


def _holds(families: Families, rows: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Say, set by family, whether the set lies within the family and has its child."""
    holders = _spans(families, rows).T.copy()
    holds = sets.take(families.children[rows], axis=1)
    for own, members in zip(holds, sets, strict=True):
        own &= holders[members].all(axis=0)
    return holds
