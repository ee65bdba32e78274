"""Choosing an engine, by the distributions that a question needs."""

import functools
from collections.abc import Sequence

from mcmcdag.network.inference import exact, linear_gaussian, weighting
from mcmcdag.network.inference.contraction import Term
from mcmcdag.network.inference.distribution import Distribution, Requisite
from mcmcdag.network.inference.question import Answer, Question


def answer(requisite: Requisite, asked: Question) -> Answer:
    """Answer exactly if the distributions allow it, and otherwise by likelihood weighting."""
    needed = requisite(asked)
    if (terms := as_terms(needed)) is not None:
        return exact.answer(terms, asked, functools.partial(answer, requisite))
    if all(each.linear_gaussian for each in needed):
        return linear_gaussian.answer(needed, asked)
    return weighting.answer(requisite, asked)


def as_terms(distributions: Sequence[Distribution]) -> list[Term] | None:
    """Return the table of each distribution, or None unless all are tables."""
    terms = [each.term for each in distributions if each.term]
    return terms if len(terms) == len(distributions) else None
