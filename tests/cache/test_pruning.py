import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcmcdag as md
from mcmcdag.cache.pruning import find_cores, prune
from tests.mcmc.harness import as_cache, enumerate_posterior, random_scores


def pruned(cache, most_lost):
    cores = find_cores(cache.families, cache.index, cache.log_weights)
    kept = prune(cache.families, cache.log_weights, cores, most_lost)
    frame = cache.to_frame().assign(score=cache.log_weights).iloc[kept]
    return md.ScoreCache.from_frame(frame, prior="uniform")


@given(st.integers(0, 10**6))
def test_a_core_is_the_heaviest_subset(seed):
    scores = random_scores(seed, nodes="abcde")
    cache = as_cache(scores)
    cores = find_cores(cache.families, cache.index, cache.log_weights)
    for (node, parents, _), core in zip(cache.to_frame().to_numpy(), cores, strict=True):
        subsets = (s for k in range(5) for s in itertools.combinations(sorted(parents), k))
        assert cache.scores[core] == max(scores[node, subset] for subset in subsets)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("most_lost", [0.5, 0.05])
def test_the_enumerated_mass_lost_is_within_the_bound(seed, most_lost):
    scores = random_scores(seed, spread=3)
    left = pruned(as_cache(scores), most_lost).to_frame()
    graphs = enumerate_posterior({(node, parents): w for node, parents, w in left.to_numpy()})
    whole = enumerate_posterior(scores)
    assert 0 < 1 - sum(whole[edges] for edges in graphs) <= most_lost


def test_most_of_alarm_goes_and_the_evidence_stays(shared):
    cache = md.score_cache(md.read_table(shared / "data/alarm.csv").iloc[:, :14])
    left = pruned(cache, 1e-3)
    assert len(left) < len(cache) / 3
    lost = -np.expm1(md.exact_posterior(left).log_evidence - md.exact_posterior(cache).log_evidence)
    assert 0 < lost <= 1e-3
    assert (left.to_frame()["parents"].map(len) == 1).sum() == 14 * 13
