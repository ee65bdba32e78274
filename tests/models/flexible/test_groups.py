"""Grouped rows under the default score: a slow twin, the invariances, and what is found."""

import itertools
import math
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import mcmcdag as md
from mcmcdag.cache.build import rescore
from mcmcdag.data.forms import Form
from mcmcdag.models.flexible.between import select_covariance
from mcmcdag.models.flexible.blocks import Block
from mcmcdag.models.flexible.evidence import crowding_costs, link_costs
from mcmcdag.models.registry import SCORES
from mcmcdag.reporting.methods import methods_paragraph
from tests.models.flexible.examples import cut, links, neighbours, pairs_above

seeds = st.integers(0, 10_000)


def herds(sizes, columns, slope, rng, spread=1.0, shared=0.0):
    """A chain of columns with random intercepts, of whose variance a part is `shared`."""
    herd = np.repeat(np.arange(len(sizes)), sizes)
    intercepts = math.sqrt(1 - shared) * rng.normal(size=(columns, len(sizes)))
    intercepts += math.sqrt(shared) * rng.normal(size=len(sizes))
    values = spread * intercepts[:, herd] + rng.normal(size=(columns, len(herd)))
    for at in range(1, columns):
        values[at] += slope * values[at - 1]
    return pd.DataFrame(values.T).add_prefix("x").assign(herd=herd)


def interacting(sizes, rng):
    """Two unrelated categories, and a third that depends only on whether they agree."""
    table = herds(sizes, 4, 0, rng)
    a, b = table.x0 > 0, table.x1 > 0
    return table.assign(x0=a, x1=b, x2=table.x2 + 3 * (a == b) > 1.5, x3=table.x3 > 0)


def study(seed):
    """Herds of all sizes, with curved, rated and interacting columns, and two traits."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 2, 5, 20], 70)
    x, table = herds(sizes, 3, 0.8, rng), interacting(sizes, rng).drop(columns="x3")
    altitude = rng.normal(size=len(sizes))[x.herd]
    return table.assign(
        weight=x.x0 + altitude,
        response=np.square(x.x0) + rng.normal(size=len(x)),
        rating=cut(x.x1 / 2, 5),
        breed=np.array([*"abc"])[cut(x.x2 / 2, 3) - 1],
        altitude=altitude,
        organic=rng.choice(["yes", "no"], len(sizes))[x.herd],
    )


def by_family(cache):
    return {
        (node, frozenset(parents)): value for node, parents, value in cache.to_frame().to_numpy()
    }


def scores(table, **options):
    return by_family(md.score_cache(table, max_parents=2, **options))


class Twin:
    """The formulas of docs/groups.md with whole matrices, for measurements without curves."""

    def __init__(self, table, traits):
        self.traits, self.herd = traits, table.herd.to_numpy()
        self.varying = [name for name in table if name not in ("herd", *traits)]
        self.member = pd.get_dummies(self.herd).to_numpy(float)
        self.sizes = self.member.sum(axis=0)
        normal = table[self.varying].apply(self.normal_scores)
        found = {name: self.residuals(normal[name].to_numpy()) for name in normal}
        self.within = pd.DataFrame({name: values for name, (values, _) in found.items()})
        self.rows = min(rows for _, rows in found.values())
        means = normal.join(table[traits]).groupby(self.herd).mean()
        self.between = means.round(9).apply(self.normal_scores)
        self.revised, self.given = self.between_covariances() if traits else (None, None)

    @staticmethod
    def normal_scores(column):
        low, high = stats.rankdata(column, "min") - 1, stats.rankdata(column, "max")
        edges = stats.norm.pdf(stats.norm.ppf(np.array([low, high]) / len(column)))
        return stats.zscore((edges[0] - edges[1]) / (high - low))

    def residuals(self, values):
        """Return the standardised residuals, and Satterthwaite's number of rows."""
        rows, count = self.member.shape
        test = stats.f_oneway(*(values[self.herd == herd] for herd in range(count)))
        if test.pvalue > 0.1:
            return values, rows
        ratio = (test.statistic - 1) * (count - 1) / (rows - self.sizes @ self.sizes / rows)
        covariance = np.eye(rows) + ratio * self.member @ self.member.T
        precision = np.linalg.inv(covariance)
        centred = values - precision.sum(axis=0) @ values / precision.sum()
        noise = 1 / (1 + ratio * self.sizes)
        bias = sum(n * (1 - n) for n in noise[self.sizes > 1]) / math.sqrt(rows)
        kept = np.where(self.sizes > 1, noise * min(1, math.sqrt(0.6 / bias)), np.sqrt(noise))
        residual_maker = np.eye(rows) - self.member * (1 - kept) / self.sizes @ self.member.T
        if bias < 0.6 and self.sizes.min() > 1:
            intercepts = ratio * self.member.T @ precision @ centred
            np.testing.assert_allclose(residual_maker @ centred, centred - intercepts[self.herd])
        left = residual_maker @ covariance @ residual_maker.T
        return stats.zscore(residual_maker @ centred), np.trace(left) ** 2 / np.sum(left**2)

    def between_covariances(self):
        """Maximise the likelihood over precisions that are zero for pairs unlinked in groups."""
        count, size = len(self.between), len(self.varying)
        whole = self.between.corr().to_numpy() + np.eye(self.between.shape[1]) * (1 / count + 1e-4)
        given = np.linalg.inv(np.linalg.inv(whole)[:size, :size])
        inverse = np.linalg.inv(self.within.corr() + np.eye(size) * (size / self.rows + 1e-4))
        partial = inverse**2 / np.outer(inverse.diagonal(), inverse.diagonal())
        unlinked = np.argwhere(np.triu((self.rows * partial - 1) / 2 <= 5))
        assert 0 < len(unlinked) < math.comb(size, 2)

        def completed(entries):
            matrix = given.copy()
            matrix[*unlinked.T] = matrix[*unlinked.T[::-1]] = entries
            return matrix

        solution = optimize.root(
            lambda entries: np.linalg.inv(completed(entries))[*unlinked.T], given[*unlinked.T]
        )
        whole[:size, :size] += completed(solution.x) - given
        return whole, completed(solution.x)

    @staticmethod
    def normal(table, covariance, rows, members):
        """The log likelihood less the costs, which the twin of the plain score checks."""
        count, places = len(table), [table.columns.get_loc(name) for name in members]
        blocks = [Block(np.arange(count), np.ones(count), row[None]) for row in table.to_numpy().T]
        plain = table.corr().to_numpy() + 1e-4 * np.eye(len(blocks))
        costs = link_costs(blocks, plain, rows)
        chosen = (plain if covariance is None else covariance)[np.ix_(places, places)]
        value = -rows / 2 * np.linalg.slogdet(chosen)[1]
        value -= rows / count * crowding_costs(len(blocks), rows)[len(members)]
        return value - sum(costs[pair] for pair in itertools.combinations(places, 2))

    def clustering(self, a, b):
        """The part of a pair's gain that is owed to their varying most in the same groups."""
        squares = np.square(self.within[[a, b]].to_numpy())
        total = 0
        for herd, size in enumerate(self.sizes):
            products = np.outer(*squares[self.herd == herd].T)
            total += (products.sum() - products.trace()) / (size - 1) if size > 1 else 1
        effect = max(total / len(squares), 1)
        gain = -self.rows / 2 * math.log(1 - self.within[a].corr(self.within[b]) ** 2)
        return gain * (1 - 1 / effect) * np.clip((20 - gain / effect) / 10, 0, 1)

    def of_set(self, members):
        varying = [name for name in members if name in self.varying]
        value = self.normal(self.within, None, self.rows, varying)
        value -= sum(self.clustering(*pair) for pair in itertools.combinations(varying, 2))
        if self.traits:
            value += self.normal(self.between, self.revised, len(self.between), members)
            value -= self.normal(self.between, self.given, len(self.between), varying)
        return value


@pytest.mark.parametrize(
    ("sizes", "traits"),
    [([12] * 30, []), ([2] * 150, []), ([1, 3, 9] * 30, []), ([1, 3, 9] * 30, ["size", "age"])],
)
def test_scores_match_the_slow_twin(sizes, traits):
    rng = np.random.default_rng(len(sizes))
    table = herds(sizes, 4, 0.7, rng, shared=0.5).assign(x4=rng.normal(size=sum(sizes)))
    for name in traits:
        table[name] = rng.normal(size=len(sizes))[table.herd]
        table["x1"] += table[name]
    cache, twin = md.score_cache(table, max_parents=2), Twin(table, traits)
    lines = replace(cache.dataset, forms=(Form(1),) * len(cache.nodes))
    found = by_family(rescore(cache, lines))
    for (node, parents), value in found.items():
        expected = twin.of_set([node, *parents]) - twin.of_set(list(parents))
        assert value == pytest.approx(expected, abs=1e-4)
    assert scores(table.drop(columns="herd")) != pytest.approx(found, abs=1)


def test_covariance_selection_keeps_the_links_and_frees_the_rest():
    rng = np.random.default_rng(0)
    covariance = np.cov(rng.normal(size=(6, 20)) + rng.normal(size=20))
    ring = np.isin(np.subtract.outer(range(6), range(6)) % 6, (0, 1, 5))
    fitted = select_covariance(covariance, ring)
    np.testing.assert_allclose(fitted[ring], covariance[ring], atol=1e-8)
    np.testing.assert_allclose(np.linalg.inv(fitted)[~ring], 0, atol=1e-8)


@settings(max_examples=4)
@given(seeds)
def test_reversing_a_covered_edge_keeps_the_score(seed):
    local = scores(study(seed))
    for a, b, shared in itertools.permutations({node for node, _ in local}, 3):
        forward = local[a, frozenset([shared])] + local[b, frozenset([a, shared])]
        backward = local[b, frozenset([shared])] + local[a, frozenset([b, shared])]
        assert forward == pytest.approx(backward, abs=1e-7)


@settings(max_examples=8)
@given(seeds)
def test_orders_labels_and_monotone_changes_do_not_matter(seed):
    table, rng = study(seed), np.random.default_rng(seed)
    changed = table.sample(frac=1, random_state=rng)[rng.permutation(table.columns)].assign(
        herd=lambda t: [f"H{each}" for each in rng.permutation(70)[t.herd]],
        breed=lambda t: pd.Categorical(t.breed, rng.permutation([*"abc"])),
        x0=lambda t: ~t.x0,
        weight=lambda t: np.exp(-t.weight),
        altitude=lambda t: -(t.altitude**3),
    )
    assert scores(changed) == pytest.approx(scores(table), abs=1e-5)


def test_counts_within_groups_give_the_scores_of_the_expanded_rows():
    table = study(0)
    counts = np.random.default_rng(0).integers(0, 4, len(table))
    expanded = scores(table.loc[table.index.repeat(counts)], counts=None)
    assert scores(table.assign(k=counts), counts="k") == pytest.approx(expanded, abs=1e-6)


@pytest.mark.parametrize("set_nodes", [["weight", "x2"], ["altitude"], ["x0", "x1", "x2"]])
def test_a_node_that_is_set_leaves_the_others_scores_alone(set_nodes):
    table = study(1)[["herd", "x0", "x1", "x2", "weight", "altitude"]]
    setting = np.resize([*set_nodes, "none"], 70)[table.herd]
    found, plain = scores(table.assign(set=setting), interventions="set"), scores(table)
    for (node, parents), value in found.items():
        assert (value == pytest.approx(plain[node, parents], abs=1e-6)) != (node in set_nodes)


def test_the_scorer_travels_and_takes_any_rows():
    cache = md.score_cache(study(2), max_parents=2)
    scorer = SCORES["flexible"].scorer(cache.dataset, cache.record.model)
    parents = np.array([[1, 7], [8, -1], [-1, -1]], np.int16)
    copy = pickle.loads(pickle.dumps(scorer))
    assert copy.score(3, parents) == pytest.approx(scorer.score(3, parents))
    for count in (1, 2, 3, 35):
        rows = np.flatnonzero(cache.dataset.groups < count)
        assert len(rescore(cache, cache.dataset.take(rows)).scores) == len(cache.scores)


@pytest.mark.parametrize("size", [2, 12, 150])
@pytest.mark.parametrize("form", [np.exp, lambda x: x > 1, lambda x: cut(x / 2, 5)])
def test_herds_that_differ_in_everything_make_no_links(size, form):
    table = herds([size] * (1200 // size), 6, 0, np.random.default_rng(size), shared=0.6)
    table[table.columns[:-1]] = table[table.columns[:-1]].apply(form)
    assert not pairs_above(links(table)[0], 0.9)
    assert pairs_above(links(table.drop(columns="herd"))[0], 0.9)


def test_diseases_of_the_same_few_herds_make_no_links():
    herd, sure = np.arange(4000) // 40, 0
    for seed in range(5):
        ill = np.random.default_rng(seed).random((4000, 7)) < np.where(herd < 6, 0.4, 0)[:, None]
        sure += len(pairs_above(links(pd.DataFrame(ill).assign(herd=herd))[0], 0.9))
    assert sure <= 1


@pytest.mark.parametrize("sizes", [[12] * 40, [1] * 400 + [3] * 40, [1, 2, 30] * 15])
def test_links_within_herds_are_found(sizes):
    table = herds(sizes, 6, 0.6, np.random.default_rng(0))
    assert pairs_above(links(table)[0], 0.9) == neighbours(table.drop(columns="herd"))


def test_categories_keep_their_interactions():
    arrows = links(interacting([20] * 50, np.random.default_rng(0)))[0]
    assert len(pairs_above(arrows, 0.5)) >= 2
    assert arrows["x3"].max() < 0.5


def test_groups_that_do_not_differ_cost_little():
    table = herds([3] * 200, 5, 0.3, np.random.default_rng(0), spread=0)
    difference = links(table)[0] - links(table.drop(columns="herd"))[0]
    assert difference.abs().to_numpy().max() < 0.1


def test_a_trait_is_judged_on_the_groups_alone():
    rng = np.random.default_rng(0)
    table = herds([10] * 150, 4, 0, rng, shared=0.7)
    treated, soil, rain = rng.normal(size=(3, 150))[:, table.herd]
    table = table.assign(treated=treated > 0, soil=soil, rain=rain)
    table[["x0", "x1"]] += 1.5 * table[["treated"]].to_numpy()
    table.loc[0, "treated"] = ~table.treated[0]
    assert pairs_above(links(table)[0], 0.9) == {("treated", "x0"), ("treated", "x1")}
    assert len(pairs_above(links(table.drop(columns="herd"))[0], 0.9)) > 2
    assert "each group counts once: treated, soil, rain" in " ".join(
        md.score_cache(table).audit.notes
    )


def test_a_long_table_gives_a_trait_no_further_links():
    rng = np.random.default_rng(0)
    table = herds([5] * 6000, 5, 0.6, rng)
    table["trait"] = rng.normal(size=6000)[table.herd]
    for at in range(5):
        table[f"x{at}"] += (0.6**at + (at == 4)) * table.trait
    expected = neighbours(table.iloc[:, :5]) | {("trait", "x0"), ("trait", "x4")}
    assert pairs_above(links(table)[0], 0.5) == expected


@pytest.mark.parametrize("count", [2, 3, 5, 8])
def test_a_few_groups_make_no_sure_link_with_a_trait(count):
    rng = np.random.default_rng(count)
    table = herds([50] * count, 4, 0, rng)
    table = table.assign(rain=rng.normal(size=count)[table.herd], organic=table.herd % 2)
    assert not pairs_above(links(table, groups="herd")[0], 0.9)


def test_an_odd_herd_is_not_set_aside_as_wild():
    table = herds([20] * 50, 2, 2, np.random.default_rng(0), spread=0.3)
    table.loc[table.herd == 0, "x1"] += 50
    pooled = md.score_cache(table.drop(columns="herd"))
    assert pooled.dataset.forms[1].highest < md.score_cache(table).dataset.forms[1].highest


def test_copies_make_no_links():
    rows = herds([1] * 40, 5, 0, np.random.default_rng(0)).drop(columns="herd")
    copied = pd.concat([rows] * 15)
    assert scores(copied) == scores(rows)
    assert pairs_above(links(copied, counts=None)[0], 0.9)


def test_a_run_states_its_groups_and_hands_them_to_the_fit():
    table = herds([8] * 30, 3, 0.7, np.random.default_rng(0)).rename(columns={"herd": "pond"})
    post = md.sample(md.score_cache(table, groups="pond"), seed=0)
    assert "30 groups (column pond)" in methods_paragraph(post)
    assert md.fit(post, table, draws=20).audit.cases.group_count == 30
    assert md.fit(post, table, draws=20, score="bge").audit.cases.groups is None
