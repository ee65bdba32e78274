"""One statistical test for every move: sampled against enumerated frequencies of whole DAGs."""

import itertools
import warnings

import networkx as nx
import numpy as np
import pandas as pd
from scipy import stats

import mcmcdag as md

NODES = tuple("abcd")
BATCHES = 40
# Spread over the cells of a test, so that a right sampler fails one run in 10,000.
FALSE_ALARM = 1e-4


def random_scores(seed, *, spread=1.5, ban=(), retain=(), nodes=NODES):
    """A score for each allowed family, as a mapping from (node, parents)."""
    rng = np.random.default_rng(seed)
    return {
        (node, parents): spread * (rng.normal() - 0.3 * size)
        for node in nodes
        for size in range(len(nodes))
        for parents in itertools.combinations([other for other in nodes if other != node], size)
        if not any((parent, node) in ban for parent in parents)
        and all(parent in parents for parent, child in retain if child == node)
    }


def as_cache(scores, prior="uniform"):
    rows = [(node, parents, score) for (node, parents), score in scores.items()]
    frame = pd.DataFrame(rows, columns=["node", "parents", "score"])
    return md.ScoreCache.from_frame(frame, prior=prior)


def enumerate_posterior(log_weights, power=1.0):
    """The probability of each DAG, keyed by its set of edges."""
    nodes = dict.fromkeys(node for node, _ in log_weights)
    logs = {}
    for choice in itertools.product(*([key for key in log_weights if key[0] == n] for n in nodes)):
        edges = frozenset((parent, node) for node, parents in choice for parent in parents)
        if nx.is_directed_acyclic_graph(nx.DiGraph(list(edges))):
            logs[edges] = power * sum(log_weights[key] for key in choice)
    weights = np.exp(np.array(list(logs.values())) - max(logs.values()))
    return dict(zip(logs, weights / weights.sum(), strict=True))


def sample_quietly(cache, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", md.ConvergenceWarning)
        return md.sample(cache, **options)


def misfit(post, exact):
    """The largest error of a frequency, as a multiple of the most that chance allows.

    The events are each common DAG, all the rare ones together, each edge and each edge count.
    The last two pool many DAGs, and so catch a small bias that is spread over all of them.
    """
    choices = post.draws.choices.reshape(-1, len(post.nodes))
    codes = pd.DataFrame(choices).groupby(list(range(len(post.nodes)))).ngroup().to_numpy()
    drawn = [frozenset(post.dags[first].edges) for first in np.unique(codes, return_index=True)[1]]
    assert set(drawn) <= set(exact), "a graph that is cyclic or breaks a constraint was drawn"
    place = {edges: number for number, edges in enumerate(exact)}
    batches = np.split(np.array([place[edges] for edges in drawn])[codes], BATCHES)
    frequencies = np.array(
        [np.bincount(batch, minlength=len(exact)) / len(batch) for batch in batches]
    )

    chances, fewest = np.array(list(exact.values())), 200 / len(codes)
    events = np.array(
        [
            *np.eye(len(exact))[chances >= fewest],
            chances < fewest,
            *([edge in edges for edges in exact] for edge in frozenset().union(*exact)),
            *([len(edges) == size for edges in exact] for size in range(7)),
        ],
        float,
    )
    return _misfit(frequencies @ events.T, events @ chances, len(codes))


def edge_misfit(post, exact):
    """As `misfit`, for the edges alone, on graphs too large to enumerate."""
    pairs = list(itertools.permutations(post.nodes, 2))
    means = np.array([post.edge(*pair).reshape(BATCHES, -1).mean(axis=1) for pair in pairs])
    return _misfit(means.T, np.array([exact.at[pair] for pair in pairs]), post.scores.size)


def _misfit(means, truth, draws):
    # Counts that are too small are not near normal.
    common = np.abs(truth - 0.5) <= 0.5 - 200 / draws
    truth, means = truth[common], means[:, common]
    variances = np.maximum(means.var(axis=0, ddof=1) / BATCHES, truth * (1 - truth) / draws)
    allowed = stats.t.isf(FALSE_ALARM / (2 * len(truth)), BATCHES - 1)
    return (np.abs(means.mean(axis=0) - truth) / np.sqrt(variances)).max() / allowed
