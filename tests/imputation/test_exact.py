"""The chains against the posterior summed over every graph and every completion."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln, logsumexp, multigammaln, softmax, xlogy

import mcmcdag as md
from mcmcdag.imputation import pilot
from mcmcdag.mcmc import joint
from mcmcdag.sampling import calibration
from tests.mcmc.harness import enumerate_posterior, misfit, sample_quietly

NODES = tuple("abc")
FAMILIES = [
    (node, parents)
    for node in NODES
    for size in range(3)
    for parents in itertools.combinations([other for other in NODES if other != node], size)
]
GRAPHS = list(enumerate_posterior(dict.fromkeys(FAMILIES, 0.0)))
LEVELS = {"a": 2, "b": 3, "c": 2}


def categories():
    columns = {"a": "0000?11?11110", "b": "00?001?222?10", "c": "0?00111111?00"}
    return pd.DataFrame({node: list(cells) for node, cells in columns.items()}).replace("?", None)


def numbers():
    return pd.DataFrame(
        {
            "a": [np.nan, -1.0, 0.3, 0.8, -0.2, 0.1, 1.9, -0.6],
            "b": [3.1, -0.7, 0.9, 0.2, np.nan, -0.4, np.nan, -0.5],
            "c": [2.0, -0.1, 0.6, -0.3, -1.8, 0.2, 1.1, 0.4],
        }
    )


def completions(table, values_of):
    """Every completion, with an axis a blank and then rows and columns; and each blank's node."""
    cells = np.argwhere(table.isna().to_numpy())
    grids = np.meshgrid(*(values_of(NODES[column]) for _, column in cells), indexing="ij")
    filled = np.tile(table.astype(float).to_numpy(), (*grids[0].shape, 1, 1))
    for (row, column), grid in zip(cells, grids, strict=True):
        filled[..., row, column] = grid
    return filled, [NODES[column] for _, column in cells]


def table_score(score, filled, node, parents):
    members = [*parents, node]
    sizes = [LEVELS[each] for each in members]
    codes = [filled[..., NODES.index(each)].astype(int) for each in members]
    counts = np.eye(np.prod(sizes))[np.ravel_multi_index(codes, sizes)].sum(axis=-2)
    counts = counts.reshape(*counts.shape[:-1], -1, sizes[-1])
    totals = counts.sum(axis=-1, keepdims=True)
    if score in ("bic", "aic"):
        cost = 1 if score == "aic" else np.log(filled.shape[-2]) / 2
        fit = xlogy(counts, counts / totals.clip(1)).sum(axis=(-1, -2))
        return fit - cost * counts.shape[-2] * (sizes[-1] - 1)
    seen = (totals > 0).sum(axis=-2, keepdims=True)
    alpha = {"bdeu": 1 / np.prod(sizes), "k2": 1.0, "bds": 1 / (seen * sizes[-1])}[score]
    by_cell = (gammaln(counts + alpha) - gammaln(alpha)).sum(axis=(-1, -2))
    return by_cell - (gammaln(totals + sizes[-1] * alpha) - gammaln(sizes[-1] * alpha)).sum(
        (-1, -2)
    )


def bge_score(filled, node, parents):
    """The normal-Wishart evidence, with its mean at zero."""

    def evidence(members):
        x, k = filled[..., [NODES.index(each) for each in members]], len(members)
        if not k:
            return 0.0
        n, mean = x.shape[-2], x.mean(axis=-2, keepdims=True)
        scatter = (x - mean).swapaxes(-1, -2) @ (x - mean)
        scatter += n / (n + 1) * mean.swapaxes(-1, -2) @ mean + np.eye(k) / 2
        return (
            multigammaln((n + k + 2) / 2, k)
            - multigammaln((k + 2) / 2, k)
            - k / 2 * (n * np.log(np.pi) + np.log(n + 1) + (k + 2) * np.log(2))
            - (n + k + 2) / 2 * np.linalg.slogdet(scatter)[1]
        )

    return evidence([*parents, node]) - evidence(parents)


def posteriors(local, owners):
    """The true posterior, and what a sampler that imputes from the parents alone settles to."""
    own = {
        node: np.array(
            [local(node, tuple(p for p in NODES if (p, node) in graph)) for graph in GRAPHS]
        )
        for node in NODES
    }
    joint = sum(own.values())
    axes = tuple(range(1, joint.ndim))
    true = wrong = softmax(joint)
    given_table = softmax(joint, axis=0)
    given_parents = [softmax(own[node], axis=axis) for axis, node in zip(axes, owners, strict=True)]
    for _ in range(60):
        for axis, chances in zip(axes, given_parents, strict=True):
            wrong = wrong.sum(axis=axis, keepdims=True) * chances
        wrong = wrong.sum(axis=0) * given_table
    return (dict(zip(GRAPHS, each.sum(axis=axes), strict=True)) for each in (true, wrong))


def check(cache, true, wrong, **options):
    post = sample_quietly(cache, seed=1, draws=10_000, thin=10, **options)
    assert misfit(post, true) < 1
    assert misfit(post, wrong) > 1


@pytest.mark.parametrize("score", ["bdeu", "k2", "bds", "bic", "aic"])
def test_tables_match_enumeration(score):
    filled, owners = completions(categories(), lambda node: range(LEVELS[node]))
    laws = posteriors(lambda *family: table_score(score, filled, *family), owners)
    check(md.score_cache(categories(), score=score, prior="uniform"), *laws)


@pytest.mark.parametrize("options", [{}, {"temperatures": 1, "moves": {"mc3": 1}}])
def test_bge_matches_quadrature(options):
    table = numbers()
    grid = np.linspace(-7, 7, 36)
    filled, owners = completions((table - table.mean()) / table.std(), lambda _: grid)
    known = {family: bge_score(filled, *family) for family in FAMILIES}
    laws = posteriors(lambda *family: known[family], owners)
    check(md.score_cache(table, score="bge", prior="uniform"), *laws, **options)


@pytest.mark.parametrize("score", ["bdeu", "bge"])
def test_a_node_that_was_set_ignores_its_parents_in_that_row(score):
    table = categories() if score == "bdeu" else numbers()
    was_set = np.isin(np.arange(len(table)), [0, 3, 5])
    if score == "bdeu":
        filled, owners = completions(table, lambda node: range(LEVELS[node]))
    else:
        grid = np.linspace(-7, 7, 36)
        filled, owners = completions((table - table.mean()) / table.std(), lambda _: grid)

    def local(node, parents, experiments):
        rows = filled[..., ~was_set, :] if experiments and node == "b" else filled
        return (
            bge_score(rows, node, parents)
            if score == "bge"
            else table_score(score, rows, node, parents)
        )

    laws = []
    for experiments in (True, False):
        known = {family: local(*family, experiments) for family in FAMILIES}
        laws.append(next(posteriors(lambda *family, known=known: known[family], owners)))
    table["set"] = np.where(was_set, "b", "none")
    check(md.score_cache(table, score=score, prior="uniform", interventions="set"), *laws)


def test_reweighting_a_heated_run_gives_the_posterior():
    filled, owners = completions(categories(), lambda node: range(LEVELS[node]))
    true, wrong = posteriors(lambda *family: table_score("bdeu", filled, *family), owners)
    cache = md.score_cache(categories(), score="bdeu", prior="uniform")
    post = sample_quietly(cache, seed=1, draws=10_000, thin=10, heating=0.7).reweighted()
    assert misfit(post, true) < 1 < misfit(post, wrong)


def rivals():
    """Tables whose blanks are so many that a graph seldom changes without them."""
    columns = {
        "a": "000000111111000111??0101",
        "b": "00001122221?0?02??02?1?0",
        "c": "00010011110100????01?110",
    }
    labels = pd.DataFrame({node: list(cells) for node, cells in columns.items()}).replace("?", None)
    values = {
        "a": [-1.2, -0.9, 0.1, 0.8, 1.4, 2.6, -2.4, np.nan],
        "b": [-1.0, -1.1, 0.3, 0.6, 1.5, -1.8, 1.6, 1.9],
        "c": [-1.1, -0.8, 0.0, 0.9, 1.3, np.nan, np.nan, 2.0],
    }
    return labels, pd.DataFrame(values)


def without_proposal_densities(cache):
    """Plant a wrong ratio: scores and draws read a copy of the weights, and densities zeros."""
    table = cache.augmentation.table
    weights = table.model.row_weights
    model = table.model._replace(
        regimes=table.model.regimes + 1, row_weights=np.vstack([0 * weights[0], weights])
    )
    return replace(
        cache, augmentation=replace(cache.augmentation, table=replace(table, model=model))
    )


def summed_over_completions(known):
    totals = [
        logsumexp(sum(known[v, tuple(p for p in NODES if (p, v) in graph)] for v in NODES))
        for graph in GRAPHS
    ]
    return dict(zip(GRAPHS, softmax(totals), strict=True))


def rival_labels(score):
    """Return the cache of the labels, and their true posterior."""
    labels = rivals()[0]
    filled, _ = completions(labels, lambda node: range(LEVELS[node]))
    true = summed_over_completions({own: table_score(score, filled, *own) for own in FAMILIES})
    return md.score_cache(labels, score=score, prior="uniform"), true


def rival_values():
    """The blank of `a` was set by experiment, and so is standard normal whatever the graph."""
    values = rivals()[1]
    grid = np.linspace(-7, 7, 43)
    filled, _ = completions((values - values.mean()) / values.std(), lambda _: grid)
    known = {
        (node, parents): bge_score(filled[..., :7, :], node, parents) - filled[..., 7, 0] ** 2 / 2
        if node == "a"
        else bge_score(filled, node, parents)
        for node, parents in FAMILIES
    }
    table = values.assign(set=[*["none"] * 7, "a"])
    cache = md.score_cache(table, score="bge", prior="uniform", interventions="set")
    return cache, summed_over_completions(known)


@pytest.mark.parametrize("score", ["bdeu", "bds", "bge"])
def test_graphs_that_bring_their_own_blanks_match_enumeration(score, monkeypatch):
    # Treat every node as a slow one, and make the move common.
    monkeypatch.setattr(joint, "_SLOW_RELUCTANCE", 4)
    monkeypatch.setattr(joint, "_SLOW_SHARE", 0)
    cache, true = rival_values() if score == "bge" else rival_labels(score)
    right, wrong = (
        sample_quietly(each, seed=1, draws=5000, thin=5)
        for each in (cache, without_proposal_densities(cache))
    )
    assert misfit(right, true) < 1 < misfit(wrong, true)


def test_numbers_that_are_drawn_jointly_match_quadrature(monkeypatch):
    monkeypatch.setattr(joint, "_SLOW_RELUCTANCE", 2)
    monkeypatch.setattr(joint, "_SLOW_SHARE", 0)
    values = rivals()[1].fillna({"c": 0.5})
    values.loc[7, "b"] = values.loc[6, "a"] = np.nan
    grid = np.linspace(-7, 7, 43)
    filled, _ = completions((values - values.mean()) / values.std(), lambda _: grid)
    observed = {family: bge_score(filled, *family) for family in FAMILIES}
    with_b_set = observed | {
        (node, parents): bge_score(filled[..., :7, :], node, parents) - filled[..., 7, 1] ** 2 / 2
        for node, parents in FAMILIES
        if node == "b"
    }
    laws = [summed_over_completions(known) for known in (observed, with_b_set)]
    for last, true, wrong in zip(["none", "b"], laws, laws[::-1], strict=True):
        table = values.assign(set=[*["none"] * 7, last])
        cache = md.score_cache(table, score="bge", prior="uniform", interventions="set")
        assert np.diff(cache.augmentation.table.model.patterns.node_starts).max() == 2
        post = sample_quietly(cache, seed=1, draws=20_000, thin=5)
        assert misfit(post, true) < 1 < misfit(post, wrong)
    planted = sample_quietly(without_proposal_densities(cache), seed=1, draws=20_000, thin=5)
    assert misfit(planted, true) > 1


def test_graphs_that_the_pooled_scores_underrate_are_found(monkeypatch):
    cache, true = rival_labels("bdeu")
    # For an exact score these are only a proposal, so the posterior stays as it was.
    both_parents = (cache.families.parents >= 0).sum(axis=1) == 2
    misled = replace(cache, scores=cache.scores - 7 * both_parents)
    options = {"seed": 1, "draws": 2500, "thin": 2, "burn_in": 1000, "precision": 0.02}
    post = sample_quietly(misled, **options)
    monkeypatch.setattr(calibration, "_FEWEST_IMPUTATIONS", np.inf)
    assert post.converged
    assert misfit(post, true) < 1
    assert not sample_quietly(misled, **options).converged


def sparse_interactions(seed, levels, rows):
    """Noisy lookups of earlier columns, two of them in tables with few rows a cell."""
    rng = np.random.default_rng(seed)
    columns = [rng.integers(levels, size=rows) for _ in range(2)]
    for parents in ([0, 1], [2], [3, 0]):
        lookup = rng.integers(levels, size=(levels,) * len(parents))
        noisy, noise = rng.random(rows) < 0.3, rng.integers(levels, size=rows)
        columns.append(np.where(noisy, noise, lookup[tuple(columns[p] for p in parents)]))
    table = pd.DataFrame(np.transpose(columns)).map("l{}".format).add_prefix("v")
    return table.mask(rng.random(table.shape) < 0.2)


@pytest.mark.parametrize("shape", [(2, 5, 200), (3, 7, 400)])
def test_an_interaction_that_the_pilot_missed_is_found(shape, monkeypatch):
    """With the blanks summed out by annealing, the link v3 - v4 gains 16 and 73 nats."""
    monkeypatch.setattr(pilot._Chain, "take_missed_families", lambda *_: None)
    cache = md.score_cache(sparse_interactions(*shape))
    pooled, post = md.exact_posterior(cache), md.sample(cache, seed=1)
    before, after = (own.edge_probabilities() for own in (pooled, post))
    assert before.at["v3", "v4"] + before.at["v4", "v3"] < 0.1
    assert after.at["v3", "v4"] + after.at["v4", "v3"] > 0.99
