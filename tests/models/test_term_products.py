"""The products that the search for shapes reads, beside a whole Gram matrix."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcmcdag as md
from mcmcdag.models.cases import Cases
from mcmcdag.models.term_products import TermProducts


def whole_gram(matrix, weights, groups):
    """Take the rows of a group to share an intercept that varies as much as one row does."""
    covariance = np.diag(1 / weights) + (0 if groups is None else groups[:, None] == groups)
    return matrix @ np.linalg.solve(covariance, matrix.T)


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.lists(st.integers(1, 9), max_size=5), st.booleans())
def test_products_match_the_whole_matrix(seed, widths, grouped):
    rng, rows = np.random.default_rng(seed), 30
    terms, weights = rng.normal(size=(3, rows)), rng.uniform(0.5, 3, rows)
    groups = np.arange(rows) % 4 if grouped else None
    cells = rng.integers(np.add(widths, 1), size=(rows, len(widths)), dtype=np.int32)
    sets = [own == np.arange(1, w + 1)[:, None] for own, w in zip(cells.T, widths, strict=True)]
    right = whole_gram(np.vstack([terms, *sets, np.zeros(rows)]), weights, groups)
    products = TermProducts(terms, cells, widths, Cases(terms[0], weights, groups))
    ends = np.cumsum([0, 3, *widths])
    for block in map(slice, ends[:-1], ends[1:]):
        np.testing.assert_allclose(products.gram[block, block], right[block, block], atol=1e-9)
    wanted = rng.permutation(ends[-1])[:4].tolist()
    products.complete(wanted)
    np.testing.assert_allclose(products.gram[wanted], right[wanted], atol=1e-9)
    np.testing.assert_allclose(products.gram[:, wanted], right[:, wanted], atol=1e-9)
    found = products.with_every_term(products.weighted(terms))
    np.testing.assert_allclose(found, right[:, :3], atol=1e-9)


@pytest.mark.parametrize("pairs", [(), ((1, 4),), ((0, 6), (1, 4), (1, 5))])
def test_interactions_are_found_among_many_ratings(pairs):
    rng = np.random.default_rng(0)
    parents = (rng.normal(size=(3000, 7)) + rng.normal(size=(3000, 1))).round().clip(-2, 2)
    child = parents.sum(axis=1) + rng.normal(size=3000)
    child += sum(2 * ((parents[:, a] + parents[:, b]) % 2) for a, b in pairs)
    table = pd.DataFrame(parents, columns=list("abcdefg")).assign(y=child)
    graph = "".join(f"[{name}]" for name in "abcdefg") + f"[y|{':'.join('abcdefg')}]"
    network = md.fit(graph, table, kinds=dict.fromkeys("abcdefg", "ordinal"), counts=None)
    assert network.cpd("y").terms.pairs == pairs
