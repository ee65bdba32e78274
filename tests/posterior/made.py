"""Posteriors built by hand, whose right answers are known."""

import itertools

import numpy as np

from mcmcdag.cache.families import Families
from mcmcdag.cache.record import CacheRecord
from mcmcdag.graph.dag import DAG
from mcmcdag.posterior.posterior import Posterior
from mcmcdag.posterior.record import Draws, Run, Verdict


def by_size(node, parents):
    return -100.0 - len(parents)


def record_of(settings):
    """The record of a cache with these settings: of imported scores, unless they state a model."""
    model = {"score": "bdeu", "ess": 1.0, "standardize": True, "missing": "drop", "kinds": {}}
    stated = model if settings.keys() & {*model, "intervened"} else {}
    return CacheRecord.from_dict(CacheRecord().to_dict() | stated | settings)


def from_draws(draws, *, converged=True, target=None, proven=True, rungs=3, **settings):
    chains, length, _ = draws.choices.shape
    rng = np.random.default_rng(0)
    settings = {
        "seed": 2**100,
        "thin": 10,
        "burn_in": 200,
        "precision": 0.01,
        "heating": 1.0,
        "heating_steps": 100,
        "temperatures": rungs,
        "parents_supported": None,
    } | settings
    steps = np.arange(0, settings["burn_in"], 4)
    powers = settings["heating"] * 0.1 ** np.maximum(1 - steps / 100, 0)
    scores = sum(
        draws.log_weights[offset + draws.choices[..., node].astype(int)]
        for node, offset in enumerate(draws.families.offsets[:-1])
    )
    run = Run(
        settings=settings,
        cache=record_of(target or {}),
        move_names=("mc3", "rev", "mbr", "block"),
        proposed=np.tile([900, 50, 50, 0], (chains, 1)),
        accepted=np.tile([90, 10, 25, 0], (chains, 1)),
        jumps=rng.integers(-1, 3, (chains, length)).astype(np.int8),
        warmup_steps=steps,
        warmup_powers=powers,
        warmup_scores=scores.max() - rng.exponential(size=(chains, len(steps))) / powers**2,
        warmup_jumps=rng.integers(-1, 3, (chains, len(steps))).astype(np.int8),
        ladder=0.7 ** np.arange(rungs),
        swap_rates=np.full((chains, rungs - 1), 0.4),
        optimum=draws.choices[np.unravel_index(scores.argmax(), scores.shape)],
        optimum_proven=proven,
    )
    verdict = Verdict(converged, "The chains agree." if converged else "Run for longer.")
    return Posterior(draws, run, verdict)


def from_picks(dags, picks, weight=by_size, **options):
    """Chain c's draw d is dags[picks[c][d]]."""
    nodes = dags[0].nodes
    sets = [sorted({dag.parents(node) for dag in dags}) for node in nodes]
    flat = [(node, parents) for node, own in zip(nodes, sets, strict=True) for parents in own]
    table = np.full((len(flat), max(1, *(len(parents) for _, parents in flat))), -1, np.int16)
    for row, (_, parents) in enumerate(flat):
        table[row, : len(parents)] = [nodes.index(parent) for parent in parents]
    families = Families(np.cumsum([0, *map(len, sets)]), table)
    choices = np.array(
        [[own.index(dag.parents(v)) for v, own in zip(nodes, sets, strict=True)] for dag in dags],
        np.uint16,
    )
    weights = np.array([weight(*family) for family in flat])
    return from_draws(Draws(nodes, families, weights, choices[np.array(picks)]), **options)


def graphs(nodes, *edge_lists):
    """With one-letter names, graphs("abc", "ab bc", "") is a chain and the empty graph."""
    return [DAG([tuple(edge) for edge in edges.split()], nodes=nodes) for edges in edge_lists]


def from_shares(nodes, counts, **options):
    """One chain that holds each graph so many times."""
    picks = np.repeat(np.arange(len(counts)), list(counts.values()))
    return from_picks(graphs(nodes, *counts), [picks], **options)


def random_dags(rng, nodes, count, density):
    orders = [rng.permutation(len(nodes)) for _ in range(count)]
    pairs = [itertools.combinations([nodes[place] for place in order], 2) for order in orders]
    return [DAG([e for e in each if rng.random() < density], nodes=nodes) for each in pairs]


def sparse(nodes, chains=4, draws=200, stray=0.05, **options):
    """A sparse graph on named nodes, in which each node sometimes gains a stray parent."""
    rng = np.random.default_rng(len(nodes))
    count, sets = len(nodes), []
    for node in range(count):
        near = np.arange(max(node - 12, 0), node)
        usual = set(rng.choice(near, min(node, rng.integers(1, 3)), replace=False).tolist())
        others = [usual | {other} for other in rng.permutation(node) if other not in usual]
        sets.append([usual, *([set(sorted(usual)[1:])] if usual else []), *others[:150]])
    table = [sorted(each) + [-1] * (3 - len(each)) for own in sets for each in own]
    families = Families(np.cumsum([0, *map(len, sets)]), np.array(table, np.int16))
    choices = np.empty((chains, draws, count), np.uint8)
    for node, own in enumerate(sets):
        usual = rng.random((chains, draws)) < (len(own) > 1) * rng.beta(0.3, 1)
        strays = rng.integers(len(own), size=(chains, draws))
        choices[..., node] = np.where(rng.random((chains, draws)) < stray, strays, usual)
    weights = -1000 - rng.exponential(size=len(table))
    return from_draws(Draws(tuple(nodes), families, weights, choices), **options)
