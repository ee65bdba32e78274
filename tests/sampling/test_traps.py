from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mcmcdag as md
from mcmcdag.sampling import stages
from mcmcdag.sampling.traps import freed
from tests.mcmc.harness import sample_quietly


@pytest.fixture
def tuned(monkeypatch):
    """A run after a round of tuning, on two columns whose link is worth about 60 nats."""
    rng = np.random.default_rng(0)
    first = rng.random(400) < 0.5
    table = pd.DataFrame({"a": first, "b": first ^ (rng.random(400) < 0.2)}).astype(str)
    seen = []
    monkeypatch.setattr(stages, "retuned", lambda *pair: seen.append(pair) or pair[1])
    sample_quietly(md.score_cache(table.mask(rng.random((400, 2)) < 0.1)), draws=4, seed=1)
    return seen[0]


def with_chain_at(state, graph):
    graphs = state.graphs[0].copy()
    graphs[0] = graph
    joint = (state.joint[0]._replace(families=graph.astype(np.int32)), *state.joint[1:])
    return replace(state, graphs=(graphs,), joint=joint)


def test_a_chain_in_a_plainly_poor_graph_is_moved_and_no_other(tuned):
    problem, state = tuned
    trapped = with_chain_at(state, problem.sparsest)
    after = freed(problem, trapped)
    assert (after.joint[0].families != problem.sparsest).any()
    assert all(new is old for new, old in zip(after.joint[1:], state.joint[1:], strict=True))


def test_a_chain_that_has_escaped_stays(tuned):
    problem, state = tuned
    escaped = replace(with_chain_at(state, problem.sparsest), joint=state.joint)
    assert freed(problem, escaped).joint[0] is state.joint[0]


def test_a_chain_stays_in_a_mode_that_its_ladder_shares(tuned):
    problem, state = tuned
    ladder = state.chains[0]._replace(families=problem.sparsest[None])
    state = with_chain_at(replace(state, chains=(ladder, *state.chains[1:])), problem.sparsest)
    assert freed(problem, state).joint[0] is state.joint[0]


def test_a_chain_stays_in_a_graph_that_only_the_pooled_scores_underrate(tuned):
    problem, state = tuned
    linked = problem.optimum
    # Each family of this graph loses 100 nats of its weight, which its excess gives back.
    lost = 100.0 * np.isin(np.arange(len(problem.kept)), linked)
    problem = replace(
        problem,
        target=problem.target._replace(gains=problem.target.gains - lost),
        blanks=problem.blanks._replace(baselines=problem.blanks.baselines - lost),
    )
    other = state.graphs[0][(state.graphs[0] != linked).all(axis=2)][0]
    joint = tuple(own._replace(families=other) for own in state.joint)
    graphs = np.broadcast_to(other, state.graphs[0].shape)
    chains = tuple(own._replace(families=other[None]) for own in state.chains)
    state = with_chain_at(replace(state, joint=joint, graphs=(graphs,), chains=chains), linked)
    assert freed(problem, state).joint[0] is state.joint[0]
