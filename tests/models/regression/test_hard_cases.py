import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

from mcmcdag.models.regression.separated import fit_separated
from tests.models.regression.tables import (
    SCORES,
    all_scores,
    columns_of,
    dummies,
    log_joint,
    mixed,
    score,
    scorer_of,
    table,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:mcmcdag")


@pytest.mark.parametrize("levels", [2, 4])
def test_perfect_prediction_reaches_the_supremum(levels):
    codes = np.arange(200) % levels
    data = table((levels, codes), (levels, codes), ("continuous", codes + np.linspace(0, 0.9, 200)))
    assert score(data, 0, [1], "glm-aic") == pytest.approx(-levels * (levels - 1), abs=1e-7)
    assert score(data, 0, [2], "glm-aic") == pytest.approx(-2 * (levels - 1), abs=1e-7)
    assert score(data, 0, []) + 100 < score(data, 0, [1]) < 0


def test_separated_mlik_matches_a_one_dimensional_twin():
    # By symmetry the intercept's mode is 0, and the curvature is diagonal.
    for scale in (1.0, 1e4, 1e9):
        data = table((2, [0, 1] * 50), ("continuous", [-scale, scale] * 50))
        odds = optimize.brentq(lambda u, s=scale: 1e5 * s**2 * special.expit(-u) - u, 0, 200)
        weight = 100 * special.expit(odds) * special.expit(-odds)
        expected = 100 * special.log_expit(odds) - (odds / scale) ** 2 / 2000
        expected -= math.log((1 + 1000 * weight) * (1 + 1000 * weight * scale**2)) / 2
        assert score(data, 0, [1], standardize=False) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("child", range(5))
def test_a_redundant_parent_adds_only_its_penalty(child):
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 300))
    numbers = first, second, 3 * first - second + 7, np.full(300, 0.1)
    data = table(columns_of(mixed(300))[child], *[("continuous", each) for each in numbers])
    expected = score(data, 0, [1, 2], "glm-aic") - (2 if child == 1 else 1)
    for parents in ([1, 2, 3], [1, 2, 4]):
        assert score(data, 0, parents, "glm-aic") == pytest.approx(expected, abs=1e-7)
    assert np.isfinite([all_scores(data, 3, name) for name in SCORES]).all()


@pytest.mark.parametrize("child", range(5))
@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e9])
def test_a_duplicated_parent_doubles_the_prior_variance(child, scale):
    response = columns_of(mixed(300))[child]
    values = scale * np.random.default_rng(0).normal(5, 1, 300)
    data = table(response, *[("continuous", each * values) for each in (1, 1, math.sqrt(2))])
    twice, once = (score(data, 0, each, standardize=False) for each in ([1, 2], [3]))
    assert twice == pytest.approx(once, abs=1e-5)


@pytest.mark.parametrize("child", [0, 1, 3, 4])
def test_timestamps_keep_their_digits(child):
    columns = columns_of(mixed())
    data = table(columns[child], ("continuous", 1.7e9 + columns[2][1]))
    raw, scaled = (score(data, 0, [1], "glm-bic", each) for each in (False, True))
    assert raw == pytest.approx(scaled, abs=1e-6)


@pytest.mark.parametrize("mean", [3.0, 500.0, 1e3, 1e4, 1e9])
def test_gaussian_far_from_its_prior_takes_the_higher_mode(mean):
    values = np.random.default_rng(0).normal(mean, 1, 100)
    data = table(("continuous", values))

    def log_density(log_precision):
        # With the intercept integrated out exactly.
        precision = np.exp(log_precision)
        spread = -50 * precision * values.var() + 99 / 2 * (log_precision - math.log(2 * math.pi))
        centre = stats.norm.logpdf(values.mean(), 0, np.sqrt(1000 + 1 / (100 * precision)))
        return spread + centre - math.log(10 / 5e-5) - 5e-5 * precision + log_precision

    truth = special.logsumexp(log_density(np.arange(-50, 5, 0.01))) + math.log(0.01)
    assert score(data, 0, [], standardize=False) == pytest.approx(truth, abs=0.05)


@pytest.mark.parametrize("mean", [0.2, 5, 1e6])
def test_no_overdispersion_gives_the_poisson_maximum(mean):
    rng = np.random.default_rng(0)
    group = rng.integers(0, 2, 400)
    counts = rng.binomial(math.ceil(3 * mean), (1 + group) / 4)
    data = table(("poisson", counts), ("negbinomial", counts), (2, group))
    poisson, negbinomial = (score(data, child, [2], "glm-aic") for child in (0, 1))
    assert negbinomial == pytest.approx(poisson - 1, abs=1e-4)
    assert math.isfinite(score(data, 1, [2]))


@pytest.mark.parametrize(("mean", "size"), [(5, 0.01), (1e12, 0.05), (1e12, 3), (1e9, 1e4)])
def test_heavy_overdispersion_and_huge_counts(mean, size):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(size, mean / size, 1000))

    def loss(log_size):
        size = math.exp(log_size)
        return -np.log(stats.nbinom.pmf(counts, size, size / (size + counts.mean()))).sum()

    best = optimize.minimize_scalar(loss, bounds=math.log(size) + np.array([-1, 1]))
    data = table(("negbinomial", counts))
    assert score(data, 0, [], "glm-aic") == pytest.approx(-best.fun - 2, abs=1e-4)

    # At the mode the mean and the size are orthogonal, so each has its own curvature.
    def with_prior(log_size):
        return loss(log_size) - stats.logistic.logpdf(log_size)

    mode = optimize.minimize_scalar(with_prior, bounds=best.x + np.array([-1, 1]))
    by_mean = 1000 / (math.exp(-mode.x) + 1 / counts.mean())
    by_size = (with_prior(mode.x + 0.01) + with_prior(mode.x - 0.01) - 2 * mode.fun) / 0.01**2
    height = stats.norm.logpdf(math.log(counts.mean()), 0, 1000**0.5) - mode.fun
    laplace = height + math.log(2 * math.pi / math.sqrt(by_mean * by_size))
    assert score(data, 0, []) == pytest.approx(laplace, abs=1e-3)


def test_huge_counts_beside_a_group_of_zeros():
    counts = np.append(np.random.default_rng(0).poisson(1e9, 50), np.zeros(50))
    data = table(("poisson", counts), (2, np.arange(100) >= 50))
    high = math.log(counts[:50].mean())
    low = optimize.brentq(lambda u: 50 * math.exp(u) + (u - high) / 1000, -50, 0)
    height = log_joint(data, 0, [1], np.array([[high, low - high]]))[0]
    expected = height + math.log(2 * math.pi) - math.log(5e10 * (50 * math.exp(low) + 1e-3)) / 2
    assert score(data, 0, [1]) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("child", [0, 1])
@pytest.mark.parametrize("name", ["mlik", "glm-aic"])
def test_careful_fit_agrees_with_the_kernels(child, name):
    data = mixed(200)
    terms, levels = dummies(data, [2, 3]), len(data.levels[child])
    careful = fit_separated(terms, data.columns[child], np.ones(200), levels, name == "mlik")
    penalty = len(careful.point) * (name != "mlik")
    assert careful.score - penalty == pytest.approx(
        score(data, child, [2, 3], name, False), abs=1e-6
    )


def test_a_huge_count_that_separates_one_level():
    rng = np.random.default_rng(0)
    counts = rng.integers(0, 10**10, 120)
    codes = np.where(counts > 8e9, 0, rng.integers(1, 3, 120))
    found = [
        score(table((3, (codes + turn) % 3), ("poisson", counts)), 0, [1]) for turn in range(3)
    ]
    assert found == pytest.approx([found[0]] * 3, abs=1e-5)


@pytest.mark.parametrize("name", SCORES)
def test_columns_left_constant_by_interventions(name):
    intervened = np.repeat(np.arange(5), 20)
    columns = [
        (kind, np.where(intervened == child, cells, 0))
        for child, (kind, cells) in enumerate(columns_of(mixed(100)))
    ]
    assert np.isfinite(all_scores(table(*columns, intervened=intervened), 3, name)).all()


def test_careful_fit_takes_over_where_squares_overflow():
    data = table((2, np.arange(50) % 2), *[("continuous", s * np.arange(50)) for s in (1e5, 1e200)])
    usual, huge = (score(data, 0, [parent], standardize=False) for parent in (1, 2))
    assert huge == pytest.approx(usual - math.log(1e195), abs=1e-6)


@pytest.mark.parametrize("kind", ["continuous", "poisson", "negbinomial"])
def test_a_failed_fit_is_nan_and_spoils_no_other(kind):
    response = np.arange(50) % 2
    data = table((kind, response), ("continuous", 1e200 * np.arange(50)), (2, np.arange(50) < 9))
    scorer = scorer_of(data, "mlik", False)
    scores = scorer.score(0, np.array([[-1, -1], [1, -1], [1, 2], [2, -1]], np.int16))
    assert np.isnan(scores).tolist() == [False, True, True, False]
    assert scores[3] == score(data, 0, [2], standardize=False)


@given(st.integers(0, 10**6), st.sampled_from([3, 10, 40, 600]), st.sampled_from(SCORES[:2]))
def test_order_of_columns_does_not_matter(seed, rows, name):
    columns = columns_of(mixed(rows, seed))
    for child in range(5):
        others = columns[:child] + columns[child + 1 :]
        ways = [table(columns[child], *each) for each in (others, others[::-1])]
        forward, backward = (score(each, 0, [1, 2, 3, 4], name) for each in ways)
        assert forward == pytest.approx(backward, abs=1e-5)
