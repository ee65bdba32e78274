"""Exact answers from a product of tables."""

from typing import Any

import numpy as np

from mcmcdag.network.inference import contraction
from mcmcdag.network.inference.contraction import Clique, Plan, Term, eliminate, log_sum, multiply
from mcmcdag.network.inference.question import Answer, Question, Solver, in_chunks, in_groups


def answer(terms: list[Term], asked: Question, answer_part: Solver) -> Answer:
    """Answer by variable elimination, or hand groups of the cases to `answer_part`."""
    # The plan comes from two cases at most, so that nothing large exists before it is checked.
    first = _observed(terms, asked, slice(2))
    plan = contraction.plan(first, asked.targets, asked.order)
    if asked.blanks and plan.entries > contraction.CHEAP:
        # A node that is blank anywhere is summed over everywhere. Here that costs more than
        # planning afresh for each pattern of blanks.
        labels = asked.patterns(asked.blanks)
        return in_groups(answer_part, asked, labels)
    _check(plan)

    def solve(part: Question) -> Answer:
        ready = first if asked.cases <= 2 else _observed(terms, part, slice(None))
        joint = multiply(eliminate(ready, plan.order)[0]).ordered(part.targets)
        logs = joint.reshape(-1, joint.shape[-1]) + np.zeros(part.cases)
        total = log_sum(logs, (0,))
        return Answer.exact(np.exp(logs - np.where(total > -np.inf, total, 0)).T, total)

    return solve(asked) if asked.cases <= 2 else in_chunks(solve, asked, plan.entries)


def marginals(terms: list[Term], asked: Question) -> dict[str, np.ndarray] | None:
    """Return every unknown node's distribution, or None if the evidence is impossible."""
    if (cliques := junction_tree(terms, asked._replace(targets=()))) is None:
        return None
    return {name: np.exp(term.logs[:, 0]) for name, term in contraction.propagate(cliques).items()}


def most_probable(terms: list[Term], asked: Question) -> dict[str, int] | None:
    """Return the likeliest joint state of the targets, or None if the evidence is impossible."""
    if (cliques := junction_tree(terms, asked)) is None:
        return None
    best: dict[str, Any] = {}
    for clique in reversed(cliques):
        if clique.variable in asked.targets:
            logs = contraction.observe(clique.product, best).logs[:, 0]
            best[clique.variable] = first_best(logs)[None]
    return {name: int(code[0]) for name, code in best.items()}


def junction_tree(terms: list[Term], asked: Question) -> list[Clique] | None:
    """Sum out all but the targets of one case, and then maximise those out.

    Returns the steps, or None if the evidence is impossible.
    """
    terms = [contraction.observe(term, asked.known) for term in terms]
    plan = contraction.plan(terms, asked.targets, asked.order, last=True)
    _check(plan)
    split = len(plan.order) - len(asked.targets)
    terms, summed = eliminate(terms, plan.order[:split])
    terms, maximised = eliminate(terms, plan.order[split:], np.max)
    return summed + maximised if multiply(terms).logs[0] > -np.inf else None


def first_best(values: np.ndarray) -> np.ndarray:
    """Return the place of the largest along the last axis. Rounding does not break a tie."""
    return (values >= values.max(axis=-1, keepdims=True) - 1e-12).argmax(axis=-1)


def _observed(terms: list[Term], asked: Question, rows: slice) -> list[Term]:
    """Enter the evidence: by indexing where every case has it, and as a 0/1 factor elsewhere."""
    known = {name: codes[rows] for name, codes in asked.known.items()}
    terms = [contraction.observe(term, known) for term in terms]
    if not asked.blanks:
        return terms
    sizes = {name: term.logs.shape[at] for term in terms for at, name in enumerate(term.scope)}
    for name, blank in asked.blanks.items():
        if name in sizes:
            fits = np.arange(sizes[name])[:, None] == asked.observed[name][rows]
            terms.append(Term((name,), np.where(fits | blank[rows], 0.0, -np.inf)))
    return terms


def _check(plan: Plan) -> None:
    remedy = "Ask about fewer nodes at once, give more evidence, or use a sparser network."
    contraction.check_size(plan.entries, "This query", remedy)
