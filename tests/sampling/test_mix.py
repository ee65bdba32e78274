"""Which moves a run makes, and which it has to compile."""

import dis
import inspect

import numpy as np
import pytest

import mcmcdag as md
from mcmcdag.mcmc import chain
from mcmcdag.reporting.methods import methods_paragraph
from mcmcdag.sampling import segments
from tests.mcmc.harness import as_cache, edge_misfit, sample_quietly
from tests.mcmc.test_lattice import dense_cache


def pairs(count):
    """Nodes in pairs, either of which may be the other's parent."""
    scores = {(f"v{at:02}", ()): 0.0 for at in range(count)}
    return as_cache(scores | {(f"v{at:02}", (f"v{at ^ 1:02}",)): at / 8 for at in range(count)})


def is_ours(function):
    return function.__module__.startswith("mcmcdag")


def made_shares(post):
    made = post.run.proposed.sum(axis=0)
    return dict(zip(post.run.move_names, made / made.sum(), strict=True))


@pytest.mark.parametrize(("nodes", "jumps"), [(4, True), (14, False)])
def test_lattice_moves_are_compiled_only_for_a_run_that_makes_them(nodes, jumps, monkeypatch):
    linked, link = [], chain.link
    monkeypatch.setattr(chain, "link", lambda *given: linked.append(given[0]) or link(*given))
    post = md.sample(pairs(nodes), seed=1)
    assert (chain.try_lattice in linked) == bool(post.run.accepted[:, -1].any()) == jumps


@pytest.mark.parametrize(
    ("moves", "needed"),
    [
        ({"mc3": 90, "rev": 7, "mbr": 3}, set()),
        ({"block": 1, "reorder": 0, "covered": 1}, {"reverse_covered"}),
        ({"reorder": 1}, {"try_reorder"}),
        ({"mc3": 1, "lattice": 1}, {"try_lattice"}),
        ({"mc3": 1, "rev": 1, "lattice": 1}, {"try_lattice", "has_cover"}),
    ],
)
def test_a_mix_compiles_only_the_linked_moves_that_it_can_make(moves, needed, monkeypatch):
    linked, link = set(), chain.link
    monkeypatch.setattr(chain, "link", lambda *given: linked.add(given[0].__name__) or link(*given))
    post = sample_quietly(pairs(4), moves=moves, temperatures=1, draws=20, seed=1)
    assert post.run.proposed.all()
    assert linked == needed


def test_the_loop_of_the_chain_holds_no_code_of_the_linked_moves():
    """Numba compiles along with a kernel all the functions that its source calls."""
    called, waiting = set(), [chain.advance]
    while waiting:
        function = inspect.unwrap(waiting.pop())
        called.add(function.__name__)
        steps = dis.get_instructions(function)
        named = [function.__globals__.get(at.argval) for at in steps if at.opname == "LOAD_GLOBAL"]
        waiting += [each for each in named if hasattr(each, "__wrapped__") and is_ours(each)]
    assert {"try_mc3", "plan_rev", "envelope"} <= called
    assert not called & {"_find_best_families", "reverse_covered", "find_cover"}


def test_a_restart_shifts_the_default_mix_alone_and_keeps_the_posterior(monkeypatch):
    monkeypatch.setattr(segments, "has_restarted", lambda *_: True)
    cache = pairs(14)
    post = sample_quietly(cache, seed=1, draws=2000, thin=20)
    assert made_shares(post)["reorder"] == pytest.approx(0.4 / 1.3, abs=0.01)
    assert "31% " in methods_paragraph(post)
    assert edge_misfit(post, md.exact_posterior(cache).edge_probabilities()) < 1
    chosen = sample_quietly(cache, seed=1, draws=2000, thin=20, moves={"mc3": 1, "reorder": 1})
    assert made_shares(chosen)["reorder"] == pytest.approx(0.5, abs=0.01)


def test_a_run_that_jumps_gives_most_reorder_moves_to_rev():
    cache = dense_cache()
    post = sample_quietly(cache, seed=1, draws=1000, thin=30)
    np.testing.assert_array_equal(post.run.ladder, [1])
    assert made_shares(post)["rev"] == pytest.approx(0.275, abs=0.01)
    assert edge_misfit(post, md.exact_posterior(cache).edge_probabilities()) < 1
