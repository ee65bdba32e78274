"""Exact answers for draws in which only tables bear on the question."""

import math

import numpy as np

from mcmcdag.network.averaging.junction import Tables, Tree, propagate_all
from mcmcdag.network.averaging.mixture import exact
from mcmcdag.network.averaging.task import Task
from mcmcdag.network.ensemble import in_chunks
from mcmcdag.network.inference.contraction import log_sum
from mcmcdag.network.inference.question import Answer

# The entries of a tree: at most, and for each target if one tree is to serve them all.
_MOST_ENTRIES, _ENTRIES_A_TARGET = 2**24, 2**14
# Graphs times nodes times cases for one call of the kernel, so that Ctrl-C is heard. A graph counts
# for at least the second number, since its tree may be large.
_WORK_A_CALL, _LEAST_WORK = 2**14, 2**10


def look_up(task: Task) -> list[Answer]:
    """Answer where nothing but the targets is unknown, and all draws share a family's table."""
    from scipy.sparse import csr_array

    ensemble, asked, picks = task.ensemble, task.asked, task.picks
    shape = [ensemble.states[node] for node in task.targets]
    grid = np.indices(shape).reshape(len(shape), math.prod(shape), 1)
    values = asked.known | dict(zip(asked.targets, grid, strict=True))
    families, columns = np.unique(picks[task.needed], return_inverse=True)
    each = np.empty((len(families), math.prod(shape), asked.cases))
    for row, family in zip(each, families, strict=True):
        row[:] = ensemble.cpds[family].log_density(values)
    starts = np.append(0, task.needed.sum(axis=1).cumsum())
    members = csr_array((np.ones(len(columns)), columns, starts), (len(picks), len(families)))
    logs = members @ each.reshape(len(each), math.prod(each.shape[1:]))
    logs = logs.reshape(len(picks), *each.shape[1:])
    total = log_sum(logs, (1,)) if shape else logs[:, 0]
    shares = np.exp(logs - np.where(total > -np.inf, total, 0)[:, None])
    return [exact(shares.swapaxes(1, 2), total)]


def propagate(task: Task) -> list[Answer]:
    """Answer by belief propagation. A draw that this cannot solve gets a log evidence of NaN."""
    groups = task.groups
    ends = np.cumsum([math.prod(task.ensemble.states[node] for node in own) for own in groups])
    entries = _ENTRIES_A_TARGET * max(len(groups), 64) if task.separately else _MOST_ENTRIES
    tables = _tables(task)
    found, logs = _solve(task, tables, min(entries, _MOST_ENTRIES))
    if task.separately and len(large := np.flatnonzero(np.isnan(logs[:, 0]))):
        own = tables._replace(picks=tables.picks[large], starts=tables.starts[large])
        found[large], logs[large] = _by_ancestors(task.only(large), own)
    return [exact(values, logs) for values in np.split(found, ends[:-1], axis=-1)]


def _by_ancestors(task: Task, tables: Tables) -> tuple[np.ndarray, np.ndarray]:
    """Find marginals from several smaller trees, each for a target and its ancestors."""
    ensemble, targets = task.ensemble, np.array(task.targets)
    graphs = task.ensemble.graphs_without(ensemble.places(task.asked.intervened), task.draws)
    observed = graphs.marked(ensemble.places(task.asked.observed))
    widths = np.array(ensemble.states)[targets]
    found, logs = np.zeros((len(task.draws), 1, widths.sum())), np.zeros((len(task.draws), 1))
    waiting, depths = graphs.marked(targets), ensemble.depths[task.draws]
    while len(left := np.flatnonzero(waiting.any(axis=1))):
        starts = observed.copy()
        starts[left, np.where(waiting, depths, -1).argmax(axis=1)[left]] = True
        kept = graphs.ancestors(starts)[left]
        picks = np.where(kept, tables.picks[left], -1)
        own = tables._replace(picks=picks, starts=tables.starts[left])
        values, logs[left] = _solve(task, own, _MOST_ENTRIES)
        found[left] = np.where(kept[:, None, targets].repeat(widths, -1), values, found[left])
        waiting[left] &= ~kept & ~np.isnan(logs[left])
    return found, logs


def _solve(task: Task, tables: Tables, entries: int) -> tuple[np.ndarray, np.ndarray]:
    ensemble, asked, count = task.ensemble, task.asked, len(tables.picks)
    cases = np.full((asked.cases, len(tables.sizes)), -1)
    for name, codes in (asked.observed | asked.intervened).items():
        if tables.sizes[node := ensemble.places([name])[0]]:
            cases[:, node] = codes
    cases[:, tables.sizes == 1] = 0
    groups = [own for own in task.groups if own]
    wanted = np.full((len(groups), 1 + max(map(len, groups), default=0)), -1, np.int16)
    for scope, own in zip(wanted, groups, strict=True):
        scope[: len(own)] = own[::-1]
    width = sum(math.prod(ensemble.states[node] for node in own) for own in task.groups)
    found = np.full((count, asked.cases, width), float(not groups))
    logs, tree = np.empty((count, asked.cases)), Tree.empty(len(tables.sizes), entries)
    for chunk in in_chunks(count, max(cases.size, _LEAST_WORK), _WORK_A_CALL):
        span = slice(chunk[0], chunk[-1] + 1)
        part = tables._replace(picks=tables.picks[span], starts=tables.starts[span])
        propagate_all(part, cases, wanted, tree, found[span], logs[span])
    return found, logs


def _tables(task: Task) -> Tables:
    """Lay the tables of the needed families end to end."""
    ensemble, picks = task.ensemble, task.picks
    families = np.unique(picks[task.needed])
    parts = [ensemble.tables(family) for family in families.tolist()]
    firsts, sizes = np.zeros((2, len(ensemble.cpds)), np.int64)
    firsts[families] = np.cumsum([0, *(part.size for part in parts)])[:-1]
    sizes[families] = [part.shape[1] for part in parts]
    starts = firsts[picks] + sizes[picks] * ensemble.rows_of[task.draws]
    values = np.concatenate([np.empty(0), *parts], axis=None)
    return Tables(np.array(ensemble.states), ensemble.scopes, picks, starts, values)
