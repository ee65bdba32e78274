"""The default score against a slow twin, and the changes that must leave it alone."""

import itertools
import math
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import mcmcdag as md
from mcmcdag.cache.build import rescore
from mcmcdag.models.flexible.blocks import categories, definite_covariance, moments, ranked
from mcmcdag.models.flexible.latent import latent_covariance
from mcmcdag.models.scores.flexible import FlexibleScorer
from tests.models.flexible.examples import chain, cut, medley

seeds = st.integers(0, 10_000)


class Twin:
    """The formulas of docs/model.md, row by row, for forms without wild cells or latent values."""

    def __init__(self, data):
        self.data, self.count = data, data.rows
        self.columns = [
            np.array(form.places)[column] if form.places else column
            for column, form in zip(data.columns, data.forms, strict=True)
        ]
        self.degrees = [form.degree for form in data.forms]
        self.terms = list(map(self.encode, self.columns, self.degrees))
        pairs = itertools.combinations(range(len(self.terms)), 2)
        strongest = max(self.shares(*pair).sum() for pair in pairs)
        full = 1000 * max(0.25 / strongest, 1) ** 2 if any(self.degrees) else math.inf
        self.rows = min(self.count, math.sqrt(full * self.count))

    def encode(self, column, degree):
        if not degree:
            indicators = pd.get_dummies(column).to_numpy(float)
            return indicators / np.sqrt(indicators.mean(axis=0))
        low = (stats.rankdata(column, "min") - 1) / self.count
        high = stats.rankdata(column, "max") / self.count
        edges = stats.norm.pdf(stats.norm.ppf([low, high]))
        powers = [(low + high - 1) ** power for power in range(2, degree + 1)]
        design = np.column_stack(
            [np.ones(self.count), (edges[0] - edges[1]) / (high - low), *powers]
        )
        return np.linalg.qr(design)[0][:, 1:] * math.sqrt(self.count)

    def shares(self, a, b):
        one, other = (self.terms[at] - self.terms[at].mean(axis=0) for at in (a, b))
        return np.square(one.T @ other / self.count)

    def discounts(self, at):
        if self.degrees[at]:
            return [0] + [1.5] * (self.degrees[at] - 1)
        free = self.terms[at].shape[1] - 1
        return [math.log(free) / 2 + 0.5 for _ in range(free)]

    def cost(self, a, b):
        price = math.log(self.rows) / 2 + 0.5
        coefficients = [max(price - u - v, 1) for u in self.discounts(a) for v in self.discounts(b)]
        tails = [np.sqrt(stats.kurtosis(self.terms[at]).clip(0)) for at in (a, b)]
        shares, honest, normal = self.shares(a, b), 0, 0
        for (i, j), share in np.ndenumerate(shares):
            u = tails[0][i] * tails[1][j] * math.sqrt(share)
            factor = 2 * ((1 + u) * math.log1p(u) - u) / u**2 if u > 1e-6 else 1
            gain, quadratic = -self.rows / 2 * math.log1p(-share), self.rows / 2 * share
            honest += factor * quadratic + factor**2 * (gain - quadratic)
            normal += gain
        doubt = np.clip((20 - honest + len(coefficients) / 2) / 10, 0, 1)
        whole = -self.rows / 2 * math.log1p(-min(shares.sum(), 1 - 1e-9))
        return sum(coefficients) + doubt * whole * (1 - honest / normal)

    def table(self, members, used):
        if not members:
            return 0
        weight, levels = self.rows / self.count, [self.terms[at].shape[1] for at in members]
        rows, cells = weight * used.sum(), math.prod(levels)
        alpha = min(cells, max(rows / 4, 1)) ** 0.7 / cells
        counts = pd.DataFrame({at: self.columns[at][used] for at in members}).value_counts()
        value = sum(math.lgamma(weight * n + alpha) - math.lgamma(alpha) for n in counts)
        value += math.lgamma(alpha * cells) - math.lgamma(alpha * cells + rows)
        learning = sum((k - 1) / 2 * max(math.log(rows / k), 1) for k in levels)
        return value - max(math.log(cells / rows), 0) * learning

    def normal(self, members, used):
        if not members:
            return 0
        terms, rows = np.hstack([self.terms[at][used] for at in members]), used.sum()
        covariance = np.cov(terms.T, bias=True) + 1e-4 * np.eye(terms.shape[1])
        free = sum(len(self.discounts(at)) for at in members)
        crowding = sum(
            -2 * rows * (math.log1p(-i / (rows - 2)) + i / (rows - 2)) for i in range(free)
        )
        return -self.rows / self.count * (rows / 2 * np.linalg.slogdet(covariance)[1] + crowding)

    def of_set(self, members, used):
        nominal = [at for at in members if not self.degrees[at]]
        pairs = [p for p in itertools.combinations(members, 2) if not set(p) <= set(nominal)]
        given = self.normal(members, used) - self.normal(nominal, used)
        return self.table(nominal, used) + given - sum(self.cost(*pair) for pair in pairs)

    def score(self, child, parents):
        used = self.data.intervened != child
        return self.of_set([child, *parents], used) - self.of_set(list(parents), used)


@pytest.mark.parametrize(
    ("rows", "columns", "experiment"),
    [
        (120, None, False),
        (300, None, True),
        (2500, None, False),
        (40, ["answer", "group", "ill"], True),
    ],
)
def test_scores_match_the_slow_twin(rows, columns, experiment):
    table = medley(rows, rows)
    table = table[columns] if columns else table
    options = {"kinds": dict.fromkeys(columns or [], "categorical")}
    if experiment:
        table = table.assign(set=np.resize(["ill", "none", table.columns[0], "none"], rows))
        options["interventions"] = "set"
    cache = md.score_cache(table, max_parents=5, **options)
    plain = {"lowest": -math.inf, "highest": math.inf, "latent": False}
    data = replace(cache.dataset, forms=tuple(replace(f, **plain) for f in cache.dataset.forms))
    frame, twin = rescore(cache, data).to_frame(), Twin(data)
    assert columns or max(twin.degrees) > 1
    for node, parents, value in frame.sample(min(len(frame), 60), random_state=0).to_numpy():
        expected = twin.score(data.names.index(node), [data.names.index(p) for p in parents])
        assert value == pytest.approx(expected, abs=1e-4)


def scores(table):
    frame = md.score_cache(table, max_parents=2).to_frame()
    return {(node, frozenset(parents)): value for node, parents, value in frame.to_numpy()}


def test_the_medley_has_every_form():
    caches = [md.score_cache(medley(seed), max_parents=1) for seed in range(4)]
    forms = [form for cache in caches for form in cache.dataset.forms]
    assert {form.degree for form in forms} >= {0, 1, 2}
    assert any(form.places for form in forms)
    assert any(form.latent for form in forms)
    assert any(form.highest < math.inf for form in forms)


@settings(max_examples=10)
@given(seeds)
def test_reversing_a_covered_edge_keeps_the_score(seed):
    table = medley(seed)
    local = scores(table)
    for a, b, shared in itertools.permutations(table, 3):
        forward = local[a, frozenset([shared])] + local[b, frozenset([a, shared])]
        backward = local[b, frozenset([shared])] + local[a, frozenset([b, shared])]
        assert forward == pytest.approx(backward, abs=1e-7)


@settings(max_examples=15)
@given(seeds)
def test_monotone_changes_leave_the_scores(seed):
    table, rng = medley(seed), np.random.default_rng(seed)
    changes = [np.negative, np.arcsinh, lambda x: np.exp(-x / 3), lambda x: 1e-150 * x**3]
    changed = table.assign(
        **{name: rng.choice(changes)(table[name]) for name in table.select_dtypes("number")}
    )
    assert scores(changed) == pytest.approx(scores(table), abs=1e-6)


def test_a_change_that_is_not_monotone_moves_them():
    table = medley(0)
    assert scores(table.assign(dose=table.dose.abs())) != pytest.approx(scores(table), abs=1)


@settings(max_examples=15)
@given(seeds, st.sampled_from([150, 500]))
def test_the_order_of_rows_columns_and_levels_does_not_matter(seed, rows):
    table, rng = medley(seed, rows), np.random.default_rng(seed)
    shuffled = table.sample(frac=1, random_state=rng)[rng.permutation(table.columns)]
    for name in ("answer", "group", "ill"):
        shuffled[name] = pd.Categorical(shuffled[name], rng.permutation(table[name].unique()))
    assert scores(shuffled) == pytest.approx(scores(table), abs=1e-6)


def test_a_set_scores_the_same_whatever_came_before_it():
    cache, rng = md.score_cache(medley(1), max_parents=1), np.random.default_rng(0)
    scorer = FlexibleScorer(cache.dataset, cache.record.model)
    sets = rng.permuted(np.tile(np.arange(8, dtype=np.int16), (300, 1)), axis=1)
    sets[np.arange(8) >= rng.integers(9, size=(300, 1))] = -1
    sets = sets[np.lexsort(sets.T[::-1])]
    alone = [scorer.terms(0, np.sort(row[row >= 0])[None])[0] for row in sets]
    assert pickle.loads(pickle.dumps(scorer)).terms(0, sets) == pytest.approx(alone, abs=1e-7)


def test_categories_of_many_levels_match_the_slow_twin_at_any_place_in_a_set():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 2)))
    for levels in (3, 14, 20):
        table[f"of {levels}"] = pd.Categorical(rng.integers(levels, size=600))
    cache = md.score_cache(table, max_parents=1)
    scorer, twin = FlexibleScorer(cache.dataset, cache.record.model), Twin(cache.dataset)
    sets = np.array(list(itertools.permutations(range(5), 4)), np.int16)
    used = np.ones(600, bool)
    expected = {each: twin.of_set(each, used) for each in itertools.combinations(range(5), 4)}
    found = scorer.terms(0, sets)
    assert found == pytest.approx([expected[tuple(sorted(row))] for row in sets], abs=1e-4)
    assert len(np.unique(found.round(6))) == 5


def test_latent_correlations_are_those_before_the_cuts():
    values = chain(40_000, 3, 0.75, np.random.default_rng(0))
    records = [cut(values.x0, 3), np.maximum(values.x1.to_numpy(), 0.3), values.x2.to_numpy()]
    blocks = [ranked(categories(record), 1) for record in records]
    recorded = definite_covariance(blocks, moments(blocks), np.zeros(3))
    latent = latent_covariance(blocks, recorded, [True, True, False]).covariance
    assert latent == pytest.approx(values.corr().to_numpy(), abs=0.012)
    assert recorded != pytest.approx(values.corr().to_numpy(), abs=0.1)
