"""Answers for any distributions, by likelihood weighting (Fung and Chang 1990).

Unknown nodes are drawn given their parents, and known ones weigh each draw. The states of
categorical targets are enumerated, so an answer is exact where nothing else needs drawing.
"""

import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmcdag.network.inference.contraction import check_size, log_sum
from mcmcdag.network.inference.distribution import Distribution, Requisite
from mcmcdag.network.inference.question import Answer, Question, in_chunks, in_groups

# A case whose draws are worth fewer than this is simulated again with more.
FEW_EFFECTIVE = 25
RETRY_FACTOR = 16
_MOST_REMEMBERED = 2**25


def answer(requisite: Requisite, asked: Question) -> Answer:
    """Simulate each pattern of blanks apart, with only the distributions that it needs."""
    cpds = requisite(asked)
    if asked.blanks:
        members = {name for cpd in cpds for name in (cpd.node, *cpd.parents)}
        blanks = {name: blank for name, blank in asked.blanks.items() if name in members}
        observed = {name: v for name, v in asked.observed.items() if name in members}
        asked = asked._replace(observed=observed, blanks=blanks)
        return in_groups(lambda part: answer(requisite, part), asked, asked.patterns(blanks))
    found = _simulate(cpds, asked)
    if len(poor := np.flatnonzero(found.effective < FEW_EFFECTIVE)):
        more = asked.take(poor)._replace(samples=RETRY_FACTOR * asked.samples, remembered=None)
        again = _simulate(cpds, more)
        for old, new in zip(found, again, strict=True):
            if old is not None:
                old[poor] = new
    return found


def _simulate(cpds: Sequence[Distribution], asked: Question) -> Answer:
    by_node = {cpd.node: cpd for cpd in cpds}
    shape = [len(by_node[name].states) for name in asked.targets]
    numeric = not all(shape)
    enumerated = () if numeric else asked.targets
    states = 1 if numeric else math.prod(shape)
    # A lone numeric target on which nothing depends need not be drawn, if it knows its moments.
    lone_leaf = numeric and len(shape) == 1 and not any(asked.targets[0] in c.parents for c in cpds)
    moments = by_node[asked.targets[0]].moments if lone_leaf else None
    settled = {*asked.known, *(asked.targets if moments else enumerated)}
    drawn = [name for name in by_node if name not in settled]
    samples = asked.samples if drawn else 1
    check_size(states * samples, "This query", "Ask about fewer nodes, or take fewer samples.")
    grid = np.unravel_index(np.arange(states), shape) if enumerated else ()
    seeds = {name: [*asked.seed, zlib.crc32(ascii(name).encode())] for name in drawn}

    # What lies below an enumerated target belongs to this question alone.
    private = set(enumerated)
    for name in drawn:
        if private.intersection(by_node[name].parents):
            private.add(name)
    remembered = {} if asked.remembered is None else asked.remembered
    room = 0 if asked.remembered is None else _MOST_REMEMBERED // samples

    def solve(part: Question) -> Answer:
        # The axes are joint state, case and sample. Cases share their random numbers.
        values = {name: column[:, None] for name, column in part.known.items()}
        values |= {name: codes[:, None, None] for name, codes in zip(enumerated, grid, strict=True)}
        logs = np.zeros((states, part.cases, samples))
        for name, cpd in by_node.items():
            if name in values:
                logs += cpd.log_density(values)
            elif name in seeds and name in remembered and name not in private:
                values[name] = remembered[name]
            elif name in seeds:
                generator = np.random.default_rng(seeds[name])
                # A Latin hypercube: one draw from each slice of the range.
                uniform = (generator.permutation(samples) + generator.random(samples)) / samples
                values[name] = cpd.draw(values, uniform, generator)
                if name not in private and len(remembered) < room:
                    remembered[name] = values[name]
        total = log_sum(logs, (0, 2))
        shares = np.exp(logs - np.where(total > -np.inf, total, 0)[:, None])
        weights, covariance = shares.sum(axis=0), None
        if numeric:
            own: list[Any] = [values.get(name) for name in asked.targets]
            own[0], variance = moments(values) if moments else (own[0], 0)
            points = np.stack([np.broadcast_to(each, weights.shape) for each in own])
            means = (points * weights).sum(axis=-1)
            points -= means[..., None]
            residuals = points * weights
            covariance = np.einsum("ucs,vcs->cuv", residuals, points)
            covariance[:, 0, 0] += (variance * weights).sum(axis=-1)
        else:
            means = shares.sum(axis=-1)
            residuals = shares - means[..., None] * weights
        if not drawn:
            return Answer.exact(means.T, total, covariance)
        errors = np.sqrt(np.square(residuals).sum(axis=-1))
        with np.errstate(divide="ignore"):
            effective = 1 / np.square(weights).sum(axis=-1)
        return Answer(means.T, errors.T, total - math.log(samples), effective, covariance)

    return in_chunks(solve, asked, 4 * states * samples)
