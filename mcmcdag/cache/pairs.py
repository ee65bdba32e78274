"""Finding pairs of parents that matter only together, where pairs are too many to keep."""

import math

import numpy as np

from mcmcdag.cache.subsets import subsets
from mcmcdag.graph.constraints import ParentRules
from mcmcdag.jit import kernel
from mcmcdag.models.scorer import Scorer, SetScorer
from mcmcdag.workers import Workers

_MOST_SECONDS = 25.0
_SECONDS_TO_LIST = 1.5e-7
_TASK_SECONDS = 0.2
_PAIRS_A_NODE = 8
# A pair that gains no more than this beyond its two links cannot have a merit above 1.
_LEAST_EXTRA = 1 - math.log(2)


def joint_merit(gains: np.ndarray, lesser: np.ndarray) -> np.ndarray:
    """Rate sets by what they gain beyond their best part, as a multiple of what that part gains.

    Both gains are over the empty set. Above 1, adding one parent at a time might never get there.
    """
    lesser = np.maximum(lesser, 0)
    return (gains - lesser) / (1 + lesser)


def screen_pairs(
    scorer: Scorer, rules: ParentRules, gains: np.ndarray, workers: Workers
) -> list[np.ndarray]:
    """Try every pair of parents if that is affordable, and return the best of each node.

    `gains`, parent by child, is what one parent adds to the score.
    """
    count = len(gains)
    wanted = rules.room >= 2
    shared = np.zeros(count, bool)
    seconds = 0.0
    if isinstance(scorer, SetScorer) and wanted.sum() > count / 3:
        shared = wanted & scorer.sharing & ~rules.required.any(axis=0)
        seconds = (
            shared.any() * math.comb(count, 3) * (scorer.seconds_per_set(3) + _SECONDS_TO_LIST)
        )
    alone = {
        child: scorer.seconds_per_family(child, 2) + _SECONDS_TO_LIST
        for child in np.flatnonzero(wanted & ~shared).tolist()
    }
    options = rules.optional.sum(axis=0).tolist()
    seconds += sum(math.comb(options[child], 2) * each for child, each in alone.items())
    found = [np.empty((0, 4))]
    if seconds <= _MOST_SECONDS:
        if shared.any():
            found += workers.map(_shared_pairs, _shared_tasks(scorer, shared))
        found += workers.map(_own_pairs, _own_tasks(rules, alone, gains))
    pairs = np.vstack(found)
    child, first, second = pairs[np.argsort(-pairs[:, 3], kind="stable"), :3].T.astype(np.int16)
    allowed = wanted[child] & rules.optional[first, child] & rules.optional[second, child]
    pairs, child = np.c_[first, second][allowed], child[allowed]
    return [pairs[child == node][:_PAIRS_A_NODE] for node in range(count)]


_SharedTask = tuple[int, int, np.ndarray, np.ndarray]


def _shared_tasks(scorer: Scorer, shared: np.ndarray) -> list[_SharedTask]:
    """Give each task the triples that begin with one variable, and what their parts gain."""
    assert isinstance(scorer, SetScorer)
    count, child = len(shared), int(shared.argmax())
    sets = subsets(np.arange(count), 2, 2)
    empty, singles, pairs = np.split(scorer.terms(child, sets), [1, count + 1])
    first, second = sets[count + 1 :].T
    singles -= empty
    links = np.zeros((count, count))
    links[first, second] = links[second, first] = pairs - empty - singles[first] - singles[second]
    return [(child, start, singles[start:], links[start:, start:]) for start in range(count - 2)]


def _shared_pairs(scorer: SetScorer, task: _SharedTask) -> np.ndarray:
    """Score triples of variables once for all three of their possible children."""
    sharer, start, singles, links = task
    # The kernel is compiled for one layout only.
    links = links.copy()
    sets = np.full((math.comb(len(links) - 1, 2) + 1, 3), -1, np.int16)
    expected = np.empty(len(sets) - 1)
    _list_triples(start, singles, links, sets, expected)
    terms = scorer.terms(sharer, sets)
    # What a triple gains beyond its three links.
    extra = terms[:-1] - terms[-1] - expected
    rows = np.flatnonzero(extra > _LEAST_EXTRA)
    triples, extra = sets[rows] - start, extra[rows]
    found = []
    for turn in range(3):
        child, one, other = np.roll(triples, turn, axis=1).T
        alone = links[child, one], links[child, other]
        merits = _merits(extra + sum(alone), *alone, start + len(links))
        found.append(np.c_[child + start, one + start, other + start, merits][merits > 1])
    return np.vstack(found)


@kernel(allocates=False)
def _list_triples(
    start: int, singles: np.ndarray, links: np.ndarray, sets: np.ndarray, expected: np.ndarray
) -> None:
    """List the triples that begin with `start`, and what their members and links gain in all."""
    row = 0
    for second in range(1, len(singles)):
        both = singles[0] + singles[second] + links[0, second]
        for third in range(second + 1, len(singles)):
            sets[row, 0], sets[row, 1], sets[row, 2] = start, start + second, start + third
            expected[row] = both + singles[third] + links[0, third] + links[second, third]
            row += 1


_OwnTask = tuple[int, np.ndarray, np.ndarray, range, np.ndarray]


def _own_tasks(rules: ParentRules, seconds: dict[int, float], gains: np.ndarray) -> list[_OwnTask]:
    tasks = []
    for child, each in seconds.items():
        options = np.flatnonzero(rules.optional[:, child])
        required = np.flatnonzero(rules.required[:, child])
        pairs, step = range(math.comb(len(options), 2)), max(int(_TASK_SECONDS / each), 1)
        tasks += [
            (child, required, options, pairs[first : first + step], gains[:, child])
            for first in pairs[::step]
        ]
    return tasks


def _own_pairs(scorer: Scorer, task: _OwnTask) -> np.ndarray:
    child, required, options, part, gains = task
    one, other = (
        options[each[part.start : part.stop]] for each in np.triu_indices(len(options), 1)
    )
    parents = np.full((len(one) + 1, len(required) + 2), -1, np.int16)
    parents[:, : len(required)] = required
    parents[1:, -2], parents[1:, -1] = one, other
    scores = scorer.score(child, parents)
    merits = _merits(scores[1:] - scores[0], gains[one], gains[other], len(gains))
    return np.c_[np.full(len(one), child), one, other, merits][merits > 1]


def _merits(both: np.ndarray, one: np.ndarray, other: np.ndarray, count: int) -> np.ndarray:
    """Charge each parent for being one of `count` that were tried."""
    price = math.log(count)
    return joint_merit(both - 2 * price + math.log(2), np.maximum(one, other) - price)
