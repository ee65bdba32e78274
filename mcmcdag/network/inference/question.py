"""What every method of inference is asked, and what it answers."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

Columns = dict[str, np.ndarray]


class Question(NamedTuple):
    """The distribution of `targets` in each of several cases.

    Attributes
    ----------
    observed, intervened : dict
        The value in each case of the nodes that are observed, and of those that are set. A state
        is given by its position.
    blanks : dict
        For each node of `observed` that some case lacks, which cases do.
    order : tuple of str
        Nodes to eliminate first.
    samples, seed
        For weighted simulation.
    keep_draws : bool
        Whether an average is to keep the answer of each of its draws.
    remembered : dict or None
        Where several questions with the same evidence and seed keep the samples that they share.
    """

    targets: tuple[str, ...]
    cases: int
    observed: Columns
    intervened: Columns
    blanks: Columns
    order: tuple[str, ...] = ()
    samples: int = 1
    seed: tuple[int, ...] = (0,)
    keep_draws: bool = False
    remembered: Columns | None = None

    @property
    def known(self) -> Columns:
        """The nodes that have a value in every case."""
        whole = {name: values for name, values in self.observed.items() if name not in self.blanks}
        return whole | self.intervened

    def take(self, rows: np.ndarray) -> "Question":
        """Return the same question about some of the cases."""
        blanks = {name: blank[rows] for name, blank in self.blanks.items()}
        gone = {name for name, blank in blanks.items() if blank.all()}
        observed = {name: values for name, values in self.observed.items() if name not in gone}
        return self._replace(
            cases=len(rows),
            observed={name: values[rows] for name, values in observed.items()},
            intervened={name: values[rows] for name, values in self.intervened.items()},
            blanks={name: b for name, b in blanks.items() if name not in gone and b.any()},
        )

    def patterns(self, nodes: Iterable[str]) -> np.ndarray:
        """Label the cases from 0, so that those that lack the same of `nodes` share a label."""
        labels, count = np.zeros(self.cases, np.int64), 0
        for name in nodes:
            if name in self.blanks:
                labels, count = 2 * labels + self.blanks[name], count + 1
                if count % 30 == 0:
                    labels = pd.factorize(labels)[0]
        return pd.factorize(labels)[0] if count else labels


class Answer(NamedTuple):
    """One row for each case of a question.

    Attributes
    ----------
    values, errors : numpy.ndarray
        The probability of each joint state, or each target's mean, with its Monte Carlo error.
    log_evidence : numpy.ndarray
        Minus infinity for an impossible case. Without targets, the case's log-likelihood.
    effective : numpy.ndarray
        How many independent simulations the answer is worth. Infinite if it is exact.
    covariance : numpy.ndarray or None
        Of numeric targets.
    draws : numpy.ndarray or None
        `values` under each posterior draw, on a last axis.
    """

    values: np.ndarray
    errors: np.ndarray
    log_evidence: np.ndarray
    effective: np.ndarray
    covariance: np.ndarray | None = None
    draws: np.ndarray | None = None

    @staticmethod
    def exact(values: np.ndarray, log_evidence: np.ndarray, covariance: Any = None) -> "Answer":
        """Build an answer that has no error."""
        infinite = np.full(len(values), np.inf)
        return Answer(values, np.zeros(values.shape), log_evidence, infinite, covariance)


Solver = Callable[[Question], Answer]


def in_groups(solve: Solver, question: Question, labels: np.ndarray) -> Answer:
    """Answer the cases that share a label together, and restore their order."""
    order = np.argsort(labels, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    parts = zip(*[solve(question.take(rows)) for rows in groups], strict=True)
    back = np.argsort(order)
    fields: list[Any] = [None if each[0] is None else np.concatenate(each)[back] for each in parts]
    return Answer(*fields)


def in_chunks(solve: Solver, question: Question, entries: int) -> Answer:
    """Answer so few cases at a time that memory stays small, at `entries` numbers a case."""
    step = max(2**20 // max(entries, 1), 1)
    if question.cases <= step:
        return solve(question)
    return in_groups(solve, question, np.arange(question.cases) // step)


def requisite_nodes(
    families: Mapping[str, tuple[str, ...]], question: Question, with_zeros: Collection[str]
) -> list[str]:
    """Return the nodes whose distributions bear on a question, in the order of `families`.

    A node that has no target or observation below it sums to 1. Of the others, only those count
    that unknown nodes link to a target, or to a table `with_zeros` that may forbid the evidence.
    """
    found, stack = set(question.intervened), [*question.targets, *question.observed]
    holders: dict[str, list[str]] = {}
    known = question.known
    while stack:
        if (node := stack.pop()) not in found:
            found.add(node)
            stack += families[node]
            for member in families[node]:
                if member not in known:
                    holders.setdefault(member, []).append(node)
    kept = found.difference(question.intervened)
    if question.targets:
        stack, kept = [*question.targets, *kept.intersection(with_zeros)], set()
        while stack:
            if (node := stack.pop()) not in kept:
                kept.add(node)
                for member in families[node]:
                    stack += holders.pop(member, ())
    return [node for node in families if node in kept]
