"""Choosing an engine for each draw of an average, and averaging their answers."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mcmcdag.data.kinds import CONTINUOUS
from mcmcdag.network.averaging import gaussian, quadrature, tables, weighting
from mcmcdag.network.averaging.mixture import joined, mixed
from mcmcdag.network.averaging.task import Task, above_evidence
from mcmcdag.network.ensemble import Ensemble, in_chunks
from mcmcdag.network.inference.question import Answer, Question, in_groups

# In `marginals`, so many categorical nodes each get a simulation of their own. Among more, only
# those do for which a draw's samples would hold some state fewer times than this.
_MOST_APART, _FEW_SAMPLES = 5, 10


def answer(ensemble: Ensemble, asked: Question) -> Answer:
    """Return the mean of the draws' answers, and those too if `keep_draws` asks for them."""
    task = Task.of(ensemble, asked, separately=False)
    if len(labels := _groups_of_cases(task)):
        return in_groups(functools.partial(answer, ensemble), asked, labels)
    task, counts = _distinct(task)
    states = [ensemble.states[node] for node in task.targets]
    width = math.prod(states) if all(states) else len(states) ** 2
    size = 4 * width * max(len(counts), len(np.unique(task.picks)))

    def solve(cases: np.ndarray) -> Answer:
        part = asked.take(cases)
        # Among fewer cases, a node may be blank in all or in none.
        if asked.blanks and len(cases) < asked.cases:
            return answer(ensemble, part)
        (found,) = _by_draw(task._replace(asked=part))
        if not asked.keep_draws:
            return mixed(found, counts)
        draws = np.where(found.log_evidence[..., None] > -np.inf, found.values, np.nan)
        return mixed(found, counts)._replace(draws=np.moveaxis(draws, 0, -1))

    parts = zip(*map(solve, in_chunks(asked.cases, size)), strict=True)
    fields: list[Any] = [None if own[0] is None else np.concatenate(own) for own in parts]
    return Answer(*fields)


def marginals(ensemble: Ensemble, asked: Question) -> list[Answer]:
    """Return an answer for each target of one case."""
    apart, found = _enumerated_apart(ensemble, asked), {}
    if together := tuple(name for name in asked.targets if name not in apart):
        task, counts = _distinct(Task.of(ensemble, asked._replace(targets=together), True))
        found = dict(zip(together, (mixed(each, counts) for each in _by_draw(task)), strict=True))
    found |= {name: answer(ensemble, asked._replace(targets=(name,))) for name in apart}
    return [found[name] for name in asked.targets]


def _enumerated_apart(ensemble: Ensemble, asked: Question) -> set[str]:
    """Return the targets that get a simulation of their own, which enumerates their states.

    Merely drawn, a rare state that the evidence below it makes likely could be missed.
    """
    if ensemble.is_table.all():
        return set()
    above, targets = above_evidence(ensemble, asked).max(axis=0), ensemble.places(asked.targets)
    nodes = [node for node in targets if above[node] and ensemble.states[node]]
    if len(nodes) > _MOST_APART:
        rows = ensemble.rows(asked.samples, np.random.default_rng(asked.seed))
        fewest = {v: np.bincount(rows[v], minlength=ensemble.states[v]).min() for v in nodes}
        nodes = [node for node in nodes if fewest[node] < _FEW_SAMPLES]
    return {ensemble.nodes[node] for node in nodes}


def _groups_of_cases(task: Task) -> np.ndarray:
    """Label the cases that have to be answered apart. Empty if all can go together."""
    ensemble, asked = task.ensemble, task.asked
    used = task.needed.max(axis=0)
    blanks = [name for name in asked.blanks if used[ensemble.places([name])[0]]]
    families = task.picks[task.needed]
    if not blanks or ensemble.is_linear[families].all():
        return np.empty(0)
    if not ensemble.is_table[families].all():
        return asked.patterns(blanks)
    # Complete rows only need looking up, which is far quicker.
    gappy = np.any([asked.blanks[name] for name in blanks], axis=0)
    return np.empty(0) if gappy.all() else gappy.astype(int)


def _distinct(task: Task) -> tuple[Task, np.ndarray]:
    """Keep one of the draws that must give the same answer, and count them."""
    if not task.ensemble.shares_tables:
        return task, np.ones(len(task.draws))
    rows = np.ascontiguousarray(task.picks).view(f"V{task.picks[0].nbytes}")[:, 0]
    _, firsts, counts = np.unique(rows, return_index=True, return_counts=True)
    return task.only(firsts), counts.astype(float)


def _by_draw(task: Task) -> list[Answer]:
    return joined(_parts(task))


def _parts(task: Task) -> Iterator[tuple[np.ndarray, list[Answer]]]:
    """Yield places among the draws, with their answers from the first engine that suits them."""
    ensemble, picks, drawn = task.ensemble, task.picks, weighting.drawn_nodes(task)
    suits = [
        ~drawn.any(axis=1),
        (ensemble.is_table[picks] | ~task.needed).all(axis=1),
        (ensemble.is_linear[picks] | ~task.needed).all(axis=1),
        np.ones(len(picks), bool),
    ]
    direct = tables.look_up if ensemble.shares_tables else weighting.evaluate
    chosen = np.argmax(suits, axis=0)
    for at, engine in enumerate([direct, _propagate, gaussian.answer, _simulate]):
        if len(places := np.flatnonzero(chosen == at)):
            yield places, engine(task.only(places))


def _propagate(task: Task) -> list[Answer]:
    """Use the compiled engine, and for what that leaves, each draw's own network."""
    found = tables.propagate(task)
    for at in np.flatnonzero(np.isnan(found[0].log_evidence).any(axis=1)):
        for own, targets in zip(found, task.groups, strict=True):
            names = tuple(task.ensemble.nodes[node] for node in targets)
            single = task.ensemble.answer(task.draws[at], task.asked._replace(targets=names))
            own.values[at], own.log_evidence[at] = single.values, single.log_evidence
    return found


def _simulate(task: Task) -> list[Answer]:
    ensemble, nodes = task.ensemble, np.flatnonzero(weighting.drawn_nodes(task).any(axis=0))
    kind = ensemble.cpds[ensemble.picks[0, nodes[0]]].kind
    if len(nodes) == 1 and kind == CONTINUOUS.name and not task.separately:
        return quadrature.answer(task, int(nodes[0]))
    return weighting.answer(task)
