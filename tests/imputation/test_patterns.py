"""Patterns of blanks, and numbers that are drawn jointly."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcmcdag as md
from mcmcdag.imputation import patterns
from mcmcdag.imputation.gibbs import draw_blanks
from mcmcdag.imputation.model import new_scratch


@given(st.integers(0, 10_000), st.integers(1, 40), st.floats(0, 1))
def test_each_blank_lies_in_one_pattern(seed, nodes, share):
    rng = np.random.default_rng(seed)
    blank = (rng.random((nodes, 30)) < share / 4) | (rng.random(30) < share)
    real, widths, was_set = (
        rng.random(nodes) < 0.8,
        rng.integers(0, 6, nodes),
        rng.integers(0, 3, 30),
    )
    weights = np.vstack([np.ones(30), was_set != 1, was_set != 2])
    found, seen = patterns.find_patterns(blank, real, widths, weights), np.zeros(blank.shape, int)
    for k in range(len(found.node_starts) - 1):
        members = found.nodes[slice(*found.node_starts[k : k + 2])]
        rows = found.rows[slice(*found.row_starts[k : k + 2])]
        seen[np.ix_(members, rows)] += 1
        assert len(members) == 1 or real[members].all()
        assert widths[members].sum() < patterns.JOINT_COLUMNS + max(widths.max(), 1)
        assert len(set(was_set[rows])) == 1
    np.testing.assert_array_equal(seen, blank)


def memory_of_a_draw():
    """Return the correlation between successive draws of a weight that is blank with its index."""
    rng = np.random.default_rng(0)
    height, weight = rng.normal(size=(2, 2000))
    table = pd.DataFrame({"height": height, "weight": weight})
    table["index"] = weight - height + 0.02 * rng.normal(size=2000)
    table.loc[:199, ["weight", "index"]] = np.nan
    coded = md.score_cache(table, score="bge").augmentation.table
    completion, scratch = coded.completion(coded.fills(coded.base)), new_scratch(coded.model, 2)
    graph, stream = np.array([[-1, -1], [-1, -1], [0, 1]], np.int16), np.array([1], np.uint64)
    draws = []
    for _ in range(40):
        draw_blanks(coded.model, completion, scratch, graph, stream)
        draws.append(completion.values[2, :200].copy())
    return np.corrcoef(np.ravel(draws[20:-1]), np.ravel(draws[21:]))[0, 1]


def test_numbers_that_determine_each_other_move_freely(monkeypatch):
    assert memory_of_a_draw() == pytest.approx(0, abs=4 / np.sqrt(19 * 200))
    monkeypatch.setattr(patterns, "_TOGETHER", 2)
    assert memory_of_a_draw() > 0.9
