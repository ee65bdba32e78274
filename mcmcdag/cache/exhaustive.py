"""Scoring families in bulk: every one that the constraints allow, or given lists."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mcmcdag.cache.families import Families, stack_families
from mcmcdag.cache.subsets import (
    binomials,
    count_subsets,
    family_differences,
    parent_sets,
    subsets,
)
from mcmcdag.graph.constraints import ParentRules
from mcmcdag.models.scorer import Scorer, SetScorer, set_sizes
from mcmcdag.workers import Workers

# Tasks are short, so that Ctrl-C is prompt, and many, so that threads finish together.
_TASK_SECONDS = 0.2
_FEWEST_TASKS, _TASKS_A_GROUP = 32, 8
_MOST_TASK_ROWS = 1 << 17
# Less work than this is done at once, since handing it out would take as long.
_LEAST_SHARED_SECONDS = 0.02


class BatchScorer:
    """Scores lists of parent sets on `workers`, which share `scorer`.

    Attributes
    ----------
    seconds : float
        The CPU time spent so far, estimated without a clock.
    """

    def __init__(self, scorer: Scorer, workers: Workers) -> None:
        self.scorer, self.workers, self.seconds = scorer, workers, 0.0
        self._seconds_each = functools.cache(scorer.seconds_per_family)

    def score(self, batches: list[tuple[int, np.ndarray]]) -> list[np.ndarray]:
        """Return the scores for each pair of a child and padded rows of parents."""
        scores = [np.empty(0)] * len(batches)
        tasks, outputs, seconds = [], [], 0.0
        for places in self._grouped(batches):
            own = sum(self._seconds(*batches[place]) for place in places)
            offsets, parents = stack_families([batches[place][1] for place in places])
            children = np.repeat([batches[place][0] for place in places], np.diff(offsets))
            out = np.empty(len(parents))
            seconds += own
            pieces = min(len(places), _TASKS_A_GROUP) if own >= _LEAST_SHARED_SECONDS else 1
            for part in _split(0, len(parents), own / len(parents), pieces):
                tasks.append((children[part], parents[part]))
                outputs.append(out[part])
            for place, each in zip(places, np.split(out, offsets[1:-1]), strict=True):
                scores[place] = each
        self.seconds += seconds
        if seconds < _LEAST_SHARED_SECONDS:
            results: Iterator[np.ndarray] = (_batch_scores(self.scorer, task) for task in tasks)
        else:
            results = self.workers.map(_batch_scores, tasks)
        for out, result in zip(outputs, results, strict=True):
            out[:] = result
        return scores

    def _grouped(self, batches: list[tuple[int, np.ndarray]]) -> list[list[int]]:
        """Join the batches that have the same F, since most are too small to pay for a call."""
        scorer = self.scorer
        filled = [place for place, (_, parents) in enumerate(batches) if len(parents)]
        shared = [
            at for at in filled if isinstance(scorer, SetScorer) and scorer.sharing[batches[at][0]]
        ]
        alone = [[place] for place in sorted(set(filled) - set(shared))]
        return [shared, *alone] if shared else alone

    def _seconds(self, child: int, parents: np.ndarray) -> float:
        counts = enumerate(np.bincount(set_sizes(parents)).tolist())
        return sum(count * self._seconds_each(child, size) for size, count in counts if count)


def family_counts(rules: ParentRules) -> list[int]:
    """Count the allowed parent sets of each node."""
    pairs = list(zip(rules.optional.sum(axis=0).tolist(), rules.room.tolist(), strict=True))
    counts = {pair: count_subsets(*pair) for pair in set(pairs)}
    return [counts[pair] for pair in pairs]


def exhaustive_seconds(scorer: Scorer, rules: ParentRules) -> float:
    """Guess, without a clock, the CPU time of `score_all`."""
    shared, seconds = _sharing(scorer, rules)
    options, required, room = rules.optional.sum(axis=0), rules.required.sum(axis=0), rules.room
    for child in np.flatnonzero(~shared).tolist():
        for size in range(room[child] + 1):
            each = scorer.seconds_per_family(child, int(size + required[child]))
            seconds += math.comb(options[child], size) * each
    return seconds


def score_all(
    scorer: Scorer, rules: ParentRules, workers: Workers, bar: Any
) -> tuple[Families, np.ndarray]:
    """Score every allowed family. `workers` shares `scorer`, and `bar` counts up to 1."""
    nodes, room = len(rules.limits), rules.room
    sizes = room + rules.required.sum(axis=0)
    offsets = np.cumsum([0, *family_counts(rules)])
    parents = np.empty((offsets[-1], max(sizes.max(), 1)), np.int16)
    scores = np.empty(offsets[-1])
    shared = _sharing(scorer, rules)[0]

    def list_sets(_: None, child: int) -> None:
        own = slice(offsets[child], offsets[child + 1])
        parents[own] = parent_sets(rules, child, room[child], parents.shape[1])
        if shared[child]:
            family_differences(terms, choose, child, parents[own], scores[own])

    if isinstance(scorer, SetScorer) and shared.any():
        largest = int(sizes[shared].max()) + 1
        sets, choose = subsets(np.arange(nodes), largest, largest), binomials(nodes, largest)
        parts = _split(0, len(sets), scorer.seconds_per_set(largest), _FEWEST_TASKS)
        results = workers.map(_terms, [(int(shared.argmax()), sets[part]) for part in parts])
        terms = np.empty(len(sets))
        _collect(parts, results, terms, bar, shared.mean())
    with Workers(None, workers.threads) as local:
        list(local.map(list_sets, range(nodes)))
    families = Families(offsets, parents)
    score_families(scorer, families, np.flatnonzero(~shared), scores, workers, bar)
    return families, scores


def score_families(
    scorer: Scorer,
    families: Families,
    children: np.ndarray,
    scores: np.ndarray,
    workers: Workers,
    bar: Any,
) -> None:
    """Write the scores of the families of `children` to `scores`."""
    (offsets, parents), nodes = families, len(families.offsets) - 1
    parts, tasks = [], []
    for child in children.tolist():
        largest = np.count_nonzero(
            parents[offsets[child] : offsets[child + 1]].max(0, initial=-1) >= 0
        )
        each = scorer.seconds_per_family(child, int(largest))
        for part in _split(offsets[child], offsets[child + 1], each, -(-_FEWEST_TASKS // nodes)):
            parts.append(part)
            tasks.append((child, parents[part]))
    _collect(parts, workers.map(_scores, tasks), scores, bar, len(children) / nodes)


def _sharing(scorer: Scorer, rules: ParentRules) -> tuple[np.ndarray, float]:
    """Choose the nodes that read one table of all variable sets, and guess the table's time."""
    nodes = len(rules.limits)
    if not isinstance(scorer, SetScorer):
        return np.zeros(nodes, bool), 0.0
    sizes, counts = rules.room + rules.required.sum(axis=0), np.array(family_counts(rules), float)
    # A few nodes with a high limit, or with few options, are better scored on their own.
    for size in np.unique(sizes[scorer.sharing])[::-1].tolist():
        if count_subsets(nodes, size + 1) <= float(counts[scorer.sharing & (sizes >= size)].sum()):
            each = [math.comb(nodes, k) * scorer.seconds_per_set(k) for k in range(size + 2)]
            return scorer.sharing & (sizes <= size), sum(each)
    return np.zeros(nodes, bool), 0.0


def _split(start: int, stop: int, seconds_each: float, pieces: int) -> list[slice]:
    even = max(-(-(stop - start) // pieces), int(1e-3 / seconds_each))
    step = max(min(even, int(_TASK_SECONDS / seconds_each), _MOST_TASK_ROWS), 1)
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]


def _collect(
    parts: list[slice], results: Iterator[np.ndarray], out: np.ndarray, bar: Any, share: float
) -> None:
    for part, result in zip(parts, results, strict=True):
        out[part] = result
        bar.update(share / len(parts))


def _terms(scorer: SetScorer, task: tuple[int, np.ndarray]) -> np.ndarray:
    return scorer.terms(*task)


def _batch_scores(scorer: Scorer, task: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    children, parents = task
    if isinstance(scorer, SetScorer) and scorer.sharing[children[0]]:
        return scorer.score_shared(children, parents)
    return _scores(scorer, (int(children[0]), parents))


def _scores(scorer: Scorer, task: tuple[int, np.ndarray]) -> np.ndarray:
    child, parents = task
    if isinstance(scorer, SetScorer):
        return scorer.score(child, parents)
    # A regression starts from the fit of its prefix, which in this order it has just made.
    order, scores = np.lexsort(parents.T[::-1]), np.empty(len(parents))
    scores[order] = scorer.score(child, parents[order])
    return scores
