import itertools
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
from mcmcdag.mcmc.moves.block import link_nodes
from mcmcdag.mcmc.target import build_target
from mcmcdag.sampling import segments
from tests.mcmc.harness import (
    NODES,
    as_cache,
    edge_misfit,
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
    "covered": {"moves": {"mc3": 1, "covered": 1}, "temperatures": 1},
    "lattice": {"moves": {"mc3": 1, "lattice": 1}, "temperatures": 1},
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


def partial_blocks():
    """The misfit of reorder moves on 14 nodes, of which a block holds at most 11."""
    rng, nodes = np.random.default_rng(7), [f"v{place}" for place in range(14)]
    # Likely edges round a ring join a block's nodes by paths that run outside it.
    scores = {
        (node, parents): rng.normal() + 2 * len(parents)
        for place, node in enumerate(nodes)
        for size in range(3)
        for parents in itertools.combinations([nodes[place - gap] for gap in (1, 2, 13)], size)
    }
    cache = as_cache(scores)
    post = sample_quietly(cache, **SAMPLERS["reorder"], draws=5_000, thin=2, burn_in=500, seed=1)
    assert post.run.accepted.sum() > 1000
    return edge_misfit(post, md.exact_posterior(cache).edge_probabilities())


def unmarked_parents(sampler):
    """The misfit on four live nodes among 68, whose masks are filled by 32 constant parents."""
    idle, scores = tuple(f"idle{place}" for place in range(64)), random_scores(7)
    live = {(node, idle[:32] + parents): score for (node, parents), score in scores.items()}
    cache = as_cache({(node, ()): 0.0 for node in idle} | live)
    target = build_target(cache.families, cache.log_weights, np.arange(len(cache)))
    assert cache.nodes[64:] == NODES
    assert target.lists.marked[64:].max() < 64
    constant = frozenset(itertools.product(idle[:32], NODES))
    exact = {edges | constant: chance for edges, chance in enumerate_posterior(scores).items()}
    thin = 10 if sampler == "reorder" else 100
    post = sample_quietly(cache, **SAMPLERS[sampler], draws=2_500, thin=thin, burn_in=2_000, seed=1)
    return misfit(post, exact)


@pytest.mark.parametrize("sampler", ["block", "reorder"])
def test_blocks_are_right_when_aimed_at_some_nodes(sampler, monkeypatch):
    def aimed(parents, graphs, *_):
        return link_nodes(parents, graphs, np.array([9, 1, 0, 0]), np.array([[1], [2], [2], [0]]))

    monkeypatch.setattr(segments, "link_nodes", aimed)
    assert harness(sampler, "peaked") < 1


def test_reorder_is_right_when_blocks_cover_part_of_the_graph():
    assert partial_blocks() < 1


@pytest.mark.parametrize("sampler", ["rev", "mbr", "block", "reorder"])
def test_moves_are_right_when_live_parents_have_no_bit_in_the_masks(sampler):
    assert unmarked_parents(sampler) < 1


def test_planted_faults_fail_the_checks(tmp_path):
    """One copy of the package holds them all, and each check can meet only its own."""
    decision = "    return size if reaches(log_ratio, level) else 0"
    no_normalisers = "    log_ratio *= 1e-300 if move != REV and small else 1.0\n"
    small = "    small = len(graph.families) == 4\n"
    faults = {
        "moves/rev.py": ("math.log(graph.edges[0] / edges)", "0.0"),
        "chain.py": (decision, small + no_normalisers + decision),
        "tempering.py": ("log_ratio += gap *", "log_ratio += 0.25 * gap *"),
        "moves/covered.py": ("power * gain + penalty", "power * gain + 0.5 * penalty"),
        # Counts one order of a graph, and not all.
        "moves/lattice.py": ("cover += paths.covers[arrival]", "cover = paths.covers[arrival]"),
        # Overlooks the paths that leave a block.
        "moves/reorder.py": ("[64 * word + lowest_bit(reached)] |=", "[tables.block[place]] |="),
        # Reads the parents that have no bit from the wrong entry.
        "sums.py": ("avoids(lists.heads, entry,", "avoids(lists.heads, max(entry - 1, 0),"),
    }
    copy = tmp_path / "mcmcdag"
    shutil.copytree(Path(md.__file__).parent, copy)
    # Lets a confined step out, where there is a way. The other runs make none.
    leak = "chain.py", ("graph.families, paths)):", "graph.families, paths)) > 1:")
    unweighed = (
        "moves/reorder.py",
        (decision, small + no_normalisers.replace("move != REV and ", "") + decision),
    )
    for name, (right, wrong) in [*faults.items(), leak, unweighed]:
        source = (copy / "mcmc" / name).read_text(encoding="utf-8")
        assert source.count(right) == 1
        (copy / "mcmc" / name).write_text(source.replace(right, wrong), encoding="utf-8")
    program = (
        "from tests.mcmc.test_moves import SAMPLERS, harness, partial_blocks, unmarked_parents\n"
        "print(*(harness(name, 'uniform') for name in SAMPLERS if name != 'default'))\n"
        "print(partial_blocks(), unmarked_parents('block'))\n"
        "import pytest\nfrom tests.mcmc.test_lattice import confined_misfit\n"
        "print(confined_misfit(pytest.MonkeyPatch())[0])"
    )
    path = os.pathsep.join([str(tmp_path), str(Path(__file__).parents[2])])
    printed = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}
    )
    plain_mc3, *faulty = map(float, printed.split())
    assert plain_mc3 < 1 < min(faulty), printed


def short_run():
    post = sample_quietly(as_cache(random_scores(7)), draws=60, thin=5, burn_in=60, seed=1)
    assert post.run.accepted.sum(axis=0).all()
    return str([post.draws.choices.tolist(), post.run.jumps.tolist()])


def test_plain_python_gives_the_draws_of_compiled_code_without_warnings():
    program = (
        "import warnings\nfrom tests.mcmc.test_moves import short_run\n"
        "warnings.simplefilter('error')\nprint(short_run())"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", program],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        text=True,
    )
    assert printed.strip() == short_run()


@pytest.mark.parametrize("sampler", [name for name in SAMPLERS if name != "lattice"])
def test_moves_are_right_across_the_boundary_between_words(sampler):
    """Four live nodes at places 62 to 65, among 66 that can have no edges."""
    scores = random_scores(7)
    idle = [{(f"idle{place}", ()): 0.0 for place in part} for part in (range(62), range(62, 66))]
    cache = as_cache(idle[0] | scores | idle[1])
    assert cache.nodes[62:66] == NODES
    # Only one MC3 step in 400 concerns the live nodes.
    thin = {"mc3": 2_000, "ladder": 2_000, "reorder": 40, "default": 100, "covered": 4_000}.get(
        sampler, 300
    )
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
