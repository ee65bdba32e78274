import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from tests.models.regression.tables import (
    SCORES,
    all_scores,
    columns_of,
    fitter_of,
    from_frame,
    log_joint,
    mixed,
    padded,
    parent_sets,
    score,
    scorer_of,
    statsmodels_fit,
    table,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:mcmcdag")


@pytest.mark.parametrize(
    ("name", "dropped", "counts", "tolerance"),
    [
        ("asia", [], [], 1e-5),
        ("ex1", [], ["p1", "p2"], 1e-4),
        ("adg", ["farm"], ["wormCount"], 1e-4),
        ("fcv_without_sex", ["Sex"], ["GroupSize"], 2e-3),
    ],
)
def test_mlik_matches_abn(shared, name, dropped, counts, tolerance):
    frame = pd.read_csv(shared / "data" / f"{name.split('_')[0]}.csv").drop(columns=dropped)
    scorer = scorer_of(from_frame(frame, **dict.fromkeys(counts, "poisson")), "mlik", True)
    reference = pd.read_csv(shared / f"reference/scores/{name}.mlik.csv", keep_default_na=False)
    place = frame.columns.get_loc
    for node, rows in reference.groupby("node"):
        sets = [sorted(map(place, filter(None, each.split(":")))) for each in rows.parents]
        found = scorer.score(place(node), padded(sets))
        assert found == pytest.approx(rows.score.to_numpy(), abs=tolerance)
    if name == "adg":
        where_abn_fails = scorer.score(place("wormCount"), padded([[place("age")]]))
        assert where_abn_fails[0] == pytest.approx(-1925.85, abs=0.005)


@pytest.mark.parametrize("name", ["mlik", "glm-bic"])
@pytest.mark.parametrize(
    ("source", "dropped", "kinds"),
    [
        ("fcv", [], {"GroupSize": "poisson"}),
        ("fcv", [], {"GroupSize": "negbinomial"}),
        ("adg", [], {"farm": "categorical", "wormCount": "negbinomial"}),
        ("adg", [], {"wormCount": "poisson"}),
        ("titanic", ["PassengerId", "Name", "Ticket", "Cabin"], {}),
        ("var33", [], {}),
    ],
)
def test_no_fit_fails_on_real_tables(shared, source, dropped, kinds, name):
    frame = pd.read_csv(shared / "data" / f"{source}.csv").drop(columns=dropped).dropna()
    assert np.isfinite(all_scores(from_frame(frame, **kinds), 3, name)).all()


@pytest.mark.parametrize("child", range(5))
def test_maximised_likelihoods_match_statsmodels(child):
    data = mixed()
    for parents in parent_sets(data, child, 4):
        fit = statsmodels_fit(data, child, parents)
        count = fit.params.size + (data.kinds[child].name == "continuous")
        bic = fit.llf - count * math.log(data.rows) / 2
        terms = 1 + len(parents) + (1 in parents)
        expected = bic, fit.llf - count, bic - terms * math.log(5) / 2
        found = [score(data, child, parents, name, standardize=False) for name in SCORES[1:]]
        assert found == pytest.approx(expected, abs=1e-6)


def integrate(data, child, parents):
    """The log marginal likelihood, by Gauss-Hermite quadrature of the plain joint density."""
    fit = fitter_of(data, standardize=False).fit(child, parents)
    nodes, weights = special.roots_hermitenorm(7 if len(fit.mode) < 5 else 4)
    grid = np.indices([len(nodes)] * len(fit.mode)).reshape(len(fit.mode), -1).T
    heights = log_joint(data, child, parents, fit.mode + nodes[grid] @ fit.root.T)
    logs = heights + (np.log(weights) + nodes**2 / 2)[grid].sum(axis=1)
    return special.logsumexp(logs) + np.linalg.slogdet(fit.root)[1]


@pytest.mark.parametrize(
    ("child", "parents"),
    [(0, [1]), (1, []), (1, [0]), (1, [0, 2]), (2, [1, 3]), (3, [1]), (4, []), (4, [1, 2])],
)
def test_mlik_matches_numerical_integration(child, parents):
    data = mixed()
    found = score(data, child, parents, standardize=False)
    assert found == pytest.approx(integrate(data, child, parents), abs=0.02)


def test_many_levels_on_both_sides_match_numerical_integration():
    data = table((3, mixed(seed=1).columns[1]), (3, mixed().columns[1]))
    assert score(data, 0, [1]) == pytest.approx(integrate(data, 0, [1]), abs=0.03)


def test_mlik_without_overdispersion_matches_a_wide_grid():
    data = table(("negbinomial", np.random.default_rng(0).binomial(40, 0.1, 150)))
    means, sizes = np.linspace(1.1, 1.7, 61), np.linspace(-2, 18, 101)
    points = np.stack(np.meshgrid(means, sizes), axis=-1).reshape(-1, 2)
    truth = special.logsumexp(log_joint(data, 0, [], points)) + math.log(0.01 * 0.2)
    # The posterior of 1 / size lies between an exponential and a half-normal. On the log scale
    # Laplace's method falls short of those by 0.081 and 0.153.
    assert 0.08 < truth - score(data, 0, []) < 0.16


@settings(max_examples=10)
@given(st.permutations(range(5)), st.integers(0, 100), st.sampled_from(SCORES))
def test_order_of_levels_does_not_matter(order, seed, name):
    others = columns_of(mixed(80, seed))
    # Level 4 is declared but unseen.
    codes = np.digitize(others[2][1], [16, 20, 29])
    first = all_scores(table((5, codes), *others), 2, name)
    second = all_scores(table((5, np.array(order)[codes]), *others), 2, name)
    assert first == pytest.approx(second, abs=1e-6)


def test_order_of_binary_levels_matters_only_for_the_children_that_abn_has():
    (_, first), *others = columns_of(mixed())
    one, other = (all_scores(table((2, codes), *others), 3) for codes in (first, 1 - first))
    assert (abs(one - other).max(axis=1) < 1e-7).tolist() == [True, True, False, False, True]


@pytest.mark.parametrize("name", SCORES[:2])
def test_units_do_not_matter(name):
    columns = columns_of(mixed())
    before = all_scores(table(*columns), 2, name)
    columns[2] = "continuous", 1e6 * columns[2][1] - 3e9
    assert all_scores(table(*columns), 2, name) == pytest.approx(before, abs=1e-7)


@pytest.mark.parametrize("name", SCORES)
def test_interventions_leave_rows_out_for_that_child_alone(name):
    data = mixed(300)
    intervened = np.random.default_rng(0).integers(-1, 5, data.rows)
    found = all_scores(table(*columns_of(data), intervened=intervened), 2, name, False)
    for child in range(5):
        kept = table(*[(kind, cells[intervened != child]) for kind, cells in columns_of(data)])
        assert found[child] == pytest.approx(all_scores(kept, 2, name, False)[child], abs=1e-6)


@pytest.mark.parametrize("child", range(5))
def test_a_child_set_in_every_row_scores_zero(child):
    data = table(*columns_of(mixed(20)), intervened=np.full(20, child))
    assert (all_scores(data, 1, "glm-bic")[child] == 0).all()


@pytest.mark.parametrize("name", SCORES[:2])
def test_chunks_threads_and_pickling_change_no_bit(name):
    data = mixed(200)
    scorer = scorer_of(data, name, True)
    copy = pickle.loads(pickle.dumps(scorer))
    for child in range(5):
        sets = padded(parent_sets(data, child, 4))
        whole, order = scorer.score(child, sets), np.random.default_rng(child).permutation(16)
        with ThreadPoolExecutor(3) as pool:
            parts = pool.map(copy.score, [child] * 8, np.split(sets[order], 8))
        assert (np.concatenate(list(parts)) == whole[order]).all()
        assert scorer.score(child, sets[:0]).shape == (0,)


def test_more_than_64_nodes():
    rng = np.random.default_rng(0)
    columns = [(2, rng.integers(0, 2, 100)) for _ in range(70)] + columns_of(mixed(100))
    for child in (70, 72):
        small = table(columns[child], columns[64], columns[74])
        assert score(table(*columns), child, [64, 74]) == pytest.approx(score(small, 0, [1, 2]))


def test_repeated_rows_count():
    data = table((2, [0, 0, 0, 1] * 5000))
    expected = stats.bernoulli.logpmf(data.columns[0], 0.25).sum() - 1
    assert score(data, 0, [], "glm-aic") == pytest.approx(expected, abs=1e-7)


def test_cost_grows_with_parents_and_rows():
    small, large = (scorer_of(mixed(rows), "mlik", True) for rows in (50, 5000))
    for child in range(5):
        assert 0 < small.seconds_per_family(child, 0) < small.seconds_per_family(child, 3)
    assert small.seconds_per_family(0, 3) < large.seconds_per_family(0, 3)


def test_too_many_coefficients_get_no_score():
    data = table((60, np.arange(600) % 60), (60, np.arange(600) // 10))
    assert np.isnan(score(data, 0, [1]))
    assert np.isfinite(score(data, 0, []))
