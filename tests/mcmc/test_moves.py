import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mcmcdag as md
from tests.mcmc.harness import (
    NODES,
    as_cache,
    enumerate_posterior,
    misfit,
    random_scores,
    sample_quietly,
)

LENGTH = {"draws": 60_000, "thin": 10, "burn_in": 2_000, "seed": 1}
SAMPLERS = {
    "mc3": {"moves": {"mc3": 1}, "temperatures": 1},
    "rev": {"moves": {"mc3": 1, "rev": 9}, "temperatures": 1},
    "mbr": {"moves": {"mc3": 1, "mbr": 9}, "temperatures": 1},
    "block": {"moves": {"block": 1}, "temperatures": 1},
    "reorder": {"moves": {"reorder": 1}, "temperatures": 1},
    "ladder": {"moves": {"mc3": 1}, "temperatures": 3},
    "default": {},
}
BELIEFS = pd.DataFrame(np.random.default_rng(0).random((4, 4)), NODES, NODES)
PRIORS = {
    "uniform": ("uniform", lambda node, parents: 0),
    "koivisto": ("koivisto", lambda node, parents: -math.log(math.comb(3, len(parents)))),
    "beliefs": (
        md.EdgePrior(BELIEFS, strength=2.0),
        lambda node, parents: (
            -2 * sum(abs((u in parents) - BELIEFS.at[u, node]) for u in NODES if u != node)
        ),
    ),
}
CONSTRAINED = {"ban": [("b", "a"), ("d", "c")], "retain": [("a", "d")]}
TARGETS = {
    "uniform": ({}, "uniform", 1.0),
    "koivisto": ({}, "koivisto", 1.0),
    "beliefs": ({}, "beliefs", 1.0),
    "constrained": (CONSTRAINED, "koivisto", 1.0),
    "heated": ({"spread": 3.0}, "koivisto", 0.4),
    "peaked": ({"spread": 2.5}, "uniform", 1.0),
}


def harness(sampler, target):
    shape, prior, heating = TARGETS[target]
    scores, (given, log_prior) = random_scores(7, **shape), PRIORS[prior]
    exact = enumerate_posterior({key: scores[key] + log_prior(*key) for key in scores}, heating)
    post = sample_quietly(as_cache(scores, given), heating=heating, **SAMPLERS[sampler], **LENGTH)
    assert (post.run.accepted.sum(axis=0) > 1000).all()
    return misfit(post, exact)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_whole_dags_have_their_enumerated_frequencies(sampler, target):
    assert harness(sampler, target) < 1


def test_the_harness_sees_a_slightly_wrong_target():
    scores = random_scores(7)
    post = sample_quietly(as_cache(scores), heating=0.93, **LENGTH)
    assert misfit(post, enumerate_posterior(scores)) > 1


def test_wrong_acceptance_ratios_fail_the_harness(tmp_path):
    """Faults planted in a copy of the package spoil every sampler but plain MC3."""
    decision = "            if not accepts(stream, log_ratio):"
    no_normalisers = "            log_ratio *= 1.0 if move == _REV else 1e-300\n"
    faults = {
        "moves/rev.py": ("math.log(graph.edges[0] / edges)", "0.0"),
        "chain.py": (decision, no_normalisers + decision),
        "tempering.py": ("log_ratio += gap *", "log_ratio += 0.25 * gap *"),
    }
    copy = tmp_path / "mcmcdag"
    shutil.copytree(Path(md.__file__).parent, copy)
    for name, (right, wrong) in faults.items():
        source = (copy / "mcmc" / name).read_text(encoding="utf-8")
        assert source.count(right) == 1
        (copy / "mcmc" / name).write_text(source.replace(right, wrong), encoding="utf-8")
    program = (
        "from tests.mcmc.test_moves import SAMPLERS, harness\n"
        "print(*(harness(name, 'uniform') for name in SAMPLERS if name != 'default'))"
    )
    path = os.pathsep.join([str(tmp_path), str(Path(__file__).parents[2])])
    printed = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}
    )
    whole, *faulty = map(float, printed.split())
    assert whole < 1 < min(faulty), printed


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_moves_are_right_across_the_boundary_between_words(sampler):
    """Four live nodes at places 62 to 65, among 66 that can have no edges."""
    scores = random_scores(7)
    idle = [{(f"idle{place}", ()): 0.0 for place in part} for part in (range(62), range(62, 66))]
    cache = as_cache(idle[0] | scores | idle[1])
    assert cache.nodes[62:66] == NODES
    # Only one MC3 step in 400 concerns the live nodes.
    thin = {"mc3": 2_000, "ladder": 2_000, "reorder": 40, "default": 100}.get(sampler, 300)
    post = sample_quietly(cache, **SAMPLERS[sampler], draws=2_500, thin=thin, seed=1)
    assert misfit(post, enumerate_posterior(scores)) < 1


def test_pruned_chains_match_the_whole_posterior():
    scores = random_scores(7)
    scores |= {key: -25.0 for key in list(scores)[::2] if len(key[1]) > 1}
    post = sample_quietly(as_cache(scores), **LENGTH)
    assert post.settings["families_kept"] < len(scores)
    assert misfit(post, enumerate_posterior(scores)) < 1


def test_scores_that_differ_by_thousands_do_not_underflow():
    scores = random_scores(7)
    scores = {
        (node, parents): score
        - 1e6
        + 5000 * (node + "".join(parents) in ("ab", "ba", "abc", "bad"))
        for (node, parents), score in scores.items()
    }
    post = sample_quietly(as_cache(scores), **LENGTH)
    assert misfit(post, enumerate_posterior(scores)) < 1
