"""The methods paragraph says what was done, and nothing that was not."""

import numpy as np
import pandas as pd
import pytest

import mcmcdag as md
from mcmcdag.datasets import asia
from mcmcdag.mcmc.chain import MOVES
from mcmcdag.models.registry import SCORES
from mcmcdag.reporting.methods import methods_paragraph

pytestmark = pytest.mark.filterwarnings("ignore::mcmcdag.ConvergenceWarning")
TABLE = asia(400)[["smoke", "lung", "bronc", "dysp"]]


def check(post, said, unsaid=()):
    text = methods_paragraph(post)
    assert [words for words in said if words not in text] == []
    assert [words for words in (*unsaid, "None") if words in text] == []


def test_the_default_run():
    post = md.sample(TABLE, seed=12345)
    settings = post.settings
    said = [
        "400 observations of 4 categorical variables",
        "flexible score",
        "parents of a variable was not limited.",
        "the sampling, given the model",
        f"mcmcdag {md.__version__} (seed 12345)",
        f"burn-in of {settings['burn_in']:,} steps",
        f"kept {post.scores.shape[1]:,} draws",
        "moved to the exact optimum",
        "The chains agreed",
        "(reorder moves)",
        "piece by piece",
        "nothing was tuned",
    ]
    check(post, said, ["NOT", "dropped", "standardised", "resampling, which", "tier"])


def test_a_classic_chain_claims_none_of_the_defaults():
    options = {"moves": {"mc3": 9, "rev": 1}, "temperatures": 1, "start": "empty", "chains": 1}
    post = md.sample(TABLE, draws=50, thin=1, burn_in=0, **options)
    said = ["90% single-edge", "10% edge reversals", "1 chain,", "sparsest", "did NOT pass"]
    check(post, said, ["MBR", "block", "ladder", "Pruning", "moved to", "rose", "agreed", "piece"])


def test_a_run_stopped_while_it_cooled_had_no_chain_moved():
    check(md.sample(TABLE, max_time=1e-9), ["did NOT pass"], ["moved to"])


def test_flat_heating_and_its_correction():
    post = md.sample(TABLE, heating=0.8, seed=1)
    check(post, ["power 0.8", "not posterior probabilities"], ["importance"])
    check(post.reweighted(), ["power 0.8", "importance resampling"], ["not posterior"])


def test_imported_scores():
    cache = md.ScoreCache.from_frame(md.score_cache(TABLE).to_frame(), prior="uniform")
    check(
        md.sample(cache, draws=10), ["imported", "uniform"], ["BDeu", "observations", "at most 3"]
    )


def test_a_constrained_mixed_study():
    rng = np.random.default_rng(0)
    frame = TABLE.assign(
        age=[None, *rng.normal(size=399)], n=rng.poisson(2, 400), set=["smoke", "none"] * 200
    )
    cache = md.score_cache(
        frame,
        kinds={"n": "poisson"},
        max_parents={"age": 0},
        ban=[("dysp", "lung")],
        retain=[("smoke", "bronc")],
        tiers=[["smoke"], ["lung", "bronc"]],
        prior=md.EdgePrior(pd.DataFrame([[1]], ["lung"], ["dysp"]), 2),
        score="mlik",
        missing="drop",
        interventions="set",
        candidates={"dysp": ["lung", "bronc"]},
    )
    said = [
        "399 observations of 6 variables (4 categorical, 1 continuous and 1 Poisson)",
        "dropped 1 for",
        "were standardised",
        "set by experiment",
        "mlik",
        "edge beliefs (strength 2)",
        "except for age (at most 0)",
        "banned 1 edge (dysp → lung)",
        "required 1 edge (smoke → bronc)",
        "smoke; lung, bronc",
        "candidates named for 1 of the nodes",
    ]
    check(md.sample(cache, draws=10), said, ["Koivisto", "candidates="])


@pytest.mark.parametrize("score", [score for score in SCORES if score != "auto"])
def test_every_score_is_named(score):
    numbers = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)))
    continuous = score in ("bge", "mlik") or score.startswith("glm")
    post = md.sample(md.score_cache(numbers if continuous else TABLE, score=score), draws=1)
    assert score in methods_paragraph(post).lower()


def test_every_move_is_described_and_not_just_named():
    text = methods_paragraph(md.sample(TABLE, moves=dict.fromkeys(MOVES, 1), draws=1)).lower()
    assert [move for move in MOVES if f"({move}" not in text] == []
